import os
import sys
from pathlib import Path

import pytest

from tests.deploy.airflow_home import Airflow
from tests.deploy.job import Job


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


@pytest.fixture(scope="session")
def environment():
    """What a scheduler's shell would hold: no activated environment, and Spark on loopback."""
    venv = Path(sys.executable).parent.parent
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("PYSPARK_", "AIRFLOW", "AWS_"))}
    return inherited | {
        "PATH": os.pathsep.join(folder for folder in os.get_exec_path() if Path(folder) != venv / "bin"),
        "PU_SPARK_VENV": str(venv),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=256m",
    }


@pytest.fixture(scope="session")
def airflow(tmp_path_factory, environment):
    return Airflow(tmp_path_factory.mktemp("airflow"), environment)
