"""The members of a PU bagging ensemble: single trees, boosted trees and networks, each fitted without one fold."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Source
from pu_spark.core.draws import FOLDS, folds, stream
from pu_spark.core.storable import storable
from pu_spark.forest.bagging import Bag, GrownBag, TrainingSet, forest_of
from pu_spark.forest.bags import Membership, multipliers
from pu_spark.forest.binning import Binned
from pu_spark.forest.boosting import NEUTRAL, STEP
from pu_spark.forest.shortlists import grow_shortlisted_bags
from pu_spark.forest.trees import BoostingSettings, Forest
from pu_spark.methods.pu.fold_bags import FoldBags
from pu_spark.methods.pu.fold_bins import FoldBins
from pu_spark.methods.pu.kinds import Planned
from pu_spark.network.bags import GrownNetwork, Networks, NetworkSettings
from pu_spark.network.inputs import Inputs


class FoldVotes(NamedTuple):
    """The votes of some members that all left out one fold."""

    fold: int
    scores: np.ndarray  # summed
    voters: np.ndarray
    weight: float = 1.0  # of each voter in the mean


class Voters(Protocol):
    def __len__(self) -> int: ...

    def positive_votes(self, binned: Binned, barred: Membership | None, /) -> tuple[np.ndarray, np.ndarray]:
        """The sum of the out-of-bag members' votes, and how many members those are."""


@storable("boosted_bags")
class BoostedBags:
    forest: Forest  # each bag's run of trees, one after another
    start_margins: np.ndarray
    neutral_grade: int  # of a leaf that adds nothing to the log-odds
    grade_step: float  # what each grade above that adds

    @classmethod
    def of(cls, bags: Sequence[GrownBag]) -> Self:
        return cls(forest_of(bags), np.array([bag.start_margin for bag in bags]), NEUTRAL, STEP)

    def __len__(self) -> int:
        return len(self.start_margins)

    def positive_votes(self, binned: Binned, barred: Membership | None) -> tuple[np.ndarray, np.ndarray]:
        grades, trees = self.forest.grades_by_run(binned, barred, len(self))
        margins = self.start_margins[:, None] + (grades - self.neutral_grade * trees) * self.grade_step
        voted = trees > 0
        return (voted / (1 + np.exp(-margins))).sum(axis=0), voted.sum(axis=0)


@storable("member_kind")
class MemberKind:
    """The members of one kind."""

    name: str
    by_fold: list[Voters | None]
    weight: float  # of each member in the mean

    @property
    def count(self) -> int:
        return sum(len(voters) for voters in self.by_fold if voters is not None)


