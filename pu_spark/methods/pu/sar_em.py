"""SAR-EM, after Bekker et al. (2019), for positives whose chance of being labeled depends on some columns."""

from dataclasses import replace
from typing import Annotated, ClassVar

import numpy as np
from pydantic import BeforeValidator, Field

from pu_spark.core.batch import Batch, Features
from pu_spark.core.contracts import Metric, Source
from pu_spark.core.draws import FOLDS, folds, uniform
from pu_spark.core.storable import storable
from pu_spark.estimates.ranking import HeldOut, rows_a_group
from pu_spark.methods.pu.bagging import PUBagging
from pu_spark.methods.pu.base import PUMethod, Ranker, Ranking, rank_sample
from pu_spark.methods.pu.one_step import stated_label_frequency
from pu_spark.methods.pu.propensity import Labeling
from pu_spark.methods.pu.propensity_columns import PropensityColumn, resolved, usable_columns

_SCORE_MARGIN = 0.003  # keeps a score of 0 or 1 finite as log-odds
_LARGEST_EFFECT = 3.0  # on the log-odds of the propensity, either way. Few labels support a larger one
_MOST_POSITIVES = 2_000  # that the propensity is fitted on
_UNLABELED_PER_POSITIVE = 4
_LEAST_INTEREST = 0.3  # so that no row of U stands for very many
_ROWS_FOR_RANKS = 20_000
_MOST_CANDIDATES = 10
# A column that the user did not name must have this much evidence, and more for each term after its first. Two
# regressions never fit exactly, and that misfit grows with the positives, so the bar does too.
_LEAST_EVIDENCE, _EVIDENCE_A_TERM, _EVIDENCE_A_POSITIVE = 10.0, 2.0, 0.01


@storable("propensity_adjusted")
class PropensityAdjusted:
    """Scores the log-odds that an unlabeled row is positive, up to a constant.

    With g = Pr(s=1 | x) and the propensity e, those odds are g/(1-g) · (1-e)/e.
    """

    g: Ranker
    columns: list[PropensityColumn]
    centres: np.ndarray  # of the terms, among the known positives
    slopes: np.ndarray  # [fold, term], each fitted without that fold
    ranges: np.ndarray  # [fold, (lowest, highest), term] among those known positives. Beyond them, e is not known
    score_margin: float
    largest_effect: float

    def _effects(self, batch: Batch) -> np.ndarray:
        """How far each row's log-odds of e lie above a typical known positive's."""
        own = folds(batch.groups, len(self.slopes))
        terms = _terms(self.columns, batch.features) - self.centres
        effects = (np.clip(terms, self.ranges[own, 0], self.ranges[own, 1]) * self.slopes[own]).sum(axis=1)
        return np.clip(effects, -self.largest_effect, self.largest_effect)

    def rank(self, batch: Batch) -> Ranking:
        ranking, effects = self.g.rank(batch), self._effects(batch)
        return replace(
            ranking,
            score=_log_odds(ranking.score, self.score_margin) - effects,
            held_out=_log_odds(ranking.held_out, self.score_margin) - effects,
        )

    def held_out(self, scores: np.ndarray, sample: Batch) -> HeldOut:
        """The held-out scores, where each known positive stands for (1-e)/e hidden ones."""
        plain = HeldOut.of(scores, sample)
        known = np.flatnonzero((sample.labels == 1) & ~np.isnan(scores))
        if not (plain and self.columns):
            return plain
        weights = np.exp(-self._effects(sample.take(known[np.argsort(scores[known], kind="stable")])))
        # Evenly spaced quantiles of the weighted scores. Uneven weights make them worth fewer draws.
        quantiles = (np.arange(len(known)) + 0.5) / len(known)
        positive = plain.positive[np.searchsorted(np.cumsum(weights), quantiles * weights.sum())]
        in_p, in_u = plain.group_sizes
        unevenness = np.square(weights).mean() / weights.mean() ** 2
        return replace(plain, positive=positive, group_sizes=(in_p * unevenness, in_u))

    def metrics(self) -> list[Metric]:
        """For each column, how far the log-odds of e move from one end to the other of its strongest term."""
        ends = np.cumsum([column.width for column in self.columns], dtype=np.intp)
        effects = (self.slopes * (self.ranges[:, 1] - self.ranges[:, 0])).mean(axis=0)
        return [
            Metric(f"propensity_effect:{column.name}", float(max(own, key=abs)))
            for column, own in zip(self.columns, np.split(effects, ends)[:-1], strict=True)
        ]


def _as_list(names: object) -> object:
    return [names] if isinstance(names, str) else names


