"""`fenmap series`: a table of water areas through time, for each body or zone."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from fenmap.dynamics.bias import SensorBias
from fenmap.dynamics.coast import sea_in_pixels
from fenmap.dynamics.curves import Curves, Volumes, read_reference, read_volumes
from fenmap.dynamics.outlines import Outlines, read_outlines
from fenmap.engine.bodies import body_series, find_patches
from fenmap.engine.summary import count
from fenmap.engine.workers import Workers, workers_on
from fenmap.engine.zones import zone_totals
from fenmap.errors import InputError
from fenmap.period import read_period
from fenmap.store.maps import WaterMaps, open_maps
from fenmap.tables import inert, table_writer

MOST_PLOTS = 1_000


@dataclass
class Series:
    """What was written, and what was noticed. `bias` is how much more water Landsat sees, as a share."""

    table: Path
    complete: bool
    bodies: Path | None = None
    bias: float | None = None
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        return "\n".join(self.notes)


def series(
    water: str | PathLike,
    output: str | PathLike,
    *,
    bodies: Any = None,
    zones: Any = None,
    field: str | None = None,
    dates: Any = None,
    volumes: str | PathLike | None = None,
    plots: str | PathLike | None = None,
    reference: str | PathLike | None = None,
    min_occurrence: float = 10,
    min_area: float = 2_700,
    coastline: Any = None,
    allow_gaps: bool = False,
    overwrite: bool = False,
    cluster: Any = None,
    progress: bool = True,
) -> Series:
    """Write a CSV or Parquet table. The options are those of the command; polygons may be a GeoDataFrame."""
    started, path = time.monotonic(), Path(output)
    given = zones if bodies is None else bodies
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise InputError(f"The output must end in .csv or .parquet, unlike {output}.")
    if "://" in f"{output}{plots}":
        raise InputError("Tables and plots are written on this machine. Give a local path, and copy them afterwards.")
    if plots and Path(plots).is_file():
        raise InputError(f"--plots takes a folder, and {plots} is a file.")
    if zones is not None and (bodies is not None or volumes or plots):
        raise InputError("--bodies, --volumes and --plots are for water bodies. Run --zones on its own.")
    if reference and not plots:
        raise InputError("--reference is drawn on the plots. Give --plots a folder too.")
    if not 0 < min_occurrence <= 100:
        raise InputError(f"--min-occurrence is a percentage above 0, not {min_occurrence}.")
    maps = open_maps(water, read_period(dates), allow_gaps)
    if maps.grid.crs is None:
        raise InputError(f"{water} has no CRS, so its pixels have no area. Map a georeferenced cube.")
    result = Series(path, not maps.gaps, path.with_name(f"{path.stem}_bodies.gpkg") if given is None else None)
    _check_free([path, *filter(None, [result.bodies])], overwrite)

    with workers_on(cluster) as workers, _drafts(path.parent) as drafts:
        if result.bodies:
            from fenmap.dynamics import bodies as finding

            sea = sea_in_pixels(maps.grid, coastline)
            polygons = finding.join(
                find_patches(maps, sea, min_occurrence, workers, progress), sea, maps.grid, min_area
            )
            outlines = finding.named(polygons, maps.grid, result.bodies)
            finding.save(outlines, maps.grid, drafts / result.bodies.name)
        else:
            outlines = read_outlines(given, field, maps.grid)
        names = inert(outlines.names) if path.suffix.lower() == ".csv" else outlines.names
        with table_writer(drafts / path.name) as write:
            if zones is not None:
                periods, columns = zone_totals(maps, outlines, sea_in_pixels(maps.grid, coastline), workers, progress)
                write(_table("zone", names, {"period": periods}, columns))
            else:
                plotter = _Plots.into(plots, outlines, reference, overwrite) if plots else None
                curves = read_volumes(volumes, outlines.names.tolist()) if volumes else None
                _write_bodies(maps, outlines, names, curves, plotter, workers, progress, write, result)

    if outlines.is_numbered:
        result.notes.append("No attribute names each polygon once, so they are numbered in order. See --field.")
    if outlines.off_map:
        result.notes.append(f"Left out: {count(outlines.off_map, 'feature')} with no area on the map.")
    if maps.gaps:
        result.notes.append(f"The maps have gaps on {count(len(maps.gaps), 'date')}, which count as unobserved.")
    what = count(outlines.names.size, "polygon" if zones is None else "zone")
    files = ", ".join(str(file) for file in (path, result.bodies, plots) if file)
    result.notes.append(f"{what}, {maps.days[0]} to {maps.days[-1]}, in {time.monotonic() - started:.1f} s: {files}")
    return result


def _write_bodies(
    maps: WaterMaps, bodies: Outlines, names: np.ndarray, volumes: Volumes | None, plots: "_Plots | None",
    workers: Workers, progress: bool, write: Any, result: Series,
) -> None:  # fmt: skip
    days, sensors = np.array(maps.days, "datetime64[D]"), np.array(maps.sensors)
    bias, tallies = SensorBias(days, sensors), np.zeros(3, int)
    for members, columns in body_series(maps, bodies, workers, progress):
        if volumes:
            columns[volumes.column] = volumes.storage(bodies.names[members], columns["filled_km2"])
        write(_table("body", names[members], {"date": days, "sensor": sensors}, columns))
        bias.add(columns)
        tallies += [np.isnan(columns["filled_km2"]).sum(), columns["outlier"].sum(), columns["at_edge"].sum()]
        if plots:
            for row, member in enumerate(members):
                plots.draw(member, days, sensors, {name: values[row] for name, values in columns.items()})
    if volumes and (lacking := [str(name) for name in bodies.names if str(name) not in volumes.curves]):
        result.notes.append(
            f"No storage for {count(len(lacking), 'polygon')} that --volumes lacks, such as '{lacking[0]}'."
        )
    result.notes.append(
        f"Of {count(names.size * days.size, 'row')}, {tallies[0]:,} are too hidden for a figure, {tallies[1]:,} "
        f"are outliers, and in {tallies[2]:,} the water reaches the polygon's edge."
    )
    if len({"landsat", "sentinel-2"} & set(sensors)) == 2:
        result.bias = bias.share
        result.notes.append(str(bias))


def _table(key: str, names: np.ndarray, steps: Mapping[str, Any], columns: Mapping[str, np.ndarray]) -> pa.Table:
    """A row for each name and step."""
    rows, positions = np.indices(next(iter(columns.values())).shape).reshape(2, -1)
    labels = {key: pa.array(names).take(rows)} | {
        name: pa.array(values).take(positions) for name, values in steps.items()
    }
    figures = {name: values.round(6) if values.dtype.kind == "f" else values for name, values in columns.items()}
    return pa.table(labels | {name: pa.array(values.ravel(), from_pandas=True) for name, values in figures.items()})


def _check_free(paths: Sequence[Path], overwrite: bool) -> None:
    for path in paths:
        if path.is_dir() or (path.exists() and not overwrite):
            raise InputError(f"{path} already exists. Choose another output, or pass --overwrite to replace it.")


@contextmanager
def _drafts(folder: Path) -> Iterator[Path]:
    """Files written here take their place only once all are whole."""
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".fenmap-", dir=folder) as drafts:
        yield Path(drafts)
        for draft in Path(drafts).iterdir():
            draft.replace(folder / draft.name)


@dataclass(frozen=True)
class _Plots:
    names: list[str]
    files: list[Path]
    references: Curves

    @classmethod
    def into(cls, folder: str | PathLike, bodies: Outlines, reference: Any, overwrite: bool) -> "_Plots":
        if bodies.names.size > MOST_PLOTS:
            raise InputError(
                f"--plots draws up to {MOST_PLOTS:,} bodies, not {bodies.names.size:,}. Choose some with --bodies."
            )
        names = [str(name) for name in bodies.names]
        stems = [re.sub(r"[^\w.-]+|^\.", "_", name)[:80] for name in names]
        if len({stem.casefold() for stem in stems}) < len(stems):
            stems = [f"{number}_{stem}" for number, stem in enumerate(stems, 1)]
        _check_free(files := [Path(folder, f"{stem}.png") for stem in stems], overwrite)
        return cls(names, files, read_reference(reference, names) if reference else {})

    def draw(self, body: int, days: np.ndarray, sensors: np.ndarray, columns: Mapping[str, np.ndarray]) -> None:
        from fenmap.dynamics.plot import plot_series

        self.files[body].parent.mkdir(parents=True, exist_ok=True)
        plot_series(self.names[body], days, sensors, columns, self.references.get(self.names[body])).savefig(
            self.files[body], dpi=120
        )
