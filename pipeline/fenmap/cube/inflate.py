"""Decoding the commonest kind of GeoTIFF at twice GDAL's speed: local, deflated, with horizontal differences.

GDAL still parses the file. It is slow at summing the differences, and copies each block twice.
"""

from pathlib import Path

import numpy as np
import rasterio
from deflate import DeflateError, zlib_decompress

from fenmap.cube.window import Window
from fenmap.kernel import kernel

_STRUCTURES = [{"COMPRESSION": "DEFLATE", "PREDICTOR": "2", "INTERLEAVE": order} for order in ("BAND", "PIXEL")]
_UNSIGNED = {"uint8": np.uint8, "uint16": np.uint16, "int16": np.uint16}
_LITTLE_ENDIAN = b"II"


def inflate(file: rasterio.DatasetReader, layers: tuple[int, ...], box: Window, out: np.ndarray) -> bool:
    """Fill `out`, of 16-bit counts as (layer, y, x). False if the file is of another kind, sparse or damaged."""
    structure = {key: value for key, value in file.tags(ns="IMAGE_STRUCTURE").items() if key != "LAYOUT"}
    is_plain = structure in _STRUCTURES and file.dtypes[0] in _UNSIGNED and not file.tags(1, ns="IMAGE_STRUCTURE")
    if not (file.driver == "GTiff" and is_plain and Path(file.name).is_file()):
        return False
    (height, width), kind = file.block_shapes[0], np.dtype(_UNSIGNED[file.dtypes[0]])
    depth = file.count if structure["INTERLEAVE"] == "PIXEL" else 1
    row_bytes = width * depth * kind.itemsize
    with Path(file.name).open("rb", buffering=0) as raw:
        if raw.read(2) != _LITTLE_ENDIAN:
            return False
        for part in box.tiles(height, width):
            (row, top), (column, left) = divmod(part.top, height), divmod(part.left, width)
            bottom, block = top + part.shape[0], b""
            for layer, counts in zip(layers, out.view(np.uint16), strict=True):
                if depth == 1 or not block:
                    if not (offset := file.get_tag_item(f"BLOCK_OFFSET_{column}_{row}", "TIFF", layer)):
                        return False
                    raw.seek(int(offset))
                    try:
                        block = zlib_decompress(raw.read(file.block_size(layer, row, column)), height * row_bytes)
                    except DeflateError:
                        return False
                if len(block) < bottom * row_bytes:
                    return False
                differences = np.ndarray((bottom, width, depth), kind, block)[top:, :, (layer - 1) % depth]
                _accumulate(differences, left, counts[part.within(box)])
    return True


@kernel("(u1[:, :], i8, u2[:, :])", "(u2[:, :], i8, u2[:, :])")
def _accumulate(differences: np.ndarray, left: int, out: np.ndarray) -> None:
    """Running sums along each row, wrapped to the type of the differences, from column `left` on."""
    wrap = (1 << 8 * differences.itemsize) - 1
    for y in range(out.shape[0]):
        total, row, line = np.int64(differences[y, :left].sum()), differences[y, left:], out[y]
        for x in range(line.size):
            total += row[x]
            line[x] = total & wrap
