"""Outputs with no JVM, where the disk or the table is not what deltalake expects."""

import datetime
import errno
import json
import os
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from deltalake import write_deltalake

import pu_spark as pu
from pu_spark.data.config import load_config
from pu_spark.engines import choice
from pu_spark.job.night import choose_engine
from pu_spark.store import direct_store
from pu_spark.store.delta_store import View
from tests.job.conftest import FRAME, SECOND, Job
from tests.test_cli import exit_code


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(choice, "_has_session", lambda: False)


def require(table, feature, of_readers):
    """Commit a protocol that asks for a feature, as a platform's own writer would."""
    protocol = {"minReaderVersion": 1, "minWriterVersion": 7, "writerFeatures": [feature]}
    protocol |= {"minReaderVersion": 3, "readerFeatures": [feature]} if of_readers else {}
    Path(table, "_delta_log", f"{1:020}.json").write_text(json.dumps({"protocol": protocol}))


@pytest.mark.parametrize(
    ("table", "feature", "of_readers", "engine"),
    [
        ("out/runs", "deletionVectors", True, "local"),
        ("out/runs", "rowTracking", False, "spark"),
        ("out/scores", "typeWidening", True, "spark"),
        ("out/scores", "notInventedYet", True, "spark"),
        ("in.delta", "rowTracking", False, "local"),
        ("in.delta", "typeWidening", True, "spark"),
    ],
)
def test_a_table_that_deltalake_cannot_handle_goes_to_spark_before_any_work(table, feature, of_readers, engine):
    for path in {"in.delta", table}:
        write_deltalake(path, FRAME)
    require(table, feature, of_readers)
    assert choose_engine(load_config(Job("auto").keys | {"input": "in.delta"})) == engine
    if engine == "spark":
        with pytest.raises(pu.InputError, match="This takes Spark"):
            Job("local").run(input="in.delta")


def test_a_query_reads_a_table_with_deletion_vectors():
    Job("local").run(FRAME)
    require("out/scores", "deletionVectors", of_readers=True)
    assert exit_code("query", "job.yaml", "SELECT id FROM latest_scores", "--out", "found.csv") == 0
    assert sorted(pd.read_csv("found.csv").id) == FRAME.id.tolist()


def test_a_mount_without_hard_links(monkeypatch, tmp_path):
    def refuse(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    def write_elsewhere(uri, *arguments, **options):
        assert not uri.startswith(tmp_path.as_uri()), "deltalake would commit by a hard link here"
        write_deltalake(uri, *arguments, **options)

    monkeypatch.setattr(os, "link", refuse)
    monkeypatch.setattr(direct_store, "write_deltalake", write_elsewhere)
    job = Job("local")
    job.run(FRAME)
    job.run(date=SECOND)
    assert exit_code("prune", "job.yaml", "--keep-days", "1") == 0
    job.assert_scores_of(FRAME, SECOND)
    assert set(job.rows("scores").run_date) == {SECOND}


@pytest.mark.parametrize("name", ["risk.fraud", "risk-prod.fraud", "`a b`"])
def test_the_local_engine_makes_no_folder_of_a_catalog_name(name):
    with pytest.raises(pu.InputError, match="is a catalog name"):
        Job("local").run(FRAME, output=name)
    assert not os.path.exists(name)


def test_a_bare_path_that_is_not_here_is_looked_for_on_a_configured_hadoop(monkeypatch):
    Path("core-site.xml").write_text("<name>fs.defaultFS</name>")
    monkeypatch.setenv("HADOOP_CONF_DIR", os.getcwd())
    config = load_config(Job("auto").keys)
    assert choose_engine(config) == "spark"
    FRAME.to_parquet("in.parquet")
    assert choose_engine(config) == "local"


def test_a_write_whose_batches_fail_midway_leaves_the_table_as_it_was(tmp_path):
    store = direct_store.DirectStore(str(tmp_path))
    rows = pa.table({"value": [1.0], "run_date": [datetime.date(2027, 1, 1)]})
    store.write("metrics", rows)

    def batches():
        yield from pa.concat_tables([rows, rows]).to_batches()
        raise OSError("the disk went away")

    with pytest.raises(Exception, match="the disk went away"):
        store.write_batches("metrics", rows.schema, batches(), "run_date = '2027-01-01'")
    assert store.read(View("metrics"))["value"].to_pylist() == [1.0]
