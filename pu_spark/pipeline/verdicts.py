"""Stores investigators' answers, and counts the hidden positives of the audits that they answer."""

import datetime
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from pu_spark.core.errors import InputError, listing
from pu_spark.review.findings import Findings
from pu_spark.store.outputs import Outputs, id_tuples, of_run
from pu_spark.store.publication import Publication
from pu_spark.store.schemas import AUDIT_METRICS, schema_of
from pu_spark.store.tables import View
from pu_spark.store.text_files import FileOptions
from pu_spark.store.verdict_files import Answers, read_answers

RunKey = tuple[datetime.date, str]  # a run's date and id


@dataclass(frozen=True)
class Recorded:
    new: int
    corrected: int
    unchanged: int
    blank: int
    findings: dict[RunKey, Findings]


def record_verdicts(outputs: Outputs, file: str, options: FileOptions) -> Recorded:
    """All of the file is stored, or none of it. Doing it again changes nothing, and completes what a crash left."""
    newest = outputs.last_run()
    if not (ids := outputs.id_fields("audits")):
        raise InputError(f"{outputs.location} has no review queue. Verdicts are for methods that rank positives.")
    answers, blank = read_answers(file, ids, options)
    outputs.check_writable()
    with outputs.locked():
        queues, stored = _Queues(outputs), outputs.verdicts()
        answers = queues.respelled(answers)
        rows = dict(zip(id_tuples(stored), stored.to_pylist(), strict=True)) if stored else {}
        _check_known(outputs, ids, [each for each in answers if each not in rows and each not in queues.listing], file)
        own = queues.best_match(answers) or (newest.run_date, newest.run_id)
        changed = {each: verdict for each, verdict in answers.items() if rows.get(each, {}).get("verdict") != verdict}
        corrected = len(changed.keys() & rows.keys())
        if changed:
            _store(outputs, ids, rows, changed, own)
        verdicts = {each: row["verdict"] for each, row in rows.items()} | changed
        findings = queues.estimate(verdicts, answers, own)
    return Recorded(len(changed) - corrected, corrected, len(answers) - len(changed), blank, findings)


def _check_known(outputs: Outputs, ids: list[pa.Field], unlisted: list[tuple], file: str) -> None:
    """An id that no queue listed may be a case found another way, or one that a spreadsheet has changed."""
    if not unlisted:
        return
    wanted = pa.table([*map(list, zip(*unlisted, strict=True))], schema=pa.schema(ids))
    scored = outputs.tables.among(outputs.view("scores", outputs.last_run()), wanted)
    found = set(zip(*(column.to_pylist() for column in scored.columns), strict=True))
    if unknown := [", ".join(map(str, each)) for each in unlisted if each not in found]:
        raise InputError(
            f"{file} has {len(unknown):,} ids that are in no review queue and not in the latest scores: "
            f"{listing(unknown)}. A spreadsheet may have dropped leading zeros or digits. Nothing was stored."
        )


def _store(outputs: Outputs, ids: list[pa.Field], rows: dict[tuple, dict], changed: Answers, own: RunKey) -> None:
    """The commit replaces only the rows that were read, so another writer's newer ones survive it."""
    seen = max((row["recorded_at"] for row in rows.values()), default=datetime.datetime.fromtimestamp(0, datetime.UTC))
    now = max(datetime.datetime.now(datetime.UTC), seen + datetime.timedelta(milliseconds=1))
    stamps, names = {"recorded_at": now, "run_date": own[0], "run_id": own[1]}, [field.name for field in ids]
    fresh = {each: dict(zip(names, each, strict=True)) | {"verdict": changed[each]} | stamps for each in changed}
    replacing = f"recorded_at <= TIMESTAMP '{seen.isoformat()}' OR recorded_at = TIMESTAMP '{now.isoformat()}'"
    outputs.tables.write(
        "verdicts", pa.Table.from_pylist([*(rows | fresh).values()], schema_of("verdicts", ids)), replacing
    )


class _Queues:
    """Every queue that was ever handed out."""

    def __init__(self, outputs: Outputs) -> None:
        self.outputs, self.runs = outputs, {(run.run_date, run.run_id): run for run in outputs.succeeded_runs()}
        rows = outputs.tables.read(View("audits"))
        assert rows is not None
        self.listing: dict[tuple, list[RunKey]] = {}
        self.draws: dict[RunKey, list[tuple[tuple, int, float]]] = {}
        columns = (rows[name].to_pylist() for name in ("run_date", "run_id", "stratum", "draw_probability"))
        for each, date, run_id, stratum, probability in zip(id_tuples(rows), *columns, strict=True):
            self.listing.setdefault(each, []).append((date, run_id))
            self.draws.setdefault((date, run_id), []).append((each, stratum, probability))

    def respelled(self, answers: Answers) -> Answers:
        """A text file loses the spaces round an id, which a CHAR column has."""
        padded = {
            tuple(part.strip() if isinstance(part, str) else part for part in each): each for each in self.listing
        }
        return {each if each in self.listing else padded.get(each, each): answers[each] for each in answers}

    def _matches(self, answers: Answers) -> Counter[RunKey]:
        return Counter(run for each in answers for run in self.listing.get(each, []))

    def best_match(self, answers: Answers) -> RunKey | None:
        """The queue that lists most of these ids. Reruns list the same, and the last complete one stands for them."""
        matches, order = self._matches(answers), {run: -position for position, run in enumerate(self.runs)}
        return max(matches, key=lambda run: (matches[run], order.get(run, -len(order)), run), default=None)

    def estimate(self, verdicts: Answers, answers: Answers, own: RunKey) -> dict[RunKey, Findings]:
        """For the audit that the file answers, and others that it touches which have an estimate or most answers.

        A few answers that another night's queue happens to share are no fair sample of this one's.
        """
        estimated, found = self.outputs.audit_metrics(), {}
        for run in sorted(self._matches(answers)):
            ids, strata, probabilities = zip(*self.draws[run], strict=True)
            known = np.array([verdicts[each] == "positive" if each in verdicts else np.nan for each in ids], float)
            answered = ~np.isnan(known[np.array(strata) > 0] if any(strata) else known[:0])
            if not answered.any():
                continue
            in_file = any(stratum and each in answers for each, stratum in zip(ids, strata, strict=True))
            is_mostly_answered = answered.mean() > 0.5 and (run == own or run[0] != own[0])
            if run in estimated or is_mostly_answered or (run == own and in_file):
                row_counts = self.runs[run].row_counts if run in self.runs else {}
                found[run] = Findings.of(np.array(strata), np.array(probabilities), known, row_counts)
                rows = [metric._asdict() for metric in found[run].metrics()]
                Publication(self.outputs, *run).write("metrics", rows, f"{of_run(*run)} AND {AUDIT_METRICS}")
        return found
