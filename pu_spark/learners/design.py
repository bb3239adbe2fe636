"""Features to the matrix that a scikit-learn classifier expects: finite, scaled, and with no codes."""

from typing import Self

import numpy as np
from scipy.sparse import csr_array, hstack

from pu_spark.core.batch import FIRST_LEVEL, UNSEEN, Batch, Features
from pu_spark.core.storable import storable
from pu_spark.features.columns import KNOWN_NEARBY_PREFIX

_ONE_HOT_LEVELS = 1_000
_WORD_COEFFICIENTS = 100_000  # a learner has one for each word and class
_DENSE_COLUMNS = 300  # the most one-hot or word columns that a dense matrix holds
_LINEAR_RANGE = 4.0  # standard deviations; further out, values are compressed but keep their order


@storable("design")
class Design:
    centre: np.ndarray
    median: np.ndarray
    scale: np.ndarray
    flags_missing: np.ndarray  # the numbers that get a column saying whether they are missing
    category_codes: list[int]  # how many codes of each category get a column
    word_weights: list[np.ndarray]  # inverse document frequency of each text column's common words
    sparse: bool
    linear_range: float

    @classmethod
    def fit(cls, sample: Batch, accepts_sparse: bool = True) -> Self:
        features = sample.features
        layout = features.layout
        centre, median, scale = np.array([_location(values) for values in features.numbers]).reshape(-1, 3).T
        # Beside an entity's own column, a count of its other positives gives away a row's label. It is scaled to zero.
        scale[[column.startswith(KNOWN_NEARBY_PREFIX) for column, _ in layout.numbers]] = np.inf
        codes = [FIRST_LEVEL + min(levels.common, _ONE_HOT_LEVELS) for levels in layout.categories]
        most_words = _WORD_COEFFICIENTS // max(int(sample.labels.max()) + 1, 2)
        words = [min(levels.common, most_words) for levels in layout.words]
        sparse = accepts_sparse and sum(codes) + sum(words) > _DENSE_COLUMNS
        if not sparse:
            most = _shared_limit(codes + words, _DENSE_COLUMNS if accepts_sparse else 2 * _DENSE_COLUMNS)
            codes, words = [min(size, most) for size in codes], [min(size, most) for size in words]
        weights = [
            1 + np.log((1 + len(features)) / (1 + np.bincount(column.indices, minlength=size)[:size]))
            for column, size in zip(features.words, words, strict=True)
        ]
        flags_missing = np.flatnonzero(np.isnan(features.numbers).any(axis=1))
        return cls(centre, median, scale, flags_missing, codes, weights, sparse, _LINEAR_RANGE)

    def numbers(self, features: Features) -> np.ndarray:
        """The numbers as [row, number], scaled, with the median in place of what is missing."""
        scaled = np.where(np.isnan(features.numbers.T), self.median, features.numbers.T)
        with np.errstate(over="ignore"):
            scaled -= self.centre
            scaled /= self.scale
        is_far = ~(np.abs(scaled) <= self.linear_range)
        far = np.nan_to_num(scaled[is_far])
        near = np.clip(far, -self.linear_range, self.linear_range)
        scaled[is_far] = near + np.sign(far) * np.log1p(np.log1p(np.abs(far - near)))
        return scaled

    def indicators(self, features: Features) -> list[csr_array]:
        """One-hot blocks, as [row, value]: whether each number is missing, and each category's value."""
        missing = np.isnan(features.numbers[self.flags_missing]).astype(np.int32)
        blocks = []
        for codes, size in zip([*missing, *features.categories], [2] * len(missing) + self.category_codes, strict=True):
            starts = np.arange(len(codes) + 1, dtype=np.int32)
            blocks.append(
                csr_array((np.ones(len(codes)), np.where(codes < size, codes, UNSEEN), starts), (len(codes), size))
            )
        return blocks

    def words(self, features: Features) -> list[csr_array]:
        """Each text column's common words, as zeros and ones."""
        return [column[:, : len(weights)] for column, weights in zip(features.words, self.word_weights, strict=True)]

    def matrix(self, features: Features) -> np.ndarray | csr_array:
        """Numbers, indicators, and each text column as TF-IDF of unit length."""
        blocks = self.indicators(features)
        for column, weights in zip(self.words(features), self.word_weights, strict=True):
            lengths = np.repeat(np.sqrt(column @ weights**2), np.diff(column.indptr))
            blocks.append(csr_array((weights[column.indices] / lengths, column.indices, column.indptr), column.shape))
        if self.sparse:
            return hstack([csr_array(self.numbers(features)), *blocks], format="csr")
        return np.hstack([self.numbers(features), *(block.toarray() for block in blocks)])


def _location(values: np.ndarray) -> tuple[float, float, float]:
    """Mean, median and standard deviation, the first and last with the extremes pulled in."""
    values = np.clip(values[np.isfinite(values)], -1e150, 1e150)
    if not len(values):
        return 0.0, 0.0, 1.0
    low, median, high = np.quantile(values, [0.005, 0.5, 0.995])
    trimmed = np.clip(values, low, high) if high > low else values
    return trimmed.mean(), median, trimmed.std() or 1.0


def _shared_limit(sizes: list[int], total: int) -> int:
    """The largest cap on each size that keeps their sum within the total, and no less than four."""
    caps = np.arange(4, total + 1)
    return int(caps[np.minimum.outer(caps, sizes).sum(axis=1) <= total].max(initial=4))
