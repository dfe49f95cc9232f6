"""`format-1.zip` holds stores that fenmap 0.1.0 made of the demo scene, and a model file from 0.2.0."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio

import fenmap
from fenmap.example import SCENE
from support import refused, run, stored

AREA = "--aoi=-75.608,37.704,-75.596,37.713"


@pytest.fixture
def old(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), tmp_path)
    return tmp_path


@pytest.mark.parametrize(("name", "km2"), [("cluster", 0.954), ("ndwi", 0.967), ("summary", 0.954)])
def test_every_command_reads_the_stores(old, name, km2):
    store = old / f"{name}.zarr"
    water = stored(store).water.values.squeeze()
    assert (water == 1).sum() * 1e-4 == pytest.approx(km2, abs=0.002)
    for command in (("status",), ("report", "-o", old / "report.html"), ("export", "-o", old / "gis")):
        assert run(*command, store).status == 0
    with rasterio.open(image := next((old / "gis").glob("*water*.tif"))) as file:
        np.testing.assert_array_equal(file.read(1), water)
    assert fenmap.assess(store, reference=image).overall_accuracy == 1


def test_a_store_is_added_to_only_if_its_method_is_unchanged(old):
    before = stored(old / "ndwi.zarr").water
    assert run("water", SCENE, AREA, "--method=ndwi", "-o", old / "ndwi.zarr").status == 0
    np.testing.assert_array_equal(stored(old / "ndwi.zarr").water, before)
    assert "another version of the method" in refused("water", SCENE, AREA, "-o", old / "cluster.zarr")


def test_the_model_gives_the_map_it_gave(old):
    counts = np.bincount(fenmap.classify(SCENE, model=old / "kmeans.model").values.ravel())
    np.testing.assert_allclose(counts, [0, 283_503, 123_574, 111_323], atol=5)
