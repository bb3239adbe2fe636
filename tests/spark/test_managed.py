"""Outputs on a platform that changes its Delta tables, and names that could mean a schema or a folder."""

import os
import sys
from contextlib import contextmanager

import pandas as pd
import pytest
from pyspark.sql import functions as F

import pu_spark as pu
from pu_spark.engines import choice
from pu_spark.engines.spark import places
from pu_spark.engines.spark.delta_store import SparkStore
from pu_spark.engines.spark.engine import SparkEngine
from pu_spark.engines.spark.versions import IS_SPARK_3
from pu_spark.store.delta_store import View
from pu_spark.store.outputs import on_date
from pu_spark.store.publication import Publication
from tests.job.conftest import FIRST, FRAME, SECOND, Job
from tests.test_cli import exit_code

pytestmark = pytest.mark.spark


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def configured(spark, settings):
    for key, value in settings.items():
        spark.conf.set(key, value)
    try:
        yield
    finally:
        for key in settings:
            spark.conf.unset(key)


def table(name):
    return f"delta.`{os.path.abspath('out')}/{name}`"


def queried(statement):
    assert exit_code("query", "job.yaml", statement, "--out", "found.parquet") == 0
    return pd.read_parquet("found.parquet")


@pytest.mark.slow
def test_every_command_works_after_a_platform_turns_on_its_features(spark, monkeypatch):
    job = Job("local")
    job.run(FRAME)
    for name, feature in [("scores", "TypeWidening"), ("metrics", "DeletionVectors"), ("audits", "RowTracking")]:
        spark.sql(f"ALTER TABLE {table(name)} SET TBLPROPERTIES ('delta.enable{feature}' = true)")
    spark.sql(f"DELETE FROM {table('metrics')} WHERE metric = 'auc'")
    spark.sql(f"CREATE TABLE {table('clustered')} USING delta CLUSTER BY (run_date) AS SELECT * FROM {table('runs')}")
    os.rename("out/runs", "old_runs")
    os.rename("out/clustered", "out/runs")
    spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()

    with pytest.raises(pu.InputError, match=r"takes Spark, because .*scores uses Delta's 'typeWidening"):
        job.run(date=SECOND)
    monkeypatch.setattr(choice, "_has_session", lambda: False)
    job = Job("auto")
    metrics = queried("SELECT metric FROM latest_metrics").metric.tolist()
    assert metrics
    assert "auc" not in metrics
    with configured(spark, {"spark.databricks.delta.properties.defaults.enableRowTracking": "true"}):
        result = job.run(date=SECOND)
        job.answer(queried("SELECT id FROM latest_review_queue").id)
    assert result.engine == "spark"
    assert result.report.exists()
    assert exit_code("prune", "job.yaml", "--keep-days", "1") == 0

    expected = pu.fit(FRAME, job.keys["method"], id="id", label="s").score(FRAME)
    found = queried("SELECT * FROM scores ORDER BY id")
    assert set(found.run_date) == {SECOND}
    assert found.score.tolist() == pytest.approx(expected.score.tolist(), abs=1e-9)
    assert len(queried("SELECT * FROM verdicts")) > 100


@pytest.mark.slow
def test_a_write_knows_its_own_version_under_auto_compaction(spark):
    spark.sql("CREATE SCHEMA compacted")
    store = SparkStore(spark, "compacted")
    publication = Publication(store, FIRST, "run")
    settings = {
        f"spark.databricks.delta.autoCompact.{key}": value for key, value in [("enabled", "true"), ("minNumFiles", "2")]
    }
    with configured(spark, settings):
        for metric in "ab":
            publication.write("metrics", [{"metric": metric}])
    history = spark.sql("DESCRIBE HISTORY compacted.metrics").select("version", "operation").collect()
    assert [tuple(row) for row in history[:2]] == [(2, "OPTIMIZE"), (1, "WRITE")]
    assert publication.versions == {"metrics": 1}
    assert sorted(store.read(View("metrics", on_date(FIRST), 1))["metric"].to_pylist()) == ["a", "b"]


def test_a_schemas_name_never_becomes_a_folder(spark):
    engine = SparkEngine(spark)
    with pytest.raises(pu.InputError, match=r"no schema 'risk-prod\.fraud'"):
        engine.delta_store("risk-prod.fraud")
    spark.sql("CREATE SCHEMA named")
    os.mkdir("named")
    assert engine.delta_store("named").address("runs") == "named.runs"
    assert engine.delta_store("spark_catalog.named").folder is None
    assert engine.delta_store("./named").folder == os.path.abspath("named")
    os.makedirs("named/runs/_delta_log")
    with pytest.raises(pu.InputError, match="both a schema in the catalog and a folder"):
        engine.delta_store("named")


def test_an_input_that_is_both_a_table_and_a_path_is_refused(spark):
    spark.range(3).createOrReplaceTempView("twofold")
    FRAME.to_parquet("twofold")
    with pytest.raises(pu.InputError, match="both a table in the catalog and a path"):
        Job("spark").run(input="twofold")


@pytest.mark.slow
@pytest.mark.skipif(IS_SPARK_3, reason="Collations came with Spark 4")
def test_ids_that_differ_in_case_stay_apart_under_a_collation(spark):
    frame = FRAME.assign(id=[f"{'aA'[number % 2]}{number // 2}" for number in FRAME.id])
    rows = spark.createDataFrame(frame).withColumn("id", F.expr("id COLLATE UTF8_LCASE"))
    rows.createOrReplaceTempView("collated")
    job = Job("spark")
    job.run(input="collated")
    job.assert_scores_of(frame)


@pytest.mark.skipif(sys.platform != "linux", reason="Needs /proc")
@pytest.mark.parametrize("keys", [{"input": "/proc/self/cwd/in.parquet"}, {"output": "/proc/self/cwd/out"}], ids=str)
def test_a_path_that_executors_do_not_share_is_refused(spark, monkeypatch, keys):
    """Each process has its own /proc/self/cwd, as each node has its own disk."""
    monkeypatch.setattr(places, "shares_disk", lambda spark: False)
    with pytest.raises(pu.InputError, match=r"/proc/self/cwd/\S+ is on the driver's disk"):
        Job("spark").run(FRAME, **keys)
    assert sorted(os.listdir()) == ["in.parquet", "job.yaml"]
