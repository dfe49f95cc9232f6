"""The default detector against real labels."""

import runpy

import numpy as np
import pytest

from support import SHARED, mapped, needs_data, scenes

pytestmark = needs_data


@pytest.fixture(scope="module")
def scoring():
    return runpy.run_path(str(SHARED / "tools" / "score_water.py"))


def test_at_least_as_good_as_waterdetect(scoring):
    table, extremes = scoring["score"](scoring["product"]())
    assert table.fenmap["mean, six-band"] >= 0.898
    assert extremes["dry"] >= 0.999 and extremes["all water"] >= 0.999 and extremes["pond"] >= 0.9


def test_as_good_through_the_cli_on_cogs(scoring, tmp_path_factory):
    def through_cli(bands):
        folder = tmp_path_factory.mktemp("chip")
        item = scenes.write_scene(folder, "chip", {name: (bands[name].values * 1e4).round().clip(1) for name in bands})
        return mapped(scenes.write_items(folder / "items.json", item), folder / "water.zarr").water[0].values

    cases = scoring["cases"]()
    assert np.mean([scoring["iou"](through_cli, cases[name]) for name in scoring["PEERS"].index]) >= 0.898
