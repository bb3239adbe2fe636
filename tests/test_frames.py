"""pandas frames as people really have them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import pu_spark as pu
from pu_spark.data.text import TextColumns, TextOptions
from pu_spark.engines.choice import started
from tests.tables import blobs

FRAME = blobs(600)[0].assign(kind=lambda rows: np.where(rows.a > 1, "x", "y"), shop=lambda rows: rows.id % 9 * 10)
FRAME["c"] = FRAME.c.astype("float16").astype(float).mask(FRAME.id % 10 == 0)


def fit(frame, method="pu_bagging", **keys):
    return pu.fit(frame, {"name": method, "trees": 10}, id="id", label="s", **keys)


def scores(frame, **keys):
    return fit(frame, **keys).score(frame).score.tolist()


@pytest.mark.parametrize("levels", [["id"], ["kind", "id"]])
def test_scores_line_up_with_a_frame_that_is_indexed_by_its_id(levels):
    frame = FRAME.sample(frac=1, random_state=0).set_index(levels)
    result = fit(frame).score(frame)
    expected = scores(FRAME, exclude=levels[:-1])
    assert frame.assign(score=result.score).sort_index(level="id").score.tolist() == expected
    assert result.merge(FRAME, on="id").sort_values("id").score.tolist() == expected


@pytest.mark.parametrize(
    "types",
    [
        {"a": pd.SparseDtype(float), "shop": pd.SparseDtype(int, 0), "s": pd.SparseDtype(int, 0)},
        {"c": "float16"},
        {"id": "uint64", "shop": "UInt8", "c": "Float64", "kind": "string"},
        {"id": "int64[pyarrow]", "c": "double[pyarrow]", "kind": "string[pyarrow]", "s": "bool[pyarrow]"},
        {"kind": pd.ArrowDtype(pa.dictionary(pa.int8(), pa.string()))},
        {"shop": pd.CategoricalDtype(range(0, 90, 10), ordered=True)},
    ],
    ids=["sparse", "float16", "nullable", "arrow", "arrow dictionary", "ordered"],
)
def test_the_way_that_pandas_holds_a_column_changes_no_score(types):
    assert scores(FRAME.astype(types)) == scores(FRAME)


@pytest.mark.parametrize("dtype", [pd.SparseDtype(int, 0), "int64[pyarrow]", "category", "float16"], ids=str)
def test_a_filter_gives_labels_back_in_their_own_type(dtype):
    frame = FRAME.astype({"s": dtype})
    given = fit(frame, "label_noise").score(frame).given_label
    assert given.dtype == frame.s.dtype
    assert given.tolist() == FRAME.s.tolist()


@pytest.mark.parametrize("values", [1j, pd.Period("2027"), pd.Interval(0, 1), object(), 2**70], ids=type)
def test_an_excluded_column_may_hold_anything(values):
    assert scores(FRAME.assign(odd=pd.Series([values] * 600)), exclude="odd") == scores(FRAME)


def test_a_category_of_whole_numbers_is_read_as_its_names():
    shops = FRAME.shop.mask(FRAME.id % 50 == 0)
    names = shops.map("{:.0f}".format, na_action="ignore")
    assert scores(FRAME.assign(shop=shops.astype("category"))) == scores(FRAME.assign(shop=names))


def test_a_category_that_holds_nan_is_read_from_parquet_as_it_is_from_pandas(engine, tmp_path):
    shops = FRAME.shop.mask(FRAME.id % 50 == 0)
    frame = pd.DataFrame({"whole": shops, "fractions": shops / 4, "plain": shops})
    frame.astype({"whole": "category", "fractions": "category"}).to_parquet(tmp_path / "rows.parquet")
    with started(engine, {}) as running:
        schema = running.open(str(tmp_path / "rows.parquet"), TextOptions(), TextColumns(), print).table.schema
    assert [field.kind for field in schema.fields] == ["category", "number", "number"]


@pytest.mark.parametrize(("fitted", "scored"), [("category", int), ("category", float), (int, "category")], ids=str)
def test_a_stored_model_reads_a_column_as_it_did_in_fitting(fitted, scored, tmp_path):
    frame = FRAME.astype({"shop": fitted})
    fit(frame).save(tmp_path / "model")
    assert pu.load(tmp_path / "model").score(FRAME.astype({"shop": scored})).score.tolist() == scores(frame)


def test_codes_that_a_number_would_respell_are_not_matched_to_numbers():
    model = fit(FRAME.assign(shop=FRAME.shop.map("{:03}".format)))
    with pytest.raises(pu.InputError, match="'shop' is of type int64"):
        model.score(FRAME)


def test_a_filter_scores_rows_whose_label_column_has_no_value():
    model = pu.fit(FRAME, {"name": "label_noise", "trees": 10}, id="id", label="kind")
    found = model.score(FRAME.assign(kind=None))
    assert (found.suggested_label == FRAME.kind).mean() > 0.9
    assert not found.is_label_issue.any()


@pytest.mark.spark
def test_a_filter_scores_spark_rows_whose_label_column_has_no_type(spark):
    frame = FRAME[["id", "a", "kind"]]
    model = pu.fit(frame, {"name": "label_noise", "trees": 10}, id="id", label="kind")
    found = model.score(spark.createDataFrame(frame).selectExpr("id", "a", "null AS kind")).toPandas().sort_values("id")
    assert (found.suggested_label.to_numpy() == frame.kind.to_numpy()).mean() > 0.9


@pytest.mark.parametrize("dtype", [object, "string"])
def test_ids_and_labels_come_back_in_their_own_type(dtype):
    frame = FRAME.assign(id="k" + FRAME.id.astype(str)).astype({"id": dtype, "kind": dtype})
    found = pu.fit(frame, {"name": "label_noise", "trees": 10}, id="id", label="kind").score(frame)
    assert (found.id.dtype, found.suggested_label.dtype) == (frame.id.dtype, frame.kind.dtype)
