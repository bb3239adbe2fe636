"""Files that reach Spark through the driver, through Hadoop, or as they do over Spark Connect."""

import datetime as dt

import numpy as np
import pandas as pd
import pytest

import pu_spark as pu
from pu_spark.core.errors import InputError
from pu_spark.data import locations
from pu_spark.data.text import TextColumns, TextOptions
from pu_spark.engines.spark import file_systems, text_files
from pu_spark.engines.spark.engine import SparkEngine

pytestmark = pytest.mark.spark


def open_input(spark, location, *ids):
    return SparkEngine(spark).open(str(location), TextOptions(), TextColumns(ids), print)


@pytest.fixture(params=["local", "hadoop", "connect"])
def reached(request, monkeypatch):
    """Makes a `file:` URI stand for one of an object store."""
    if request.param != "local":
        monkeypatch.setattr(locations, "local_path", lambda location: None)
        monkeypatch.setattr(file_systems, "is_connect", lambda spark: request.param == "connect")


def test_a_spreadsheets_csv_scores_as_parquet_does(spark, tmp_path, monkeypatch):
    draw, rows = np.random.default_rng(0), range(200)
    frame = pd.DataFrame(
        {
            "编号.`id`": ["0" * (row % 2) + str(row // 2) for row in rows],
            "net amount": np.where(draw.random(200) < 0.1, np.nan, draw.normal(size=200)),
            "colour": draw.choice(np.array(["red", 'a;"b"\nc', None]), 200),
            "ok": draw.random(200) < 0.5,
            "day": [dt.date(2024, 1, 1) + dt.timedelta(row) for row in rows],
            "at": pd.date_range("2024-03-10", periods=200, freq="30min", unit="us"),  # across a change of the clocks
            "nothing": None,
        }
    )
    name, path = frame.columns[0], tmp_path / "text [1]" / "table.csv"
    path.parent.mkdir()
    frame.to_parquet(tmp_path / "table.parquet")
    text = frame.to_csv(sep=";", decimal=",", na_rep="NA", index=False, lineterminator="\r\n")
    path.write_bytes(f"\ufeffAccounts\r\n\r\n{text}".encode())
    frame[frame["net amount"] > 0.5][[name]].to_csv(tmp_path / "list.csv", index=False, header=False)

    def opened(location):
        return open_input(spark, location, name).table.frame

    def scores(table):
        model = pu.fit(table, "naive", id=name, positives=tmp_path / "list.csv", trusted_columns="net amount")
        return sorted(model.score(table).collect())

    copy = opened(path)
    assert copy.inputFiles()[0].endswith(".parquet")
    assert scores(copy) == scores(opened(tmp_path / "table.parquet"))

    monkeypatch.setattr(text_files, "shares_disk", lambda spark: False)  # as on a cluster
    assert opened(path).collect() == copy.collect()
    monkeypatch.setattr(text_files, "MOST_BYTES_THROUGH_DRIVER", 1000)
    with pytest.raises(InputError, match="Convert it to Parquet or Delta"):
        opened(path)
    path.unlink()
    assert copy.count() == 200


def test_text_at_a_uri(spark, tmp_path, reached):
    (tmp_path / "a [1]" / "day=01").mkdir(parents=True)
    (tmp_path / "a [1]" / "day=01" / "b.csv").write_text("id,x\n07,1\n")
    (tmp_path / "a [1]" / "a.csv").write_text("id,x,day\n007,2,02\n")
    rows = open_input(spark, f"file:{tmp_path}/a [1]", "id").table.frame.collect()
    assert sorted(map(tuple, rows)) == [("007", 2, "02"), ("07", 1, "01")]


def test_parquet_at_a_uri_keeps_its_times_and_a_change_is_noticed(spark, tmp_path, reached):
    folder, moment = tmp_path / "a [table] %41" / "day=1%3A2", dt.datetime(2026, 3, 8, 2, 30)
    folder.mkdir(parents=True)
    pd.DataFrame({"id": [1], "at": [moment]}).to_parquet(folder / "a.parquet")
    pd.DataFrame({"id": [2], "at": [moment]}).astype({"at": "datetime64[ms]"}).to_parquet(folder.parent / "c.parquet")
    opened = open_input(spark, f"file:{folder.parent}")
    pd.DataFrame({"id": [3]}).to_parquet(folder / "b.parquet")
    opened.check_unchanged()
    expected = [{"id": 1, "at": moment, "day": "1:2"}, {"id": 2, "at": moment, "day": None}]
    assert opened.table.to_arrow().sort_by("id").to_pylist() == expected
    (folder / "b.parquet").replace(folder / "a.parquet")
    with pytest.raises(InputError, match=r"changed during the run: 'a\.parquet'"):
        opened.check_unchanged()
