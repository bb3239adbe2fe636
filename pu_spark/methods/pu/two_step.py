"""Two-step learning: find reliable negatives, then learn from them. Every named two-step method is a preset of this."""

from itertools import islice
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Metric, Source
from pu_spark.core.draws import FOLDS, stream
from pu_spark.core.errors import InputError
from pu_spark.core.storable import storable
from pu_spark.estimates.priors import prior_of
from pu_spark.learners import LEARNERS, LearnerName
from pu_spark.learners.base import Classifier, LearnerData, Preprocessor, class_weights, log_odds
from pu_spark.learners.by_fold import split_by_fold
from pu_spark.methods.pu import reliable_negatives
from pu_spark.methods.pu.base import PUMethod, Ranker, Ranking, stated_unlabeled_prior
from pu_spark.methods.pu.cross_fitting import for_each_fold, held_out_ranking
from pu_spark.methods.pu.loops import LOOPS, LoopName
from pu_spark.methods.pu.positive_features import FeatureCounts, PositiveFeatures
from pu_spark.methods.pu.selection import LoopFit, Rule, select

# A preset gives a part another default, and the help text must follow it.
Negatives = Annotated[
    Literal["spies", "central_spies", "one_dnf", "rocchio", "naive_bayes"],
    Field(description="How reliable negatives are found: spies, central_spies, one_dnf, rocchio or naive_bayes."),
]
SecondLearner = Annotated[LearnerName, Field(description="naive_bayes, svm, logistic, forest or rocchio.")]
Loop = Annotated[LoopName, Field(description="once, with_rest, grow, prune, em or self_train.")]
Select = Annotated[
    Rule, Field(description="Which of the loop's models is kept: last, error, f1, vote, miss_rate or fallback.")
]
SpyQuantile = Annotated[
    float, Field(ge=0, lt=1, description="Reliable negatives score below this quantile of the spies.")
]


class _Outcome(NamedTuple):
    finder: Classifier
    classifier: Classifier
    topped_up: bool
    rounds: int


@storable("found_features")
class FoundFeatures:
    counts: FeatureCounts
    positive: PositiveFeatures
    min_lift: float


@storable("two_step")
class TwoStepRanker:
    preprocessor: Preprocessor
    finders: list[Classifier]  # by fold
    classifiers: list[Classifier]
    rounds: float  # mean over the folds
    features: FoundFeatures | None  # from the whole table, for 1-DNF

    def rank(self, batch: Batch) -> Ranking:
        scores = np.empty(len(batch))
        negative = np.empty(len(batch), bool)
        for fold, rows, data in split_by_fold(LearnerData(self.preprocessor, batch), len(self.classifiers)):
            scores[rows] = log_odds(self.classifiers[fold], data)
            negative[rows] = log_odds(self.finders[fold], data) < 0
        return held_out_ranking(scores, negative)

    def metrics(self) -> list[Metric]:
        return [Metric("rounds", self.rounds), *([Metric("min_lift", self.features.min_lift)] if self.features else [])]

    def tables(self) -> dict[str, Any]:
        return {"positive_features": self.features.counts.table(self.features.positive)} if self.features else {}


