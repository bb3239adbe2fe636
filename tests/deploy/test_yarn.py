"""The packed archive on a real YARN, from and to a real HDFS, where the node's Python has no packages."""

import datetime
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pytest

from pu_spark.engines.spark.versions import delta_package
from tests.deploy.job import ROOT, Job
from tests.deploy.mini_cluster import Hadoop
from tests.deploy.processes import SPARK_HOME, run

pytestmark = pytest.mark.deploy


@pytest.fixture(scope="module")
def hadoop(tmp_path_factory, node):
    with Hadoop(tmp_path_factory.mktemp("hadoop"), node).running() as cluster:
        yield cluster


@pytest.fixture(scope="module")
def job(tmp_path_factory, hadoop):
    """Its config names bare paths, which exist only on HDFS."""
    job = Job(tmp_path_factory.mktemp("job"))
    hadoop.shell("-put", job.input, "/pu_accounts")
    job.write_config(input="/pu_accounts", output="results/fraud")
    return job


@pytest.fixture(scope="module")
def edge(environment, hadoop):
    """The environment of the machine that submits. Its spark-defaults.conf names the master."""
    defaults = {"spark.master": "yarn", "spark.yarn.jars": f"local:{SPARK_HOME}/jars/*", "spark.ui.enabled": "false"}
    defaults |= {"spark.yarn.am.waitTime": "600s", "spark.executorEnv.NUMBA_DEBUG_CACHE": 1}
    (hadoop.conf / "spark-defaults.conf").write_text("".join(f"{key} {value}\n" for key, value in defaults.items()))
    return environment | {"HADOOP_CONF_DIR": str(hadoop.conf), "SPARK_CONF_DIR": str(hadoop.conf)}


@pytest.fixture
def submit(archive, edge, job):
    def submit(mode, *arguments, exit_code=0):
        command = [ROOT / "deploy/spark-submit", "--deploy-mode", mode, "--properties-file", ROOT / "conf/cluster.conf"]
        command += ["--packages", delta_package(), "--archives", f"{archive}#environment", "--num-executors", 1]
        if mode == "cluster":
            command += ["--conf", "spark.pyspark.driver.python=./environment/bin/python", "--files", job.config]
        command += [ROOT / "jobs/pu_bagging.py", job.config.name, *arguments]
        return run(command, exit_code, env=edge, cwd=job.config.parent)

    return submit


def assert_latest_scores(job, edge, date):
    """The command finds the output by its bare path too. It asks for no cluster, as it has no archive."""
    command = [f"{edge['PU_SPARK_VENV']}/bin/pu-spark", "query", job.config, "SELECT * FROM latest_scores"]
    run([*command, "--out", "found.parquet", "--set", "spark.master=local[1]"], env=edge, cwd=job.config.parent)
    scores = pd.read_parquet(job.config.with_name("found.parquet"))
    assert set(scores.run_date) == {datetime.date.fromisoformat(date)}
    job.assert_scores_match_pandas(scores)
    assert not job.config.with_name("results").exists()


def kill_a_working_container(hadoop, submitted):
    """Kills the first container whose Python runs a kernel, and gives its name."""
    while not submitted.done():
        for log in hadoop.folder.glob("containers/application_*/container_*/std*"):
            if b"[cache] data loaded" in log.read_bytes():
                name = log.parent.name
                (pid_file,) = hadoop.folder.glob(f"data/nm-local-dir/nmPrivate/*/{name}/{name}.pid")
                os.killpg(int(pid_file.read_text()), signal.SIGKILL)
                return name
        time.sleep(0.1)
    return None


def test_client_mode_survives_a_killed_container(submit, hadoop, job, edge):
    with ThreadPoolExecutor(1) as thread:
        submitted = thread.submit(submit, "client", "--date", "2027-01-01")
        killed = kill_a_working_container(hadoop, submitted)
        submitted.result()
    assert f"Exit code from container {killed} is : 137" in (hadoop.folder / "NodeManager.log").read_text()
    assert_latest_scores(job, edge, "2027-01-01")
    assert "scores" in hadoop.shell("-ls", "results/fraud")


def test_cluster_mode(submit, job, edge):
    submit("cluster", "--date", "2027-01-02")
    assert_latest_scores(job, edge, "2027-01-02")


def test_an_output_that_only_the_driver_has_is_refused(submit, hadoop):
    """Each container has its own /proc/self/cwd, as each node has its own disk."""
    printed = submit("cluster", "--set", "output=file:/proc/self/cwd/out", exit_code=1)
    assert "User application exited with status 2" in printed  # by which the DAG knows a refusal
    logs = "".join(log.read_text() for log in hadoop.folder.glob("containers/*/*/std*"))
    assert "The output /proc/self/cwd/out is on the driver's disk" in logs