@storable("members")
class Members:
    bins: FoldBins
    kinds: list[MemberKind]

    @classmethod
    def fit(cls, source: Source, sample: Batch, bags: FoldBags, bins: FoldBins, plan: Sequence[Planned]) -> Self:
        """One member for each of `plan`, all of equal weight. Bag b leaves out fold b modulo the number of folds."""
        shared, rates = bins.shared(sample), bins.rates(sample, range(FOLDS))
        labels = sample.labels.astype(np.uint8)
        memberships = [bags.training(sample, fold) for fold in range(FOLDS)]

        def without_fold(fold: int) -> TrainingSet:
            return TrainingSet(shared.with_numbers(rates[fold]), labels, memberships[fold])

        voters = _grow_trees(source, plan, without_fold)
        voters |= _grow_networks(source, plan, without_fold, len(sample.features.categories))
        names = dict.fromkeys(each.kind for each in plan)
        return cls(bins, [MemberKind(name, [voters.get((name, fold)) for fold in range(FOLDS)], 1.0) for name in names])

    @property
    def shares(self) -> dict[str, float]:
        """Each kind's share of the mean, for a row that every member votes on."""
        total = sum(kind.weight * kind.count for kind in self.kinds)
        return {kind.name: kind.weight * kind.count / total for kind in self.kinds}

    def with_shares(self, shares: Mapping[str, float]) -> Self:
        """The members with these shares of the mean. A kind that has none is left out."""
        kinds = [replace(kind, weight=shares[kind.name] / kind.count) for kind in self.kinds]
        return replace(self, kinds=[kind for kind in kinds if kind.weight > 0])

    def only(self, names: Sequence[str]) -> Self:
        return replace(self, kinds=[kind for kind in self.kinds if kind.name in names])

    def votes(self, batch: Batch, barred: Sequence[Membership]) -> Iterator[FoldVotes]:
        shared = self.bins.shared(batch)
        for fold, rates in enumerate(self.bins.rates(batch, range(len(barred)))):
            binned = shared.with_numbers(rates)
            for kind in self.kinds:
                if (voters := kind.by_fold[fold]) is not None:
                    yield FoldVotes(fold, *voters.positive_votes(binned, barred[fold]), kind.weight)

    def held_out(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """The mean of the members that left out each row's own fold, and how many those are. Every fold needs some."""
        means, voters = self.held_out_by_kind(batch)
        shares = np.array(list(self.shares.values()))[:, None] * ~np.isnan(means)
        return (shares * np.nan_to_num(means)).sum(axis=0) / shares.sum(axis=0), voters

    def held_out_by_kind(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        """As `held_out`, with a mean for each kind, as [kind, row]. It is NaN where the fold has none of a kind."""
        binned = self.bins.shared(batch).with_numbers(*self.bins.rates(batch, [None]))
        fold_count = len(self.kinds[0].by_fold)
        own_fold = folds(batch.groups, fold_count)
        means, voter_count = np.full((len(self.kinds), len(batch)), np.nan), np.zeros(len(batch), np.int32)
        for fold in range(fold_count):
            rows = np.flatnonzero(own_fold == fold)
            own = binned.take(rows)
            for number, kind in enumerate(self.kinds):
                if len(rows) and (voters := kind.by_fold[fold]) is not None:
                    sums, voted = voters.positive_votes(own, None)
                    means[number, rows] = sums / voted
                    voter_count[rows] += voted
        return means, voter_count


_ByKindAndFold = dict[tuple[str, int], Any]


def _gathered(plan: Sequence[Planned], numbers: Sequence[int], grown: Sequence[Any]) -> _ByKindAndFold:
    """What was grown on the bags with these numbers, in lists."""
    lists: _ByKindAndFold = {}
    for number, member in zip(numbers, grown, strict=True):
        lists.setdefault((plan[number].kind, number % FOLDS), []).append(member)
    return lists


def _grow_trees(source: Source, plan: Sequence[Planned], without_fold: Callable[[int], TrainingSet]) -> _ByKindAndFold:
    bags = {
        number: Bag(settings, number % FOLDS)
        for number, (_, settings) in enumerate(plan)
        if not isinstance(settings, NetworkSettings)
    }
    grown = grow_shortlisted_bags(list(bags.values()), without_fold, source.seed, source) if bags else []
    return {
        key: BoostedBags.of(each) if isinstance(each[0].settings, BoostingSettings) else forest_of(each)
        for key, each in _gathered(plan, list(bags), grown).items()
    }


def _grow_networks(
    source: Source, plan: Sequence[Planned], without_fold: Callable[[int], TrainingSet], categories: int
) -> _ByKindAndFold:
    planned = {number: each for number, (_, each) in enumerate(plan) if isinstance(each, NetworkSettings)}
    if not planned:
        return {}
    numbers, seed = list(planned), source.seed
    multiplier = multipliers(np.arange(len(plan), 2 * len(plan)), seed)  # none that a tree's bag has
    inputs = [Inputs.fit(without_fold(fold), categories, seed) for fold in range(FOLDS)]

    def grow(task: int) -> GrownNetwork:
        number = numbers[task]
        fold = number % FOLDS
        own_seed = stream("network", seed, number)
        return planned[number].network(without_fold(fold), inputs[fold], multiplier[number], own_seed)

    grown = _gathered(plan, numbers, source.map(grow, len(numbers)))
    return {(kind, fold): Networks.of(each, inputs[fold]) for (kind, fold), each in grown.items()}
