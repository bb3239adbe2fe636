"""The shipped DAG in real Airflow, driving a real spark-submit."""

import datetime

import pytest

from tests.deploy.job import ROOT, read
from tests.deploy.processes import run

pytestmark = pytest.mark.deploy


@pytest.mark.parametrize("airflow", ["airflow"], indirect=True, scope="session")
def test_a_night_gives_what_pandas_gives_and_an_old_success_does_not_pass_the_check(airflow, job):
    config = job.config.rename(job.config.with_name("it's {{ 1 + 1 }} $(echo x); y.yaml"))
    night = {"dag": "pu_spark_nightly", "scheduled_after": "2026-06-01T00:00:00Z", "retries": 0}
    # A submit that is marked as successful stands for one that exits 0 although the job failed.
    silent_failure = {**night, "skip": "submit"}
    states, log = airflow.carry_out([night, silent_failure], PU_SPARK_CONFIG=config, PU_SPARK_TIMEZONE="Asia/Shanghai")

    assert states[0] == {"submit": "success", "check_runs_table": "success"}, log[-8000:]
    scores = read(job.output / "scores")
    assert set(scores.run_date) == {datetime.date(2026, 6, 2)}
    job.assert_scores_match_pandas(scores)
    assert states[1] == {"submit": "success", "check_runs_table": "failed"}
    assert f"Its results are from the earlier run {scores.run_id[0]}" in log


def test_the_check_refuses_a_time_without_a_zone(job, environment):
    python = f"{environment['PU_SPARK_VENV']}/bin/python"
    command = [python, ROOT / "jobs/check_run.py", job.config, "--date", "2027-01-01", "--since", "2027-01-01T02:00"]
    assert "needs a time zone" in run(command, 2)
