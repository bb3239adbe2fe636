"""Finds sources of errors: values of a category, such as one clerk, whose labels disagree with the other columns.

A forest that sees the column learns the source's mistakes as if they were right, so each column is judged by votes
that are blind to it.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import bdtrc, chdtrc

from pu_spark.core.batch import FIRST_LEVEL, MISSING, Batch, Features
from pu_spark.core.contracts import Metric, Source
from pu_spark.core.draws import choice, uniform
from pu_spark.core.errors import value_text
from pu_spark.core.storable import storable
from pu_spark.estimates.ranking import wilson
from pu_spark.features.columns import CONTEXT_PREFIX
from pu_spark.forest.trees import TreeSettings
from pu_spark.methods.noise.conditional_logit import fit_choice
from pu_spark.methods.noise.votes import ForestVoter, Voter, Votes, natural_rates

_FEWEST_ROWS = 20  # of a value
_MOST_ROWS = 300  # of a value, that are looked at
_SCREENED_ROWS = 100_000  # over all columns
_SCREENED_COLUMNS = 50
_MOST_COLUMNS = 3  # that get a forest of their own
_BLIND_TREES = 100
_BLIND_BAG_ROWS = 10_000
_FALSE_ALARMS = 0.001  # the chance that luck alone names a source, over all values of all columns
_LEAST_EXCESS = 0.2  # of a source's share of disagreeing labels, over that of other rows
_LARGEST_SHARE = 0.45  # of the rows, that sources can hold. Beyond it, the rest might be the ones that are wrong
# A value is named when, for some class that the other columns are sure of, nearly all of its labels disagree and few
# of the other rows' do.
_NEARLY_ALL, _FEW = 0.75, 0.25


@storable("error_source")
class ErrorSource:
    column: str
    value: str | None
    is_number: bool
    feature: int  # the column's position among the numbers or the categories
    code: float  # the value as that feature holds it
    disagreeing: int  # of `sure`
    sure: int  # of its rows that were looked at, those of which the other columns are sure
    usual_rate: float  # of disagreement, among like rows with other values
    is_flagged: bool  # false where a real effect of the value would look the same

    @property
    def rate(self) -> float:
        return self.disagreeing / self.sure

    def holds(self, features: Features) -> np.ndarray:
        return (features.numbers if self.is_number else features.categories)[self.feature] == self.code

    def metric(self) -> Metric:
        name = json.dumps([self.column, self.value, "flagged" if self.is_flagged else "named"], ensure_ascii=False)
        return Metric(f"source:{name}", self.rate, *wilson(self.rate, self.sure))

    def warning(self) -> str:
        found = (
            f"Where {value_text(self.column, self.value)}, {self.rate:.0%} of the labels disagree with what the other "
            f"columns are sure of, against {self.usual_rate:.0%} elsewhere."
        )
        if self.is_flagged:
            return f"{found} Those rows are judged by the rest. If the effect is real, set `find_sources: false`."
        return f"{found} That may be a real effect. If it is not, list '{self.column}' under `exclude` to flag them."


@dataclass(frozen=True)
class _Column:
    """A category, or a column of whole numbers that may be codes."""

    name: str
    is_number: bool
    feature: int

    def values(self, features: Features) -> np.ndarray:
        return (features.numbers if self.is_number else features.categories)[self.feature]

    def text(self, code: float, features: Features) -> str | None:
        if self.is_number:
            return f"{code:.0f}"
        return None if code == MISSING else features.layout.categories[self.feature].values[int(code) - FIRST_LEVEL]


class _Suspect(NamedTuple):
    """A value whose labels disagree with blind votes more often than the other values' do."""

    code: float
    disagreeing: int
    sure: int
    usual_rate: float
    p_value: float
    overturns_a_class: bool


