"""Filters that remove suspects and look again: IPF, and INFFC after Sáez et al. (2016)."""

from collections.abc import Callable
from typing import ClassVar, Protocol

import numpy as np
from pydantic import Field

from pu_spark.core.contracts import Source
from pu_spark.core.draws import FOLDS, folds, stream
from pu_spark.core.storable import storable
from pu_spark.learners.base import Classifier, LearnerData, Preprocessor
from pu_spark.learners.by_fold import ByFold
from pu_spark.learners.linear import logistic
from pu_spark.learners.neighbours import Neighbours
from pu_spark.learners.trees import tree
from pu_spark.methods.noise.base import NoiseFilter
from pu_spark.methods.noise.committee import COMMITTEE_ROWS, Judge, committee_data, outvoted
from pu_spark.methods.noise.model import Decision
from pu_spark.methods.noise.votes import Votes

_QUIET_SHARE = 0.01
_QUIET_ROUNDS = 3
_NEIGHBOURS = 5


class Round(Protocol):
    def removes(self, data: LearnerData) -> np.ndarray: ...


# Fits a round on the rows that are kept so far, from the number of classes and a seed.
RoundFitter = Callable[[LearnerData, int, int], Round]


@storable("rounds")
class Rounds:
    preprocessor: Preprocessor
    rounds: list[Round]

    def flags(self, votes: Votes) -> np.ndarray:
        data = LearnerData(self.preprocessor, votes.batch)
        removed = np.zeros(len(votes.batch), bool)
        for round_ in self.rounds:
            removed[~removed] = round_.removes(data.take(~removed))
        return removed


def _iterate(
    data: LearnerData, fit_round: RoundFitter, classes: int, seed: int, limit: int
) -> tuple[list[Round], bool]:
    """The rounds, and whether they ended because three in a row removed under 1% of the rows."""
    rounds = []
    quiet = 0
    kept = data
    for number in range(limit):
        rounds.append(fit_round(kept, classes, stream(seed, number)))
        removed = rounds[-1].removes(kept)
        kept = kept.take(~removed)
        quiet = quiet + 1 if removed.sum() < _QUIET_SHARE * len(data) else 0
        if quiet == _QUIET_ROUNDS or not len(kept):
            return rounds, True
    return rounds, False


class _Iterative(NoiseFilter):
    rows: ClassVar[int]
    fit_round: ClassVar[RoundFitter]

    max_rounds: int = Field(20, ge=1, le=100)
    """Most rounds of removing suspects and refitting."""

    def decide(self, source: Source, votes: Votes) -> Decision:
        data = committee_data(votes.batch, self.rows)
        arguments = data, type(self).fit_round, len(source.classes), source.seed, self.max_rounds
        ((rounds, settled),) = source.map(lambda _: _iterate(*arguments), 1)
        if not settled:
            source.warn(f"{self.name} stopped at its limit of {self.max_rounds} rounds, before it settled.")
        return Rounds(data.preprocessor, rounds)


@storable("partition_round")
class PartitionRound:
    trees: list[Classifier]

    def removes(self, data: LearnerData) -> np.ndarray:
        """The rows that most trees get wrong. A row's own partition's tree counts as right, sampled or not."""
        wrong = np.column_stack([each.margins(data).argmax(axis=1) != data.batch.labels for each in self.trees])
        wrong[np.arange(len(data)), folds(data.batch.groups, len(self.trees))] = False
        return wrong.sum(axis=1) > len(self.trees) / 2


def _partition_round(data: LearnerData, classes: int, seed: int) -> Round:
    one_hot = np.eye(classes)[data.batch.labels]
    own = folds(data.batch.groups)
    return PartitionRound([tree(data, one_hot * (own == fold)[:, None], stream(seed, fold)) for fold in range(FOLDS)])


class IPF(_Iterative):
    """Iterative partitioning: flags a row that most of 5 trees, each from one partition, get wrong; then repeats."""

    name: ClassVar[str] = "ipf"
    rows: ClassVar[int] = 100_000
    fit_round: ClassVar[RoundFitter] = _partition_round


@storable("fusion_round")
class FusionRound:
    judges: list[Judge]
    neighbours: Neighbours
    weights: np.ndarray  # of each neighbor: how clean its own surroundings are, and how far it can be trusted
    neighbour_count: int

    def removes(self, data: LearnerData) -> np.ndarray:
        """The outvoted rows whose noise score is above 0: neighbors of other classes outweigh those of their own."""
        removed = outvoted(self.judges, data, 2)
        near, _ = self.neighbours.nearest(data.take(removed), self.neighbour_count)
        sides = np.where(self.neighbours.labels[near] == data.batch.labels[removed, None], -1, 1)
        removed[removed] = (np.append(self.weights, 0)[near] * sides).sum(axis=1) > 0
        return removed


def _fusion_round(data: LearnerData, classes: int, seed: int) -> Round:
    def judges_of(rows: LearnerData) -> list[Judge]:
        return [ByFold.fit(tree, rows, classes, seed), ByFold.fit(logistic, rows, classes, seed), Neighbours.of(rows)]

    preliminary_suspect = outvoted(judges_of(data), data, 2)
    judges = judges_of(data.take(~preliminary_suspect))
    suspect = outvoted(judges, data, 2)
    neighbours = Neighbours.of(data)
    near, _ = neighbours.nearest(data, _NEIGHBOURS)
    suspect_neighbours = np.append(suspect, False)[near].sum(axis=1)
    clean = (_NEIGHBOURS + np.where(suspect, 1, -1) * (suspect_neighbours - _NEIGHBOURS)) / (2 * _NEIGHBOURS)
    times_near_a_suspect = np.bincount(near[suspect].ravel() + 1, minlength=len(data) + 1)[1:]
    return FusionRound(judges, neighbours, clean / np.sqrt(1 + times_near_a_suspect**2), _NEIGHBOURS)


class INFFC(_Iterative):
    """Flags a row that a tree, 3-NN and logistic regression get wrong and its neighbors oppose; then repeats."""

    name: ClassVar[str] = "inffc"
    rows: ClassVar[int] = COMMITTEE_ROWS // 2
    fit_round: ClassVar[RoundFitter] = _fusion_round
