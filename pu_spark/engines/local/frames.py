"""pandas frames to local tables, and results back to frames."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.core.contracts import Output
from pu_spark.data.arrow_values import standardised
from pu_spark.data.roles import Roles
from pu_spark.data.schema import Field, Schema, standard_type, unusable_type
from pu_spark.engines.interface import Table
from pu_spark.engines.local.table import LocalTable


def _columns(frame: pd.DataFrame) -> list[tuple[str, Any, bool]]:
    """The name and values of each column and each named level of the index, and whether it is a level."""
    columns = [(str(name), values, False) for name, values in frame.items()]
    taken = {name.casefold() for name, _, _ in columns}
    for position, name in enumerate(frame.index.names):
        if name is not None and str(name).casefold() not in taken:
            columns.append((str(name), pd.Series(frame.index.get_level_values(position)), True))
    return columns


def table_of(frame: pd.DataFrame, name: str) -> LocalTable:
    """A frame as a table that messages call `name`."""
    fields, arrays = [], []
    for column, values, is_index in _columns(frame):
        array = _to_arrow(values)
        is_empty = array.null_count == len(array) and not pa.types.is_struct(array.type)
        fields.append(Field(column, standard_type(array.type), is_empty, _is_number_codes(values), is_index))
        arrays.append(array)
    return LocalTable(Schema(name, fields), arrays)


def _is_number_codes(values: pd.Series) -> bool:
    """Whether a column is an unordered `category` of whole numbers, which name things and measure nothing."""
    if isinstance(values.dtype, pd.ArrowDtype) and pa.types.is_dictionary(type_ := values.dtype.pyarrow_dtype):
        return pa.types.is_integer(type_.value_type) and not type_.ordered
    if not isinstance(values.dtype, pd.CategoricalDtype) or values.dtype.ordered:
        return False
    categories = values.dtype.categories
    return categories.dtype.kind in "iuf" and bool((categories.to_numpy(float) % 1 == 0).all())


def _to_arrow(values: pd.Series) -> pa.Array:
    if isinstance(values.dtype, pd.SparseDtype):
        values = values.sparse.to_dense()
    if isinstance(values.dtype, pd.CategoricalDtype) and isinstance(values.dtype.categories, pd.IntervalIndex):
        values = values.cat.rename_categories(str)  # what `pd.cut` gives
    if values.dtype == object and hasattr(next(iter(values.dropna()), None), "toArray"):  # Spark's ML vectors
        values = values.map(lambda vector: vector.toArray(), na_action="ignore")
    try:
        array = pa.array(values, from_pandas=True)
        if isinstance(array.type, pa.BaseExtensionType):  # UUIDs, periods and intervals
            array = pa.array(values.astype(object).map(str, na_action="ignore"), from_pandas=True)
        array = standardised(array)
    except (pa.ArrowException, TypeError, OverflowError, UnicodeError):
        description = "mixed Python objects" if values.dtype == object else str(values.dtype)
        return pa.nulls(len(values), unusable_type(description))
    is_arrow_float = isinstance(values.dtype, pd.ArrowDtype) and pa.types.is_floating(array.type)
    return pc.if_else(pc.is_nan(array), None, array) if is_arrow_float else array


def frame_of(results: Table, outputs: Sequence[Output], frame: pd.DataFrame, roles: Roles) -> pd.DataFrame:
    """The results of scoring `frame`, with its index, and with its own types for ids and classes."""
    own = {name: values for name, values, _ in _columns(frame)}
    rows = results.to_arrow()
    columns = {name: own[name].array for name in roles.ids}
    for output in outputs:
        values = rows[output.name]
        is_class = output.kind == "class"
        columns[output.name] = _like_label(values, own[str(roles.label)]) if is_class else values.to_numpy()
    # A level that is named like a column would make that name ambiguous in a merge.
    index = frame.index.set_names([None if str(name) in columns else name for name in frame.index.names])
    return pd.DataFrame(columns, index=index, copy=True)


def _like_label(values: pa.ChunkedArray, label: pd.Series) -> Any:
    coded = values.combine_chunks().dictionary_encode()
    classes = coded.dictionary.to_pandas()
    dtype = label.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = pd.CategoricalDtype([*dtype.categories, *classes[~classes.isin(dtype.categories)]], dtype.ordered)
    return classes.astype(dtype).reindex(coded.indices.fill_null(-1).to_numpy()).array
