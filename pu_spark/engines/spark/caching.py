"""Keeps a frame's rows on the executors' disks for a few passes."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyspark import StorageLevel
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame


@contextmanager
def kept(frame: DataFrame) -> Iterator[DataFrame]:
    """The same rows, worked out once while the block lasts. Serverless Spark keeps nothing, and works them out anew."""
    with suppress(PySparkException):
        frame = frame.persist(StorageLevel.DISK_ONLY)
    try:
        yield frame
    finally:
        with suppress(Exception):  # the JVM may be what failed
            frame.unpersist()
