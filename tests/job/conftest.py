from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import pu_spark as pu
from tests.stored import read
from tests.tables import blobs
from tests.test_cli import exit_code

FRAME, TRUTH = blobs(3000, labelled=0.3)
FIRST, SECOND, THIRD = pd.date_range("2027-01-01", periods=3).date


class Job:
    """A job in the working directory, whose tables are read back with the independent `deltalake` package."""

    def __init__(self, engine):
        self.keys = {"input": "in.parquet", "id": "id", "label": "s", "output": "./out", "method": {"trees": 20}}
        self.keys["engine"] = engine

    def run(self, frame=None, date=FIRST, *, model=None, replace=False, force=False, **keys):
        if frame is not None:
            frame.to_parquet("in.parquet")
        Path("job.yaml").write_text(yaml.safe_dump(self.keys | keys))
        return pu.run(self.keys | keys, date, model=model, replace=replace, force=force)

    def rows(self, table, date=None):
        rows = read(f"out/{table}")
        return rows if date is None else rows[rows.run_date == date].reset_index(drop=True)

    def answer(self, ids, verdicts=None, column="id"):
        """By default, with the truth."""
        verdicts = np.where(TRUTH[np.asarray(ids, int)], "positive", "negative") if verdicts is None else verdicts
        pd.DataFrame({column: np.asarray(ids), "verdict": verdicts}).to_csv("verdicts.csv", index=False)
        assert exit_code("verdicts", "job.yaml", "verdicts.csv") == 0

    def assert_scores_of(self, frame, date=FIRST, **keys):
        """The night's scores are those that the Python API gives the frame."""
        expected = pu.fit(frame, self.keys["method"], **{"id": "id", "label": "s"} | keys).score(frame)
        found = self.rows("scores", date).astype({"id": str}).set_index("id").score
        assert len(found) == len(frame)
        assert found[expected.id.astype(str)].tolist() == pytest.approx(expected.score.tolist(), abs=1e-9)


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def job(engine, here):
    return Job(engine)


@pytest.fixture
def spark_job(spark, here):
    return Job("spark")
