"""How the JVM is started, and what a caller learns when it dies."""

import os
import socket
import subprocess
import sys

import pytest
from pyspark.errors import PythonException

from pu_spark.core.errors import SetupError
from pu_spark.core.secrets import first_line
from pu_spark.engines.spark.session import _LAUNCH_DEFAULTS, _check_delta_jar, _defaults_file
from pu_spark.engines.spark.versions import delta_package
from tests.conftest import QUICK_JVM
from tests.test_cli import ROOT

pytestmark = pytest.mark.spark
SCRIPT = """
from pyspark import SparkContext
import pu_spark as pu
from pu_spark.engines.spark.session import session

try:
    with session({settings}) as spark:
        SparkContext._gateway.proc.kill()
        SparkContext._gateway.proc.wait()
        {then}
except Exception as error:
    print(type(error).__name__, error)
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("then", "printed"),
    [
        ("spark.range(3).count()", "SetupError Spark's JVM died"),
        ("raise pu.InputError('no rows')", "InputError no rows"),
    ],
)
def test_a_dead_jvm_is_blamed_only_for_a_failure_in_spark(then, printed):
    script = SCRIPT.format(settings=QUICK_JVM, then=then)
    assert subprocess.check_output([sys.executable, "-c", script], text=True, timeout=120).startswith(printed)


def test_spark_submit_gets_the_java_options_of_the_command():
    lines = (ROOT / "conf/spark.conf").read_text().replace("\\\n", "").splitlines()
    (options,) = [line.split()[1:] for line in lines if line.startswith("spark.driver.extraJavaOptions")]
    assert options == _LAUNCH_DEFAULTS["spark.driver.extraJavaOptions"].split()


def test_an_error_in_a_worker_keeps_its_cause(spark):
    with pytest.raises(PythonException) as raised:
        spark.range(1).mapInPandas(lambda frames: [1 / 0], "id long").collect()
    assert first_line(raised.value) == "ZeroDivisionError: division by zero"


def test_spark_defaults_are_read_as_java_reads_them(tmp_path, monkeypatch):
    lines = [
        "spark.driver.extraJavaOptions -Da=1 \\",
        "   -Db=2",
        r"spark.master=spark\://host\:7077",
        "# spark.jars x",
    ]
    (tmp_path / "spark-defaults.conf").write_text("\n".join(lines))
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    assert _defaults_file() == {"spark.driver.extraJavaOptions": "-Da=1 -Db=2", "spark.master": "spark://host:7077"}


def test_a_delta_jar_for_another_spark_is_refused():
    _check_delta_jar(f"a:b:1,{delta_package()}")
    with pytest.raises(SetupError, match=f"is for Spark 9.9.*{delta_package()}"):
        _check_delta_jar("a:b:1,io.delta:delta-spark_9.9_2.13:9.0.0")


def test_a_local_driver_listens_only_on_loopback(spark):
    port = int(spark.sparkContext.getConf().get("spark.driver.port"))
    socket.create_connection(("127.0.0.1", port), timeout=5).close()
    with pytest.raises((ConnectionRefusedError, TimeoutError)):  # a driver on every address would answer here too
        socket.create_connection(("127.0.0.2", port), timeout=5)


def test_the_submit_script_keeps_the_clusters_defaults_under_a_properties_file(tmp_path):
    (tmp_path / "spark-defaults.conf").write_text("spark.a cluster\nspark.b cluster")
    (tmp_path / "job.conf").write_text("spark.b job\n")
    script = "import pyspark; pyspark.SparkContext._ensure_initialized(); conf = pyspark.SparkConf()\n"
    (tmp_path / "job.py").write_text(script + "print(conf.get('spark.a'), conf.get('spark.b'))")
    environment = os.environ | {"SPARK_CONF_DIR": str(tmp_path), "PU_SPARK_VENV": sys.prefix}
    command = [ROOT / "deploy/spark-submit", "--properties-file", "job.conf", "job.py"]
    assert subprocess.check_output(command, env=environment, cwd=tmp_path, text=True).split()[-2:] == ["cluster", "job"]
