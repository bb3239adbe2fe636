import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import pu_spark as pu
from pu_spark.estimates.mixing import best_shares, log_odds
from tests.tables import blobs

KEYS = {"id": "id", "label": "s", "sample_rows": 15_000}


def narrow_rule(rows=150_000):
    """One row in 250 is positive, by a rule with many near misses. Half of them are known."""
    random = np.random.default_rng(0)
    a, b, c, d, e = values = random.random((5, rows))
    truth = (a > 0.75) & (b < 0.2) & (np.abs(c - d) < 0.08) & (e * 4 % 2 < 1)
    frame = pd.DataFrame(dict(zip("abcde", values, strict=True)))
    return frame.assign(id=range(rows), s=truth & (random.random(rows) < 0.5)), truth


FRAME, TRUTH = narrow_rule()
IS_UNLABELED = ~FRAME.s.to_numpy()


def figures(model):
    return model.metrics.set_index("metric").value


@pytest.fixture(scope="module")
def staged():
    model = pu.fit(FRAME, pu.PUBagging(trees=150), **KEYS, prior=TRUTH.mean())
    return model, model.score(FRAME)


def test_hard_negatives_lift_precision_above_one_stage(staged):
    model, scores = staged
    textbook = pu.fit(FRAME, pu.PUBagging(trees=150, stages=1), **KEYS)
    one, two = (
        average_precision_score(TRUTH[IS_UNLABELED], each.score[IS_UNLABELED])
        for each in (textbook.score(FRAME), scores)
    )
    assert two > 1.1 * one
    assert figures(model)["hard_negatives"] == pytest.approx(0.4 * 15_000, rel=0.15)
    assert "stages" not in figures(textbook)


def test_most_rows_stop_at_the_screen_and_score_below_every_finalist(staged):
    unlabeled = staged[1][IS_UNLABELED]
    is_finalist = unlabeled.votes > unlabeled.votes.min()
    assert 0.01 < is_finalist.mean() < 0.11
    assert unlabeled.score[is_finalist].min() > unlabeled.score[~is_finalist].max()
    assert unlabeled.score.between(0, 1).all()


def test_percentiles_recall_and_probabilities_are_true_of_the_whole_table(staged):
    model, scores = staged
    unlabeled = scores[IS_UNLABELED].assign(truth=TRUTH[IS_UNLABELED])
    assert np.abs(unlabeled.percentile - 100 * unlabeled.score.rank(pct=True)).max() < 1.5
    reported = model.metrics.set_index("metric").loc["recall_at_top_1000"]
    assert reported.lower <= unlabeled.nlargest(1000, "score").truth.sum() / unlabeled.truth.sum() <= reported.upper
    assert unlabeled.probability.sum() == pytest.approx(unlabeled.truth.sum(), rel=0.35)


def test_known_positives_score_no_higher_than_hidden_ones(staged):
    score = staged[1].score
    assert score[FRAME.s].median() <= score[TRUTH & IS_UNLABELED].quantile(0.6)


def test_a_stored_model_gives_each_row_the_same_score_alone_and_gives_reasons(staged, tmp_path):
    model, scores = staged
    model.save(tmp_path / "model")
    rows = [*scores.score.nlargest(3).index, *scores.score.nsmallest(3).index]
    loaded = pu.load(tmp_path / "model")
    assert [loaded.score(FRAME.loc[[row]]).score.item() for row in rows] == pytest.approx(scores.score[rows], abs=1e-12)
    assert all(len(own) for own in loaded.explain(FRAME.loc[rows[:3]]).reasons)


def test_categories_that_only_the_sample_knows_do_not_hide_positives():
    """Every known positive is sampled and most hard negatives are not, so an unseen value must not mean negative."""
    frame = FRAME.assign(shop=np.random.default_rng(1).integers(40_000, size=len(FRAME)).astype(str))
    model = pu.fit(frame, pu.PUBagging(trees=150), **KEYS, features=[*"abcde", "shop"])
    score = model.score(frame).score
    assert figures(model)["second_round_share"] > 0
    assert score[TRUTH & IS_UNLABELED].median() >= score[FRAME.s].quantile(0.35)


def test_a_weak_table_is_screened_but_not_searched():
    found = figures(
        pu.fit(blobs(40_000, prior=0.05, shift=1)[0], pu.PUBagging(trees=100), **KEYS | {"sample_rows": 5000})
    )
    assert found["stages"] == 2
    assert "hard_negatives" not in found


def test_networks_take_the_mean_where_the_boundary_is_slanted():
    random = np.random.default_rng(0)
    values = random.normal(size=(20_000, 12))
    truth = np.abs(values.sum(axis=1)) < 0.4
    frame = pd.DataFrame(values).add_prefix("x").assign(id=range(20_000), s=truth & (random.random(20_000) < 0.5))
    model = pu.fit(frame, pu.PUBagging(trees=150), id="id", label="s")
    assert figures(model).filter(like="networks").sum() > 0.8
    without = pu.fit(frame, pu.PUBagging(trees=50, networks=0), id="id", label="s")
    ours, trees = (average_precision_score(truth[~frame.s], m.score(frame).score[~frame.s]) for m in (model, without))
    assert ours > 3 * trees


@pytest.mark.parametrize(("positives", "least", "most"), [(8, 0.4, 0.6), (3000, 0.9, 1)])
def test_shares_follow_the_evidence_only_as_far_as_the_positives_allow(positives, least, most):
    random = np.random.default_rng(0)
    labels = (np.arange(6 * positives) < positives).astype(int)
    telling, useless = 1 / (1 + np.exp(-random.normal(size=(2, len(labels))) - [labels, 0 * labels]))
    means, usual = np.array([telling, useless]), np.array([0.5, 0.5])
    shares = best_shares(lambda tried: log_odds(tried @ means), usual, labels, np.ones(len(labels)))
    assert least <= shares[0] <= most
    assert shares.sum() == pytest.approx(1)


@pytest.mark.spark
@pytest.mark.slow
def test_spark_gives_the_same_scores(spark, staged):
    on_spark = spark.createDataFrame(FRAME).repartition(3)
    model = pu.fit(on_spark, pu.PUBagging(trees=150), **KEYS, prior=TRUTH.mean())
    scores = model.score(on_spark).toPandas().sort_values("id")
    assert figures(model)["hard_negatives"] == figures(staged[0])["hard_negatives"]
    assert scores.score.to_numpy() == pytest.approx(staged[1].score.to_numpy(), abs=1e-9)
