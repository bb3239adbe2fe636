"""What entities and links share: the rows as context sees them, and the way from sums to features."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from pu_spark.context.recipe import RANKS_A_PERCENTILE
from pu_spark.context.shared_sums import Values

NO_VALUE = np.uint64(0)  # the hash of a null or blank entity, which links nothing
COUNTS_BUCKET = -1  # where each block leaves a Counter of what it saw


@dataclass(frozen=True)
class Nodes:
    """Rows, with only what their neighbors need to know of them. Each array's last axis is the row."""

    keys: np.ndarray  # uint64, from the id
    folds: np.ndarray
    is_known: np.ndarray  # a known positive
    is_scored: np.ndarray  # false for a row that only lends context
    entities: np.ndarray  # uint64 hashes [entity, row]
    fingerprints: np.ndarray  # uint64, the same for copies of one record
    ranks: np.ndarray  # int16 [number, row]
    # Without `time`, these two are [0, row], and take no room.
    times: np.ndarray  # seconds; NaN where missing
    amounts: np.ndarray  # int64, of the number that is summed over recent rows

    def __len__(self) -> int:
        return len(self.keys)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(getattr(self, field.name).take(rows, axis=-1) for field in fields(self)))

    @classmethod
    def joined(cls, parts: Sequence["Nodes"]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts], axis=-1) for field in fields(cls)))

    def by_fold(self, folds: int) -> Values:
        """Each row as counts of `rows` and of `known` positives, as [fold, row].

        Counts stay apart by fold through every step. A row leaves out its own fold only at the end, so no path,
        however long, brings its label back to it.
        """
        in_fold = self.folds == np.arange(max(folds, 1))[:, None]
        return {"rows": in_fold.astype(np.int8), "known": (in_fold & self.is_known).astype(np.int8)}

    def in_other_folds(self, counts: np.ndarray) -> np.ndarray:
        """The sum of [fold, row] counts over every fold but the row's own."""
        return counts.sum(axis=0) - counts[self.folds, np.arange(len(self))]

    def known_count(self, totals: Values, bits: int) -> np.ndarray:
        return coarse(self.in_other_folds(totals["known"]), bits).astype(np.float32)

    def known_share(self, totals: Values, bits: int) -> np.ndarray:
        """The row itself is among the rows, as not known, which pulls a share of very few toward zero."""
        share = self.in_other_folds(totals["known"]) / (self.in_other_folds(totals["rows"]) + 1)
        return coarse(share, bits).astype(np.float16)


def coarse(values: np.ndarray, bits: int) -> np.ndarray:
    """Rounded down to a few binary digits. In a large entity, finer ones only tell which fold holds its positives."""
    fractions, exponents = np.frexp(values)
    return np.ldexp(np.floor(fractions * 2**bits), exponents - bits)


def mean_percentiles(rank_sums: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """As [number, row], and NaN where there are no rows."""
    return rank_sums / np.where(rows > 0, rows * RANKS_A_PERCENTILE, np.nan)
