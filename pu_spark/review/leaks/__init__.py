"""Stops a fit on a column that gives the label away, or that only says which rows are older."""

from collections.abc import Collection, Sequence

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Source
from pu_spark.core.errors import InputError, listing
from pu_spark.review.leaks.status import status_findings
from pu_spark.review.leaks.suspects import screening_sample
from pu_spark.review.leaks.time_order import time_findings

_COPY_ERRORS = 0.02  # how often neighbors in a copy of the labels differ in label, as a share of chance


class LeakError(InputError):
    def __init__(self, message: str, columns: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.columns = columns


def check_leaks(source: Source, trusted: Collection[str]) -> None:
    """Raise LeakError if a column of a PU table leaks, and warn of strong ones that cannot be judged."""
    sample = source.fair_sample()
    if len(np.unique(sample.labels)) < 2:
        return
    trusted = {column.casefold() for column in trusted}
    screened = screening_sample(sample)
    findings = status_findings(sample, screened, trusted, source.seed)
    of_time = time_findings(sample, screened, trusted, source.seed)
    findings += of_time
    leaks = {found.column: found.evidence for found in reversed(findings) if found.verdict == "leak"}
    doubts = {found.column: found.evidence for found in reversed(findings) if found.verdict == "doubt"}
    if leaks:
        columns = sorted(leaks)
        lines = [f"Column '{column}' {leaks[column]}" for column in columns]
        lines.append(
            "A model would learn which cases were already confirmed, and its held-out figures would only look better. "
            f"List {listing(columns, len(columns))} under `exclude`, or under `trusted_columns` if the values "
            "do not depend on whether a case was confirmed."
        )
        if clocks := [found.column for found in of_time if found.verdict == "leak"]:
            lines.insert(-1, _time_advice(clocks, sample))
        raise LeakError("\n".join(lines), columns)
    if doubts:
        first, *others = sorted(doubts)
        also = f" The same doubt holds for {listing(others)}." if others else ""
        if clocks := [found.column for found in of_time if found.verdict == "doubt"]:
            also += f" {_time_advice(clocks, sample)}"
        source.warn(
            f"Column '{first}' {doubts[first]}{also} List a column under `exclude` if it depends on whether a case "
            "was confirmed, and under `trusted_columns` if not."
        )


def _time_advice(clocks: list[str], sample: Batch) -> str:
    """What to do when the newest rows, by these columns, seem to lack their labels."""
    if sample.times is not None:
        return "If the newest labels have not arrived yet, raise `label_delay`."
    dates = [column for column, part in sample.features.layout.numbers if part in ("date", "time")]
    dates = [column for column in dates if column in clocks] or dates
    setting = f"set `time: {dates[0]}`" if dates else "add a column of dates and name it as `time`"
    return f"If the newest labels have not arrived yet, {setting}, which scores those rows and learns from the older."


def warn_of_label_copies(source: Source, trusted: Collection[str]) -> None:
    """Warn of each column that repeats the given labels, because it hides their mistakes from a noise filter."""
    trusted = {column.casefold() for column in trusted}
    rows = screening_sample(source.sample())
    layout = rows.features.layout
    changes_by_chance = len(rows) * (1 - np.square(np.bincount(rows.labels) / len(rows)).sum())
    columns = [column for column, _ in layout.numbers] + [levels.column for levels in layout.categories]
    for column, values in zip(columns, [*rows.features.numbers, *rows.features.categories], strict=True):
        changes = np.count_nonzero(np.diff(rows.labels[np.argsort(values, kind="stable")]))
        if changes < _COPY_ERRORS * changes_by_chance and column.casefold() not in trusted:
            source.warn(
                f"Column '{column}' alone reproduces the given labels almost perfectly. If it was made from them, it "
                "hides their mistakes: list it under `exclude`. If not, list it under `trusted_columns`."
            )
