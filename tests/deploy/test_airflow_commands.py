"""The commands that the DAG gives for each kind of run, in real Airflow with a stand-in for spark-submit."""

import datetime
import json
import sys

import pytest

pytestmark = pytest.mark.deploy

TEXT = "where=note = '{{ 1 + 1 }} $(echo x); \"y\"'"
DAGS = f"""
# Airflow reads only the files that name it.
from pu_spark_dag import Asset, nightly_dag

keys = dict(home="/opt/a {{{{ b }}}}", config="job.yaml")
def of(name, operator={{}}, **more):
    return nightly_dag(name, **keys, operator=dict(spark_binary=STAND_IN, **operator), **more)

east = of("east", timezone="Asia/Shanghai", assets=[Asset("accounts")])
west = of("west", timezone="America/Los_Angeles", cron="30 23 * * *", days_back=1)
on_asset = of("on_asset", timezone="Asia/Shanghai", cron=None, assets=[Asset("accounts")])
text = of("text", changes=[{TEXT!r}], run_options=["--model", "{{{{ latest }}}}"])
cluster = of("cluster", dict(deploy_mode="cluster", archives="/a.tar.gz#environment"))
flaky = of("flaky")
refused = of("refused")
refused_on_yarn = of("refused_on_yarn", dict(deploy_mode="cluster"))
unconnected = of("unconnected", dict(conn_id="absent"))

assert east.max_active_runs == 1 and not east.catchup
assert all(task.max_active_tis_per_dag == 1 for task in east.tasks)
"""
STAND_IN = f"""#!{sys.executable} -S
import json, pathlib, sys, time
calls = pathlib.Path(__file__).with_name("calls")
is_first_flaky = "flaky.submit" in sys.argv and "flaky" not in calls.read_text()
with calls.open("a") as file:
    print(json.dumps([time.time(), *sys.argv[1:]]), file=file)
if "refused_on_yarn.submit" in sys.argv:
    print("diagnostics: User application exited with status 2")
    sys.exit(1)
sys.exit(2 if "refused.submit" in sys.argv else is_first_flaky)
"""
DATES = {
    "scheduled, east of UTC": ({"dag": "east", "scheduled_after": "2026-06-01T00:00Z"}, "2026-06-02"),
    "scheduled, west of UTC, a day back": ({"dag": "west", "scheduled_after": "2026-06-01T12:00Z"}, "2026-05-31"),
    "scheduled, as the clocks change": ({"dag": "west", "scheduled_after": "2026-03-08T12:00Z"}, "2026-03-07"),
    "old logical date": ({"dag": "east", "logical_date": "2025-12-31T18:00Z", "run_after": "2026-06-05"}, "2026-01-01"),
    "manual, with no date": ({"dag": "east", "run_after": "2026-06-05T15:59Z"}, "2026-06-05"),
    "manual, with a date": ({"dag": "west", "params": {"date": "2026-02-03"}}, "2026-02-03"),
    "asset-triggered": ({"dag": "on_asset", "run_after": "2026-06-05T16:01Z"}, "2026-06-06"),
}
OTHERS = ["text", "cluster", "flaky", "refused", "refused_on_yarn", "unconnected"]


def after(option, call):
    return call[call.index(option) + 1]


@pytest.fixture(scope="module")
def outcome(airflow, tmp_path_factory):
    """The calls of spark-submit, each after its time, and the tasks' states by DAG."""
    stand_in = tmp_path_factory.mktemp("spark") / "spark-submit"
    stand_in.write_text(STAND_IN)
    stand_in.chmod(0o755)
    (airflow.dags / "variants.py").write_text(f"STAND_IN = {str(stand_in)!r}{DAGS}")
    requests = [request for request, _ in DATES.values()] + [{"dag": dag} for dag in OTHERS]
    states, _ = airflow.carry_out(requests)
    calls = [json.loads(line) for line in stand_in.with_name("calls").read_text().splitlines()]
    return calls, dict(zip(OTHERS, states[len(DATES) :], strict=True))


def calls_of(dag, outcome):
    return [call for call in outcome[0] if after("--name", call).startswith(f"{dag}.")]


@pytest.mark.parametrize("kind", DATES)
def test_both_tasks_get_the_local_date(outcome, kind):
    submit, check = outcome[0][2 * list(DATES).index(kind) :][:2]
    assert after("--date", submit) == after("--date", check) == DATES[kind][1]


def test_text_stays_text(outcome):
    submit, check = calls_of("text", outcome)
    for call, file in ((submit, "pu_bagging"), (check, "check_run")):
        assert after(f"/opt/a {{{{ b }}}}/jobs/{file}.py", call) == "/opt/a {{ b }}/job.yaml"
        assert after("--properties-file", call) == "/opt/a {{ b }}/conf/spark.conf"
        assert f"--set={TEXT}" in call
    assert after("--model", submit) == "{{ latest }}"


def test_cluster_mode_ships_the_config_and_checks_in_client_mode(outcome):
    submit, check = calls_of("cluster", outcome)
    assert (after("--deploy-mode", submit), after("--deploy-mode", check)) == ("cluster", "client")
    assert after("--files", submit) == "/opt/a {{ b }}/job.yaml"
    assert "job.yaml" in submit
    assert after("--conf", submit) == "spark.pyspark.driver.python=./environment/bin/python"
    assert "/opt/a {{ b }}/job.yaml" in check
    assert "--conf" not in check


def test_a_failed_submit_is_retried_and_the_check_counts_from_the_retry(outcome):
    failed, retried, check = calls_of("flaky", outcome)
    assert outcome[1]["flaky"] == {"submit": "success", "check_runs_table": "success"}
    assert failed[0] < datetime.datetime.fromisoformat(after("--since", check)).timestamp() < retried[0]


@pytest.mark.parametrize("dag", ["refused", "refused_on_yarn"])
def test_a_refusal_is_not_retried(outcome, dag):
    assert outcome[1][dag]["submit"] == "failed"
    assert len(calls_of(dag, outcome)) == 1


def test_a_missing_connection_fails_and_submits_nothing(outcome):
    assert outcome[1]["unconnected"] == {"submit": "failed", "check_runs_table": "upstream_failed"}
    assert calls_of("unconnected", outcome) == []
