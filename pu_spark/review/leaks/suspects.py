"""What the searches for status columns and for time order share. Arrays of features are [feature, row]."""

import re
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.draws import scramble

_SCREENED_ROWS = 6_000
BEYOND_CHANCE = 12  # a log-likelihood ratio of about five standard errors, because every cut of every column is tried
ID_NAME = r"(^|_)(id|no|nr|num|number|key|seq|serial)$"
Judgment = Literal["leak", "doubt", "honest"]


@dataclass(frozen=True, eq=False)
class Suspect:
    """Some values of one column, and the rows that have them."""

    column: str
    wording: str  # completes "the column ..."
    rows: np.ndarray  # a mask over the sample
    may_stop: bool = True  # false for a shape that honest columns have too
    word: int | None = None  # for a single word, whose column's other words are still evidence

    def describe(self, sample: Batch) -> str:
        in_p, in_u = class_shares(self.rows, sample)
        return f"{self.wording} in {in_p:.1%} of the known positives and {in_u:.1%} of the unlabeled rows"


class Finding(NamedTuple):
    verdict: Judgment
    column: str
    evidence: str


def class_shares(rows: np.ndarray, batch: Batch) -> np.ndarray:
    """The shares of P and of U that a mask covers."""
    return (np.bincount(batch.labels, rows) / np.bincount(batch.labels))[::-1]


def independent_draws(rows: np.ndarray, batch: Batch) -> int:
    """How many independent draws a mask covers. The rows of one group are one draw."""
    return len(np.unique(batch.groups[rows]))


def random_rows(batch: Batch, rows: np.ndarray, most: int) -> np.ndarray:
    """At most this many of the positions `rows`, in an order that tells nothing of their labels."""
    ranks = scramble(batch.keys[rows], "leaks")
    kept = np.argpartition(ranks, most)[:most] if len(rows) > most else np.arange(len(rows))
    return rows[kept[np.argsort(ranks[kept])]]


def screening_sample(sample: Batch) -> Batch:
    """A few thousand rows of each class. Suspects are found on these, and then judged on the whole sample."""
    classes = np.flatnonzero(np.bincount(sample.labels))
    most = _SCREENED_ROWS // len(classes)
    rows = np.concatenate([random_rows(sample, np.flatnonzero(sample.labels == label), most) for label in classes])
    return sample.take(random_rows(sample, rows, len(rows)))


def cumulative_shares(numbers: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sorted values, missing last, and the shares of P and U before each position. A tie counts once it is over."""
    order = np.argsort(numbers, axis=1)
    values = np.take_along_axis(numbers, order, axis=1)
    can_cut = np.ones((len(values), values.shape[1] + 1), bool)
    can_cut[:, 1:-1] = (values[:, 1:] != values[:, :-1]) & ~np.isnan(values[:, :-1])
    positives = np.zeros(can_cut.shape, np.int32)
    np.cumsum(positive[order], axis=1, out=positives[:, 1:])
    unlabeled = np.arange(can_cut.shape[1], dtype=np.int32) - positives
    in_p, in_u = (np.maximum.accumulate(counts * can_cut, axis=1) / counts[0, -1] for counts in (positives, unlabeled))
    return values, in_p, in_u


def log_likelihood_ratio(in_p: np.ndarray, in_u: np.ndarray, positives: int, unlabeled: int) -> np.ndarray:
    """The evidence that P and U have these different shares, against their having the same."""
    pooled = (positives * in_p + unlabeled * in_u) / (positives + unlabeled)
    total = np.zeros_like(pooled)
    for rows, share in ((positives, in_p), (unlabeled, in_u)):
        for own, common in ((share, pooled), (1 - share, 1 - pooled)):
            total += rows * own * np.log(np.maximum(own, 1e-12) / np.maximum(common, 1e-12))
    return total


def is_named(column: str, pattern: str) -> bool:
    """Whether the pattern is in the column's name, once that is in snake case."""
    return bool(re.search(pattern, re.sub(r"(?<=[a-z])(?=[A-Z])|\W", "_", column).lower()))


def format_number(value: float, part: str) -> str:
    if part in ("date", "time") and np.isfinite(value):
        return str(np.datetime64(int(value), "D" if part == "date" else "s"))
    return f"{value:.15g}" if value % 1 == 0 else f"{value:.6g}"
