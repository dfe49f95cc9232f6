import numpy as np

import fenmap
from fenmap.flags import Flag
from support import scenes, stored


def test_an_observed_pixel_beats_an_unobserved_one_and_the_first_scene_wins(tmp_path):
    clear, cloud, shadow, gap = scenes.CLEAR, scenes.CLOUD, 3, 0
    first = np.array([[clear, clear, cloud, gap, cloud, cloud, gap, gap]])
    second = np.array([[clear, cloud, clear, clear, shadow, gap, cloud, gap]])
    wet, dry = (scenes.painted(np.full(first.shape, value)) for value in (True, False))
    items = [scenes.write_scene(tmp_path, "b", dry, second), scenes.write_scene(tmp_path, "a", wet, first)]
    fenmap.water(items, tmp_path / "water.zarr")
    store = stored(tmp_path / "water.zarr")
    assert store.water[0, 0].values.tolist() == [1, 1, 0, 0, 255, 255, 255, 255]
    reasons = [Flag.CLOUD | Flag.SHADOW, Flag.CLOUD, Flag.CLOUD, Flag.NO_DATA]
    assert store["flags"][0, 0].values.tolist() == [0, 0, 0, 0, *reasons]
    np.testing.assert_array_equal(fenmap.load(items).nir[0, 0] < 0.1, store.water[0, 0] == 1)


def test_a_gap_in_any_band_is_unobserved(tmp_path):
    counts = scenes.painted(scenes.lake())
    for row, band in enumerate(("green", "nir", "swir16")):
        counts[band][row] = 0
    water = fenmap.detect_water(fenmap.load(scenes.write_scene(tmp_path, "gaps", counts)))[0].values
    assert (water[:3] == 255).all() and (water[3:] != 255).all()


def test_a_scene_is_fitted_alone_whatever_shares_its_day(mosaic):
    items = fenmap.search(mosaic, dates="2024-03-01")
    together = fenmap.detect_water(fenmap.load(items), "mndwi", threshold="otsu").compute()
    alone = fenmap.detect_water(fenmap.load(items[0], like=together), "mndwi", threshold="otsu").compute()
    np.testing.assert_array_equal(together.where(alone != 255, 255), alone)
