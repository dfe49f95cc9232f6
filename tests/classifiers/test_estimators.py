"""The land-cover estimators against scikit-learn, Spectral Python, scikit-fuzzy and plain NumPy."""

import numpy as np
import pytest
import skfuzzy
import spectral
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chi2
from sklearn import ensemble, neighbors, neural_network, svm
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from fenmap.classifiers import CLASSIFIERS, make_classifier
from fenmap.classifiers.compiling import compiled
from fenmap.classifiers.fuzzy import FuzzyCMeans
from fenmap.classifiers.lvq import LVQ, learn
from fenmap.classifiers.rules import Foreign

QUICK = {"random-forest": {"trees": 10}, "fuzzy-mlp": {"clusters": 6, "epochs": 80}, "mlp": {"epochs": 60}}
problems = st.tuples(st.integers(0, 999), st.integers(2, 6), st.integers(1, 11))


def problem(seed, classes, features, size=400):
    """Overlapping, skewed classes in the range of reflectance, and more pixels to classify."""
    rng = np.random.default_rng(seed)
    y = np.concatenate([np.arange(classes).repeat(20), rng.integers(classes, size=size + 3001)])
    shapes = rng.normal(size=(classes, features, features)) * 0.01 + np.eye(features) * 0.03
    X = rng.random((classes, features))[y] * 0.15 + np.einsum(
        "nij,nj->ni", shapes[y], rng.normal(size=(y.size, features))
    )
    X = X.astype(np.float32).astype(np.float64)
    return X[:size], y[:size], X[size:]


def assert_same_but_for_ties(ours, theirs):
    assert np.mean(ours != theirs) < 0.001


@pytest.mark.parametrize("method", CLASSIFIERS)
@pytest.mark.filterwarnings("ignore")
def test_scikit_learn_accepts_the_estimator(method):
    check_estimator(make_classifier(method, **QUICK.get(method, {})))


@pytest.mark.parametrize("method", ["naive-bayes", "lda", "mlp", "svm", "random-forest"])
@given(problems)
def test_kernels_predict_as_the_fitted_scikit_learn_model(method, case):
    X, y, pixels = problem(*case)
    ours = make_classifier(method, **{"mlp": {"epochs": 10}, "random-forest": {"trees": 9}}.get(method, {})).fit(X, y)
    assert_same_but_for_ties(ours.predict(pixels), ours.estimator_.predict(pixels))
    if method != "svm":
        np.testing.assert_allclose(ours.predict_proba(pixels), ours.estimator_.predict_proba(pixels), atol=1e-4)


