"""Builds the Airflow DAG of one nightly job. Airflow's environment cannot hold pu_spark, so this never imports it."""

import datetime
import inspect
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import Any
from zoneinfo import ZoneInfo

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.version import version

_AIRFLOW = tuple(map(int, version.split(".")[:2]))
if _AIRFLOW >= (3, 0):
    from airflow.sdk import DAG, Asset, Param, literal
else:
    from airflow.datasets import Dataset as Asset
    from airflow.models.dag import DAG
    from airflow.models.param import Param
    from airflow.utils.template import literal
if _AIRFLOW >= (3, 2):
    from airflow.sdk import AssetOrTimeSchedule, CronTriggerTimetable
    from airflow.sdk.exceptions import AirflowFailException
else:
    from airflow.exceptions import AirflowFailException
    from airflow.timetables.trigger import CronTriggerTimetable

    if _AIRFLOW >= (3, 0):
        from airflow.timetables.assets import AssetOrTimeSchedule
    else:
        from airflow.timetables.datasets import DatasetOrTimeSchedule as AssetOrTimeSchedule

_DATE = "{{ params.date or run_date(dag_run) }}"
# A submit that someone marked as successful has returned no time.
_SINCE = "{{ ti.xcom_pull(task_ids='submit') or dag_run.start_date.isoformat() }}"
_REFUSED = 2  # pu_spark's exit code for a bad config or input
# In cluster mode, spark-submit only prints the driver's exit code. These are YARN's and Kubernetes' words.
_REFUSED_ON_CLUSTER = re.compile(rf"(User application exited with status|\bexit code:) {_REFUSED}\b")


class TimedSubmit(SparkSubmitOperator):
    """Returns the time at which it began. A job that was refused fails for good, as a retry would be refused too."""

    is_refused = False

    def execute(self, context: Any) -> Any:
        self._hook = hook = self._get_hook()
        hook.get_connection(self._conn_id)  # given an unknown connection, the hook would submit to YARN
        read_log = hook._process_spark_submit_log
        hook._process_spark_submit_log = lambda lines: read_log(self._watched(lines))
        began = datetime.datetime.now(datetime.timezone.utc)
        try:
            super().execute(context)
        except Exception as error:
            if self.is_refused or (hook._submit_sp and hook._submit_sp.returncode == _REFUSED):
                raise AirflowFailException("pu_spark refused the job. The driver's log says why.") from error
            raise
        return began.isoformat()

    def _watched(self, lines: Iterable[str]) -> Iterator[str]:
        for line in lines:
            if self._deploy_mode == "cluster" and _REFUSED_ON_CLUSTER.search(line):
                self.is_refused = True
            yield line


def _schedule(cron: str | None, timezone: str, assets: Sequence[Asset]) -> Any:
    nights = CronTriggerTimetable(cron, timezone=timezone) if cron else None
    if nights and assets:
        return AssetOrTimeSchedule(timetable=nights, **{"assets" if _AIRFLOW >= (3, 0) else "datasets": assets})
    return nights or assets or None


def nightly_dag(
    dag_id: str,
    *,
    home: str,
    config: str,
    job: str = "jobs/pu_bagging.py",
    properties: str = "conf/spark.conf",
    timezone: str = "UTC",
    cron: str | None = "0 2 * * *",
    assets: Sequence[Asset] = (),
    days_back: int = 0,
    changes: Sequence[str] = (),
    run_options: Sequence[str] = (),
    operator: Mapping[str, Any] | None = None,
    check_operator: Mapping[str, Any] | None = None,
) -> DAG:
    """`config`, `job` and `properties` count from `home`, a clone of pu_spark, unless they are absolute.

    `operator` holds arguments of SparkSubmitOperator for both tasks, and `check_operator` changes them for the check.
    """
    zone, root = ZoneInfo(timezone), PurePosixPath(home)

    def run_date(dag_run: Any) -> str:
        """Airflow's `ds` is a UTC date, and is undefined where a run has no logical date."""
        moment = dag_run.logical_date or dag_run.run_after
        return (moment.astimezone(zone).date() - datetime.timedelta(days=days_back)).isoformat()

    def task(task_id: str, file: str, arguments: list[Any], options: dict[str, Any]) -> TimedSubmit:
        path = root / config
        if options["deploy_mode"] == "cluster":
            files = [str(path), *filter(None, [options.get("files")])]
            options, path = options | {"files": literal(",".join(files))}, PurePosixPath(path.name)
            driver_python = {"spark.pyspark.driver.python": "./environment/bin/python"}
            options["conf"] = (driver_python if options.get("archives") else {}) | options.get("conf", {})
        settings = [literal(f"--set={change}") for change in changes]
        return TimedSubmit(
            task_id=task_id,
            application=literal(str(root / file)),
            application_args=[literal(str(path)), "--date", _DATE, *settings, *arguments],
            **{"name": f"{dag_id}.{task_id}"} | options,
        )

    shared = {
        "conn_id": "pu_spark",
        "spark_binary": str(root / "deploy/spark-submit"),
        "properties_file": literal(str(root / properties)),
        "deploy_mode": "client",
        "retries": 2,
        "retry_delay": datetime.timedelta(minutes=10),
        "execution_timeout": datetime.timedelta(hours=6),
        # A backfill has its own limit on active runs, and ignores the DAG's.
        "max_active_tis_per_dag": 1,
        **(operator or {}),
    }
    if "durable" in inspect.signature(SparkSubmitOperator.__init__).parameters:
        # A rerun is harmless, and reattaching to a YARN job needs the resource manager's address.
        shared.setdefault("durable", False)
    with DAG(
        dag_id,
        schedule=_schedule(cron, timezone, assets),
        start_date=datetime.datetime(
            2000, 1, 1, tzinfo=datetime.timezone.utc
        ),  # Airflow 2 schedules nothing without one
        catchup=False,
        max_active_runs=1,
        params={"date": Param(None, type=["null", "string"], format="date", description="Overrides the run's date.")},
        user_defined_macros={"run_date": run_date},
        tags=["pu_spark"],
    ) as dag:
        submit = task("submit", job, [literal(option) for option in run_options], shared)
        # Only in client mode is the exit code of spark-submit sure to be the check's own.
        checking = {**shared, "deploy_mode": "client", **(check_operator or {})}
        submit >> task("check_runs_table", "jobs/check_run.py", ["--since", _SINCE], checking)
    return dag