class SarEM(PUMethod):
    """PU bagging, corrected by EM for a chance of being labeled that depends on some columns."""

    name: ClassVar[str] = "sar_em"

    propensity_columns: Annotated[list[str], BeforeValidator(_as_list)] = Field(default_factory=list)
    """The features that labeling depends on. By default all are tried, and one is kept if the evidence is clear."""
    trees: int = Field(300, ge=FOLDS, le=10_000)
    """Number of bags."""

    def check(self, source: Source) -> None:
        super().check(source)
        resolved(self.propensity_columns, source.sample().features.layout)

    def learn(self, source: Source, sample: Batch) -> Ranker:
        g = PUBagging(trees=self.trees).learn_plain(source, sample)
        rows, labeling = _labeling(source, sample, g)
        # Ranks are among U. Among the positives, a narrow range that they all lie in would be stretched wide.
        unlabeled = np.flatnonzero(sample.labels == 0)
        usual = sample.take(unlabeled[:: len(unlabeled) // _ROWS_FOR_RANKS + 1]).features
        names = resolved(self.propensity_columns, usual.layout) or _best_column(rows, labeling, usual)
        if not names:
            source.warn(
                "sar_em found no column that labeling clearly depends on, so it ranks as pu_bagging does "
                "with `stages: 1`. The labels alone seldom show one: name it in `propensity_columns`."
            )
        columns = [PropensityColumn.fit(name, usual) for name in names]
        terms = _terms(columns, rows.features)
        centres = terms[labeling.is_known].mean(axis=0)
        terms -= centres
        slopes, ranges = [], []
        for fold in range(FOLDS):
            kept = folds(rows.groups) != fold
            slopes.append(labeling.take(kept).propensity_slopes(terms[kept]))
            of_known = terms[kept & labeling.is_known]
            ranges.append([of_known.min(axis=0, initial=0), of_known.max(axis=0, initial=0)])
        return PropensityAdjusted(
            g, columns, centres, np.array(slopes), np.array(ranges), _SCORE_MARGIN, _LARGEST_EFFECT
        )


def _log_odds(scores: np.ndarray, margin: float) -> np.ndarray:
    return np.log((scores + margin) / (1 - scores + margin))


def _terms(columns: list[PropensityColumn], features: Features) -> np.ndarray:
    return np.hstack([np.empty((len(features), 0)), *(column.terms(features) for column in columns)])


def _labeling(source: Source, sample: Batch, g: Ranker) -> tuple[Batch, Labeling]:
    """A weighted draw of the sample to fit the propensity on. It favors U's high scores, which tell most."""
    # Rounded, so that engines that differ in a score's last bits take the same steps.
    log_odds = np.round(_log_odds(rank_sample(g, sample).held_out, _SCORE_MARGIN), 6)
    known = sample.labels == 1
    positives = min(known.sum(), _MOST_POSITIVES)
    odds = np.exp(log_odds)
    interest = _LEAST_INTEREST + odds / np.nanmean(odds[~known])
    of_unlabeled = np.minimum(1, interest * _UNLABELED_PER_POSITIVE * positives / (~known).sum())
    rates = np.where(known, positives / known.sum(), of_unlabeled)
    drawn = (uniform(sample.keys, "propensity") < rates) & ~np.isnan(log_odds)
    weights = sample.weights[drawn] / rates[drawn]
    weights /= weights[known[drawn]].mean()
    return sample.take(drawn), Labeling(known[drawn], weights, log_odds[drawn], stated_label_frequency(source, sample))


def _best_column(rows: Batch, labeling: Labeling, usual: Features) -> list[str]:
    """The column that labeling most clearly depends on, if there is one. Those most tied to the label are tried."""
    known = labeling.is_known
    terms = {name: PropensityColumn.fit(name, usual).terms(rows.features) for name in usable_columns(usual.layout)}
    least = max(_LEAST_EVIDENCE, _EVIDENCE_A_POSITIVE * known.sum()) * rows_a_group(rows.groups[known])

    def tie_to_label(name: str) -> float:
        gaps = terms[name][known].mean(axis=0) - np.average(terms[name], axis=0, weights=labeling.weights)
        return float(np.max(np.abs(gaps) / (terms[name].std(axis=0) + 1e-9)))

    evidence = {
        name: labeling.evidence(terms[name]) - _EVIDENCE_A_TERM * (terms[name].shape[1] - 1)
        for name in sorted(terms, key=tie_to_label, reverse=True)[:_MOST_CANDIDATES]
    }
    best = max(evidence, key=evidence.__getitem__, default=None)
    return [best] if best is not None and evidence[best] > least else []
