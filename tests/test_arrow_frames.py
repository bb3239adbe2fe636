"""Polars frames and Arrow tables, against the same rows in pandas."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import pu_spark as pu
from tests.tables import blobs, raw_table

QUICK = pu.PUBagging(trees=10)
FRAME = blobs(400)[0].assign(kind=lambda rows: np.where(rows.a > 1, "x", "y"))
both_kinds = pytest.mark.parametrize("convert", [pl.from_arrow, lambda table: table], ids=["polars", "arrow"])


def arrow(frame):
    return pa.Table.from_pandas(frame, preserve_index=False)


@both_kinds
def test_every_kind_of_column_gives_the_results_of_pandas_in_the_same_kind_of_frame(convert):
    rows = raw_table(500)
    frame = convert(pa.concat_tables([arrow(rows)[:200], arrow(rows)[200:]]))
    keys = {"id": "id", "label": "s", "text": "note", "prior": 0.3}
    model, expected = pu.fit(frame, QUICK, **keys), pu.fit(rows, QUICK, **keys)
    scores = model.score(frame)
    assert type(scores) is type(frame)
    pd.testing.assert_frame_equal(scores.to_pandas(), expected.score(rows))
    explained = model.explain(frame[:20])
    assert type(explained) is type(frame)
    assert pa.table(explained)["reasons"].to_pylist() == expected.explain(rows[:20]).reasons.tolist()
    unnamed = model.score(convert(arrow(rows).drop_columns(["id", "s"])))
    assert unnamed.to_pandas().score.equals(expected.score(rows).score)
    assert model.score(frame[:0]).shape == (0, scores.shape[1])


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["y", "x"]), pl.String])
def test_polars_ids_and_classes_come_back_in_their_own_types(dtype):
    frame = pl.from_pandas(FRAME).cast({"kind": dtype, "id": pl.UInt64})
    issues = pu.fit(frame, pu.LabelNoise(trees=20), id="id", label="kind").score(frame)
    assert issues["id"].equals(frame["id"], check_dtypes=True)
    assert issues["given_label"].equals(frame["kind"], check_dtypes=True)


def test_arrow_classes_come_back_in_their_own_type():
    table = arrow(FRAME.astype({"kind": "category"}))
    given = pu.fit(table, pu.LabelNoise(trees=20), id="id", label="kind").score(table)["given_label"]
    assert given.type == table["kind"].type
    assert given.to_pylist() == FRAME.kind.tolist()


@both_kinds
def test_lists_and_links_may_be_of_the_same_kind(convert):
    rows = FRAME.drop(columns="s")
    known = FRAME.loc[FRAME.s == 1, ["id"]]
    links = pd.DataFrame({"payer": rows.id, "payee": (rows.id * 7 + 1) % 400})
    expected = pu.fit(rows, QUICK, id="id", positives=known, links=links).score(rows)
    frame, listed = convert(arrow(rows)), convert(arrow(known))
    model = pu.fit(frame, QUICK, id="id", positives=listed, links=convert(arrow(links)))
    pd.testing.assert_frame_equal(model.score(frame).to_pandas(), expected)
    pd.testing.assert_frame_equal(model.score(frame, listed["id"]).to_pandas(), expected)


def test_a_dictionary_of_whole_numbers_is_read_as_its_names_even_with_nan():
    shops = (FRAME.id % 9 * 10.0).mask(FRAME.id % 50 == 0)
    coded = pa.array(shops.to_numpy(), from_pandas=False).dictionary_encode()
    named = FRAME.assign(shop=shops.map("{:.0f}".format, na_action="ignore"))
    expected = pu.fit(named, QUICK, id="id", label="s").score(named).score.tolist()
    for frame in (arrow(FRAME).append_column("shop", coded), FRAME.assign(shop=pd.arrays.ArrowExtensionArray(coded))):
        assert np.asarray(pu.fit(frame, QUICK, id="id", label="s").score(frame)["score"]).tolist() == expected


@pytest.mark.parametrize("dtype", [pl.Object, pl.Int128, pl.Time, pl.Binary, pl.Struct({"x": pl.Int8})], ids=str)
def test_a_polars_column_that_is_no_feature_is_refused_by_name_and_can_be_excluded(dtype):
    values = {pl.Object: object(), pl.Binary: b"x"}.get(dtype, {"x": 1} if dtype == pl.Struct else 1)
    frame = pl.from_pandas(FRAME).with_columns(pl.Series("odd", [values] * 400, dtype))
    with pytest.raises(pu.InputError, match=r"'odd' is of type.*exclude"):
        pu.fit(frame, QUICK, id="id", label="s")
    assert len(pu.fit(frame, QUICK, id="id", label="s", exclude="odd").score(frame)) == 400


@pytest.mark.parametrize(("frame", "message"), [(pl.from_pandas(FRAME).lazy(), "`collect`"), ([], "but got list")])
def test_what_is_no_frame_is_refused(frame, message):
    with pytest.raises(pu.InputError, match=message):
        pu.fit(frame, id="id", label="s")
