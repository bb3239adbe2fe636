"""What every PU method shares: a method learns a ranker, and the model turns its scores into decisions."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Method, Metric, Model, Output, Source, Task
from pu_spark.core.draws import FOLDS, folds
from pu_spark.core.errors import InputError
from pu_spark.core.storable import storable
from pu_spark.estimates.percentiles import Percentiles
from pu_spark.estimates.ranking import HeldOut
from pu_spark.estimates.thresholds import best_lee_liu_share, score_cut

_RECALL_ABOVE_RELIABLE_NEGATIVES = 0.95


@dataclass(frozen=True)
class Ranking:
    score: np.ndarray  # NaN for a row that every member learned from
    votes: np.ndarray  # how many members the score comes from
    held_out: np.ndarray  # from the members that left out the row's fold, so that P and U compare fairly
    reliable_negative: np.ndarray | None = None  # for a method that finds its own


class Ranker(Protocol):
    def rank(self, batch: Batch) -> Ranking:
        """Must not read the batch's labels."""


@storable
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

    def score(self, batch: Batch) -> dict[str, np.ndarray]:
        ranking, known = self.ranker.rank(batch), batch.labels == 1
        negative = ranking.reliable_negative
        if negative is None:
            negative = ranking.score < self.negative_below
        return {
            "is_labeled": known,
            "score": ranking.score,
            "percentile": 100 * self.percentiles.share_below(ranking.score),
            "probability": np.full(len(batch), np.nan),
            "is_predicted_positive": known | (ranking.score > self.positive_above),
            "is_reliable_negative": ~known & negative,
            "votes": ranking.votes.astype(np.int32),
        }

    def evaluate(self, sample: Batch) -> list[Metric]:
        return self.metrics(HeldOut.of(self.ranker.rank(sample).held_out, sample.labels, sample.weights))

    def summarise(self, counts: Any) -> tuple[dict[str, int], list[Metric]]:
        kinds = {
            "labeled": counts.is_labeled,
            "unlabeled": ~counts.is_labeled,
            "flagged": counts.is_predicted_positive & ~counts.is_labeled,
            "reliable_negatives": counts.is_reliable_negative,
        }
        return {name: int(counts["count"][chosen].sum()) for name, chosen in kinds.items()}, []

    def metrics(self, held_out: HeldOut) -> list[Metric]:
        return [*(held_out.metrics() if held_out else []), Metric("threshold", self.positive_above)]


class PUMethod(Method):
    task: ClassVar[Task] = "pu"
    model_type: ClassVar[type[Model]] = PUModel

    @abstractmethod
    def learn(self, source: Source, sample: Batch) -> Ranker: ...

    def fit(self, source: Source) -> tuple[Model, list[Metric]]:
        sample = source.sample()
        per_fold = np.bincount(folds(sample.groups[sample.labels == 1]), minlength=FOLDS)
        if per_fold.sum() - per_fold.max() < 2:
            raise InputError(
                "The known positives are too few, or in too few groups, to hold some out and learn from the "
                "rest. Add positives, or use a finer `group`."
            )
        ranker = self.learn(source, sample)
        ranking = ranker.rank(sample)
        held_out = HeldOut.of(ranking.held_out, sample.labels, sample.weights)
        if not held_out:
            raise InputError("Too few rows have a held-out score to set a threshold. Use five or more trees.")
        unlabeled = ranking.score[(sample.labels == 0) & ~np.isnan(ranking.score)]
        flagged = best_lee_liu_share(held_out)
        plausible = max(flagged, held_out.share_for_recall(_RECALL_ABOVE_RELIABLE_NEGATIVES))
        model = PUModel(
            ranker, Percentiles.fit(unlabeled), score_cut(unlabeled, flagged), score_cut(unlabeled, plausible)
        )
        return model, model.metrics(held_out)
