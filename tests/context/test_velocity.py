"""Context in a table with `time`, against plain pandas."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pu_spark as pu
from pu_spark.context.names import column_name, explain, title
from pu_spark.job import context
from tests.context.linked_tables import context_of
from tests.streams import START, payments, seen_on

DAY = pd.Timedelta(days=1)
TIMED = {"time": "time", "label_delay": "2d"}


def random_table(seed, rows):
    """Times fall on a coarse grid, so that some are equal, and some are exactly a window or the delay apart."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame({"id": np.arange(rows), "known": random.random(rows) < 0.4})
    frame["time"] = (START + pd.to_timedelta(12 * random.integers(20, size=rows), "h")).where(random.random(rows) < 0.9)
    frame["card"] = random.choice([*"abc", None], rows)
    frame["device"] = random.choice([*"xyz", " "], rows)
    frame["amount"] = random.permutation(rows) * 1.25
    return frame


def near(value):
    return pytest.approx(value, rel=2e-3, abs=0.06, nan_ok=True)


@given(st.integers(0, 10**6), st.integers(5, 40), st.sampled_from([1000, 10**8]), st.sampled_from([[], ["device"]]))
def test_each_column_is_what_pandas_finds_among_earlier_rows(seed, rows, block_bytes, group):
    frame = random_table(seed, rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(context, "BLOCK_BYTES", block_bytes)
        found, labelled = context_of(frame, group=group, **TIMED)
    percentile = labelled.context.scales[0].apply(frame.amount) / 100
    frame = frame.replace({" ": None}).assign(fold=found.fold, percentile=percentile)
    for at, row in frame.iloc[:8].iterrows():
        own = found.loc[at]
        if pd.isna(row.card) or pd.isna(row.time):
            assert own[column_name("earlier", "card")] == near(np.nan)
            continue
        so_far = frame[(frame.card == row.card) & (frame.time <= row.time)]
        earlier = so_far.drop(at)
        assert own[column_name("earlier", "card")] == len(earlier)
        assert own[column_name("since_first", "card")] == (row.time - so_far.time.min()) / DAY
        assert own[column_name("since_previous", "card")] == near(((row.time - earlier.time) / DAY).min())
        assert own[column_name("earlier_spread", "card", "device")] == so_far.device.nunique()
        assert own[column_name("earlier_distance", "card", "amount")] == near(
            row.percentile - earlier.percentile.mean()
        )
        for days in (1, 7):
            recent = so_far[so_far.time > row.time - days * DAY]
            assert own[column_name("recent_count", "card", window=days * 86_400)] == len(recent) - 1
            assert own[column_name("recent_sum", "card", "amount", days * 86_400)] == near(recent.amount.sum())
        judged = so_far[so_far.time <= row.time - 2 * DAY]
        judged = judged[judged.fold != row.fold] if group else judged
        for kind, exact in (
            ("known_count", judged.known.sum()),
            ("known_share", judged.known.sum() / (len(judged) + 1)),
        ):
            assert 0.8 * exact <= own[column_name(kind, "card")] <= exact + 1e-12


@given(st.integers(0, 10**6))
def test_links_reach_only_earlier_rows(seed):
    frame = random_table(seed, 15)
    pairs = np.random.default_rng(seed).integers(15, size=(40, 2))
    found, _ = context_of(frame, pd.DataFrame(pairs), entities=[], **TIMED)
    linked = {tuple(pair) for pair in [*pairs, *pairs[:, ::-1]] if pair[0] != pair[1]}
    seen = {at: [far for end, far in linked if end == at and frame.time[far] <= frame.time[at]] for at in frame.id}
    for at, own in found.iterrows():
        assert own[column_name("link_count", "id")] == len(seen[at])
        paths = [far for step in seen[at] for far in seen[step] if far != at]
        assert own[column_name("link_count_2", "id")] == near(len(paths) / len(seen[at]) if seen[at] else np.nan)
        old = [far for far in seen[at] if frame.time[far] <= frame.time[at] - 2 * DAY and found.fold[far] != own.fold]
        assert own[column_name("known_link_count", "id")] == frame.known[old].sum()


def test_later_rows_and_labels_change_nothing_of_an_earlier_row():
    table = seen_on(payments(), 200)
    random = np.random.default_rng(0)
    links = pd.DataFrame(random.choice(table.id, (20_000, 2)))
    keys = {"id": "id", "label": "label", "entities": ["card", "device"], "time": "time", "label_delay": "20d"}
    model = pu.fit(table, {"trees": 20}, links=links, **keys)
    moment = START + 120 * DAY
    is_later = table.time > moment
    changed = table.copy()
    for column in ("card", "device", "amount"):
        changed.loc[is_later, column] = random.permutation(table[column][is_later])
    is_unconfirmed = table.time > moment - 20 * DAY
    changed.loc[is_unconfirmed, "label"] = random.random(is_unconfirmed.sum()) < 0.5
    before = model.score(table).score
    after = model.score(changed[~is_later | (table.id % 3 > 0)]).score
    assert after[~is_later].tolist() == before[~is_later].tolist()
    assert (after[is_later] != before[after.index][is_later]).mean() > 0.5


def test_with_no_delay_a_row_sees_no_label_of_its_own_time():
    frame = pd.DataFrame({"id": range(4), "known": True, "card": "a", "device": "x", "amount": [1.0, 2, 3, 4]})
    frame["time"] = START + DAY * np.array([0, 0, 1, 1])
    found, _ = context_of(frame, time="time", label_delay=0)
    assert found[column_name("known_count", "card")].tolist() == [0, 0, 2, 2]


def test_a_value_in_too_many_rows_links_nothing(monkeypatch, caplog):
    monkeypatch.setattr(context, "CROWD_ROWS", 50)
    frame = random_table(0, 100).assign(time=START, card=np.where(np.arange(100) < 70, "unknown", "a"))
    found, _ = context_of(frame, **TIMED)
    assert found[column_name("earlier", "card")].fillna(-1).tolist() == [-1] * 70 + [29] * 30
    assert "values of 'card' are each in over 50 rows" in caplog.text


def test_velocity_is_put_into_words():
    recent = column_name("recent_sum", "card", "amount", 7 * 86_400)
    assert title(recent) == "amount of its card within 7 days"
    assert explain(recent, 1234.5) == ("card", "its card has 1,234 in amount within 7 days")
    assert explain(column_name("recent_count", "card", window=3600), 3)[1] == "its card has 3 other rows within 1 hour"
    assert explain(column_name("since_previous", "card"), 1 / 288)[1] == "its card was last seen 5 minutes before"
