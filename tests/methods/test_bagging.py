import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

import pu_spark as pu
from pu_spark.methods.pu.fold_bags import FoldBags
from tests.tables import blobs, raw_table, source


def scored(frame, method=None, **keys):
    return pu.fit(frame, method or pu.PUBagging(trees=100), id="id", label="s", **keys).score(frame)


@pytest.mark.parametrize("sample_rows", [None, 3000])
def test_random_labels_cannot_be_recalled_even_through_many_categories(sample_rows):
    frame, _ = blobs(12_000, shift=0)
    random = np.random.default_rng(1)
    frame["shop"] = random.integers(3000, size=len(frame)).astype(str)
    frame["note"] = [f"w{a} w{b}" for a, b in random.integers(2000, size=(len(frame), 2))]
    model = pu.fit(frame, pu.PUBagging(trees=50, min_leaf=1), id="id", label="s", sample_rows=sample_rows, text="note")
    assert model.metrics.set_index("metric").value["auc"] == pytest.approx(0.5, abs=0.04)
    unlabeled, known = model.score(frame).groupby("is_labeled").score.mean()
    assert known == pytest.approx(unlabeled, rel=0.1)


def test_a_signal_in_thousands_of_categories_is_found():
    random = np.random.default_rng(0)
    shop = random.integers(2000, size=40_000)
    truth = shop % 20 == 7
    frame = pd.DataFrame({"id": range(40_000), "shop": shop.astype(str), "s": truth & (random.random(40_000) < 0.3)})
    assert roc_auc_score(truth[~frame.s], scored(frame).score[~frame.s]) > 0.98


def test_rows_of_a_group_are_held_out_together():
    customers, _ = blobs(800, shift=0)
    frame = customers.loc[customers.index.repeat(6)].rename(columns={"id": "customer"}).assign(id=range(4800))
    frame["a"] += 1e-6 * frame.id  # alike, but no copies
    assert roc_auc_score(frame.s, scored(frame, exclude="customer").score) > 0.9
    assert roc_auc_score(frame.s, scored(frame, group="customer").score) < 0.6


def test_the_score_is_the_mean_of_the_bags_that_did_not_hold_the_row():
    frame, _ = blobs(400)
    table = source(frame)
    sample = table.sample()
    ranker = pu.PUBagging(trees=12, learner=LogisticRegression()).learn(table, sample)
    members, bags = ranker.members, FoldBags.of(sample, pu.PUBagging().unlabeled_per_positive)
    matrix, votes = members.design.matrix(sample.features), []
    for bag, multiplier in enumerate(members.multipliers):
        held = bags.training(sample, bag % 5).in_bag(multiplier)
        refitted = LogisticRegression().fit(matrix[held], sample.labels[held])
        votes.append(np.where(held, np.nan, refitted.predict_proba(matrix)[:, 1]))
    ranking = ranker.rank(sample)
    assert ranking.score == pytest.approx(np.nanmean(votes, axis=0))
    assert (ranking.votes == np.isfinite(votes).sum(axis=0)).all()


def test_new_rows_get_every_vote_and_known_positives_a_fifth():
    frame, _ = blobs(1000)
    model = pu.fit(frame, pu.PUBagging(trees=50), id="id", label="s")
    assert set(model.score(frame.assign(id=frame.id + 10**6, a=frame.a + 1)).votes) == {50}
    assert set(model.score(frame.drop(columns="s")).votes[frame.s == 1]) == {10}


def test_every_row_is_out_of_most_bags_however_small_u_is():
    frame, _ = blobs(600, prior=0.99, labelled=1)
    scores = scored(frame, pu.PUBagging())
    assert scores.score.notna().all()
    assert (scores.votes[frame.s == 0] > 150).all()


def test_a_row_with_no_vote_has_no_score():
    scores = scored(blobs(1000)[0], pu.PUBagging(trees=2))
    assert (scores.votes == 0).any()
    assert (scores.score.isna() == (scores.votes == 0)).all()
    assert (scores.percentile.isna() == (scores.votes == 0)).all()


@pytest.mark.parametrize("sample_rows", [None, 8000])
def test_reported_recall_is_the_recall_on_hidden_positives(sample_rows):
    frame, truth = blobs(40_000, prior=0.05, shift=1.2)
    model = pu.fit(frame, pu.PUBagging(trees=200), id="id", label="s", sample_rows=sample_rows)
    unlabeled = model.score(frame).assign(truth=truth).query("not is_labeled")
    for name, share in {"1pct": 0.01, "10pct": 0.1}.items():
        found = unlabeled.nlargest(round(share * len(unlabeled)), "score").truth.sum() / unlabeled.truth.sum()
        reported = model.metrics.set_index("metric").loc[f"recall_at_{name}"]
        assert reported.lower < found < reported.upper
    assert (unlabeled.percentile > 90).mean() == pytest.approx(0.1, abs=0.015)


@pytest.mark.parametrize(
    "learner",
    [LinearSVC(), GaussianNB(), HistGradientBoostingClassifier(max_iter=5), {"name": "SGDClassifier"}],
    ids=str,
)
def test_any_classifier_is_a_learner_and_is_stored(learner, tmp_path):
    frame = raw_table()
    model = pu.fit(frame, pu.PUBagging(trees=5, learner=learner), id="id", label="s", text="note")
    model.save(tmp_path / "model")
    assert model.metrics.set_index("metric").value["auc"] > 0.7
    pd.testing.assert_frame_equal(pu.load(tmp_path / "model").score(frame), model.score(frame))
