"""What every PU method shares: a method learns a ranker, and the model turns its scores into decisions."""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, Protocol

import numpy as np
from pydantic import BeforeValidator, PlainSerializer

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Method, Metric, Model, Output, Prior, Source, Task
from pu_spark.core.draws import FOLDS, folds
from pu_spark.core.errors import InputError
from pu_spark.core.storable import storable
from pu_spark.estimates import priors
from pu_spark.estimates.calibration import Calibration
from pu_spark.estimates.open_rows import OpenRows
from pu_spark.estimates.percentiles import Percentiles
from pu_spark.estimates.ranking import HeldOut
from pu_spark.estimates.thresholds import Target, Threshold, counted_cut, flagged_share, lee_liu, score_cut
from pu_spark.methods.noise import FILTERS
from pu_spark.methods.noise.base import NoiseFilter

RECALL_ABOVE_RELIABLE_NEGATIVES = 0.95
_BATCH_ROWS = 20_000


@dataclass(frozen=True)
class Ranking:
    score: np.ndarray  # NaN for a row that every member learned from
    votes: np.ndarray  # how many members the score comes from
    held_out: np.ndarray  # from the members that left out the row's fold, so that P and U compare fairly
    reliable_negative: np.ndarray | None = None  # for a method that finds its own


class Ranker(Protocol):
    def rank(self, batch: Batch) -> Ranking:
        """Score the rows, without reading their labels."""


