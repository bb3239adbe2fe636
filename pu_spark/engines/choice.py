"""Chooses and starts the engine for a frame, a job or an output."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pu_spark.core.errors import InputError
from pu_spark.data import locations

if TYPE_CHECKING:
    from pu_spark.core.contracts import Output
    from pu_spark.data.roles import Roles
    from pu_spark.engines.interface import Engine, Table
    from pu_spark.store.delta_store import DeltaStore

_UNDER_SPARK = ("PYSPARK_GATEWAY_PORT", "SPARK_REMOTE", "DATABRICKS_RUNTIME_VERSION")
_SPARK_SETUPS = ("SPARK_CONF_DIR", "SPARK_HOME", "HADOOP_CONF_DIR")


def is_spark_frame(frame: Any) -> bool:
    return type(frame).__module__.startswith("pyspark.sql")


def is_stream(frame: Any) -> bool:
    return is_spark_frame(frame) and frame.isStreaming


def engine_and_table(frame: Any, name: str = "the frame") -> tuple["Engine", "Table"]:
    """The engine that holds a pandas or Spark frame, and the frame as its table."""
    import pandas as pd

    if is_spark_frame(frame):
        from pu_spark.engines.spark.engine import SparkEngine
        from pu_spark.engines.spark.table import SparkTable

        return SparkEngine(frame.sparkSession), SparkTable.of(frame, name)
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Expected a pandas or Spark DataFrame, but got {type(frame).__name__}.")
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

    if any(name in os.environ for name in _UNDER_SPARK) or _has_session():
        return "a Spark session is at hand"
    if not is_local_folder(output):
        return "the output may not be a local folder"
    if any(not is_local_path(location) for location in inputs):
        return "an input is not a local path"
    return reason_against({str(locations.local_path(location)): added for location, added in inputs.items()})


def _has_session() -> bool:
    if "pyspark" not in sys.modules:
        return False
    from pu_spark.engines.spark.session import running_session

    return running_session() is not None


def is_local_path(location: str) -> bool:
    return locations.local_path(location) is not None and not locations.could_be_catalog_name(location)


def is_local_folder(output: str) -> bool:
    """Whether an output is surely a folder here. A bare word can name a schema only if Spark has been set up."""
    if not locations.could_be_catalog_name(output):
        return locations.local_path(output) is not None
    package = find_spec("pyspark")
    has_settings = package is not None and Path(str(package.origin)).with_name("conf").exists()
    is_set_up = has_settings or any(name in os.environ for name in (*_SPARK_SETUPS, *_UNDER_SPARK)) or _has_session()
    return output.isidentifier() and not is_set_up


@contextmanager
def opened_store(output: str, spark_settings: Mapping[str, str], to_write: bool = False) -> Iterator["DeltaStore"]:
    """An output's tables. Spark starts only for a catalog, or to write where it writes beside us."""
    from pu_spark.store.direct_store import SCHEMES, DirectStore

    is_folder = is_local_path(output) or (is_local_folder(output) and not spark_settings)
    if is_folder or (output.startswith(SCHEMES) and not to_write):
        yield DirectStore(output, spark_settings)
        return
    with started("spark", spark_settings) as engine:
        yield engine.delta_store(output)
