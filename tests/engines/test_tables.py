"""The primitives of a table, on each engine, against pandas."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xxhash

from pu_spark.core.draws import sampling_bound
from pu_spark.core.parcels import Numbers, by_bucket
from pu_spark.data.ids import hash_keys, id_texts
from pu_spark.data.roles import TableSettings
from pu_spark.engines.choice import engine_and_table
from pu_spark.engines.interface import Selection
from pu_spark.features.columns import Column
from pu_spark.job.labeling import label_rows
from tests.conftest import always_on_both

ROWS = 600


def frame_with(numbers):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(ROWS, numbers))).add_prefix("x")
    frame = frame.assign(x0=np.arange(ROWS, dtype=float), x2=frame.x2.mask(frame.x2 > 1))
    return frame.assign(shop=random.choice(["a", "b"], ROWS), id=np.arange(ROWS), known=np.arange(ROWS) % 10 == 0)


@pytest.fixture
def labeled_from(engine, request):
    def labelled(frame):
        held = frame if engine == "local" else request.getfixturevalue("spark").createDataFrame(frame)
        return label_rows(engine_and_table(held)[1], TableSettings(id="id", label="known"), "pu", pytest.fail)

    return labelled


def as_frame(rows, selection):
    values = {column.name: series for column, series in zip(selection.columns, rows.values, strict=True)}
    return pd.DataFrame(values).sort_values("x0", ignore_index=True)


@always_on_both
@pytest.mark.parametrize("numbers", [3, 30])
def test_collect_keeps_the_rows_within_the_bounds_that_pass_the_screen(labeled_from, numbers):
    frame = frame_with(numbers)
    labelled = labeled_from(frame)
    table, selection = labelled.table, labelled.selection
    bounds = np.array([[sampling_bound(0.5)], [sampling_bound(1)]])
    at = [column.name for column in selection.columns].index("x1")
    drawn = frame.x0.isin(as_frame(table.collect(selection, bounds), selection).x0)

    kept = as_frame(table.collect(selection, bounds, lambda rows: rows.values[at].to_numpy() > 0), selection)

    assert drawn[frame.known].all()
    assert 200 < drawn[~frame.known].sum() < 340
    expected = frame[drawn & (frame.x1 > 0)][kept.columns].astype({"shop": object})
    pd.testing.assert_frame_equal(kept, expected.reset_index(drop=True))
    assert len(table.collect(selection, bounds, lambda rows: np.zeros(len(rows), bool))) == 0


@always_on_both
def test_a_screen_sees_added_numbers_though_the_bounds_leave_buckets_empty(labeled_from):
    frame = frame_with(30)
    labelled = labeled_from(frame)
    roles, buckets = labelled.roles, 4
    first = Selection(roles, [Column("x0", "number")])

    def doubled(bucket, parts):
        keys, values = map(np.concatenate, zip(*parts, strict=True))
        return [(bucket, Numbers(keys, {"twice": 2 * values}))]

    def pack(rows):
        return [(at, (rows.keys[own], rows.values[0].to_numpy()[own])) for at, own in by_bucket(rows.keys, buckets)]

    with labelled.table.parcels(first, pack, buckets).regroup(doubled).cached() as numbers:
        table = labelled.table.with_numbers(roles, ["twice"], numbers, buckets)
        selection = Selection(roles, [Column("twice", "number"), *labelled.selection.columns])
        kept = table.collect(selection, np.array([[sampling_bound(1)]]), lambda rows: rows.values[0].to_numpy() < 100)
        lowest = np.array([[kept.keys.view(np.int64).min()]])
        few = table.collect(selection, lowest, lambda rows: rows.values[0].to_numpy() < 100)

    assert as_frame(kept, selection).twice.tolist() == list(range(0, 100, 2))
    assert few.keys.view(np.int64).tolist() == lowest[0].tolist()


def test_keys_chain_the_hashes_of_a_rows_texts_and_skip_nulls():
    rows = [(str(row).encode(), None if row % 7 else b"x" * (row % 50)) for row in range(40_000)]
    expected = []
    for texts in rows:
        key = 42
        for text in (b"3", *texts):
            key = key if text is None else xxhash.xxh64_intdigest(text, key)
        expected.append(key)

    assert hash_keys([pa.array(column) for column in zip(*rows, strict=True)], seed=3).tolist() == expected


@always_on_both
def test_look_up_finds_the_ids_that_are_spelled_as_the_table_spells_them(labeled_from):
    labelled = labeled_from(frame_with(3).assign(id=lambda frame: frame.id - 5))
    asked = ["7", "-3", "007", "seven", "9" * 19, "9" * 30, "100000", "0"]

    found = labelled.table.look_up(labelled.selection, id_texts(pa.table({"id": asked})), ["id"])

    assert found.positions.tolist() == [0, 1, 7]
    assert found.shown["id"].to_pylist() == [7, -3, 0]
    assert len(labelled.look_up(id_texts(pa.table({"id": ["seven"]})))[0]) == 0
