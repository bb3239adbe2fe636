import os
import sys
import venv
from pathlib import Path

import pytest

from pu_spark.engines.spark.versions import IS_SPARK_3
from tests.deploy.airflow_home import Airflow
from tests.deploy.job import ROOT, Job
from tests.deploy.processes import SPARK_HOME, run


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.fixture(scope="session")
def environment():
    """What a scheduler's shell would hold: no activated environment, and Spark on loopback."""
    own = Path(sys.executable).parent.parent
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("PYSPARK_", "AIRFLOW", "AWS_"))}
    return inherited | {
        "PATH": os.pathsep.join(folder for folder in os.get_exec_path() if Path(folder) != own / "bin"),
        "PU_SPARK_VENV": str(own),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m",
    }


@pytest.fixture(scope="session", params=["airflow", "airflow2"])
def airflow(request, tmp_path_factory, environment):
    return Airflow(request.param, tmp_path_factory.mktemp(request.param), environment)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("dist") / "pu_spark.tar.gz"
    run([sys.executable, ROOT / "deploy/pack.py", path])
    yield path
    path.unlink()


@pytest.fixture(scope="module")
def node(tmp_path_factory, environment):
    """The environment of a machine that has Spark and a bare Python."""
    folder = tmp_path_factory.mktemp("bare")
    venv.create(folder, symlinks=True)
    bare = {key: value for key, value in environment.items() if key not in ("PYTHONPATH", "NUMBA_CACHE_DIR")} | {
        "PATH": f"{folder / 'bin'}{os.pathsep}{environment['PATH']}",
        "SPARK_HOME": str(SPARK_HOME),
        # A worker from the pip package cannot tell this from its folders.
        "SPARK_SCALA_VERSION": "2.12" if IS_SPARK_3 else "2.13",
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
    }
    for package in ("pu_spark", "numpy"):
        assert "No module named" in run(["python3", "-c", f"import {package}"], 1, env=bare, cwd=folder)
    return bare
