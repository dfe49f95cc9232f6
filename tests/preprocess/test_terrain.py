import numpy as np
import pytest
from rasterio.warp import transform_bounds

import fenmap
from fenmap.flags import Flag
from support import DATA, mapped, needs_data, refused, scenes, stored
from support.servers import stac_server


def scene(folder, is_water, elevation=45, azimuth=180):
    item = scenes.write_scene(folder, "hills", scenes.painted(is_water), metres=30)
    item["properties"] |= {"view:sun_elevation": elevation, "view:sun_azimuth": azimuth}
    return scenes.write_items(folder / "items.json", item)


def masked(source, folder, *options):
    return mapped(source, folder / "water.zarr", "--overwrite", *options)["flags"][0].values == Flag.TERRAIN


@pytest.mark.parametrize(("azimuth", "turns"), [(180, 0), (90, 1), (0, 2), (270, 3)])
def test_a_cliff_casts_a_shadow_as_long_as_it_is_high_at_45_degrees(tmp_path, azimuth, turns):
    heights = np.where(np.arange(300) >= 270, 915, 0)[:, None].repeat(300, 1)
    dem = scenes.write_raster(tmp_path / "dem.tif", np.rot90(heights, turns).astype("int16"), 30, driver="GTiff")
    source = scene(tmp_path, np.ones((300, 300), bool), azimuth=azimuth)
    shadow = masked(source, tmp_path, "--dem", dem)
    assert np.flatnonzero(np.rot90(shadow, -turns)[:, 150]).tolist() == list(range(240, 270))
    np.testing.assert_array_equal(masked(source, tmp_path, "--dem", dem, "--chunk", "47"), shadow)


@pytest.mark.parametrize("crs", ["EPSG:32618", "EPSG:4326"])
@pytest.mark.parametrize(("degrees", "is_steep"), [(13, False), (17, True)])
def test_slope_masks_land_but_never_clear_water(tmp_path, degrees, is_steep, crs):
    ramp = np.arange(100.0)[None].repeat(100, 0) * 30 * np.tan(np.radians(degrees))
    dem = scenes.write_raster(tmp_path / "dem.tif", ramp, 30, scenes.WEST - 600, scenes.NORTH + 600, driver="GTiff")
    source = scene(tmp_path, scenes.lake())
    plain = mapped(source, tmp_path / "plain.zarr", "--crs", crs).water[0]
    np.testing.assert_array_equal(masked(source, tmp_path, "--dem", dem, "--crs", crs), (plain == 0) & is_steep)
    cube = fenmap.load(source, dem=dem, crs=crs)
    np.testing.assert_array_equal(cube.red[0].isnull(), stored(tmp_path / "water.zarr").water[0] == 255)


def test_a_stac_collection_of_tiles_is_one_model(tmp_path):
    y, x = np.mgrid[:60, :60]
    heights = (400 * np.exp(-((y - 30) ** 2 + (x - 30) ** 2) / 80)).astype("float32")
    tiles = []
    for left in (0, 30):
        west = scenes.WEST + left * 30
        path = scenes.write_raster(
            tmp_path / "tiles" / f"{left}.tif", heights[:, left : left + 30], 30, west, driver="GTiff"
        )
        w, s, e, n = transform_bounds(32618, 4326, west, scenes.NORTH - 1800, west + 900, scenes.NORTH)
        outline = {"type": "Polygon", "coordinates": [[[w, s], [e, s], [e, n], [w, n], [w, s]]]}
        tiles.append(
            {"type": "Feature", "stac_version": "1.0.0", "id": f"dem{left}", "collection": "dem", "geometry": outline,
             "bbox": [w, s, e, n], "properties": {"datetime": "2021-01-01T00:00:00Z"}, "links": [],
             "assets": {"data": {"href": str(path)}}}
        )  # fmt: skip
    source = scene(tmp_path, np.zeros((60, 60), bool), 25, 150)
    expected = masked(source, tmp_path, "--dem", scenes.write_raster(tmp_path / "dem.tif", heights, 30, driver="GTiff"))
    assert 0.1 < expected.mean() < 0.5
    with stac_server(tmp_path, tiles) as api:
        for dem in (f"{api}/collections/dem", tmp_path / "tiles", scenes.write_items(tmp_path / "dem.json", *tiles)):
            np.testing.assert_array_equal(masked(source, tmp_path, "--dem", dem), expected)


def test_a_model_that_is_missing_or_elsewhere_is_refused(lake, tmp_path):
    far = scenes.write_raster(tmp_path / "far.tif", np.ones((9, 9), "int16"), north=1000)
    assert "does not reach" in refused("water", lake, "-o", tmp_path / "w.zarr", "--dem", far)
    assert "cop-dem-glo-30" in refused("water", lake, "-o", tmp_path / "w.zarr", "--dem", "srtm")


@needs_data
def test_itoiz_keeps_its_water_over_the_valley_it_drowned(tmp_path):
    home = DATA / "timeseries-itoiz"
    items = fenmap.search([home / "sentinel2/2018-07-23" / f"{band}_10m.tif" for band in ("B03", "B08")])
    items[0].properties |= {"view:sun_elevation": 62, "view:sun_azimuth": 140}
    plain, with_dem = (fenmap.detect_water(fenmap.load(items, dem=dem)) for dem in (None, home / "basin_elevation.tif"))
    assert (with_dem == 255).sum() > (plain == 255).sum() + 1000
    assert (with_dem == 1).sum() > 0.99 * (plain == 1).sum()
