"""Results in Arrow files on the driver's disk, for a Spark that runs on one machine.

The UDF that scores the rows writes them there. That spares each row the way back to the JVM, a cache, and Spark's
writer, which together cost more than reading the input.
"""

import os
import tempfile
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import pandas as pd
import pyarrow as pa
from pyspark import SparkFiles, cloudpickle

from pu_spark.data.schema import Schema
from pu_spark.engines.interface import Queryable
from pu_spark.engines.local.results import output_arrays, query_arrow
from pu_spark.engines.spark import udfs
from pu_spark.engines.spark.table import ScoredTable
from pu_spark.engines.spark.widened import WidenedTable

# deltalake reads ahead of a partitioned write without limit, which takes the driver up to 60 bytes a row.
_MOST_ROWS = 16_000_000


class SpooledResults(Queryable):
    """In the files, columns go by position: c0, c1 and so on."""

    def __init__(self, schema: Schema, files: Sequence[str]) -> None:
        self.schema = schema
        self._files = files

    def query(self, statement: str, columns: Mapping[str, str]) -> pa.Table:
        from pyarrow import dataset

        rows = dataset.dataset(self._files, _positional(self.schema), "ipc")
        stored = dict(zip(self.schema.names, rows.schema.names, strict=True))
        return query_arrow(rows, statement, {key: stored[name] for key, name in columns.items()})

    def batches(self) -> Iterator[pa.RecordBatch]:
        for file in self._files:
            with pa.OSFile(file) as stream:
                reader = pa.ipc.open_file(stream)
                for number in range(reader.num_record_batches):
                    yield reader.get_batch(number).rename_columns(self.schema.names)


def can_spool(table: ScoredTable, rows: int) -> bool:
    """Whether the rows are few enough and have no context, and their ids and classes pass through pandas unchanged."""
    if rows > _MOST_ROWS or isinstance(table.scoring.source, WidenedTable):
        return False
    exact = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_string)
    return all(any(is_type(field.type) for is_type in exact) for field in table.schema.fields)


@contextmanager
def spooled(table: ScoredTable) -> Iterator[SpooledResults]:
    """The results, while the block lasts. Their folder is in Spark's own, which goes when the JVM does."""
    with tempfile.TemporaryDirectory(dir=SparkFiles.getRootDirectory(), ignore_cleanup_errors=True) as folder:
        sent, wire = table.scoring.source.rows_and_ids(table.scoring.selection)
        written = sent.mapInPandas(_spooler(table, wire, folder), "file string").collect()
        yield SpooledResults(table.schema, [row.file for row in written])


def _positional(schema: Schema) -> pa.Schema:
    return pa.schema([(f"c{position}", field.type) for position, field in enumerate(schema.fields)])


def _spooler(table: ScoredTable, wire: udfs.Wire, folder: str) -> Callable[..., Any]:
    """A UDF that gives the name of the file that it wrote. The file of a task that failed is therefore never read."""
    source, selection, scorer, outputs, classes = table.scoring
    pickled = cloudpickle.dumps(scorer)
    schema = _positional(table.schema)
    ids = len(selection.roles.ids)
    label_type = source.schema[selection.roles.label].type if selection.roles.label else pa.null()

    def spool(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        score_rows = udfs.unpickled(pickled)
        file = os.path.join(folder, f"{uuid.uuid4().hex}.arrow")
        with pa.OSFile(file, "wb") as stream, pa.ipc.new_file(stream, schema) as writer:
            for frame in frames:
                columns = [column for _, column in frame.items()]
                scores = output_arrays(score_rows(wire.rows(columns[:-ids])), outputs, classes, label_type)
                writer.write(pa.record_batch([*map(pa.array, columns[-ids:]), *scores], schema.names).cast(schema))
        yield pd.DataFrame({"file": [file]})

    return spool
