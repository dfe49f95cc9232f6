"""The result of an assessment, as JSON, text and HTML."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from html import escape
from typing import Any

from fenmap.accuracy.metrics import Confusion
from fenmap.accuracy.stratified import Estimates

_PER_CLASS = {"producers_accuracy": "Producer's", "users_accuracy": "User's", "f1": "F1", "iou": "IoU"}
Table = list[list[str]]  # the header first


@dataclass(repr=False)
class Assessment:
    """For a stratified sample the figures are weighted by area, while the matrix and `n` count samples."""

    map: str
    reference: str
    dates: list[str]
    classes: list[str]
    counts: Confusion
    unobserved: int  # labelled pixels that the map did not see
    conflicts: int
    unmatched: list[str]
    complete: bool
    notes: list[str] = field(default_factory=list)
    estimates: Estimates | None = None
    similarity_index: float | None = None  # against a raster: the percentage of pixels that differ
    by_size: list[dict[str, Any]] | None = None

    @property
    def figures(self) -> Confusion:
        return self.estimates.areas if self.estimates else self.counts

    @property
    def overall_accuracy(self) -> float:
        return self.figures.overall_accuracy

    @property
    def kappa(self) -> float:
        return self.figures.kappa

    @property
    def n(self) -> int:
        return self.counts.n

    @property
    def confusion_matrix(self) -> list[list[int]]:
        """Rows are the reference and columns the map."""
        return self.counts.matrix.tolist()

    @property
    def per_class(self) -> dict[str, dict[str, Any]]:
        columns = {"n": self.counts.matrix.sum(axis=1)} | {key: getattr(self.figures, key) for key in _PER_CLASS}
        if found := self.estimates:
            columns |= {"area_km2": found.area.value, "area_km2_margin": found.area.margin}
            columns["producers_accuracy_margin"] = found.producers_accuracy.margin
            columns["users_accuracy_margin"] = found.users_accuracy.margin
        rows = enumerate(self.classes)
        return {name: {key: values[row].item() for key, values in columns.items()} for row, name in rows}

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints. An undefined figure is None."""
        keys = "overall_accuracy kappa n classes confusion_matrix per_class unobserved conflicts unmatched"
        found = {key: getattr(self, key) for key in f"{keys} map reference dates complete notes".split()}
        margin = self.estimates and float(self.estimates.overall_accuracy.margin)
        more = {"overall_accuracy_margin": margin, "similarity_index": self.similarity_index, "by_size": self.by_size}
        return _finite(found | {key: value for key, value in more.items() if value is not None})

    def __repr__(self) -> str:
        return "\n\n".join(part if isinstance(part, str) else _text(part) for part in self._parts() if part)

    def _repr_html_(self) -> str:
        return "".join(
            f"<p>{escape(part).replace(chr(10), '<br>')}</p>" if isinstance(part, str) else _html(part)
            for part in self._parts()
            if part
        )

    def _parts(self) -> Iterator[str | Table]:
        margin = self.estimates.overall_accuracy.margin if self.estimates else None
        heading = (
            f"{self.map} against {self.reference}\n"
            f"Overall accuracy {_figure(self.overall_accuracy, margin)}, kappa {_figure(self.kappa)}, n = {self.n:,}"
        )
        index = self.similarity_index
        yield heading + ("" if index is None else f"\nSimilarity index: {index:.2f}% of the pixels differ")
        rows = zip(self.classes, self.confusion_matrix, strict=True)
        yield [["Reference \\ map", *self.classes], *([name, *(f"{n:,}" for n in row)] for name, row in rows)]
        titles = _PER_CLASS | ({"area_km2": "Area, km2"} if self.estimates else {})
        yield [["Class", "n", *titles.values()]] + [
            [name, f"{row['n']:,}", *(_figure(row[key], row.get(f"{key}_margin")) for key in titles)]
            for name, row in self.per_class.items()
        ]
        if self.by_size:
            yield [["Water bodies, ha", "Bodies", "Detected", "n", "Producer's"]] + [
                [
                    f"{row['from_ha']:,} to {row['to_ha']:,}".replace("to inf", "and more"),
                    *(f"{row[key]:,}" for key in ("bodies", "detected", "n")),
                    _figure(row["producers_accuracy"]),
                ]
                for row in self.by_size
            ]
        yield "\n".join(self.notes)


def _figure(value: float, margin: Any = None) -> str:
    return "-" if math.isnan(value) else f"{value:,.4f}" + ("" if margin is None else f" +/- {margin:,.4f}")


def _text(table: Table) -> str:
    first, *widths = (max(map(len, column)) for column in zip(*table, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in table)


def _html(table: Table) -> str:
    rows = (
        "".join(
            f"<td>{escape(cell)}</td>" if row and at else f"<th>{escape(cell)}</th>" for at, cell in enumerate(cells)
        )
        for row, cells in enumerate(table)
    )
    return f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table>"


def _finite(value: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(value, dict):
        return {key: _finite(one) for key, one in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value
