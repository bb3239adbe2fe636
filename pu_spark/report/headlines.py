"""The top of the report: the figures that a manager asks for, and a summary in plain words."""

from typing import NamedTuple

from pu_spark.report.facts import Facts
from pu_spark.review.audit import Count
from pu_spark.review.drift import LARGE_DRIFT
from pu_spark.review.findings import money

_BUDGETS = {"1pct": "top 1%", "10pct": "top 10%", "top_100": "top 100"}  # the first that a run has is shown


class Tile(NamedTuple):
    title: str
    figure: str
    detail: str


def tiles(facts: Facts) -> list[Tile]:
    """One for each question that the tables can answer."""
    of_ranking = (_forward, _found, _value_found, _hit_rate, _still_hidden, _recall, _value_recall, _baseline)
    of_labels = (_flagged, _wrong_share, _found, _hit_rate)
    return [tile for make in (of_ranking if facts.is_pu else of_labels) if (tile := make(facts))]


def _found(facts: Facts) -> Tile | None:
    if not (total := facts.progress.total).reviewed:
        return None
    title = "Cases found so far" if facts.is_pu else "Wrong labels found so far"
    return Tile(title, f"{total.hits:,}", f"Since {facts.nights[-1].date}, in {total.reviewed:,} reviewed rows.")


def _value_found(facts: Facts) -> Tile | None:
    total = facts.progress.total
    if not (facts.value_column and total.reviewed):
        return None
    unvalued = f" That of {total.unvalued:,} is not known." if total.unvalued else ""
    return Tile("Value found so far", money(total.value), f"The total {facts.value_column} of those cases.{unvalued}")


def _hit_rate(facts: Facts) -> Tile | None:
    for night in facts.nights:
        if rate := night.hit_rate:
            hits = "real cases" if facts.is_pu else "wrong labels"
            detail = f"Of the top rows of {night.date} that were reviewed, this share were {hits}."
            return Tile("Hit rate of the list", f"{rate.value:.0%}", detail)
    return None


def _still_hidden(facts: Facts) -> Tile | None:
    """The audit's estimate, less the cases in it that reviews have found."""
    if not (facts.audit and facts.audit[1].is_reliable):
        return None
    run, findings = facts.audit
    found = facts.progress.no_longer_hidden(run, findings.recent_days is not None)
    value, lower, upper = (f"{max(count - found.cases, 0):,.0f}" for count in findings.hidden)
    window = "" if findings.recent_days is None else f" in its last {findings.recent_days:g} days"
    detail = f"By the audit of {run[0]}, {lower} to {upper} cases were still hidden{window}, besides those found."
    if findings.hidden_value:
        worth, least, most = (money(max(amount - found.value, 0)) for amount in findings.hidden_value)
        detail += f" They are worth about {worth} ({least} to {most})."
    if found.unplaced:
        detail += f" The {found.unplaced:,} cases that later reviews found are not taken off."
    return Tile("Still hidden", f"about {value}", detail)


def _at_budget(facts: Facts, family: str) -> tuple[str, Count] | None:
    """A budget in words, and the metric `family_at_B` there. None for a model that is no better than chance."""
    figures = [(words, figure) for name, words in _BUDGETS.items() if (figure := facts.figure(f"{family}_at_{name}"))]
    return figures[0] if figures and facts.profile["beats_chance"] else None


def _range(share: Count, form: str = ".0%") -> str:
    return "" if share.lower is None else f" ({share.lower:{form}} to {share.upper:{form}})"


def _forward(facts: Facts) -> Tile | None:
    if not (auc := facts.figure("forward_auc")):
        return None
    how = "Fitted on the past, and judged on the newest period that has its labels"
    if not (forward := _at_budget(facts, "forward_recall")):
        return Tile("Forward AUC", f"{auc.value:.2f}", f"{how}{_range(auc, '.2f')}.")
    budget, recall = forward
    detail = f"{how}{_range(recall)}. The forward AUC is {auc.value:.2f}{_range(auc, '.2f')}."
    return Tile(f"Forward recall, {budget}", f"{recall.value:.0%}", detail)


