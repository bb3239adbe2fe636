"""Settles what a job's input and output name: something in the catalog, or a path that every executor reaches."""

import os
import socket
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress

import pandas as pd
from pyspark.errors import AnalysisException
from pyspark.sql import SparkSession

from pu_spark.core.errors import InputError
from pu_spark.data import locations
from pu_spark.engines.spark.paths import qualified, sql_name
from pu_spark.engines.spark.versions import is_connect

_PROBES_A_CORE = 2


def _in_catalog(exists: Callable[[str], bool], location: str) -> bool:
    if locations.could_be_catalog_name(location):
        with suppress(AnalysisException):  # its first part names no catalog
            return exists(sql_name(location))
    return False


def is_catalog_table(spark: SparkSession, location: str) -> bool:
    """Whether an input is a table in the catalog. A name that is also a path here is refused."""
    is_table = _in_catalog(spark.catalog.tableExists, location)
    if is_table and os.path.exists(location):
        raise InputError(
            f"'{location}' is both a table in the catalog and a path under the working directory. "
            f"Write ./{location} for the path, or put the table's schema or catalog before its name."
        )
    return is_table


def is_catalog_schema(spark: SparkSession, location: str) -> bool:
    """Whether an output is a schema in the catalog. A name with a dot has to be one."""
    is_schema = _in_catalog(spark.catalog.databaseExists, location)
    if is_schema and locations.holds_runs(location):
        raise InputError(
            f"'{location}' is both a schema in the catalog and a folder here that holds runs. "
            f"Write ./{location} for the folder, or move the folder away."
        )
    if not is_schema and locations.must_be_catalog_name(location):
        raise InputError(f"The catalog has no schema '{location}'. Create it, or write ./{location} for a folder.")
    return is_schema


def output_path(spark: SparkSession, location: str) -> str:
    """The qualified path of an output, unless that would leave behind the runs in a local folder of the same name."""
    path = qualified(spark, location)
    if path != location and locations.holds_runs(location):
        raise InputError(
            f"On this cluster '{location}' means {path}, but the folder of that name on this machine holds runs. "
            f"Write file:{locations.absolute(location)} to go on with them, or the URI to start anew."
        )
    return path


def shares_disk(spark: SparkSession) -> bool:
    """Whether executors are sure to see the driver's disk."""
    return not is_connect(spark) and str(spark.conf.get("spark.master", "")).startswith("local")


def check_file_shared(spark: SparkSession, file: str, name: str) -> None:
    """Refuse `name` unless the executors see this file of the driver's."""
    if shares_disk(spark):
        return

    def blind_hosts(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        for _ in frames:
            with suppress(OSError):
                os.listdir(os.path.dirname(file))  # makes a network mount look again
            if not os.path.exists(file):
                yield pd.DataFrame({"host": [socket.gethostname()]})

    probes = _PROBES_A_CORE * spark.sparkContext.defaultParallelism
    if blind := spark.range(probes, numPartitions=probes).mapInPandas(blind_hosts, "host string").collect():
        raise InputError(
            f"{name} is on the driver's disk, and the executor on {blind[0].host} does not see it. "
            "Use HDFS, an object store, the catalog, or a folder that every node mounts."
        )


def check_folder_shared(spark: SparkSession, folder: str) -> None:
    """Refuse an output folder that executors would each write on a disk of their own."""
    existing = locations.nearest_existing(folder)
    if not shares_disk(spark) and os.path.isdir(existing) and os.access(existing, os.W_OK):
        with tempfile.NamedTemporaryFile(prefix=".pu-spark-", dir=existing) as token:
            check_file_shared(spark, token.name, f"The output {folder}")
