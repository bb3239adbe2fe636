"""What every filter shares: the votes, the guard and the outputs."""

from abc import abstractmethod
from typing import Any, ClassVar, Protocol

import numpy as np
from pydantic import Field

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Method, Metric, Model, Output, Source, Task
from pu_spark.core.errors import InputError, listing
from pu_spark.core.storable import storable
from pu_spark.estimates.ranking import HeldOut, rows_a_group
from pu_spark.forest.trees import TreeSettings
from pu_spark.methods.noise.guard import Guard
from pu_spark.methods.noise.votes import BOOTSTRAP_SHARE, ForestVoter, Voter, Votes, natural_rates

_FEWEST_ROWS = 20
_ROWS_FOR_AUC = 20_000


class Decision(Protocol):
    def flags(self, votes: Votes) -> np.ndarray:
        """Which rows to flag. Every row given has a label and a vote."""


def _mean_auc(votes: Votes, voted: np.ndarray) -> list[Metric]:
    """The AUC of each class's share of the vote, its rows against the rest, averaged over the sampled rows."""
    rows = np.flatnonzero(voted)[:: int(voted.sum()) // _ROWS_FOR_AUC + 1]
    labels = votes.batch.labels[rows]
    groups = votes.batch.groups[rows]
    figures = []
    sizes = []
    for label in np.unique(labels):
        own, others = (np.sort(votes.shares[rows[side], label]) for side in (labels == label, labels != label))
        group_sizes = rows_a_group(groups[labels == label]), rows_a_group(groups[labels != label])
        if held_out := HeldOut(own, others, len(own), len(others), group_sizes):
            figures.append(held_out.auc()[1:])
            sizes.append(len(own))
    return [Metric("auc", *np.average(np.array(figures), axis=0, weights=sizes))] if figures else []


@storable("noise_model")
class NoiseModel(Model):
    table: ClassVar[str] = "label_issues"
    outputs: ClassVar[tuple[Output, ...]] = (
        Output("given_label", "class", "The label in the input"),
        Output("suggested_label", "class", "For a flagged row, the best other class; else the class that won the vote"),
        Output("label_confidence", "double", "Share of the out-of-sample vote that the given label gets"),
        Output("is_label_issue", "boolean", "True when the filter doubts the given label"),
        Output("votes", "int", "How many out-of-bag trees voted"),
    )
    counted: ClassVar[tuple[str, ...]] = ("given_label", "is_label_issue")

    voter: Voter
    decision: Decision
    guard: Guard | None

    def score(self, batch: Batch) -> dict[str, np.ndarray]:
        votes = self.voter.votes(batch)
        flagged = ~np.isnan(votes.confidence) & (True if self.guard is None else self.guard.allows(votes))
        # Only the rows that may be flagged reach the decision, which can be the slow part.
        flagged[flagged] = self.decision.flags(votes.take(flagged))
        suggested = np.where(flagged, votes.of_others.argmax(axis=1), votes.winner)
        return {
            "given_label": batch.labels,
            "suggested_label": np.where(votes.trees > 0, suggested, -1).astype(np.int32),
            "label_confidence": votes.confidence,
            "is_label_issue": flagged,
            "votes": votes.trees,
        }

    def evaluate(self, sample: Batch) -> list[Metric]:
        return self.metrics(self.voter.votes(sample))

    def metrics(self, votes: Votes) -> list[Metric]:
        voted = ~np.isnan(votes.confidence)
        agreement = np.average(votes.margin[voted] <= 0, weights=votes.batch.weights[voted]) if voted.any() else np.nan
        own: list[Metric] = getattr(self.decision, "metrics", list)()
        return [Metric("vote_agreement", float(agreement)), *_mean_auc(votes, voted), *own]

    def summarise(self, counts: Any) -> tuple[dict[str, int], list[Metric]]:
        labelled = counts.dropna().assign(flagged=lambda rows: rows["count"] * rows.is_label_issue)
        by_class = labelled.groupby("given_label")[["count", "flagged"]].sum()
        rows, flagged = map(int, by_class.sum())
        rates = [Metric(f"flag_rate:{name}", rate) for name, rate in (by_class.flagged / by_class["count"]).items()]
        return {"labeled": rows, "flagged": flagged}, [Metric("flag_rate", flagged / max(rows, 1)), *rates]

    def tables(self) -> dict[str, Any]:
        return getattr(self.decision, "tables", dict)()


class NoiseFilter(Method):
    task: ClassVar[Task] = "noise"
    model_type: ClassVar[type[Model]] = NoiseModel

    trees: int = Field(500, ge=10, le=10_000)
    """Trees in the forest that votes."""
    bag_rows: int = Field(25_000, ge=100, le=1_000_000)
    """Most rows that one tree learns from."""
    guard: bool = True
    """Protect hard and rare classes from being flagged as noise."""

    @abstractmethod
    def decide(self, source: Source, votes: Votes) -> Decision:
        """Learn the rule from the sample's votes."""

    def fit_voter(self, source: Source, sample: Batch) -> tuple[Voter, Votes]:
        """Fit the voter, and return it with its votes on the sample."""
        return self.fit_forest(source, sample, [TreeSettings(len(source.classes))])

    def fit_forest(self, source: Source, sample: Batch, kinds: list[TreeSettings]) -> tuple[ForestVoter, Votes]:
        rows = np.bincount(sample.labels)
        in_bag = natural_rates(sample, self.bag_rows, BOOTSTRAP_SHARE) * rows
        if len(starved := np.flatnonzero(in_bag < np.minimum(_FEWEST_ROWS, rows / 2))):
            source.warn(
                f"The class {listing(source.classes[number] for number in starved)} is so rare that a tree sees under "
                f"{_FEWEST_ROWS} of its rows. To judge it, thin the other classes with `where`."
            )
        voter = ForestVoter.fit(source, sample, [kinds[tree % len(kinds)] for tree in range(self.trees)], self.bag_rows)
        votes = voter.votes(sample)
        return voter, votes.take(votes.trees > 0)

    def check(self, source: Source) -> None:
        if (rows := len(source.sample())) < _FEWEST_ROWS:
            raise InputError(f"The table has {rows} labelled rows, and a filter needs at least {_FEWEST_ROWS}.")

    def fit(self, source: Source) -> tuple[Model, list[Metric]]:
        return self.fit_on(source, source.sample())

    def fit_on(self, source: Source, sample: Batch) -> tuple[NoiseModel, list[Metric]]:
        return self.model_from(source, *self.fit_voter(source, sample))

    def model_from(self, source: Source, voter: Voter, votes: Votes) -> tuple[NoiseModel, list[Metric]]:
        guard = Guard.fit(votes) if self.guard else None
        if guard is not None and not guard.judged.all():
            source.warn(
                f"No row labelled {listing(np.array(source.classes)[~guard.judged])} is flagged: the forest can "
                "barely recognise such rows, so it cannot tell wrong labels from hard cases."
            )
        model = NoiseModel(voter, self.decide(source, votes), guard)
        return model, model.metrics(votes)
