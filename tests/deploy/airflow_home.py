"""An Airflow on SQLite in a folder, with the shipped DAG files."""

import json
import os
import shutil

from tests.deploy.job import ROOT
from tests.deploy.processes import run


class Airflow:
    def __init__(self, name, folder, environment):
        self.bin = ROOT / ".tools" / name / "bin"
        assert self.bin.exists(), "Airflow is not installed. Run `make deploy-setup`."
        self.folder, self.dags = folder, folder / "dags"
        shutil.copytree(ROOT / "deploy/airflow", self.dags)
        self.environment = environment | {
            "AIRFLOW_HOME": str(folder),
            "AIRFLOW__CORE__LOAD_EXAMPLES": "false",
            "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "300",
            "AIRFLOW__METRICS__OTEL_ON": "false",
            "AIRFLOW__METRICS__STATSD_ON": "false",
            "AIRFLOW__TRACES__OTEL_ON": "false",
            "SCARF_ANALYTICS": "false",
            "AIRFLOW_CONN_PU_SPARK": json.dumps({"conn_type": "spark", "host": "local[2]"}),
            "PU_SPARK_HOME": str(ROOT),
            "PYTHONPATH": os.pathsep.join([str(self.dags), *filter(None, [environment.get("PYTHONPATH")])]),
        }
        run([self.bin / "airflow", "db", "migrate"], env=self.environment, cwd=folder)

    def carry_out(self, requests, **variables):
        """The tasks' final states for each request, and the log."""
        results = self.folder / "results.json"
        command = [self.bin / "python", ROOT / "tests/deploy/airflow_runs.py", json.dumps(requests), results]
        log = run(
            command, env=self.environment | {key: str(value) for key, value in variables.items()}, cwd=self.folder
        )
        return json.loads(results.read_text()), log
