import datetime as dt

import numpy as np
import pandas as pd
import pytest
from pu_spark.engines.reading import Reading
from pu_spark.store.text_files import on_spark

import pu_spark as pu
from pu_spark.core.errors import InputError
from pu_spark.store import id_lists, inputs, locations

pytestmark = pytest.mark.spark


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
        return inputs.open_table(spark, str(location), reading=Reading(id=name)).frame

    def scores(table):
        model = pu.fit(table, "naive", id=name, positives=tmp_path / "list.csv", trusted_columns="net amount")
        return sorted(model.score(table).collect())

    copy = opened(path)
    assert copy.inputFiles()[0].endswith(".parquet")
    assert scores(copy) == scores(opened(tmp_path / "table.parquet"))

    monkeypatch.setattr(on_spark, "most_bytes", lambda spark: 10**6)  # as on a cluster
    assert opened(path).collect() == copy.collect()
    monkeypatch.setattr(on_spark, "most_bytes", lambda spark: 1000)
    with pytest.raises(InputError, match="Convert it to Parquet or Delta"):
        opened(path)
    path.unlink()
    assert copy.count() == 200

    (tmp_path / "remote" / "day=1").mkdir(parents=True)
    (tmp_path / "remote" / "day=1" / "b.csv").write_text("id\n07\n")
    (tmp_path / "remote" / "a.csv").write_text("ID,day\n007,2\n")
    monkeypatch.setattr(on_spark, "local_path", lambda location: None)  # as for an object store
    for location, ids in [("remote", {"007", "07"}), ("remote/a.csv", {"007"})]:
        assert {row.id for row in id_lists.for_spark(spark, f"file:{tmp_path}/{location}", ["id"]).collect()} == ids
    assert opened(f"file:{tmp_path}/table.parquet").count() == 200


@pytest.mark.parametrize("is_remote", [False, True])
def test_parquet_that_changes_during_a_run_is_noticed(spark, tmp_path, monkeypatch, is_remote):
    monkeypatch.setattr(locations, "is_connect", lambda spark: is_remote)
    folder = tmp_path / "a table" / "day=1%3A2"
    folder.mkdir(parents=True)
    pd.DataFrame({"id": [1]}).to_parquet(folder / "a.parquet")
    table = inputs.open_table(spark, str(folder.parent))
    pd.DataFrame({"id": [2]}).to_parquet(folder / "b.parquet")
    table.check_unchanged()
    assert table.frame.count() == 1
    (folder / "b.parquet").replace(folder / "a.parquet")
    with pytest.raises(InputError, match=r"changed during the run: 'a\.parquet'"):
        table.check_unchanged()
