"""The members of a PU bagging ensemble: the forest's trees, or copies of a scikit-learn classifier."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol, Self

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Source
from pu_spark.core.draws import FOLDS, stream
from pu_spark.core.storable import storable
from pu_spark.forest.bags import Membership, multipliers
from pu_spark.forest.binning import Binning
from pu_spark.forest.trees import Forest, Growth
from pu_spark.learners import scikit
from pu_spark.learners.design import Design
from pu_spark.methods.pu.category_rates import CategoryRates
from pu_spark.methods.pu.fold_bags import FoldBags

_TREES_A_TASK = 10


class Members(Protocol):
    def votes(self, batch: Batch, barred: Sequence[Membership]) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """For some members at a time: the fold that they left out, their summed scores, and how many voted."""


@storable
class TreeMembers:
    binning: Binning
    category_rates: CategoryRates
    forests: list[Forest]  # by fold

    @classmethod
    def fit(cls, source: Source, sample: Batch, bags: FoldBags, growths: Sequence[Growth]) -> Self:
        """One tree for each of `growths`. Tree t leaves out fold t modulo the number of folds."""
        binning, rates = Binning.fit(sample.features.numbers, sample.label_blind()), CategoryRates.fit(sample)
        binned, labels, seed = binning.apply(sample.features), sample.labels.astype(np.uint8), source.seed
        rate_bins = [rates.bins(sample, fold) for fold in range(FOLDS)]
        training = [bags.training(sample, fold) for fold in range(FOLDS)]
        multiplier = multipliers(np.arange(len(growths)), seed)
        by_fold = [range(fold, len(growths), FOLDS) for fold in range(min(FOLDS, len(growths)))]
        tasks = [
            trees[start : start + _TREES_A_TASK] for trees in by_fold for start in range(0, len(trees), _TREES_A_TASK)
        ]

        def grow(task: int) -> dict[int, np.ndarray]:
            fold = tasks[task][0] % FOLDS
            features = binned.with_numbers(rate_bins[fold])
            return {
                tree: growths[tree].tree(
                    features,
                    labels,
                    np.flatnonzero(training[fold].in_bag(multiplier[tree])),
                    stream("tree", seed, tree),
                )
                for tree in tasks[task]
            }

        grown = {tree: nodes for result in source.map(grow, len(tasks)) for tree, nodes in result.items()}
        width = binned.width + len(rate_bins[0])
        forests = [
            Forest.of([grown[tree] for tree in trees], multiplier[trees], width, growths[0]) for trees in by_fold
        ]
        return cls(binning, rates, forests)

    def votes(self, batch: Batch, barred: Sequence[Membership]) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        binned = self.binning.apply(batch.features)
        for fold, forest in enumerate(self.forests):
            yield (
                fold,
                *forest.positive_votes(binned.with_numbers(self.category_rates.bins(batch, fold)), barred[fold]),
            )


@storable
class ClassifierMembers:
    design: Design
    classifiers: list[Any]  # None for a bag that drew only one class
    multipliers: np.ndarray

    @classmethod
    def fit(cls, source: Source, sample: Batch, bags: FoldBags, estimator: Any, count: int) -> Self:
        design, seed = Design.fit(sample, scikit.accepts_sparse(estimator)), source.seed
        training = [bags.training(sample, fold) for fold in range(FOLDS)]
        multiplier = multipliers(np.arange(count), seed)

        def fit(bag: int) -> Any:
            rows = sample.take(training[bag % FOLDS].in_bag(multiplier[bag]))
            if len(np.unique(rows.labels)) < 2:
                return None
            return scikit.fit(estimator, design.matrix(rows.features), rows.labels, stream("bag", seed, bag))

        return cls(design, source.map(fit, count), multiplier)

    def votes(self, batch: Batch, barred: Sequence[Membership]) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        matrix = self.design.matrix(batch.features)
        for bag, classifier in enumerate(self.classifiers):
            if classifier is not None and len(batch):
                out_of_bag = ~barred[bag % FOLDS].in_bag(self.multipliers[bag])
                yield (
                    bag % FOLDS,
                    np.where(out_of_bag, scikit.positive_score(classifier, matrix), 0),
                    out_of_bag,
                )
