"""The two engines give the same night, and `auto` chooses between them."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import pu_spark as pu
from pu_spark.data.config import load_config
from pu_spark.engines import choice
from pu_spark.engines.local import capacity
from pu_spark.job.night import choose_engine
from tests.job.conftest import FIRST, FRAME, SECOND, Job
from tests.tables import raw_table


def night(job, date, tables):
    found = {}
    for table in tables:
        rows = job.rows(table, date).drop(columns="run_id")
        found[table] = rows.sort_values(rows.columns[0], ignore_index=True)
    if "review_queue" in found:
        reasons = found["review_queue"].pop("reasons").explode().dropna()
        found["reasons"] = pd.DataFrame(reasons.tolist(), reasons.index)
    return found


def assert_same_nights(ours, theirs):
    for table in ours:
        assert len(ours[table])
        pd.testing.assert_frame_equal(ours[table], theirs[table], rtol=0, atol=1e-9, obj=table)


@pytest.mark.spark
def test_each_engine_continues_the_others_output_with_the_same_results(spark, here, monkeypatch):
    raw_table().to_parquet("in.parquet")
    keys, nights = {"text": "note", "group": "shop", "sample_rows": 800}, []
    for engines in (["local", "spark"], ["spark", "local"]):
        if engines[0] == "spark":  # this time Spark caches and writes the results, as it does on a cluster
            monkeypatch.setattr("pu_spark.engines.spark.engine.can_spool", lambda results, rows: False)
        shutil.rmtree("out", ignore_errors=True)
        first, second = map(Job, engines)
        first.run(**keys)
        ids = first.rows("review_queue").sort_values("rank").id[::3]
        first.answer(ids, np.array(["positive", "negative", "unsure"])[ids % 3])
        second.run(date=SECOND, **keys)
        nights.append([night(first, date, ["scores", "review_queue", "audits", "metrics"]) for date in (FIRST, SECOND)])
    for ours, theirs in zip(*nights, strict=True):
        assert_same_nights(ours, theirs)


@pytest.mark.spark
@pytest.mark.slow
def test_a_filter_gives_the_same_tables(spark, here):
    nights = []
    for job in (Job("local"), Job("spark")):
        job.run(FRAME.assign(s=(FRAME.a > 1) ^ (FRAME.id % 20 == 0)), method={"name": "dps", "trees": 20})
        nights.append(night(job, FIRST, ["label_issues", "metrics", "confidence_histogram"]))
    assert_same_nights(*nights)


@pytest.mark.parametrize(
    ("keys", "environment", "engine"),
    [
        ({}, {}, "local"),
        ({"output": "out", "input": "in.csv"}, {}, "local"),
        ({"output": "out"}, {"SPARK_CONF_DIR": "conf"}, "spark"),
        ({"output": "risk.fraud"}, {}, "spark"),
        ({"output": "s3a://bucket/out"}, {}, "spark"),
        ({"input": "risk.accounts"}, {}, "spark"),
        ({"positives": "risk.cases"}, {}, "spark"),
        ({"where": "a > 0"}, {}, "spark"),
        ({"spark": {"spark.master": "local"}}, {}, "spark"),
        ({"engine": "spark"}, {}, "spark"),
        ({}, {"PYSPARK_GATEWAY_PORT": "1"}, "spark"),
    ],
)
def test_auto_is_local_only_where_nothing_asks_for_spark(here, monkeypatch, keys, environment, engine):
    monkeypatch.setattr(choice, "_has_session", lambda: False)
    monkeypatch.setattr(os, "environ", environment)
    FRAME.to_parquet("in.parquet")
    FRAME.to_csv("in.csv")
    assert choose_engine(load_config(Job("auto").keys | keys)) == engine


def test_size_is_judged_by_the_rows_in_memory_and_not_by_the_file(here, monkeypatch):
    monkeypatch.setattr(capacity, "_memory", lambda: 20 * 10**6)
    FRAME.to_parquet("small.parquet")
    FRAME.assign(note="x" * 10_000).to_parquet("large.parquet")
    assert os.path.getsize("large.parquet") < 2 * os.path.getsize("small.parquet")
    assert capacity.reason_against({"small.parquet": 0}) is None
    assert "memory" in capacity.reason_against({"large.parquet": 0})


@pytest.mark.spark
def test_auto_takes_a_running_session_and_leaves_sparks_own_types_to_it(spark, here):
    FRAME.to_parquet("in.parquet")
    assert choose_engine(load_config(Job("auto").keys)) == "spark"
    spark.sql("SELECT 1 AS id, INTERVAL 1 DAY AS wait").write.parquet(os.path.abspath("intervals"))
    assert "only Spark reads" in capacity.reason_against({"intervals": 0})


def test_the_local_engine_refuses_where(here):
    with pytest.raises(pu.InputError, match="`where` is Spark SQL"):
        Job("local").run(FRAME, where="a > 0")


def test_a_local_night_never_imports_spark(here):
    FRAME.to_parquet("in.parquet")
    code = f"import sys, pu_spark as pu; print(pu.run({Job('auto').keys}).engine, 'pyspark' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["local", "False"]
