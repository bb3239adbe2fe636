"""A forest as plain arrays, and the settings that grow one."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from pu_spark.core.storable import storable
from pu_spark.forest.bags import Membership
from pu_spark.forest.binning import Binned, arrays_of
from pu_spark.forest.boosting import boost
from pu_spark.forest.growing import BIN, FEATURE, GRADES, LEFT, grow
from pu_spark.forest.voting import PASS_CODES, plan, vote

MAX_CLASSES = 255


@dataclass(frozen=True)
class TreeSettings:
    """How a tree is grown. An extra tree tries one random cut for each feature, a random tree every cut."""

    classes: int = 2
    graded: bool = False  # leaves hold the share of class 1, not the commonest class
    min_leaf: int = 1
    extra: bool = False
    feature_share: float | None = None  # tried at each split; None is the square root of their number

    def tree(self, binned: Binned, labels: np.ndarray, rows: np.ndarray, seed: int) -> np.ndarray:
        """The nodes of a tree that learns from `rows`, which may be none."""
        width = binned.width
        tried = width**0.5 if self.feature_share is None else width * self.feature_share
        return grow(
            *binned.of_rows(rows),
            binned.is_rising,
            labels[rows].astype(np.uint8),
            None if self.classes == 2 else self.classes,
            max(1, round(tried)),
            self.min_leaf,
            self.extra,
            self.graded,
            np.uint64(seed),
        )


@dataclass(frozen=True)
class BoostingSettings:
    """How a run of boosted trees is grown."""

    classes: ClassVar[int] = 2
    graded: ClassVar[bool] = True

    rounds: int = 50
    leaves: int = 8
    rate: float = 0.1
    feature_share: float = 0.75  # of the dense features, drawn for each tree
    min_leaf: int = 3
    penalty: float = 0.3  # added to a leaf's hessian

    def trees(self, binned: Binned, labels: np.ndarray, rows: np.ndarray, seed: int) -> tuple[float, list[np.ndarray]]:
        """The log-odds that every row starts from, and each tree's nodes."""
        own = labels[rows].astype(np.uint8)
        start = float(np.log((own.sum() + 0.5) / (len(own) - own.sum() + 0.5)))
        return start, boost(*binned.of_rows(rows), binned.is_rising, own, start, seed=np.uint64(seed), **asdict(self))


BagSettings = TreeSettings | BoostingSettings


@storable("forest")
class Forest:
    nodes: np.ndarray  # every tree's nodes, as laid out in `growing`; children count from the tree's start
    starts: np.ndarray  # where each tree begins, and where the last ends
    multipliers: np.ndarray  # of each tree's bag
    width: int
    classes: int
    grades: int  # how many values a graded leaf can take; 0 when leaves hold classes

    def __post_init__(self) -> None:
        """The kernels check no bounds, so arrays from storage are checked here."""
        sizes = np.diff(self.starts)
        sound = (
            self.nodes.shape == (self.starts[-1], 4)
            and self.starts[0] == 0
            and len(sizes) == len(self.multipliers)
            and (sizes > 0).all()
            and 2 <= self.classes <= MAX_CLASSES
            and 0 <= self.grades <= PASS_CODES
        )
        for tree in np.split(self.nodes, self.starts[1:-1]) if sound else []:
            children = tree[:, LEFT:]
            follows = (children > np.arange(len(tree))[:, None]) & (children < len(tree))
            sound = sound and (follows | ((children < 0) & (~children < self._codes))).all()
        features, bins = self.nodes[:, FEATURE], self.nodes[:, BIN]
        if not (sound and features.max() < self.width and bins.min() >= 0 and bins.max() < 256):
            raise ValueError("the forest's arrays do not describe trees")

    @classmethod
    def of(cls, trees: Sequence[np.ndarray], multipliers: np.ndarray, width: int, settings: BagSettings) -> Self:
        starts = np.cumsum([0, *map(len, trees)])
        grades = GRADES if settings.graded else 0
        return cls(np.concatenate(trees), starts, multipliers, width, settings.classes, grades)

    def __len__(self) -> int:
        return len(self.multipliers)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_plan"}

    @property
    def _codes(self) -> int:
        return self.grades or self.classes

    @cached_property
    def _plan(self) -> tuple[np.ndarray, int, np.ndarray]:
        splits = self.nodes[self.nodes[:, FEATURE] >= 0]
        highest = np.full(self.width, -1, np.int32)
        np.maximum.at(highest, splits[:, FEATURE], splits[:, BIN])
        first_test = np.cumsum([1, *(highest + 2)])
        return *plan(self.nodes, self.starts, first_test, 1 + (self._codes > PASS_CODES)), first_test

    def _totals(self, binned: Binned, membership: Membership | None, trees_a_sum: int) -> np.ndarray:
        if binned.width != self.width:
            raise ValueError(f"the forest was grown on {self.width} features, and {binned.width} arrived")
        nobody = np.zeros(len(binned), np.uint32)
        membership = membership or Membership(nobody, nobody)
        steps, stack_size, first_test = self._plan
        return vote(
            steps, stack_size, self.starts, first_test, 0 if self.grades else self.classes, trees_a_sum,
            binned.dense, *arrays_of(binned.words),
            membership.tickets, membership.limits, self.multipliers,
        )  # fmt: skip

    def class_votes(self, binned: Binned, membership: Membership | None = None) -> np.ndarray:
        """How many out-of-bag trees vote for each class, as [row, class]. The leaves must not be graded."""
        return self._totals(binned, membership, len(self)).T

    def positive_votes(self, binned: Binned, membership: Membership | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The sum of the out-of-bag trees' graded leaves, and how many trees those are."""
        trees, grades = self._totals(binned, membership, len(self))
        return grades / (self.grades - 1), trees

    def grades_by_run(self, binned: Binned, membership: Membership | None, runs: int) -> tuple[np.ndarray, np.ndarray]:
        """For equal runs of boosted trees, as [run, row]: the sum of the out-of-bag grades, and how many those are."""
        if not self.grades or len(self) % runs:
            raise ValueError("the forest does not hold whole runs of boosted trees")
        totals = self._totals(binned, membership, len(self) // runs)
        return totals[1::2], totals[::2]
