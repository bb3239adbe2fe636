"""The commands that fit nothing, on a copy of a stored job."""

import datetime
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from deltalake import write_deltalake

from pu_spark.data.config import load_config
from pu_spark.demo import synthetic_accounts
from tests.formats.test_formats import SAMPLES
from tests.stored import read
from tests.test_cli import ROOT, exit_code


@pytest.fixture(autouse=True)
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(SAMPLES[-1], tmp_path / "job"))
    Path("job.yaml").write_text("output: tables")


def queue(day):
    return read("tables/review_queue").query("run_date == @datetime.date(2027, 1, @day)").sort_values("rank")


def submit(text):
    Path("answers.csv").write_text(text)
    return exit_code("verdicts", "job.yaml", "answers.csv")


def estimates():
    return read("tables/metrics").query("metric == 'hidden_positives'").sort_values("run_date").value.tolist()


def test_a_query_imports_neither_spark_nor_any_method():
    script = "import sys, atexit; atexit.register(lambda: print(*sys.modules)); from pu_spark.cli import main; main()"
    command = [sys.executable, "-c", script, "query", "job.yaml", "SELECT count(*) AS n FROM latest_scores"]
    printed = subprocess.check_output(command, text=True).split()
    assert printed[:2] == ["n", "600"]
    assert not {"pyspark", "numba", "sklearn", "matplotlib"} & set(printed)


@pytest.mark.parametrize("example", sorted((ROOT / "deploy/queries").iterdir()), ids=lambda path: path.name)
def test_each_example_query_gives_rows(example):
    assert exit_code("query", "job.yaml", example, "--out", "rows.parquet") == 0
    assert len(pd.read_parquet("rows.parquet")) > 0


def test_an_export_keeps_formulas_inert_in_csv_and_exact_in_parquet():
    texts = ["=1+1", " @SUM(A1)", "+1", "-2+3", "\tx", "-5", 'a,"b"\nc', "<script>"]
    literal = ", ".join(f"'{text}'" for text in texts)
    for name in ("rows.csv", "rows.parquet"):
        assert (
            exit_code("query", "job.yaml", f'SELECT unnest([{literal}]) AS "=x", -1 AS n, 1e12 AS id', "--out", name)
            == 0
        )
    assert pd.read_parquet("rows.parquet")["=x"].tolist() == texts
    rows = pd.read_csv("rows.csv")
    assert rows["'=x"].tolist() == [f"'{text}" for text in texts[:5]] + texts[5:]
    assert set(rows.n) == {-1}
    assert rows.id.astype(str)[0] == "1000000000000"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["query", "job.yaml", "FROM latest_score"], "The tables are 'scores', "),
        (["query", "job.yaml", "SELECT scor FROM scores"], "scor"),
        (["query", "job.yaml", "SELECT verdict::int FROM verdicts", "--out", "verdicts.csv"], "The query failed"),
        (["query", "job.yaml", "DELETE FROM scores"], "The query failed"),
        (["query", "job.yaml", "FROM runs", "--out", "runs.xlsx"], ".csv or .parquet"),
        (["query", "job.yaml", "FROM latest_scores", "--set", "output=./nowhere"], "no complete run yet"),
        (["report", "job.yaml", "--date", "2020-01-01"], "The newest is of 2027-01-02"),
        (["init", "accounts.parquet"], "exists already"),
    ],
)
def test_a_mistake_exits_2_and_changes_no_file(arguments, message, capsys):
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert exit_code(*arguments) == 2
    assert message in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


def test_verdicts_can_be_repeated_and_corrected(capsys):
    rows, (before,) = queue(1).merge(pd.read_csv("verdicts.csv")), estimates()
    assert before == pytest.approx(((rows.verdict == "positive") / rows.draw_probability).sum())
    assert exit_code("verdicts", "job.yaml", "verdicts.csv") == 0
    assert "Verdicts: 50 unchanged" in capsys.readouterr().out

    wrong = rows.query("kind == 'audit' and verdict == 'negative'").iloc[0]
    assert submit(f"\ufeffNotes;Account_ID;Verdict\r\nlooked again; {wrong.account_id}.0;POSITIVE \r\nopen;1;\r\n") == 0
    assert "1 corrected, 1 blank" in capsys.readouterr().out
    stored = read("tables/verdicts").set_index("account_id").verdict
    assert (len(stored), stored[wrong.account_id]) == (50, "positive")
    assert estimates() == pytest.approx([before + 1 / wrong.draw_probability])


def test_a_half_answered_audit_is_called_unreliable_in_the_terminal_and_the_report(capsys):
    assert submit(queue(2)[:25].assign(verdict="yes")[["account_id", "verdict"]].to_csv(index=False)) == 0
    for text in (capsys.readouterr().out, Path("tables/reports/2027-01-02.html").read_text()):
        assert "unreliable: 25 of the 40 audit rows" in text
    assert len(estimates()) == 2


