"""What is usual for a quantity within each value of a category: its median and its spread.

A row is compared with the rows of the other folds. Were its own value among them, a sampled row would look more usual
than an unsampled one, and an unlabeled row that stands for many would look more usual than a known positive.
"""

from typing import NamedTuple, Self

import numpy as np

from pu_spark.core.draws import choice
from pu_spark.core.storable import storable

_PEER_FOLDS = 10
_SPREAD_PRIOR_ROWS = 5.0  # a category's own spread counts for half when it has this many rows beyond its first
_NORMAL_IQR = 1.349  # in standard deviations
_LEAST_VARIANCE = 1e-4  # of the whole table's. It keeps a category with one fixed price from dividing by zero


@storable("usual")
class Usual:
    """Tables of [fold, category code], each from the sampled rows outside the fold."""

    centres: np.ndarray
    spreads: np.ndarray  # on the scale of a standard deviation
    is_own: np.ndarray  # true where the center rests more on the category's rows than on the whole table

    @classmethod
    def fit(cls, values: np.ndarray, codes: np.ndarray, levels: int, groups: np.ndarray, weights: np.ndarray) -> Self:
        """Learn from sampled rows, each of which stands for `weights` rows of the table. Codes are below `levels`."""
        weights = weights / weights.max()  # a class that is sampled whole must not make a category look better known
        rows = np.flatnonzero(np.isfinite(values))
        rows = rows[np.lexsort((weights[rows], values[rows]))]
        whole = _summarize(values[rows], np.zeros(len(rows), np.intp), 1, weights[rows])
        variance = whole.spreads[0] ** 2 or values[rows].var() or 1.0

        rows = rows[np.argsort(codes[rows], kind="stable")]
        values, codes, weights = values[rows], codes[rows], weights[rows]
        own_fold = choice(groups[rows], _PEER_FOLDS, "peer fold")
        tables = []
        for fold in range(_PEER_FOLDS):
            others = own_fold != fold
            each = _summarize(values[others], codes[others], levels, weights[others])
            tables.append(_shrink(each, whole.medians[0], variance))
        centres, spreads, is_own = map(np.array, zip(*tables, strict=True))
        return cls(centres, spreads, is_own)

    def cells(self, codes: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where in the tables each row finds its peers."""
        return choice(groups, len(self.centres), "peer fold"), codes


class _Summary(NamedTuple):
    """For each category code. A code with no rows has zeros."""

    rows: np.ndarray
    medians: np.ndarray
    spreads: np.ndarray


def _summarize(values: np.ndarray, codes: np.ndarray, levels: int, weights: np.ndarray) -> _Summary:
    """Weighted quartiles of every category at once. The rows are sorted by code, and then by value."""
    totals = np.bincount(codes, weights, levels)
    quartiles = np.zeros((3, levels))
    if len(values):
        counts = np.bincount(codes, minlength=levels)
        seen = counts > 0
        last = np.cumsum(counts)[seen] - 1
        first = last + 1 - counts[seen]
        # The rows lie end to end, each as long as its weight and with its value at its middle.
        middles = np.cumsum(weights) - weights / 2
        starts = middles[first] - weights[first] / 2
        wanted = starts + np.outer([0.25, 0.5, 0.75], totals[seen])
        quartiles[:, seen] = np.interp(np.clip(wanted, middles[first], middles[last]), middles, values)
    lower, medians, upper = quartiles
    return _Summary(totals, medians, (upper - lower) / _NORMAL_IQR)


def _shrink(each: _Summary, median: float, variance: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pull each category toward the whole table's `median` and `variance`, the more the fewer its rows.

    This is the empirical Bayes rule: where categories differ far more than the rows within one, a few rows are enough.
    """
    degrees = np.maximum(each.rows - 1, 0)
    within = np.average(each.spreads, weights=degrees) ** 2 if degrees.any() else variance
    within = max(within, _LEAST_VARIANCE * variance)
    between = max(variance - within, variance / 100)
    trust = each.rows * between / (each.rows * between + within)
    centres = median + trust * (each.medians - median)
    own_variance = (degrees * each.spreads**2 + _SPREAD_PRIOR_ROWS * within) / (degrees + _SPREAD_PRIOR_ROWS)
    spreads = np.sqrt(own_variance + (1 - trust) * between)
    return centres, spreads, trust > 0.5
