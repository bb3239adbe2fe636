import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pu_spark.estimates.ranking import HeldOut
from pu_spark.review.audit import (
    BAND_FLOORS,
    BANDS,
    AuditPlan,
    Tally,
    band_odds,
    bands_of,
    hidden_value,
    split_by_worth,
)
from pu_spark.review.findings import Findings

RANDOM = np.random.default_rng(0)
HELD_OUT = HeldOut(np.sort(RANDOM.normal(2, 1, 500)), np.sort(RANDOM.normal(size=20_000)), 500, 20_000)
BAND_SHARES = -np.diff([100, *BAND_FLOORS, 0]) / 100


def tally(rows, answered, hits, drawn=None):
    return Tally(*(np.array(each, float) for each in (rows, drawn or answered, answered, hits)))


@given(st.lists(st.integers(0, 10**8) | st.integers(0, 5), min_size=BANDS, max_size=6 * BANDS), st.integers(1, 2000))
def test_a_plan_spends_its_draws_and_gives_every_row_a_chance(band_rows, draws):
    plan = AuditPlan.of(band_odds(HELD_OUT), np.array(band_rows), draws)
    assert plan.rows.sum() == sum(band_rows)
    assert plan.draws.sum() == min(draws, sum(band_rows))
    assert ((plan.draws <= plan.rows) & ((plan.draws > 0) | (plan.rows == 0))).all()


def test_high_scores_are_drawn_more_often_but_low_ones_are_not_starved():
    plan = AuditPlan.of(band_odds(HELD_OUT), np.round(BAND_SHARES * 10**6).astype(int), 300)
    chances = plan.draws / plan.rows
    assert chances[0] > 10 * chances[-1]
    assert chances.min() > 0.2 * 300 / 10**6


@pytest.mark.parametrize("rates", [np.geomspace(0.9, 0.003, BANDS), np.full(BANDS, 0.05), np.full(BANDS, 0.0002)])
def test_the_count_is_unbiased_and_its_interval_covers_even_when_the_model_is_wrong(rates):
    random, rows = np.random.default_rng(1), np.round(BAND_SHARES * 10**6).astype(int)
    plan = AuditPlan.of(band_odds(HELD_OUT), rows, 300)
    positives = np.bincount(plan.strata, np.round(rates * rows)).astype(int)
    hits = random.hypergeometric(positives, plan.rows - positives, plan.draws, (400, len(positives)))
    value, lower, upper = np.transpose([Tally(plan.rows, plan.draws, plan.draws, each).count() for each in hits])
    assert np.mean((lower <= positives.sum()) & (positives.sum() <= upper)) > 0.92
    assert value.mean() == pytest.approx(positives.sum(), abs=3 * value.std() / 20)


def test_no_hits_gives_the_rule_of_three_and_a_census_is_exact():
    assert tally([10**6], [300], [0]).count() == pytest.approx((0, 0, 3 / 300 * 10**6), rel=0.01)
    assert tally([40, 60], [40, 60], [7, 2]).count() == (9, 9, 9)


def test_a_stratum_with_no_answer_may_hold_anything():
    value, lower, upper = tally([100, 50], [0, 50], [0, 20], drawn=[100, 50]).count()
    assert (value, lower, upper) == (60, 20, 120)


def test_halving_an_interval_takes_about_four_times_the_verdicts():
    assert tally([10**6], [300], [60]).verdicts_to_halve() == pytest.approx(900, rel=0.15)


@pytest.mark.parametrize(
    ("hits", "answered", "reliable", "precise"), [(60, 300, True, True), (4, 300, True, False), (60, 200, False, False)]
)
def test_only_a_well_answered_audit_with_many_hits_gives_a_prior(hits, answered, reliable, precise):
    verdicts = np.repeat([1, 0, np.nan], [hits, answered - hits, 300 - answered])
    findings = Findings.of(np.ones(300), np.full(300, 0.03), verdicts, {"labeled": 500, "input": 10_500})
    assert findings.prior.value == pytest.approx((500 + 10_000 * hits / answered) / 10_500)
    assert (findings.is_reliable, findings.is_precise) == (reliable, precise)
    assert ("unreliable" in " ".join(findings.sentences())) != reliable
    assert Findings.from_metrics(metric._asdict() for metric in findings.metrics()) == findings


