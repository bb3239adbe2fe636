"""A job with one good night and some verdicts, and what must still hold of it after any fault."""

import datetime
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import yaml

import pu_spark as pu
from pu_spark.store.direct_store import DirectStore
from pu_spark.store.outputs import Outputs
from pu_spark.store.query import query
from tests.conftest import QUICK_JVM
from tests.stored import read
from tests.tables import blobs
from tests.test_cli import exit_code

FRAME = blobs(2000)[0]
NIGHT = datetime.date(2027, 1, 10)
KEYS = {"id": "id", "label": "s", "method": {"trees": 20}}


class Job:
    def __init__(self, table, folder, engine, undisturbed=None):
        self.undisturbed = undisturbed  # the scores of a run that follows the verdicts, and meets no fault
        self.table, self.out, self.config = table, folder / "out", folder / "job.yaml"
        self.keys = KEYS | {"input": str(table), "output": str(self.out), "engine": engine}
        self.config.write_text(yaml.safe_dump(self.keys | {"spark": QUICK_JVM}))

    def run(self, date=NIGHT, **options):
        return pu.run(self.keys, date, **options)

    def start(self, date=NIGHT, *arguments, fault=None):
        """In a process group of its own, with its own JVM if it needs one."""
        faulty = [sys.executable, Path(__file__).with_name("faulty_run.py"), fault]
        command = faulty if fault else [Path(sys.executable).with_name("pu-spark"), "run"]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PYSPARK_GATEWAY")}
        return subprocess.Popen(
            [*command, self.config, "--date", str(date), *arguments], env=environment, start_new_session=True
        )

    def latest(self, table):
        return query(Outputs(DirectStore(str(self.out))), f"SELECT * FROM latest_{table}").read_pandas()

    def statuses(self):
        return read(self.out / "runs").sort_values("finished_at").status.tolist()

    def assert_whole(self, date=NIGHT):
        (run,) = self.latest("runs").itertuples()
        assert (run.status, run.run_date) == ("succeeded", date)
        for table, rows in {"scores": len(FRAME), "review_queue": 400}.items():
            stored = read(self.out / table)
            assert not stored.duplicated(["id", "run_date"]).any()
            assert set(stored.groupby("run_date").size()) == {rows}
            assert self.latest(table).run_id.tolist() == [run.run_id] * rows
        metrics = self.latest("metrics")
        assert metrics.metric.is_unique
        assert set(metrics.run_id) == {run.run_id}
        assert "auc" in set(metrics.metric)
        assert run.model_run_id in set(read(self.out / "models").run_id)

    def assert_same_scores(self, has_verdicts=True):
        expected = self.undisturbed if has_verdicts else pu.fit(FRAME, **KEYS).score(FRAME).score.tolist()
        scores = self.latest("scores").sort_values("id")
        assert scores.score.tolist() == pytest.approx(expected, abs=1e-9)

    def assert_recovers(self, date=NIGHT):
        self.assert_whole(date)
        self.table.unlink()
        FRAME.to_parquet(self.table)
        rerun = self.run(date)
        self.assert_whole(date)
        self.assert_same_scores()
        assert self.latest("runs").run_id[0] == rerun.run_id
        assert len(read(self.out / "verdicts")) == 30
        assert "hidden_positives" in set(read(self.out / "metrics").metric)


@pytest.fixture(scope="session")
def good_night(tmp_path_factory):
    folder = tmp_path_factory.mktemp("night")
    job = Job(folder / "in.parquet", folder, "local")
    FRAME.to_parquet(job.table)
    job.run()
    audit = job.latest("review_queue").query("kind == 'audit'")[:30]
    pd.DataFrame({"id": audit.id, "verdict": "negative"}).to_csv(folder / "verdicts.csv", index=False)
    assert exit_code("verdicts", job.config, folder / "verdicts.csv") == 0
    copy = Job(job.table, shutil.copytree(folder, tmp_path_factory.mktemp("rerun") / "job"), "local")
    copy.run()
    job.undisturbed = copy.latest("scores").sort_values("id").score.tolist()
    return job


@pytest.fixture
def job(good_night, engine, tmp_path):
    FRAME.to_parquet(good_night.table)
    shutil.copytree(good_night.out, tmp_path / "out")
    return Job(good_night.table, tmp_path, engine, good_night.undisturbed)
