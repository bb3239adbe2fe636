"""Lets trees see a class that lies at exact values or in narrow ranges of a number, which the bins blur.

The number is cut into cells of several sizes, counted in sampled rows, with a cell for each repeated value.
Where a class gathers in some cells far beyond chance, the cells are treated as the codes of `fold_rates`.
"""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from scipy.special import gammaln

from pu_spark.core.batch import Batch, Features
from pu_spark.core.draws import scramble
from pu_spark.core.storable import storable
from pu_spark.features.derived import without_derived
from pu_spark.forest.binning import EDGES, cuts_after, quantile_ranks
from pu_spark.learners.fold_rates import PRIOR_POSITIVES, fold_counts, rate_bins, rate_table

_CELL_ROWS = (4, 16, 64, 256)
# A cell is compared with the stretch of the number that it lies in, which must hold enough of the class to have a rate.
_CLASS_ROWS_A_STRETCH = 25
_ODD_SHARES = (1e-4, 1e-3, 1e-2, 0.1, 0.5)  # of the cells, that may have a rate of their own
_FALSE_ALARMS = 0.01  # the most tables with random labels in which any number is chosen
_MOST_COUNTS = 200_000  # cells times classes
_MOST_RATES = 16  # each costs scoring time
_STEPS = 2  # bins for each unit of log lift; with more, trees split on the differences between folds


class Cells(NamedTuple):
    """One way to cut a number, and the evidence that a class gathers in its cells."""

    feature: int
    edges: np.ndarray
    label: int
    evidence: float


@storable("number_rates")
class NumberRates:
    features: list[int]  # positions among the numbers, once for each class and size of cell
    edges: list[np.ndarray]  # for each, between its cells
    counts: list[np.ndarray]  # for each, sample rows as [fold, whether of the class, cell]
    prior_positives: float
    steps: int

    @classmethod
    def fit(cls, sample: Batch) -> Self:
        features, edges, counts = [], [], []
        # A derived distance has no exact values to find, and its steep tails would pass for narrow ranges.
        for cells in _telling_cells(without_derived(sample))[:_MOST_RATES]:
            codes = _cell_of(sample.features.numbers[cells.feature], cells.edges)
            features.append(cells.feature)
            edges.append(cells.edges)
            counts.append(fold_counts(sample.groups, sample.labels == cells.label, codes, len(cells.edges) + 2))
        return cls(features, edges, counts, PRIOR_POSITIVES, _STEPS)

    @cached_property
    def _tables(self) -> list[np.ndarray]:
        return [rate_table(counts, self.prior_positives, self.steps)[:1] for counts in self.counts]

    def cells(self, features: Features) -> list[np.ndarray]:
        """Each row's cell in each of the chosen numbers."""
        return [_cell_of(features.numbers[at], edges) for at, edges in zip(self.features, self.edges, strict=True)]

    def bins(self, batch: Batch, fold: int | None = None, cells: list[np.ndarray] | None = None) -> np.ndarray:
        """The bins as [feature, row], for the trees that hold out `fold`. Pass `cells` to find them only once."""
        return rate_bins(self._tables, cells or self.cells(batch.features), batch.groups, fold)


def _cell_of(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Cell 0 is for missing values."""
    return np.where(np.isnan(values), 0, 1 + np.searchsorted(edges, values))


def _telling_cells(sample: Batch) -> list[Cells]:
    """The ways to cut a number in which a class gathers beyond chance, the strongest first."""
    classes = np.unique(sample.labels)
    classes = classes[1:] if len(classes) <= 2 else classes  # one of two classes says all
    log_factorials = gammaln(1 + np.arange(len(sample) + 2))
    tries = max(1, len(sample.features.numbers) * len(classes) * len(_CELL_ROWS))
    least_evidence = np.log(tries / _FALSE_ALARMS)  # chance gives a Bayes factor of B in under 1 of B tries
    found = []
    for feature, (values, labels) in enumerate(_independent_values(sample)):
        ordered = np.sort(values)
        class_ranks = [np.searchsorted(ordered, np.sort(values[labels == label])) for label in classes]
        stretches = min(1 + max(map(len, class_ranks), default=0) // _CLASS_ROWS_A_STRETCH, EDGES + 1)
        for starts, first_cells in _cuttings(ordered, stretches):
            if len(starts) * len(classes) > _MOST_COUNTS:
                continue
            rows = np.diff(starts, append=len(ordered))
            for label, ranks in zip(classes, class_ranks, strict=True):
                hits = np.bincount(np.searchsorted(starts, ranks, "right") - 1, minlength=len(starts))
                evidence = _evidence(hits, rows, first_cells, log_factorials)
                if evidence > least_evidence:
                    found.append(Cells(feature, cuts_after(ordered, starts[1:] - 1), int(label), evidence))
    return sorted(found, key=lambda cells: -cells.evidence)


def _independent_values(sample: Batch) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each number's values with their labels. The rows of a group that share both count once."""
    grouped = np.flatnonzero(pd.Series(sample.groups).duplicated(keep=False))
    group_and_label = scramble(sample.groups[grouped] + sample.labels[grouped].astype(np.uint64), "witness")
    for values in sample.features.numbers:
        is_repeat = pd.Series(group_and_label ^ values[grouped].view(np.uint64)).duplicated()
        is_counted = ~np.isnan(values)
        is_counted[grouped[is_repeat]] = False
        yield values[is_counted], sample.labels[is_counted]


def _cuttings(ordered: np.ndarray, stretches: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each size of cell: where the cells start among the sorted values, and each stretch's first cell."""
    is_new = np.append(True, ordered[1:] != ordered[:-1])
    if is_new.sum() <= EDGES + 1:
        return  # every value has a bin of its own
    run_starts = np.append(np.flatnonzero(is_new), len(ordered))  # a run is the rows of one value
    run_rows = np.diff(run_starts)
    run_start_of = np.repeat(run_starts[:-1], run_rows)
    stretch_starts = np.unique(np.append(0, run_start_of[quantile_ranks(len(ordered), stretches - 1)]))
    finer_cells = 0
    for size in _CELL_ROWS:
        repeated = np.flatnonzero(run_rows >= size)
        is_start = np.zeros(len(ordered) + 1, bool)
        for cuts in (run_start_of[::size], run_starts[repeated], run_starts[repeated + 1], stretch_starts):
            is_start[cuts] = True
        starts = np.flatnonzero(is_start[:-1])
        if len(starts) != finer_cells:
            yield starts, np.searchsorted(starts, stretch_starts)
        finer_cells = len(starts)


def _evidence(hits: np.ndarray, rows: np.ndarray, first_cells: np.ndarray, log_factorials: np.ndarray) -> float:
    """The log Bayes factor that some cells have a rate of their own, uniform on [0, 1], and not their stretch's."""
    rates = (np.add.reduceat(hits, first_cells) + 0.5) / (np.add.reduceat(rows, first_cells) + 1)
    widths = np.diff(first_cells, append=len(rows))
    misses = rows - hits
    at_own_rate = log_factorials[hits] + log_factorials[misses] - log_factorials[rows + 1]
    at_shared_rate = hits * np.repeat(np.log(rates), widths) + misses * np.repeat(np.log1p(-rates), widths)
    factors = np.exp(np.minimum(at_own_rate - at_shared_rate, 500))
    by_share = [np.log(1 - share + share * factors).sum() for share in _ODD_SHARES]
    return float(max(by_share) - np.log(len(by_share)))
