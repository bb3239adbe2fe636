"""Runs in Airflow's environment: python airflow_runs.py REQUESTS_JSON RESULTS_FILE

Each request names a DAG and how its run comes about. The run is carried out by `dag.test()`.
"""

import json
import sys
from pathlib import Path

import pendulum
from airflow.timetables.base import TimeRestriction
from airflow.version import version

IS_AIRFLOW_2 = version.startswith("2.")
if IS_AIRFLOW_2:
    from airflow.models import DagBag
else:
    from airflow.dag_processing.dagbag import DagBag
    from airflow.serialization.encoders import coerce_to_core_timetable


def times(dag, request):
    """The times that Airflow gives a run. Those that an asset triggers have no logical date."""
    if "scheduled_after" in request:
        since = TimeRestriction(pendulum.parse(request["scheduled_after"]), None, catchup=True)
        timetable = dag.timetable if IS_AIRFLOW_2 else coerce_to_core_timetable(dag.timetable)
        due = timetable.next_dagrun_info(last_automated_data_interval=None, restriction=since)
        return {"logical_date": due.logical_date, "run_after": due.run_after}
    return {key: request.get(key) and pendulum.parse(request[key]) for key in ("logical_date", "run_after")}


def carry_out(dag, request):
    for task in dag.tasks:
        task.retry_delay = pendulum.duration()
        task.retries = request.get("retries", task.retries)
    when = times(dag, request)
    if IS_AIRFLOW_2:  # where every run has a logical date
        when = {"execution_date": when["logical_date"] or when["run_after"]}
    run = dag.test(**when, run_conf=request.get("params"), mark_success_pattern=request.get("skip"))
    return {task.task_id: task.state for task in run.get_task_instances()}


if __name__ == "__main__":
    bag = DagBag()
    assert not bag.import_errors, bag.import_errors
    results = [carry_out(bag.dags[request["dag"]], request) for request in json.loads(sys.argv[1])]
    Path(sys.argv[2]).write_text(json.dumps(results))
