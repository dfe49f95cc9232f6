"""Classifiers on one core beside scikit-learn, and whole scenes beside decoding and other tools."""

import shutil
import sys
import time

import numpy as np
import rasterio
import spectral
from sklearn.cluster import KMeans
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from threadpoolctl import threadpool_limits

import fenmap
from benchmarks import inputs
from benchmarks.timing import FENMAP, OUT, YARDSTICK, compare, measure
from fenmap.classifiers.lvq import LVQ
from fenmap.preprocess.indices import features_of
from support import scenes

CLASSES, SAMPLES = 5, 6450


def seconds(call, *arguments):
    """The best of three, after one that compiles."""
    times = []
    for _ in range(4):
        started = time.thread_time()
        call(*arguments)
        times.append(time.thread_time() - started)
    return min(times[1:])


def labelled_coast():
    """Eight features of the demo scene. Its clusters are the classes, with one label in twenty at random."""
    counts = {
        band: pixels.repeat(step := 1000 // len(pixels), 0).repeat(step, 1)
        for band, pixels in scenes.coast(1000).items()
    }
    pixels = np.array([*counts.values()], "float32").reshape(len(counts), -1) / 1e4
    table = np.ascontiguousarray(features_of([*counts, "ndvi", "mndwi"], [*counts], pixels).T)
    rng = np.random.default_rng(0)
    X = rng.choice(table, SAMPLES)
    y = fenmap.make_classifier("kmeans", n_clusters=CLASSES).fit(X).labels_
    return X, np.where(rng.random(SAMPLES) < 0.05, rng.integers(CLASSES, size=SAMPLES), y), table


def scikit_learns(method, ours, X, y):
    if method == "lvq":
        return KNeighborsClassifier(1, algorithm="brute").fit(ours.rule_.centres.astype("float32"), ours.rule_.owners)
    others = {
        "mindist": NearestCentroid(),
        "maxlike": QuadraticDiscriminantAnalysis(priors=np.full(CLASSES, 1 / CLASSES), tol=0),
        "knn": KNeighborsClassifier(9),
        "kmeans": KMeans(8, random_state=0),
    }
    return others[method].fit(X, y) if method in others else getattr(ours, "estimator_", None)


@threadpool_limits.wrap(limits=1)
def classifiers():
    X, y, table = labelled_coast()
    print(f"\nMegapixels a second on one core, {X.shape[1]} features, {CLASSES} classes, {SAMPLES:,} samples")
    print(f"  {'':<15}{'fit, s':>7}{'in a map':>10}{'predict':>9}{'scikit-learn':>14}")
    for method in fenmap.classifiers.CLASSIFIERS:
        ours = fenmap.make_classifier(method, **({"standardise": False} if method in ("lvq", "knn") else {}))
        fitting, rule = seconds(ours.fit, X, y), ours.rule_
        rows = table[:: 40 if rule.is_costly else 1].copy()
        pieces = [rows[start : start + rule.piece].T.copy() for start in range(0, len(rows), rule.piece)]
        times = [seconds(lambda: [rule.labels(piece) for piece in pieces]), seconds(ours.predict, rows)]  # noqa: B023
        line = f"  {method:<15}{fitting:7.2f}{len(rows) / times[0] / 1e6:10.1f}{len(rows) / times[1] / 1e6:9.1f}"
        if (theirs := scikit_learns(method, ours, X, y)) is not None:
            peer = seconds(theirs.predict, rows)
            line += f"{len(rows) / peer / 1e6:14.2f}  {peer / times[0]:.0f}x and {peer / times[1]:.1f}x"
        print(line)
    spectral.settings.show_progress = False
    training = spectral.create_training_classes(X[None], y[None] + 1)
    for peer in (spectral.GaussianClassifier, spectral.MahalanobisDistanceClassifier):
        speed = len(table) / seconds(peer(training).classify_image, table[None]) / 1e6
        print(f"  Spectral Python's {peer.__name__}: {speed:.1f}")
    print(f"  The paper's LVQ trains in {seconds(LVQ(**LVQ.paper).fit, X, y % 2):.2f} s")


@inputs.kept
def labelled_landsat(folder):
    """Points on the Landsat scene, named after its clusters."""
    import geopandas

    corner = fenmap.load(inputs.landsat_level_1() / "cog").isel(time=0, y=slice(1500), x=slice(1500)).compute()
    classes = fenmap.classify(corner, method="kmeans", classes=CLASSES, progress=False)
    points = classes.to_series().loc[lambda values: values != 255].sample(SAMPLES, random_state=0).reset_index()
    places = geopandas.points_from_xy(points.x, points.y)
    geopandas.GeoDataFrame({"label": points.landcover.astype("int32")}, geometry=places, crs=classes.odc.crs).to_file(
        folder / "points.gpkg"
    )


def landcover():
    scene, points = inputs.landsat_level_1() / "cog", labelled_landsat() / "points.gpkg"
    files = sorted(scene.rglob("*_B?.TIF"))

    def train(method):
        return [
            *FENMAP,
            "train",
            scene,
            "--labels",
            points,
            "--method",
            method,
            "-o",
            OUT.with_name(method),
            "--overwrite",
        ]

    def classify(method, *options):
        return [*FENMAP, "classify", scene, "--model", OUT.with_name(method), "-o", OUT, "--overwrite", *options]

    compare(
        f"Training on {SAMPLES:,} points", **{method: train(method) for method in ("lvq", "maxlike", "random-forest")}
    )
    lazy = f"fenmap.classify(fenmap.load({str(scene)!r}), model={str(OUT.with_name('lvq'))!r})"
    call = f"fenmap.write({lazy}, {str(OUT)!r}, overwrite=True)"
    compare(
        "Land cover of a Landsat scene",
        decode=[*YARDSTICK, "decode", *files, *scene.rglob("*QA_PIXEL*")],
        lvq=classify("lvq"),
        maxlike=classify("maxlike"),
        python=[sys.executable, "-c", f"import fenmap; {call}"],
        majority=classify("lvq", "--majority=3"),
        forest=classify("random-forest"),
        kmeans=[*FENMAP, "classify", scene, "--method=kmeans", "-o", OUT, "--overwrite"],
    )
    if shutil.which("otbcli_ImageClassifier"):
        orfeo(files, points)


def orfeo(files, points):
    stack = inputs.HOME / "stack.tif"
    with rasterio.open(files[0]) as first, rasterio.open(stack, "w", **first.profile | {"count": len(files)}) as file:
        file.write(np.array([rasterio.open(band).read(1) for band in files]))
    for method, options in {
        "bayes": (),
        "rf": ("-classifier.rf.max", 25, "-classifier.rf.min", 2, "-classifier.rf.acc", 0),
    }.items():
        model, learning = OUT.with_name(f"orfeo-{method}"), ("-sample.vfn", "label", "-sample.vtr", 0, "-sample.bm", 0)
        measure(
            [
                "otbcli_TrainImagesClassifier",
                "-io.il",
                stack,
                "-io.vd",
                points,
                *learning,
                "-classifier",
                method,
                *options,
                "-io.out",
                model,
            ]
        )
        wall, peak = measure(
            ["otbcli_ImageClassifier", "-in", stack, "-model", model, "-out", OUT.with_suffix(".tif"), "uint8"]
        )
        print(f"  Orfeo's {method}: {wall:.1f} s, {peak / 2**30:.2f} GiB")


def composite():
    items, model = inputs.sentinel_cogs() / "4.json", OUT.with_name("clusters")
    measure(
        [*FENMAP, "train", items, "--method=kmeans", "--features=green,nir,swir16,swir22", "-o", model, "--overwrite"]
    )
    command = [*FENMAP, "classify", items, "--model", model, "-o", OUT, "--overwrite"]
    decode = [*YARDSTICK, "decode", *inputs.files_of(items)]
    compare("Land cover of four Sentinel-2 scenes", decode=decode, by_day=command, composite=[*command, "--composite"])


CASES = classifiers, landcover, composite