def _recall(facts: Facts) -> Tile | None:
    if "forward_auc" in facts.metrics:
        return None
    # After verdicts, plain recall also counts the cases that were found, which tonight's list leaves out.
    if not (held_out := _at_budget(facts, "remaining_recall" if facts.profile["reviewed_rows"] else "recall")):
        return None
    budget, recall = held_out
    proviso = " if they resemble the known ones, and fewer if they do not"
    if "recall_from_audit" in facts.metrics:
        proviso = ", going by the audit, which showed that they score lower than the known ones"
    detail = f"Reviewing it would find about {recall.value:.0%}{_range(recall)} of the hidden cases{proviso}."
    return Tile(f"Recall in the {budget}", f"{recall.value:.0%}", detail)


def _value_recall(facts: Facts) -> Tile | None:
    if not (found := _at_budget(facts, "value_recall")):
        return None
    budget, recall = found
    detail = f"Ordered by expected value, it would hold this share of the hidden cases' {facts.value_column}"
    return Tile(f"Value in the {budget}", f"{recall.value:.0%}", f"{detail}{_range(recall)}.")


def _baseline(facts: Facts) -> Tile | None:
    gain = facts.figure("gain_over_baseline")
    baseline = facts.figure("baseline_recall_at_5pct")
    if not (gain and baseline):
        return None
    figure = "Better" if gain.lower > 0 else "Worse" if gain.upper < 0 else "About the same"
    detail = (
        f"The model's top 5% holds {baseline.value + gain.value:.1%} of the held-out known cases, and that of a quick "
        f"naive classifier on the same columns {baseline.value:.1%}."
    )
    if "label_delay_days" in facts.metrics:
        detail += " Both are held out from all times."
    return Tile("Against the naive baseline", figure, detail)


def _flagged(facts: Facts) -> Tile:
    flagged, labeled = facts.run.row_counts["flagged"], facts.run.row_counts["labeled"]
    detail = f"{flagged:,} of {labeled:,} labels ({flagged / max(labeled, 1):.1%}) look wrong."
    if answers := facts.figure("answers"):
        detail += f" The model learned from {answers.value:,.0f} answers."
    return Tile("Labels flagged", f"{flagged:,}", detail)


def _wrong_share(facts: Facts) -> Tile | None:
    if not (facts.audit and facts.audit[1].is_reliable and (rate := facts.audit[1].wrong_rate)):
        return None
    (date, _), findings = facts.audit
    title, labels = "Wrong labels", "the given labels"
    if findings.recent_days is not None:
        title = "Wrong labels not yet reviewed"
        labels = f"the labels of its last {findings.recent_days:g} days that were not yet reviewed"
    detail = f"By the audit of {date}, {rate.lower:.1%} to {rate.upper:.1%} of {labels} are wrong."
    return Tile(title, f"about {rate.value:.1%}", detail)


def summary(facts: Facts) -> list[str]:
    said = _of_ranking(facts) if facts.is_pu else _of_labels(facts)
    question = "how many cases are still hidden" if facts.is_pu else "how many labels are really wrong"
    if facts.audit and not facts.audit[1].is_reliable:
        said.append(f"Too much of the audit of {facts.audit[0][0]} is unanswered to say {question}.")
    elif not facts.audit:
        said.append(f"{question.capitalize()} is not known until an audit is answered.")
    if drifted := [name for name, index in facts.family("drift") if index > LARGE_DRIFT]:
        said.append(f"{len(drifted)} of the input's columns changed markedly since the last run.")
    return said


def _of_ranking(facts: Facts) -> list[str]:
    run = facts.run
    known = f"{facts.fitting_run.row_counts['labeled']:,} known cases" if facts.fitting_run else "the known cases"
    if run.model_run_id != run.run_id:
        known += " that a stored model learned from"
    said = [f"{run.row_counts['unlabeled']:,} unlabeled rows were ranked by likeness to {known}."]
    if (delay := facts.figure("label_delay_days")) and (young := run.row_counts.get("young")):
        days = round(delay.value, 2)
        said.append(f"Labels take {days:,g} days to arrive, so {young:,} rows are too new to learn from.")
    return said + _of_the_queue(facts)


def _of_labels(facts: Facts) -> list[str]:
    said = []
    if facts.run.row_counts["flagged"]:
        name, rate = facts.family("flag_rate")[0]
        said.append(f"The label most in doubt is '{name}', with {rate:.1%} of its rows flagged.")
    said.append("A flag is a reason to look again: hard cases are flagged too. The input was not changed.")
    return said + _of_the_queue(facts)


def _of_the_queue(facts: Facts) -> list[str]:
    new = sum(row["is_new"] for row in facts.top)
    return [f"The top {len(facts.top):,} are ready for review, and {new:,} of them are new."] if facts.top else []
