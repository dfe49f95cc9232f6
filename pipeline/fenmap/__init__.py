"""Surface water and land-cover maps from Landsat and Sentinel-2."""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

# Resolved on first use, so that `fenmap --help` and Dask workers import only what they need.
_HOMES = {
    "search": "fenmap.sources",
    "load": "fenmap.arrays",
    "detect_water": "fenmap.arrays",
    "write": "fenmap.arrays",
    "water": "fenmap.api.water",
    "summarize": "fenmap.engine.summarize",
    "series": "fenmap.engine.series",
    "train": "fenmap.api.training",
    "classify": "fenmap.api.landcover",
    "load_model": "fenmap.engine.models",
    "make_classifier": "fenmap.classifiers",
    "sharpen": "fenmap.api.sharpening",
    "assess": "fenmap.engine.assess",
    "sample": "fenmap.engine.sample",
    "compare": "fenmap.comparing",
    "export": "fenmap.engine.export",
    "report": "fenmap.reports",
    "view": "fenmap.viewer",
    "plot": "fenmap.picture",
    "run": "fenmap.cli.flow.running",
    "dry_run": "fenmap.api.water",
    "status": "fenmap.engine.status",
    "connect": "fenmap.engine.workers",
    "waterdetect": "fenmap.compat",
    "demo": "fenmap.example",
    "InputError": "fenmap.errors",
    "ReadError": "fenmap.errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fenmap' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
