"""`fenmap compare` beside scikit-learn's own cross-validation of the same methods."""

import sys
from pathlib import Path

import numpy as np

from benchmarks import inputs
from benchmarks.timing import FENMAP, OUT, compare
from support import scenes

METHODS = "random-forest,svm,mlp,knn,maxlike,lda,mindist"  # the default ones that scikit-learn has


@inputs.kept
def labelled_scene(folder):
    """The demo scene, and a map of five classes that is drawn on squares of 3 x 3 pixels, so has mixed edges."""
    import fenmap

    counts = [
        pixels.repeat(step := 999 // len(pixels) + 1, 0).repeat(step, 1) for pixels in scenes.coast(1000).values()
    ]
    image = scenes.write_raster(folder / "image.tif", np.array(counts)[:, :999, :999], names=list(scenes.FILES))
    classes = fenmap.classify(image, method="kmeans", classes=5, progress=False).values[0]
    scenes.write_raster(folder / "labels.tif", (classes[1::3, 1::3] % 255).repeat(3, 0).repeat(3, 1))


def comparing():
    image, labels = labelled_scene() / "image.tif", labelled_scene() / "labels.tif"
    ours = [*FENMAP, "compare", image, "--labels", labels, "-o", OUT.with_name("comparison"), "--overwrite"]
    theirs = [sys.executable, Path(__file__).with_name("cross_validation.py"), image, labels]
    for methods in (METHODS, METHODS.replace("mlp,", "")):
        compare(
            f"Five folds of {methods} at 20, 200 and 2,000 pixels a class",
            no_maps=[*ours, "--methods", methods, "--no-maps"],
            with_maps=[*ours, "--methods", methods],
            sklearn=[*theirs, methods, 1],
            all_cores=[*theirs, methods, -1],
        )


CASES = (comparing,)
