"""An Airflow DAG to copy and edit. It needs pu_spark_dag.py beside it, and a Spark connection named `pu_spark`."""

import os

from pu_spark_dag import nightly_dag

dag = nightly_dag(
    "pu_spark_nightly",
    home=os.environ.get("PU_SPARK_HOME", "/opt/pu_spark"),
    config=os.environ.get("PU_SPARK_CONFIG", "job.yaml"),
    timezone=os.environ.get("PU_SPARK_TIMEZONE", "UTC"),
    cron="0 2 * * *",
)
