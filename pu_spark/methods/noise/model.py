"""A fitted filter: from a row's votes to its flag, its best label and how sure that is."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Protocol

import numpy as np
from scipy.special import softmax

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Metric, Model, Output, Source
from pu_spark.core.storable import storable
from pu_spark.estimates.ranking import HeldOut, rows_a_group
from pu_spark.methods.noise.answers import FEWEST_ANSWERS, UNANSWERED_ANCHORS, Answers, Corrector, Evidence
from pu_spark.methods.noise.guard import Guard
from pu_spark.methods.noise.sources import ErrorSource, rates_of
from pu_spark.methods.noise.votes import Voter, Votes, natural_rates

_ROWS_FOR_AUC = 20_000
_MOST_TEACHING_ANSWERS = 20_000
_MOST_PAIRS = 200
_MOST_SOURCES = 20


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


@storable("random_errors")
class RandomErrors:
    """Bayes' rule for a row's right class, were labels wrong at random. Answers correct it."""

    rate: float = 0.05
    vote_power: float = 1.8  # wrong labels flatten the votes, and this sharpens them again
    vote_floor: float = 0.02  # a class with no votes is unlikely, not impossible

    def evidence(self, votes: Votes, source_rates: np.ndarray) -> Evidence:
        classes = votes.shares.shape[1]
        log_votes = np.log(np.nan_to_num(votes.shares) + self.vote_floor)
        rates = np.clip(np.maximum(self.rate, source_rates), 0.005, 1 - 1 / classes)
        worth_of_label = np.log((1 - rates) * (classes - 1) / rates)
        is_given = votes.batch.labels[:, None] == np.arange(classes)
        return Evidence(votes, log_votes, self.vote_power * log_votes + is_given * worth_of_label[:, None])


@storable("noise_model")
class NoiseModel(Model):
    table: ClassVar[str] = "label_issues"
    outputs: ClassVar[tuple[Output, ...]] = (
        Output("given_label", "class", "The label in the input"),
        Output("suggested_label", "class", "For a flagged row, the best other class; else the class that won the vote"),
        Output("label_confidence", "double", "Share of the out-of-sample vote that the given label gets"),
        Output("is_label_issue", "boolean", "True when the filter doubts the given label"),
        Output("votes", "int", "How many out-of-bag trees voted"),
        Output("corrected_label", "class", "The best label: the answer, the suggestion if flagged, or the given one"),
        Output("suggested_confidence", "double", "The chance that corrected_label is right; 1 for a trusted row"),
    )
    counted: ClassVar[tuple[str, ...]] = ("given_label", "is_label_issue", "corrected_label")

    voter: Voter
    decision: Decision
    guard: Guard | None
    errors: RandomErrors = RandomErrors()
    trusted: Sequence[int] = ()  # class numbers
    sources: Sequence[ErrorSource] = ()
    answers: Answers | None = None
    corrector: Corrector | None = None

    def score(self, batch: Batch) -> dict[str, np.ndarray]:
        """The outputs, and `doubt`: the chance that the label is wrong, or NaN for a row that needs no review."""
        # The guard spares any label that wins, so its vote can stop early. But answers weigh how well it wins.
        is_winning_enough = self.guard is not None and self.corrector is None
        votes = self.voter.votes(batch, np.zeros(len(batch)) if is_winning_enough else None)
        labels = batch.labels
        rows = np.arange(len(batch))
        chances, flagged = self._judged(votes)
        best_other = np.where(votes.of_others < 0, -1, chances).argmax(axis=1)
        has_votes = votes.trees > 0
        suggested = np.where(flagged | (labels < 0), best_other, votes.winner)
        suggested = np.where(has_votes, suggested, -1)
        corrected = np.where(flagged | (labels < 0), suggested, labels)

        is_trusted = np.isin(labels, self.trusted)
        if self.answers is not None:
            answers = self.answers.of(batch)
            is_answered = answers >= 0
            is_trusted |= is_answered
            suggested = np.where(is_answered, answers, suggested)
            corrected = np.where(is_answered, answers, corrected)
            flagged = (labels >= 0) & (corrected != labels)
        confidence = np.where(is_trusted, 1.0, chances[rows, corrected])
        return {
            "given_label": labels,
            "suggested_label": suggested.astype(np.int32),
            "label_confidence": votes.confidence,
            "is_label_issue": flagged,
            "votes": votes.trees,
            "corrected_label": corrected.astype(np.int32),
            "suggested_confidence": np.where(corrected < 0, np.nan, confidence),
            "doubt": np.where(is_trusted | (labels < 0), np.nan, _flagged_first(1 - chances[rows, labels], flagged)),
        }

    def _judged(self, votes: Votes) -> tuple[np.ndarray, np.ndarray]:
        """Each row's chance of being in each class, and whether it is flagged."""
        labels = votes.batch.labels
        source_rates = rates_of(self.sources, votes.batch.features)
        evidence = self.errors.evidence(votes, source_rates)
        log_odds = evidence.log_odds if self.corrector is None else self.corrector.log_odds(evidence)
        # Rounded, so that the last bits of a matrix product cannot change a label.
        chances = np.round(softmax(log_odds, axis=1), 10)
        is_outweighed = chances.max(axis=1) > chances[np.arange(len(labels)), labels]

        is_eligible = ~np.isnan(votes.confidence) & ~np.isin(labels, self.trusted)
        flagged = is_eligible & (True if self.guard is None else self.guard.allows(votes))
        # Only the rows that may be flagged reach the decision, which can be the slow part.
        flagged[flagged] = self.decision.flags(votes.take(flagged))
        flagged |= is_eligible & is_outweighed & (source_rates > 0)
        if self.corrector is not None:
            flagged = is_outweighed & (flagged | (is_eligible & self.corrector.may_correct(votes)))
        return chances, flagged

    def evidence_against(self, batch: Batch) -> np.ndarray:
        """What reasons explain: the share of the vote against each label, and more in a source of errors."""
        return (1 - self.voter.votes(batch).confidence) * (1 + rates_of(self.sources, batch.features))

    def informed(self, source: Source) -> "NoiseModel":
        """The model with the source's answers in place of any that it had."""
        found = source.answers()
        if found is None:
            return replace(self, answers=None, corrector=None)
        order = np.argsort(found.rows.keys)
        answered = replace(found.rows, labels=found.listed).take(order)
        right = found.right[order]
        answers = Answers(answered.keys, right)
        teaching = np.flatnonzero(answered.labels >= 0)[:_MOST_TEACHING_ANSWERS]
        if len(teaching) < FEWEST_ANSWERS:
            return replace(self, answers=answers, corrector=None)
        sample = source.sample()
        others = sample.thinned(natural_rates(sample, UNANSWERED_ANCHORS))
        others = others.take(answers.of(others) < 0)
        corrector = Corrector.fit(self._evidence(answered.take(teaching)), right[teaching], self._evidence(others))
        return replace(self, answers=answers, corrector=corrector)

    def _evidence(self, batch: Batch) -> Evidence:
        return self.errors.evidence(self.voter.votes(batch), rates_of(self.sources, batch.features))

    def evaluate(self, sample: Batch) -> list[Metric]:
        return self.metrics(self.voter.votes(sample))

    def metrics(self, votes: Votes) -> list[Metric]:
        voted = ~np.isnan(votes.confidence)
        agreement = np.average(votes.margin[voted] <= 0, weights=votes.batch.weights[voted]) if voted.any() else np.nan
        own: list[Metric] = getattr(self.decision, "metrics", list)()
        sources = [each.metric() for each in self.sources[:_MOST_SOURCES]]
        answers = [] if self.answers is None else [Metric("answers", len(self.answers.keys))]
        return [Metric("vote_agreement", float(agreement)), *_mean_auc(votes, voted), *own, *sources, *answers]

    def summarize(self, counts: Any) -> tuple[dict[str, int], list[Metric]]:
        labeled = counts.dropna(subset="given_label").assign(flagged=lambda rows: rows["count"] * rows.is_label_issue)
        by_class = labeled.groupby("given_label")[["count", "flagged"]].sum()
        rows, flagged = map(int, by_class.sum())
        rates = [Metric(f"flag_rate:{name}", rate) for name, rate in (by_class.flagged / by_class["count"]).items()]
        by_pair = labeled[labeled.flagged > 0].groupby(["given_label", "corrected_label"]).flagged.sum()
        pairs = [
            Metric(f"suggested:{json.dumps(pair, ensure_ascii=False)}", float(count))
            for pair, count in by_pair.sort_values(ascending=False, kind="stable")[:_MOST_PAIRS].items()
        ]
        return {"labeled": rows, "flagged": flagged}, [Metric("flag_rate", flagged / max(rows, 1)), *rates, *pairs]

    def tables(self) -> dict[str, Any]:
        return getattr(self.decision, "tables", dict)()


def _flagged_first(doubt: np.ndarray, flagged: np.ndarray) -> np.ndarray:
    """The chances, moved to the side of a half that their flags are on, and on each side still in order."""
    on_its_side = np.where(flagged, np.maximum(doubt, 0.505), np.minimum(doubt, 0.495))
    return 0.995 * on_its_side + 0.005 * doubt
