"""Draws the bounded sample that methods learn from, and fits the encoder to it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pu_spark.context.names import is_context
from pu_spark.context.screening import is_telling
from pu_spark.core.batch import Batch, sample_weights
from pu_spark.core.contracts import Answered, Prior, Result, Source
from pu_spark.core.draws import sampling_bound, uniform
from pu_spark.core.errors import InputError, listing
from pu_spark.core.journal import Journal
from pu_spark.data.roles import TableSettings, fitted_columns
from pu_spark.data.rows import Mark, Rows, final_labels, is_cleared
from pu_spark.data.timeline import Timeline
from pu_spark.engines.interface import Selection
from pu_spark.features.encoder import Clock, Encoder
from pu_spark.job.labeling import MIN_POSITIVES, LabeledTable

SAMPLE_ROWS = 250_000
SAMPLE_BYTES = 160_000_000  # wide rows get a smaller sample, so that it fits a driver with 1 GB
_WATCHED_ROWS = 40_000
_FEWEST_MATURE_ROWS = 100  # to measure a stored model on
_CLEARED_SHARE = 0.2  # of the room for the sample, which cleared rows get on top of it


@dataclass(frozen=True)
class SampledTable(Source):
    """A labeled table as a method sees it."""

    labeled: LabeledTable
    encoder: Encoder
    seed: int
    prior: Prior
    classes: list[str]
    journal: Journal
    with_verdicts: Batch
    without_verdicts: Batch
    cleared_rows: Batch | None = None
    answered: Answered | None = None
    of_every_age: Batch | None = None  # with `time`: a small sample that holds young rows too, to watch for drift

    @property
    def selection(self) -> Selection:
        """What the encoder needs of each row."""
        return encoded_selection(self.labeled, self.encoder)

    def sample(self) -> Batch:
        return self.with_verdicts

    def fair_sample(self) -> Batch:
        return self.without_verdicts

    def cleared(self) -> Batch | None:
        return self.cleared_rows

    def answers(self) -> Answered | None:
        return self.answered

    def changed(self, change: Callable[[Batch], Batch]) -> "SampledTable":
        """The table with one change made to each of its samples."""
        sample = change(self.with_verdicts)
        fair = sample if self.without_verdicts is self.with_verdicts else change(self.without_verdicts)
        cleared = self.cleared_rows and change(self.cleared_rows)
        return replace(
            self,
            with_verdicts=sample,
            without_verdicts=fair,
            cleared_rows=cleared or None,
            answered=self.answered and self.answered._replace(rows=change(self.answered.rows)),
            of_every_age=self.of_every_age and change(self.of_every_age),
        )

    def total(self, cells_of: Callable[[Batch], np.ndarray], cells: int) -> np.ndarray:
        # These are named here so that the function travels without the table.
        encoder = self.encoder
        timeline = self.labeled.timeline
        return self.labeled.table.total(
            self.selection, lambda rows: cells_of(_chosen(rows, _is_mature(rows, timeline)).batch(encoder)), cells
        )

    def search(self, share: float, is_wanted: Callable[[Batch], np.ndarray]) -> Batch:
        encoder = self.encoder
        timeline = self.labeled.timeline
        bounds = np.full(np.broadcast(*self.labeled.every_class_and_marks).shape, sampling_bound(share))
        found = self.labeled.table.collect(
            self.selection, bounds, lambda rows: _is_mature(rows, timeline) & is_wanted(rows.batch(encoder))
        )
        return found.take(np.argsort(found.keys, kind="stable")).batch(encoder)

    def with_young_rows(self) -> Source:
        return replace(self, labeled=replace(self.labeled, timeline=None)) if self.labeled.timeline else self

    def map(self, fit: Callable[[int], Result], tasks: int) -> list[Result]:
        return self.labeled.table.map(fit, tasks)

    def warn(self, message: str) -> None:
        self.journal.warn(message)


def encoded_selection(labeled: LabeledTable, encoder: Encoder) -> Selection:
    columns = fitted_columns(encoder, labeled.table.schema, labeled.roles.entities)
    return replace(labeled.selection, columns=columns)


def draw_sample(
    labeled: LabeledTable, settings: TableSettings, journal: Journal, encoder: Encoder | None = None
) -> SampledTable:
    """Collect each class at its own rate, by key. Without an encoder, one is fitted to the sample."""
    selection = labeled.selection if encoder is None else encoded_selection(labeled, encoder)
    room = settings.sample_rows or _room(labeled)
    class_bounds = np.array([sampling_bound(rate) for rate in _sampling_rates(labeled.class_rows, room)])
    drawn = _collect(labeled, selection, class_bounds, room)
    is_sampled = drawn.keys.view(np.int64) <= class_bounds[drawn.labels]
    is_mature = _is_mature(drawn, labeled.timeline)
    mature = _chosen(drawn, is_sampled & is_mature)
    class_rows = labeled.class_rows
    if not is_mature.all():
        class_rows = _mature_class_rows(labeled, drawn.labels[is_sampled], mature.labels)

    if encoder is None:
        _check_mature_classes(labeled, class_rows)
        encoder = _fit_encoder(labeled, mature, class_rows, journal)
        drawn, mature = (_for_encoder(rows, selection, encoder) for rows in (drawn, mature))
        sample = _weighted_batch(mature, encoder, class_rows)
        encoder, sample = encoder.with_copies(sample, mature.values, labeled.task, journal.warn)
        fair = _without_verdicts(sample, mature, class_rows, class_bounds[0])
    elif is_mature.all() or len(mature) >= _FEWEST_MATURE_ROWS:
        sample = _weighted_batch(mature, encoder, class_rows)
        fair = _without_verdicts(sample, mature, class_rows, class_bounds[0])
    else:
        sample = fair = _all_young(_chosen(drawn, is_sampled), encoder, labeled)

    prior = Prior(settings.prior, settings.unlabeled_prior)
    sampled = SampledTable(labeled, encoder, settings.seed, prior, labeled.classes, journal, sample, fair)
    if cleared := _chosen(drawn, drawn.is_cleared & is_mature):
        weights = np.full(len(cleared), labeled.cleared_rows / drawn.is_cleared.sum())
        sampled = replace(sampled, cleared_rows=cleared.batch(encoder, weights))
    if labeled.timeline:
        watched = _chosen(drawn, _is_watched(drawn, is_sampled))
        sampled = replace(sampled, of_every_age=_weighted_batch(watched, encoder, labeled.class_rows))
    return sampled


def _collect(labeled: LabeledTable, selection: Selection, class_bounds: np.ndarray, room: float) -> Rows:
    """The sampled rows and, at a rate of their own, the cleared ones, in order of key."""
    cleared_bound = sampling_bound(min(1.0, _CLEARED_SHARE * room / max(labeled.cleared_rows, 1)))
    bounds = class_bounds[final_labels(*labeled.every_class_and_marks)]
    bounds = np.where(is_cleared(*labeled.every_class_and_marks), np.maximum(bounds, cleared_bound), bounds)
    drawn = labeled.table.collect(selection, bounds)
    return drawn.take(np.argsort(drawn.keys, kind="stable"))


def _chosen(rows: Rows, is_chosen: np.ndarray) -> Rows:
    return rows if is_chosen.all() else rows.take(np.flatnonzero(is_chosen))


def _is_mature(rows: Rows, timeline: Timeline | None) -> np.ndarray:
    """Which rows are old enough to have their labels."""
    return np.full(len(rows), True) if timeline is None else ~timeline.is_young(rows.times)


def _is_watched(drawn: Rows, is_sampled: np.ndarray) -> np.ndarray:
    """Which of the sampled rows are watched for drift: about as many of each class, whatever their age."""
    sampled_rows = np.bincount(drawn.labels, is_sampled)
    rates = _WATCHED_ROWS / len(sampled_rows) / np.maximum(sampled_rows, 1)
    return is_sampled & (uniform(drawn.keys, "thin") < rates[drawn.labels])


def _weighted_batch(rows: Rows, encoder: Encoder, class_rows: np.ndarray) -> Batch:
    return rows.batch(encoder, sample_weights(rows.labels, class_rows))


def _for_encoder(rows: Rows, selection: Selection, encoder: Encoder) -> Rows:
    """The rows with only the columns that the encoder reads, in its order."""
    by_name = {column.name: series for column, series in zip(selection.columns, rows.values, strict=True)}
    return replace(rows, values=[by_name[column.name] for column in encoder.columns])


def _mature_class_rows(labeled: LabeledTable, sampled_labels: np.ndarray, mature_labels: np.ndarray) -> np.ndarray:
    """How many mature rows each class has, going by their share of its sampled rows."""
    classes = len(labeled.classes)
    stands_for = labeled.class_rows / np.maximum(np.bincount(sampled_labels, minlength=classes), 1)
    return stands_for * np.bincount(mature_labels, minlength=classes)


def _check_mature_classes(labeled: LabeledTable, class_rows: np.ndarray) -> None:
    only_young = np.flatnonzero((class_rows == 0) & (labeled.class_rows > 0))
    if absent := [labeled.classes[number] for number in only_young]:
        raise InputError(
            f"In {labeled.table.schema.table}, every row of class {listing(absent)} is younger than `label_delay`, "
            "or later than the run's date, so that class cannot be learned. Shorten the delay, or leave those rows out."
        )


def _fit_encoder(labeled: LabeledTable, rows: Rows, class_rows: np.ndarray, journal: Journal) -> Encoder:
    roles = labeled.roles
    values = dict(zip(labeled.selection.columns, rows.values, strict=True))
    columns = [column for column in values if _is_wanted(column.name, values[column], rows)]
    rarity = 1 / class_rows[rows.labels]
    clock = Clock(roles.time.name, rows.times) if roles.time and rows.times is not None else None
    return Encoder.fit(columns, [values[column] for column in columns], rarity, journal.warn, roles.entities, clock)


def _all_young(rows: Rows, encoder: Encoder, labeled: LabeledTable) -> Batch:
    """The sample of a table of new rows that a stored model scores. Its known positives are too early to judge by."""
    sample = _weighted_batch(rows, encoder, labeled.class_rows)
    return replace(sample, labels=np.zeros_like(sample.labels)) if labeled.task == "pu" else sample


def _is_wanted(column: str, values: pd.Series, rows: Rows) -> bool:
    """A context column must earn its place."""
    return not is_context(column) or is_telling(values.to_numpy(float), rows.labels)


def _room(labeled: LabeledTable) -> float:
    """How many rows of this table the sample has room for."""
    row_bytes: float = 8 * len(labeled.selection.columns) + 16 * len(labeled.classes)
    row_bytes += sum(
        size.total / labeled.rows * (8 if column.kind == "vector" else 1) for column, size in labeled.sizes.items()
    )
    return min(SAMPLE_ROWS, SAMPLE_BYTES / row_bytes)


def _sampling_rates(class_rows: np.ndarray, room: float) -> np.ndarray:
    """Classes share the sample equally, and what a small class leaves goes to the others."""
    rates = np.ones(len(class_rows))
    for done, number in enumerate(np.argsort(class_rows, kind="stable")):
        taken = min(class_rows[number], int(room / (len(rates) - done)))
        rates[number] = taken / class_rows[number] if taken else 1
        room -= taken
    return rates


def _without_verdicts(sample: Batch, rows: Rows, class_rows: np.ndarray, unlabeled_bound: int) -> Batch:
    """The sample as it would have been drawn had no verdict made a row positive."""
    by_verdict = rows.has(Mark.CONFIRMED) & ~rows.is_input_positive
    if not by_verdict.any() or rows.is_input_positive.sum() < MIN_POSITIVES:
        return sample
    found = sample.weights[by_verdict].sum()
    is_drawn = ~by_verdict | (sample.keys.view(np.int64) <= unlabeled_bound)
    fair = replace(sample, labels=np.where(by_verdict, np.int32(0), sample.labels)).take(is_drawn)
    return replace(fair, weights=sample_weights(fair.labels, np.add(class_rows, [found, -found])))
