"""Priors, probabilities and thresholds, against simulations whose truth is known."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score, precision_score, roc_auc_score

import pu_spark as pu
from pu_spark.estimates import priors
from pu_spark.estimates.ranking import HeldOut
from pu_spark.estimates.thresholds import best_lee_liu_share, lee_liu
from tests.tables import blobs

METHOD = pu.Naive(learner="logistic")
SETTINGS = pytest.mark.parametrize(("rows", "prior", "sample_rows"), [(30_000, 0.2, None), (500_000, 0.005, 60_000)])


def simulated(random, unlabeled_prior, shift, sampled=60_000, positives=1000):
    """Scores of a table whose U is twenty times its sample."""
    unlabeled = random.normal(size=sampled) + shift * (random.random(sampled) < unlabeled_prior)
    return HeldOut(np.sort(random.normal(shift, 1, positives)), np.sort(unlabeled), positives, 20 * sampled)


@given(st.integers(1, 1000), st.integers(1, 1000), st.integers(1, 10**6))
def test_conversions_agree_with_counting(known, hidden, negatives):
    rows = known + hidden + negatives
    share, within = known / rows, hidden / (hidden + negatives)
    assert priors.prior_of(within, share) == pytest.approx((known + hidden) / rows)
    assert priors.unlabeled_prior_of((known + hidden) / rows, share) == pytest.approx(within)
    assert priors.label_frequency_of(within, share) == pytest.approx(known / (known + hidden))
    assert priors.unlabeled_prior_at(known / (known + hidden), share) == pytest.approx(within)


@pytest.mark.parametrize("estimate", priors.ESTIMATES.values())
@pytest.mark.parametrize("truth", [0.2, 0.005])
def test_an_estimate_is_right_when_the_classes_separate_and_a_ceiling_when_they_overlap(estimate, truth):
    random = np.random.default_rng(0)
    values, lower, upper = np.array([estimate(simulated(random, truth, 8)) for _ in range(30)]).T
    assert values.mean() == pytest.approx(truth, rel=0.07)
    assert ((lower <= truth) & (truth <= upper)).mean() >= 0.8
    assert (upper - lower).mean() < 0.4 * truth
    assert estimate(simulated(random, truth, 1))[0] > 1.2 * truth


def test_the_lee_liu_criterion_is_precision_times_recall_over_the_prior():
    # 100 positives in 1,000 rows, 40 known. A cut takes 75% of the positives and 25 negatives.
    assert lee_liu(0.04, (45 + 25) / 960, 0.75) == pytest.approx(0.75 * 0.75 / 0.1)


def test_the_best_lee_liu_cut_flags_about_the_true_share():
    assert best_lee_liu_share(simulated(np.random.default_rng(0), 0.005, 6)) == pytest.approx(0.005, rel=0.15)


def test_one_positive_above_a_thinned_sample_does_not_set_the_threshold():
    random = np.random.default_rng(0)
    unlabeled = random.normal(size=250_000) + 4 * (random.random(250_000) < 0.005)
    held_out = HeldOut(np.sort(np.append(random.normal(4, 1, 499), 99)), np.sort(unlabeled), 500, 1e8)
    assert best_lee_liu_share(held_out) == pytest.approx(0.005, rel=0.3)


@SETTINGS
def test_given_the_prior_probabilities_and_metrics_are_true(rows, prior, sample_rows):
    frame, truth = blobs(rows, prior, shift=1.8)
    model = pu.fit(frame, METHOD, id="id", label="s", prior=truth.mean(), sample_rows=sample_rows)
    scores, metrics = model.score(frame).assign(truth=truth), model.metrics.set_index("metric")
    assert (scores.probability[scores.is_labeled] == 1).all()
    assert scores.probability.between(0, 1).all()
    unlabeled = scores[~scores.is_labeled]
    assert unlabeled.probability.sum() == pytest.approx(unlabeled.truth.sum(), rel=0.1)
    for _, rows in unlabeled.groupby(pd.cut(unlabeled.probability, [-1, 0.05, 0.4, 1]), observed=True):
        assert rows.probability.mean() == pytest.approx(rows.truth.mean(), abs=0.08)
    assert unlabeled.is_predicted_positive.sum() == pytest.approx(
        unlabeled.truth.sum(), rel=0.23
    )  # 3 errors of 180 rows
    assert metrics.value["label_frequency"] == pytest.approx(frame.s.sum() / truth.sum())
    true = {
        "precision": precision_score(unlabeled.truth, unlabeled.is_predicted_positive),
        "f1": f1_score(unlabeled.truth, unlabeled.is_predicted_positive),
        "corrected_auc": roc_auc_score(unlabeled.truth, unlabeled.score),
    }
    for name, value in true.items():
        assert metrics.value[name] == pytest.approx(value, abs=0.07 if name != "corrected_auc" else 0.01)


@SETTINGS
def test_a_threshold_meets_its_target(rows, prior, sample_rows):
    frame, truth = blobs(rows, prior, shift=1.5)

    def flagged(target):
        method = pu.Naive(learner="logistic", threshold=target)
        return (
            pu.fit(frame, method, id="id", label="s", sample_rows=sample_rows)
            .score(frame)
            .is_predicted_positive[frame.s == 0]
        )

    assert flagged({"recall": 0.8})[truth[frame.s == 0]].mean() == pytest.approx(0.8, abs=0.04)
    assert flagged({"budget": 2000}).sum() == pytest.approx(2000, abs=2)
    assert flagged({"budget": 5}).sum() == pytest.approx(5, abs=1)


def test_an_estimated_prior_fills_probability_only_when_named_and_with_a_warning():
    frame, truth = blobs(8000, shift=4)
    model = pu.fit(frame, METHOD, id="id", label="s", prior="best_bin")
    assert model.score(frame).probability.mean() == pytest.approx(truth.mean(), rel=0.1)
    assert "ceiling" in model.warnings[0]


def test_case_control_positives_bring_their_own_rows():
    population, truth = blobs(8000, labelled=0, shift=2.5)
    cases = blobs(300, prior=1, shift=2.5, seed=1)[0].assign(id=lambda rows: rows.id + 10**6)
    population, cases = population.drop(columns="s"), cases.drop(columns="s")
    model = pu.fit(
        population, METHOD, id="id", positives=pd.concat([cases, population[truth].head(3)]), unlabeled_prior=0.2
    )
    scores = model.score(population)
    assert (len(scores), scores.is_labeled.sum()) == (8000, 3)
    assert model.warnings == ["300 positives are not in the frame, so their own rows were added."]
    assert np.abs(scores.probability - truth).mean() < 0.08
    assert model.metrics.set_index("metric").value["label_frequency"] == pytest.approx(303 / (303 + 0.2 * 7997))
    with pytest.raises(pu.InputError, match="300 ids are in both"):
        pu.fit(population, METHOD, id="id", positives=cases.assign(id=range(300)))


@pytest.mark.parametrize(
    ("method", "keys", "message"),
    [
        ({}, {"prior": 0.01}, "the known positives alone are"),
        ({}, {"prior": 5}, "less than 1"),
        ({}, {"prior": 0.2, "unlabeled_prior": 0.1}, "not both"),
        ({"threshold": "prior"}, {}, "needs `prior`"),
        ({"threshold": "classifier"}, {}, "only ranks"),
        ({"threshold": {"recall": 0.5, "budget": 3}}, {}, "either `recall`"),
    ],
)
def test_an_impossible_prior_or_threshold_is_refused(method, keys, message):
    with pytest.raises(pu.InputError, match=message):
        pu.fit(blobs(500)[0], method, id="id", label="s", **keys)
