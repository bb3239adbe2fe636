"""Whole runs into real Delta tables, read back with the independent `deltalake` package."""

import datetime
import json
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest
from deltalake import DeltaTable, write_deltalake
from pu_spark.store.inputs import first_line
from pyspark.errors import PythonException

import pu_spark as pu
from pu_spark.store.publication import Publication
from tests import stored
from tests.tables import blobs

pytestmark = pytest.mark.spark
FRAME = blobs(800)[0].assign(id=lambda frame: frame.id + 2**60)
FIRST, SECOND = datetime.date(2027, 1, 1), datetime.date(2027, 1, 2)


def read(config, table):
    return stored.read(f"{config['output']}/{table}")


@pytest.fixture
def config(spark, tmp_path):
    FRAME.to_parquet(tmp_path / "in.parquet")
    return {
        "input": str(tmp_path / "in.parquet"),
        "id": "id",
        "label": "s",
        "output": str(tmp_path / "o ut"),
        "method": {"trees": 20},
    }


def test_a_run_writes_what_pandas_computes_and_records_itself(config, tmp_path):
    write_deltalake(tmp_path / "delta", FRAME.head(5))
    write_deltalake(
        tmp_path / "delta",
        pd.concat([FRAME.assign(day=FIRST), FRAME.assign(day=SECOND)]),
        mode="overwrite",
        schema_mode="overwrite",
    )
    config |= {
        "input": str(tmp_path / "delta"),
        "where": "day = :run_date AND length(':run_date') = 9",
        "exclude": "day",
    }
    result = pu.run(
        config | {"spark": {"spark.driver.extraJavaOptions": "-Dhttps.proxyPassword=hunter2"}}, "2027-01-01"
    )

    model = pu.fit(FRAME, config["method"], id="id", label="s")
    scores, expected = read(config, "scores").sort_values("id", ignore_index=True), model.score(FRAME)
    pd.testing.assert_frame_equal(scores[expected.columns], expected, rtol=0, atol=1e-9)
    assert set(zip(scores.run_date, scores.run_id, strict=True)) == {(FIRST, result.run_id)}
    pd.testing.assert_frame_equal(read(config, "metrics")[model.metrics.columns][: len(model.metrics)], model.metrics)

    (run,) = read(config, "runs").itertuples()
    assert (run.status, run.method, run.input_version, run.model_run_id) == (
        "succeeded",
        "pu_bagging",
        1,
        result.run_id,
    )
    assert dict(run.row_counts)["labeled"] == FRAME.s.sum()
    assert json.loads(run.config)["method"]["trees"] == 20
    assert "hunter2" not in run.config
    for table in result.tables:
        assert all(field.metadata["comment"] for field in DeltaTable(f"{config['output']}/{table}").schema().fields)


def test_reruns_and_stored_models_replace_their_own_date_only(config):
    first = pu.run(config, FIRST)
    pu.run(config | {"seed": 5}, SECOND)
    rescored = pu.run(config | {"seed": 9}, SECOND, model=first.run_id)

    assert "keeps its own 'seed'" in rescored.warnings[0]
    scores = read(config, "scores")
    assert scores.groupby(["run_date", "run_id"]).size().to_dict() == {
        (FIRST, first.run_id): 800,
        (SECOND, rescored.run_id): 800,
    }
    by_date = scores.pivot(index="id", columns="run_date", values="score")
    assert by_date[FIRST].equals(by_date[SECOND])
    assert set(read(config, "metrics").run_id) == {first.run_id, rescored.run_id}
    assert len(read(config, "models")) == 2
    runs = read(config, "runs").set_index("run_id")
    assert len(runs) == 3
    assert dict(runs.table_versions[rescored.run_id]) == dict.fromkeys(
        ["scores", "audits", "review_queue", "metrics"], 2
    )

    with pytest.raises(pu.InputError, match=f"no model of run.*{first.run_id}"):
        pu.run(config, SECOND, model=first.run_id[:-1])
    with pytest.raises(pu.InputError, match="fitted with the id 'id'"):
        pu.run(config | {"id": ["id", "a"]}, SECOND, model="latest")
    other = config | {"input": config["input"] + ".copy.parquet"}
    FRAME.to_parquet(other["input"])
    with pytest.raises(pu.InputError, match="--replace"):
        pu.run(other, FIRST)
    FRAME.astype({"id": str}).to_parquet(other["input"])
    with pytest.raises(pu.InputError, match="has the id columns"):
        pu.run(other, FIRST, replace=True)


