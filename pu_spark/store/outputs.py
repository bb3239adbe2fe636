"""One job's history: its runs, and what each of them left in the tables."""

import datetime
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, Self

import pyarrow as pa

from pu_spark.core.errors import InputError, did_you_mean
from pu_spark.store import locations
from pu_spark.store.direct_tables import SCHEMES, DirectTables
from pu_spark.store.schemas import AUDIT_METRICS, RESULTS, RUN_COLUMNS, SCHEMAS, TABLE_FORMAT, id_fields
from pu_spark.store.tables import Tables, View

# A rerun replaces its date in these, and `prune` drops old dates from all but `metrics`.
NIGHTLY = (*RESULTS, "review_queue", "positive_features", "confidence_histogram", "metrics")
TABLES = (*NIGHTLY, "audits", "verdicts", "models", "runs")


class PastRun(SimpleNamespace):
    """A row of `runs`, without its config and profile, and with `is_newest`."""


def on_date(date: datetime.date) -> str:
    return f"run_date = DATE '{date.isoformat()}'"


def of_run(date: datetime.date, run_id: str) -> str:
    if not run_id.replace("-", "").isalnum():
        raise InputError(f"'{run_id}' is not the id of a run.")
    return f"{on_date(date)} AND run_id = '{run_id}'"


def id_tuples(rows: pa.Table) -> list[tuple]:
    """The ids of a stored table's rows."""
    return list(zip(*(rows[field.name].to_pylist() for field in id_fields(rows.schema)), strict=True))


class Outputs:
    """Small tables on a local disk are read and written without Spark."""

    def __init__(self, spark: Any, location: str, spark_settings: Mapping[str, str] | None = None) -> None:
        self.tables: Tables = DirectTables(location, spark_settings)
        self.folder = locations.local_path(location)
        if spark is not None:
            from pu_spark.store.spark_tables import SparkTables

            self.spark_tables = SparkTables(spark, location)
            if self.spark_tables.in_catalog or locations.is_connect(spark) or not self.folder:
                self.tables, self.folder = self.spark_tables, None
        self.location = self.tables.location

    @classmethod
    @contextmanager
    def opened(cls, location: str, spark_settings: Mapping[str, str], to_write: bool = False) -> Iterator[Self]:
        """With Spark only where that is needed: for a catalog, or to write where Spark writes beside us."""
        is_readable = location.startswith(SCHEMES) and not to_write
        if is_readable or (locations.local_path(location) and not locations.could_be_catalog_name(location)):
            yield cls(None, location, spark_settings)
            return
        from pu_spark.engines.session import session

        with session(spark_settings) as spark:
            yield cls(spark, location)

    def check_writable(self) -> None:
        if not (folder := self.folder):
            return
        while not os.path.exists(folder):
            folder = os.path.dirname(folder)
        if not (os.path.isdir(folder) and os.access(folder, os.W_OK)):
            raise InputError(f"The output {self.location} cannot be written: {folder} is not a writable folder.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Delta cannot keep two writers apart on a local disk, so they take turns. A killed process lets go."""
        if not self.folder:
            yield
            return
        import fcntl
        import logging

        os.makedirs(self.folder, exist_ok=True)
        with open(os.path.join(self.folder, ".lock"), "a") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                logging.getLogger("pu_spark").info("Waiting for another process to finish writing %s", self.folder)
                fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def rows(self, view: View, columns: list[str] | None = None) -> list[dict[str, Any]]:
        found = self.tables.read(view, columns)
        return [] if found is None else found.to_pylist(maps_as_pydicts="strict")

    def succeeded_runs(self) -> list[PastRun]:
        """The newest date first, and within a date the last run first."""
        if (empty := self.tables.read(View("runs"), most=0)) is None:
            return []
        if not {"run_id", "status", "format_version"} <= set(empty.column_names):
            raise InputError(f"pu_spark did not write {self.tables.address('runs')}. Choose another `output`.")
        columns = [name for name in empty.column_names if name not in ("config", "profile")]
        runs = [PastRun(**row) for row in self.rows(View("runs"), columns)]
        if any(run.format_version > TABLE_FORMAT for run in runs):
            raise InputError(f"A newer release wrote the tables in {self.location}. Upgrade pu_spark.")
        succeeded = [run for run in runs if run.status == "succeeded"]
        succeeded.sort(key=lambda run: (run.run_date, run.finished_at), reverse=True)
        for position, run in enumerate(succeeded):
            run.is_newest = position == 0
        return succeeded

    def last_run(self, date: datetime.date | None = None) -> PastRun:
        """The complete run that stands for a date, or for the newest date."""
        runs = self.succeeded_runs()
        if found := [run for run in runs if date in (None, run.run_date)]:
            return found[0]
        if runs:
            raise InputError(f"{self.location} has no complete run of {date}. The newest is of {runs[0].run_date}.")
        raise InputError(f"{self.location} holds no complete run yet. Start with `pu-spark run`.")

    def profile(self, run: PastRun) -> dict[str, Any]:
        return json.loads(self.rows(View("runs", of_run(run.run_date, run.run_id)), ["profile"])[0]["profile"])

    def view(self, table: str, run: PastRun) -> View:
        """A run's rows. If a rerun replaced them and then died, they are read from the version that it recorded."""
        own, recorded = of_run(run.run_date, run.run_id), run.table_versions.get(table)
        now = self.tables.version(table)

        def holds(where: str, version: int | None) -> bool:
            where += f" AND NOT {AUDIT_METRICS}" * (table == "metrics")
            return bool(self.tables.read(View(table, where, version), ["run_id"], most=1))

        if recorded in (None, now) or holds(own, now):
            # A date's results are all of one run, so a query need not compare the id in each of their rows.
            return View(table, on_date(run.run_date) if table in RESULTS and recorded is not None else own, now)
        # An older date with no rows at all has been pruned.
        was_replaced = holds(on_date(run.run_date), now) or (run.is_newest and holds(own, recorded))
        return View(table, own, recorded if was_replaced else now)

    def id_fields(self, table: str) -> list[pa.Field]:
        empty = self.tables.read(View(table), most=0)
        return [] if empty is None else id_fields(empty.schema)

    def verdicts(self) -> pa.Table | None:
        """One row for each id. Two writers at once on a shared store can leave two, and the newer holds."""
        if not (rows := self.tables.read(View("verdicts"))):
            return None
        rows = rows.sort_by("recorded_at")
        return rows.take(sorted({ids: position for position, ids in enumerate(id_tuples(rows))}.values()))

    def audit_metrics(self) -> dict[tuple[datetime.date, str], list[dict[str, Any]]]:
        """For each answered audit's date and run, newest first."""
        by_run: dict[tuple[datetime.date, str], list[dict[str, Any]]] = {}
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


def reserved_names() -> list[str]:
    """Columns that stand beside the id in some table."""
    return [name for table in ("review_queue", "audits", "verdicts") for name, _, _ in SCHEMAS[table] + RUN_COLUMNS]
