"""Sources of wrong labels, and the real effects that look like them."""

import json

import numpy as np
import pytest

import pu_spark as pu
from tests.tables import noisy_classes

ROWS = 2400
RANDOM = np.random.default_rng(1)
CLERK = RANDOM.integers(12, size=ROWS)
CHANCE = RANDOM.random(ROWS)
FRAME = noisy_classes(ROWS, noise=0, shift=3.5)[0].assign(clerk=CLERK.astype(str))
IS_SEVEN = CLERK == 7
SHIFTED = FRAME.assign(s=(FRAME.s + IS_SEVEN) % 3)


def fit(frame, name="label_noise", **parameters):
    """The model, its sources, and which rows it flags."""
    model = pu.fit(frame, {"name": name, "trees": 60} | parameters, id="id", label="s")
    names = [name.removeprefix("source:") for name in model.metrics.metric if name.startswith("source:")]
    return model, [*map(json.loads, names)], model.score(frame).is_label_issue


@pytest.mark.parametrize(
    ("name", "columns"),
    [("label_noise", {}), ("harf", {}), ("label_noise", {"clerk": CLERK}), ("label_noise", {"desk": CLERK * 3})],
    ids=["category", "another filter", "number", "two columns"],
)
def test_the_rows_of_a_clerk_who_mixes_up_the_classes_are_corrected(name, columns):
    frame = SHIFTED.assign(**columns)
    model, sources, flagged = fit(frame, name)
    assert sources == [["clerk", "7", "flagged"]]
    assert "Where clerk is 7" in model.warnings[0]
    assert (model.score(frame).corrected_label == FRAME.s)[IS_SEVEN].mean() > 0.9
    assert flagged[~IS_SEVEN].mean() < 0.02


def test_the_source_is_a_reason_for_its_rows():
    model, _, _ = fit(SHIFTED)
    reasons = model.explain(SHIFTED[IS_SEVEN][:30]).reasons
    assert np.mean(["clerk" in [reason["column"] for reason in own] for own in reasons]) > 0.8


def test_a_careless_clerk_is_found_with_the_share_of_wrong_labels_among_other_noise():
    is_wrong = np.where(IS_SEVEN, 0.7, 0.1) > CHANCE
    model, sources, flagged = fit(FRAME.assign(s=(FRAME.s + is_wrong * (1 + FRAME.id % 2)) % 3))
    assert sources == [["clerk", "7", "flagged"]]
    rate = model.metrics[model.metrics.metric.str.startswith("source:")].iloc[0]
    assert rate.lower < is_wrong[IS_SEVEN].mean() < rate.upper
    assert flagged[is_wrong & IS_SEVEN].mean() > 0.9


def test_a_clerk_who_always_gives_one_class_is_only_named():
    model, sources, _ = fit(FRAME.assign(s=FRAME.s.mask(IS_SEVEN, 0)))
    assert sources == [["clerk", "7", "named"]]
    assert "may be a real effect" in model.warnings[0]


def test_rows_that_follow_a_rule_of_their_own_are_only_named():
    frame = FRAME.assign(clerk=np.where(CLERK < 4, "a", np.where(CLERK < 8, "b", "c")))
    _, sources, flagged = fit(frame.assign(s=FRAME.s.mask(CLERK < 4, np.digitize(FRAME.x3, [-0.4, 0.4]))))
    assert sources == [["clerk", "a", "named"]]
    assert flagged.mean() < 0.05


@pytest.mark.parametrize("seed", range(3))
def test_a_category_that_only_changes_the_odds_is_no_source(seed):
    random = np.random.default_rng(seed)
    log_odds = random.normal(size=12)[CLERK] + 1.5 * FRAME.x3
    assert fit(FRAME.assign(s=log_odds + random.logistic(size=ROWS) > 0))[1] == []


def test_the_search_can_be_switched_off():
    assert fit(SHIFTED, find_sources=False)[1] == []
