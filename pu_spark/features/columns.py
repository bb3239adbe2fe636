"""The kinds of column, and the plain form in which an engine hands each to the encoder."""

from typing import Literal

import numpy as np
import pandas as pd

from pu_spark.core.storable import storable

Kind = Literal[
    "number",  # floats; booleans are 0 and 1
    "date",  # floats, days since 1970
    "timestamp",  # floats, seconds since 1970 in UTC
    "category",  # strings, which are always Python objects, with None for a null
    "text",  # strings, to be split into words
    "tags",  # strings: the items of an array, joined by TAG_SEPARATOR
    "vector",  # arrays of floats
]
DAY = 86_400.0  # seconds
TAG_SEPARATOR = "\x1f"
ID_COMMENT = "Id of the input row"  # marks the id columns of every output
CONTEXT_PREFIX = "__context/"  # begins the name of each column that is derived from other rows
KNOWN_NEARBY_PREFIX = f"{CONTEXT_PREFIX}known_"  # and of those among them that count other rows' labels

MAX_FEATURES = 5_000  # columns, with each position of an array counted as one
MAX_TEXT_BYTES = 1_000_000


@storable("column")
class Column:
    name: str
    kind: Kind


def seconds(values: pd.Series, column: Column) -> np.ndarray:
    """A column of dates or timestamps as seconds since 1970, with NaN where it is missing."""
    return np.asarray(values.to_numpy(np.float64, na_value=np.nan) * (DAY if column.kind == "date" else 1))


def thread_safe_index(values: np.ndarray | pd.Index) -> pd.Index:
    """An index that threads may search at once. pandas builds its hash table at the first search, with no lock."""
    index = pd.Index(values, dtype=values.dtype)
    index.get_indexer(index[:1])
    return index