def test_top_rows_give_no_estimate_though_another_queue_shared_audit_rows():
    shared = queue(2).query("kind == 'audit'")[:1]
    write_deltalake(
        "tables/verdicts", read("tables/verdicts")[:1].assign(account_id=shared.account_id.iloc[0]), mode="append"
    )
    assert submit(queue(2)[:10].assign(verdict="yes")[["account_id", "verdict"]].to_csv(index=False)) == 0
    assert len(estimates()) == 1


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("{0},positive\n{1},maybe", "'maybe'"),
        ("{0},positive\n{0},negative", "both positive and negative"),
        ("{0},positive\n77,negative", "in no review queue and not in the latest scores: '77'"),
        ("{0},positive\nabc,negative", "abc"),
        ("{0},positive\n,negative", "with no 'account_id'"),
        ("{0},", "holds no verdicts"),
    ],
)
def test_a_bad_file_of_verdicts_is_refused_whole(lines, message, capsys):
    assert submit("account_id,verdict\n" + lines.format(*queue(2).account_id)) == 2
    assert message in capsys.readouterr().err
    assert len(read("tables/verdicts")) == 50


@pytest.mark.parametrize(
    ("date", "texts"),
    [
        ("2026-12-30", ["labels (", "entropy curve", "The most doubtful labels"]),
        ("2026-12-31", ["Positive features", "not known until an audit is answered"]),
        ("2027-01-02", ["By the audit of 2027-01-01", "Biased label", "Top suspects", "stability index"]),
    ],
)
def test_a_report_suits_its_method_and_loads_nothing(date, texts):
    assert exit_code("report", "job.yaml", "--date", date) == 0
    page = Path(f"tables/reports/{date}.html").read_text()
    assert [text for text in texts if text not in page] == []
    assert page.count("src=") == page.count('src="data:') > 0


def test_pruning_drops_old_results_and_keeps_the_history():
    before = {table: len(read(f"tables/{table}")) for table in ("runs", "metrics", "verdicts", "audits")}
    assert exit_code("prune", "job.yaml", "--keep-days", "2") == 0
    for table in ("scores", "review_queue", "models"):
        assert set(read(f"tables/{table}").run_date) == {datetime.date(2027, 1, 1), datetime.date(2027, 1, 2)}
    assert read("tables/label_issues").empty
    assert {table: len(read(f"tables/{table}")) for table in before} == before

    assert exit_code("prune", "job.yaml", "--keep-days", "1") == 0
    shutil.rmtree("tables/review_queue/run_date=2027-01-01")  # as it will be a week later
    assert exit_code("verdicts", "job.yaml", "verdicts.csv") == 0
    assert "Top suspects" not in Path("tables/reports/2027-01-01.html").read_text()  # no page of it had been kept


@pytest.mark.parametrize("name", ["a #1.parquet", "a.csv", "delta"])
def test_init_finds_the_id_the_label_and_the_text(name):
    frame = synthetic_accounts(2000).drop(columns="truly_fraud").rename(columns={"last_message": "note: 备注"})
    frame.insert(0, "row_no", np.arange(2000) % 1999)
    writers = {".parquet": frame.to_parquet, ".csv": lambda path: frame.to_csv(path, index=False)}
    writers.get(os.path.splitext(name)[1], lambda path: write_deltalake(path, frame))(name)
    assert exit_code("init", name, "--out", "new.yaml") == 0
    config = load_config("new.yaml")
    assert (config.input, config.id, config.label, config.text) == (
        name,
        ["account_id"],
        "confirmed_fraud",
        ["note: 备注"],
    )


def test_init_leaves_blank_what_it_cannot_find():
    pd.DataFrame({"a": [0.5, 1.5, 2.5], "b": list("xxy")}).to_parquet("plain.parquet")
    assert exit_code("init", "plain.parquet", "--out", "new.yaml", "--set", "label=b") == 0
    keys = yaml.safe_load(Path("new.yaml").read_text())
    assert (keys["id"], keys["label"]) == (None, "b")


def test_init_proposes_entities_a_group_and_the_leaks_so_that_check_passes():
    frame = synthetic_accounts(3000).drop(columns="truly_fraud")
    frame = pd.concat([frame.assign(customer_no=frame.account_id)] * 3, ignore_index=True)
    frame = frame.assign(
        account_id=range(9000),
        mean_amount=frame.mean_amount + np.arange(9000) / 100,
        shop_id=np.arange(9000) % 70,
        outcome=np.where(frame.confirmed_fraud, "closed", "open"),
    )
    frame.to_parquet("rows.parquet")
    assert exit_code("init", "rows.parquet", "--out", "new.yaml") == 0
    config = load_config("new.yaml")
    assert config.entities == ["customer_no", "device_id", "shop_id"]
    assert (config.group, config.exclude) == (["customer_no"], ["outcome"])
    assert exit_code("check", "new.yaml", "--set", "engine=local") == 0
