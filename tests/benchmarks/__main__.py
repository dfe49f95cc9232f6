import statistics
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil

import fenmap
from benchmarks import inputs
from fenmap.engine.plan import plan_cube, plan_water
from fenmap.engine.run import scene_work

ROUNDS = 3
OUT = inputs.HOME / "out.zarr"
FENMAP = [sys.executable, "-m", "fenmap"]
YARDSTICK = [sys.executable, Path(__file__).with_name("yardsticks.py")]


def measure(command):
    """Wall seconds, and the peak bytes in use over all its processes."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error, psutil.TimeoutExpired):
            peak = max(peak, sum(one.memory_info().rss for one in (process, *process.children(recursive=True))))
            process.wait(0.1)
    assert process.returncode == 0, command
    return time.perf_counter() - started, peak


def compare(title, **commands):
    """Take turns, so that a noisy minute hits every command alike. Times are relative to the first."""
    print(f"\n{title}")
    rounds = [[measure(command) for command in commands.values()] for _ in range(ROUNDS)]
    walls = [statistics.median(wall for wall, _ in runs) for runs in zip(*rounds, strict=True)]
    for name, wall, runs in zip(commands, walls, zip(*rounds, strict=True), strict=True):
        print(f"  {name:<10} {wall:6.2f} s {wall / walls[0]:6.2f}x {max(peak for _, peak in runs) / 2**30:6.2f} GiB")


def water(source, *options):
    return [*FENMAP, "water", source, "-o", OUT, "--overwrite", *options]


def python(source):
    calls = f"fenmap.write(fenmap.detect_water(fenmap.load({str(source)!r})), {str(OUT)!r}, overwrite=True)"
    return [sys.executable, "-c", f"import fenmap; {calls}"]


def startup():
    compare("Start-up", help=[*FENMAP, "--help"], demo_map=water(Path(fenmap.__file__).parent / "example" / "scene"))


def scene():
    items = inputs.sentinel_cogs() / "1.json"
    recipe = [*YARDSTICK, "recipe", items, OUT]
    compare("One scene", cli=water(items), python=python(items), cluster=water(items, "--cluster=local"), recipe=recipe)


def mosaic():
    items = inputs.sentinel_cogs() / "4.json"
    compare(
        "Four scenes", decode=[*YARDSTICK, "decode", *inputs.files_of(items)], cli=water(items), python=python(items)
    )


def reprojected():
    items, crs = inputs.sentinel_cogs() / "2.json", "EPSG:5070"
    compare("Two scenes, reprojected", cli=water(items, "--crs", crs), recipe=[*YARDSTICK, "recipe", items, OUT, crs])


def fit():
    plan = plan_water(plan_cube(inputs.sentinel_cogs() / "4.json"), "cluster", 0, {})
    seconds = []
    for placement in (placement for placements in plan.cube.layout.days.values() for placement in placements):
        started = time.process_time()
        scene_work(plan, placement).fit()
        seconds.append(time.process_time() - started)
    print(f"\nFitting a scene, reading its sample included: {statistics.median(seconds[1:]):.2f} CPU s")


CASES = {case.__name__: case for case in (startup, scene, mosaic, reprojected, fit)}

if __name__ == "__main__":
    measure(water(Path(fenmap.__file__).parent / "example" / "scene", "--crs=EPSG:5070"))  # compiles the kernels
    for name in sys.argv[1:] or CASES:
        CASES[name]()
