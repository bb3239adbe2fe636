"""Simulated audits of synthetic scores, whose true probabilities are known."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit

from pu_spark.estimates.label_bias import AuditedRows, is_clear
from pu_spark.estimates.ranking import HeldOut, share_below

ROWS = 20_000


def audit(seed, tilt, by_value=False):
    """An audit of about 400 rows, and U's scores and truth. `tilt` favors high scores for a label."""
    random = np.random.default_rng(seed)
    truth = random.random(ROWS) < 0.15
    scores = np.round(random.normal(size=ROWS) + 1.5 * truth, 11)
    known = truth & (random.random(ROWS) < expit(tilt * (scores - 1.5) - 1))
    held_out = HeldOut(np.sort(scores[known]), np.sort(scores[~known]), known.sum(), (~known).sum())
    scores, truth = scores[~known], truth[~known]
    # With `by_value`, low-scoring positives are drawn more often, as they would be if they were worth more.
    interest = np.exp(0.7 * scores) * np.where(by_value & truth & (scores < 1), 5, 1)
    chances = np.minimum(400 * interest / interest.sum(), 1)
    drawn = random.random(len(scores)) < chances
    return (
        AuditedRows(held_out, scores[drawn], truth[drawn].astype(float), 1 / chances[drawn], truth.mean()),
        scores,
        truth,
    )


@pytest.mark.parametrize("by_value", [False, True])
def test_biased_labels_are_found_and_fair_ones_are_not(by_value):
    called = {tilt: np.mean([is_clear(audit(seed, tilt, by_value)[0].bias()) for seed in range(40)]) for tilt in (0, 2)}
    assert called[0] <= 0.05
    assert called[2] >= 0.95


@pytest.mark.parametrize("by_value", [False, True])
def test_the_audits_probabilities_and_recall_are_true(by_value):
    errors, covered = [], []
    for seed in range(10):
        audited, scores, truth = audit(seed, 2, by_value)
        calibration = audited.calibration()
        probability = calibration.probability(share_below(scores, audited.held_out.unlabeled))
        tenths = np.array_split(np.argsort(-scores), 10)
        errors.append(np.mean([abs(probability[rows].mean() - truth[rows].mean()) for rows in tenths]))
        assert probability.mean() == pytest.approx(truth.mean(), abs=1e-3)
        assert (np.diff(calibration.probabilities) <= 0).all()
        hidden = calibration.corrected(audited.held_out)
        lower, upper = hidden.recall_interval(0.1)
        covered.append(lower < truth[tenths[0]].sum() / truth.sum() < upper < audited.held_out.recall(0.1))
        assert hidden.recall(hidden.share_for_recall(0.8)) == pytest.approx(0.8)
    assert np.mean(errors) < 0.03
    assert np.mean(covered) >= 0.9


def test_a_handful_of_hits_says_nothing():
    audited, _, _ = audit(0, 2)
    few = np.where(np.cumsum(audited.outcomes) > 10, 0, audited.outcomes)
    assert replace(audited, outcomes=few).bias() is None
