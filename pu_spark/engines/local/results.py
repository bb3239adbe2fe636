"""A model's outputs as Arrow arrays, and SQL over them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from pu_spark.core.contracts import Output


def output_arrays(
    scores: Mapping[str, np.ndarray], outputs: Sequence[Output], classes: list[str], label_type: pa.DataType
) -> list[pa.Array]:
    """NaN becomes null. A class number becomes that one of `classes`, in the label's type."""
    arrays = []
    if pa.types.is_null(label_type):  # a label column with no value has no type of its own
        label_type = pa.string()
    for output in outputs:
        values = scores[output.name]
        if output.kind == "class":
            arrays.append(pa.array(classes).cast(label_type).take(pa.array(values, mask=values < 0)))
        else:
            arrays.append(pa.array(values, from_pandas=True))
    return arrays


def query_arrow(rows: Any, statement: str, columns: Mapping[str, str]) -> pa.Table:
    """As `Queryable.query`, on an Arrow table or dataset whose columns have plain names."""
    import duckdb

    with duckdb.connect(config={"autoinstall_known_extensions": False, "TimeZone": "UTC"}) as database:
        chosen = ", ".join(f'"{name}" AS "{key}"' for key, name in columns.items())
        database.from_arrow(rows).project(chosen).create_view("chosen")
        return database.sql(statement.format(rows="chosen")).to_arrow_table()
