"""The steps of a run between its model and its commit: score every row, and look over the results."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Metric
from pu_spark.core.errors import InputError
from pu_spark.data.ids import as_tuples
from pu_spark.job.history import RECENT, History
from pu_spark.job.labeling import LabeledTable
from pu_spark.job.night import Night
from pu_spark.job.queue import Queue, build_queue, turnover
from pu_spark.job.results import QueueRules, Results
from pu_spark.job.sampling import SampledTable
from pu_spark.job.scoring import score_rows
from pu_spark.job.trained import TrainedModel
from pu_spark.review.appraisal import Appraisal
from pu_spark.review.value import Valuation, worthless_finding
from pu_spark.review.wording import Wording

_DOUBTED_IN_REPORT = 20
_REVIEWED = ("positive", "negative", "answered", "unsure")


@dataclass(frozen=True)
class Review:
    row_counts: dict[str, int]
    metrics: list[Metric]
    profile: dict[str, Any]
    queue: Queue


@contextmanager
def score(night: Night, sampled: SampledTable, trained: TrainedModel) -> Iterator[Results]:
    """Every row's results, kept aside until the block ends, so that they can be checked before they are published."""
    labeled = sampled.labeled
    with ExitStack() as stack:
        with night.journal.stage("score", f"Scoring {labeled.rows:,} rows"):
            rules = _queue_rules(night, sampled, trained)
            table = score_rows(labeled, trained, rules.outputs, rules)
            kept = stack.enter_context(night.engine.kept(table, labeled.rows, night.history.outputs.store))
            results = Results(kept, labeled.roles, trained.model)
            if (rows := results.counts["count"].sum()) != labeled.rows:
                raise InputError(
                    f"{labeled.rows:,} rows were checked, and {rows:,} scored. The input changed during the run, "
                    "or `where` is not repeatable."
                )
        yield results


def _queue_rules(night: Night, sampled: SampledTable, trained: TrainedModel) -> QueueRules:
    labeled, recent = sampled.labeled, night.config.review.recent
    is_pu = trained.task == "pu"
    return QueueRules(
        is_pu=is_pu,
        purpose=_audit_purpose(night.history),
        # One answer speaks for a group of cases, but each of its labels can be wrong by itself.
        reviewed_groups=_reviewed_groups(night, labeled) if is_pu and labeled.roles.groups else None,
        timeline=labeled.timeline,
        recent=None if recent is None else recent.total_seconds(),
        valuation=Valuation.of(trained.model, sampled.fair_sample()),
    )


def _audit_purpose(history: History) -> str:
    """What the audit's tickets are drawn from. They stay the same from night to night until answers come.

    A queue that is listed again then repeats its audit with its top, so comparing the two files does not tell them
    apart. Answers take the lowest tickets away, and the rest are no fair draw, so they bring new tickets.
    """
    verdicts = history.verdicts
    runs = [run for run in history.runs if run.run_date < history.date]
    answered_tonight = 0
    if verdicts:
        dates = verdicts["run_date"].to_pylist()
        last_date, last_time = max(dates), max(verdicts["recorded_at"].to_pylist())
        runs = [run for run in runs if run.run_date > last_date and run.finished_at > last_time]
        answered_tonight = dates.count(history.date)
    first = min((run.run_date for run in runs), default=history.date)
    return f"audit/{first}/{answered_tonight}" if answered_tonight else f"audit/{first}"


