"""The scores of `fenmap compare` with rasterio and scikit-learn alone: IMAGE LABELS METHODS JOBS."""

import sys

import numpy as np
import rasterio
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import StratifiedGroupKFold, cross_validate
from sklearn.neighbors import KNeighborsClassifier, NearestCentroid
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

ESTIMATORS = {
    "random-forest": RandomForestClassifier(random_state=0),
    "svm": make_pipeline(StandardScaler(), SVC(C=10)),
    "mlp": make_pipeline(StandardScaler(), MLPClassifier(32, alpha=0.01, learning_rate_init=0.005, random_state=0)),
    "knn": make_pipeline(StandardScaler(), KNeighborsClassifier(9)),
    "maxlike": QuadraticDiscriminantAnalysis(tol=0),
    "lda": LinearDiscriminantAnalysis(),
    "mindist": NearestCentroid(),
}
BLOCK = 150


def first(places, classes, size):
    return np.concatenate([places[classes[places] == one][:size] for one in np.unique(classes) if one])


def main(image, labels, methods, jobs):
    bands, classes = rasterio.open(image).read() / 1e4, rasterio.open(labels).read(1)
    chosen = first(np.random.default_rng(0).permutation(classes.size), classes.ravel(), 2000)
    rows, columns = np.unravel_index(chosen, classes.shape)
    X, y = bands[:, rows, columns].T, classes[rows, columns]
    X = np.c_[X, (X[:, 3] - X[:, 2]) / (X[:, 3] + X[:, 2])]
    folds = list(StratifiedGroupKFold().split(X, y, rows // BLOCK * 1000 + columns // BLOCK))
    for method in methods.split(","):
        for size in (20, 200, 2000):
            splits = [(first(train, y, size), test) for train, test in folds]
            print(
                method, size, cross_validate(ESTIMATORS[method], X, y, cv=splits, n_jobs=int(jobs))["test_score"].mean()
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
