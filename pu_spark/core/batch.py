"""Rows in memory, in the form that methods work on."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array, vstack

from pu_spark.core.draws import uniform
from pu_spark.core.storable import storable

# Category codes. Values that the encoder knows follow these, commonest first.
MISSING, UNSEEN, FIRST_LEVEL = 0, 1, 2
# The label of a row that has none, in a table of classes. In a PU table, P is 1 and U is 0.
NO_LABEL = -1


@storable("levels")
class Levels:
    """The values of one column of categories or words, commonest first.

    The first `common` are in enough sampled rows for a learner to give each a feature of its own. Every sampled
    row counts once, whatever its label: were some left out, their values would look rarer than the others'.
    """

    column: str
    values: list[str]
    common: int


@storable("layout")
class Layout:
    """What each feature means. A number is named by its column and the part of it, such as `hour`."""

    numbers: list[tuple[str, str]]
    categories: list[Levels]
    words: list[Levels]


@dataclass(frozen=True)
class Features:
    layout: Layout
    numbers: np.ndarray  # float64 [feature, row]; NaN where missing
    categories: np.ndarray  # int32 codes [feature, row]
    words: tuple[csr_array, ...]  # for each text column, uint8 [row, word]; 1 where the row holds the word

    def __len__(self) -> int:
        return self.numbers.shape[1]

    def take(self, rows: np.ndarray) -> Self:
        return replace(
            self,
            numbers=self.numbers.take(rows, axis=1),
            categories=self.categories.take(rows, axis=1),
            words=tuple(column[rows] for column in self.words),
        )


def sample_weights(labels: np.ndarray, class_rows: np.ndarray) -> np.ndarray:
    """How many rows each sampled row stands for, in a table that has `class_rows` of each class."""
    return class_rows[labels] / np.bincount(labels)[labels]


@dataclass(frozen=True)
class Batch:
    features: Features
    keys: np.ndarray  # uint64, from the id
    groups: np.ndarray  # uint64; rows that share one are held out together
    labels: np.ndarray  # int32 class numbers
    weights: np.ndarray  # how many rows of the table each row stands for
    is_cleared: np.ndarray  # checked and found negative; such a row's label is still 0
    has_verdict: np.ndarray  # confirmed or cleared by a verdict on the queue
    times: np.ndarray | None = None  # with `time`: seconds since 1970; NaN where missing
    amounts: np.ndarray | None = None  # with `value`: as the table has it; NaN where missing
    thinnings: int = 0  # how often `thinned` has drawn from these rows

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def labeled_share(self) -> float:
        """Pr(s=1) in the PU table that these rows stand for."""
        return float(np.average(self.labels, weights=self.weights))

    def take(self, rows: np.ndarray) -> "Batch":
        """The rows at these positions, or where this mask is true."""
        if rows.dtype == bool:
            rows = np.flatnonzero(rows)
        arrays = {name: each[rows] for name, each in vars(self).items() if isinstance(each, np.ndarray)}
        return replace(self, features=self.features.take(rows), **arrays)

    def joined(self, other: "Batch") -> "Batch":
        """These rows and the other's, in order of key."""
        own, others = self.features, other.features
        features = replace(
            own,
            numbers=np.hstack([own.numbers, others.numbers]),
            categories=np.hstack([own.categories, others.categories]),
            words=tuple(vstack(pair, "csr") for pair in zip(own.words, others.words, strict=True)),
        )
        names = [name for name, each in vars(self).items() if isinstance(each, np.ndarray)]
        arrays: dict[str, Any] = {name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in names}
        return replace(self, features=features, **arrays).take(np.argsort(arrays["keys"], kind="stable"))

    def at_most(self, rows: int | np.ndarray) -> "Batch":
        """About this many rows at most: of each class for an array, and shared equally among them for a number."""
        class_rows = np.bincount(self.labels, minlength=np.size(rows))
        most = rows if np.ndim(rows) else rows / len(class_rows)
        return self.thinned(most / np.maximum(class_rows, 1))

    def thinned(self, rates: np.ndarray) -> "Batch":
        """About this share of each class's rows, drawn by key, with weights that still add up to the table.

        Each thinning draws afresh. The rows that one draw kept would pass the same draw again too often.
        """
        draw = uniform(self.keys, "thin", self.thinnings) if self.thinnings else uniform(self.keys, "thin")
        kept = self.take(draw < rates[self.labels])
        weights = sample_weights(kept.labels, np.bincount(self.labels, self.weights))
        return replace(kept, weights=weights, thinnings=self.thinnings + 1)
