"""A Spark session that can write Delta. A caller's own session is used as it is, and never stopped."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

import javaproperties
from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException, PySparkRuntimeError
from pyspark.find_spark_home import _find_spark_home
from pyspark.sql import SparkSession

from pu_spark.core.errors import SetupError
from pu_spark.core.journal import log
from pu_spark.engines.spark.versions import BATCH_SETTINGS, JAVA_VERSIONS, SPARK_LINE, delta_package, is_connect

_DELTA_EXTENSION = "io.delta.sql.DeltaSparkSessionExtension"
_DELTA_CATALOG = "org.apache.spark.sql.delta.catalog.DeltaCatalog"
# Each applies only where the user has set nothing.
_DEFAULTS = {
    "spark.app.name": "pu-spark",
    "spark.log.level": "ERROR",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.catalog.spark_catalog": _DELTA_CATALOG,
    "spark.buffer.size": "1048576",
    "spark.sql.legacy.parquet.nanosAsLong": "true",
    "spark.databricks.delta.snapshotPartitions": "2",
    # Spark would start a task for each file to list, and 10,000 for any VACUUM.
    "spark.sql.sources.parallelPartitionDiscovery.parallelism": "16",
    # Spark counts 4 MB for opening a file, which makes a task of every 32 small ones.
    "spark.sql.files.openCostInBytes": "512k",
    **BATCH_SETTINGS,
    # Spark 4's default. Without it, a `where` that cannot be worked out drops rows in silence.
    "spark.sql.ansi.enabled": "true",
    # With this on, a UDF gets the Parquet reader's small batches, and its results are converted twice.
    "spark.sql.execution.arrow.pythonUDF.columnarInput.enabled": "false",
    # Without it, Spark sorts the results by `run_date`, which is the same in every row.
    "spark.sql.maxConcurrentOutputFileWriters": "4",
    # Results are cached only for a few quick passes, which packing them would not repay.
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
    # Recording the Python call site of every column expression costs more than building it.
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}
_JAVA_OPTIONS = (
    # Parquet's buffers outgrow these regions, so the collector never copies them.
    "-XX:+UseG1GC -XX:G1HeapRegionSize=4m",
    "-XX:InitialRAMPercentage=5 -XX:GCTimeRatio=2",  # the heap grows when it must, and not to save collections
    "-XX:+IgnoreUnrecognizedVMOptions -XX:+UseTransparentHugePages",  # which only Linux has
    # Only code that runs for every row repays the optimizing compiler. Spark's planner would keep it busy for nothing.
    "-XX:Tier4InvocationThreshold=200000 -XX:Tier4MinInvocationThreshold=20000",
    "-XX:Tier4CompileThreshold=600000 -XX:Tier4BackEdgeThreshold=300000",
    "-Darrow.enable_unsafe_memory_access=true",  # Spark has made room for each value that Arrow would check again
)
# Delta's package asks for these, and Spark always uses its own. Copies would be fetched, indexed and sent for nothing.
_JARS_IN_SPARK = (
    "com.fasterxml.jackson.core:jackson-databind",
    "org.apache.hadoop:hadoop-client-api",
    "org.apache.hadoop:hadoop-client-runtime",
    "org.apache.logging.log4j:log4j-api",
    "org.apache.logging.log4j:log4j-core",
    "org.apache.logging.log4j:log4j-slf4j2-impl",
    "org.apache.parquet:parquet-hadoop",
    "org.roaringbitmap:RoaringBitmap",
    "org.slf4j:slf4j-api",
)
_LAUNCH_DEFAULTS = {
    "spark.master": "local[*,3]",
    "spark.ui.enabled": "false",
    # Each task holds a whole Parquet row group.
    "spark.driver.memory": os.environ.get("SPARK_DRIVER_MEMORY", "4g"),
    "spark.driver.extraJavaOptions": " ".join(_JAVA_OPTIONS),
}


@contextmanager
def session(settings: Mapping[str, str]) -> Iterator[SparkSession]:
    """The active session, or else a new one with `settings`, which is stopped afterwards."""
    borrowed = running_session()
    is_remote = "SPARK_REMOTE" in os.environ
    spark = borrowed or (SparkSession.Builder().getOrCreate() if is_remote else start(settings))
    failure: Exception | None = None
    try:
        if borrowed or is_remote:
            _check_borrowed(spark, settings)
        yield spark
    except (Py4JError, ConnectionError, PySparkException) as error:
        failure = error
        raise
    finally:
        if not borrowed:
            _stop(spark, failure)


def _stop(spark: SparkSession, failure: Exception | None) -> None:
    """A JVM that cannot be stopped has died. That explains a `failure` in Spark, and changes no other outcome."""
    try:
        spark.stop()
    except (Py4JError, ConnectionError):
        if failure is not None:
            raise SetupError(
                "Spark's JVM died, most likely for lack of memory. Give it more, with `--set spark.driver.memory=8g` "
                "or spark-submit's `--driver-memory 8g`, or save the input in smaller row groups."
            ) from failure


def running_session() -> SparkSession | None:
    """The session of this thread or, failing that, of any other."""
    with suppress(PySparkRuntimeError):
        return SparkSession.active()
    return SparkSession.Builder().getOrCreate() if SparkContext._active_spark_context else None


def _check_borrowed(spark: SparkSession, settings: Mapping[str, str]) -> None:
    # Serverless Spark forbids reading this setting. A server with no Delta fails when the output is opened.
    is_managed = is_connect(spark) or "DATABRICKS_RUNTIME_VERSION" in os.environ
    if not is_managed and "delta" not in str(spark.conf.get("spark.sql.extensions", "")).casefold():
        raise SetupError(
            f"The running Spark session cannot write Delta. Start it with spark.jars.packages={delta_package()}, "
            f"spark.sql.extensions={_DELTA_EXTENSION} and spark.sql.catalog.spark_catalog={_DELTA_CATALOG}."
        )
    if settings:
        log.warning("The config's `spark` settings are not applied, because a session is already running.")


def start(settings: Mapping[str, str]) -> SparkSession:
    if "PYSPARK_GATEWAY_PORT" not in os.environ and SparkContext._gateway is None:
        _launch_jvm(settings)
    SparkContext._ensure_initialized()
    conf = SparkConf().setAll(list(settings.items()))
    for key, value in _DEFAULTS.items():
        conf.setIfMissing(key, value)
    conf.set("spark.sql.extensions", _including(conf.get("spark.sql.extensions") or "", _DELTA_EXTENSION))
    _check_delta_jar(conf.get("spark.jars.packages") or "")
    if (conf.get("spark.master") or "").startswith("local"):
        os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
        for key in ("spark.driver.bindAddress", "spark.driver.host"):  # no other machine has business with this driver
            conf.setIfMissing(key, "127.0.0.1")
    spark = SparkSession.Builder().config(conf=conf).getOrCreate()
    try:
        spark._jvm.Thread.currentThread().getContextClassLoader().loadClass(_DELTA_EXTENSION)  # type: ignore[union-attr]
    except Py4JError:
        spark.stop()
        raise SetupError(
            f"Spark has no Delta Lake jar. Pass `--packages {delta_package()}` to spark-submit, "
            "or list the Delta jars in `spark.jars`."
        ) from None
    return spark


def _check_delta_jar(packages: str) -> None:
    """A jar for another Spark would load, and then fail on a missing method."""
    named = re.search(r"io\.delta:delta-spark_(\d+\.\d+)_[^,]*", packages)
    if named and named[1] != SPARK_LINE:
        raise SetupError(
            f"{named[0]} is for Spark {named[1]}, and this is Spark {SPARK_LINE}. "
            f"Pass `--packages {delta_package()}` to spark-submit, or put that name in `spark.jars.packages`."
        )


def _including(comma_separated: str, item: str) -> str:
    return ",".join(dict.fromkeys([*filter(None, comma_separated.split(",")), item]))


def _defaults_file() -> dict[str, str]:
    """The user's spark-defaults.conf, which options given at launch would otherwise override."""
    path = Path(os.environ.get("SPARK_CONF_DIR") or Path(_find_spark_home(), "conf"), "spark-defaults.conf")
    text = path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""
    return {key: value.strip() for key, value in javaproperties.loads(text).items()}


