"""A Spark table with more columns of numbers, which stay in their parcels.

A join in the JVM would sort and copy every row. Here a pass over all rows packs them by bucket to meet their numbers
in Python, and a pass that wants a few rows picks their numbers out of the parcels.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

import numpy as np
import pandas as pd
import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T
from pyspark.sql.pandas.types import to_arrow_type

from pu_spark.core.contracts import Output
from pu_spark.core.parcels import Numbers, by_bucket
from pu_spark.data.rows import Rows
from pu_spark.data.schema import Field, Schema
from pu_spark.engines.interface import Found, Keep, Scorer, Selection
from pu_spark.engines.spark import udfs
from pu_spark.engines.spark.parcels import FIELDS, SparkParcels, in_runs, opened
from pu_spark.engines.spark.table import SparkTable
from pu_spark.engines.spark.versions import to_arrow

Batches = Iterator[tuple[Rows, list[pa.Array]]]  # rows, with the columns that they came in and then their ids

_BATCH_ROWS = 32_768
_OUTPUT_TYPES = {
    "double": T.DoubleType(),
    "int": T.IntegerType(),
    "long": T.LongType(),
    "boolean": T.BooleanType(),
    "class": T.IntegerType(),
}


class WidenedTable(SparkTable):
    def __init__(self, table: SparkTable, names: Sequence[str], numbers: SparkParcels, buckets: int) -> None:
        super().__init__(table.frame, table.schema)
        self.schema = Schema(table.schema.table, [*table.schema.fields, *(Field(name, pa.float32()) for name in names)])
        self._added = set(names)
        self._numbers = numbers
        self._buckets = buckets

    def _split(self, selection: Selection) -> tuple[Selection, dict[int, str]]:
        """The selection of the frame's own columns, and the added ones by their position in it."""
        own = [column for column in selection.columns if column.name not in self._added]
        added = {at: column.name for at, column in enumerate(selection.columns) if column.name in self._added}
        return replace(selection, columns=own), added

    def _picked(self, keys: np.ndarray, names: Sequence[str]) -> dict[str, np.ndarray]:
        """Some added columns of a few rows."""
        if not names or not len(keys):
            return {name: np.empty(0, np.float32) for name in names}

        def pick(numbers: Numbers) -> Numbers:
            rows = np.flatnonzero(pd.Series(numbers.keys).isin(keys))
            return Numbers(numbers.keys[rows], {name: numbers.columns[name][rows] for name in names})

        parts = self._numbers.extracts(self._buckets, pick)
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in names}
        return Numbers(np.concatenate([part.keys for part in parts]), columns).at(keys, names)

    def collect(self, selection: Selection, bounds: np.ndarray, keep: Keep | None = None) -> Rows:
        own, added = self._split(selection)
        rows = self._screened(selection, bounds, keep) if keep and added else super().collect(own, bounds, keep)
        return _widened(rows, added, self._picked(rows.keys, list(added.values())))

    def _screened(self, selection: Selection, bounds: np.ndarray, keep: Keep) -> Rows:
        """The frame's own columns of the rows that `keep` wants, having seen the added ones too."""
        own, _ = self._split(selection)
        inputs, wire = self._sent(own)
        schema = self._marked(own).select(inputs).schema
        names = schema.names

        def screen(batches: Batches) -> pa.Table:
            return pa.concat_tables(pa.table(sent[: len(names)], names).filter(keep(rows)) for rows, sent in batches)

        kept = self._each_bucket(selection, screen, schema, self._is_within(selection, bounds))
        return wire.rows_of_arrow(to_arrow(kept).columns)

    def look_up(self, selection: Selection, ids: pa.Table, shown: Sequence[str] = ()) -> Found:
        own, added = self._split(selection)
        found = super().look_up(own, ids, [name for name in shown if name not in self._added])
        picked = self._picked(found.rows.keys, list({*added.values(), *self._added.intersection(shown)}))
        columns = {name: picked[name] if name in self._added else found.shown[name] for name in shown}
        return Found(found.positions, _widened(found.rows, added, picked), pa.table(columns))

    def total(self, selection: Selection, cells_of: Callable[[Rows], np.ndarray], cells: int) -> np.ndarray:
        def count(batches: Batches) -> pa.Table:
            counts = np.zeros(cells, np.int64)
            for rows, _ in batches:
                np.add.at(counts, cells_of(rows), 1)
            return pa.Table.from_pandas(udfs.packed_counts(counts))

        return self._summed(self._each_bucket(selection, count, T.StructType().add("counts", T.BinaryType())))

    def _scored(self, selection: Selection, scorer: Scorer, outputs: Sequence[Output]) -> DataFrame:
        ids = [T.StructField(self._fields[name].name, self._fields[name].dataType) for name in selection.roles.ids]
        result = T.StructType([T.StructField(output.name, _OUTPUT_TYPES[output.kind]) for output in outputs])
        names = [*(field.name for field in ids), "result"]
        fields = list(to_arrow_type(result))

        def score(batches: Batches) -> pa.Table:
            parts = []
            for rows, sent in batches:
                id_columns = sent[-len(ids) :]
                scores = scorer(rows)
                arrays = [pa.array(scores[field.name], field.type, from_pandas=True) for field in fields]
                parts.append(pa.table([*id_columns, pa.StructArray.from_arrays(arrays, fields=fields)], names))
            return pa.concat_tables(parts)

        return self._each_bucket(selection, score, T.StructType([*ids, T.StructField("result", result)]))

    def _each_bucket(
        self, selection: Selection, work: Callable[[Batches], pa.Table], made: T.StructType, where: Column | None = None
    ) -> DataFrame:
        """What `work` makes of each bucket's rows. They travel as Arrow, because pandas would alter some ids."""
        own, added = self._split(selection)
        inputs, wire = self._sent(own)
        marked = self._marked(own) if where is None else self._marked(own).where(where)
        sent = marked.select(*inputs, *map(self.column, own.roles.ids))
        rows = sent.mapInArrow(_row_packer(self._buckets), FIELDS).withColumn("is_rows", F.lit(True))
        numbers = self._numbers.within(self._buckets).withColumn("is_rows", F.lit(False))
        grouped = SparkParcels(rows.union(numbers), self._buckets).by_bucket().sortWithinPartitions("bucket")
        return grouped.mapInArrow(_bucket_worker(work, wire, len(inputs), added), made)


