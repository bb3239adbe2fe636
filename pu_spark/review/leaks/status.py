"""Judges columns that may have been set after a case was confirmed.

Strength does not tell a leak from an honest column. An honest one also points to hidden positives, so the
other columns are asked whether the unlabeled rows that it points to look positive.
"""

from collections.abc import Collection

import numpy as np

from pu_spark.core.batch import Batch
from pu_spark.review.leaks.other_columns import CLEAR, Agreement, scores_without
from pu_spark.review.leaks.status_search import is_strong, status_suspects
from pu_spark.review.leaks.suspects import (
    BEYOND_CHANCE,
    Finding,
    Suspect,
    class_shares,
    independent_draws,
    log_likelihood_ratio,
)

_WARNED_COVER = 0.6  # share of P
_WARNED_POSITIVES = 10
_COPY_RATIO = 10  # known positives for each unlabeled row


def status_findings(sample: Batch, screened: Batch, trusted: Collection[str], seed: int) -> list[Finding]:
    """The leaks and doubts among status columns.

    The forest sees no suspect until it is found honest, or two leaks would confirm each other.
    """
    withheld = [suspect for suspect in status_suspects(sample, screened) if _is_worth_judging(suspect, sample)]
    suspects = [suspect for suspect in withheld if suspect.column.casefold() not in trusted]
    if not suspects:
        return []
    scores = scores_without(withheld, sample, seed)
    findings = {suspect: _judge(suspect, sample, scores) for suspect in suspects}
    honest = [suspect for suspect in suspects if findings[suspect].verdict == "honest"]
    strong = [suspect for suspect in suspects if is_strong(*class_shares(suspect.rows, sample))]
    doubted = [suspect for suspect in strong if findings[suspect].verdict == "doubt"]
    if honest and doubted:
        second_scores = scores_without([each for each in withheld if each not in honest], sample, seed)
        findings |= {suspect: _judge(suspect, sample, second_scores) for suspect in doubted}
    uncleared = [suspect for suspect in suspects if findings[suspect].verdict != "honest"]
    reported = [each for each in uncleared if findings[each].verdict == "leak" or _is_worth_a_warning(each, sample)]
    return [findings[suspect] for suspect in reported] + _judge_together(uncleared, sample, scores)


def _judge_together(suspects: list[Suspect], sample: Batch, scores: np.ndarray) -> list[Finding]:
    """Judge the flags that each cover part of P as one flag, and give each its verdict."""
    flags = [each for each in suspects if each.may_stop and class_shares(each.rows, sample)[0] < _WARNED_COVER]
    count = len({(flag.column, flag.word) for flag in flags})
    if count < 2:
        return []
    union = Suspect("", "is set", np.logical_or.reduce([flag.rows for flag in flags]))
    verdict, _, evidence = _judge(union, sample, scores)
    if verdict == "honest" or (verdict == "doubt" and not _is_worth_a_warning(union, sample)):
        return []
    together = f"It is one of {count} such flags, and their union {evidence}"
    return [Finding(verdict, flag.column, f"{flag.describe(sample)}. {together}") for flag in flags]


def _is_worth_judging(suspect: Suspect, sample: Batch) -> bool:
    in_p, in_u = class_shares(suspect.rows, sample)
    if is_strong(in_p, in_u):
        return True
    if not suspect.may_stop:
        return False
    sizes = (independent_draws(sample.labels == label, sample) for label in (1, 0))
    return bool(log_likelihood_ratio(in_p, in_u, *sizes) >= BEYOND_CHANCE)


def _is_worth_a_warning(suspect: Suspect, sample: Batch) -> bool:
    in_p, in_u = class_shares(suspect.rows, sample)
    return bool(is_strong(in_p, in_u) and in_p >= _WARNED_COVER and in_p * sample.labels.sum() >= _WARNED_POSITIVES)


def _judge(suspect: Suspect, sample: Batch, scores: np.ndarray) -> Finding:
    """Decide whether a suspect leaks, from the other columns' scores.

    Say that it is on r known positives for each unlabeled row, and that at most half of all positives are known.
    If it is honest, the share r or more of its unlabeled rows are hidden positives, and agreement is at least r.
    If it is honest but has no bearing on the other columns, its rows are average until the known positives are
    taken out, and agreement is -r. A leak picks unlabeled rows that are like any others, and agreement is 0.
    """
    unlabeled, positives = np.bincount(sample.labels, sample.weights * suspect.rows)
    ratio = positives / max(unlabeled, 1)
    agreement = Agreement(scores, sample, suspect.rows, suspect.rows)
    # A stop takes two rejections at once, so each needs few standard errors. Partial suspects are many and need more,
    # and they must also be unlike an honest flag when two thirds of all positives are known.
    strong = is_strong(*class_shares(suspect.rows, sample))
    margin = 2 if strong else 3
    expected = min(ratio if strong else ratio / 2, 1)
    is_between = agreement.errors_above(expected) <= -margin and agreement.errors_above(-ratio) >= margin
    is_low = agreement.errors_above(0) < 2.5 or agreement.errors_above(expected / 4) < 0
    is_near_zero = is_low and agreement.errors_above(-ratio / 4) > -2
    may_stop = suspect.may_stop and _misses_lookalikes(suspect, sample, scores)
    seen = suspect.describe(sample)
    if may_stop and is_between and is_near_zero:
        return Finding(
            "leak",
            suspect.column,
            f"gives the label away. It {seen}, but those unlabeled rows do not look positive: the other columns score "
            f"them {agreement.marked:.3f} on average, against {agreement.rest:.3f} for the other unlabeled "
            f"rows and {agreement.positives:.3f} for the positives.",
        )
    if agreement.gap > 0 and agreement.errors_above(0) >= CLEAR:
        return Finding("honest", suspect.column, "")
    if may_stop and ratio >= _COPY_RATIO and _errors_above_half_known(agreement, sample) >= margin + 1:
        return Finding("leak", suspect.column, f"gives the label away. It {seen}, so it points to almost no new case.")
    return Finding("doubt", suspect.column, f"{seen}, and the other columns cannot tell whether that is a leak.")


def _misses_lookalikes(suspect: Suspect, sample: Batch, scores: np.ndarray) -> bool:
    """Whether other rows of U score like P. If none do, all are known, and an honest flag finds none either."""
    positive = sample.labels == 1
    high = scores >= np.median(scores[positive & suspect.rows])
    return bool(sample.weights[high & ~positive & ~suspect.rows].sum() >= sample.weights[high & positive].sum() / 2)


def _errors_above_half_known(agreement: Agreement, sample: Batch) -> float:
    """By how many standard errors the suspect's rows are more P than U, although the sample may hold few of U's."""
    unlabeled_weight, positive_weight = np.bincount(sample.labels, sample.weights) / np.bincount(sample.labels)
    even = unlabeled_weight / (unlabeled_weight + positive_weight)
    positives, unlabeled, _ = agreement.draws
    return float((positives - even * (positives + unlabeled)) / np.sqrt((positives + unlabeled) * even * (1 - even)))
