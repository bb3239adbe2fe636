"""Every release must open what earlier ones stored. The folders here are never rewritten."""

import datetime
import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest

import pu_spark as pu
from pu_spark.report.facts import Facts
from pu_spark.report.page import render
from pu_spark.store.direct_store import DirectStore
from pu_spark.store.outputs import TABLES, Outputs
from pu_spark.store.query import flat_rows, query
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
    listed = 150 if sample == SAMPLES[0] else 200  # in format 1, a filter's night had no queue
    expected = {
        "scores": 1800,
        "label_issues": 600,
        "review_queue": listed,
        "audits": listed,
        "verdicts": 50,
        "runs": 4,
    }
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


@always_on_both
def test_reasons_without_text_stay_readable_beside_new_ones(engine, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE / "tables-1-models-1", tmp_path / "job"))
    pu.run(JOB | {"engine": engine}, "2027-01-03")
    outputs = Outputs(DirectStore("./tables"))
    statement = "SELECT run_date, reasons FROM review_queue WHERE kind = 'top' ORDER BY run_date, rank"
    rows = query(outputs, statement).read_all().to_pylist()
    old, new = rows[-20]["reasons"][0], rows[-10]["reasons"][0]
    assert old["text"] is None
    flat = [text for _, text in flat_rows(query(outputs, statement))]
    assert flat[-20].startswith(f"{old['column']} is {old['value']}")
    assert flat[-10].startswith(new["text"])
    assert f"{old['column']} is {old['value']}" in render(Facts(outputs, outputs.last_run(datetime.date(2027, 1, 2))))

    outputs.store.compact("review_queue")
    assert query(outputs, statement).read_all().to_pylist() == rows


@pytest.mark.parametrize("id_name", ["id", "account id"], ids=["plain", "with column mapping"])
def test_a_queue_of_format_1_gains_the_text_of_its_reasons(id_name, tmp_path):
    store = DirectStore(str(tmp_path))
    old = {"column": "a", "value": "1", "contribution": 0.5}
    new = old | {"text": "a is 1"}
    for day, reason in enumerate([old, new, new], 1):
        date = datetime.date(2027, 1, day)
        rows = pa.table({id_name: [day], "reasons": [[reason]], "run_date": [date]})
        store.write("review_queue", rows, f"run_date = '{date}'")
    found = query(Outputs(store), "SELECT reasons FROM review_queue ORDER BY run_date").read_all()
    assert found["reasons"].to_pylist() == [[old | {"text": None}], [new], [new]]
