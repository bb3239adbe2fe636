"""Spark keeps a run's results in Arrow files on one machine, and in its cache elsewhere."""

import datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from pu_spark.core.contracts import Output
from pu_spark.data.roles import TableSettings
from pu_spark.engines.choice import engine_and_table
from pu_spark.job.labeling import label_rows
from pu_spark.store.delta_store import View
from pu_spark.store.schemas import results_schema

pytestmark = pytest.mark.spark

OUTPUTS = [Output("half", "double", ""), Output("kind", "class", "")]
STAMPS = {"run_date": datetime.date(2027, 1, 1), "run_id": "a run"}


def halves(rows):
    x = rows.values[0].to_numpy()
    return {"half": np.where(x == 3, np.nan, x / 2), "kind": np.where(x == 4, -1, rows.given)}


def scored(spark, id_sql, partitions=3):
    """The last partitions are empty."""
    frame = spark.range(0, 12, 1, partitions).where("id < 6")
    frame = frame.selectExpr(f"{id_sql} AS `my id`", "double(id) AS x", "int(10 + id % 2) AS y")
    engine, table = engine_and_table(frame)
    labelled = label_rows(table, TableSettings(id="my id", label="y"), "noise", pytest.fail)
    ids = table.to_arrow()["my id"].to_pylist()
    return engine, table.score(labelled.selection, halves, OUTPUTS, labelled.classes), ids


@pytest.mark.parametrize(
    ("id_sql", "rows", "is_spooled"),
    [
        ("9007199254740993 + id", 6, True),
        ("concat('é', id)", 6, True),
        ("timestamp_seconds(1793511000 + 1800 * id)", 6, False),  # through the hour that New York's clocks repeat
        ("id", 100_000_000, False),  # were there so many, the driver's memory would grow with them
    ],
)
def test_kept_results_are_queried_and_written_as_they_were_scored(spark, tmp_path, id_sql, rows, is_spooled):
    engine, results, ids = scored(spark, id_sql)
    id_field, *fields = [pa.field(field.name, field.type) for field in results.schema.fields]
    schema = results_schema([id_field], [(field.name, field.type, "") for field in fields])
    store = engine.delta_store(str(tmp_path))

    with engine.kept(results, rows, store) as kept:
        assert hasattr(kept, "batches") == is_spooled
        every_column = {"a": "my id", "b": "half", "c": "kind"}
        sums = kept.query("SELECT count(b) AS halves, sum(b) AS total FROM {rows}", every_column)
        assert is_spooled or kept.frame.storageLevel.useDisk  # a query must not drop the cache
        engine.write(kept, schema, STAMPS, str(tmp_path), "scores", "run_date = '2027-01-01'")

    assert sums.to_pylist() == [{"halves": 5, "total": 6.0}]
    written = store.read(View("scores")).sort_by("my id")
    assert written["my id"].to_pylist() == ids
    assert written["half"].to_pylist() == [0, 0.5, 1, None, 2, 2.5]
    assert written["kind"].to_pylist() == [10, 11, 10, 11, None, 11]


def test_spooled_files_go_when_the_block_fails(spark, tmp_path):
    from pyspark import SparkFiles

    engine, results, _ = scored(spark, "id")
    folder = Path(SparkFiles.getRootDirectory())
    files = []

    def fail():
        with engine.kept(results, 6, engine.delta_store(str(tmp_path))):
            files.extend(folder.rglob("*.arrow"))
            raise RuntimeError

    with pytest.raises(RuntimeError):
        fail()
    assert files
    assert not any(file.exists() for file in files)
