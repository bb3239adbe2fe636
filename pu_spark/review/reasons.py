"""Which source columns a result rests on, found by swapping their values and scoring again. It suits any model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import factorial
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from pu_spark.core.batch import Batch, Features, Layout
from pu_spark.features.derived import derived_columns
from pu_spark.review.drift import column_drift, column_histograms

Score = Callable[[Batch], np.ndarray]
Reasons = list[tuple[str, float]]  # one row's: each column with its contribution

REASONS = 3
_CANDIDATES = 60
_CELLS_AT_ONCE = 2_000_000


class Subject(NamedTuple):
    """What a reason is about. Those that are about the same columns are twins, such as one ratio in two categories."""

    columns: frozenset[str]
    within: str | None = None  # the category that its sentence names

    def overlaps(self, other: "Subject") -> bool:
        return bool(self.columns & other.columns) or self.within in other.columns or other.within in self.columns


def source_columns(layout: Layout) -> list[str]:
    return sorted({column for column, _ in layout.numbers} | {each.column for each in layout.categories + layout.words})


def candidates(sample: Batch) -> list[str]:
    """Every column, or of a wide table those that differ most between the commonest class and the rest."""
    columns = source_columns(sample.features.layout)
    if len(columns) <= _CANDIDATES:
        return columns
    commonest = sample.labels == np.bincount(sample.labels, sample.weights).argmax()
    gaps = (
        column_drift(column_histograms(sample.take(commonest)), sample.take(~commonest)) if not commonest.all() else {}
    )
    gaps |= {levels.column: np.inf for levels in sample.features.layout.words}  # a histogram sees only common words
    gaps |= dict.fromkeys(derived_columns(sample.features.layout), np.inf)
    return sorted(columns, key=lambda column: -gaps.get(column, 0))[:_CANDIDATES]


def typical_row(features: Features) -> Features:
    """Medians, the commonest categories, and the words that most rows hold. Missing, where most values are."""

    def median(values: np.ndarray) -> float:
        present = values[~np.isnan(values)]
        return np.quantile(present, 0.5, method="lower") if 2 * len(present) > len(values) else np.nan

    return Features(
        features.layout,
        np.array([median(values) for values in features.numbers], float)[:, None],
        np.array([np.bincount(codes).argmax() for codes in features.categories], np.int32)[:, None],
        tuple(csr_array(words.sum(axis=0)[None] > len(features) / 2, dtype=np.uint8) for words in features.words),
    )


def typical_of_classes(sample: Batch, labels: np.ndarray) -> Features:
    """For each of `labels`, the typical row of that class; of the whole sample, for a class that it lacks."""
    wanted, position = np.unique(labels, return_inverse=True)
    members = [np.flatnonzero(sample.labels == label) for label in wanted]
    typical = [typical_row(sample.features.take(rows) if len(rows) else sample.features) for rows in members]
    return Features(
        sample.features.layout,
        np.hstack([row.numbers for row in typical]),
        np.hstack([row.categories for row in typical]),
        tuple(vstack(rows, "csr") for rows in zip(*(row.words for row in typical), strict=True)),
    ).take(position)


@dataclass(frozen=True)
class Swapper:
    """Scores rows with some of `columns` taken from a donor. Row r's donor is r modulo the number of donors."""

    score: Score
    columns: Sequence[str]
    donors: Features

    def scores(self, batch: Batch, swaps: np.ndarray) -> np.ndarray:
        """[row, trial], from `swaps`, which is true at [row, trial, column] for the columns to swap."""
        rows, flat = np.arange(len(batch)).repeat(swaps.shape[1]), swaps.reshape(-1, swaps.shape[2])
        features = batch.features
        width = len(features.numbers) + len(features.categories) + sum(w.nnz for w in features.words) // len(batch)
        step = _CELLS_AT_ONCE // (width + 50)
        parts = [slice(start, start + step) for start in range(0, len(rows), step)]
        scores = [self.score(self._swapped(batch.take(rows[part]), rows[part], flat[part])) for part in parts]
        return np.nan_to_num(np.concatenate(scores)).reshape(swaps.shape[:2])

    def _swapped(self, batch: Batch, rows: np.ndarray, swaps: np.ndarray) -> Batch:
        own, donors, donor = batch.features, self.donors, rows % len(self.donors)
        chosen, layout = dict(zip(self.columns, swaps.T, strict=True)), own.layout
        for names, values, others in (
            ([column for column, _ in layout.numbers], own.numbers, donors.numbers),
            ([levels.column for levels in layout.categories], own.categories, donors.categories),
        ):
            for feature, name in enumerate(names):
                if name in chosen:
                    values[feature, chosen[name]] = others[feature, donor[chosen[name]]]
        words = [
            vstack([mine, theirs], "csr")[np.where(chosen.get(levels.column, False), len(own) + donor, range(len(own)))]
            for levels, mine, theirs in zip(layout.words, own.words, donors.words, strict=True)
        ]
        return replace(batch, features=replace(own, words=tuple(words)))

    def mean_falls(self, batch: Batch) -> dict[str, float]:
        """By how much the mean score falls when each column alone is swapped."""
        count = len(self.columns)
        swaps = np.broadcast_to(np.eye(count + 1, count, -1, bool), (len(batch), count + 1, count))
        means = self.scores(batch, swaps).mean(axis=0)
        return dict(zip(self.columns, (means[0] - means[1:]).tolist(), strict=True))

    def reasons(self, batch: Batch, subjects: Sequence[Subject] = (), least: float = 1e-9) -> list[Reasons]:
        """For each row, the few columns whose swap lowers its score most, with their Shapley shares of the fall.

        `subjects` says what each column is about, so that no two reasons tell the same fact. A share of `least` or
        less is left out.
        """
        subjects = subjects or [Subject(frozenset([column])) for column in self.columns]
        twins = np.array([[one.columns == other.columns for other in subjects] for one in subjects])
        overlaps = np.array([[one.overlaps(other) for other in subjects] for one in subjects])
        picked, is_real = self._picks(batch, twins, overlaps)
        shares = self._shapley_shares(batch, twins[picked] & is_real[:, :, None])
        return [
            [(self.columns[columns[at]], float(falls[at])) for at in np.argsort(-falls) if falls[at] > least]
            for columns, falls in zip(picked, shares, strict=True)
        ]

    def _picks(self, batch: Batch, twins: np.ndarray, overlaps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The columns that lower the score most, one after another, as [row, pick]; and false where none was left.

        Twins stand in for each other, so they are swapped together.
        """
        swapped = np.zeros((len(batch), len(self.columns)), bool)
        barred = self._weaker_twins(batch, twins)
        picks, is_real = [], []
        for _ in range(min(REASONS, len(self.columns))):
            scores = np.round(self.scores(batch, swapped[:, None] | twins), 11)
            pick = np.where(barred, np.inf, scores).argmin(axis=1)
            picks.append(pick)
            is_real.append(~barred.all(axis=1))
            swapped |= twins[pick]
            barred |= overlaps[pick]
        return np.column_stack(picks), np.column_stack(is_real)

    def _weaker_twins(self, batch: Batch, twins: np.ndarray) -> np.ndarray:
        """[row, column]: true for each twin but the one that lowers the row's score most when swapped alone."""
        count = len(self.columns)
        weaker = np.zeros((len(batch), count), bool)
        for family in np.unique(twins[twins.sum(axis=1) > 1], axis=0):
            members = np.flatnonzero(family)
            alone = np.broadcast_to(np.eye(count, dtype=bool)[members], (len(batch), len(members), count))
            strongest = np.round(self.scores(batch, alone), 11).argmin(axis=1)
            weaker[:, members] = members != members[strongest, None]
        return weaker

    def _shapley_shares(self, batch: Batch, swaps: np.ndarray) -> np.ndarray:
        """[row, pick]: each pick's share of the fall when all are swapped. `swaps` is [row, pick, column]."""
        size = swaps.shape[1]
        subsets = np.array(list(product([0, 1], repeat=size)))
        # A subset's score counts against the columns in it, and for the columns outside it.
        orders = np.array([factorial(others) * factorial(size - 1 - others) for others in range(size)] + [0])
        weights = orders[subsets.sum(axis=1, keepdims=True) - subsets] * (1 - 2 * subsets) / factorial(size)
        return self.scores(batch, (subsets @ swaps) > 0) @ weights
