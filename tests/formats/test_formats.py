"""Every release must open what earlier ones stored. The folders here are never rewritten."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import pu_spark as pu
from pu_spark.store.direct_store import DirectStore
from pu_spark.store.outputs import TABLES, Outputs
from pu_spark.store.query import query
from pu_spark.store.schemas import TABLE_FORMAT
from tests.conftest import always_on_both
from tests.formats.write_sample import JOB
from tests.stored import read

HERE = Path(__file__).parent
SAMPLES = sorted(HERE.glob("tables-*"))


def test_there_is_a_sample_of_todays_formats():
    assert str(TABLE_FORMAT) in [sample.name.split("-")[1] for sample in SAMPLES]


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_stored_tables_open_whole(sample):
    outputs = Outputs(DirectStore(str(sample / "tables")))
    rows = {table: len(query(outputs, f"FROM {table}").read_all()) for table in TABLES}
    expected = {"scores": 1800, "label_issues": 600, "review_queue": 150, "audits": 150, "verdicts": 50, "runs": 4}
    assert rows.items() > expected.items()
    assert min(rows.values()) > 0


@always_on_both
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_a_new_night_follows_the_stored_ones_with_their_model(engine, sample, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(sample, tmp_path / "job"))
    metrics = pu.run(JOB | {"engine": engine}, "2027-01-03", model="latest").metrics.set_index("metric").value
    nights = read("tables/scores").pivot(index="account_id", columns="run_date", values="score")
    assert nights.iloc[:, -1].tolist() == pytest.approx(nights.iloc[:, -2].tolist())
    assert metrics["turnover"] == metrics["score_drift"] == 0

    fitted = pu.run(JOB | {"engine": engine}, "2027-01-04")
    found = (read("tables/verdicts").verdict == "positive").sum()
    assert fitted.row_counts["labeled"] == pd.read_parquet("accounts.parquet").confirmed_fraud.sum() + found
    assert read("tables/scores").groupby("run_date").size().tolist() == [600] * 5
