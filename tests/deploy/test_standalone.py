"""The packed archive, on a master and two workers whose Python has no packages."""

import shutil
import sys
import tarfile
from contextlib import ExitStack

import pytest

from pu_spark.engines.spark.versions import delta_package
from tests.deploy.job import ROOT, read
from tests.deploy.processes import LOOPBACK, SPARK_HOME, free_ports, run, server

pytestmark = pytest.mark.deploy


@pytest.fixture
def master(tmp_path, node):
    port, *pages = free_ports(4)
    address, launch = f"spark://{LOOPBACK}:{port}", SPARK_HOME / "bin/spark-class"
    with ExitStack() as servers:
        command = [launch, "org.apache.spark.deploy.master.Master", "-h", LOOPBACK, "-p", port]
        servers.enter_context(server([*command, "--webui-port", pages[0]], tmp_path / "master.log", "ALIVE", env=node))
        for number in (1, 2):
            command = [launch, "org.apache.spark.deploy.worker.Worker", "-h", LOOPBACK, "--webui-port", pages[number]]
            command += ["--cores", 1, "--memory", "2g", "--work-dir", tmp_path / f"worker{number}", address]
            log = tmp_path / f"worker{number}.log"
            servers.enter_context(server(command, log, "Successfully registered", env=node))
        yield address


def test_a_cluster_without_the_package_gives_what_pandas_gives(archive, master, node, job, tmp_path):
    # The driver runs from the archive too, as it would in cluster mode.
    with tarfile.open(archive) as tar:
        tar.extractall(tmp_path / "driver", filter="data")
    assert not list((tmp_path / "driver/lib").glob("py[s4][pj]*"))
    settings = {
        "spark.pyspark.driver.python": tmp_path / "driver/bin/python",
        "spark.ui.enabled": "false",
        "spark.cores.max": 2,
        "spark.scheduler.minRegisteredResourcesRatio": 1,
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
        "spark.executorEnv.NUMBA_DEBUG_CACHE": 1,
    }
    command = [SPARK_HOME / "bin/spark-submit", "--master", master, "--properties-file", ROOT / "conf/cluster.conf"]
    command += ["--packages", delta_package()]
    command += ["--archives", f"{archive}#environment", *(f"--conf={key}={value}" for key, value in settings.items())]
    run([*command, ROOT / "jobs/pu_bagging.py", job.config, "--date", "2027-01-01"], env=node, cwd=tmp_path)

    job.assert_scores_match_pandas(read(job.output / "scores"))
    for worker in ("worker1", "worker2"):
        log = "".join(file.read_text() for file in (tmp_path / worker).glob("app-*/*/std*"))
        assert "[cache] data loaded" in log, f"{worker} ran no precompiled kernel"
        assert "[cache] data saved" not in log, f"{worker} had to compile"
    # pytest keeps its last folders, and each of these holds a gigabyte.
    for folder in ("driver", "worker1", "worker2"):
        shutil.rmtree(tmp_path / folder, ignore_errors=True)


def test_pack_refuses_a_name_that_spark_would_not_unpack(tmp_path):
    assert ".tar.gz" in run([sys.executable, ROOT / "deploy/pack.py", tmp_path / "pu_spark.zip"], 2)
