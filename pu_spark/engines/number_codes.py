"""A pandas `category` of whole numbers is stored as floats when it holds a NaN. Only its values can tell."""

from dataclasses import replace
from typing import TypeVar

import pyarrow as pa

from pu_spark.data.schema import Schema
from pu_spark.engines.interface import Table

AnyTable = TypeVar("AnyTable", bound=Table)


def with_fractions_as_numbers(table: AnyTable) -> AnyTable:
    """The table, in which a category of floats stays one only if all are whole. To have any costs a pass."""
    fields = table.schema.fields
    floats = [field.name for field in fields if field.is_categorical and pa.types.is_floating(field.type)]
    if not floats:
        return table
    columns = {f"float{position}": name for position, name in enumerate(floats)}
    counts = ", ".join(f"count(CASE WHEN NOT isnan({key}) AND {key} % 1 <> 0 THEN 1 END) AS {key}" for key in columns)
    (fractions,) = table.query(f"SELECT {counts} FROM {{rows}}", columns).to_pylist()
    numbers = {name for key, name in columns.items() if fractions[key]}
    fields = [replace(field, is_categorical=False) if field.name in numbers else field for field in fields]
    table.schema = Schema(table.schema.table, fields)
    return table
