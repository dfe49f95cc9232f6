"""Small tables that users type, and large ones that we write."""

import csv
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from fenmap.errors import InputError

_MOST_BYTES = 100 << 20
_KM2 = {"km2": 1, "sqkm": 1, "ha": 0.01, "hectares": 0.01, "m2": 1e-6, "sqm": 1e-6, "acres": 0.00404685642}


@dataclass(frozen=True)
class Typed:
    """A CSV file's columns, by the names in `read_typed`."""

    path: Path
    separator: str
    titles: dict[str, str]
    rows: dict[int, dict[str, str]]  # by line number

    def texts(self, column: str) -> list[str]:
        return [row[column] for row in self.rows.values()]

    def numbers(self, column: str) -> np.ndarray:
        decimal, values = self._decimal_marks, []
        for line, typed in zip(self.rows, self.texts(column), strict=True):
            text = _ungrouped(typed)
            plain = text.replace(".", "").replace(",", ".") if decimal == {","} else text.replace(",", "")
            if re.search("[.,]", text) and len(decimal) != 1:
                problem = "could be read with either decimal mark"
            elif not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", plain):
                problem = "is not a number"
            else:
                values.append(float(plain))
                continue
            raise InputError(f"{self.path} line {line}: {self.titles[column]} '{typed}' {problem}. Write it as 1234.5.")
        return np.array(values)

    @property
    def _decimal_marks(self) -> set[str]:
        """A mark is known to be the decimal one only where it cannot be grouping thousands."""
        cells = [_ungrouped(row[name]) for row in self.rows.values() for name in row.keys() - {"body", "date"}]
        marks = {m for m in ".," for cell in cells if re.search(rf"[{m}](\d\d?|\d{{4,}})$|^-?(0|\d{{4,}})[{m}]", cell)}
        marks |= {max(".,", key=cell.rfind) for cell in cells if "." in cell and "," in cell}
        return marks or ({"."} if self.separator == "," and not any("," in cell for cell in cells) else set())

    def km2(self, column: str) -> np.ndarray:
        unit = re.sub(r"^.*area|[^a-z0-9]", "", self.titles[column].lower().replace("²", "2"))
        if unit not in _KM2:
            raise InputError(f"{self.path}: '{self.titles[column]}' has no unit. Call it area_km2, area_ha or area_m2.")
        return self.numbers(column) * _KM2[unit]


def _ungrouped(number: str) -> str:
    return re.sub("[\\s'\N{RIGHT SINGLE QUOTATION MARK}]", "", number).replace("\N{MINUS SIGN}", "-")


def read_typed(path: Path, required: Mapping[str, str], optional: Mapping[str, str]) -> Typed:
    """Find the header by the patterns that its titles match, whatever the separator and whatever is above it."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise InputError(f"{path} is over {_MOST_BYTES >> 20} MB, which is too large for such a table.")
        lines = path.read_text("utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read {path}: {error}. Save it as CSV in UTF-8.") from None
    for start, line in enumerate(lines[:50]):
        separator = max(",;\t|", key=line.count)
        titles = [title.strip() for title in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]
        found = {
            name: [index for index, title in enumerate(titles) if re.search(pattern, title, re.IGNORECASE)]
            for name, pattern in {**required, **optional}.items()
        }
        below = next((later for later in lines[start + 1 :] if re.search(r"\w", later)), "")
        is_title = all(re.search(pattern, below, re.IGNORECASE) for pattern in required.values())
        if is_title or len({found[name][0] for name in required if found[name]}) < len(required):
            continue
        for name in (name for name, places in found.items() if len(places) > 1):
            raise InputError(f"{path} has several {name} columns: {[titles[i] for i in found[name]]}. Keep one.")
        places = {name: places[0] for name, places in found.items() if places}
        rows = {}
        for number, cells in enumerate(
            csv.reader(lines[start + 1 :], delimiter=separator, skipinitialspace=True), start + 2
        ):
            if any(cell.strip() for cell in cells[len(titles) :]):
                raise InputError(f"{path} line {number} has more cells than the header. Write numbers as 1234.5.")
            if any(cell.strip() for cell in cells):
                rows[number] = {
                    name: cells[place].strip() if place < len(cells) else "" for name, place in places.items()
                }
        return Typed(path, separator, {name: titles[place] for name, place in places.items()}, rows)
    raise InputError(f"{path} needs a header row with the columns {' and '.join(required)}.")


@contextmanager
def table_writer(path: Path) -> Iterator[Any]:
    """Yield a function that appends a table. The format goes by the name's ending."""
    is_csv = path.suffix.lower() == ".csv"
    writers: list[Any] = []

    def write(table: pa.Table) -> None:
        if not writers:
            writers.append(
                (pyarrow.csv.CSVWriter if is_csv else pyarrow.parquet.ParquetWriter)(str(path), table.schema)
            )
        writers[0].write_table(table)

    try:
        yield write
    finally:
        for writer in writers:
            writer.close()


def inert(names: np.ndarray) -> np.ndarray:
    """Text that a spreadsheet will not run as a formula."""
    if names.dtype.kind in "iuf":
        return names
    return np.array([f"'{name}" if re.match(r"\s*[-+=@]|[\t\r]", str(name)) else str(name) for name in names], object)
