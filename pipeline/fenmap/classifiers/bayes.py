"""Gaussian naive Bayes. Features are float32, one feature a row."""

import numpy as np

from fenmap.classifiers.base import Model
from fenmap.kernel import kernel

_RUN = 256  # pixels scored at a time: short enough for the L1 cache, long enough to vectorise


def fit(features: np.ndarray, labels: np.ndarray, least_variance: float | None = None) -> Model:
    """Fit to labels 0..k-1. `least_variance` is added to every variance; the default is scikit-learn's."""
    features = features.astype(np.float64)
    if least_variance is None:
        least_variance = max(1e-9 * features.var(axis=1).max(), 1e-20)
    members = [features[:, labels == label] for label in range(labels.max() + 1)]
    return {
        "means": [group.mean(axis=1).tolist() for group in members],
        "variances": [(group.var(axis=1) + least_variance).tolist() for group in members],
        "priors": [group.shape[1] / labels.size for group in members],
    }


def predict(model: Model, features: np.ndarray) -> np.ndarray:
    """The most probable label of each pixel."""
    variances = np.array(model["variances"])
    constants = np.log(model["priors"]) - 0.5 * np.log(variances).sum(axis=1)
    terms = (np.array(term, np.float32) for term in (model["means"], 0.5 / variances, constants))
    return _most_probable(features, *terms)


@kernel("u1[::1](f4[:, ::1], f4[:, ::1], f4[:, ::1], f4[::1])")
def _most_probable(features: np.ndarray, means: np.ndarray, weights: np.ndarray, constants: np.ndarray) -> np.ndarray:
    labels = np.zeros(features.shape[1], np.uint8)
    score, best = np.empty(_RUN, np.float32), np.empty(_RUN, np.float32)
    for start in range(0, labels.size, _RUN):
        winners = labels[start : start + _RUN]
        count = winners.size
        best[:] = -np.inf
        for label in range(constants.size):
            score[:] = constants[label]
            for row in range(features.shape[0]):
                values = features[row, start : start + _RUN]
                mean, weight = means[label, row], weights[label, row]
                for i in range(count):
                    distance = values[i] - mean
                    score[i] -= weight * distance * distance
            for i in range(count):
                better = score[i] > best[i]
                winners[i] = label if better else winners[i]
                best[i] = score[i] if better else best[i]
    return labels
