"""Water detectors and land-cover classifiers, found by name."""

import ast
from contextlib import suppress
from importlib import import_module
from typing import Any

from fenmap.classifiers.base import Detector
from fenmap.errors import InputError, unknown

# Name -> module, class, fixed parameters. Modules are imported when their method is asked for.
_Registry = dict[str, tuple[str, str, dict[str, str]]]
DETECTORS: _Registry = {
    "cluster": ("cluster", "ClusterDetector", {}),
    "waterdetect": ("waterdetect", "WaterDetect", {}),
    **{name: ("threshold", "IndexThreshold", {"index": name}) for name in ("ndwi", "mndwi", "awei", "mbwi")},
    "kmeans": ("kmeans", "KMeansWater", {}),
    "mmfcm": ("mmfcm", "MMFCM", {}),
}
SUPERVISED: _Registry = {
    "lvq": ("lvq", "LVQ", {}),
    "parallelepiped": ("statistical", "Parallelepiped", {}),
    "mindist": ("statistical", "MinimumDistance", {}),
    "mahalanobis": ("statistical", "Mahalanobis", {}),
    "maxlike": ("statistical", "MaximumLikelihood", {}),
    "naive-bayes": ("standard", "NaiveBayes", {}),
    "lda": ("standard", "LDA", {}),
    "mlp": ("standard", "MLP", {}),
    "svm": ("standard", "SVM", {}),
    "knn": ("standard", "KNN", {}),
    "random-forest": ("standard", "RandomForest", {}),
    "fuzzy-mlp": ("fuzzy", "FuzzyMLP", {}),
}
UNSUPERVISED: _Registry = {
    "kmeans": ("clustering", "KMeans", {}),
    "fuzzy-cmeans": ("fuzzy", "FuzzyCMeans", {}),
    "agglomerative": ("clustering", "Agglomerative", {}),
}
CLASSIFIERS = SUPERVISED | UNSUPERVISED


def make_detector(method: str, **parameters: Any) -> Detector:
    """The unfitted water detector of that name."""
    if method_name(method) in SUPERVISED:
        raise InputError(f"{method} learns from labels. Make a model with `fenmap train`, and pass it as --model.")
    detector = _make(method, DETECTORS, parameters)
    detector.settle()
    return detector


def make_classifier(method: str, /, **parameters: Any) -> Any:
    """The unfitted scikit-learn estimator of that name."""
    return _make(method, CLASSIFIERS, parameters)


def method_name(method: str) -> str:
    return method.strip().lower().replace("_", "-")


def settings_in(pairs: list[str]) -> dict[str, Any]:
    """From NAME=VALUE texts. What is not a number, a list, true, false or none stays text."""
    settings = {}
    for pair in pairs:
        name, equals, text = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"Write --param as NAME=VALUE, such as prototypes=100, not '{pair}'.")
        settings[name := name.replace("-", "_")] = text
        with suppress(ValueError, SyntaxError):
            settings[name] = ast.literal_eval(text.capitalize())
    return settings


def _make(method: str, registry: _Registry, parameters: dict[str, Any]) -> Any:
    if method_name(method) not in registry:
        raise unknown("method", method, registry)
    module, name, fixed = registry[method_name(method)]
    estimator = getattr(import_module(f"{__name__}.{module}"), name)(**fixed)
    for name in parameters.keys() - estimator.get_params():
        raise unknown(f"option for {method}", name, estimator.get_params())
    return estimator.set_params(**parameters)