def rank_sample(ranker: Ranker, sample: Batch) -> Ranking:
    """Rank the sample a batch at a time, because a learner's matrix for the whole sample can be large."""
    parts = [
        ranker.rank(sample.take(rows))
        for rows in np.array_split(np.arange(len(sample)), len(sample) // _BATCH_ROWS + 1)
    ]
    return Ranking(
        *(np.concatenate([getattr(part, name) for part in parts]) for name in ("score", "votes", "held_out"))
    )


def held_out_of(ranker: Ranker, ranking: Ranking, sample: Batch) -> HeldOut:
    """The held-out scores of P and U. A ranker that models biased labels reweights P to stand for the hidden ones."""
    return getattr(ranker, "held_out", HeldOut.of)(ranking.held_out, sample)


@dataclass(frozen=True)
class YoungRows:
    """How to judge the rows that have not had their chance of being confirmed."""

    after: float  # rows with a later time are young
    odds: float  # of being positive, as a multiple of a mature row's with the same score
    flags_likely: bool  # whether a probability above a half flags the row, wherever the threshold lies


@storable("pu_model")
class PUModel(Model):
    table: ClassVar[str] = "scores"
    outputs: ClassVar[tuple[Output, ...]] = (
        Output("is_labeled", "boolean", "True for a known positive"),
        Output(
            "score", "double", "Higher is more likely positive. Held out from the row's own label; not a probability"
        ),
        Output("percentile", "double", "Percent of the unlabeled rows that scored lower when the model was fitted"),
        Output(
            "probability", "double", "Chance that the row is positive; 1 for a known positive. Null without a prior"
        ),
        Output("is_predicted_positive", "boolean", "True for a known positive, or a score above the threshold"),
        Output("is_reliable_negative", "boolean", "True for an unlabeled row that is very unlike the positives"),
        Output("votes", "int", "How many ensemble members the score comes from"),
    )
    counted: ClassVar[tuple[str, ...]] = ("is_labeled", "is_predicted_positive", "is_reliable_negative")

    ranker: Ranker
    percentiles: Percentiles
    positive_above: float
    negative_below: float
    unlabeled_prior: float | None
    calibration: Calibration | None  # of the open rows
    unreviewed_calibration: Calibration | None = None  # of rows among which no review has yet taken the likeliest

    def score(self, batch: Batch, young: YoungRows | None = None) -> dict[str, np.ndarray]:
        ranking = self.ranker.rank(batch)
        known = batch.labels == 1
        share_below = self.percentiles.share_below(ranking.score)
        positive = ranking.score > self.positive_above
        negative = ranking.reliable_negative
        if negative is None:
            negative = ranking.score < self.negative_below
        probability = np.full(len(batch), np.nan)
        if self.calibration is not None:
            probability = np.where(known, 1.0, self.calibration.probability(share_below))
        if young and self.unreviewed_calibration and batch.times is not None:
            is_waiting = (batch.times > young.after) & ~known
            if_mature = self.unreviewed_calibration.probability(share_below)
            if_young = young.odds * if_mature / (young.odds * if_mature + 1 - if_mature)
            probability = np.where(is_waiting, if_young, probability)
            is_likely = is_waiting & (if_young > 0.5) & young.flags_likely
            positive = positive | is_likely
            negative = negative & ~is_likely
        # Investigators have the last word on a cleared row, though its score stands.
        return {
            "is_labeled": known,
            "score": ranking.score,
            "percentile": 100 * share_below,
            "probability": np.where(batch.is_cleared, 0.0, probability),
            "is_predicted_positive": known | (positive & ~batch.is_cleared),
            "is_reliable_negative": ~known & negative,
            "votes": ranking.votes.astype(np.int32),
        }

    def evaluate(self, sample: Batch) -> list[Metric]:
        return self.metrics(sample, rank_sample(self.ranker, sample))

    def summarize(self, counts: Any) -> tuple[dict[str, int], list[Metric]]:
        kinds = {
            "labeled": counts.is_labeled,
            "unlabeled": ~counts.is_labeled,
            "flagged": counts.is_predicted_positive & ~counts.is_labeled,
            "reliable_negatives": counts.is_reliable_negative,
        }
        return {name: int(counts["count"][chosen].sum()) for name, chosen in kinds.items()}, []

    def held_out(self, ranking: Ranking, sample: Batch) -> HeldOut:
        """The held-out scores, with recall from an audit where one has shown that the labels are biased."""
        held_out = held_out_of(self.ranker, ranking, sample)
        return self.calibration.corrected(held_out) if self.calibration else held_out

    def metrics(self, sample: Batch, ranking: Ranking) -> list[Metric]:
        metrics = [Metric("threshold", self.positive_above), *getattr(self.ranker, "metrics", list)()]
        held_out = self.held_out(ranking, sample)
        if not held_out:
            return metrics
        is_above = ranking.score[sample.labels == 0] > self.positive_above
        flagged = float(is_above.mean())
        metrics = [*held_out.metrics(), *metrics, *priors.ceilings(held_out)]
        if flagged:
            metrics += held_out.at_budget("threshold", flagged)
            metrics.append(Metric("lee_liu", float(lee_liu(held_out.labeled_share, flagged, held_out.recall(flagged)))))
        if self.unlabeled_prior is not None:
            cleared = float(np.mean(is_above & sample.is_cleared[sample.labels == 0]))
            metrics += priors.given_prior(held_out, self.unlabeled_prior, flagged, cleared)
        return metrics

    def tables(self) -> dict[str, Any]:
        return getattr(self.ranker, "tables", dict)()


def stated_unlabeled_prior(prior: Prior, sample: Batch) -> float | None:
    """The positive share of U, where the user gave a number."""
    if isinstance(prior.of_all_rows, float):
        return priors.unlabeled_prior_of(prior.of_all_rows, sample.labeled_share)
    return prior.of_unlabeled


def _check_spread(sample: Batch) -> None:
    per_fold = np.bincount(folds(sample.groups[sample.labels == 1]), minlength=FOLDS)
    if per_fold.sum() - per_fold.max() < 2:
        raise InputError(
            "The known positives are too few, or in too few groups, to hold some out and learn from the rest. "
            "Copies of a row count as one. Add positives, or use a finer `group`."
        )


def _holds_all_unlabeled(source: Source) -> bool:
    """Whether the fair sample's U is exactly the table's open rows, so that a budget can be counted on it."""
    sample = source.sample()
    is_thinned = (sample.weights[sample.labels == 0] != 1).any()
    has_found_positives = source.fair_sample().labels.sum() < sample.labels.sum()
    has_closed_rows = has_found_positives or source.cleared() is not None
    return not (is_thinned or has_closed_rows) and source.with_young_rows() is source


def _filter_from(spec: Any) -> Any:
    return None if spec is None or spec is False else Method.chosen(spec if spec is not True else {}, FILTERS)


class PUMethod(Method):
    task: ClassVar[Task] = "pu"
    model_type: ClassVar[type[Model]] = PUModel
    boundary: ClassVar[float | None] = None  # the score above which the method itself calls a row positive

    threshold: Threshold = "auto"
    """auto (the prior, else what evidence supports), prior, lee_liu, classifier, {recall: 0.9} or {budget: 500}."""
    clean_positives: Annotated[
        NoiseFilter | None, BeforeValidator(_filter_from), PlainSerializer(lambda found: found and found.describe())
    ] = None
    """A label-noise filter. Known positives that it doubts are left out of training."""

    @abstractmethod
    def learn(self, source: Source, sample: Batch) -> Ranker: ...

    def check(self, source: Source) -> None:
        _check_spread(source.sample())
        if self.threshold == "prior" and source.prior == Prior():
            raise InputError("`threshold: prior` needs `prior` or `unlabeled_prior`.")
        if self.threshold == "classifier" and self.boundary is None:
            raise InputError(f"{self.name} only ranks, so `threshold: classifier` has no meaning for it.")

    def fit(self, source: Source) -> tuple[Model, list[Metric]]:
        sample = source.sample()
        doubtful = self._doubtful_positives(source, sample)
        training = sample.take(~doubtful) if doubtful.any() else sample
        _check_spread(training)
        ranker = self.learn(source, training)
        fair = source.fair_sample()
        ranking = rank_sample(ranker, fair)
        model = self._with_thresholds(source, fair, ranker, ranking)
        cleaning = [Metric("doubtful_positives", sample.weights[doubtful].sum())] if self.clean_positives else []
        return model, model.metrics(fair, ranking) + cleaning

    def _doubtful_positives(self, source: Source, sample: Batch) -> np.ndarray:
        """Which known positives `clean_positives` flags, when it sees P and as many rows of U as two classes."""
        doubtful = np.zeros(len(sample), bool)
        if self.clean_positives is not None:
            rows = np.bincount(sample.labels)
            balanced = sample.thinned(np.array([max(rows[1], 50) / rows[0], 1]))
            model, _ = self.clean_positives.fit_on(source, replace(balanced, weights=np.ones(len(balanced))))
            doubtful[sample.labels == 1] = model.score(sample.take(sample.labels == 1))["is_label_issue"]
        return doubtful

    def _with_thresholds(self, source: Source, sample: Batch, ranker: Ranker, ranking: Ranking) -> PUModel:
        """The ranker as a model. Shares are chosen on held-out scores, which are fair, and cut on the final ones."""
        held_out = held_out_of(ranker, ranking, sample)
        if not held_out:
            raise InputError("Too few rows have a held-out score to set a threshold. Use five or more trees.")
        prior = stated_unlabeled_prior(source.prior, sample)
        if isinstance(estimate := source.prior.of_all_rows, str):
            prior = priors.ESTIMATES[estimate](held_out)[0]
            source.warn(f"The {estimate} estimate of the prior is a ceiling, so `probability` may be far too high.")
        unlabeled = OpenRows.of(ranking.score, sample)
        percentiles = Percentiles.fit(unlabeled.scores)
        positive_above = self._cut(source, ranker, held_out, unlabeled, prior)
        unlikely_share = held_out.share_for_recall(RECALL_ABOVE_RELIABLE_NEGATIVES)
        negative_below = min(positive_above, score_cut(unlabeled.scores, unlikely_share))
        calibration = unreviewed = None
        if prior is not None:
            shares_below = percentiles.share_below(unlabeled.scores)
            unreviewed = Calibration.fit(held_out, prior)
            calibration = unlabeled.calibration(unreviewed, shares_below, prior)
        return PUModel(ranker, percentiles, positive_above, negative_below, prior, calibration, unreviewed)

    def _cut(
        self, source: Source, ranker: Ranker, held_out: HeldOut, unlabeled: OpenRows, prior: float | None
    ) -> float:
        """The score above which a row is predicted positive. A prior and a budget count the open rows alone."""
        rule = self.threshold
        if rule == "classifier" and self.boundary is not None:
            return self.boundary
        if rule in ("auto", "prior") and prior is not None:
            return score_cut(unlabeled.scores[unlabeled.is_open], unlabeled.prior(prior))
        if isinstance(rule, Target) and rule.budget and not _holds_all_unlabeled(source):
            everyone = source.with_young_rows()
            return counted_cut(everyone, lambda batch: ranker.rank(batch).score, unlabeled.scores, rule.budget)
        return score_cut(unlabeled.scores, flagged_share(rule, held_out, source.warn))
