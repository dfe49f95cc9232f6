import numpy as np
import pystac
import pytest

import fenmap
from support import scenes
from support.servers import file_server


@pytest.fixture
def items(tmp_path):
    listed = [
        scenes.write_scene(tmp_path, f"s{day}", scenes.painted(scenes.lake()), day=f"2024-03-0{day}") for day in (1, 2)
    ]
    for item, cover in zip(listed, (80, 5), strict=True):
        item["properties"]["eo:cloud_cover"] = cover
    return listed


def test_a_static_catalog_on_disk_over_http_or_as_objects(items, tmp_path):
    catalog = pystac.Catalog("top", "Scenes")
    catalog.add_child(pystac.Catalog("march", "March")).target.add_items(map(pystac.Item.from_dict, items))
    catalog.normalize_hrefs(str(tmp_path))
    catalog.make_all_asset_hrefs_relative()
    catalog.save(pystac.CatalogType.SELF_CONTAINED)
    with file_server(tmp_path) as url:
        for source in (tmp_path, tmp_path / "catalog.json", f"{url}/catalog.json", catalog, fenmap.search(catalog)):
            np.testing.assert_array_equal(fenmap.detect_water(fenmap.load(source)), [scenes.lake()] * 2)


def test_cloudy_scenes_are_kept_unless_asked(items):
    assert [item.id for item in fenmap.search(items)] == ["s1", "s2"]
    assert [item.id for item in fenmap.search(items, max_cloud=20)] == ["s2"]
    with pytest.raises(fenmap.InputError, match="clearest has 5%"):
        fenmap.search(items, max_cloud=1)


def test_items_of_an_unknown_provider_without_projection_or_scale(items):
    for item in items:
        item["collection"] = "mine"
        item["properties"]["s2:processing_baseline"] = "04.00"
        item["assets"] = {
            scenes.FILES.get(key, "SCL"): {"href": asset["href"]} for key, asset in item["assets"].items()
        }
    cube = fenmap.load(items, aoi=scenes.lonlat_box(100, 100, 500, 500))
    assert cube.x[0] % 10 == 5
    assert float(cube.nir.min()) == pytest.approx(0.013)
