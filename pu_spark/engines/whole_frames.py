"""What scoring and explaining a user's frame ask of either engine, besides the primitives of a run."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from pu_spark.data.roles import Roles
from pu_spark.data.schema import Field, Schema
from pu_spark.engines.choice import is_spark_frame
from pu_spark.engines.interface import Table
from pu_spark.engines.local.frames import beside_ids
from pu_spark.engines.local.table import LocalTable

# The id and group of a row that has none. No model has learned from a row with this id.
_NO_ID = "(a row with no id)"


def with_stand_ins(frame: Any, table: Table, names: Sequence[str]) -> Table:
    """The table of `frame`, with a constant column for each of `names`.

    The scores of a Spark frame come after all of its columns, and not after its ids alone.
    """
    if isinstance(table, LocalTable):
        schema = Schema(table.schema.table, [*table.schema.fields, *(Field(name, pa.string()) for name in names)])
        stand_in = pa.repeat(pa.scalar(_NO_ID, pa.large_string()), len(frame))
        arrays = [table.arrays[name] for name in table.schema.names]
        return LocalTable(schema, [*arrays, *[stand_in] * len(names)])
    from pu_spark.engines.spark.columns import quoted
    from pu_spark.engines.spark.table import SparkTable

    stand_ins = [f"'{_NO_ID}' AS {quoted(name)}" for name in names]
    widened = SparkTable.of(frame.selectExpr("*", *stand_ins), table.schema.table)
    widened.keeps_columns = True
    return widened


def without_rows(table: Table) -> Table:
    """A table with the same columns, on which a pass costs nothing."""
    return LocalTable(table.schema, [pa.nulls(0, field.type) for field in table.schema.fields])


def small_frame(frame: Any, kept: pa.Table, rows: pa.Table, roles: Roles) -> Any:
    """`rows`, one for each row of `frame`, as the same kind of frame. On Spark, `kept` says which row each is."""
    if not is_spark_frame(frame):
        return beside_ids(rows, frame, roles)
    from pu_spark.engines.spark.columns import frame_of

    both = pa.table([*kept.columns, *rows.columns], [*kept.column_names, *rows.column_names])
    return frame_of(frame.sparkSession, both)
