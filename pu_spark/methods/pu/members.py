"""The members of a PU bagging ensemble: the forest's trees, or copies of a scikit-learn classifier."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Source
from pu_spark.core.draws import FOLDS, stream
from pu_spark.core.storable import storable
from pu_spark.forest.bagging import Bag, GrownBag, TrainingSet, forest_of, grow_bags
from pu_spark.forest.bags import Membership, multipliers
from pu_spark.forest.binning import Binned, Binning
from pu_spark.forest.boosting import NEUTRAL, STEP
from pu_spark.forest.trees import BagSettings, BoostingSettings, Forest, TreeSettings
from pu_spark.learners import scikit
from pu_spark.learners.design import Design
from pu_spark.learners.number_rates import NumberRates
from pu_spark.methods.pu.category_rates import CategoryRates
from pu_spark.methods.pu.fold_bags import FoldBags

# A boosted bag is far steadier than one tree, and counts as this many in the mean.
BOOSTED_WEIGHT = 16.0


class FoldVotes(NamedTuple):
    """The votes of some members that all left out one fold."""

    fold: int
    scores: np.ndarray  # summed
    voters: np.ndarray
    weight: float = 1.0  # of each voter in the mean


class Members(Protocol):
    def votes(self, batch: Batch, barred: Sequence[Membership]) -> Iterator[FoldVotes]: ...


@storable("boosted_bags")
class BoostedBags:
    forest: Forest  # each bag's run of trees, one after another
    start_margins: np.ndarray
    neutral_grade: int  # of a leaf that adds nothing to the log-odds
    grade_step: float  # what each grade above that adds

    @classmethod
    def of(cls, bags: Sequence[GrownBag]) -> Self:
        return cls(forest_of(bags), np.array([bag.start_margin for bag in bags]), NEUTRAL, STEP)

    def votes(self, binned: Binned, barred: Membership) -> tuple[np.ndarray, np.ndarray]:
        grades, trees = self.forest.grades_by_run(binned, barred, len(self.start_margins))
        margins = self.start_margins[:, None] + (grades - self.neutral_grade * trees) * self.grade_step
        voted = trees > 0
        return (voted / (1 + np.exp(-margins))).sum(axis=0), voted.sum(axis=0)


@storable("tree_members")
class TreeMembers:
    binning: Binning
    category_rates: CategoryRates
    number_rates: NumberRates
    forests: list[Forest | None]  # by fold
    boosted: list[BoostedBags | None]
    boosted_weight: float

    @classmethod
    def fit(cls, source: Source, sample: Batch, bags: FoldBags, settings: Sequence[BagSettings]) -> Self:
        """One member for each of `settings`. Bag b leaves out fold b modulo the number of folds."""
        binning = Binning.fit(sample.features.numbers)
        binned = binning.apply(sample.features)
        labels = sample.labels.astype(np.uint8)
        category_rates = CategoryRates.fit(sample, bags.learn_cleared)
        number_rates = NumberRates.fit(sample)
        rate_bins = _rate_bins(category_rates, number_rates, sample, FOLDS)
        memberships = [bags.training(sample, fold) for fold in range(FOLDS)]

        def without_fold(fold: int) -> TrainingSet:
            return TrainingSet(binned.with_numbers(rate_bins[fold]), labels, memberships[fold])

        planned = [Bag(each, number % FOLDS) for number, each in enumerate(settings)]
        grown = grow_bags(planned, without_fold, source.seed, source)
        forests, boosted = [], []
        for fold in range(FOLDS):
            single_trees = [bag for bag in grown[fold::FOLDS] if isinstance(bag.settings, TreeSettings)]
            boosted_runs = [bag for bag in grown[fold::FOLDS] if isinstance(bag.settings, BoostingSettings)]
            forests.append(forest_of(single_trees) if single_trees else None)
            boosted.append(BoostedBags.of(boosted_runs) if boosted_runs else None)
        return cls(binning, category_rates, number_rates, forests, boosted, BOOSTED_WEIGHT)

    def votes(self, batch: Batch, barred: Sequence[Membership]) -> Iterator[FoldVotes]:
        shared = self.binning.apply(batch.features)
        rate_bins = _rate_bins(self.category_rates, self.number_rates, batch, len(self.forests))
        for fold, (forest, boosted) in enumerate(zip(self.forests, self.boosted, strict=True)):
            binned = shared.with_numbers(rate_bins[fold])
            if forest is not None:
                yield FoldVotes(fold, *forest.positive_votes(binned, barred[fold]))
            if boosted is not None:
                yield FoldVotes(fold, *boosted.votes(binned, barred[fold]), self.boosted_weight)


def _rate_bins(categories: CategoryRates, numbers: NumberRates, batch: Batch, fold_count: int) -> list[np.ndarray]:
    """For each fold's trees, the features that are counted from other rows' labels."""
    cells = numbers.cells(batch.features)
    return [np.vstack([categories.bins(batch, fold), numbers.bins(batch, fold, cells)]) for fold in range(fold_count)]


@storable("scikit_members")
class ScikitMembers:
    design: Design
    classifiers: list[Any]  # None for a bag that drew only one class
    multipliers: np.ndarray

    @classmethod
    def fit(cls, source: Source, sample: Batch, bags: FoldBags, estimator: Any, count: int) -> Self:
        design = Design.fit(sample, scikit.accepts_sparse(estimator))
        seed = source.seed
        training = [bags.training(sample, fold) for fold in range(FOLDS)]
        multiplier = multipliers(np.arange(count), seed)

        def fit(bag: int) -> Any:
            rows = sample.take(training[bag % FOLDS].in_bag(multiplier[bag]))
            if len(np.unique(rows.labels)) < 2:
                return None
            return scikit.fit(estimator, design.matrix(rows.features), rows.labels, stream("bag", seed, bag))

        return cls(design, source.map(fit, count), multiplier)

    def votes(self, batch: Batch, barred: Sequence[Membership]) -> Iterator[FoldVotes]:
        matrix = self.design.matrix(batch.features)
        for bag, classifier in enumerate(self.classifiers):
            if classifier is not None and len(batch):
                fold = bag % len(barred)
                out_of_bag = ~barred[fold].in_bag(self.multipliers[bag])
                yield FoldVotes(fold, np.where(out_of_bag, scikit.positive_score(classifier, matrix), 0), out_of_bag)
