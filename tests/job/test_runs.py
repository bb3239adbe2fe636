"""Whole runs into real Delta tables."""

import json
import os
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from deltalake import DeltaTable, write_deltalake

import pu_spark as pu
from pu_spark.store.publication import Publication
from tests.conftest import always_on_both
from tests.job.conftest import FIRST, SECOND
from tests.tables import blobs

FRAME = blobs(800)[0].assign(id=lambda frame: frame.id + 2**60)


@always_on_both
def test_a_run_writes_what_the_api_computes_and_records_itself(job, engine):
    write_deltalake("delta", FRAME.head(5))
    write_deltalake("delta", FRAME, mode="overwrite")
    result = job.run(input="delta", spark={"spark.driver.extraJavaOptions": "-Dhttps.proxyPassword=hunter2"})

    model = pu.fit(FRAME, job.keys["method"], id="id", label="s")
    scores, expected = job.rows("scores").sort_values("id", ignore_index=True), model.score(FRAME)
    assert list(scores) == [*expected, "run_date", "run_id"]
    pd.testing.assert_frame_equal(scores[expected.columns], expected, rtol=0, atol=1e-9)
    assert set(zip(scores.run_date, scores.run_id, strict=True)) == {(FIRST, result.run_id)}
    pd.testing.assert_frame_equal(job.rows("metrics")[model.metrics.columns], model.metrics)

    (run,) = job.rows("runs").itertuples()
    assert (run.status, run.method, run.input_version) == ("succeeded", "pu_bagging", 1)
    assert run.model_run_id == result.run_id
    assert result.engine == json.loads(run.profile)["engine"] == engine
    assert dict(run.row_counts)["labeled"] == FRAME.s.sum()
    assert json.loads(run.config)["method"]["trees"] == 20
    assert "hunter2" not in run.config
    for table in result.tables:
        assert all(field.metadata["comment"] for field in DeltaTable(f"out/{table}").schema().fields)


def test_reruns_and_stored_models_replace_their_own_date_only(job):
    first = job.run(FRAME)
    job.run(date=SECOND, seed=5)
    rescored = job.run(date=SECOND, seed=9, model=first.run_id)

    assert "keeps its own 'seed'" in rescored.warnings[0]
    scores = job.rows("scores")
    sizes = scores.groupby(["run_date", "run_id"]).size().to_dict()
    assert sizes == {(FIRST, first.run_id): 800, (SECOND, rescored.run_id): 800}
    by_date = scores.pivot(index="id", columns="run_date", values="score")
    assert by_date[FIRST].equals(by_date[SECOND])
    assert set(job.rows("metrics").run_id) == {first.run_id, rescored.run_id}
    assert len(job.rows("models")) == 2
    runs = job.rows("runs").set_index("run_id")
    assert len(runs) == 3
    tables = ["scores", "audits", "review_queue", "metrics"]
    assert dict(runs.table_versions[rescored.run_id]) == dict.fromkeys(tables, 2)

    with pytest.raises(pu.InputError, match=f"no model of run.*{first.run_id}"):
        job.run(date=SECOND, model=first.run_id[:-1])
    with pytest.raises(pu.InputError, match="fitted with the id 'id'"):
        job.run(date=SECOND, model="latest", id=["id", "a"])


def test_a_stored_models_report_counts_the_cases_that_it_learned_from(job):
    job.run(FRAME)
    result = job.run(FRAME.assign(id=FRAME.id + 800, s=0), SECOND, model="latest")
    assert f"likeness to {FRAME.s.sum()} known cases that a stored model" in result.report.read_text()


