"""What a run makes of an answered audit when the labels are biased, and when they are not."""

import numpy as np
import pandas as pd
import pytest

from tests.job.conftest import FIRST, SECOND, THIRD, Job
from tests.tables import blobs

FAIR, TRUTH = blobs(8000, shift=1.0, labelled=0.3)
# Only the positives that are easiest to recognize get labeled.
BIASED = FAIR.assign(s=(TRUTH & (FAIR.a + FAIR.b > 2) & (np.random.default_rng(1).random(8000) < 0.7)).astype(int))


def review(job, date, kinds=("top", "audit")):
    ids = job.rows("review_queue", date).query("kind in @kinds").id
    job.answer(ids, np.where(TRUTH[ids], "positive", "negative"))


def unlabeled_scores(job, frame, date):
    scores = job.rows("scores", date).sort_values("score", ascending=False)
    scores = scores[frame.s[scores.id].to_numpy() == 0]
    return scores.assign(truth=TRUTH[scores.id])


def calibration_error(scores):
    tenths = scores.groupby(np.arange(len(scores)) * 10 // len(scores))[["probability", "truth"]].mean()
    return (tenths.probability - tenths.truth).abs().mean()


def is_called_biased(result):
    return any("labels are biased" in warning for warning in result.warnings)


def test_biased_labels_are_named_and_corrected(job):
    method = {"trees": 40, "threshold": {"recall": 0.8}}
    first = job.run(BIASED, FIRST, method=method)
    review(job, FIRST)
    second = job.run(BIASED, SECOND, method=method)
    assert is_called_biased(second)
    before, after = (result.metrics.set_index("metric") for result in (first, second))
    assert after.index.is_unique
    assert after.lower["label_bias"] > 0.6
    assert after.value["recall_from_audit"] == 1
    assert "importance:a" in after.index

    scores = unlabeled_scores(job, BIASED, SECOND)
    recall = scores.truth[: len(scores) // 10].sum() / scores.truth.sum()
    assert before.value["recall_at_10pct"] > recall + 0.3
    assert after.value["recall_at_10pct"] == pytest.approx(recall, abs=0.08)
    assert scores.is_predicted_positive[scores.truth].mean() == pytest.approx(0.8, abs=0.12)
    still_open = scores[~scores.id.isin(job.rows("verdicts").id)]
    remaining = still_open.truth[: len(still_open) // 10].sum() / still_open.truth.sum()
    assert after.value["remaining_recall_at_10pct"] == pytest.approx(remaining, abs=0.08)
    assert calibration_error(still_open) < 0.04

    # The stored model keeps the correction.
    third = job.run(BIASED, THIRD, method=method, model="latest").metrics.set_index("metric").value
    assert third["recall_at_10pct"] == pytest.approx(after.value["recall_at_10pct"])
    pd.testing.assert_series_equal(unlabeled_scores(job, BIASED, THIRD).probability, scores.probability)


@pytest.mark.parametrize("kinds", [("top", "audit"), ("audit",)], ids=["top answered", "top left open"])
def test_fair_labels_are_not_called_biased_once_reviews_have_taken_the_top(here, kinds):
    job = Job("local")
    job.run(FAIR, FIRST, review={"top": 500, "audit": 0})
    review(job, FIRST)
    job.run(FAIR, SECOND, review={"top": 500, "audit": 600})
    review(job, SECOND, kinds)
    third = job.run(FAIR, THIRD)
    metrics = third.metrics.set_index("metric").value
    assert metrics["label_bias"] == pytest.approx(0.5, abs=0.06)
    assert not is_called_biased(third)
    assert "recall_from_audit" not in metrics


def test_an_audit_of_rows_that_have_left_the_table_corrects_nothing(here):
    job = Job("local")
    job.run(BIASED, FIRST)
    review(job, FIRST)
    second = job.run(BIASED[~BIASED.id.isin(job.rows("verdicts").id)], SECOND, force=True)
    assert "label_bias" not in set(second.metrics.metric)


def test_probabilities_are_true_beside_a_list_of_cleared_rows(here):
    job = Job("local")
    cleared = BIASED[~TRUTH & (BIASED.a + BIASED.b > 1) & (BIASED.id % 3 > 0)]
    cleared[["id"]].to_csv("cleared.csv", index=False)
    job.run(BIASED, FIRST, negatives="cleared.csv", review={"audit": 1000})
    review(job, FIRST)
    assert is_called_biased(job.run(BIASED, SECOND, negatives="cleared.csv"))
    scores = unlabeled_scores(job, BIASED, SECOND)
    assert calibration_error(scores[~scores.id.isin([*cleared.id, *job.rows("verdicts").id])]) < 0.04


def test_with_young_rows_the_prior_is_that_of_the_mature_ones(here):
    random = np.random.default_rng(0)
    day = random.uniform(0, 100, 8000)
    is_young = day > 70
    truth = random.random(8000) < np.where(is_young, 0.04, 0.1)
    frame = pd.DataFrame({"id": range(8000), "x": random.normal(4 * truth), "z": random.normal(size=8000)})
    frame["at"] = pd.Timestamp("2026-09-20") + pd.to_timedelta(np.round(day * 86_400), "s")
    frame["s"] = truth & ~is_young & (random.random(8000) < 0.85)
    job, keys = Job("local"), {"time": "at", "label_delay": "30d"}
    job.run(frame, FIRST, **keys)
    ids = job.rows("review_queue").id
    job.answer(ids, np.where(truth[ids], "positive", "negative"))
    second = job.run(frame, SECOND, **keys)
    assert not is_called_biased(second)
    hidden_share = truth[~is_young & ~frame.s].mean()
    assert second.metrics.set_index("metric").value["unlabeled_prior"] == pytest.approx(hidden_share, rel=0.35)
    scores = job.rows("scores", SECOND).query("not is_labeled")
    assert scores.probability[truth[scores.id]].mean() > 10 * scores.probability[~truth[scores.id]].mean() > 0
    young_positives = scores[(truth & is_young)[scores.id]]
    assert young_positives.probability.mean() > 0.4  # though the review has left few mature rows with any chance
    assert young_positives.is_predicted_positive.mean() > 0.4