def _launch_jvm(settings: Mapping[str, str]) -> None:
    java_home = os.environ.get("JAVA_HOME")
    if not shutil.which("java", path=java_home and os.path.join(java_home, "bin")):
        where = f"in JAVA_HOME ({java_home})" if java_home else "on the PATH"
        raise SetupError(
            f"Spark needs Java {JAVA_VERSIONS}, and there is no `java` {where}. Install it (`apt install "
            "openjdk-17-jre-headless` or `brew install openjdk@17`), or point JAVA_HOME at it."
        )
    chosen = _LAUNCH_DEFAULTS | _defaults_file() | dict(settings)
    # The rest are set once the JVM is up, so that no secret stands on its command line.
    at_launch = {
        key: value
        for key, value in chosen.items()
        if re.match(r"spark\.(master|ui\.enabled|jars|driver\.|archives|files|submit\.)", key)
    }
    if not any(
        "delta" in chosen.get(key, "") for key in ("spark.jars", "spark.jars.packages", "spark.driver.extraClassPath")
    ):
        at_launch["spark.jars.packages"] = _including(chosen.get("spark.jars.packages", ""), delta_package())
        if "spark.jars.packages" not in chosen:
            at_launch.setdefault("spark.jars.excludes", ",".join(_JARS_IN_SPARK))
    with _jvm_output() as output:
        try:
            SparkContext._ensure_initialized(conf=SparkConf(loadDefaults=False).setAll(list(at_launch.items())))
        except PySparkException:
            raise SetupError(_why_no_jvm(output.read_text(errors="replace"))) from None


@contextmanager
def _jvm_output() -> Iterator[Path]:
    """A process started inside this block prints to a file for as long as it lives, not to the terminal."""
    kept = os.environ.get("PU_SPARK_JVM_LOG")
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        open(kept or Path(folder, "jvm.log"), "ab") as file,
    ):
        sys.stdout.flush()
        sys.stderr.flush()
        saved = {stream: os.dup(stream) for stream in (1, 2)}
        try:
            for stream in saved:
                os.dup2(file.fileno(), stream)
            yield Path(file.name)
        finally:
            for stream, original in saved.items():
                os.dup2(original, stream)
                os.close(original)


def _why_no_jvm(output: str) -> str:
    if "UnsupportedClassVersionError" in output:
        return f"Spark needs Java {JAVA_VERSIONS}, and this Java is older. Install one, and point JAVA_HOME at it."
    if "getSubject is" in output:  # Hadoop before 3.4.3 makes a call that Java 23 dropped
        return f"This Java is too new for Spark {SPARK_LINE}. Install Java 17, and point JAVA_HOME at it."
    if failed := re.search(r"(?:unresolved dependency|download failed): ([^\s:]+)", output):
        return (
            f"Spark could not download {failed[1]}. It fetches the Delta Lake jar from Maven Central on first "
            "use. Behind a mirror, set DEFAULT_ARTIFACT_REPOSITORY or `spark.jars.ivySettings`; with no "
            "network, list the Delta jars in `spark.jars`."
        )
    lines = [line for line in output.splitlines() if line.strip() and not line.startswith("\t")]
    return "\n".join(["Spark's JVM did not start. Its last words:", *lines[-5:]])
