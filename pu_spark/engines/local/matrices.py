"""NumPy arrays and sparse matrices as Arrow tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, issparse

# A sparse matrix is made dense only up to these sizes.
MOST_DENSE_COLUMNS = 1000
MOST_DENSE_CELLS = 100_000_000
OTHER_COLUMNS = "nonzero columns"


def number_columns(matrix: Any) -> np.ndarray:
    """The positions of the columns to read as numbers: all of an array's, and the fullest of a sparse matrix's."""
    rows, width = matrix.shape
    if not issparse(matrix):
        return np.arange(width)
    room = min(MOST_DENSE_COLUMNS, max(MOST_DENSE_CELLS // rows, 1))
    filled = np.bincount(matrix.indices[matrix.data != 0], minlength=width)
    return np.sort(np.argsort(-filled, kind="stable")[:room])


def table_of_matrix(matrix: Any, names: Sequence[str], numbers: np.ndarray) -> pa.Table:
    """A column for each of `numbers`. The other columns become one of tags: the names of those that are not zero."""
    has_others = len(numbers) < len(names)
    dense = matrix[:, numbers] if has_others else matrix
    dense = dense.toarray(order="F") if issparse(dense) else np.asfortranarray(dense)
    columns = {names[position]: pa.array(values) for position, values in zip(numbers, dense.T, strict=True)}
    if has_others:
        positions = np.setdiff1d(np.arange(len(names)), numbers)
        others = csr_array(matrix[:, positions] != 0)
        tags = pa.array(names).take(positions[others.indices])
        columns[OTHER_COLUMNS] = pa.LargeListArray.from_arrays(others.indptr.astype(np.int64), tags)
    return pa.table(columns)
