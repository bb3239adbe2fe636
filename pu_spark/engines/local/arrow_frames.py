"""Polars frames and Arrow tables to local tables, and back. Narwhals reads both, so Polars is never imported here."""

from collections.abc import Collection, Mapping
from typing import Any

import narwhals as nw
import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.core.errors import InputError
from pu_spark.data.arrow_values import standardized
from pu_spark.data.roles import Roles
from pu_spark.data.schema import Field, Schema, standard_type, unusable_type
from pu_spark.engines.local.table import LocalTable


def is_frame(value: Any) -> bool:
    return isinstance(value, pa.Table) or nw.dependencies.is_polars_dataframe(value)


def table_of(frame: Any, name: str) -> LocalTable:
    """A frame as a table that messages call `name`."""
    if not is_frame(frame):
        hint = " Call its `collect` first." if nw.dependencies.is_polars_lazyframe(frame) else ""
        kind = type(frame).__name__
        raise InputError(f"Expected a pandas, Polars or Spark DataFrame, or an Arrow table, but got {kind}.{hint}")
    names = frame.column_names if isinstance(frame, pa.Table) else frame.columns
    fields, arrays = [], []
    for position, column in enumerate(names):
        values = _arrow_column(frame, position)
        array = without_nan(standardized(values))
        is_empty = array.null_count == len(array) and not pa.types.is_struct(array.type)
        fields.append(Field(column, standard_type(array.type), is_empty, is_number_codes(values)))
        arrays.append(array)
    return LocalTable(Schema(name, fields), arrays)


def _arrow_column(frame: Any, position: int) -> pa.Array | pa.ChunkedArray:
    if isinstance(frame, pa.Table):
        return frame.column(position)
    values = nw.from_native(frame.to_series(position), series_only=True)
    if values.dtype in (nw.Object, nw.Int128, nw.UInt128):  # Arrow has no such types
        return pa.nulls(len(values), unusable_type(str(values.dtype)))
    return values.to_arrow()


def without_nan(array: pa.Array) -> pa.Array:
    """NaN means missing, as it does in pandas."""
    if pa.types.is_floating(array.type) and (is_nan := pc.is_nan(array)).true_count:
        return pc.if_else(is_nan, None, array)
    return array


def is_number_codes(values: pa.Array | pa.ChunkedArray) -> bool:
    """Whether a column is an unordered dictionary of whole numbers, which name things and measure nothing."""
    if not pa.types.is_dictionary(values.type) or values.type.ordered:
        return False
    if pa.types.is_floating(values.type.value_type):  # as whole numbers become beside a NaN
        numbers = without_nan(standardized(values))
        return bool(pc.all(pc.equal(pc.floor(numbers), numbers)).as_py())
    return pa.types.is_integer(values.type.value_type)


def with_columns(frame: Any, columns: Mapping[str, Any]) -> Any:
    own = nw.from_native(frame, eager_only=True)
    added = nw.from_arrow(pa.table(columns), backend=own.implementation)
    return own.with_columns(*added.iter_columns()).to_native()


def with_column_of(frame: Any, name: str, values: Any) -> Any:
    """The frame with a column of another frame of its kind, under `name`."""
    column = nw.from_native(values, series_only=True).alias(name)
    return nw.from_native(frame, eager_only=True).with_columns(column).to_native()


def beside_ids(rows: pa.Table, frame: Any, roles: Roles, classes: Collection[str]) -> Any:
    """The ids of `frame` and then `rows`. The columns of `classes` take its label's type."""
    if isinstance(frame, pa.Table):
        columns = {name: frame[name] for name in roles.ids}
        for name, values in zip(rows.column_names, rows.columns, strict=True):
            columns[name] = _cast(values, frame[roles.label].type) if name in classes else values
        return pa.table(columns)
    results = nw.from_arrow(rows, backend="polars").to_native()
    if classes:
        results = results.cast(dict.fromkeys(classes, frame.schema[roles.label]))
    return frame.select([frame[name] for name in roles.ids]).hstack(results) if roles.ids else results


def _cast(values: pa.ChunkedArray, type_: pa.DataType) -> pa.ChunkedArray:
    if pa.types.is_dictionary(type_):
        values = values.cast(type_.value_type).dictionary_encode()
    return values.cast(type_)
