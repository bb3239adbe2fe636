"""Stops a fit on a column that gives the label away, or that only says which rows are older.

Strength does not tell a leak from an honest column. An honest one also points to hidden positives, so the
other columns are asked whether the unlabeled rows that it points to look positive.
"""

from collections.abc import Collection, Iterator
from typing import Literal, NamedTuple

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Source
from pu_spark.core.errors import InputError, listing
from pu_spark.review.leak_screen import Mark, label_copies, newest_marks, screened_rows, status_marks
from pu_spark.review.leak_witness import Agreement, witness_scores

# Shares of P that a mark must be on: to be judged, to be worth a warning, and to be barred as a witness.
_JUDGED_COVER, _WARNED_COVER, _ACCOMPLICE_COVER = 0.45, 0.6, 0.15
# In standard errors. A stop takes two rejections at once, so each needs fewer than a test that stands alone.
_REJECTS, _CLEAR = 2.0, 3.0
_COPY_RATIO = 10  # marked positives for each marked row of U
_FEWEST_MARKED = 10
# How positive the newest rows look, beside the older ones: enough to stop on their date, and to warn.
_AS_POSITIVE, _PARTLY_POSITIVE = 0.5, 0.25
_COPY_ERRORS = 0.02


class Finding(NamedTuple):
    verdict: Literal["leak", "doubt", "honest"]
    column: str
    evidence: str


def check_leaks(source: Source, trusted: Collection[str]) -> None:
    """Raise InputError if a column of a PU table leaks, and warn of strong ones that cannot be judged."""
    sample, accepted = source.fair_sample(), {column.casefold() for column in trusted}
    if len(np.unique(sample.labels)) < 2:
        return
    few = screened_rows(sample)
    findings = [*_statuses(sample, few, accepted, source.seed), *_ages(sample, few, accepted, source.seed)]
    leaks, doubts = (
        {found.column: found.evidence for found in reversed(findings) if found.verdict == verdict}
        for verdict in ("leak", "doubt")
    )
    if leaks:
        columns = sorted(leaks)
        lines = [f"Column '{column}' {leaks[column]}" for column in columns]
        lines.append(
            "A model would learn which cases were already confirmed, and its held-out figures would only look better. "
            f"List {listing(columns, len(columns))} under `exclude`, or under `trusted_columns` if the values "
            "do not depend on whether a case was confirmed."
        )
        raise InputError("\n".join(lines))
    if doubts:
        first, *others = sorted(doubts)
        also = f" The same doubt holds for {listing(others)}." if others else ""
        source.warn(
            f"Column '{first}' {doubts[first]}{also} List a column under `exclude` if it depends on whether a case "
            "was confirmed, and under `trusted_columns` if not."
        )


def warn_of_label_copies(source: Source, trusted: Collection[str]) -> None:
    """A noise filter finds nothing when a feature repeats the given labels, mistakes and all."""
    accepted = {column.casefold() for column in trusted}
    for column in label_copies(screened_rows(source.sample()), _COPY_ERRORS):
        if column.casefold() not in accepted:
            source.warn(
                f"Column '{column}' alone reproduces the given labels almost perfectly. If it was made from them, it "
                "hides their mistakes: list it under `exclude`. If not, list it under `trusted_columns`."
            )


def _statuses(sample: Batch, few: Batch, accepted: set[str], seed: int) -> Iterator[Finding]:
    """No suspect is a witness until others have vouched for it, so two leaks cannot vouch for each other."""
    suspects = status_marks(sample, few, _JUDGED_COVER)
    waiting = [mark for mark in suspects if mark.column.casefold() not in accepted]
    if not waiting:
        return
    weaker = status_marks(sample, few, _ACCOMPLICE_COVER)
    settled = [mark for mark in suspects if mark.column.casefold() in accepted]
    for _ in range(2):
        barred = [*waiting, *settled]
        marked = np.logical_or.reduce([mark.rows for mark in barred])
        accomplices = [mark for mark in weaker if marked[mark.rows].mean() > 0.9]
        scores = witness_scores(sample, barred + accomplices, seed)
        findings = [(mark, _judged(mark, sample, scores)) for mark in waiting]
        yield from (found for _, found in findings if found.verdict == "leak")
        if not {"honest", "doubt"} <= {found.verdict for _, found in findings}:
            break
        settled += [mark for mark, found in findings if found.verdict == "leak"]
        waiting = [mark for mark, found in findings if found.verdict == "doubt"]
    for mark, found in findings:
        held = mark.rows[sample.labels == 1]
        if found.verdict == "doubt" and held.mean() >= _WARNED_COVER and held.sum() >= _FEWEST_MARKED:
            yield found


