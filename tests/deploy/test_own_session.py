"""`fit`, `score` and `run` on a caller's session, over Spark Connect and on a classic one."""

import sys

import pandas as pd
import pytest

from tests.deploy.job import ROOT, read
from tests.deploy.own_session import DELTA
from tests.deploy.processes import LOOPBACK, free_ports, run, server

pytestmark = pytest.mark.deploy


@pytest.fixture
def connect(tmp_path, environment):
    (port,) = free_ports(1)
    settings = DELTA | {"spark.connect.grpc.binding.address": LOOPBACK, "spark.connect.grpc.binding.port": port}
    command = [ROOT / "deploy/spark-submit", "--master", "local[2]"]
    command += [f"--conf={key}={value}" for key, value in settings.items()]
    command += ["--class", "org.apache.spark.sql.connect.service.SparkConnectServer", "spark-internal"]
    with server(command, tmp_path / "connect.log", "Spark Connect server started", env=environment):
        yield f"sc://{LOOPBACK}:{port}"


def assert_same_scores_and_session_left_alone(address, job, environment):
    folder = job.config.parent
    job.write_config(spark={"spark.sql.shuffle.partitions": 7})
    command = [sys.executable, ROOT / "tests/deploy/own_session.py", address, job.config]
    assert "`spark` settings are not applied" in run(command, env=environment, cwd=folder)
    job.assert_scores_match_pandas(pd.read_parquet(folder / "scored.parquet"))
    job.assert_scores_match_pandas(read(job.output / "scores"))


def test_a_classic_session(job, environment):
    assert_same_scores_and_session_left_alone("local[2]", job, environment | {"PYSPARK_PYTHON": sys.executable})


def test_a_connect_session(connect, job, environment, tmp_path):
    without_java = environment | {"JAVA_HOME": str(tmp_path)}
    job.keys["entities"] = ["device_id"]
    assert_same_scores_and_session_left_alone(connect, job, without_java)

    check = [sys.executable, ROOT / "jobs/check_run.py", job.config, "--since", "2020-01-01T00:00Z", "--date"]
    remote = without_java | {"SPARK_REMOTE": connect}
    assert "succeeded" in run([*check, "2027-01-01"], env=remote)
    assert "No run of 2027-01-02" in run([*check, "2027-01-02"], 1, env=remote)

    # Under /proc/self, the server's working directory is not the client's, as if they were two machines.
    (tmp_path / "client").mkdir()
    query = [f"{environment['PU_SPARK_VENV']}/bin/pu-spark", "query", job.config, "--set", "output=/proc/self/cwd/out"]
    assert "3000" in run([*query, "SELECT count(*) FROM latest_scores"], env=remote, cwd=tmp_path / "client").replace(
        ",", ""
    )
