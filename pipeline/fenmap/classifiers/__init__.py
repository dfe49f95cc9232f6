"""Water detectors, found by name."""

from importlib import import_module
from typing import Any

from fenmap.classifiers.base import Detector
from fenmap.errors import unknown

# Name -> module, class, fixed parameters. Modules are imported when their method is asked for.
_REGISTRY: dict[str, tuple[str, str, dict[str, str]]] = {
    "cluster": ("cluster", "ClusterDetector", {}),
    "waterdetect": ("waterdetect", "WaterDetect", {}),
    **{name: ("threshold", "IndexThreshold", {"index": name}) for name in ("ndwi", "mndwi", "awei", "mbwi")},
}


def make_detector(method: str, **parameters: Any) -> Detector:
    """The unfitted detector of that name."""
    if method.lower() not in _REGISTRY:
        raise unknown("method", method, _REGISTRY)
    module, name, fixed = _REGISTRY[method.lower()]
    detector = getattr(import_module(f"{__name__}.{module}"), name)(**fixed).set_params(**parameters)
    detector.settle()
    return detector