def test_a_failure_is_recorded(job, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(Publication, "replace", fail)
    with pytest.raises(OSError, match="No space"):
        job.run(FRAME)
    assert job.rows("runs")[["status", "error"]].values.tolist() == [["failed", "No space left on device"]]


def test_a_newer_profile_asks_for_an_upgrade(job):
    job.run(FRAME)
    DeltaTable("out/runs").update(new_values={"profile": '{"format": 99}'})
    with pytest.raises(pu.InputError, match="Upgrade pu_spark"):
        job.run(date=SECOND)


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        (lambda frame: frame.head(0), {}, "has no rows"),
        (lambda frame: frame.assign(s=0), {}, "has 0 known positives"),
        (lambda frame: frame.assign(s=True), {}, "Every row"),
        (lambda frame: frame.assign(id=frame.id.astype("Int64").mask(frame.index < 2)), {}, "null.* in 2 rows"),
        (lambda frame: frame.assign(id=frame.id * 1.0), {}, "too large to be exact.* in 800 rows"),
        (lambda frame: pd.concat([frame, frame.head(1)]), {}, f"not unique.*'{2**60}'"),
        (lambda frame: frame.assign(s=frame.s.map({0: "no", 1: "maybe"})), {}, "holds 'maybe'"),
        (lambda frame: frame.rename(columns={"id": "Rank"}), {"id": "rank"}, "name of an output column"),
        (lambda frame: frame, {"label": "ss"}, "Column 'ss' is not in .*in.parquet. Did you mean 's'"),
        (lambda frame: frame, {"input": "no/such.parquet"}, "There is nothing at"),
        (lambda frame: frame, {"input": "nosuch"}, "neither a table|There is nothing at"),
    ],
)
def test_a_refusal_writes_nothing(job, change, keys, message):
    with pytest.raises(pu.InputError, match=message):
        job.run(change(FRAME), **keys)
    assert sorted(os.listdir()) == ["in.parquet", "job.yaml"]


@pytest.mark.spark
@pytest.mark.parametrize(
    ("where", "message"), [("nope > 1", "`where`.*nope"), ("t = 5", "`where` fails.*'x'"), ("a >", "`where`.*Syntax")]
)
def test_a_bad_where_is_blamed(spark_job, where, message):
    with pytest.raises(pu.InputError, match=message):
        spark_job.run(FRAME.assign(t="x"), where=where)


@pytest.mark.spark
def test_where_picks_a_night_and_another_thread_borrows_the_session(spark, spark_job):
    frame = pd.concat([FRAME.assign(day=FIRST), FRAME.assign(day=SECOND, a=0.0)])
    keys = {"where": "day = :run_date AND length(':run_date') = 9", "exclude": "day"}
    with ThreadPoolExecutor(1) as pool:
        pool.submit(lambda: spark_job.run(frame, **keys)).result()
    assert not spark.sparkContext._jsc.sc().isStopped()
    spark_job.assert_scores_of(FRAME)
    with pytest.raises(pu.InputError, match="another job: tonight's where is 'day = :run_date AND b > 0'"):
        spark_job.run(where="day = :run_date AND b > 0", exclude="day")


@pytest.mark.spark
@pytest.mark.slow
def test_catalog_tables_a_list_of_positives_and_an_awkward_id(spark, spark_job):
    spark.sql("CREATE SCHEMA fraud")
    rows = spark.createDataFrame(FRAME).withColumnRenamed("id", "账户 id")
    rows.drop("s").write.format("delta").option("delta.columnMapping.mode", "name").saveAsTable("fraud.accounts")
    rows.where("s = 1").select("账户 id").union(spark.range(2)).toDF("any").write.saveAsTable("fraud.confirmed")
    keys = {
        "input": "fraud.accounts",
        "id": "账户 ID",
        "label": None,
        "positives": "fraud.confirmed",
        "output": "fraud",
    }
    for date in (FIRST, SECOND):
        result = spark_job.run(date=date, **keys)
    assert result.warnings == ["2 listed positives are not in fraud.accounts, such as '0', '1'."]
    labeled = spark.sql("SELECT `账户 id` FROM fraud.scores WHERE is_labeled").collect()
    assert sorted(row[0] for row in labeled) == sorted(2 * FRAME.id[FRAME.s == 1].tolist())
