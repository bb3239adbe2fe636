"""An output that already holds someone's tables or files under the names of the job's own."""

from pathlib import Path

import pandas as pd
import pytest
from deltalake import write_deltalake

import pu_spark as pu
from pu_spark.store.outputs import TABLES
from tests.job.conftest import FIRST, FRAME, SECOND, Job
from tests.test_cli import exit_code

ROWS = FRAME[:600]
THEIRS = pd.DataFrame({"run_date": [FIRST, SECOND], "run_id": "theirs", "amount": [1, 2]})


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Job("local")


def contents():
    return {path: path.read_bytes() for path in Path("out").rglob("*") if path.is_file()}


def save_table(folder):
    write_deltalake(folder, THEIRS, partition_by=["run_date"])


def save_file(folder, name="notes.txt"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, name).write_text("theirs")


@pytest.mark.parametrize("save", [save_table, save_file, lambda folder: save_file(folder, "part-00000.parquet")])
@pytest.mark.parametrize("table", TABLES)
def test_a_name_that_is_taken_is_refused_and_nothing_changes(job, table, save):
    save(f"out/{table}")
    before = contents()
    with pytest.raises(pu.InputError, match=f"did not write .*out/{table}"):
        job.run(ROWS, replace=True, force=True)
    assert contents() == before


def test_what_arrives_later_is_spared_by_every_command(job, capsys):
    job.run(ROWS)
    save_file("out/verdicts", "answers.csv")
    pd.DataFrame({"id": [1], "verdict": "negative"}).to_csv("answers.csv", index=False)
    assert exit_code("verdicts", "job.yaml", "answers.csv") == 2
    Path("out/verdicts/answers.csv").rename("out/scores/answers.csv")
    assert exit_code("prune", "job.yaml", "--keep-days", "1") == 2
    assert "answers.csv is no part of the table 'scores'" in " ".join(capsys.readouterr().err.split())
    Path("out/scores/answers.csv").unlink()

    save_table("out/label_issues")
    assert exit_code("prune", "job.yaml", "--keep-days", "1") == 2
    with pytest.raises(pu.InputError, match="did not write"):
        job.run(date=SECOND)
    assert len(job.rows("label_issues")) == 2


def test_the_files_of_a_killed_first_write_stop_nothing(job):
    save_file("out", ".lock")
    save_file(f"out/scores/run_date={FIRST}", "part-00000.parquet")
    assert job.run(ROWS).row_counts["input"] == len(job.rows("scores")) == len(ROWS)


@pytest.mark.spark
def test_a_schema_keeps_its_own_table(spark, job):
    spark.sql("CREATE SCHEMA shared")
    spark.sql(f"CREATE TABLE shared.label_issues USING parquet AS SELECT DATE '{FIRST}' AS run_date")
    with pytest.raises(pu.InputError, match=r"did not write shared\.label_issues"):
        job.run(ROWS, output="shared", engine="spark")
    assert [row.tableName for row in spark.sql("SHOW TABLES IN shared").collect() if row.namespace] == ["label_issues"]
