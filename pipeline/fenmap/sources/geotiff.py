"""Loose GeoTIFFs: stacks, and files of one band each."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta
from glob import glob
from pathlib import Path

import rasterio
from odc.geo.geobox import GeoBox
from rasterio.errors import NotGeoreferencedWarning, RasterioIOError

from fenmap.bands import BANDS, NUMBERS, band_number, find_band, find_sensor
from fenmap.errors import InputError, unknown
from fenmap.sources.catalog import Catalog, Collection
from fenmap.sources.harmonise import MASK_NAMES, harmonise
from fenmap.sources.items import UNDATED, Hints, Item, local_item

SUFFIXES = (".tif", ".tiff", ".jp2", ".vrt")
_SKIP = ("", "-", "_", "skip")
_SIX = ("blue", "green", "red", "nir", "swir16", "swir22")
# The usual layer order of a stack, by sensor and number of layers.
_ORDERS = {
    ("msi", 13): [f"B{n}" for n in NUMBERS["msi"]],
    ("msi", 12): [f"B{n}" for n in NUMBERS["msi"] if n != "10"],
    ("oli", 7): ["coastal", *_SIX],
    **{(sensor, 6): list(_SIX) for sensor in NUMBERS},
}


@dataclass(frozen=True)
class Layer:
    href: str
    index: int
    label: str
    geobox: GeoBox


def is_raster(location: str) -> bool:
    return location.partition("?")[0].lower().endswith(SUFFIXES)


def absolute(location: str) -> str:
    """Workers have their own working directory."""
    return location if "://" in location else str(Path(location).expanduser().absolute())


def describe(href: str) -> tuple[GeoBox, list[str], dict[str, str]]:
    """A raster file's grid, layer names and tags."""
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning), rasterio.open(href) as file:
            if file.crs is None:
                raise InputError(
                    f"{href} has no CRS, so its pixels cannot be placed. Georeference it, "
                    "or pass its arrays to fenmap.detect_water in Python."
                )
            return (
                GeoBox(file.shape, file.transform, file.crs),
                [name or "" for name in file.descriptions],
                file.tags(),
            )
    except RasterioIOError as error:
        raise InputError(f"Cannot open {href} as a raster: {error}") from None


def geotiff_items(paths: list[str], root: Path | None, hints: Hints) -> Iterator[Item]:
    """A scene for each stack, and for each set of files whose names differ only in the band."""
    sets: dict[str, list[tuple[str, str]]] = defaultdict(list)
    described: dict[str, tuple[GeoBox, list[str], dict[str, str]]] = {}
    damage: dict[str, InputError] = {}
    for path in paths:
        name = _name(path, root)
        rest, label = _split_label(name.stem)
        try:
            geobox, labels, tags = described[path] = describe(path)
        except InputError as error:
            # A damaged band file is met again when mapping, and then spoils only its own scene.
            if not label:
                raise
            damage[path], labels = error, [label]
        if label and len(labels) == 1:
            sets[str(name.parent / rest)].append((path, label))
        elif len(labels) == 1 and root is None and len(paths) == len(hints.bands) > 1:
            sets[str(name.parent)].append((path, hints.bands[paths.index(path)]))
        elif len(labels) > 1 or len(paths) == 1:
            labels = _stack_labels(path, labels, hints)
            layers = [Layer(path, index, label, geobox) for index, label in enumerate(labels, 1)]
            yield _item(str(name.with_suffix("")), layers, tags, hints)
    for scene, files in sets.items():
        if not (sound := next((described[path] for path, _ in files if path in described), None)):
            raise damage[files[0][0]]
        layers = [Layer(path, 1, label, described.get(path, sound)[0]) for path, label in files]
        if any(layer.label.lower() not in MASK_NAMES for layer in layers):
            yield _item(scene, layers, sound[2], hints)


def folder_items(catalog: Catalog, home: Path, hints: Hints) -> Iterator[Item]:
    """The scenes of a catalog file's `folders`. Asset keys are file names without their ending."""
    for name, collection in catalog.collections.items():
        for match in sorted(glob(collection.folders or "", root_dir=home)):  # noqa: PTH207  (it may be absolute)
            folder = home / match
            files = {path.stem: str(path) for path in folder.glob("*") if is_raster(path.name)}
            if files:
                yield harmonise(_folder_item(name, collection, folder, files), catalog, hints)


def _folder_item(name: str, collection: Collection, folder: Path, files: dict[str, str]) -> Item:
    for key in collection.masks.keys() - files.keys():
        raise InputError(f"{folder} has no mask file '{key}'. It has: {', '.join(files)}.")
    keys = list(collection.asset_keys(files).values()) or list(files)
    geobox, _, tags = min((describe(files[key]) for key in keys), key=lambda about: _pixel_area(about[0]))
    moment = _moment(folder.name, tags, str(folder))
    assets = {key: {"href": href} for key, href in files.items()}
    return local_item(f"{name}_{folder.name}", geobox, {"datetime": moment}, assets) | {"collection": name}


