import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import pu_spark as pu
from pu_spark.context.peer_search import find_peers
from tests.tables import blobs, orders, raw_table, source

FRAME, TRUTH = orders()
HIDDEN = FRAME.s.to_numpy() == 0
KEYS = {"id": "id", "label": "s"}
RANDOM = np.random.default_rng(1)
PRICE = FRAME.charge / FRAME.units
NOISE = pd.DataFrame(RANDOM.lognormal(size=(len(FRAME), 60))).add_prefix("noise")
NOISE = NOISE.assign(**{f"kind{size}": RANDOM.integers(size, size=len(FRAME)).astype(str) for size in (3, 30, 900)})


def found(frame, **keys):
    sample = source(frame, **keys).sample()
    return [peer.name(sample.features.layout) for peer in find_peers(sample, 0)]


@pytest.fixture(scope="module")
def model():
    return pu.fit(FRAME, {"trees": 50}, **KEYS)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.join(NOISE),
        FRAME.assign(charge=FRAME.charge * 1e250 * RANDOM.choice([-1, 1], len(FRAME))),
        FRAME.assign(units=FRAME.units * RANDOM.choice([1, 0, np.nan, np.inf], len(FRAME), p=[0.7, 0.1, 0.1, 0.1])),
    ],
    ids=["plain", "among noise", "huge and signed", "with gaps"],
)
def test_the_planted_ratio_is_found_with_its_parts_and_nothing_else(frame):
    assert sorted(found(frame)) == ["charge / units for its item", "charge for its item", "units for its item"]


def test_a_signed_column_is_compared_by_its_difference():
    assert found(FRAME[["id", "s", "item"]].assign(level=np.log(PRICE) - 3)) == ["level for its item"]


def test_a_ratio_needs_no_category():
    random = np.random.default_rng(0)
    income = random.lognormal(8, 3, len(FRAME))
    debt = income * random.lognormal(0, 0.1, len(FRAME)) * np.where(TRUTH, 3, 2)
    assert found(FRAME[["id", "s"]].assign(income=income, debt=debt)) == ["debt / income"]


def test_context_columns_are_never_compared(monkeypatch):
    monkeypatch.setattr("pu_spark.data.roles.CONTEXT_PREFIX", "other")  # an input may not have such a name
    assert not any("__context/" in name for name in found(FRAME.rename(columns={"charge": "__context/charge"})))


@pytest.mark.parametrize("seed", range(5))
def test_random_labels_find_nothing_even_in_a_thinned_sample(seed):
    random = np.random.default_rng([2, seed])
    # A column that is mostly one value shows the smallest difference in how the two classes are centred.
    hours = np.where(random.random(len(FRAME)) < 0.7, 40, random.integers(1, 30, len(FRAME)) + FRAME.item.str.len() * 9)
    frame = FRAME.join(NOISE).assign(hours=hours, s=random.random(len(FRAME)) < 0.1)
    assert found(frame, sample_rows=2000) == []


def test_columns_that_speak_for_themselves_need_no_peers():
    assert found(blobs()[0]) == []
    assert found(raw_table(), text="note") == []


@pytest.mark.parametrize("method", [{"trees": 50}, "naive", {"name": "elkan_noto", "learner": "logistic"}], ids=str)
def test_every_kind_of_method_finds_the_hidden_overcharges(method):
    scores = pu.fit(FRAME, method, **KEYS).score(FRAME).score
    assert average_precision_score(TRUTH[HIDDEN], scores[HIDDEN]) > 0.8


def test_a_noise_filter_finds_overcharges_that_are_labeled_fair():
    frame = FRAME.assign(s=np.where(TRUTH & (FRAME.id % 5 > 0), "overcharged", "fair"))
    confidence = pu.fit(frame, "label_noise", **KEYS).score(frame).label_confidence
    is_fair = frame.s == "fair"
    assert average_precision_score(TRUTH[is_fair], -confidence[is_fair]) > 0.8


def test_a_stored_model_scores_one_row_as_it_does_the_table(model, tmp_path):
    model.save(tmp_path / "model")
    alone = pu.load(tmp_path / "model").score(FRAME[17:18].drop(columns="s"))
    assert alone.score.item() == model.score(FRAME).score[17]


def test_the_order_of_rows_changes_nothing(model):
    shuffled = pu.fit(FRAME.sample(frac=1, random_state=0), {"trees": 50}, **KEYS)
    assert shuffled.score(FRAME).score.tolist() == model.score(FRAME).score.tolist()


def test_a_new_item_is_not_suspect_for_a_price_that_is_common_in_the_table(model):
    cheapest = PRICE.groupby(FRAME.item).median().idxmin()
    rows = pd.DataFrame({"id": [-1, -2], "item": ["new", cheapest], "units": 10.0, "charge": 10 * PRICE.median()})
    new, overcharged = model.score(rows).score
    assert new < 0.1 < overcharged
