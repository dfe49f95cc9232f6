"""Whether a plan may add to an existing store."""

from dataclasses import replace

from odc.geo.geobox import GeoBox

from fenmap.cube.grid import window_of
from fenmap.cube.layout import Layout
from fenmap.cube.window import Window
from fenmap.engine.plan import MapPlan
from fenmap.engine.summary import describe_grid
from fenmap.store.daily import MapStore

# Landsat frames drift by a few kilometres between dates. Beyond that, a scene is somewhere else.
_LEAST_SHARE_ON_GRID = 0.8


def fit_to_store(plan: MapPlan, store: MapStore) -> MapPlan:
    """The plan on the store's grid and chunks. Raises InputError if it would harm what is there."""
    layout = plan.cube.layout
    # On the very same grid it does not matter how that grid was asked for.
    store.check_settings(plan.settings, ignore=("crs", "resolution", "like") if layout.grid == store.grid else ())
    if not _grid_suits(layout, store):
        raise store.refuse(f"on another grid ({describe_grid(store.grid)}, not {describe_grid(layout.grid)})")
    layout = replace(layout, grid=store.grid, chunk=store.attributes["chunk"])
    for day, placements in layout.days.items():
        coming = {key for placement in placements for key in (placement.scene.acquisition, placement.scene.id)}
        for name, scene in store.dates.get(str(day), {}).get("scenes", {}).items():
            if name not in coming and scene["acquisition"] not in coming:
                raise store.refuse(f"of {day} from scene {name}, which this run lacks")
    return replace(plan, cube=replace(plan.cube, layout=layout))


def _grid_suits(layout: Layout, store: MapStore) -> bool:
    """More scenes give another default grid. The store's stands, unless new scenes fall off it."""
    request, wanted, stored = layout.request, layout.grid, store.grid
    if wanted == stored or request.like is not None:
        return wanted == stored
    known = {name for day in store.dates.values() for name in day["scenes"]}
    new = {
        placement.window for placed in layout.days.values() for placement in placed if placement.scene.id not in known
    }
    return all(_share_on(stored, wanted[window.slices]) >= _LEAST_SHARE_ON_GRID for window in new)


def _share_on(grid: GeoBox, part: GeoBox) -> float:
    window = window_of(part, grid)
    return (window & Window.of(grid.shape.yx)).size / window.size
