"""Chooses and starts the engine for a frame, a job or an output."""

import glob
import os
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pu_spark.data import locations

if TYPE_CHECKING:
    from pu_spark.core.contracts import Output
    from pu_spark.data.roles import Roles
    from pu_spark.engines.interface import Engine, Table
    from pu_spark.store.delta_store import DeltaStore

_UNDER_SPARK = ("PYSPARK_GATEWAY_PORT", "SPARK_REMOTE", "DATABRICKS_RUNTIME_VERSION")
_SPARK_SETUPS = ("SPARK_CONF_DIR", "SPARK_HOME", "HADOOP_CONF_DIR", "YARN_CONF_DIR")


def is_spark_frame(frame: Any) -> bool:
    return type(frame).__module__.startswith("pyspark.sql")


def is_stream(frame: Any) -> bool:
    return is_spark_frame(frame) and frame.isStreaming


def engine_and_table(frame: Any, name: str = "the frame") -> tuple["Engine", "Table"]:
    """The engine that holds a frame, and the frame as its table."""
    if is_spark_frame(frame):
        from pu_spark.engines.spark.engine import SparkEngine
        from pu_spark.engines.spark.table import SparkTable

        return SparkEngine(frame.sparkSession), SparkTable.of(frame, name)
    from pu_spark.engines.local.engine import LocalEngine
    from pu_spark.engines.local.frames import table_of

    return LocalEngine(), table_of(frame, name)


def frame_like(frame: Any, results: Any, outputs: Sequence["Output"], roles: "Roles") -> Any:
    """A table of results as the same kind of frame as the one that was scored."""
    if is_spark_frame(frame):
        return results.frame
    from pu_spark.engines.local.frames import frame_of

    return frame_of(results, outputs, frame, roles)


@contextmanager
def started(name: str, spark_settings: Mapping[str, str]) -> Iterator["Engine"]:
    """The engine called `local` or `spark`. A Spark session that this starts is stopped afterwards."""
    if name == "local":
        from pu_spark.engines.local.engine import LocalEngine

        yield LocalEngine()
        return
    from pu_spark.engines.spark.engine import SparkEngine
    from pu_spark.engines.spark.session import session

    with session(spark_settings) as spark:
        yield SparkEngine(spark)


def reason_for_spark(inputs: Mapping[str, int], output: str) -> str | None:
    """Why `engine: auto` takes Spark for a job with no `where` and no `spark` key, or None if it need not.

    `inputs` gives, for each location, the bytes that context adds to a row.
    """
    from pu_spark.engines.local.capacity import reason_against
    from pu_spark.store.direct_store import DirectStore
    from pu_spark.store.outputs import TABLES

    if any(name in os.environ for name in _UNDER_SPARK) or _has_session():
        return "a Spark session is at hand"
    if not is_local_folder(output):
        return "the output may not be a local folder"
    if any(not is_local_path(location) for location in inputs):
        return "an input is not a local path"
    if obstacle := DirectStore(output).obstacle(TABLES, to_write=True):
        return obstacle
    for parent, folder in (os.path.split(str(locations.local_path(location))) for location in inputs):
        if obstacle := DirectStore(parent).obstacle([folder], to_write=False):
            return obstacle
    return reason_against({str(locations.local_path(location)): added for location, added in inputs.items()})


def _has_session() -> bool:
    if "pyspark" not in sys.modules:
        return False
    from pu_spark.engines.spark.session import running_session

    return running_session() is not None


def _may_have_catalog() -> bool:
    """Whether Spark has been set up here. If not, its catalog is empty."""
    return _pyspark_settings().exists() or any(map(os.environ.get, (*_SPARK_SETUPS, *_UNDER_SPARK))) or _has_session()


def _pyspark_settings() -> Path:
    package = find_spec("pyspark")
    return Path(str(package and package.origin)).with_name("conf")


def _may_be_on_cluster(location: str) -> bool:
    """Whether a path with no scheme may mean one on Hadoop's default file system. Only Spark can say for sure."""
    if locations.is_uri(location):
        return False
    if any(name in os.environ for name in _UNDER_SPARK):
        return True
    folders = [Path(os.environ[name]) for name in _SPARK_SETUPS if name in os.environ]
    folders += [_pyspark_settings(), *(folder / "conf" for folder in folders)]
    files = [folder / name for folder in folders for name in ("core-site.xml", "spark-defaults.conf", "spark-env.sh")]
    texts = [file.read_text(errors="replace") for file in files if os.access(file, os.R_OK)]
    return any(re.search(r"(?m)^[^#\n]*(fs\.default|HADOOP_CONF_DIR=)", text) for text in texts)


def is_local_path(location: str) -> bool:
    """Whether an input is surely on this machine's disk, if it is anywhere."""
    if (path := locations.local_path(location)) is None:
        return False
    if locations.could_be_catalog_name(location):
        return os.path.exists(path) and not _may_have_catalog()
    return not _may_be_on_cluster(location) or bool(glob.glob(path)) or os.path.exists(path)


def is_local_folder(output: str) -> bool:
    """Whether an output is surely not in a catalog or on another file system."""
    if locations.could_be_catalog_name(output):
        return not locations.must_be_catalog_name(output) and not _may_have_catalog()
    return locations.local_path(output) is not None


def _is_here(output: str, spark_settings: Mapping[str, str]) -> bool:
    """Whether a run has written, or would have written, this output on this machine's disk."""
    if "SPARK_REMOTE" in os.environ or locations.must_be_catalog_name(output):
        return False
    if locations.holds_runs(output):  # a run refuses any other meaning of such a name
        return True
    return is_local_folder(output) and not _may_be_on_cluster(output) and not spark_settings


@contextmanager
def opened_store(output: str, spark_settings: Mapping[str, str], to_write: bool = False) -> Iterator["DeltaStore"]:
    """An output's tables. Spark starts only where it alone can find, read or write them."""
    from pu_spark.store.direct_store import SCHEMES, DirectStore
    from pu_spark.store.outputs import TABLES

    is_read_from_cloud = output.startswith(SCHEMES) and not to_write and "SPARK_REMOTE" not in os.environ
    if is_read_from_cloud or _is_here(output, spark_settings):
        store = DirectStore(output, spark_settings)
        if not store.obstacle(TABLES, to_write):
            yield store
            return
    with started("spark", spark_settings) as engine:
        yield engine.delta_store(output)