def _name(path: str, root: Path | None) -> Path:
    """The part of a path that names a scene: enough to be unique, but the same if the data moves."""
    file = Path(path.partition("?")[0])
    return file.relative_to(root.parent) if root else Path(file.parent.name, file.name)


def _split_label(stem: str) -> tuple[str, str | None]:
    """'T18SVG_B03_10m' -> ('T18SVG', 'B03')."""
    stem = re.sub(r"_[126]0m$", "", stem)
    tokens = list(re.finditer(r"[A-Za-z0-9]+", stem))
    for width in (2, 1):
        for first, last in reversed(list(zip(tokens, tokens[width - 1 :], strict=False))):
            label = stem[first.start() : last.end()]
            if band_number(label) or find_band(label) or label.lower() in MASK_NAMES:
                return (stem[: first.start()] + stem[last.end() :]).strip("_-. "), label
    return stem, None


def _stack_labels(path: str, labels: list[str], hints: Hints) -> list[str]:
    if hints.bands and len(hints.bands) == len(labels):
        for label in hints.bands:
            if not (label in _SKIP or band_number(label) or find_band(label) or label.lower() in MASK_NAMES):
                raise unknown("band", label, [*BANDS, *MASK_NAMES, "skip"])
        return list(hints.bands)
    named = any(find_band(label) or band_number(label) for label in labels)
    if hints.bands and not named:
        raise InputError(
            f"{path} has {len(labels)} layers but --bands names {len(hints.bands)}. "
            "Name each layer in order, with 'skip' for those to leave out."
        )
    if named or (hints.sensor, len(labels)) in _ORDERS:
        return labels if named else _ORDERS[hints.sensor or "", len(labels)]
    raise InputError(
        f"{path} does not name its {len(labels)} layers. Name them in order, "
        "as in --bands blue,green,red,nir,swir16,swir22."
    )


def _item(name: str, layers: list[Layer], tags: dict[str, str], hints: Hints) -> Item:
    sensor = hints.sensor or _sensor(name, [layer.label for layer in layers])
    if sensor is None and not any(find_band(layer.label) for layer in layers):
        raise InputError(
            f"The bands of {name} are numbered, and numbers differ between sensors. "
            "Say which it is, as in --sensor landsat-8 or --sensor sentinel-2."
        )
    assets: Item = {}
    layers = sorted(layers, key=lambda layer: _pixel_area(layer.geobox))
    for layer in layers:
        assets.setdefault(layer.label, {"href": layer.href, "fenmap:band": layer.index})
    geobox = next((layer for layer in layers if find_band(layer.label, sensor)), layers[0]).geobox
    folder, _, stem = name.rpartition("/")
    # A Landsat product name says how its counts are scaled, so it has to lead the id.
    scene = stem if re.match(r"L[CTEO]0\d_L\d", stem) or not folder else name.replace("/", "_")
    item = local_item(scene, geobox, {"datetime": _moment(stem, tags, folder), "platform": sensor}, assets)
    return harmonise(item, None, hints)


def _sensor(name: str, labels: list[str]) -> str | None:
    words = re.findall(r"(?:sentinel|landsat)[-_]?\d|[a-z0-9]+", name.lower().replace("hls.l30", "oli"))
    # "L1" and "L2" are levels, and "S2" can be SWIR 2: only longer words are trusted.
    named = next((sensor for word in reversed(words) if len(word) > 2 and (sensor := find_sensor(word))), None)
    numbers = {band_number(label) for label in labels}
    padded = any(re.fullmatch(r"B0\d", label, re.IGNORECASE) for label in labels)
    return "msi" if numbers & {"8a", "12"} or (named is None and padded and "8" in numbers) else named


def _moment(name: str, tags: dict[str, str], folder: str) -> str:
    """The date in a name, a tag or the nearest folder. TIFFTAG_DATETIME is when the file was saved."""
    stated = [value for key, value in tags.items() if re.search(r"^date|acqui|sensing", key, re.IGNORECASE)]
    for text in (name, *stated, *reversed(Path(folder).parts[-2:])):
        if day := _find_date(text):
            return f"{day}T00:00:00Z"
    return UNDATED


def _find_date(text: str) -> date | None:
    for year, _, month, day in re.findall(r"(?<!\d)(19[89]\d|20\d\d)([-_.]?)([01]\d)\2([0-3]\d)(?!\d)", text):
        try:
            return date(int(year), int(month), int(day))
        except ValueError:
            continue
    ordinal = re.search(r"(?<!\d)(20\d\d)([0-3]\d\d)T\d{6}", text)  # as in HLS file names
    return date(int(ordinal[1]), 1, 1) + timedelta(int(ordinal[2]) - 1) if ordinal else None


def _pixel_area(geobox: GeoBox) -> float:
    return abs(geobox.affine.determinant)