@pytest.mark.parametrize(
    "estimator",
    [
        neural_network.MLPClassifier((7, 5), "tanh", max_iter=30, random_state=0),
        make_pipeline(
            StandardScaler(), neural_network.MLPClassifier((6, 3), "logistic", solver="lbfgs", random_state=0)
        ),
        make_pipeline(StandardScaler(with_mean=False), svm.SVC(gamma=0.3)),
        ensemble.ExtraTreesClassifier(30, min_samples_leaf=3, random_state=0),
        ensemble.RandomForestClassifier(40, class_weight="balanced", random_state=0),
        ensemble.RandomForestClassifier(5, min_samples_split=10_000, random_state=0),
    ],
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_users_own_estimator_is_compiled(estimator):
    X, y, pixels = problem(1, 4, 5, size=2500)
    rule = compiled(estimator.fit(X, y))
    assert not isinstance(rule, Foreign) and rule.size(5) == 4
    assert_same_but_for_ties(rule.labels(pixels.T.astype("float32", order="C")), estimator.predict(pixels))


@given(problems, st.integers(1, 70), st.sampled_from([130, 5000]))
def test_knn_and_mindist_equal_scikit_learns(case, k, size):
    X, y, pixels = problem(*case, size)
    ours, theirs = make_classifier("knn", k=k, standardise=False).fit(X, y), neighbors.KNeighborsClassifier(k).fit(X, y)
    assert_same_but_for_ties(ours.predict(pixels[:1500]), theirs.predict(pixels[:1500]))
    assert np.isclose(ours.predict_proba(pixels[:300]), theirs.predict_proba(pixels[:300]), atol=1e-6).mean() > 0.99
    centroids = neighbors.NearestCentroid().fit(X, y)
    assert_same_but_for_ties(make_classifier("mindist").fit(X, y).predict(pixels), centroids.predict(pixels))


@given(st.tuples(st.integers(0, 999), st.integers(2, 6), st.integers(2, 11)))
def test_maxlike_and_mahalanobis_equal_spectral_pythons(case):
    X, y, pixels = problem(*case)
    spectral.settings.show_progress = False
    training = spectral.create_training_classes(X[None], y[None] + 1)
    for method, theirs in {
        "maxlike": spectral.GaussianClassifier,
        "mahalanobis": spectral.MahalanobisDistanceClassifier,
    }.items():
        expected = theirs(training).classify_image(pixels[None])[0] - 1
        assert_same_but_for_ties(make_classifier(method).fit(X, y).predict(pixels), expected)


def test_distances_priors_and_thresholds_follow_their_formulas():
    X, y, pixels = problem(0, 3, 4)
    covariances = [np.cov(X[y == c].T) for c in range(3)]
    offsets = [pixels - X[y == c].mean(axis=0) for c in range(3)]
    squares = np.array([(o @ np.linalg.inv(C) * o).sum(axis=1) for o, C in zip(offsets, covariances, strict=True)])
    each = make_classifier("mahalanobis", covariance="class", max_distance=2).fit(X, y)
    assert_same_but_for_ties(each.predict(pixels), squares.argmin(axis=0))
    assert_same_but_for_ties(each.rejects(pixels), squares.min(axis=0) > 4)

    densities = np.array([[8], [1], [1]]) * np.exp(-squares / 2) / np.sqrt(np.linalg.det(covariances))[:, None]
    winners = densities.argmax(axis=0)
    tails = chi2.sf(squares[winners, np.arange(len(pixels))], 4)
    likely = make_classifier("maxlike", priors=[8, 1, 1], threshold=0.1, min_posterior=0.9).fit(X, y)
    assert_same_but_for_ties(likely.predict(pixels), winners)
    assert_same_but_for_ties(likely.rejects(pixels), (tails < 0.1) | (densities.max(0) / densities.sum(0) < 0.9))


@pytest.mark.parametrize("sigmas", [None, 1.5])
def test_parallelepiped_takes_a_box_that_holds_the_pixel(sigmas):
    X, y, pixels = problem(0, 4, 3)
    groups = [X[y == c] for c in range(4)]
    edges = [
        (g.mean(0) - sigmas * g.std(0), g.mean(0) + sigmas * g.std(0)) if sigmas else (g.min(0), g.max(0))
        for g in groups
    ]
    inside = np.array([((pixels >= low) & (pixels <= high)).all(axis=1) for low, high in edges])
    held = inside.any(axis=0)
    first = make_classifier("parallelepiped", sigmas=sigmas, overlap="first").fit(X, y)
    np.testing.assert_array_equal(first.rejects(pixels), ~held)
    np.testing.assert_array_equal(first.predict(pixels)[held], inside.argmax(axis=0)[held])
    distances = np.array([(((pixels - g.mean(0)) / X.std(0)) ** 2).sum(axis=1) for g in groups])
    nearest = make_classifier("parallelepiped", sigmas=sigmas).fit(X, y).predict(pixels)
    assert_same_but_for_ties(nearest[held], np.where(inside, distances, np.inf).argmin(axis=0)[held])


@pytest.mark.parametrize("method", ["maxlike", "mahalanobis", "lda", "naive-bayes"])
def test_a_singular_covariance_still_classifies(method):
    rng = np.random.default_rng(0)
    truth = np.arange(3).repeat(200)
    pixels = np.array([[0.02, 0.03], [0.2, 0.1], [0.1, 0.4]])[truth] + rng.normal(size=(600, 2)) * 0.005
    pixels = np.c_[pixels, pixels[:, 0], np.full(600, 0.3)]  # a band twice, and a constant one
    chosen = np.r_[:2, 200:600]  # and fewer samples than bands
    assert make_classifier(method).fit(pixels[chosen], truth[chosen]).score(pixels, truth) > 0.95


@pytest.mark.parametrize("window", [0, 0.25])
def test_lvq_updates_as_kohonen_describes(window):
    X, y, _ = problem(0, 3, 4)
    rng = np.random.default_rng(0)
    expected, owners, order = X[:9].copy(), np.arange(3).repeat(3), rng.integers(len(X), size=2000)
    centres = expected.T.copy()
    for x, label in zip(X[order], y[order], strict=True):
        distances = np.linalg.norm(expected - x, axis=1)
        pair = distances.argsort()[:2]
        is_right, ratio = owners[pair] == label, distances[pair[0]] / distances[pair[1]]
        moving = 1 if not window else 2 * (is_right.sum() == 1 and ratio > (1 - window) / (1 + window))
        for prototype, toward in zip(pair[:moving], is_right, strict=False):
            expected[prototype] += (0.05 if toward else -0.05) * (x - expected[prototype])
    learn(centres, owners, X, y, order, 0.05, window)
    np.testing.assert_allclose(centres.T, expected)


def test_the_papers_lvq_shares_50_prototypes_and_starts_them_together():
    X, y = np.random.default_rng(0).random((6450, 8)), np.repeat([0, 1], [3765, 2685])
    rule = LVQ(**LVQ.paper | {"epochs": 0}).fit(X, y).rule_
    assert np.bincount(rule.owners).tolist() == [29, 21]
    np.testing.assert_allclose(rule.centres, np.tile((X.min(axis=0) + X.max(axis=0)) / 2, (50, 1)))


@pytest.mark.parametrize("fuzziness", [2, 1.6])
def test_fuzzy_cmeans_rests_where_scikit_fuzzy_does(fuzziness):
    X, _, pixels = problem(3, 4, 5)
    ours, spread = FuzzyCMeans(4, fuzziness).fit(X), X.std(axis=0)
    centres = skfuzzy.cmeans((X / spread).T, 4, fuzziness, 1e-7, 1000, init=ours.predict_proba(X).T)[0]
    np.testing.assert_allclose(ours.cluster_centers_ / spread, centres, atol=0.005)
    theirs = skfuzzy.cmeans_predict((pixels / spread).T, ours.cluster_centers_ / spread, fuzziness, 1e-7, 10)[0]
    np.testing.assert_allclose(ours.predict_proba(pixels), theirs.T, atol=1e-4)


def test_clusters_are_scikit_learns_in_order_of_brightness():
    X, _, pixels = problem(0, 4, 5)
    kmeans, ward = (make_classifier(method, n_clusters=4).fit(X) for method in ("kmeans", "agglomerative"))
    ranks = kmeans.estimator_.cluster_centers_.sum(axis=1).argsort().argsort()
    assert_same_but_for_ties(kmeans.predict(pixels), ranks[kmeans.estimator_.predict(pixels / X.std(axis=0))])
    assert_same_but_for_ties(ward.predict(pixels), ward.estimator_.predict(pixels))
    assert (np.diff((ward.estimator_.theta_ / X.std(axis=0)).sum(axis=1)) > 0).all()


@pytest.mark.parametrize("method", CLASSIFIERS)
def test_a_pixels_result_does_not_depend_on_those_beside_it(method):
    X, y, pixels = problem(0, 3, 5)
    estimator = make_classifier(method, **QUICK.get(method, {})).fit(X, y)
    pieces = np.split(pixels, [1, 64, 129, 1400])
    for predict in (estimator.predict, estimator.predict_proba):
        np.testing.assert_array_equal(np.concatenate([*map(predict, pieces)]), predict(pixels))
