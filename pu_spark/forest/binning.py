"""Features to 8-bit bins: numbers first, then categories, then words.

Categories are ordered by how common they are, with the rare and the unseen together in the last bin.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.sparse import csr_array, hstack

from pu_spark.core.batch import FIRST_LEVEL, UNSEEN, Features
from pu_spark.core.jit import kernel
from pu_spark.core.storable import storable
from pu_spark.features.columns import KNOWN_NEARBY_PREFIX
from pu_spark.forest.growing import Sparse

EDGES = 127  # at most 127, so that a bin fits in a byte
WORDS_PER_FOREST = 5000
_ROWS_FOR_EDGES = 50_000
_SEARCH_ROWS = 512


def arrays_of(matrix: csr_array) -> Sparse:
    """A sparse matrix's row starts and indices, always as int32, so that the kernels compile once."""
    return matrix.indptr.astype(np.int32, copy=False), matrix.indices.astype(np.int32, copy=False)


@dataclass(frozen=True)
class Binned:
    dense: np.ndarray  # uint8 [feature, row]
    words: csr_array  # [row, word]; a word's bin is 1 where the row holds it, else 0
    rising: tuple[int, ...] = ()  # the dense features whose higher bins may only make class 1 likelier

    def __len__(self) -> int:
        return self.dense.shape[1]

    @property
    def width(self) -> int:
        return len(self.dense) + self.words.shape[1]

    @property
    def is_rising(self) -> np.ndarray:
        """`rising` as a mask over all features."""
        mask = np.zeros(self.width, bool)
        mask[list(self.rising)] = True
        return mask

    def of_rows(self, rows: np.ndarray) -> tuple[np.ndarray, Sparse, Sparse]:
        """A bag's dense bins, its words by row, and its rows by word."""
        if not self.words.shape[1]:
            starts = np.zeros(len(rows) + 1, np.int32)
            return _gather(self.dense, rows), (starts, starts[:0]), (starts[:1], starts[:0])
        by_row = self.words[rows]
        return _gather(self.dense, rows), arrays_of(by_row), arrays_of(by_row.tocsc())

    def take(self, rows: np.ndarray) -> "Binned":
        words = self.words[rows] if self.words.shape[1] else csr_array((len(rows), 0), dtype=np.uint8)
        return Binned(_gather(self.dense, rows), words, self.rising)

    def with_numbers(self, bins: np.ndarray) -> "Binned":
        """The same rows with more features in front."""
        rising = tuple(len(bins) + feature for feature in self.rising)
        return Binned(np.vstack([bins, self.dense]), self.words, rising) if len(bins) else self


@storable("binning")
class Binning:
    """Turns features into bins. A number's bin 0 is for missing values, and bin b is above b - 1 of its edges."""

    edges: np.ndarray  # float64 [number, edge], rising, padded with infinity to a power of two
    missing_bin: np.ndarray  # 0, or the median's bin for a feature that was never missing in training
    max_words: int  # shared equally by the text columns

    def __post_init__(self) -> None:
        numbers, width = self.edges.shape
        if numbers != len(self.missing_bin) or width.bit_count() != 1 or width > 128:
            raise ValueError("the bin edges have the wrong shape")

    @classmethod
    def fit(cls, numbers: np.ndarray) -> Self:
        edges = np.full((len(numbers), 1 << EDGES.bit_length()), np.inf)
        missing_bin = np.zeros(len(numbers), np.uint8)
        for feature, column in enumerate(numbers):
            values = column[~np.isnan(column)]
            values = np.sort(values[:: len(values) // _ROWS_FOR_EDGES + 1])
            found = _edges(values)
            edges[feature, : len(found)] = found
            if len(values) and not np.isnan(column).any():
                missing_bin[feature] = 1 + np.searchsorted(found, values[len(values) // 2])
        return cls(edges, missing_bin, WORDS_PER_FOREST)

    def of_numbers(self, numbers: np.ndarray) -> np.ndarray:
        if len(numbers) != len(self.edges):
            raise ValueError(f"{len(self.edges)} numeric features were binned, and {len(numbers)} arrived")
        bins = np.empty(numbers.shape, np.uint8)
        _search(np.ascontiguousarray(numbers), self.edges, self.missing_bin, bins)
        return bins

    def apply(self, features: Features) -> Binned:
        layout = features.layout
        parts = [self.of_numbers(features.numbers)]
        for codes, levels in zip(features.categories, layout.categories, strict=True):
            rare = min(FIRST_LEVEL + levels.common, 255)
            parts.append(np.where(codes == UNSEEN, rare, np.minimum(codes, rare)).astype(np.uint8)[None])
        words = [
            column[:, : min(levels.common, self.max_words // len(layout.words))]
            for column, levels in zip(features.words, layout.words, strict=True)
        ]
        no_words = csr_array((len(features), 0), dtype=np.uint8)
        # Within one entity, a positive has fewer positives nearby than its neighbors have. Trees that learned
        # from that would recover held-out labels, so more positives nearby may never lower a score.
        rising = tuple(at for at, (name, _) in enumerate(layout.numbers) if name.startswith(KNOWN_NEARBY_PREFIX))
        return Binned(np.vstack(parts), hstack(words, format="csr") if words else no_words, rising)


def _edges(values: np.ndarray) -> np.ndarray:
    """Cut points between distinct sorted values, closer together in the tails, where rare classes live."""
    distinct = np.unique(values)
    below = np.arange(len(distinct) - 1)
    if len(below) > EDGES:
        chosen = np.searchsorted(distinct, values[quantile_ranks(len(values), EDGES)])
        below = np.unique(np.minimum(chosen, len(distinct) - 2))
    return cuts_after(distinct, below)


def quantile_ranks(rows: int, count: int) -> np.ndarray:
    """`count` positions among sorted rows, closer together in the tails."""
    shares = (1 - np.cos(np.linspace(0, np.pi, count + 2)[1:-1])) / 2
    return (shares * rows).astype(np.intp)


def cuts_after(ordered: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """A cut point between the sorted value at each position and the next."""
    low, high = ordered[positions], ordered[positions + 1]
    with np.errstate(invalid="ignore"):
        middle = low / 2 + high / 2
    return np.where(middle < high, middle, low)


@kernel
def _search(numbers: np.ndarray, edges: np.ndarray, missing_bin: np.ndarray, bins: np.ndarray) -> None:
    """A binary search with no branch, one halving at a time for a run of rows, so that it vectorizes."""
    below = np.empty(_SEARCH_ROWS, np.uint64)
    halvings = int(np.log2(edges.shape[1]) + 0.5)
    for feature in range(len(numbers)):
        cuts, missing = edges[feature], missing_bin[feature]
        for start in range(0, numbers.shape[1], _SEARCH_ROWS):
            values, out = numbers[feature, start : start + _SEARCH_ROWS], bins[feature, start : start + _SEARCH_ROWS]
            below[:] = 0
            for shift in range(halvings - 1, -1, -1):
                half = np.uint64(1 << shift)
                for row in range(len(values)):
                    probe = below[row] + half
                    below[row] = probe if cuts[probe - np.uint64(1)] < values[row] else below[row]
            for row in range(len(values)):
                out[row] = np.uint8(below[row] + np.uint64(1)) if values[row] == values[row] else missing


@kernel
def _gather(dense: np.ndarray, rows: np.ndarray) -> np.ndarray:
    bins = np.empty((len(dense), len(rows)), np.uint8)
    for feature in range(len(dense)):
        column, out = dense[feature], bins[feature]
        for position in range(len(rows)):
            out[position] = column[np.uint64(rows[position])]
    return bins
