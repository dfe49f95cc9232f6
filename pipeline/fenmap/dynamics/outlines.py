"""The user's polygons, named and placed on a store's grid."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from odc.geo import CRS
from odc.geo.geobox import GeoBox

from fenmap.area import read_vectors
from fenmap.cube.ground import pixel_areas
from fenmap.errors import InputError, unknown

MOST_POLYGONS = 2_000_000
_NAME_FIELDS = ("body", "zone", "name", "id")
_LONGEST_EDGE = {True: 0.01, False: 1000}  # in degrees or not: a straight edge bends when projected


@dataclass(frozen=True)
class Outlines:
    names: np.ndarray
    polygons: np.ndarray  # in pixel coordinates
    off_map: int = 0  # how many were left out

    def km2_beyond(self, grid: GeoBox) -> np.ndarray:
        """How much of each lies off the grid."""
        whole, areas = shapely.box(0, 0, grid.width, grid.height), np.zeros(len(self.polygons))
        left, top, right, bottom = shapely.bounds(self.polygons).T
        over = np.flatnonzero((left < 0) | (top < 0) | (right > grid.width) | (bottom > grid.height))
        parts, owners = shapely.get_parts(shapely.difference(self.polygons[over], whole), return_index=True)
        parts, owners = parts[keep := ~shapely.is_empty(parts)], owners[keep]
        middles = shapely.get_coordinates(shapely.centroid(parts)).T
        np.add.at(areas, over[owners], shapely.area(parts) * pixel_areas(grid, *middles) / 1e6)
        return areas


def read_outlines(source: Any, field: str | None, grid: GeoBox) -> Outlines:
    """From a vector file or a GeoDataFrame. Features with the same name are one polygon."""
    label = str(source) if isinstance(source, str | PathLike) else "The table of polygons"
    frame = read_vectors(Path(source)) if isinstance(source, str | PathLike) else source
    if len(frame) > MOST_POLYGONS:
        raise InputError(f"{label} has over {MOST_POLYGONS:,} polygons. Split it.")
    names = _names(frame, field)
    polygons = shapely.make_valid(shapely.force_2d(frame.geometry.to_numpy()), method="structure", keep_collapsed=False)
    for index in np.flatnonzero(shapely.get_type_id(polygons) == shapely.GeometryType.GEOMETRYCOLLECTION):
        polygons[index] = polygons[index].buffer(0)
    usable = shapely.area(polygons) > 0
    if frame.crs is None and not (abs(shapely.bounds(polygons[usable])) <= 360).all():
        raise InputError(f"{label} is not in degrees and names no other CRS. Give the file its CRS.")
    polygons = _in_pixels(polygons[usable], frame.crs or "EPSG:4326", grid)
    names, polygons = _joined(names[usable], polygons)
    on_map = np.isfinite(shapely.bounds(polygons)).all(axis=1)
    on_map[on_map] = shapely.intersects(shapely.box(0, 0, grid.width, grid.height), polygons[on_map])
    if not on_map.any():
        raise InputError(f"{label} has no polygon on the map. Check its CRS, and that longitude comes first.")
    return Outlines(names[on_map], polygons[on_map], int((~on_map).sum() + (~usable).sum()))


def _names(frame: Any, field: str | None) -> np.ndarray:
    """Without a field, the first usual one that tells all features apart; else their numbers from 1."""
    columns = {str(column).lower(): column for column in frame.columns if column != frame.geometry.name}
    if field is not None and field.lower() not in columns:
        raise unknown("field", field, map(str, columns.values()))
    for key in [field.lower()] if field else (key for key in _NAME_FIELDS if key in columns):
        values = frame[columns[key]]
        blank = values.isna() | (values.astype(str).str.strip() == "")
        if field and blank.any():
            raise InputError(f"{blank.sum()} features have no {field}. Fill it in, or choose another --field.")
        if field or (values.is_unique and not blank.any()):
            return values.to_numpy()
    return np.arange(1, len(frame) + 1)


def _in_pixels(polygons: np.ndarray, crs: Any, grid: GeoBox) -> np.ndarray:
    own = CRS(crs)
    assert grid.crs is not None
    if own == grid.crs:
        return shapely.transform(polygons, lambda x, y: ~grid.affine @ (x, y), interleaved=False)
    project = own.transformer_to_crs(grid.crs)
    with np.errstate(invalid="ignore"):
        return shapely.transform(
            shapely.segmentize(polygons, _LONGEST_EDGE[own.geographic]),
            lambda x, y: np.nan_to_num(~grid.affine @ project(x, y), nan=np.inf, posinf=np.inf, neginf=np.inf),
            interleaved=False,
        )


def _joined(names: np.ndarray, polygons: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    _, firsts, groups, sizes = np.unique(names, return_index=True, return_inverse=True, return_counts=True)
    for group in np.flatnonzero(sizes > 1):
        polygons[firsts[group]] = shapely.union_all(polygons[groups == group])
    return names[np.sort(firsts)], polygons[np.sort(firsts)]