def find_sources(source: Source, voter: Voter, votes: Votes) -> list[ErrorSource]:
    """The sources of errors, worst first. `voter` has seen every column, and `votes` are its votes on the sample."""
    sample = _independent_rows(votes.batch)
    families = _families(sample)
    tests = sum(len(_common_values(family[0].values(sample.features))) for family in families)
    level = _FALSE_ALARMS / max(tests, 1)

    # Shuffling a column blinds the voter roughly, and spares nearly every column a forest.
    screened = []
    for family in families:
        rows = _some_of_each_value(sample, family[0], _SCREENED_ROWS // len(families))
        suspects = _suspects(family[0].values(rows.features), voter.votes(_shuffled(rows, family, sample)), level)
        if suspects:
            screened.append((min(suspect.p_value for suspect in suspects), family))
    screened.sort(key=lambda each: each[0])

    found: list[ErrorSource] = []
    for _, family in screened[:_MOST_COLUMNS]:
        rows = _some_of_each_value(sample, family[0], _SCREENED_ROWS)
        settings = [TreeSettings(len(source.classes), min_leaf=3)] * _BLIND_TREES
        blind = ForestVoter.fit(source, _shuffled(votes.batch, family, None), settings, _BLIND_BAG_ROWS)
        found += _confirmed(family[0], voter.votes(rows), blind.votes(_shuffled(rows, family, None)), level)
    found.sort(key=lambda each: -each.rate)

    if np.mean(rates_of(found, sample.features) > 0) > _LARGEST_SHARE:
        return [replace(each, is_flagged=False) for each in found]
    return found


def rates_of(sources: Sequence[ErrorSource], features: Features) -> np.ndarray:
    """For each row, the share of wrong labels in the worst flagged source that holds it, or 0."""
    rates = np.zeros(len(features))
    for each in sources:
        if each.is_flagged:
            rates = np.maximum(rates, each.rate * each.holds(features))
    return rates


def _independent_rows(sample: Batch) -> Batch:
    """One row of each group, in the table's own class proportions and in random order."""
    rows = sample.thinned(natural_rates(sample, len(sample)))
    rows = rows.take(np.argsort(uniform(rows.keys, "source")))
    return rows.take(~pd.Index(rows.groups).duplicated())


def _common_values(values: np.ndarray) -> np.ndarray:
    """The values that enough rows hold to be judged, commonest first."""
    distinct, rows = np.unique(values[~np.isnan(values)], return_counts=True)
    order = np.argsort(-rows, kind="stable")
    return distinct[order][rows[order] >= _FEWEST_ROWS]


def _families(sample: Batch) -> list[list[_Column]]:
    """The columns that may hold a source, categories first. Those that split the rows alike go together."""
    features = sample.features
    columns = [_Column(levels.column, False, at) for at, levels in enumerate(features.layout.categories)]
    for at, (name, part) in enumerate(features.layout.numbers):
        values = features.numbers[at][~np.isnan(features.numbers[at])]
        is_whole = np.isfinite(values).all() and (values == np.round(values)).all()
        if is_whole and not part and not name.startswith(CONTEXT_PREFIX):
            columns.append(_Column(name, True, at))
    families: dict[bytes, list[_Column]] = {}
    for column in columns:
        values = column.values(features)
        common = _common_values(values)
        if len(common) > 1 and np.isin(values, common).mean() > 0.5:
            families.setdefault(pd.factorize(values)[0].tobytes(), []).append(column)
    return list(families.values())[:_SCREENED_COLUMNS]


def _some_of_each_value(sample: Batch, column: _Column, rows: int) -> Batch:
    """About so many rows at most, shared equally among the column's commonest values."""
    values = column.values(sample.features)
    common = _common_values(values)[: max(rows // (2 * _FEWEST_ROWS), 2)]
    each = np.clip(rows // len(common), 2 * _FEWEST_ROWS, _MOST_ROWS)
    place = pd.Series(values).groupby(values).cumcount().to_numpy()
    return sample.take(np.isin(values, common) & (place < each))


def _shuffled(rows: Batch, family: list[_Column], donors: Batch | None) -> Batch:
    """The rows with these columns taken from random donors, or with no donors made constant."""
    features = replace(rows.features, numbers=rows.features.numbers.copy(), categories=rows.features.categories.copy())
    for column in family:
        column.values(features)[:] = (
            0 if donors is None else column.values(donors.features)[choice(rows.keys, len(donors), "source donor")]
        )
    return replace(rows, features=features)


def _suspects(values: np.ndarray, blind: Votes, level: float) -> list[_Suspect]:
    """Compare each value with the others, on the surer half of the rows of each predicted class."""
    shares = np.nan_to_num(blind.shares)
    predicted = shares.argmax(axis=1)
    top_share = pd.Series(shares.max(axis=1))
    is_sure = (top_share >= top_share.groupby(predicted).transform("median")).to_numpy()
    codes, value_of = np.unique(values, return_inverse=True)
    sure, disagreeing = np.zeros((2, len(codes), shares.shape[1]), int)  # [value, predicted class]
    np.add.at(sure, (value_of, predicted), is_sure)
    np.add.at(disagreeing, (value_of, predicted), is_sure & (predicted != blind.batch.labels))

    usual = (disagreeing.sum(axis=0) - disagreeing + 0.5) / (sure.sum(axis=0) - sure + 1)
    is_overturned = (disagreeing >= _NEARLY_ALL * sure) & (usual <= _FEW)
    is_overturned &= bdtrc(disagreeing - 1, sure, usual) < level
    rows, against = sure.sum(axis=1), disagreeing.sum(axis=1)
    expected = (usual * sure).sum(axis=1) / np.maximum(rows, 1)
    p_values = bdtrc(against - 1, rows, expected)  # the binomial chance of at least so many
    is_suspect = (p_values < level) & (against >= (expected + _LEAST_EXCESS) * rows) | is_overturned.any(axis=1)
    return [
        _Suspect(float(codes[at]), int(against[at]), int(rows[at]), expected[at], p_values[at], is_overturned[at].any())
        for at in np.flatnonzero(is_suspect)
    ]


def _confirmed(column: _Column, seeing: Votes, blind: Votes, level: float) -> Iterator[ErrorSource]:
    """The suspects that are flagged or named. A number is never only named, as its values so often have effects."""
    features = seeing.batch.features
    values = column.values(features)
    for suspect in _suspects(values, blind, level):
        own = values == suspect.code
        is_detached = _ignores_other_columns(blind, own, level)
        # A forest learns errors only where they outnumber right labels. Fewer are left to the filter.
        is_mostly_wrong = suspect.disagreeing >= suspect.sure / 2
        is_flagged = is_detached and is_mostly_wrong and not _follows_own_rule(seeing.take(own), blind.take(own))
        if is_flagged or (not column.is_number and (is_detached or suspect.overturns_a_class)):
            yield ErrorSource(
                column=column.name,
                value=column.text(suspect.code, features),
                is_number=column.is_number,
                feature=column.feature,
                code=suspect.code,
                disagreeing=suspect.disagreeing,
                sure=suspect.sure,
                usual_rate=float(suspect.usual_rate),
                is_flagged=is_flagged,
            )


def _ignores_other_columns(blind: Votes, own: np.ndarray, level: float) -> bool:
    """Whether these rows' labels follow the blind votes less than half as closely as the other rows' labels do.

    A real effect makes some classes more common, and the other columns still sort its rows. So each class gets a free
    bias, and a likelihood-ratio test asks whether the slope on the log of the votes must change as well.
    """
    log_votes = np.log(np.nan_to_num(blind.shares) + 0.02)[:, :, None]
    labels = blind.batch.labels
    free = np.full((len(labels), 1), 5.0)
    usual_slope = 5 * fit_choice(np.zeros(1), 5 * log_votes[~own], free[~own], labels[~own]).weights[0]
    offsets = usual_slope * log_votes[own, :, 0]
    shifted = fit_choice(offsets, log_votes[own, :, :0], free[own], labels[own])
    sloped = fit_choice(offsets, 5 * log_votes[own], free[own], labels[own])
    is_significant = chdtrc(1, 2 * max(sloped.log_posterior - shifted.log_posterior, 0)) < level
    return bool(is_significant and 5 * sloped.weights[0] < -usual_slope / 2)


def _follows_own_rule(seeing: Votes, blind: Votes) -> bool:
    """Whether the features predict these labels clearly better than any renaming of the blind votes' classes does.

    Labels that are careless or mixed up have no rule of their own. A kind of row with other causes has one.
    """
    pairs = pd.crosstab(np.nan_to_num(blind.shares).argmax(axis=1), blind.batch.labels)
    by_renaming = pairs.max(axis=1).sum() / len(blind.batch)
    return bool(np.mean(seeing.margin < 0) > by_renaming + 0.1)
