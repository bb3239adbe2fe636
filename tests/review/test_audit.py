import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pu_spark.estimates.ranking import HeldOut
from pu_spark.review.audit import BAND_FLOORS, BANDS, AuditPlan, Tally, band_odds
from pu_spark.review.findings import Findings

RANDOM = np.random.default_rng(0)
HELD_OUT = HeldOut(np.sort(RANDOM.normal(2, 1, 500)), np.sort(RANDOM.normal(size=20_000)), 500, 20_000)
BAND_SHARES = -np.diff([100, *BAND_FLOORS, 0]) / 100


def tally(rows, answered, hits, drawn=None):
    return Tally(*(np.array(each, float) for each in (rows, drawn or answered, answered, hits)))


@given(st.lists(st.integers(0, 10**8) | st.integers(0, 5), min_size=BANDS, max_size=BANDS), st.integers(1, 2000))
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
