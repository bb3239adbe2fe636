"""Stores investigators' answers, and counts the hidden positives of the audits that they answer."""

import datetime
from collections import Counter
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from pu_spark.core.errors import InputError, listing
from pu_spark.core.journal import log
from pu_spark.data.ids import as_tuples
from pu_spark.data.text import TextColumns, TextOptions
from pu_spark.data.verdict_files import Answers, read_answers
from pu_spark.engines.local.engine import LocalEngine
from pu_spark.job.audits import findings_of, verdicts_by_id
from pu_spark.review.findings import Findings
from pu_spark.store.delta_store import View
from pu_spark.store.outputs import Outputs, RunKey, id_columns, of_run
from pu_spark.store.publication import Publication
from pu_spark.store.schemas import AUDIT_METRICS, schema_of


@dataclass(frozen=True)
class Recorded:
    counts: dict[str, int]  # of the file's verdicts: new, corrected, unchanged and blank
    findings: dict[RunKey, Findings | None]  # None for an audit that has lost all of its answers


def record_verdicts(outputs: Outputs, file: str, options: TextOptions) -> Recorded:
    """Store all of a file's verdicts, or none. Doing it again changes nothing, and completes what a crash left."""
    newest = outputs.last_run()
    if not (ids := outputs.id_fields("audits")):
        raise InputError(f"{outputs.location} has no review queue. Verdicts are for methods that rank positives.")
    columns = TextColumns([*(field.name for field in ids), "verdict"], features=())
    table = LocalEngine().open(file, options.for_lists(), columns, log.warning).table
    answers, blank = read_answers(table.to_arrow(), table.schema, ids)
    outputs.check_writable()
    with outputs.locked():
        queues = _Queues(outputs)
        stored = outputs.verdicts()
        before = verdicts_by_id(stored)
        answers = queues.respelled(answers)
        _check_known(
            outputs, ids, [each for each in answers if each not in before and each not in queues.listing], file
        )
        answered_run = queues.best_match(answers) or newest.key
        changed = {each: verdict for each, verdict in answers.items() if before.get(each, "withdrawn") != verdict}
        if changed:
            _store(outputs, ids, stored, changed, answered_run)
        findings = queues.estimate(before | changed, answers, answered_run)
    corrected = len(changed.keys() & before.keys())
    counts = {"new": len(changed) - corrected, "corrected": corrected, "unchanged": len(answers) - len(changed)}
    return Recorded(counts | {"blank": blank}, findings)


def _check_known(outputs: Outputs, ids: list[pa.Field], unlisted: list[tuple], file: str) -> None:
    """Refuse ids that are not in the latest scores either. A spreadsheet may have changed them."""
    if not unlisted:
        return
    wanted = pa.table([*map(list, zip(*unlisted, strict=True))], schema=pa.schema(ids))
    found = set(as_tuples(outputs.store.among(outputs.view("scores", outputs.last_run()), wanted)))
    if unknown := [", ".join(map(str, each)) for each in unlisted if each not in found]:
        raise InputError(
            f"{file} has {len(unknown):,} ids that are in no review queue and not in the latest scores: "
            f"{listing(unknown)}. A spreadsheet may have dropped leading zeros or digits. Nothing was stored."
        )


def _store(outputs: Outputs, ids: list[pa.Field], stored: pa.Table | None, changed: Answers, run: RunKey) -> None:
    """Write the verdicts in a commit that replaces only the rows that were read, so another writer's survive it."""
    rows = dict(zip(as_tuples(id_columns(stored)), stored.to_pylist(), strict=True)) if stored else {}
    seen = max((row["recorded_at"] for row in rows.values()), default=datetime.datetime.fromtimestamp(0, datetime.UTC))
    now = max(datetime.datetime.now(datetime.UTC), seen + datetime.timedelta(milliseconds=1))
    stamps = {"recorded_at": now, "run_date": run[0], "run_id": run[1]}
    for each, verdict in changed.items():
        rows[each] = {field.name: part for field, part in zip(ids, each, strict=True)} | {"verdict": verdict} | stamps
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
        """The answers under the queues' own ids. A text file loses the spaces round an id, which a CHAR column has."""
        padded = {
            tuple(part.strip() if isinstance(part, str) else part for part in each): each for each in self.listing
        }
        return {each if each in self.listing else padded.get(each, each): answers[each] for each in answers}

    def _matches(self, answers: Answers) -> Counter[RunKey]:
        return Counter(run for each in answers for run in self.listing.get(each, []))

    def best_match(self, answers: Answers) -> RunKey | None:
        """The queue that lists most of these ids. Reruns list the same, and the last complete one stands for them."""
        matches = self._matches(answers)
        order = {run: -position for position, run in enumerate(self.runs)}
        return max(matches, key=lambda run: (matches[run], order.get(run, -len(order)), run), default=None)

    def estimate(self, verdicts: Answers, answers: Answers, own: RunKey) -> dict[RunKey, Findings | None]:
        """Write the metrics of the audit that the file answers, and of others that have an estimate or most answers.

        A few answers that another night's queue happens to share are no fair sample of this one's.
        """
        estimated = self.outputs.audit_metrics()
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
                rows = [metric._asdict() for metric in findings.metrics()] if findings else []
                Publication(self.outputs.store, *run).write("metrics", rows, f"{of_run(*run)} AND {AUDIT_METRICS}")
        return found
