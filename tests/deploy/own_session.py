"""A caller with a session of its own: python own_session.py ADDRESS CONFIG

Fits, scores and runs the job, then checks that the session is as it was. It is a script because a process cannot
hold both a classic session and one of Spark Connect.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import yaml
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

import pu_spark as pu
from pu_spark.engines.spark.versions import delta_package, to_arrow

DELTA = {
    "spark.jars.packages": delta_package(),
    "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
    "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    "spark.databricks.delta.snapshotPartitions": "2",
    "spark.ui.enabled": "false",
}
SET_BY_DELTA = ("spark.databricks.delta.lastCommitVersionInSession", "spark.sql.parquet.fieldId.")


def settings(spark):
    return {key: value for key, value in spark.sql("SET").collect() if not key.startswith(SET_BY_DELTA)}


def forbid_what_serverless_does(spark):
    """Serverless Spark keeps no cache, and shows few settings: not even a default comes back for the rest."""

    get = type(spark.conf).get

    def refuse(*_):
        raise AnalysisException("Not available on serverless compute")

    def get_for_pyspark_alone(*arguments):
        is_ours = sys._getframe(1).f_globals["__name__"].startswith("pu_spark")
        return (refuse if is_ours else get)(*arguments)

    type(spark.conf).get = get_for_pyspark_alone
    type(spark.range(1)).persist = refuse


def main(address, config):
    builder = SparkSession.Builder()
    builder = builder.remote(address) if address.startswith("sc:") else builder.master(address).config(map=DELTA)
    spark = builder.config("spark.sql.shuffle.partitions", "3").getOrCreate()
    keys = yaml.safe_load(config.read_text())
    frame = spark.read.parquet(keys["input"])
    before = settings(spark)

    model = pu.fit(frame, **{key: keys[key] for key in keys.keys() - {"input", "output", "spark"}})
    to_arrow(model.score(frame)).to_pandas().to_parquet(config.with_name("scored.parquet"))
    if address.startswith("sc:"):
        forbid_what_serverless_does(spark)
    # A session is active only in the thread that made it.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(pu.run, config, "2027-01-01").result()

    assert settings(spark) == before, settings(spark).items() ^ before.items()
    assert SparkSession.getActiveSession() is spark
    assert spark.range(3).count() == 3
    spark.stop()


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
