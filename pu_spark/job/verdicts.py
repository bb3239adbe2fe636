"""Stores investigators' answers, and works out what they say of the audits that they answer."""

import datetime
from collections import Counter
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.core.errors import InputError, listing
from pu_spark.data.ids import as_tuples
from pu_spark.data.text import TextOptions
from pu_spark.data.verdict_files import Answer, Answers, as_read_back, merged, read_answers
from pu_spark.data.verdict_words import Verdict
from pu_spark.job import input_copies
from pu_spark.job.answer_files import open_answers, question_of_any_queue, separate_files
from pu_spark.job.audits import Verdicts, findings_of, hit_rate_of, verdicts_by_id
from pu_spark.report.queue_sheet import shuffled
from pu_spark.review.findings import Findings
from pu_spark.store.delta_store import View
from pu_spark.store.outputs import Outputs, PastRun, RunKey, id_columns, of_run
from pu_spark.store.ownership import check_own_tables
from pu_spark.store.publication import Publication
from pu_spark.store.schemas import AUDIT_METRICS, schema_of, values_of

Row = dict[str, Any]
ByQueue = list[tuple[RunKey, Answers]]  # each file's answers with the queue that they answer, oldest first

_OUTCOMES = ("new", "corrected", "annotated", "unchanged", "already decided", "blank")
_CHANGES = ("new", "corrected", "annotated")


@dataclass(frozen=True)
class Recorded:
    counts: dict[str, int]  # of the file's verdicts: how many are new, corrected and so on
    findings: dict[RunKey, Findings | None]  # None for an audit that has lost all of its answers
    is_pu: bool


def record_verdicts(outputs: Outputs, file: str, options: TextOptions) -> Recorded:
    """Store all of a file's verdicts, or none. Doing it again changes nothing, and completes what a crash left."""
    newest = outputs.last_run()
    ids = outputs.id_fields("audits")
    files, blank = _read_files(outputs, newest, file, options, ids)
    outputs.check_writable()
    check_own_tables(outputs, outputs.succeeded_runs())
    with outputs.locked():
        queues = _Queues(outputs)
        before = _stored_by_id(outputs)
        files = [queues.respelled(answers) for answers in files]
        matched = [(queues.best_matches(answers) or [newest.key], answers) for answers in files]
        matched.sort(key=lambda pair: pair[0][0])
        by_queue = [(matches[0], own) for matches, own in matched]
        earliest = {each: min(matches)[0] for matches, own in matched for each in own}
        answers = merged((pair for _, own in by_queue for pair in own.items()), file)
        _check_known(
            outputs, ids, [each for each in answers if each not in before and each not in queues.listing], file
        )
        input_copies.check_labels(outputs, newest, answers, file)
        runs = _first_to_answer(by_queue, answers)
        outcomes = {each: _outcome(before.get(each), answer, earliest[each]) for each, answer in answers.items()}
        changed = {
            each: _row(answers[each], runs[each], before[each] if outcome == "annotated" else None)
            for each, outcome in outcomes.items()
            if outcome in _CHANGES
        }
        if changed:
            _store(outputs, ids, before, changed)
        findings = queues.estimate(verdicts_by_id(outputs.verdicts()), by_queue)
    counts = Counter(outcomes.values()) + Counter(blank=blank)
    return Recorded({name: counts[name] for name in _OUTCOMES}, findings, newest.is_pu)


def _read_files(
    outputs: Outputs, newest: PastRun, location: str, options: TextOptions, ids: list[pa.Field]
) -> tuple[list[Answers], int]:
    """The answers of each file that has some, and the number of rows that have none."""
    question = question_of_any_queue(outputs, newest)
    files, blank = [], 0
    for file in separate_files(location):
        input_copies.check_path(newest, file)
        rows, schema = open_answers(file, options, ids, question)
        input_copies.check_columns(outputs, newest, schema)
        answers, unanswered = read_answers(rows, schema, ids, question)
        files.append(answers)
        blank += unanswered
    if not any(files):
        raise InputError(f"{location} holds no verdicts. Fill in its `{question.column}` column, and save it.")
    return [answers for answers in files if answers], blank


def _stored_by_id(outputs: Outputs) -> dict[tuple, Row]:
    if (stored := outputs.verdicts()) is None:
        return {}
    rows = zip(as_tuples(id_columns(stored)), stored.to_pylist(), values_of(stored, "right_label"), strict=True)
    return {each: row | {"right_label": right_label} for each, row, right_label in rows}


def _first_to_answer(by_queue: ByQueue, answers: Answers) -> dict[tuple, RunKey]:
    """For each id, the oldest queue whose file gives the answer that holds."""
    return {each: run for run, own in reversed(by_queue) for each in own if own[each].verdict == answers[each].verdict}


def _outcome(stored: Row | None, answer: Answer, earliest: datetime.date) -> str:
    """What an answer does to the stored verdict of its id. A blank note or reviewer leaves the stored one.

    `earliest` is the date of the oldest queue that the answer's file may be of.
    """
    if stored is None:
        return "unchanged" if answer.verdict.verdict == "withdrawn" else "new"
    verdict = Verdict(stored["verdict"], stored["right_label"])
    if verdict.beats(answer.verdict) and earliest < stored["run_date"]:
        return "already decided"
    if answer.verdict != verdict:
        return "corrected"
    return "unchanged" if answer.remarks.items() <= stored.items() else "annotated"