@pytest.mark.parametrize("answered_share", [1, 0.6])
@pytest.mark.parametrize("truth", ["follows the score", "ignores the score", "is small and scores low"])
def test_the_hidden_value_is_unbiased_and_its_interval_covers(truth, answered_share):
    random = np.random.default_rng(2)
    percentiles = 100 * random.random(50_000)
    worths = random.lognormal(0, 2.5, len(percentiles)) * (random.random(len(percentiles)) < 0.9)
    chances = {
        "follows the score": 0.6 * (percentiles / 100) ** 20,
        "ignores the score": 0.05,
        "is small and scores low": 0.3 * (percentiles < 50) * (worths < 5),
    }
    is_positive = random.random(len(worths)) < chances[truth]
    bands = split_by_worth(bands_of(percentiles), worths)
    plan = AuditPlan.of(band_odds(HELD_OUT), np.bincount(bands), 300)
    pools = [np.flatnonzero(plan.strata[bands] == stratum) for stratum in range(len(plan.rows))]
    strata = np.repeat(np.arange(len(pools)), plan.draws)
    found = []
    for _ in range(200):
        rows = np.concatenate(
            [random.choice(pool, draws, False) for pool, draws in zip(pools, plan.draws, strict=True)]
        )
        verdicts = np.where(random.random(len(rows)) < answered_share, is_positive[rows], np.nan)
        queue = strata, (plan.draws / plan.rows)[strata], verdicts
        found.append([hidden_value(*queue, worths[rows]), Tally.of(*queue).count()])
    for (value, lower, upper), true in zip(
        np.transpose(found, (1, 2, 0)), [worths @ is_positive, is_positive.sum()], strict=True
    ):
        assert np.mean((lower <= true) & (true <= upper)) >= 0.9
        if answered_share == 1:
            assert value.mean() == pytest.approx(true, abs=3.5 * value.std() / np.sqrt(len(value)))


def test_a_row_that_holds_most_of_the_value_is_always_drawn():
    bands = split_by_worth(np.full(10_001, BANDS - 1), np.append(np.ones(10_000), 1e9))
    plan = AuditPlan.of(band_odds(HELD_OUT), np.bincount(bands), 50)
    assert (plan.draws / plan.rows)[plan.strata[bands[[-1, 0]]]].tolist() == [1, 49 / 10_000]


@pytest.mark.parametrize("unit", [1e-9, 1, 1e200])
def test_rows_that_are_listed_whole_count_only_for_themselves(unit):
    verdicts, worths = np.array([1, 0, np.nan, 1, 0]), unit * np.array([100.0, 50, 8, 3, 2])
    found = hidden_value(np.array([0, 0, 0, 1, 1]), np.ones(5), verdicts, worths)
    assert np.divide(found, unit) == pytest.approx([107, 103, 111])


def test_a_window_gives_no_prior_and_wrong_labels_count_those_already_answered():
    queue = np.ones(300), np.full(300, 0.1), np.repeat([1.0, 0.0], [60, 240])
    counts = {"labeled": 4000, "input": 5000, "answered_wrong": 200}
    window = Findings.of(*queue, counts, worths=np.full(300, 2.0), recent_days=7.0)
    assert (window.prior, window.is_precise, window.hidden_value.value) == (None, False, pytest.approx(1200))
    labels = Findings.of(*queue, counts, is_of_labels=True)
    assert (labels.wrong_rate.value, labels.is_precise) == (pytest.approx((600 + 200) / 4000), False)
    assert Findings.of(*queue, counts, is_of_labels=True, recent_days=7.0).wrong_rate.value == pytest.approx(0.2)
    for findings in (window, labels):
        assert Findings.from_metrics(metric._asdict() for metric in findings.metrics()) == findings