def _judged(mark: Mark, sample: Batch, scores: np.ndarray) -> Finding:
    """Say that the mark is on r known positives for each unlabeled row, and that at most half of all are known.

    If it is honest, the share r or more of its unlabeled rows are hidden positives, and agreement is at least r.
    If it is honest but has no bearing on the other columns, its rows are average until the known positives are
    taken out, and agreement is -r. A leak picks unlabeled rows that are like any others, and agreement is 0.
    """
    unlabeled, positives = np.bincount(sample.labels, sample.weights * mark.rows)
    agreement, seen = Agreement.of(scores, sample, mark), f"{mark.values} in {_shares(mark, sample)}"
    may_stop = mark.sharp and _misses_lookalikes(mark, sample, scores)
    ratio = positives / max(unlabeled, 1)
    expected = min(ratio, 1)
    is_between = agreement.errors_above(expected) <= -_REJECTS and agreement.errors_above(-ratio) >= _REJECTS
    is_near_zero = agreement.errors_above(expected / 4) < _REJECTS and agreement.errors_above(-ratio / 4) > -_REJECTS
    if may_stop and is_between and is_near_zero:
        return Finding(
            "leak",
            mark.column,
            f"gives the label away. It {seen}, but those unlabeled rows do not look positive: the other columns score "
            f"them {agreement.marked.mean:.3f} on average, against {agreement.rest.mean:.3f} for the other unlabeled "
            f"rows and {agreement.positives.mean:.3f} for the positives.",
        )
    if agreement.gap > 0 and agreement.errors_above(0) >= _CLEAR:
        return Finding("honest", mark.column, "")
    if may_stop and ratio >= _COPY_RATIO and _is_mostly_known(agreement, sample):
        return Finding("leak", mark.column, f"gives the label away. It {seen}, so it points to almost no new case.")
    return Finding("doubt", mark.column, f"{seen}, and the other columns cannot tell whether that is a leak.")


def _misses_lookalikes(mark: Mark, sample: Batch, scores: np.ndarray) -> bool:
    """Whether the unmarked rows have room for hidden positives. If all are known, an honest mark finds none either."""
    positive = sample.labels == 1
    high = scores >= np.median(scores[positive & mark.rows])
    return bool(sample.weights[high & ~positive & ~mark.rows].sum() >= sample.weights[high & positive].sum() / 2)


def _is_mostly_known(agreement: Agreement, sample: Batch) -> bool:
    """Whether the marked rows are clearly more P than U, although the sample may hold few of U's."""
    unlabeled_weight, positive_weight = np.bincount(sample.labels, sample.weights) / np.bincount(sample.labels)
    even = unlabeled_weight / (unlabeled_weight + positive_weight)
    draws = agreement.positives.draws + agreement.marked.draws
    return bool(agreement.positives.draws - even * draws >= _CLEAR * np.sqrt(draws * even * (1 - even)))


def _ages(sample: Batch, few: Batch, accepted: set[str], seed: int) -> Iterator[Finding]:
    """An id has no honest effect. A date has one if a forest taught on the older rows foresees the bare stretch."""
    for mark, is_date in newest_marks(sample, few):
        if mark.column.casefold() in accepted:
            continue
        seen = f"{mark.values} in {_shares(mark, sample)}"
        if not is_date:
            yield Finding("leak", mark.column, f"looks like an id, and only says which rows are older. It {seen}.")
            continue
        scores = np.minimum(witness_scores(sample, [], seed, taught=~mark.rows), 0.99)
        odds, unlabeled = scores / (1 - scores), sample.labels == 0
        foreseen = odds[unlabeled & mark.rows].mean() / max(odds[unlabeled & ~mark.rows].mean(), 1e-9)
        seen += f", although the older rows suggest that those are {foreseen:.1f} times as likely to be positive."
        if mark.sharp and foreseen >= _AS_POSITIVE:
            yield Finding("leak", mark.column, f"only says which rows are older. It {seen}")
        elif foreseen >= _PARTLY_POSITIVE:
            yield Finding("doubt", mark.column, seen)


def _shares(mark: Mark, sample: Batch) -> str:
    unlabeled, positives = np.bincount(sample.labels, mark.rows) / np.bincount(sample.labels)
    return f"{positives:.1%} of the known positives and {unlabeled:.1%} of the unlabeled rows"