def _row(answer: Answer, run: RunKey, kept: Row | None) -> Row:
    """A row of `verdicts`. Where the verdict stands and only its remarks change, it stays with its own queue."""
    return (kept or {"run_date": run[0], "run_id": run[1]}) | answer.verdict._asdict() | answer.remarks


def _check_known(outputs: Outputs, ids: list[pa.Field], unlisted: list[tuple], file: str) -> None:
    """Refuse ids that are not in the latest results either. A spreadsheet may have changed them."""
    if not unlisted:
        return
    newest = outputs.last_run()
    table = "scores" if newest.is_pu else "label_issues"
    wanted = pa.table([*map(list, zip(*unlisted, strict=True))], schema=pa.schema(ids))
    found = set(as_tuples(outputs.store.among(outputs.view(table, newest), wanted)))
    if unknown := [", ".join(map(str, each)) for each in unlisted if each not in found]:
        raise InputError(
            f"{file} has {len(unknown):,} ids that are in no review queue and not in the latest {table}: "
            f"{listing(unknown)}. A spreadsheet may have dropped leading zeros or digits. Nothing was stored."
        )


def _store(outputs: Outputs, ids: list[pa.Field], stored: dict[tuple, Row], changed: dict[tuple, Row]) -> None:
    """Write the verdicts in a commit that replaces only the rows that were read, so another writer's survive it."""
    never = datetime.datetime.fromtimestamp(0, datetime.UTC)
    seen = max((row["recorded_at"] for row in stored.values()), default=never)
    now = max(datetime.datetime.now(datetime.UTC), seen + datetime.timedelta(milliseconds=1))
    rows = stored | {each: row | {"recorded_at": now} for each, row in changed.items()}
    replacing = f"recorded_at <= TIMESTAMP '{seen.isoformat()}' OR recorded_at = TIMESTAMP '{now.isoformat()}'"
    names = [field.name for field in ids]
    with_ids = [row | dict(zip(names, each, strict=True)) for each, row in rows.items()]
    outputs.store.write("verdicts", pa.Table.from_pylist(with_ids, schema_of("verdicts", ids)), replacing)


class _Queues:
    """Every queue that was ever handed out."""

    def __init__(self, outputs: Outputs) -> None:
        self.outputs = outputs
        self.runs = {run.key: run for run in outputs.succeeded_runs()}
        rows = outputs.store.read(View("audits"))
        assert rows is not None
        self.rows = rows
        self.listing: dict[tuple, list[RunKey]] = {}  # the runs that listed each id
        for each, run in zip(as_tuples(id_columns(rows)), as_tuples(rows.select(["run_date", "run_id"])), strict=True):
            self.listing.setdefault(each, []).append(run)

    def respelled(self, answers: Answers) -> Answers:
        """The answers under the queues' own ids. A file loses the spaces round an id, which a CHAR column has."""
        padded = {
            tuple(as_read_back(part) if isinstance(part, str) else part for part in each): each for each in self.listing
        }
        return {each if each in self.listing else padded.get(each, each): answers[each] for each in answers}

    def _matches(self, answers: Answers) -> Counter[RunKey]:
        return Counter(run for each in answers for run in self.listing.get(each, []))

    def best_matches(self, answers: Answers) -> list[RunKey]:
        """The queues that list most of these ids, the last complete one first.

        Nights can list the same rows, but each shuffles its file differently, so the order tells them apart.
        """
        matches = self._matches(answers)
        most = max(matches.values(), default=0)
        best = [run for run, count in matches.items() if count == most]
        best = [run for run in best if self._is_in_order_of(run, answers)] or best
        order = {run: -position for position, run in enumerate(self.runs)}
        return sorted(best, key=lambda run: (order.get(run, -len(order)), run), reverse=True)

    def _is_in_order_of(self, run: RunKey, answers: Answers) -> bool:
        queue = shuffled(self.rows.filter(pc.field("run_id") == run[1]), run[0])
        return [each for each in as_tuples(id_columns(queue)) if each in answers] == list(answers)

    def estimate(self, verdicts: Verdicts, by_queue: ByQueue) -> dict[RunKey, Findings | None]:
        """Write the metrics of the audit that each file answers, and of others that have an estimate or most answers.

        A few answers that another night's queue happens to share are no fair sample of this one's.
        """
        stored = self.outputs.audit_metrics()
        estimated = {run for run, rows in stored.items() if Findings.from_metrics(rows)}
        found = {}
        own = {run for run, _ in by_queue}
        for run in sorted({run for _, answers in by_queue for run in self._matches(answers)}):
            queue = self.rows.filter(pc.field("run_id") == run[1])
            findings = findings_of(queue, verdicts, self.runs.get(run))
            drawn = as_tuples(id_columns(queue.filter(pc.field("stratum") > 0)))
            is_answered_here = any(each in answers for key, answers in by_queue if key == run for each in drawn)
            is_other_rerun = run not in own and any(date == run[0] for date, _ in own)
            is_mostly_answered = findings and 2 * findings.answered > findings.drawn and not is_other_rerun
            if run in estimated or (findings and (is_answered_here or is_mostly_answered)):
                found[run] = findings
            if run in found or run in stored or run in own:
                metrics = (findings.metrics() if findings and run in found else []) + hit_rate_of(queue, verdicts)
                rows = [metric._asdict() for metric in metrics]
                Publication(self.outputs.store, *run).write("metrics", rows, f"{of_run(*run)} AND {AUDIT_METRICS}")
        return found
