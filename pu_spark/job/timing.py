"""The step that places a labeled table in time: its newest row, and how long labels take to arrive."""

import datetime
from dataclasses import replace

import numpy as np

from pu_spark.core.batch import sample_weights
from pu_spark.core.draws import sampling_bound
from pu_spark.core.errors import InputError, in_words
from pu_spark.core.journal import Journal
from pu_spark.data.arrow_values import plain_values, standardized
from pu_spark.data.roles import TableSettings
from pu_spark.data.rows import Rows, final_labels
from pu_spark.data.timeline import Timeline
from pu_spark.estimates.label_delay import estimate_label_delay
from pu_spark.features.columns import DAY, Column, seconds
from pu_spark.job.labeling import MIN_POSITIVES, LabeledTable
from pu_spark.job.trained import TrainedModel

_SAMPLE_ROWS = 100_000  # of the known positives, and of the others
_FAR_LONGER = 1.5  # an estimate of the delay that is this many times the stated one is warned of


def add_timeline(
    labeled: LabeledTable,
    settings: TableSettings,
    run_date: datetime.date,
    journal: Journal,
    trained: TrainedModel | None = None,
) -> LabeledTable:
    """The table with its timeline, where it has `time`. A stored model keeps the delay that it was fitted with."""
    column = labeled.roles.time
    if column is None:
        return labeled
    with journal.stage("check", "Placing the rows in time"):
        newest = _newest_time(labeled, column, run_date, journal)
        if trained and trained.timeline:
            return replace(labeled, timeline=replace(trained.timeline, newest=newest))
        stated = None if settings.label_delay is None else settings.label_delay.total_seconds()
        if labeled.task != "pu":
            return replace(labeled, timeline=Timeline(newest, stated or 0.0))

        rows, weights = _sampled_times(labeled)
        assert rows.times is not None
        is_past = rows.times <= newest
        estimate = estimate_label_delay(newest - rows.times[is_past], rows.is_input_positive[is_past], weights[is_past])
        timeline = Timeline(
            newest, estimate if stated is None else stated, is_delay_known=bool(estimate) or stated is not None
        )
        is_young = timeline.is_young(rows.times)
        _check_mature_rows(labeled, settings, timeline, rows.labels[~is_young], weights[~is_young])
        _tell_of_delay(stated, estimate, np.average(is_young, weights=weights), journal)
        known_share, young_known_share = (
            float(weights[chosen] @ rows.is_input_positive[chosen] / max(weights[chosen].sum(), 1))
            for chosen in (~is_young, is_young)
        )
        timeline = replace(timeline, known_share=known_share, young_known_share=young_known_share)
        return replace(labeled, timeline=timeline)


def _newest_time(labeled: LabeledTable, column: Column, run_date: datetime.date, journal: Journal) -> float:
    """The newest row's time, or the end of the run's date if that is earlier."""
    table = labeled.table.schema.table
    last_year = max(run_date, datetime.date.today()).year + 1  # a later time is a placeholder, such as 9999-12-31
    real = f"CASE WHEN year(t) <= {last_year} THEN t END"
    statement = f"SELECT max({real}) AS newest, count({real}) AS real_times, count(t) AS timed FROM {{rows}}"
    found = labeled.table.query(statement, {"t": column.name})
    real_times, timed = found["real_times"][0].as_py(), found["timed"][0].as_py()
    if not real_times:
        problem = f"has no time up to {last_year}" if timed else "is empty"
        raise InputError(f"Column '{column.name}' {problem} in {table}, so it cannot be the `time`.")
    if timed < labeled.rows:
        journal.warn(f"{labeled.rows - timed:,} rows have no '{column.name}'. They count as old, and get no context.")
    if real_times < timed:
        journal.warn(f"{timed - real_times:,} rows have a '{column.name}' after {last_year}. They count as young.")
    newest = seconds(plain_values(standardized(found["newest"]), column.kind), column)[0]
    start_of_date = (run_date - datetime.date(1970, 1, 1)).days * DAY
    return float(min(newest, start_of_date if column.kind == "date" else start_of_date + DAY))


def _sampled_times(labeled: LabeledTable) -> tuple[Rows, np.ndarray]:
    """A sample without features, and how many rows each stands for. Known positives are drawn at their own rate."""
    class_bounds = np.array([sampling_bound(min(1.0, _SAMPLE_ROWS / rows)) for rows in labeled.class_rows])
    bounds = class_bounds[final_labels(*labeled.every_class_and_marks)]
    rows = labeled.table.collect(replace(labeled.selection, columns=[]), bounds)
    rows = rows.take(np.argsort(rows.keys, kind="stable"))
    return rows, sample_weights(rows.labels, labeled.class_rows)


def _check_mature_rows(
    labeled: LabeledTable, settings: TableSettings, timeline: Timeline, labels: np.ndarray, weights: np.ndarray
) -> None:
    """Refuse a delay that leaves too little to learn from. `labels` and `weights` are those of the mature rows."""
    unlabeled, positives = np.bincount(labels, weights, 2)
    if positives < MIN_POSITIVES or not unlabeled:
        until = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=timeline.mature_until)
        raise InputError(
            f"With a `label_delay` of {in_words(timeline.delay)}, the rows up to {until:%Y-%m-%d %H:%M} are old enough "
            f"to learn from. In {labeled.table.schema.table} they hold {positives:,.0f} known positives and "
            f"{unlabeled:,.0f} other rows, and at least {MIN_POSITIVES} positives and some others are needed. "
            "Shorten the delay, add older rows, or run a later date."
        )
    known_share = positives / (positives + unlabeled)
    if isinstance(settings.prior, float) and settings.prior <= known_share:
        raise InputError(
            f"`prior` is {settings.prior:g}, but the known positives alone are {known_share:.3g} of the rows that are "
            "old enough to have their labels. It counts known and hidden positives together."
        )


def _tell_of_delay(stated: float | None, estimate: float, young_share: float, journal: Journal) -> None:
    if stated is None and estimate:
        journal.warn(
            f"`label_delay` is estimated at {in_words(estimate)}, as newer rows have few known positives. They are "
            f"{young_share:.0%} of the table, and are scored but not learned from. Set `label_delay` if you know it."
        )
    elif stated is None:
        journal.warn(
            "`label_delay` is estimated at 0, as the newest rows have their share of known positives, so every row is "
            "learned from. Set `label_delay`, if need be to 0, so that entities and links can count earlier cases."
        )
    elif estimate > _FAR_LONGER * stated:
        journal.warn(
            f"`label_delay` is {in_words(stated)}, but known positives are few for the last {in_words(estimate)}. If "
            "their labels are yet to come, raise it: the model takes those rows for ordinary ones."
        )
