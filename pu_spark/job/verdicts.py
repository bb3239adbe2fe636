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
from pu_spark.data.verdict_files import Answer, Answers, as_read_back, read_answers
from pu_spark.job.answer_files import open_answers, question_of
from pu_spark.job.audits import Verdicts, findings_of, hit_rate_of, verdicts_by_id
from pu_spark.review.findings import Findings
from pu_spark.store.delta_store import View
from pu_spark.store.outputs import Outputs, RunKey, id_columns, of_run
from pu_spark.store.publication import Publication
from pu_spark.store.schemas import AUDIT_METRICS, schema_of

Row = dict[str, Any]

_OUTCOMES = ("new", "corrected", "annotated", "unchanged", "blank")


@dataclass(frozen=True)
class Recorded:
    counts: dict[str, int]  # of the file's verdicts: how many are new, corrected and so on
    findings: dict[RunKey, Findings | None]  # None for an audit that has lost all of its answers
    is_pu: bool


def record_verdicts(outputs: Outputs, file: str, options: TextOptions) -> Recorded:
    """Store all of a file's verdicts, or none. Doing it again changes nothing, and completes what a crash left."""
    newest = outputs.last_run()
    question = question_of(outputs, newest)
    ids = outputs.id_fields("audits")
    answers, blank = read_answers(*open_answers(file, options, ids, question), ids, question)
    outputs.check_writable()
    with outputs.locked():
        queues = _Queues(outputs)
        stored = outputs.verdicts()
        before: dict[tuple, Row] = {}
        if stored:
            before = dict(zip(as_tuples(id_columns(stored)), stored.to_pylist(), strict=True))
        answers = queues.respelled(answers)
        _check_known(
            outputs, ids, [each for each in answers if each not in before and each not in queues.listing], file
        )
        answered_run = queues.best_match(answers) or newest.key
        outcomes = {each: _outcome(before.get(each), answer) for each, answer in answers.items()}
        changed = {
            each: _row(answers[each], answered_run, before[each] if outcome == "annotated" else None)
            | dict(zip((field.name for field in ids), each, strict=True))
            for each, outcome in outcomes.items()
            if outcome != "unchanged"
        }
        if changed:
            _store(outputs, ids, before, changed)
        findings = queues.estimate(verdicts_by_id(outputs.verdicts()), answers, answered_run)
    counts = Counter(outcomes.values()) + Counter(blank=blank)
    return Recorded({name: counts[name] for name in _OUTCOMES}, findings, newest.is_pu)


def _outcome(stored: Row | None, answer: Answer) -> str:
    """What an answer does to the stored verdict of its id. A blank note or reviewer leaves the stored one."""
    if stored is None:
        return "unchanged" if answer.verdict.verdict == "withdrawn" else "new"
    if answer.verdict != (stored["verdict"], stored.get("right_label")):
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
    outputs.store.write("verdicts", pa.Table.from_pylist(list(rows.values()), schema_of("verdicts", ids)), replacing)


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

    def best_match(self, answers: Answers) -> RunKey | None:
        """The queue that lists most of these ids. Reruns list the same, and the last complete one stands for them."""
        matches = self._matches(answers)
        order = {run: -position for position, run in enumerate(self.runs)}
        return max(matches, key=lambda run: (matches[run], order.get(run, -len(order)), run), default=None)

    def estimate(self, verdicts: Verdicts, answers: Answers, own: RunKey) -> dict[RunKey, Findings | None]:
        """Write the metrics of the audit that the file answers, and of others that have an estimate or most answers.

        A few answers that another night's queue happens to share are no fair sample of this one's.
        """
        stored = self.outputs.audit_metrics()
        estimated = {run for run, rows in stored.items() if Findings.from_metrics(rows)}
        found = {}
        for run in sorted(self._matches(answers)):
            queue = self.rows.filter(pc.field("run_id") == run[1])
            findings = findings_of(queue, verdicts, self.runs.get(run))
            drawn = as_tuples(id_columns(queue.filter(pc.field("stratum") > 0)))
            is_answered_here = run == own and any(each in answers for each in drawn)
            is_other_rerun = run != own and run[0] == own[0]
            is_mostly_answered = findings and 2 * findings.answered > findings.drawn and not is_other_rerun
            if run in estimated or (findings and (is_answered_here or is_mostly_answered)):
                found[run] = findings
            if run in found or run in stored or run == own:
                metrics = (findings.metrics() if findings and run in found else []) + hit_rate_of(queue, verdicts)
                rows = [metric._asdict() for metric in metrics]
                Publication(self.outputs.store, *run).write("metrics", rows, f"{of_run(*run)} AND {AUDIT_METRICS}")
        return found