class TwoStep(PUMethod):
    """Any mix of a way to find reliable negatives, a learner, a loop, and a rule to choose among the loop's models."""

    name: ClassVar[str] = "two_step"
    boundary: ClassVar[float | None] = 0.0

    negatives: Negatives = "spies"
    learner: SecondLearner = "logistic"
    loop: Loop = "once"
    select: Select = "last"
    max_rounds: int = Field(50, ge=1, le=1000)
    """Most fits in a loop."""
    spy_share: float = Field(0.15, gt=0, le=0.5)
    """Share of P that is hidden in U as spies."""
    spy_quantile: SpyQuantile = 0.15
    spy_learner: LearnerName = "naive_bayes"
    """The learner that scores the spies."""
    clusters: int = Field(5, ge=1)
    """Most K-means clusters that central spies are drawn from."""
    min_support: float = Field(0.03, ge=0, le=1)
    """1-DNF: least share of P that a positive feature is in. The exact rule has 0."""
    min_lift: Annotated[float, Field(ge=1)] | Literal["auto"] = "auto"
    """1-DNF: its rate in P exceeds this times its rate in U. The exact rule has 1; auto leaves 25% of U reliable."""

    def check(self, source: Source) -> None:
        super().check(source)
        if self.select == "error" and not any(isinstance(share, float) for share in source.prior):
            raise InputError("`select: error` needs `prior` or `unlabeled_prior` as a number.")

    def learn(self, source: Source, sample: Batch) -> Ranker:
        seed = source.seed
        unlabeled_prior = stated_unlabeled_prior(source.prior, sample)
        features, by_fold = self._positive_features(source, sample) if self.negatives == "one_dnf" else (None, [])

        def both_steps(data: LearnerData, fold: int) -> _Outcome:
            finder = by_fold[fold] if by_fold else self.finder(data, stream(seed, "finder", fold))
            return self.second_step(data, finder, unlabeled_prior, stream(seed, fold))

        preprocessor, outcomes = for_each_fold(source, sample, both_steps)
        finders, classifiers, topped_up, rounds = zip(*outcomes, strict=True)
        if any(topped_up):
            source.warn(
                f"{self.name} found almost no reliable negatives in {sum(topped_up)} of {FOLDS} folds, and made do "
                "with the lowest-scoring unlabeled rows."
            )
        if max(rounds) > self.max_rounds:
            source.warn(f"{self.name} stopped at its limit of {self.max_rounds} rounds, before it settled.")
        # The published 1-DNF flags must follow the published features.
        published: list[Classifier] = [features.positive] * FOLDS if features else list(finders)
        return TwoStepRanker(
            preprocessor, published, list(classifiers), float(np.minimum(rounds, self.max_rounds).mean()), features
        )

    def _positive_features(self, source: Source, sample: Batch) -> tuple[FoundFeatures, list[PositiveFeatures]]:
        counts = FeatureCounts.of(source, sample)
        limits = self.min_support, None if self.min_lift == "auto" else self.min_lift
        by_fold = [counts.without_fold(sample, fold).positive(sample, *limits)[0] for fold in range(FOLDS)]
        return FoundFeatures(counts, *counts.positive(sample, *limits)), by_fold

    def finder(self, data: LearnerData, seed: int) -> Classifier:
        match self.negatives:
            case "rocchio" | "naive_bayes":
                return reliable_negatives.called_negative(LEARNERS[self.negatives], data, seed)
            case "central_spies":
                spies = reliable_negatives.central_spies(data, self.spy_share, self.clusters, seed)
            case _:
                spies = reliable_negatives.random_spies(data, self.spy_share)
        return reliable_negatives.below_spies(LEARNERS[self.spy_learner], data, spies, self.spy_quantile, seed)

    def second_step(self, data: LearnerData, finder: Classifier, unlabeled_prior: float | None, seed: int) -> _Outcome:
        def refit(positive: np.ndarray, negative: np.ndarray) -> tuple[Classifier, np.ndarray]:
            classifier = LEARNERS[self.learner](data, class_weights(positive, negative), seed)
            return classifier, log_odds(classifier, data)

        known = data.batch.labels == 1
        finder, topped_up = reliable_negatives.topped_up(finder, data)
        fits = LOOPS[self.loop](refit, known, ~known & (log_odds(finder, data) < 0))
        # One fit past the limit shows whether the loop had settled.
        candidates = [
            LoopFit(classifier, (scores[known] > 0).mean(), (scores[~known] > 0).mean())
            for classifier, scores in islice(fits, self.max_rounds + 1)
        ]
        share = data.batch.labeled_share
        prior = None if unlabeled_prior is None else prior_of(unlabeled_prior, share)
        return _Outcome(
            finder, select(self.select, candidates[: self.max_rounds], share, prior), topped_up, len(candidates)
        )
