"""Spark must give what pandas gives."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from chispa import assert_df_equality
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as F

import pu_spark as pu
from pu_spark.engines.spark.columns import frame_of
from pu_spark.engines.spark.versions import to_arrow
from pu_spark.methods import METHODS
from tests.tables import blobs, quick, raw_table, source

pytestmark = pytest.mark.spark
KEYS = {"id": "id", "label": "s", "text": "note", "sample_rows": 800}


def on_spark(spark, frame):
    return frame_of(spark, pa.Table.from_pandas(frame, preserve_index=False))


def assert_same(spark_result, pandas_result):
    found = to_arrow(spark_result).to_pandas().sort_values("id", ignore_index=True)
    assert found.id.tolist() == pandas_result.id.tolist()
    pd.testing.assert_frame_equal(found, pandas_result, rtol=0, atol=1e-9)


@pytest.fixture(scope="module")
def raw(spark, tmp_path_factory):
    frame, path = raw_table(), tmp_path_factory.mktemp("raw") / "raw.parquet"
    frame.to_parquet(path)
    return frame, spark.read.parquet(str(path))


@pytest.mark.parametrize(
    "layout",
    [
        lambda frame: frame.coalesce(1),
        lambda frame: frame.repartition(3),
        lambda frame: frame.repartition(17).sortWithinPartitions(F.hash("id")),
        lambda frame: frame.repartition(4, F.when(F.col("s") == 0, F.col("id"))),
    ],
    ids=["1 partition", "3 partitions", "17 shuffled", "positives together"],
)
def test_scores_do_not_depend_on_the_engine_or_the_partitions(raw, layout):
    frame, laid_out = raw[0], layout(raw[1])
    ours, theirs = (pu.fit(each, quick("pu_bagging"), **KEYS) for each in (laid_out, frame))
    assert_same(ours.score(laid_out), theirs.score(frame))
    pd.testing.assert_frame_equal(ours.metrics, theirs.metrics)


# One method for each way of using an engine. `make spark-test` runs the others.
_QUICK = ["pu_bagging", "one_dnf", "spy", "label_noise"]
_OTHERS = [*sorted(METHODS.keys() - _QUICK), {"learner": "LinearSVC", "trees": 5}]


@pytest.mark.parametrize(
    "method", [*_QUICK, *(pytest.param(each, marks=pytest.mark.slow) for each in _OTHERS)], ids=str
)
def test_every_method_agrees(raw, method):
    method = quick(method) if isinstance(method, str) else method
    keys = KEYS | {"features": ["a.b", "with `tick`", "colour"], "group": "shop"}
    assert_same(pu.fit(raw[1], method, **keys).score(raw[1]), pu.fit(raw[0], method, **keys).score(raw[0]))


@pytest.mark.parametrize("types", [["float32"], ["float32", "float64", "Int64", "boolean"]], ids=["floats", "mixed"])
@pytest.mark.parametrize("method", ["pu_bagging", "one_dnf"])
def test_many_numbers_among_other_columns_keep_their_places(spark, types, method):
    frame, random = blobs(600)[0][["id", "s"]], np.random.default_rng(0)
    for at in range(40):
        values = pd.Series(random.normal(frame.s * (at % 3) / 3)).mask(random.random(600) < 0.1)
        type_ = "string" if at % 9 == 4 else types[at % len(types)]
        whole = values.round().clip(0, 1 if type_ == "boolean" else 9)
        frame[f"x{at:02}"] = (values if "float" in type_ else whole).astype(type_)
    frame["pair"] = frame.id // 2
    keys, rows = {"id": "id", "label": "s", "group": "pair"}, on_spark(spark, frame)
    ours, theirs = (pu.fit(each, quick(method), **keys) for each in (rows, frame))
    assert_same(ours.score(rows), theirs.score(frame))
    assert_same(ours.score(rows.withColumn("x01", F.lit(None))), theirs.score(frame.assign(x01=np.nan)))
    assert ours.score(rows.limit(0)).count() == 0


def test_a_worker_never_scores_with_the_model_of_an_earlier_task(spark):
    frame, _ = blobs(400)
    models = [pu.fit(frame, quick("pu_bagging"), id="id", label="s", seed=seed) for seed in (1, 2)]
    for model in models * 2:
        assert_same(model.score(on_spark(spark, frame)), model.score(frame))


def test_ids_of_every_type_hash_alike(spark):
    frame = pd.DataFrame(
        {
            "text": ["007", "é中"],
            "long": [-(2**63), 2**53 + 1],
            "whole": [-0.0, 1e15],
            "decimal": [Decimal("1.50"), Decimal("-20.00")],
            "day": [datetime.date(2027, 1, 2), datetime.date.max],
            "at": pd.to_datetime(["2026-11-01 05:30", "2026-11-01 06:30"], utc=True).as_unit("us"),
            "flag": [True, False],
            "bytes": [b"\xff\0", b""],
        }
    )
    keys = {"id": list(frame.columns), "seed": -3}
    frame = frame.assign(s=0, x=1.0)
    found, expected = (source(each, **keys).sample().keys for each in (on_spark(spark, frame), frame))
    assert found.tolist() == expected.tolist()


def test_ml_vectors_and_times_without_a_zone(spark):
    frame, _ = blobs(300)
    vectors = [
        None if n == 3 else Vectors.sparse(3, {0: a}) if n % 2 else Vectors.dense(a, 1, 0)
        for n, a in enumerate(frame.a)
    ]
    times = [datetime.datetime(9999, 12, 31, n % 24) for n in range(300)]
    frame = frame[["id", "s"]].assign(v=pd.Series(vectors, dtype=object), t=pd.Series(times, dtype=object))
    rows = spark.createDataFrame(frame[["id", "s", "v"]].astype(object).values.tolist(), ["id", "s", "v"])
    rows = rows.withColumn("t", F.expr("make_timestamp_ntz(9999, 12, 31, cast(id % 24 as int), 0, 0)"))
    method = quick("pu_bagging")
    assert_same(
        pu.fit(rows, method, id="id", label="s").score(rows), pu.fit(frame, method, id="id", label="s").score(frame)
    )


def test_a_model_fitted_on_pandas_scores_spark_with_its_list_of_positives(spark):
    frame, _ = blobs(400)
    positives = [f"{number:05}" for number in frame.id[frame.s == 1]]
    model = pu.fit(frame.drop(columns="s"), quick("pu_bagging"), id="id", positives=positives)
    expected = on_spark(spark, frame).select("id", (F.col("s") == 1).alias("is_labeled"))
    found = model.score(on_spark(spark, frame)).select("id", "is_labeled")
    assert_df_equality(found, expected, ignore_nullable=True, ignore_metadata=True, ignore_row_order=True)


def test_a_row_with_no_vote_is_null_not_nan(spark):
    frame, _ = blobs(400)
    scores = pu.fit(frame, pu.PUBagging(trees=2), id="id", label="s").score(on_spark(spark, frame))
    assert {row.score for row in scores.where("votes = 0").collect()} == {None}


def test_totals_cover_every_row_once(raw):
    table = source(raw[1].repartition(5), **KEYS)
    assert table.total(lambda batch: batch.labels, 2).tolist() == np.bincount(raw[0].s).tolist()


def test_a_repeated_id_is_found_in_a_table_too_large_to_collect(spark, monkeypatch):
    for limit in ("_KEYS_ON_DRIVER", "_KEYS_A_BUCKET"):
        monkeypatch.setattr(f"pu_spark.engines.spark.table.{limit}", 300)
    frame = (
        spark.range(1000, numPartitions=3).union(spark.range(500, 502)).selectExpr("id", "id < 50 AS s", "id % 7 AS x")
    )
    with pytest.raises(pu.InputError, match="'500', '501' repeat"):
        pu.fit(frame, id="id", label="s")


def test_a_loops_rounds_cost_no_spark_jobs(spark):
    frame, tracker = on_spark(spark, blobs(600, shift=1)[0]), spark.sparkContext.statusTracker()
    jobs, rounds = [], []
    for limit in (1, 10):
        spark.sparkContext.setJobGroup(f"limit {limit}", "")
        rounds.append(
            pu.fit(frame, pu.SpyST(max_rounds=limit), id="id", label="s").metrics.set_index("metric").value["rounds"]
        )
        jobs.append(len(tracker.getJobIdsForGroup(f"limit {limit}")))
    assert rounds == [1, 10]
    assert 0 < jobs[0] == jobs[1]


def test_case_control_and_simulated_labels_agree(spark):
    frame = blobs(900, labelled=1)[0]
    hidden = [
        pu.hide_positives(each, mechanism="sar", by="c", id="id", label="s") for each in (on_spark(spark, frame), frame)
    ]
    assert_same(*hidden)
    cases, population = (
        hidden[1].query("s == 1").drop(columns="s"),
        hidden[1].query("s == 0 or id < 100").drop(columns="s"),
    )
    ours = pu.fit(
        on_spark(spark, population), "basic_pu", id="id", positives=on_spark(spark, cases), unlabeled_prior=0.2
    )
    theirs = pu.fit(hidden[1], "basic_pu", id="id", label="s", unlabeled_prior=0.2)
    assert_same(ours.score(on_spark(spark, frame)), theirs.score(hidden[1]))


def test_a_csv_of_whole_rows_lists_ids_of_any_type(spark, tmp_path):
    frame = blobs(200)[0]
    frame = frame.assign(
        id=[Decimal(f"{n // 2}.00") for n in frame.id], at=pd.to_datetime(frame.id % 2, unit="h").dt.as_unit("us")
    )
    frame.to_parquet(tmp_path / "table.parquet")
    frame[frame.s == 1].to_csv(tmp_path / "list.csv", index=False)
    for each in (frame, spark.read.parquet(str(tmp_path / "table.parquet"))):
        model = pu.fit(each, quick("pu_bagging"), id=["id", "at"], exclude="s", positives=tmp_path / "list.csv")
        assert model.score(frame).is_labeled.tolist() == frame.s.tolist()
