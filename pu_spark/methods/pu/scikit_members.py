"""Copies of a scikit-learn classifier as the members of a PU bagging ensemble."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Source
from pu_spark.core.draws import FOLDS, stream
from pu_spark.core.storable import storable
from pu_spark.forest.bags import Membership, multipliers
from pu_spark.learners import scikit
from pu_spark.learners.design import Design
from pu_spark.methods.pu.fold_bags import FoldBags
from pu_spark.methods.pu.members import FoldVotes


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
