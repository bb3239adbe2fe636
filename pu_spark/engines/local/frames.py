"""Frames in memory to local tables, and results back to frames. Polars and Arrow go through `arrow_frames`."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from pu_spark.core.contracts import Output
from pu_spark.data.arrow_values import standardized
from pu_spark.data.roles import Roles
from pu_spark.data.schema import Field, Schema, is_list, standard_type, unusable_type
from pu_spark.engines.interface import Table
from pu_spark.engines.local import arrow_frames
from pu_spark.engines.local.table import LocalTable


def _columns(frame: pd.DataFrame) -> Iterator[tuple[str, pd.Series, bool]]:
    """The name and values of each column and each named level of the index, and whether it is a level."""
    yield from ((str(name), values, False) for name, values in frame.items())
    taken = {str(name).casefold() for name in frame.columns}
    for position, name in enumerate(frame.index.names):
        if name is not None and str(name).casefold() not in taken:
            yield str(name), pd.Series(frame.index.get_level_values(position)), True


def is_frame(value: Any) -> bool:
    return isinstance(value, pd.DataFrame) or arrow_frames.is_frame(value)


def table_of(frame: Any, name: str) -> LocalTable:
    """A frame as a table that messages call `name`."""
    if not isinstance(frame, pd.DataFrame):
        return arrow_frames.table_of(frame, name)
    fields, arrays = [], []
    for column, values, is_index in _columns(frame):
        array = _to_arrow(values)
        is_empty = array.null_count == len(array) and not pa.types.is_struct(array.type)
        fields.append(Field(column, standard_type(array.type), is_empty, _is_number_codes(values), is_index))
        arrays.append(array)
    return LocalTable(Schema(name, fields), arrays)


def _is_number_codes(values: pd.Series) -> bool:
    """Whether a column is an unordered `category` of whole numbers, which name things and measure nothing."""
    dtype = values.dtype
    if isinstance(dtype, pd.ArrowDtype):
        return arrow_frames.is_number_codes(pa.array(values))
    if not isinstance(dtype, pd.CategoricalDtype) or dtype.ordered:
        return False
    categories = dtype.categories
    return categories.dtype.kind in "iuf" and bool((categories.to_numpy(float) % 1 == 0).all())


def _holds_ml_vectors(values: np.ndarray) -> bool:
    present = (value for value in values if pd.isna(value) is not True)
    return hasattr(next(present, None), "toArray")


def _to_arrow(values: pd.Series) -> pa.Array:
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    if isinstance(values.dtype, pd.CategoricalDtype) and isinstance(values.dtype.categories, pd.IntervalIndex):
        values = values.cat.rename_categories(str)  # what `pd.cut` gives
    if values.dtype == object and _holds_ml_vectors(values.to_numpy()):
        values = values.map(lambda vector: vector.toArray(), na_action="ignore")
    try:
        is_numpy = isinstance(values.dtype, np.dtype)  # Arrow takes longer to unwrap a Series than to read a few rows
        array = pa.array(values.values if is_numpy else values, from_pandas=True)
        if isinstance(array.type, pa.BaseExtensionType):  # UUIDs, periods and intervals
            array = pa.array(values.astype(object).map(str, na_action="ignore"), from_pandas=True)
        array = standardized(array)
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError):
        description = "mixed Python objects" if values.dtype == object else str(values.dtype)
        return pa.nulls(len(values), unusable_type(description))
    return arrow_frames.without_nan(array) if isinstance(values.dtype, pd.ArrowDtype) else array


def column_names(frame: Any) -> list[str]:
    return [str(name) for name in (frame.column_names if isinstance(frame, pa.Table) else frame.columns)]


def with_columns(frame: Any, columns: Mapping[str, pa.Array]) -> Any:
    """The frame with these arrays added as columns, by position. Its own columns are not copied."""
    if not isinstance(frame, pd.DataFrame):
        return arrow_frames.with_columns(frame, columns)
    widened = frame.copy(deep=False)
    widened.columns = pd.Index(column_names(frame))  # under a MultiIndex, a new column's name would become a tuple
    for name, values in columns.items():
        widened[name] = pd.arrays.ArrowExtensionArray(values)
    return widened


def frame_of(results: Table, outputs: Sequence[Output], frame: Any, roles: Roles) -> Any:
    """The results of scoring `frame`, as the same kind of frame."""
    rows = results.to_arrow().select([output.name for output in outputs])
    classes = [output.name for output in outputs if output.kind == "class"]
    return beside_ids(rows, frame, roles, classes)


def beside_ids(rows: pa.Table, frame: Any, roles: Roles, classes: Collection[str] = ()) -> Any:
    """The ids of `frame` and then `rows`, with its index, and with its label's type for the columns of `classes`."""
    if not isinstance(frame, pd.DataFrame):
        return arrow_frames.beside_ids(rows, frame, roles, classes)
    columns = {name: _column(frame, name).array.copy() for name in roles.ids}
    for name, values in zip(rows.column_names, rows.columns, strict=True):
        if name in classes:
            columns[name] = _like_label(values, _column(frame, str(roles.label)))
        elif is_list(values.type):
            columns[name] = pd.Series(values.to_pylist(), dtype=object).array
        else:
            columns[name] = values.to_numpy().copy()  # Arrow's own memory is read-only
    # A level that is named like a column would make that name ambiguous in a merge.
    index = frame.index.set_names([None if str(name) in columns else name for name in frame.index.names])
    # pandas 3 would give Python strings a type of its own.
    typed = {name: pd.Series(values, dtype=values.dtype, copy=False) for name, values in columns.items()}
    return pd.DataFrame(typed, copy=False).set_axis(index)


def _column(frame: pd.DataFrame, name: str) -> pd.Series:
    return next(values for own, values, _ in _columns(frame) if own == name)


def _like_label(values: pa.ChunkedArray, label: pd.Series) -> Any:
    coded = values.combine_chunks().dictionary_encode()
    classes = coded.dictionary.to_pandas()
    dtype = label.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = pd.CategoricalDtype([*dtype.categories, *classes[~classes.isin(dtype.categories)]], dtype.ordered)
    return classes.astype(dtype).reindex(coded.indices.fill_null(-1).to_numpy()).array
