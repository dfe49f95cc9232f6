"""`fenmap water` as one function. It imports no xarray, which would add a fifth to a scene's time."""

import time
from os import PathLike
from typing import Any, Literal

from fenmap.engine.plan import CUBE_OPTIONS, WaterPlan, plan_cube, plan_water
from fenmap.engine.run import Output, run_water
from fenmap.engine.summary import Summary, count, describe_grid


def water(
    source: Any,
    output: str | PathLike,
    *,
    method: str = "cluster",
    seed: int = 0,
    overwrite: bool = False,
    cluster: Any = None,
    zarr_format: Literal[2, 3] = 3,
    progress: bool = True,
    **options: Any,
) -> Summary:
    """`load`, `detect_water` and `write` in one call, with the options of all three."""
    started = time.monotonic()
    destination = Output(output, overwrite, zarr_format, cluster, progress)
    return run_water(_plan(source, method, seed, options), destination, started)


def dry_run(source: Any, *, method: str = "cluster", seed: int = 0, **options: Any) -> str:
    """What `water` would do, without reading a pixel."""
    plan = _plan(source, method, seed, options | {"dry_run": True})
    layout, dates = plan.cube.layout, plan.cube.layout.dates
    tiles = sum(len(layout.tiles(day)) for day in layout.days)
    return "\n".join(
        [
            f"scenes  {len(layout.scenes):,} on {count(len(dates), 'date')}, {dates[0]} to {dates[-1]}",
            f"grid    {describe_grid(layout.grid)}",
            f"tiles   {tiles:,} of {layout.chunk} x {layout.chunk} pixels",
            f"method  {plan.method} on {', '.join(plan.detector_for(layout.scenes[0]).bands)}",
        ]
    )


def _plan(source: Any, method: str, seed: int, options: dict[str, Any]) -> WaterPlan:
    for_method = {name: value for name, value in options.items() if name not in CUBE_OPTIONS}
    cube = plan_cube(source, **{name: options[name] for name in options.keys() - for_method})
    return plan_water(cube, method, seed, for_method)
