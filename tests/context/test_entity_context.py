"""The columns of entity and link context, against plain pandas and sets."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pu_spark.context import shared_sums
from pu_spark.context.names import column_name, explain, title
from pu_spark.data.ids import id_texts
from pu_spark.data.rows import Mark
from pu_spark.job import context
from tests.context.linked_tables import context_of, rings


def assert_rounded_down(found, exact):
    """Counts and shares of known positives keep three binary digits."""
    assert exact * 0.8 - 1e-12 <= found <= exact + 1e-12


def assert_known_nearby(found, others, fold):
    counted = others[others.fold != fold]
    assert_rounded_down(found, counted.known.sum() / (len(counted) + 1))


def percentiles(frame, labelled):
    return labelled.context.scales[0].apply(frame.amount) / 100


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(context, "BLOCK_BYTES", 50_000)
    monkeypatch.setattr(context, "BLOCK_LINKS", 500)


def random_table(seed, rows):
    random = np.random.default_rng(seed)
    entities = {name: random.choice([*"abcdef"[:size], None, " "], rows) for name, size in (("card", 6), ("device", 3))}
    entities["shop"] = random.integers(rows // 2, size=rows)
    amount = random.permutation(rows) * 1.5
    return pd.DataFrame({"id": np.arange(rows), "known": random.random(rows) < 0.4, "amount": amount} | entities)


@given(st.integers(0, 10**6), st.integers(4, 30), st.sampled_from([500, 3000, 10**8]))
def test_entity_context_is_what_pandas_counts(seed, rows, block_bytes):
    frame = random_table(seed, rows)
    entities = ["card", "device", "shop"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(context, "BLOCK_BYTES", block_bytes)
        found, labelled = context_of(frame, entities=entities)
    frame = frame.replace({" ": None}).assign(fold=found.fold, percentile=percentiles(frame, labelled))
    for at, row in frame.iloc[:6].iterrows():
        for entity in entities:

            def value(kind, other="", at=at, entity=entity):
                return found[column_name(kind, entity, other)][at]

            if pd.isna(row[entity]):
                assert np.isnan([value("size"), value("mean", "amount"), value("spread", "shop")]).all()
                assert value("known_count") == value("known_share") == value("known_share_2") == 0
                continue
            sharing = frame[frame[entity] == row[entity]]
            others = sharing.drop(at)
            assert value("size") == len(others)
            mean = others.percentile.mean()
            assert value("mean", "amount") == pytest.approx(mean, rel=1e-3, nan_ok=True)
            assert value("distance", "amount") == pytest.approx(row.percentile - mean, abs=0.04, nan_ok=True)
            assert_rounded_down(value("known_count"), others.known[others.fold != row.fold].sum())
            assert_known_nearby(value("known_share"), others, row.fold)
            beyond = []
            for other in set(entities) - {entity}:
                assert value("spread", other) == sharing[other].nunique()
                beyond.append(frame[frame[other].isin(sharing[other].dropna())].drop(sharing.index, errors="ignore"))
            assert_known_nearby(value("known_share_2"), pd.concat(beyond), row.fold)


@given(st.integers(0, 10**6), st.integers(4, 30), st.sampled_from([2, 15, 10**6]))
def test_link_context_is_what_sets_count(seed, rows, block_links):
    frame = random_table(seed, rows)
    pairs = [(0, 1), *np.random.default_rng(seed).integers(rows + 2, size=(2 * rows, 2)).tolist()]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(context, "BLOCK_BYTES", 2000)
        patch.setattr(context, "BLOCK_LINKS", block_links)
        found, labelled = context_of(frame, pd.DataFrame([*pairs, (None, 1)]), entities=[], features="amount")
    between_two = [frozenset(pair) for pair in pairs if pair[0] != pair[1]]
    used = {pair for pair in between_two if max(pair) < rows}
    assert labelled.link_counts == {
        "links": len(used),
        "repeated_links": len(between_two) - len(set(between_two)),
        "self_links": len(pairs) - len(between_two),
        "unmatched_links": len(set(between_two) - used) + 1,
    }
    frame = frame.assign(fold=found.fold, percentile=percentiles(frame, labelled))
    linked = {at: [other for other in range(rows) if frozenset((at, other)) in used] for at in range(rows)}
    for at, row in frame.iloc[:6].iterrows():
        near = frame.iloc[linked[at]]
        far = frame.iloc[[end for middle in linked[at] for end in linked[middle] if end != at]]
        own = found.iloc[at]
        assert own[column_name("link_count", "id")] == len(near)
        assert own[column_name("link_count_2", "id")] == pytest.approx(len(far) / (len(near) or np.nan), nan_ok=True)
        means = {"link_mean": near.percentile.mean(), "link_mean_2": far.percentile.mean()}
        for kind, mean in (means | {"link_distance": row.percentile - means["link_mean"]}).items():
            assert own[column_name(kind, "id", "amount")] == pytest.approx(mean, abs=0.04, nan_ok=True)
        assert_rounded_down(own[column_name("known_link_count", "id")], near.known[near.fold != row.fold].sum())
        assert_known_nearby(own[column_name("known_link_share", "id")], near, row.fold)
        assert_known_nearby(own[column_name("known_link_share_2", "id")], far, row.fold)


def test_no_label_reaches_the_context_of_its_own_fold():
    frame, links, _ = rings(600)
    before, _ = context_of(frame, links)
    for is_flipped in (frame.id == frame.known.idxmax(), before.fold == 2):
        after, _ = context_of(frame.assign(known=frame.known ^ is_flipped), links)
        same_fold = before.fold.isin(before.fold[is_flipped])
        pd.testing.assert_frame_equal(after[same_fold], before[same_fold], check_exact=True)
        assert not after.equals(before)


def test_a_group_hides_its_labels_from_itself():
    frame, _, _ = rings(600)
    in_group = frame.device == "d0"
    before, labelled = context_of(frame, group="device")
    after, _ = context_of(frame.assign(known=frame.known ^ in_group), group="device")
    pd.testing.assert_frame_equal(after[in_group], before[in_group], check_exact=True)
    assert {column.name: column.kind for column in labelled.selection.columns}["device"] == "category"


def test_a_copy_of_a_known_positive_does_not_vouch_for_it():
    frame, _, _ = rings(600)
    twice = pd.concat([frame, frame.assign(id=frame.id + len(frame))], ignore_index=True)
    found, _ = context_of(twice.assign(card=twice.id % len(frame)))
    assert (found[column_name("size", "card")] == 1).all()
    assert not found[column_name("known_count", "card")].any()


def test_verdicts_change_no_context():
    frame, links, truth = rings(600)
    confirmed = {Mark.CONFIRMED: id_texts(pa.table({"id": frame.id[truth & ~frame.known]}))}
    pd.testing.assert_frame_equal(context_of(frame, links, confirmed)[0], context_of(frame, links)[0])


def test_neither_order_nor_blocks_change_any_bit(request):
    frame, links, _ = rings()
    whole, _ = context_of(frame, links)
    request.getfixturevalue("small_blocks")
    shuffled, _ = context_of(frame.sample(frac=1, random_state=1), links.iloc[::-1, ::-1])
    pd.testing.assert_frame_equal(shuffled, whole, check_exact=True)


@pytest.mark.usefixtures("small_blocks")
def test_a_heavy_key_and_a_hub_are_never_in_one_place(monkeypatch):
    frame, _, _ = rings()
    frame.loc[::3, "device"] = "kiosk"
    most_for_a_key = []
    totals = shared_sums._totals

    def watched(offers):
        keys = np.concatenate([offer.keys for offer in offers])
        most_for_a_key.append(np.unique(keys, return_counts=True)[1].max())
        return totals(offers)

    monkeypatch.setattr(shared_sums, "_totals", watched)
    found, _ = context_of(frame, pd.DataFrame({"hub": 0, "spoke": frame.id}))
    assert found[column_name("size", "device")][0] == len(frame) // 3 - 1
    assert found[column_name("link_count", "id")][0] == len(frame) - 1
    assert max(most_for_a_key) < len(frame) / 50


@pytest.mark.parametrize(
    "retyped",
    [
        lambda card: card.astype(str),
        lambda card: card + 2**60,
        lambda card: card + 0.25,
        lambda card: card.astype("category"),
        lambda card: pd.to_datetime(card, unit="s"),
        lambda card: card.map(lambda value: b"\xff" + value.to_bytes(2)),
    ],
)
def test_an_entity_may_be_of_any_type(retyped):
    frame, _, _ = rings(600)
    found, _ = context_of(frame.assign(card=retyped(frame.card)))
    pd.testing.assert_frame_equal(found, context_of(frame)[0], check_exact=True)


def test_context_is_put_into_words():
    assert explain(column_name("known_count", "device/id"), 4) == (
        "device/id",
        "shares device/id with at least 4 confirmed cases",
    )
    assert explain(column_name("distance", "card", "amount"), -35.4) == (
        "amount",
        "amount is 35 percentiles below other rows with its card",
    )
    assert explain(column_name("size", "card"), 1)[1] == "shares card with 1 other row"
    assert title("amount") == "amount"
    frame, links, _ = rings(600)
    found = context_of(frame, links)[0].drop(columns="fold")
    assert len(set(map(title, found))) == found.shape[1]
    for name, values in found.items():
        for value in (0, np.nan, values.max()):
            about, sentence = explain(name, value)
            assert about in frame
            assert not any(part in sentence + title(name) for part in ("__", "{", "nan"))
