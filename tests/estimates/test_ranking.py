import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, norm
from sklearn.metrics import roc_auc_score

from pu_spark.core.batch import Batch
from pu_spark.estimates.percentiles import Percentiles
from pu_spark.estimates.ranking import HeldOut, wilson
from pu_spark.estimates.thresholds import score_cut

scores = st.lists(st.integers(0, 8), min_size=2, max_size=40).map(lambda values: np.array(values, float))


@given(scores, scores)
def test_auc_equals_scikit_learns_with_ties(positive, unlabeled):
    labels, both = np.repeat([1, 0], [len(positive), len(unlabeled)]), np.append(positive, unlabeled)
    assert HeldOut.of(
        both, Batch(None, labels, np.arange(len(both)), labels, np.ones(len(both)), None, None)
    ).auc().value == pytest.approx(roc_auc_score(labels, both))


@pytest.mark.parametrize("hits", [0, 3, 50])
def test_wilson_equals_scipys(hits):
    assert wilson(hits / 50, 50) == pytest.approx(binomtest(hits, 50).proportion_ci(method="wilson"), abs=1e-6)


def test_intervals_cover_the_truth_when_u_is_thinned():
    random, covered = np.random.default_rng(0), []
    for _ in range(300):
        hidden = random.normal(2, 1, 200)
        truth = {"recall_at_1pct": (hidden > norm.isf(0.01)).mean(), "auc": norm.cdf(2 / 2**0.5)}
        held_out = HeldOut(np.sort(random.normal(2, 1, 200)), np.sort(random.normal(0, 1, 3000)), 200, 3e6)
        metrics = {metric.metric: metric for metric in held_out.metrics()}
        covered.append([metrics[name].lower <= value <= metrics[name].upper for name, value in truth.items()])
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.04)
    assert "recall_at_top_100" not in metrics  # a tenth of a sampled row
    assert metrics["lift_at_1pct"].value == pytest.approx(100 * metrics["recall_at_1pct"].value)


def test_scores_that_all_tie_have_no_lift():
    assert HeldOut(np.zeros(20), np.zeros(5000), 20, 5000).recall(0.1) == pytest.approx(0.1)


def test_percentiles_follow_the_true_distribution_into_the_tail():
    percentiles = Percentiles.fit(np.random.default_rng(0).normal(size=200_000))
    above = 1 - percentiles.share_below(np.array([-1, 0, 2, 3.0]))
    assert above == pytest.approx(norm.sf([-1, 0, 2, 3]), rel=0.12)


@given(scores, st.floats(0, 1))
def test_no_cut_flags_a_share_nearer_to_the_one_asked(values, share):
    best = min(abs((values > cut).mean() - share) for cut in np.arange(-0.5, 9))
    assert abs((values > score_cut(values, share)).mean() - share) == pytest.approx(best)


def test_copies_of_a_groups_rows_do_not_narrow_the_interval():
    values, labels = np.random.default_rng(0).normal(size=2000), np.arange(2000) < 200
    rows = np.arange(2000)
    once, ninefold = (
        HeldOut.of(values[each], Batch(None, each, each, labels[each], np.ones(len(each)), None, None))
        for each in (rows, rows.repeat(9))
    )
    assert ninefold.auc()[1:] == pytest.approx(once.auc()[1:], abs=1e-3)
    assert ninefold.recall_interval(0.1) == pytest.approx(once.recall_interval(0.1))
