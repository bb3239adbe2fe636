"""What a model keeps of its entities and links, so that it builds the same context from any later table."""

from collections.abc import Sequence
from typing import Self

import numpy as np
import pandas as pd

from pu_spark.core.storable import storable
from pu_spark.features.columns import Column

RANKS_A_PERCENTILE = 100  # numbers are compared as whole ranks, whose sums are exact and ignore outliers
KEPT_BITS = 3
_NUMBERS = 4
_COPY_COLUMNS = 8
_QUANTILES = 256


@storable("rank_scale")
class RankScale:
    """Turns one column's numbers into ranks."""

    column: Column
    values: np.ndarray  # rising
    ranks: np.ndarray  # of each of `values`

    @classmethod
    def fit(cls, column: Column, sample: pd.Series) -> Self:
        numbers = _floats(sample)
        ordered = np.sort(numbers[np.isfinite(numbers)])
        values = np.unique(ordered[np.linspace(0, len(ordered) - 1, _QUANTILES).astype(np.intp)])
        ends = np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")
        return cls(column, values, ends / len(ordered) * 50 * RANKS_A_PERCENTILE)

    def apply(self, numbers: pd.Series) -> np.ndarray:
        """A missing number gets the middle rank."""
        ranks = np.interp(_floats(numbers), self.values, self.ranks)
        return np.where(np.isfinite(ranks), np.round(ranks), 50 * RANKS_A_PERCENTILE).astype(np.int16)


@storable("past")
class Past:
    """How a row looks back, in a table with `time`. Lengths of time are in seconds."""

    known_after: float  # the age from which a row's label counts; never 0, so that no row sees its own
    windows: list[float]  # of the recent counts and sums
    summed: str | None  # the first of the compared numbers
    summed_unit: float  # it is summed in whole multiples of this
    has_groups: bool
    crowds: np.ndarray  # hashes of the entity values that are in too many rows to put in order; they link nothing


@storable("context_recipe")
class Recipe:
    entities: list[str]
    grouped_entity: str | None  # the one that is the `group`, whose rows all share a fold
    linked_id: str | None  # the id column, where there are links
    scales: list[RankScale]  # of the numbers by which a row is compared with its neighbors
    copy_columns: list[Column]  # rows that agree on these and on every entity are copies; numbers first
    folds: int  # 0 where no labels are counted
    kept_bits: int  # the binary digits that a count or share of known positives keeps
    fitted_on: dict[str, int]  # how many rows, positives and links
    past: Past | None = None

    @property
    def compared(self) -> list[str]:
        return [scale.column.name for scale in self.scales]


def telling_columns(
    columns: Sequence[Column], sample: Sequence[pd.Series], first: str | None = None
) -> tuple[list[RankScale], list[Column]]:
    """The numbers to compare rows by, and the columns to tell copies by: those with the most distinct values.

    No label is read. Counts within a factor of two tie, and go by name, so that the choice holds from night to night.
    The column `first` leads, whatever its count.
    """
    values = dict(zip(columns, sample, strict=True))
    distinct = {column: _distinct(column, series) for column, series in values.items()}
    # A string that is different in nearly every row is a record's own reference, which its copy may not share.
    references = [each for each in columns if each.kind == "category" and distinct[each] > 0.9 * len(values[each])]
    varied = [column for column in columns if distinct[column] > 1 and column not in references]
    ordered = sorted(varied, key=lambda column: (column.name != first, -distinct[column].bit_length()))
    numbers = [column for column in ordered if column.kind in ("number", "date", "timestamp") and distinct[column] > 2]
    numbers = numbers[:_NUMBERS]
    copy_columns = list(dict.fromkeys([*numbers, *ordered]))[:_COPY_COLUMNS]
    return [RankScale.fit(column, values[column]) for column in numbers], copy_columns


def _distinct(column: Column, sample: pd.Series) -> int:
    if column.kind in ("category", "text", "tags"):
        return int(sample.nunique())
    numbers = _floats(sample)
    return len(np.unique(numbers[np.isfinite(numbers)]))


def _floats(numbers: pd.Series) -> np.ndarray:
    return numbers.to_numpy(np.float64, na_value=np.nan)
