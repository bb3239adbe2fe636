"""The commands and the shipped examples, as a user runs them."""

import html
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

import pu_spark as pu
from pu_spark.cli.demo import write_demo
from pu_spark.demo import synthetic_accounts
from tests.conftest import QUICK_JVM
from tests.stored import read
from tests.test_cli import ROOT, exit_code


@pytest.fixture
def chosen_by_auto(engine, monkeypatch):
    """Other tests may have left a session running, which `auto` would take."""
    if engine == "local":
        monkeypatch.setattr("pu_spark.engines.choice._has_session", lambda: False)
    return engine


@pytest.fixture
def accounts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = synthetic_accounts(4000)
    write_demo(Path("pu-spark-demo"), frame)
    return frame


def test_check_and_compare_write_nothing(chosen_by_auto, accounts, capsys):
    assert exit_code("check", ROOT / "conf/pu_bagging.yaml") == 0
    assert f"4,000 rows: {(~accounts.confirmed_fraud).sum():,} unlabeled" in capsys.readouterr().out
    unwritable = "output=pu-spark-demo/config.yaml/out"
    assert exit_code("check", ROOT / "conf/pu_bagging.yaml", "--set", unwritable) == 2
    assert exit_code("compare", ROOT / "conf/pu_bagging.yaml", "{name: spy, learner: svm}", "--set", unwritable) == 0
    assert re.search(r"(?s)(?=.*spy\(learner=svm\) +0\.\d+ \()(?=.*naive +0\.)", capsys.readouterr().out)
    assert os.listdir() == ["pu-spark-demo"]


def test_one_dnf_publishes_its_features_and_dps_can_replace_it(chosen_by_auto, accounts):
    assert exit_code("run", ROOT / "conf/one_dnf.yaml", "--date", "2027-01-01") == 0
    urgent = read("out/one_dnf/positive_features").set_index("feature").loc["urgent"]
    holders = accounts[accounts.last_message.str.contains("urgent", case=False)]
    assert (urgent.unlabeled_rows, urgent.labeled_rows) == tuple(holders.groupby("confirmed_fraud").size())
    assert urgent.is_positive_feature
    features = read("out/one_dnf/positive_features").query("is_positive_feature")
    strongest = features.feature[(features.labeled_rate - features.unlabeled_rate).idxmax()]
    assert f"<td>{html.escape(strongest)}</td>" in Path("out/one_dnf/reports/2027-01-01.html").read_text()

    arguments = (
        ROOT / "conf/dps.yaml",
        "--date",
        "2027-01-01",
        "--set",
        "output=out/one_dnf",
        "--set",
        "method.trees=50",
    )
    assert exit_code("run", *arguments) == 2
    assert exit_code("run", *arguments, "--replace") == 0
    assert len(read("out/one_dnf/scores")) == len(read("out/one_dnf/positive_features")) == 0
    issues, metrics = read("out/one_dnf/label_issues"), read("out/one_dnf/metrics").set_index("metric").value
    assert len(issues) == 4000
    for label, rate in issues.groupby("given_label").is_label_issue.mean().items():
        assert 0 < metrics[f"flag_rate:{label}"] == pytest.approx(rate)
    assert read("out/one_dnf/confidence_histogram").share.sum() == pytest.approx(1)
    page = Path("out/one_dnf/reports/2027-01-01.html").read_text()
    assert "entropy curve" in page
    assert f"{issues.is_label_issue.sum()} of 4,000 labels" in page


@pytest.mark.spark
@pytest.mark.slow
def test_spark_submit_gives_what_pandas_gives(accounts):
    folder = Path(sys.executable).parent
    environment = os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
    submit = [folder / "spark-submit", "--driver-java-options", *QUICK_JVM.values()]
    job = [ROOT / "jobs/pu_bagging.py", ROOT / "conf/pu_bagging.yaml", "--date", "2027-01-01"]

    without_delta = subprocess.run([*submit, *job], env=environment, capture_output=True, text=True)
    assert without_delta.returncode == 1
    assert "--packages io.delta:delta-spark" in without_delta.stdout + without_delta.stderr

    subprocess.run([*submit, "--properties-file", ROOT / "conf/spark.conf", *job], env=environment, check=True)
    keys = yaml.safe_load((ROOT / "conf/pu_bagging.yaml").read_text())
    frame = accounts.drop(columns="truly_fraud")
    expected = pu.fit(frame, **{key: keys[key] for key in keys.keys() - {"input", "output"}}).score(frame)
    assert "spark engine" in Path("out/pu_bagging/reports/2027-01-01.html").read_text()
    found = read("out/pu_bagging/scores").set_index("account_id").loc[expected.account_id]
    for column in ("score", "probability"):
        assert found[column].tolist() == pytest.approx(expected[column].tolist(), abs=1e-9)


def follow(guide):
    for line in re.findall(r"(?m)^pu-spark (.*)", (ROOT / "docs" / guide).read_text()):
        words = subprocess.check_output(["bash", "-c", f"printf '%s\\n' {line}"], text=True).splitlines()
        assert exit_code(*words) == 0


@pytest.mark.parametrize("engine", ["local"])
def test_the_guide_to_ranking_a_table(chosen_by_auto, accounts):
    follow("own-table.md")
    scores = pd.read_csv("scores.csv").merge(accounts)
    assert len(scores) == (~accounts.confirmed_fraud).sum()
    assert scores.nlargest(20, "score").truly_fraud.mean() > 0.6


@pytest.mark.parametrize("engine", ["local"])
def test_the_guide_to_wrong_labels(chosen_by_auto, accounts):
    follow("wrong-labels.md")
    rows = pd.read_parquet("corrected.parquet").merge(accounts)
    right = np.select([rows.mean_amount > 80, rows.account_age_days < 180], ["premium", "new"], "standard")
    assert (rows.corrected_label != right).sum() < (rows.segment != right).sum() / 2
    assert len(pd.read_excel("labels.xlsx")) == 400


def test_the_two_nights_page(chosen_by_auto, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    follow("two-nights.md")
    printed = capsys.readouterr().out
    assert printed.count(f"{chosen_by_auto} engine") == 2
    sheet = pd.read_excel("queue.xlsx")
    queue = "\n".join(sheet.reasons)
    assert re.search(r"shares device_id with at least \d+ confirmed", queue)
    assert re.search(r"refund / items is [\d.]+ times the usual for product p\d+", queue)
    assert int(re.search(r"(\d+) of the top 100 are hidden", printed)[1]) > 70
    accounts, metrics = synthetic_accounts(), read("pu-spark-demo/out/metrics").set_index("metric")
    hidden = (accounts.truly_fraud & ~accounts.confirmed_fraud).sum()
    assert metrics.lower["hidden_positives"] < hidden < metrics.upper["hidden_positives"]
    # The cases that the first review found must not flatter the second night's recall.
    second = read("pu-spark-demo/out/scores").query("run_date == run_date.max()").merge(accounts)
    found = second[~second.confirmed_fraud].nlargest(198, "score").truly_fraud.sum()
    recall = metrics.loc["recall_at_1pct"].sort_values("run_date").iloc[-1]
    assert recall.lower < found / hidden < recall.upper
    assert len(sheet) == 400
    assert read("pu-spark-demo/out/scores").groupby("run_date").size().tolist() == [20_000, 20_000]
    assert "cases were still hidden" in Path("report.html").read_text()
