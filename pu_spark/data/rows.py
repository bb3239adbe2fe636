"""Rows as an engine hands them over, and what the lists and verdicts that mark them mean."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import IntFlag
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from pu_spark.core.batch import Batch
from pu_spark.data.roles import Roles
from pu_spark.features.columns import seconds
from pu_spark.features.derived import with_derived
from pu_spark.features.encoder import Encoder


class Mark(IntFlag):
    """What is known of a row besides its label. A row's marks are these bits, added up."""

    LISTED = 1  # in `positives`
    CONFIRMED = 2  # by a positive verdict
    CLEARED = 4  # by a negative verdict
    UNSURE = 8  # reviewed, with no answer
    NEGATIVE = 16  # in `negatives`, or by `negative_label`
    ANSWERED = 32  # in a table of classes: a verdict gives its right class


def marks_by_id(lists: dict[Mark, pa.Table]) -> pa.Table | None:
    """One row for each id on any of these lists of distinct `id_texts`, with its `marks`. None when all are empty."""
    parts = [ids.append_column("marks", pa.repeat(int(mark), len(ids))) for mark, ids in lists.items() if len(ids)]
    if not parts:
        return None
    names = parts[0].column_names[:-1]
    summed = pa.concat_tables(parts).group_by(names).aggregate([("marks", "sum")])
    return summed.select(names).append_column("marks", summed["marks_sum"].cast(pa.int32()))


def final_labels(given: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """The class to learn each row as: a listed or confirmed row is positive, whatever the label column says."""
    return np.where(marks & (Mark.LISTED | Mark.CONFIRMED).value, np.int32(1), given)


def is_cleared(given: np.ndarray, marks: np.ndarray) -> np.ndarray:
    """Which rows were checked and found negative. Anything that calls a row positive overrules that."""
    return (marks & (Mark.CLEARED | Mark.NEGATIVE).value > 0) & (final_labels(given, marks) == 0)


@dataclass(frozen=True)
class Rows:
    keys: np.ndarray  # uint64, from the id
    groups: np.ndarray  # uint64, from the group; the key where there is none
    given: np.ndarray  # int32 class numbers, from the label column alone
    marks: np.ndarray
    values: Sequence[pd.Series]  # the features, in the plain forms of `features.columns`
    times: np.ndarray | None = None  # with `time`: seconds since 1970; NaN where missing
    amounts: np.ndarray | None = None  # with `value`: as the table has it; NaN where missing

    def carrying(self, roles: Roles) -> Self:
        """These rows with their last `values`, which are `roles.carried`, moved to `times` and `amounts`."""
        values = list(self.values)
        amounts = values.pop().to_numpy(np.float64, na_value=np.nan) if roles.value else None
        times = seconds(values.pop(), roles.time) if roles.time else None
        return replace(self, values=values, times=times, amounts=amounts)

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, rows: np.ndarray) -> Self:
        values = [series.take(rows) for series in self.values]
        carried = (None if each is None else each[rows] for each in (self.times, self.amounts))
        return type(self)(self.keys[rows], self.groups[rows], self.given[rows], self.marks[rows], values, *carried)

    def has(self, mark: Mark) -> np.ndarray:
        return self.marks & mark.value > 0

    @property
    def labels(self) -> np.ndarray:
        return final_labels(self.given, self.marks)

    @property
    def is_input_positive(self) -> np.ndarray:
        """True where `label` or `positives` marks the row, which overrules any verdict."""
        return (self.given == 1) | self.has(Mark.LISTED)

    @property
    def is_cleared(self) -> np.ndarray:
        return is_cleared(self.given, self.marks)

    def batch(self, encoder: Encoder, weights: np.ndarray | None = None) -> Batch:
        """The rows in the form that methods work on. By default each stands for one row."""
        weights = np.ones(len(self)) if weights is None else weights
        features = encoder.encode(self.values, self.times)
        groups = self.groups if encoder.copies is None else encoder.copies.groups(features, self.groups)
        batch = Batch(
            features,
            self.keys,
            groups,
            self.labels,
            weights,
            is_cleared=self.is_cleared,
            times=self.times,
            amounts=self.amounts,
            has_verdict=self.has(Mark.CONFIRMED | Mark.CLEARED),
        )
        return with_derived(batch, encoder.derived)
