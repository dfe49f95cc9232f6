import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from fenmap.accuracy import Confusion, confusion, mcnemar, similarity_index
from fenmap.accuracy.stratified import allocate, estimate

triples = st.lists(st.tuples(*[st.integers(0, 3)] * 3), min_size=1, max_size=60).map(lambda rows: np.array(rows).T)


@pytest.mark.filterwarnings("ignore")
@given(triples)
def test_metrics_equal_scikit_learns(samples):
    truth, mapped, _ = samples
    ours, each = confusion(truth, mapped, 4), {"labels": range(4), "average": None}
    assert (ours.matrix == metrics.confusion_matrix(truth, mapped, labels=range(4))).all()
    assert ours.overall_accuracy == pytest.approx(metrics.accuracy_score(truth, mapped))
    assert ours.kappa == pytest.approx(metrics.cohen_kappa_score(truth, mapped), nan_ok=True)
    theirs = metrics.precision_recall_fscore_support(truth, mapped, zero_division=np.nan, **each)
    np.testing.assert_allclose([ours.users_accuracy, ours.producers_accuracy, ours.f1], theirs[:3])
    np.testing.assert_allclose(np.nan_to_num(ours.iou), metrics.jaccard_score(truth, mapped, **each))


@given(triples)
def test_mcnemar_is_the_binomial_test_of_the_disagreements(samples):
    wins = sum(first == truth != second for truth, first, second in samples.T)
    losses = sum(second == truth != first for truth, first, second in samples.T)
    expected = binomtest(wins, wins + losses).pvalue if wins + losses else 1
    assert mcnemar(*samples) == pytest.approx((wins, losses, expected))


def test_similarity_leaves_out_what_either_map_did_not_see():
    assert similarity_index(np.array([1, 1, 0, 0, 255, 1]), np.array([1, 0, 0, 0, 1, 255])) == 25


@pytest.mark.parametrize("land", [10_000, 10**10])
def test_a_balanced_sample_has_all_the_water_and_as_much_land(land):
    balanced = Confusion(np.array([[land * 9 // 10, land // 10], [200, 800]])).balanced(1).matrix
    assert balanced[1].tolist() == [200, 800] and balanced[0].sum() == 1000 and 70 < balanced[0, 1] < 130


def test_intervals_cover_the_truth_when_the_strata_are_not_the_maps_classes():
    rng = np.random.default_rng(0)
    shares, areas = rng.dirichlet(np.full(4, 3), 3), np.array([10.0, 30, 60])
    truth = Confusion((areas @ shares).reshape(2, 2))
    draws = [estimate(rng.multinomial(150, shares).reshape(3, 2, 2), areas) for _ in range(400)]
    for name in ("overall_accuracy", "users_accuracy", "producers_accuracy"):
        values, margins = np.swapaxes([getattr(draw, name) for draw in draws], 0, 1)
        assert 0.92 < np.mean(abs(values - getattr(truth, name)) < margins) < 0.98


def test_allocation_is_proportional_above_a_floor():
    assert allocate(np.array([3, 1000, 30_000, 60_000]), 353, 50).tolist() == [3, 50, 100, 200]
    assert allocate(np.array([3, 5]), 100, 2).tolist() == [3, 5]