def test_a_failure_is_recorded(config, monkeypatch):
    def fail(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(Publication, "replace", fail)
    with pytest.raises(OSError, match="No space"):
        pu.run(config, FIRST)
    assert read(config, "runs")[["status", "error"]].values.tolist() == [["failed", "No space left on device"]]


def test_catalog_tables_a_list_of_positives_and_an_awkward_id(spark, config):
    spark.sql("CREATE SCHEMA fraud")
    rows = spark.read.parquet(config["input"]).withColumnRenamed("id", "账户 id")
    rows.drop("s").write.format("delta").option("delta.columnMapping.mode", "name").saveAsTable("fraud.accounts")
    rows.where("s = 1").select("账户 id").union(spark.range(2)).toDF("any").write.saveAsTable("fraud.confirmed")
    config = {
        "input": "fraud.accounts",
        "id": "账户 ID",
        "positives": "fraud.confirmed",
        "output": "fraud",
        "method": {"trees": 10},
    }
    for date in (FIRST, SECOND):
        result = pu.run(config, date)
    assert result.warnings == ["2 listed positives are not in fraud.accounts, such as '0', '1'."]
    labeled = spark.sql("SELECT `账户 id` FROM fraud.scores WHERE is_labeled").collect()
    assert sorted(row[0] for row in labeled) == sorted(2 * FRAME.id[FRAME.s == 1].tolist())


@pytest.mark.parametrize(
    ("change", "keys", "message"),
    [
        (lambda frame: frame.head(0), {}, "has no rows"),
        (lambda frame: frame.assign(s=0), {}, "has 0 known positives"),
        (lambda frame: frame.assign(s=True), {}, "Every row"),
        (lambda frame: frame.assign(id=frame.id.astype("Int64").mask(frame.index < 2)), {}, "null.* in 2 rows"),
        (lambda frame: pd.concat([frame, frame.head(1)]), {}, f"not unique.*'{2**60}'"),
        (lambda frame: frame.assign(s=frame.s.map({0: "no", 1: "maybe"})), {}, "holds 'maybe'"),
        (lambda frame: frame, {"label": "ss"}, "Column 'ss' is not in .*in.parquet. Did you mean 's'"),
        (lambda frame: frame, {"where": "nope > 1"}, "`where`.*nope"),
        (lambda frame: frame.assign(t="x"), {"where": "t = 5"}, "`where` fails.*'x'"),
        (lambda frame: frame, {"where": "a >"}, "`where`.*Syntax"),
        (lambda frame: frame, {"input": "no/such.parquet"}, "There is nothing at"),
        (lambda frame: frame, {"input": "nosuch"}, "neither a table"),
    ],
)
def test_a_refusal_writes_nothing(config, tmp_path, change, keys, message):
    change(FRAME).to_parquet(config["input"])
    with pytest.raises(pu.InputError, match=message):
        pu.run(config | keys, FIRST)
    assert [path.name for path in tmp_path.iterdir()] == ["in.parquet"]


def test_timestamps_as_pandas_saves_them(spark, config):
    frame = FRAME.assign(at=pd.date_range("2027-01-01", periods=800, freq="7min").as_unit("ns")[FRAME.a.argsort()])
    frame.to_parquet(config["input"])
    with ThreadPoolExecutor(1) as pool:  # another thread must borrow the session, and leave it running
        pool.submit(pu.run, config | {"where": "date(at) >= :run_date"}, FIRST).result()
    assert not spark.sparkContext._jsc.sc().isStopped()
    expected = pu.fit(frame, config["method"], id="id", label="s").score(frame)
    assert read(config, "scores").sort_values("id").score.tolist() == pytest.approx(expected.score.tolist(), abs=1e-9)


def test_an_error_in_a_worker_keeps_its_cause(spark):
    with pytest.raises(PythonException) as raised:
        spark.range(1).mapInPandas(lambda frames: [1 / 0], "id long").collect()
    assert first_line(raised.value) == "ZeroDivisionError: division by zero"
