"""Draws the bounded sample that methods learn from, and fits the encoder to it."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from pu_spark.context.names import is_context
from pu_spark.context.screening import is_telling
from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Prior, Result, Source
from pu_spark.core.draws import sampling_bound
from pu_spark.core.journal import Journal
from pu_spark.data.roles import TableSettings, fitted_columns
from pu_spark.data.rows import Mark, Rows, final_labels
from pu_spark.engines.interface import Selection
from pu_spark.features.encoder import Encoder
from pu_spark.job.labelling import MIN_POSITIVES, LabelledTable

SAMPLE_ROWS = 250_000
SAMPLE_BYTES = 160_000_000  # wide rows get a smaller sample, so that it fits a driver with 1 GB


@dataclass(frozen=True)
class SampledTable(Source):
    """A labelled table as a method sees it."""

    labelled: LabelledTable
    encoder: Encoder
    seed: int
    prior: Prior
    classes: list[str]
    journal: Journal
    with_verdicts: Batch
    without_verdicts: Batch

    @property
    def selection(self) -> Selection:
        """What the encoder needs of each row."""
        return encoded_selection(self.labelled, self.encoder)

    def sample(self) -> Batch:
        return self.with_verdicts

    def fair_sample(self) -> Batch:
        return self.without_verdicts

    def total(self, cells_of: Callable[[Batch], np.ndarray], cells: int) -> np.ndarray:
        encoder = self.encoder  # so that the function travels without the table
        return self.labelled.table.total(self.selection, lambda rows: cells_of(rows.batch(encoder)), cells)

    def map(self, fit: Callable[[int], Result], tasks: int) -> list[Result]:
        return self.labelled.table.map(fit, tasks)

    def warn(self, message: str) -> None:
        self.journal.warn(message)


def encoded_selection(labelled: LabelledTable, encoder: Encoder) -> Selection:
    columns = fitted_columns(encoder, labelled.table.schema, labelled.roles.entities)
    return replace(labelled.selection, columns=columns)


def draw_sample(
    labelled: LabelledTable, settings: TableSettings, journal: Journal, encoder: Encoder | None = None
) -> SampledTable:
    """Collect each class at its own rate, by key. Without an encoder, one is fitted to the sample."""
    selection = labelled.selection if encoder is None else encoded_selection(labelled, encoder)
    class_rows = labelled.class_rows
    class_bounds = np.array([sampling_bound(rate) for rate in _sampling_rates(labelled, settings.sample_rows)])
    every_marks = np.arange(1 if selection.marks is None else 2 ** len(Mark))
    bounds = class_bounds[final_labels(np.arange(len(class_rows))[:, None], every_marks)]
    rows = labelled.table.collect(selection, bounds)
    rows = rows.take(np.argsort(rows.keys, kind="stable"))

    is_new = encoder is None
    if encoder is None:
        values = {column.name: series for column, series in zip(selection.columns, rows.values, strict=True)}
        columns = [column for column in selection.columns if _is_wanted(column.name, values[column.name], rows)]
        rarity = 1 / class_rows[rows.labels]
        chosen = [values[column.name] for column in columns]
        encoder = Encoder.fit(columns, chosen, rarity, journal.warn, labelled.roles.entities)
        rows = replace(rows, values=[values[column.name] for column in encoder.columns])
    sample = rows.batch(encoder, _weights(rows.labels, class_rows))
    if is_new:
        encoder, sample = encoder.with_copies(sample, rows.values, labelled.task, journal.warn)
    fair = _without_verdicts(sample, rows, class_rows, class_bounds[0])
    prior = Prior(settings.prior, settings.unlabeled_prior)
    return SampledTable(labelled, encoder, settings.seed, prior, labelled.classes, journal, sample, fair)


def _is_wanted(column: str, values: pd.Series, rows: Rows) -> bool:
    """A context column must earn its place."""
    return not is_context(column) or is_telling(values.to_numpy(float), rows.labels)


def _sampling_rates(labelled: LabelledTable, sample_rows: int | None) -> np.ndarray:
    """Classes share the sample equally, and what a small class leaves goes to the others."""
    class_rows = labelled.class_rows
    row_bytes: float = 8 * len(labelled.selection.columns) + 16 * len(class_rows)
    row_bytes += sum(
        size.total / labelled.rows * (8 if column.kind == "vector" else 1) for column, size in labelled.sizes.items()
    )
    room = sample_rows or min(SAMPLE_ROWS, SAMPLE_BYTES / row_bytes)
    rates = np.ones(len(class_rows))
    for done, number in enumerate(np.argsort(class_rows, kind="stable")):
        taken = min(class_rows[number], int(room / (len(rates) - done)))
        rates[number] = taken / class_rows[number] if taken else 1
        room -= taken
    return rates


def _weights(labels: np.ndarray, class_rows: np.ndarray) -> np.ndarray:
    """How many rows of the table each sampled row stands for."""
    return class_rows[labels] / np.bincount(labels)[labels]


def _without_verdicts(sample: Batch, rows: Rows, class_rows: np.ndarray, unlabeled_bound: int) -> Batch:
    """The sample as it would have been drawn had no verdict made a row positive."""
    by_verdict = rows.has(Mark.CONFIRMED) & ~rows.is_input_positive
    if not by_verdict.any() or rows.is_input_positive.sum() < MIN_POSITIVES:
        return sample
    found = sample.weights[by_verdict].sum()
    is_drawn = ~by_verdict | (sample.keys.view(np.int64) <= unlabeled_bound)
    fair = replace(sample, labels=np.where(by_verdict, np.int32(0), sample.labels)).take(is_drawn)
    return replace(fair, weights=_weights(fair.labels, np.add(class_rows, [found, -found])))
