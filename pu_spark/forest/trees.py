"""A forest as plain arrays, and the settings that grow one."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from pu_spark.core.storable import storable
from pu_spark.forest.bags import Membership
from pu_spark.forest.binning import Binned
from pu_spark.forest.growing import BIN, FEATURE, GRADES, LEFT, grow
from pu_spark.forest.voting import plan, vote

MAX_CLASSES = 255


@dataclass(frozen=True)
class Growth:
    """How a tree is grown. An extra tree tries one random cut for each feature, a random tree every cut."""

    classes: int = 2
    graded: bool = False  # leaves hold the share of class 1, not the commonest class
    min_leaf: int = 1
    extra: bool = False
    feature_share: float | None = None  # tried at each split; None is the square root of their number

    def tree(self, binned: Binned, labels: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
        """The nodes of a tree that learns from `rows`, which must not be empty."""
        width = binned.width
        tried = width**0.5 if self.feature_share is None else width * self.feature_share
        return grow(
            binned.of_rows(rows),
            labels[rows].astype(np.uint8),
            None if self.classes == 2 else self.classes,
            max(1, round(tried)),
            self.min_leaf,
            self.extra,
            self.graded,
            np.uint64(seed),
        )


@storable
class Forest:
    nodes: np.ndarray  # every tree's nodes, as laid out in `growing`; children count from the tree's start
    starts: np.ndarray  # where each tree begins, and where the last ends
    multipliers: np.ndarray  # of each tree's bag
    width: int
    classes: int
    graded: bool

    def __post_init__(self) -> None:
        """The kernels check no bounds, so arrays from storage are checked here."""
        sizes = np.diff(self.starts)
        sound = (
            self.nodes.shape == (self.starts[-1], 4)
            and self.starts[0] == 0
            and len(sizes) == len(self.multipliers)
            and (sizes > 0).all()
            and 2 <= self.classes <= MAX_CLASSES
        )
        for tree in np.split(self.nodes, self.starts[1:-1]) if sound else []:
            children = tree[:, LEFT:]
            follows = (children > np.arange(len(tree))[:, None]) & (children < len(tree))
            sound = sound and (follows | ((children < 0) & (~children < self._codes))).all()
        features, bins = self.nodes[:, FEATURE], self.nodes[:, BIN]
        if not (sound and features.max() < self.width and bins.min() >= 0 and bins.max() < 256):
            raise ValueError("the forest's arrays do not describe trees")

    @classmethod
    def of(cls, trees: Sequence[np.ndarray], multipliers: np.ndarray, width: int, growth: Growth) -> Self:
        starts = np.cumsum([0, *map(len, trees)])
        return cls(np.concatenate(trees), starts, multipliers, width, growth.classes, growth.graded)

    def __len__(self) -> int:
        return len(self.multipliers)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_plan"}

    @property
    def _codes(self) -> int:
        return GRADES if self.graded else self.classes

    @cached_property
    def _plan(self) -> tuple[np.ndarray, np.ndarray]:
        splits = self.nodes[self.nodes[:, FEATURE] >= 0]
        highest = np.full(self.width, -1, np.int32)
        np.maximum.at(highest, splits[:, FEATURE], splits[:, BIN])
        first_test = np.cumsum([1, *(highest + 2)])
        return plan(self.nodes, self.starts, first_test, self._codes), first_test

    def _totals(self, binned: Binned, membership: Membership | None) -> np.ndarray:
        if binned.width != self.width:
            raise ValueError(f"the forest was grown on {self.width} features, and {binned.width} arrived")
        nobody = np.zeros(len(binned), np.uint32)
        membership = membership or Membership(nobody, nobody)
        steps, first_test = self._plan
        return vote(
            steps, self.starts, first_test, self._codes, self.graded,
            binned.dense, binned.words.indptr, binned.words.indices,
            membership.tickets, membership.limits, self.multipliers,
        )  # fmt: skip

    def class_votes(self, binned: Binned, membership: Membership | None = None) -> np.ndarray:
        """How many out-of-bag trees vote for each class, as [row, class]. The leaves must not be graded."""
        return self._totals(binned, membership).T

    def positive_votes(self, binned: Binned, membership: Membership | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The sum of the out-of-bag trees' graded leaves, and how many trees those are."""
        trees, grades = self._totals(binned, membership)
        return grades / (GRADES - 1), trees