def _widened(rows: Rows, added: dict[int, str], columns: dict[str, np.ndarray]) -> Rows:
    values = list(rows.values)
    for position, name in added.items():
        values.insert(position, pd.Series(columns[name], copy=False))
    return replace(rows, values=values)


def _row_packer(buckets: int) -> Callable[..., Iterator[pa.RecordBatch]]:
    def pack(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for run in in_runs(batches, lambda batch: batch.nbytes):
            table = pa.Table.from_batches(run).combine_chunks()
            for bucket, rows in by_bucket(table.column(0).to_numpy().view(np.uint64), buckets):
                sink = pa.BufferOutputStream()
                with pa.ipc.new_stream(sink, table.schema) as writer:
                    writer.write_table(table.take(rows))
                packed = pa.array([sink.getvalue().to_pybytes()], pa.binary())
                yield pa.record_batch({"bucket": pa.array([bucket], pa.int32()), "packed": packed})

    return pack


def _bucket_worker(
    work: Callable[[Batches], pa.Table], wire: udfs.Wire, inputs: int, added: dict[int, str]
) -> Callable[..., Iterator[pa.RecordBatch]]:
    pickled = cloudpickle.dumps(work)

    def batches(contents: list[tuple[bool, pa.BinaryScalar]]) -> Batches:
        (numbers,) = [opened(each.as_buffer()) for is_rows, each in contents if not is_rows]
        table = pa.concat_tables(
            pa.ipc.open_stream(each.as_buffer()).read_all() for is_rows, each in contents if is_rows
        )
        columns = numbers.at(table.column(0).to_numpy().view(np.uint64), added.values())
        for start in range(0, len(table), _BATCH_ROWS):
            batch = [column.combine_chunks() for column in table.slice(start, _BATCH_ROWS).columns]
            rows = wire.rows_of_arrow(batch[:inputs])
            own = {name: values[start : start + _BATCH_ROWS] for name, values in columns.items()}
            yield _widened(rows, added, own), batch

    def work_on_buckets(sorted_parcels: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        parcels = (
            parcel
            for batch in sorted_parcels
            for parcel in zip(batch["bucket"].to_pylist(), batch["is_rows"].to_pylist(), batch["packed"], strict=True)
        )
        for _, bucket in groupby(parcels, itemgetter(0)):
            contents = [(is_rows, packed) for _, is_rows, packed in bucket]
            if any(is_rows for is_rows, _ in contents):
                yield from udfs.unpickled(pickled)(batches(contents)).to_batches()

    return work_on_buckets
