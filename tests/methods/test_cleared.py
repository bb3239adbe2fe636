"""What cleared rows teach, and what they must leave unbiased."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score

import pu_spark as pu
from benchmarks.cleared import night
from benchmarks.sampled import batch_of
from pu_spark.estimates.calibration import Calibration
from pu_spark.estimates.open_rows import OpenRows
from pu_spark.methods.pu.false_alarms import teaching
from tests.tables import blobs, raw_table, source

QUICK = pu.PUBagging(trees=50)
KEYS = {"id": "id", "label": "s", "negative_label": -1}


def with_shops_checked(rows=20_000, seed=1):
    """A frame, its truth, and the rows of the suspected shops. Half of those are checked, and all positives are there.

    The suspected shops that have many checks are not those that have many positives.
    """
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(rows, 3)), columns=list("abc"))
    shop = random.integers(400, size=rows)
    is_suspected = random.random(rows) < np.where(shop < 40, 0.9, np.where(shop < 200, 0.1, 0))
    truth = is_suspected & (random.random(rows) < np.where(shop < 40, 0.1, 0.4) * (1 + np.tanh(frame.a.to_numpy())))
    is_checked = is_suspected & (random.random(rows) < 0.5)
    frame = frame.assign(id=np.arange(rows), shop=shop.astype(str), s=is_checked * (2 * truth - 1))
    return frame, truth, is_suspected


def with_top_negatives_cleared(rows=8000, seed=0):
    """Known positives at random, and the most suspicious negatives cleared, without the positives beside them."""
    frame, truth = blobs(rows, prior=0.1, labelled=0.3, shift=1.2, seed=seed)
    suspicion = frame.a + frame.b
    is_checked = (suspicion > suspicion.quantile(0.85)) & (frame.id % 5 > 0)
    return frame.assign(s=frame.s - (is_checked & ~truth)), truth


def metric(model, name):
    return model.metrics.set_index("metric").loc[name]


def reviewed(table):
    """The table as if verdicts had cleared its rows."""
    return table.changed(lambda batch: replace(batch, has_verdict=batch.is_cleared))


def test_cleared_rows_teach_the_model_to_tell_false_alarms_from_positives():
    frame, truth, is_suspected = with_shops_checked()
    judged = (frame.s == 0) & is_suspected
    plain = pu.fit(frame, QUICK, id="id", label="s")
    taught = pu.fit(frame, QUICK, **KEYS)
    before, after = (roc_auc_score(truth[judged], each.score(frame).score[judged]) for each in (plain, taught))
    assert after > before + 0.02
    assert metric(taught, "cleared_rows_learned").value == (frame.s == -1).sum()
    assert "cleared_rows_learned" not in set(plain.metrics.metric)


def test_a_list_that_would_mislead_is_not_learned():
    frame, truth = with_top_negatives_cleared()
    is_open = frame.s == 0
    model = pu.fit(frame, QUICK, **KEYS)
    assert metric(model, "cleared_rows_learned").value == 0
    plain = pu.fit(frame, QUICK, id="id", label="s").score(frame).score
    assert model.score(frame).score.tolist() == plain.tolist()

    table = reviewed(source(frame, negative_label=-1))
    forced, _ = QUICK.fit(table)
    rows = table.sample().take((table.sample().labels == 0) & ~table.sample().is_cleared)
    hidden = pd.Series(truth, frame.a)[rows.features.numbers[0]]
    harmed = average_precision_score(hidden, forced.score(rows)["score"])
    assert harmed < 0.9 * average_precision_score(truth[is_open], plain[is_open])


@pytest.mark.parametrize("method", [QUICK, pu.PUBagging(trees=10, learner=LogisticRegression())], ids=["trees", "own"])
def test_clearing_a_row_leaves_its_held_out_score_as_it_was(method):
    frame = raw_table()[["id", "s", "a.b", "shop", "note"]].assign(s=lambda rows: rows.s.mask(rows.index % 7 == 0, -1))
    table = reviewed(source(frame, negative_label=-1, text=["note"]))
    everyone = table.sample()
    one = np.flatnonzero(everyone.is_cleared)[0]

    def reopened(batch):
        is_kept = batch.keys != everyone.keys[one]
        return replace(batch, is_cleared=batch.is_cleared & is_kept, has_verdict=batch.has_verdict & is_kept)

    other = table.changed(reopened)
    other = replace(other, cleared_rows=other.cleared().take(other.cleared().is_cleared))
    cleared, left_open = (method.learn(each, each.sample()).rank(everyone) for each in (table, other))
    assert cleared.held_out[one] == pytest.approx(left_open.held_out[one], abs=1e-12)
    assert cleared.score[one] == cleared.held_out[one]
    assert not np.allclose(cleared.held_out, left_open.held_out)


def test_every_cleared_row_joins_a_thinned_sample_once_and_the_weights_still_add_up():
    frame, _, _ = with_shops_checked()
    table = source(frame, negative_label=-1, sample_rows=10_000)
    assert 0 < table.sample().is_cleared.sum() < (frame.s == -1).sum() * 0.6
    rows = teaching(table.sample(), table.cleared())
    assert len(np.unique(rows.keys)) == len(rows)
    assert sorted(rows.features.numbers[0, rows.is_cleared]) == sorted(frame.a[frame.s == -1])
    assert rows.weights.sum() == pytest.approx(len(frame))


@pytest.mark.parametrize("sample_rows", [None, 6000])
def test_reported_recall_is_true_of_the_hidden_positives(sample_rows):
    frame, truth, _ = with_shops_checked(40_000)
    table = reviewed(source(frame, negative_label=-1, sample_rows=sample_rows))
    model, metrics = QUICK.fit(table)
    reported = {each.metric: each for each in metrics}
    assert reported["cleared_rows_learned"].value == (frame.s == -1).sum()
    unlabeled = batch_of(frame[frame.s < 1].assign(s=0), table)
    hidden = pd.Series(truth, frame.a)[unlabeled.features.numbers[0]].to_numpy()
    top = np.argsort(-model.score(unlabeled)["score"])[: len(hidden) // 20]
    assert reported["recall_at_5pct"].lower < hidden[top].sum() / hidden.sum() < reported["recall_at_5pct"].upper


@pytest.mark.parametrize("method", [QUICK, "naive"], ids=["pu_bagging", "naive"])
def test_with_a_prior_the_open_rows_carry_all_the_hidden_positives(method):
    frame, truth = with_top_negatives_cleared()
    model = pu.fit(frame, method, **KEYS, prior=truth.mean())
    scores = model.score(frame)
    is_open, hidden = frame.s == 0, truth[frame.s == 0].sum()
    assert (scores.probability[frame.s == -1] == 0).all()
    assert scores.probability[is_open].sum() == pytest.approx(hidden, rel=0.01)
    assert scores.is_predicted_positive[frame.s < 1].sum() == pytest.approx(hidden, rel=0.02)
    precision = metric(model, "precision")
    assert precision.lower < truth[scores.is_predicted_positive & is_open].mean() < precision.upper
    top = scores.score[is_open].nlargest(400).index
    unaware = pu.fit(frame, method, id="id", label="s", prior=truth.mean()).score(frame)
    error, unaware_error = (abs(each.probability[top].mean() - truth[top].mean()) for each in (scores, unaware))
    assert error < unaware_error / 2


@pytest.mark.parametrize("sample_rows", [None, 2000])
def test_a_budget_is_spent_on_open_rows(sample_rows):
    frame, _ = with_top_negatives_cleared()
    model = pu.fit(frame, pu.PUBagging(trees=20, threshold={"budget": 200}), **KEYS, sample_rows=sample_rows)
    flagged = model.score(frame).is_predicted_positive
    assert flagged[frame.s == 0].sum() == pytest.approx(200, abs=3)
    assert not flagged[frame.s == -1].any()


@given(seed=st.integers(0, 10**6), checked=st.floats(0.01, 0.9), prior=st.floats(0.01, 0.5))
def test_the_open_rows_probabilities_fall_and_add_up_to_what_is_not_yet_found(seed, checked, prior):
    random = np.random.default_rng(seed)
    shares_below = random.random(2000)
    truth = random.random(2000) < 2 * prior * shares_below
    is_checked = random.random(2000) < checked * shares_below
    knots = np.linspace(0, 1, 12)
    rows = OpenRows(shares_below, ~is_checked, is_checked & truth)
    fitted = rows.calibration(Calibration(knots, 2 * prior * (1 - knots)), shares_below, truth.mean())
    assert (np.diff(fitted.probabilities) <= 1e-12).all()
    assert fitted.probability(shares_below[~is_checked]).sum() == pytest.approx(truth[~is_checked].sum(), abs=0.01)


def test_nights_of_verdicts_find_more_than_the_first_model_would():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(6000, 8)), columns=list("abcdefgh"))
    truth = random.random(6000) < 1 / (1 + np.exp(3 - frame.a - 0.7 * frame.b + 0.7 * frame.c)).to_numpy()
    known = truth & (np.cumsum(truth) <= 12)
    frame = frame.assign(row=frame.index, known=known)
    judged, lists = np.zeros(6000, bool), []
    for _ in range(5):
        scores = night(frame, judged & truth, judged & ~truth, 0)
        lists.append(np.argsort(-np.where(known | judged, -1, scores)))
        judged[lists[-1][:80]] = True
    assert truth[judged].sum() > 1.15 * truth[lists[0][:400]].sum()
