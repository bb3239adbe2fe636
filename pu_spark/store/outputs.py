"""One job's history: its runs, and what each of them left in the tables."""

import datetime
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from typing import Any

import pyarrow as pa

from pu_spark.core.errors import InputError, did_you_mean
from pu_spark.core.journal import log
from pu_spark.data.ids import as_tuples
from pu_spark.data.locations import nearest_existing
from pu_spark.store.delta_store import DeltaStore, View
from pu_spark.store.schemas import AUDIT_METRICS, PROFILE_FORMAT, RESULTS, TABLE_FORMAT, id_fields

# A rerun replaces its date in these, and `prune` drops old dates from all but `metrics`.
NIGHTLY = (*RESULTS, "review_queue", "positive_features", "confidence_histogram", "metrics")
TABLES = (*NIGHTLY, "audits", "verdicts", "models", "runs")

RunKey = tuple[datetime.date, str]  # a run's date and id


@dataclass(frozen=True)
class PastRun:
    """The small columns of a row of `runs`."""

    run_date: datetime.date
    run_id: str
    method: str
    input: str
    model_run_id: str
    finished_at: datetime.datetime
    config: str
    row_counts: dict[str, int]
    table_versions: dict[str, int]
    warnings: list[str]

    @property
    def key(self) -> RunKey:
        return self.run_date, self.run_id

    @property
    def is_pu(self) -> bool:
        return "scores" in self.table_versions


def on_date(date: datetime.date) -> str:
    return f"run_date = DATE '{date.isoformat()}'"


def of_run(date: datetime.date, run_id: str) -> str:
    if not run_id.replace("-", "").isalnum():
        raise InputError(f"'{run_id}' is not the id of a run.")
    return f"{on_date(date)} AND run_id = '{run_id}'"


def id_columns(rows: pa.Table) -> pa.Table:
    """The id columns of a stored table's rows."""
    return rows.select([field.name for field in id_fields(rows.schema)])


class Outputs:
    """Reads a job's tables. `Publication` writes them."""

    def __init__(self, store: DeltaStore) -> None:
        self.store = store
        self.location = store.location
        self.folder = store.folder

    def check_writable(self) -> None:
        if not self.folder:
            return
        folder = nearest_existing(self.folder)
        if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
            raise InputError(f"The output {self.location} cannot be written: {folder} is not a writable folder.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Delta cannot keep two writers apart on a local disk, so they take turns. A killed process lets go."""
        if not self.folder:
            yield
            return
        import fcntl

        os.makedirs(self.folder, exist_ok=True)
        with open(os.path.join(self.folder, ".lock"), "w") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                log.info("Waiting for another process to finish writing %s", self.folder)
                fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def rows(self, view: View, columns: list[str] | None = None) -> list[dict[str, Any]]:
        found = self.store.read(view, columns)
        return [] if found is None else found.to_pylist(maps_as_pydicts="strict")

    def succeeded_runs(self) -> list[PastRun]:
        """The newest date first, and within a date the last run first."""
        if (empty := self.store.read(View("runs"), most=0)) is None:
            return []
        if not {"run_id", "status", "format_version"} <= set(empty.column_names):
            raise InputError(f"pu_spark did not write {self.store.address('runs')}. Choose another `output`.")
        rows = self.rows(View("runs"), ["status", "format_version", *(field.name for field in fields(PastRun))])
        if any(row.pop("format_version") > TABLE_FORMAT for row in rows):
            raise InputError(f"A newer release wrote the tables in {self.location}. Upgrade pu_spark.")
        runs = [PastRun(**row) for row in rows if row.pop("status") == "succeeded"]
        return sorted(runs, key=lambda run: (run.run_date, run.finished_at), reverse=True)

    def last_run(self, date: datetime.date | None = None) -> PastRun:
        """The complete run that stands for a date, or for the newest date."""
        runs = self.succeeded_runs()
        if found := [run for run in runs if date in (None, run.run_date)]:
            return found[0]
        if runs:
            raise InputError(f"{self.location} has no complete run of {date}. The newest is of {runs[0].run_date}.")
        raise InputError(f"{self.location} holds no complete run yet. Start with `pu-spark run`.")

    def profile(self, run: PastRun) -> dict[str, Any]:
        """A run's profile, upgraded to today's format."""
        profile = json.loads(self.rows(View("runs", of_run(*run.key)), ["profile"])[0]["profile"])
        stored_format = profile.get("format", 1)
        if stored_format > PROFILE_FORMAT:
            raise InputError(f"A newer release wrote the run of {run.run_date} in {self.location}. Upgrade pu_spark.")
        if stored_format == 1:
            profile |= {"engine": "spark", "reviewed_rows": 0}
        return profile

    def view(self, table: str, run: PastRun) -> View:
        """A run's rows. If a rerun replaced them and then died, they are read from the version that it recorded."""
        own = of_run(*run.key)
        recorded = run.table_versions.get(table)
        now = self.store.version(table)

        def holds(where: str, version: int | None) -> bool:
            where += f" AND NOT {AUDIT_METRICS}" if table == "metrics" else ""
            return bool(self.store.read(View(table, where, version), ["run_id"], most=1))

        if recorded in (None, now) or holds(own, now):
            # A date's results are all of one run, so a query need not compare the id in each of their rows.
            return View(table, on_date(run.run_date) if table in RESULTS and recorded is not None else own, now)
        # An older date with no rows at all has been pruned.
        was_replaced = holds(on_date(run.run_date), now) or (run == self.last_run() and holds(own, recorded))
        return View(table, own, recorded if was_replaced else now)

    def is_pruned(self, run: PastRun) -> bool:
        results = self.view("scores" if run.is_pu else "label_issues", run)
        return not self.store.read(results, ["run_id"], most=1)

    def id_fields(self, table: str) -> list[pa.Field]:
        empty = self.store.read(View(table), most=0)
        return [] if empty is None else id_fields(empty.schema)

    def verdicts(self) -> pa.Table | None:
        """One row for each id. Two writers at once on a shared store can leave two, and the newer holds."""
        if not (rows := self.store.read(View("verdicts"))):
            return None
        rows = rows.sort_by("recorded_at")
        return rows.take(sorted({ids: position for position, ids in enumerate(as_tuples(id_columns(rows)))}.values()))

    def audit_metrics(self) -> dict[RunKey, list[dict[str, Any]]]:
        """For each answered audit's date and run, newest first."""
        by_run: dict[RunKey, list[dict[str, Any]]] = {}
        for row in self.rows(View("metrics", AUDIT_METRICS)):
            by_run.setdefault((row["run_date"], row["run_id"]), []).append(row)
        return dict(sorted(by_run.items(), reverse=True))

    def model_bytes(self, run_id: str) -> bytes:
        dates = {row["run_id"]: row["run_date"] for row in self.rows(View("models"), ["run_id", "run_date"])}
        if not dates:
            raise InputError(f"{self.location} holds no models yet. Run once without --model.")
        if run_id not in dates:
            known = sorted(dates, reverse=True)
            raise InputError(f"{self.location} holds no model of run '{run_id}'. {did_you_mean(run_id, known)}")
        parts = self.rows(View("models", of_run(dates[run_id], run_id)), ["part", "data"])
        return b"".join(part["data"] or b"" for part in sorted(parts, key=lambda part: part["part"]))
