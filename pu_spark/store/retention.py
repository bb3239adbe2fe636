"""Drops old dates and compacts small files."""

import datetime

from pu_spark.core.errors import InputError
from pu_spark.store.outputs import NIGHTLY, TABLES, Outputs
from pu_spark.store.ownership import check_no_stray_files, check_own_tables


def prune(outputs: Outputs, keep_days: int) -> datetime.date:
    """Keep this many dates up to the newest complete one or today, and give the first that is kept.

    The small tables that tell the job's history stay whole, and so do the models that a kept date was scored with.
    """
    store = outputs.store
    outputs.last_run()
    with outputs.locked():
        runs = outputs.succeeded_runs()
        check_own_tables(outputs, runs)
        check_no_stray_files(outputs)
        newest = runs[0]
        first = min(newest.run_date, datetime.date.today()) - datetime.timedelta(keep_days - 1)
        if any(outputs.view(table, newest).version != store.version(table) for table in newest.table_versions):
            raise InputError(
                f"A rerun of {newest.run_date} has not finished, and its last complete results are in files that "
                "pruning could remove. Run that date again first."
            )
        old = f"run_date < DATE '{first.isoformat()}'"
        in_use = {run.model_run_id for run in runs if run.run_date >= first}
        spared = "".join(
            f" AND run_date <> DATE '{run.run_date}'" for run in runs if run.run_id in in_use and run.run_date < first
        )
        conditions = {table: old for table in NIGHTLY if table != "metrics"} | {"models": old + spared}
        for table in TABLES:
            if store.version(table) is not None:
                if table in conditions:
                    store.delete(table, conditions[table])
                store.compact(table)
    return first