def _reviewed_groups(night: Night, labeled: LabeledTable) -> np.ndarray:
    """The groups that reviewed rows are in tonight, and those they were in when listed, as a row may have left.

    A random row speaks for its group only if it was positive. Otherwise audits would bar every large group.
    """
    history, since = night.history, night.date - RECENT
    ids = history.judged(*_REVIEWED, since=since)
    if ids is None:
        return np.empty(0, np.uint64)
    listings = history.listings(since)
    positives = history.judged("positive", since=since)
    at_random = {each for each, kind, _ in listings if kind == "audit"}
    at_random -= {each for each, kind, _ in listings if kind == "top"}
    at_random -= set(as_tuples(positives) if positives else [])
    ids = ids.filter(np.array([each not in at_random for each in as_tuples(ids)]))
    wanted = set(as_tuples(ids))
    when_listed = np.array([group for each, _, group in listings if each in wanted and group is not None], np.int64)
    return np.union1d(labeled.look_up(ids)[1].groups, when_listed.view(np.uint64)) if wanted else np.empty(0, np.uint64)


def review(night: Night, sampled: SampledTable, results: Results) -> Review:
    """Count the results, measure their drift, and draw up the queue."""
    history, warn = night.history, night.journal.warn
    with night.journal.stage("review", "Reviewing the results"):
        row_counts, metrics = results.model.summarize(results.counts)
        row_counts = {"input": sampled.labeled.rows, "sampled": len(sampled.sample())} | row_counts
        row_counts |= sampled.labeled.link_counts
        if sampled.labeled.timeline:
            row_counts["young"] = int(results.counts["count"][results.counts["__is_young"]].sum())
        clock = sampled.labeled.roles.time
        appraisal = Appraisal(results.model, sampled.fair_sample(), clock.name if clock else None, sampled.of_every_age)
        profile = appraisal.profile() | {"derived": Wording(sampled.encoder).derived()}
        if last_night := history.last_night:
            is_same_method = last_night.method == night.method_name
            metrics += appraisal.drift_from(history.outputs.profile(last_night), is_same_method, warn)
        if sampled.labeled.task != "pu":
            profile |= {"most_doubted": results.most_doubted(_DOUBTED_IN_REPORT), "classes": sampled.classes}
            if answers := sampled.answers():
                row_counts["answered_wrong"] = int((answers.right != answers.rows.labels).sum())
        else:
            answered = _answered_rows(sampled, history.judged("positive", "negative"))
            if answered and (remaining := appraisal.remaining(answered)):
                metrics += remaining.metrics()
                profile |= {"recall_curve": remaining.curve(), "reviewed_rows": len(answered)}
        queue, of_queue = _draw_up_queue(night, sampled, results, appraisal)
        return Review(row_counts, metrics + of_queue, profile, queue)


def _draw_up_queue(
    night: Night, sampled: SampledTable, results: Results, appraisal: Appraisal
) -> tuple[Queue, list[Metric]]:
    """The queue, and how much of the last one's top it has dropped."""
    settings, warn = night.config.review, night.journal.warn
    if settings.recent is not None and not results.open_rows.any():
        warn("The queue is empty, as no open row is within `review.recent`.")
    if sampled.labeled.task == "pu" and (finding := worthless_finding(sampled.fair_sample())):
        warn(finding)
    last_queue = night.history.last_queue()
    queue = build_queue(results, appraisal, sampled, settings, last_queue)
    reviewed = night.history.judged(*_REVIEWED)
    last_top = {ids for ids, kind in last_queue.items() if kind == "top"} - set(as_tuples(reviewed) if reviewed else [])
    # Rows leave a window as a matter of course, and answers are meant to change which labels are doubted.
    is_steady = settings.recent is None and not sampled.answers()
    return queue, turnover(queue, last_top, warn if is_steady else None)


def _answered_rows(sampled: SampledTable, ids: pa.Table | None) -> Batch | None:
    """The rows with a verdict that the held-out figures count as unlabeled."""
    if ids is None:
        return None
    rows = sampled.labeled.table.look_up(sampled.selection, ids).rows
    is_unlabeled = rows.labels == 0 if sampled.fair_sample() is sampled.sample() else ~rows.is_input_positive
    if timeline := sampled.labeled.timeline:
        is_unlabeled &= ~timeline.is_young(rows.times)
    return rows.take(np.flatnonzero(is_unlabeled)).batch(sampled.encoder) if is_unlabeled.any() else None
