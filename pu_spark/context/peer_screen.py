"""Shortlists the comparisons with peers that may explain known positives, from all that a table allows.

A table of 500 columns has 125,000 ratios for each category, so none is worked out here. The logarithm of a ratio is a
difference of two logarithms, and a mean is linear. So each column is centered on its category's mean once, and the mean
and variance of every ratio follow from products of matrices. Arrays are [column, row], with NaN where missing.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from pu_spark.context.peers import Candidate, on_scale
from pu_spark.core.batch import FIRST_LEVEL, Batch
from pu_spark.core.draws import choice
from pu_spark.features.columns import CONTEXT_PREFIX

_SHORTLIST, _SHORTLIST_PER_CATEGORY = 64, 16
_ROWS_PER_LEVEL = 40  # to find a category's means from
_ROWS_OF_A_LARGE_LEVEL = 30
_CLEAR_EFFECT = 4.0  # standard errors by which a category must move some column
_FEWEST_CATEGORIES, _CENTRED_COLUMNS = 4, 400  # a narrow table has room for more categories
_MOST_RATIO_COLUMNS = 512
_FEWEST_VALUES = 5  # in either class, to judge a quantity by


class Scale(NamedTuple):
    number: int
    is_log: bool


class _Moments(NamedTuple):
    rows: np.ndarray
    mean: np.ndarray
    variance: np.ndarray


class Screen:
    """Rough distances from the usual, for the `rows` of a sample."""

    def __init__(self, sample: Batch, rows: np.ndarray) -> None:
        self._is_positive = sample.labels[rows] == 1
        self._scales = _scales(sample, rows)
        self._centred: dict[int | None, np.ndarray] = {}  # by category
        if self._scales:
            self._centre(sample, rows)

    @property
    def categories(self) -> list[int]:
        """The categories within which some column's usual value clearly differs."""
        return [category for category in self._centred if category is not None]

    @property
    def size(self) -> int:
        """About how many comparisons the shortlist is chosen from."""
        return len(self._centred) * len(self._scales) * (len(self._scales) + 1) // 2

    def distances(self, candidate: Candidate) -> np.ndarray:
        centred = self._centred[candidate.category]
        values = centred[self._scales.index(Scale(candidate.number, candidate.is_log))]
        return (
            values
            if candidate.divisor is None
            else values - centred[self._scales.index(Scale(candidate.divisor, True))]
        )

    def shortlist(self) -> list[Candidate]:
        """The comparisons that set the positives apart most, beyond what their own columns do."""
        if not self._scales:
            return []
        plain = self._column_divergences(self._centred[None])
        merits: dict[Candidate, float] = {}
        for category, centred in self._centred.items():
            alone = self._column_divergences(centred)
            found = {
                Candidate(scale.number, None, category, scale.is_log): merit
                for scale, merit in zip(self._scales, alone - plain, strict=True)
            }
            found |= self._ratios(category, np.maximum(alone, plain))
            merits |= {candidate: found[candidate] for candidate in _best(found, _SHORTLIST_PER_CATEGORY)}
        return _best(merits, _SHORTLIST)

    def _centre(self, sample: Batch, rows: np.ndarray) -> None:
        """Center the columns on the whole table, and on the categories that explain most of some column."""
        layout, codes = sample.features.layout, sample.features.categories
        needed = [max(len(rows), _ROWS_PER_LEVEL * levels.common) for levels in layout.categories]
        reference = np.flatnonzero(sample.labels == 0)[: max(needed, default=0)]
        values = self._standardized(sample.features.numbers, np.concatenate([rows, reference]))
        self._centred[None] = values[:, : len(rows)]
        filled, present = (np.ascontiguousarray(each.T) for each in _filled(values[:, len(rows) :]))

        def totals(category: int, among: np.ndarray | slice) -> _LevelTotals:
            first, levels = slice(needed[category]), FIRST_LEVEL + len(layout.categories[category].values)
            own_codes = codes[category, reference[first]]
            return _LevelTotals.of(own_codes[among], levels, filled[first][among], present[first][among])

        usable = [at for at in range(len(needed)) if sample.times is None or _has_large_levels(codes[at])]
        shares = {category: totals(category, slice(None)).explained_share() for category in usable}
        own_half, reference_half = (choice(sample.groups[each], 2, "peer screen") for each in (rows, reference))
        for category in _best(shares, max(_FEWEST_CATEGORIES, _CENTRED_COLUMNS // len(self._scales))):
            # Each half takes its means from the other. Leaving out only the row would shift class 0 alone.
            means = np.array([totals(category, reference_half[: needed[category]] != half).means() for half in (0, 1)])
            self._centred[category] = self._centred[None] - means[own_half, codes[category, rows]].T

    def _standardized(self, numbers: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Each scale's values about their median. Logarithms keep their unit, so that their differences are ratios."""
        values = np.empty((len(self._scales), len(rows)), np.float32)
        for scaled, scale in zip(values, self._scales, strict=True):
            column = on_scale(numbers[scale.number, rows], scale.is_log)
            first = column[: len(self._is_positive)]
            ordered = np.sort(first[~np.isnan(first)])
            column -= ordered[len(ordered) // 2]
            if not scale.is_log:
                unit = ordered[-1 - len(ordered) // 100] - ordered[len(ordered) // 100] or ordered[-1] - ordered[0]
                column = np.clip(column, -10 * unit, 10 * unit) / unit
            scaled[:] = column
        return values

    def _column_divergences(self, centred: np.ndarray) -> np.ndarray:
        return _divergence(*(_column_moments(centred[:, side]) for side in (self._is_positive, ~self._is_positive)))

    def _ratios(self, category: int | None, alone: np.ndarray) -> dict[Candidate, float]:
        """The best ratios within a category, each with its divergence less that of its better column, from `alone`."""
        columns = np.flatnonzero([scale.is_log for scale in self._scales])
        columns = np.sort(columns[np.argsort(-alone[columns], kind="stable")[:_MOST_RATIO_COLUMNS]])
        centred = self._centred[category][columns]
        together = _divergence(*(_ratio_moments(centred[:, side]) for side in (self._is_positive, ~self._is_positive)))
        merits = np.triu(together - np.maximum.outer(alone[columns], alone[columns]), 1)
        firsts, seconds = np.nonzero(merits > 0)
        best = np.argsort(-merits[firsts, seconds], kind="stable")[:_SHORTLIST_PER_CATEGORY]
        numbers = [self._scales[column].number for column in columns]
        return {
            Candidate(numbers[first], numbers[second], category, True): merits[first, second]
            for first, second in zip(firsts[best], seconds[best], strict=True)
        }


class _LevelTotals(NamedTuple):
    """Of some rows of class 0, as [category code, column]."""

    sums: np.ndarray
    counts: np.ndarray
    squares: np.ndarray  # [column], over all codes

    @classmethod
    def of(cls, codes: np.ndarray, levels: int, filled: np.ndarray, present: np.ndarray) -> "_LevelTotals":
        rows = len(codes)
        membership = csr_array((np.ones(rows, np.float32), codes, np.arange(rows + 1)), shape=(rows, levels)).T
        return cls(membership @ filled, membership @ present, np.einsum("rc,rc->c", filled, filled))

    def explained_share(self) -> float:
        """The largest share of a column's variance that the category clearly explains, by analysis of variance."""
        rows, levels = self.counts.sum(axis=0), np.count_nonzero(self.counts, axis=0)
        explained = (self.sums**2 / np.maximum(self.counts, 1)).sum(axis=0)
        with np.errstate(divide="ignore", invalid="ignore"):
            of_mean = self.sums.sum(axis=0) ** 2 / rows
            within = np.maximum(self.squares - explained, 0) / (rows - levels)
            between = (explained - of_mean) / (levels - 1)
            errors = np.log(between / within) / np.sqrt(2 / (levels - 1) + 2 / (rows - levels))
            shares = 1 - within * (rows - 1) / (self.squares - of_mean)
        return float(shares[errors > _CLEAR_EFFECT].max(initial=0))

    def means(self) -> np.ndarray:
        """A code with no rows has 0, which is the table's median."""
        return self.sums / np.maximum(self.counts, 1)


def _scales(sample: Batch, rows: np.ndarray) -> list[Scale]:
    """Each plain number column by its size and, if it changes sign or is often zero, by its value as well."""
    scales = []
    for number, (column, part) in enumerate(sample.features.layout.numbers):
        if part or column.startswith(CONTEXT_PREFIX):
            continue
        values = sample.features.numbers[number, rows]
        values = values[np.isfinite(values)]
        if len(np.unique(np.abs(values[values != 0]))) < 3:  # a flag
            continue
        scales.append(Scale(number, is_log=True))
        if max(np.mean(values > 0), np.mean(values < 0)) < 0.95:
            scales.append(Scale(number, is_log=False))
    return scales


def _filled(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values with 0 where missing, and 1 where present."""
    present = ~np.isnan(values)
    return np.where(present, values, np.float32(0)), present.astype(np.float32)


def _moments(rows: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> _Moments:
    mean = sums / np.maximum(rows, 1)
    return _Moments(rows, mean, np.maximum(squares / np.maximum(rows, 1) - mean**2, 0))


def _column_moments(values: np.ndarray) -> _Moments:
    filled, present = _filled(values)
    return _moments(present.sum(axis=1), filled.sum(axis=1), np.square(filled).sum(axis=1))


def _ratio_moments(logs: np.ndarray) -> _Moments:
    """Of the difference of every two columns, over the rows that have both, as [column, column]."""
    filled, present = _filled(logs)
    has_gaps = ~present.all(axis=1)

    def where_other_is_present(values: np.ndarray) -> np.ndarray:
        totals = np.repeat(values.sum(axis=1, keepdims=True), len(values), axis=1)
        totals[:, has_gaps] = values @ present[has_gaps].T
        return totals

    sums = where_other_is_present(filled)
    squares = where_other_is_present(np.square(filled))
    return _moments(where_other_is_present(present), sums - sums.T, squares + squares.T - 2 * (filled @ filled.T))


def _divergence(positives: _Moments, others: _Moments) -> np.ndarray:
    """How far the positives lie from the others: Kullback and Leibler's divergence of two normals, times the rows."""
    least = 1e-4  # above float32's rounding, so that two columns in a fixed ratio do not diverge
    ratio = (positives.variance + least) / (others.variance + least)
    shift = (positives.mean - others.mean) ** 2 / (others.variance + least)
    is_judged = np.minimum(positives.rows, others.rows) >= _FEWEST_VALUES
    return np.where(is_judged, positives.rows * (ratio - 1 - np.log(ratio) + shift) / 2, 0)


def _best(merits: dict, most: int) -> list:
    """The keys with the highest merits above zero."""
    return sorted((key for key in merits if merits[key] > 0), key=lambda key: -merits[key])[:most]


def _has_large_levels(codes: np.ndarray) -> bool:
    """Whether most sampled rows have many peers. With `time`, only such a category is used.

    Among a few peers, one later row moves the median, and may tell what became of an earlier one.
    """
    present = codes[codes >= FIRST_LEVEL]
    return len(present) > 0 and bool(np.median(np.bincount(present)[present]) >= _ROWS_OF_A_LARGE_LEVEL)
