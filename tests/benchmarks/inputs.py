"""Full-size inputs made from the demo scene. They are kept in build/bench, about 4 GB."""

import json
from functools import wraps
from pathlib import Path

import numpy as np

from support import ROOT, products, scenes

HOME = ROOT / "build" / "bench"
TILE = 10980


def kept(make):
    """Make the input in a folder of the function's name, unless that was done before."""

    @wraps(make)
    def folder():
        path = HOME / make.__name__
        if not (path / ".made").exists():
            print(f"Making {path} ...", flush=True)
            path.mkdir(parents=True, exist_ok=True)
            make(path)
            (path / ".made").touch()
        return path

    return folder


def earth_search_cog(band):
    block = 512 if band in ("swir16", "swir22", "scl") else 1024
    resampling = "mode" if band == "scl" else "average"
    compression = {"compress": "deflate", "predictor": 2, "num_threads": "all_cpus"}
    return {"driver": "COG", "nodata": 0, "blocksize": block, "overview_resampling": resampling, **compression}


def clouds(size, seed):
    """Patches that cover a tenth of the scene."""
    patches = np.random.default_rng(seed).random((size // 90 + 1,) * 2) < 0.1
    return patches.repeat(90, 0).repeat(90, 1)[:size, :size]


@kept
def sentinel_cogs(folder):
    """Two overlapping tiles on two dates. As in real life, the second tile's blocks are out of step."""
    items = []
    for number in range(4):
        east = number % 2 * 10_002
        counts = {
            band: pixels for band, pixels in scenes.coast(TILE, number * 2, east).items() if band not in ("blue", "red")
        }
        scl = np.where(clouds(TILE // 2, number), scenes.CLOUD, scenes.CLEAR)
        place = {"day": f"2024-03-0{1 + number // 2}", "west": scenes.WEST + east * 10}
        items.append(scenes.write_scene(folder, f"scene-{number}", counts, scl, cog=earth_search_cog, **place))
    for count in (1, 2, 4):
        scenes.write_items(folder / f"{count}.json", *items[:count])


def cloudy_coast(size):
    counts = scenes.coast(size)
    for pixels in counts.values():
        pixels[clouds(size // 2, 0).repeat(step := len(pixels) * 2 // size, 0).repeat(step, 1)] += 4000
    return counts


@kept
def landsat_level_1(folder):
    """As in Collection 2, and as older: in strips, with no overviews and no cloud mask."""
    size = 7800
    counts = {
        band: pixels.repeat(step := size // len(pixels), 0).repeat(step, 1)
        for band, pixels in cloudy_coast(size).items()
    }
    quality = np.where(clouds(size // 2, 0), 22280, 21824).repeat(2, 0).repeat(2, 1)
    cog = earth_search_cog("green") | {"blocksize": 256, "overview_resampling": "nearest"}
    products.write_landsat_l1(folder / "cog", counts, quality=quality, **cog)
    products.write_landsat_l1(folder / "strips", counts, driver="GTiff", compress="deflate", predictor=2)


@kept
def safe(folder):
    products.write_safe(folder, cloudy_coast(TILE))


@kept
def small_lake(folder):
    """200 dates that share four scenes' files."""
    items = json.loads((sentinel_cogs() / "4.json").read_text())["features"][::2]
    days = np.datetime64("2021-01-01") + 5 * np.arange(200)
    for number, day in enumerate(days):
        (folder / str(day)).symlink_to(Path(items[number % 2]["assets"]["green"]["href"]).parent)
    dated = []
    for number, day in enumerate(days):
        item = items[number % 2]
        assets = {key: asset | {"href": str(folder / str(day) / f"{key}.tif")} for key, asset in item["assets"].items()}
        dated.append(
            item
            | {"id": str(day), "assets": assets, "properties": item["properties"] | {"datetime": f"{day}T15:50:00Z"}}
        )
    scenes.write_items(folder / "items.json", *dated)


def files_of(items):
    return [asset["href"] for item in json.loads(items.read_text())["features"] for asset in item["assets"].values()]
