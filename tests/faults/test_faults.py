"""Cases marked `slow` run under `make fault-test`; the others run with every test."""

import datetime
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import pu_spark as pu
from pu_spark.job import reviewing
from pu_spark.job.fitting import NewModel
from tests.faults.conftest import FRAME, NIGHT
from tests.stored import read
from tests.test_cli import exit_code

NEXT = NIGHT + datetime.timedelta(1)
on_spark = pytest.mark.parametrize(
    "engine", [pytest.param("spark", marks=[pytest.mark.spark, pytest.mark.slow])], indirect=True
)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


# The commits are to models, scores, audits, review_queue, metrics and runs.
COMMITS = [*map(slow, ["commit:1", "commit:3", "commit:4:python", "commit:5", "commit:6"]), "commit:2:python"]
STAGES = ["start:3", "check:0.2:python", "sample:0", "fit:0.01:python", "score:0.3", "review:0.3", "report:0.01"]
STAGES = [f"stage:{stage}" for stage in [*STAGES, "publish:0.005", "publish:0.1:python"]]
STAGES += [f"cached:publish:{seconds}{':python' * (at % 2)}" for at, seconds in enumerate([0.5, 1, 1.5, 2])]


@pytest.mark.parametrize("fault", COMMITS)
def test_a_driver_that_is_killed_after_a_commit(job, fault):
    assert job.start(fault=fault).wait() == -signal.SIGKILL
    job.assert_recovers()


@on_spark
@pytest.mark.parametrize("stage", STAGES)
def test_a_driver_that_is_killed_in_a_stage(job, stage):
    assert job.start(fault=stage).wait() == -signal.SIGKILL
    job.assert_recovers()


@pytest.mark.slow
def test_a_new_date_that_is_half_published_is_not_the_latest(job):
    assert job.start(NEXT, fault="commit:5").wait() == -signal.SIGKILL
    job.assert_recovers()


@on_spark
def test_a_run_that_is_told_to_stop_is_recorded(job):
    assert job.start(fault="commit:1:term").wait() == 1
    assert job.statuses() == ["succeeded", "failed"]
    job.assert_recovers()


@on_spark
@pytest.mark.parametrize(("victim", "master"), [("worker", "local[2,3]"), ("executor", "local-cluster[2,1,1024]")])
def test_the_job_survives_a_killed_worker_or_executor(job, tmp_path, monkeypatch, victim, master):
    monkeypatch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
    assert job.start(NEXT, "--set", f"spark.master={master}", fault=f"{victim}:{tmp_path}/killed").wait() == 0
    assert (tmp_path / "killed").exists()
    job.assert_whole(NEXT)
    job.assert_same_scores()


@pytest.mark.parametrize("in_processes", [False, slow(True)])
@pytest.mark.parametrize(("other", "is_first"), [slow(NIGHT, False), slow(NEXT, False), (NIGHT, True)])
def test_two_runs_at_once(job, other, is_first, in_processes):
    if is_first:
        shutil.rmtree(job.out)
    if in_processes:
        assert [process.wait() for process in [job.start(), job.start(other)]] == [0, 0]
    else:
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(job.run, [NIGHT, other]))
    assert job.statuses() == ["succeeded"] * (3 - is_first)
    job.assert_whole(other)
    job.assert_same_scores(has_verdicts=False) if is_first else job.assert_recovers(other)


@on_spark
@pytest.mark.parametrize(("owner", "step"), [(NewModel, "get"), (reviewing, "score"), (reviewing, "review")])
def test_parquet_that_is_rewritten_during_the_run(job, monkeypatch, owner, step):
    def rewriting(*arguments, original=getattr(owner, step)):  # noqa: B008
        FRAME.assign(id=FRAME.id // 2).to_parquet(job.table)
        return original(*arguments)

    with monkeypatch.context() as patch, pytest.raises(pu.InputError, match="changed during the run"):  # noqa: PT012
        patch.setattr(owner, step, rewriting)
        job.run()
    assert job.statuses() == ["succeeded", "failed"]
    assert DeltaTable(job.out / "scores").version() == 0
    job.assert_recovers()


@pytest.mark.slow
def test_delta_that_changes_during_the_run_is_read_as_it_was(job, tmp_path, monkeypatch):
    write_deltalake(tmp_path / "delta", FRAME)

    def overwriting(*arguments, original=NewModel.get):
        write_deltalake(tmp_path / "delta", FRAME[:5], mode="overwrite")
        return original(*arguments)

    monkeypatch.setattr(NewModel, "get", overwriting)
    pu.run(job.keys | {"input": str(tmp_path / "delta")}, NEXT)
    job.assert_whole(NEXT)
    job.assert_same_scores()


def test_an_empty_night_and_then_a_backfill(job):
    FRAME[:0].to_parquet(job.table)
    assert exit_code("run", job.config, "--date", NEXT) == 2
    assert job.statuses() == ["succeeded", "failed"]
    FRAME.to_parquet(job.table)
    job.run(NIGHT - datetime.timedelta(5))
    assert len(read(job.out / "scores")) == 2 * len(FRAME)
    job.assert_recovers()


@contextmanager
def on_small_disk(folder):
    kept = folder.rename(folder.with_name("kept"))
    folder.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs", folder], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        shutil.copytree(kept, folder, dirs_exist_ok=True)
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.parametrize("free_kb", [slow(0), slow(30), 60, slow(100), slow(130)])
def test_a_full_disk(job, free_kb, capsys):
    with on_small_disk(job.out):
        (job.out / "filler").write_bytes(bytes(shutil.disk_usage(job.out).free - 1024 * free_kb))
        assert exit_code("run", job.config, "--date", NIGHT) == 1
        assert "No space left" in capsys.readouterr().err
        job.assert_whole()
        (job.out / "filler").unlink()
        job.assert_recovers()


def test_an_unwritable_output(job, capsys):
    with on_small_disk(job.out):
        subprocess.run(["mount", "-o", "remount,ro", job.out], check=True)
        assert exit_code("run", job.config, "--date", NIGHT) == 2
        assert "cannot be written" in capsys.readouterr().err
        job.assert_whole()
        subprocess.run(["mount", "-o", "remount,rw", job.out], check=True)
        job.assert_recovers()


def test_a_damaged_or_newer_model_is_refused(job, capsys):
    table = DeltaTable(job.out / "models")
    rows = pa.table(table.scan()).cast(pa.schema(table.schema().to_arrow()))
    data, at = rows["data"][0].as_py(), rows.column_names.index("data")
    damaged = {
        data[:-100]: "truncated or altered",
        data[:500] + os.urandom(8) + data[508:]: "truncated or altered",
        data[:8] + b"\x00\x63" + data[10:]: "has format 99",
    }
    for altered, message in damaged.items():
        write_deltalake(table, rows.set_column(at, rows.field(at), [[altered]]), mode="overwrite")
        assert exit_code("run", job.config, "--date", NEXT, "--model", "latest") == 2
        assert message in capsys.readouterr().err
    assert job.statuses() == ["succeeded", "failed", "failed", "failed"]
    job.assert_recovers()
