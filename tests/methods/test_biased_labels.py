"""sar_em and nnpu, against truth that the tables were made from."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import average_precision_score

import pu_spark as pu
from pu_spark.estimates.ranking import HeldOut
from pu_spark.methods.pu.nnpu import non_negative_risk
from pu_spark.methods.pu.one_step import stated_label_frequency
from pu_spark.methods.pu.propensity import Labeling
from tests.tables import blobs, raw_table, source

KEYS = {"id": "id", "label": "s"}
FAIR, TRUTH = blobs(8000, shift=1.2)
RANDOM = np.random.default_rng(5)
BY_NUMBER = FAIR.assign(s=(TRUTH & (RANDOM.random(8000) < expit(1.5 * FAIR.c - 1))).astype(int))
REGION = RANDOM.choice(["north", "south", "west"], 8000)
BY_CATEGORY = FAIR.assign(region=REGION, s=TRUTH & (RANDOM.random(8000) < np.where(REGION == "west", 0.8, 0.1)))


def fitted(frame, method, **keys):
    """The model, and its unlabeled rows by falling score."""
    model = pu.fit(frame, {"trees": 60} | method if method.get("name") != "nnpu" else method, **KEYS, **keys)
    scores = model.score(frame).assign(truth=TRUTH)
    return model, scores[~scores.is_labeled].sort_values("score", ascending=False)


def precision(scores):
    return average_precision_score(scores.truth, scores.score)


@pytest.mark.parametrize(("frame", "column"), [(BY_NUMBER, "C"), (BY_CATEGORY, "region")], ids=["number", "category"])
def test_sar_em_finds_the_positives_that_labeling_passes_over(frame, column):
    _, plain = fitted(frame, {})
    model, scores = fitted(frame, {"name": "sar_em", "propensity_columns": column})
    assert precision(scores) > precision(plain) + 0.1
    metrics = model.metrics.set_index("metric").value
    assert metrics[f"propensity_effect:{column.lower()}"] > 2
    # Known positives are reweighted, so that held-out recall is that of the hidden ones.
    recall = scores.truth[: len(scores) // 10].sum() / scores.truth.sum()
    assert metrics["recall_at_10pct"] == pytest.approx(recall, abs=0.1)


def test_sar_em_finds_the_column_itself_where_the_labels_show_it():
    model, _ = fitted(BY_NUMBER, {"name": "sar_em"}, prior=0.2)
    assert [name for name in model.metrics.metric if name.startswith("propensity")] == ["propensity_effect:c"]


def test_sar_em_ranks_as_the_default_does_where_labels_are_random():
    model, scores = fitted(FAIR, {"name": "sar_em"}, prior=0.2)
    assert any("found no column" in warning for warning in model.warnings)
    assert precision(scores) == pytest.approx(precision(fitted(FAIR, {})[1]), abs=1e-3)


def test_the_slope_of_a_known_propensity_is_recovered():
    random = np.random.default_rng(0)
    score, term = 2 * random.normal(size=(2, 20_000)) * [[1], [0.5]]
    is_known = random.random(20_000) < expit(score - 1) * expit(1.2 * term - 0.5)
    labeling = Labeling(is_known, np.ones(20_000), score, None)
    assert labeling.propensity_slopes(term[:, None]) == pytest.approx([1.2], abs=0.2)
    assert labeling.evidence(term[:, None]) > 20 > 8 > labeling.evidence(random.normal(size=(20_000, 1)))


def test_every_kind_of_feature_but_text_may_be_named():
    frame = raw_table(400)
    named = ["a.b", "huge", "flag", "day", "at", "colour", "shop", "vector"]
    model = pu.fit(frame, pu.SarEM(trees=20, propensity_columns=named), text="note", **KEYS)
    assert np.isfinite(model.score(frame).score).all()
    for name, advice in {"note": "Choose from", "color": "Did you mean 'colour'"}.items():
        with pytest.raises(pu.InputError, match=f"'{name}' is not one. {advice}"):
            pu.fit(frame, pu.SarEM(propensity_columns=name), text="note", **KEYS)


def test_the_risk_is_kiryos():
    positive, unlabeled = np.array([1.0, 3, 4, 5]), np.array([0.0, 0, 0, 2, 2, 3.5])
    everyone = np.append(positive, unlabeled)
    expected = [
        0.6 * np.mean(positive < cut) + max(0, np.mean(everyone >= cut) - 0.6 * np.mean(positive >= cut))
        for cut in [np.inf, 5, 4, 3.5, 3, 2, 1, 0]
    ]
    assert non_negative_risk(HeldOut(positive, unlabeled, 4, 6), 0.6) == pytest.approx(expected)


@pytest.mark.parametrize(("learner", "sample_rows"), [("forest", None), ("logistic", None), ("forest", 1300)])
def test_nnpu_decides_nearly_as_well_as_the_best_rule(learner, sample_rows):
    method = {"name": "nnpu", "learner": learner, "threshold": "classifier"}
    _, scores = fitted(FAIR, method, prior=0.2, sample_rows=sample_rows)
    called = pd.Series(scores.score > 0)
    best = (1.2 * (FAIR.a + FAIR.b) - 1.2**2 > np.log(4))[scores.index]
    assert (called == scores.is_predicted_positive).all()
    assert (called != scores.truth).mean() < (best != scores.truth).mean() + 0.03
    assert 0.6 < called.sum() / best.sum() < 1.6


@pytest.mark.parametrize("prior", [{"prior": 0.2}, {"unlabeled_prior": 0.125}])
def test_positives_that_a_review_found_raise_the_label_frequency_and_not_the_prior(prior):
    frame = FAIR[:1400].assign(s=np.arange(1400) < 120)  # with 160 hidden, 280 are positive
    before = source(frame, **prior)
    after = replace(before, with_verdicts=source(frame.assign(s=np.arange(1400) < 210)).sample())
    assert stated_label_frequency(before, before.sample()) == pytest.approx(120 / 280)
    assert stated_label_frequency(after, after.sample()) == pytest.approx(210 / 280)


def test_a_column_that_separates_the_classes_is_not_taken_for_the_propensity():
    random = np.random.default_rng(0)
    truth = np.arange(8000) < 120
    frame = FAIR.assign(a=random.normal(-3.5 * truth), b=random.normal(truth))
    frame["s"] = truth & (random.random(8000) < expit(frame.a + 3))
    plain, named = (pu.fit(frame, method, **KEYS) for method in ({}, pu.SarEM(propensity_columns="a")))
    found = [average_precision_score(truth[~frame.s], each.score(frame).score[~frame.s]) for each in (plain, named)]
    assert found[1] > found[0] - 0.05
