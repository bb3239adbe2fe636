"""Entity and link context on Spark, against the local engine."""

import pandas as pd
import pytest

import pu_spark as pu
from pu_spark.core.errors import InputError
from pu_spark.job import context
from tests.context.linked_tables import KEYS, QUICK, context_of, rings
from tests.stored import read

pytestmark = pytest.mark.spark

FRAME, LINKS, _ = rings(1500)


def test_any_partitioning_gives_the_local_context(spark, monkeypatch):
    frame = FRAME.assign(card=FRAME.card.map(lambda value: b"\xff" + value.to_bytes(2)), age=FRAME.age / 2)
    keys = {"entities": ["card", "device", "age"], "group": "card"}
    expected, _ = context_of(frame, LINKS, **keys)
    monkeypatch.setattr(context, "BLOCK_BYTES", 400_000)
    monkeypatch.setattr(context, "BLOCK_LINKS", 2000)
    rows = spark.createDataFrame(frame.replace({float("nan"): None})).repartition(3)
    found, _ = context_of(rows, spark.createDataFrame(LINKS).repartition(2), **keys)
    pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_a_job_gives_the_local_scores_and_reasons(spark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(context, "BLOCK_BYTES", 300_000)
    FRAME.to_parquet("in.parquet")
    LINKS.to_csv("links.csv", index=False)
    method = QUICK | {"threshold": {"budget": 50}}
    job = KEYS | {"input": "in.parquet", "links": "links.csv", "method": method, "sample_rows": 1000}
    for engine in ("local", "spark"):
        pu.run(job | {"engine": engine, "output": f"./{engine}"}, "2027-01-01")
    local, on_spark = (read(f"{engine}/scores").sort_values("id", ignore_index=True) for engine in ("local", "spark"))
    pd.testing.assert_frame_equal(on_spark.drop(columns="run_id"), local.drop(columns="run_id"), rtol=0, atol=1e-9)
    local, on_spark = (read(f"{engine}/review_queue").sort_values("rank") for engine in ("local", "spark"))
    assert [own[0]["value"] for own in on_spark.reasons[:20]] == [own[0]["value"] for own in local.reasons[:20]]


def test_a_model_scores_a_spark_frame_in_its_context_and_refuses_a_stream(spark):
    model = pu.fit(FRAME, QUICK, **KEYS)
    rows = spark.createDataFrame(FRAME.replace({float("nan"): None}))
    found = model.score(rows.where("id < 30").drop("known"), context=rows).toPandas().sort_values("id")
    assert found.score.tolist() == pytest.approx(model.score(FRAME).score[:30].tolist(), abs=1e-9)
    with pytest.raises(InputError, match="cannot score a stream"):
        model.score(spark.readStream.format("rate").load())
    with pytest.raises(InputError, match="must be one too"):
        model.score(rows, context=FRAME)
