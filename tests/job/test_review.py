"""The queue, the audit and the night-to-night checks, in whole runs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pu_spark as pu
from tests.job.conftest import FIRST, FRAME, SECOND, TRUTH
from tests.stored import read
from tests.test_cli import ROOT, exit_code


def test_two_nights_with_verdicts_between(job):
    first = job.run(FRAME, FIRST, review={"top": 50, "audit": 400})
    queue, scores = read("out/review_queue").sort_values("rank"), read("out/scores")
    top, audit = queue[queue.kind == "top"], queue[queue.kind == "audit"]
    assert (
        top.id.tolist()
        == scores[~scores.is_labeled].sort_values(["score", "id"], ascending=[False, True]).id[:50].tolist()
    )
    assert queue["rank"].tolist() == list(range(1, 451))
    assert queue.id.is_unique
    assert (1 / queue.draw_probability).sum() == pytest.approx((FRAME.s == 0).sum())
    for row in top.itertuples():
        assert row.reasons[0]["column"] in "ab"
        assert all(float(reason["value"]) == FRAME[reason["column"]][row.id] for reason in row.reasons)

    job.answer(top.id[:20])
    assert "hidden_positives" not in set(read("out/metrics").metric)
    # A rerun draws another audit. The one that was handed out still counts, and so does its estimate after another.
    job.run(FRAME, FIRST, seed=1)
    job.answer([*top.id[:40], *audit.id])
    job.run(FRAME, FIRST, seed=2)
    (hidden,) = read("out/metrics").query("metric == 'hidden_positives'").itertuples()
    assert hidden.run_id == first.run_id
    assert hidden.lower < (TRUTH & (FRAME.s == 0)).sum() < hidden.upper < 1.6 * hidden.lower

    last = read("out/review_queue")
    second = job.run(FRAME.assign(c=FRAME.c + 3).rename(columns={"id": "ID"}), SECOND, seed=2)
    judged, queue = read("out/verdicts"), read("out/review_queue").query("run_date == @SECOND")
    scores, metrics = read("out/scores").query("run_date == @SECOND"), second.metrics.set_index("metric").value
    assert set(scores.id[scores.is_labeled]) == {*FRAME.id[FRAME.s == 1], *judged.id[judged.verdict == "positive"]}
    assert not set(queue.id) & set(judged.id)
    assert queue.is_new.tolist() == (~queue.id.isin(last.id)).tolist()
    assert metrics["turnover"] == pytest.approx(
        1 - queue[queue.kind == "top"].id.isin(last[last.kind == "top"].id).mean()
    )
    assert metrics["prior"] == pytest.approx((hidden.value + FRAME.s.sum()) / 3000)
    assert scores.probability.notna().all()
    assert metrics["label_frequency"] == pytest.approx(FRAME.s.mean() / metrics["prior"])
    assert metrics["drift:c"] > 1 > 0.01 > metrics["drift:d"]
    assert second.warnings[0].startswith("The values of 'c' have drifted")


def test_a_group_is_listed_once_by_its_highest_row(job):
    frame = FRAME.assign(customer=np.where(TRUTH & (FRAME.s == 0), FRAME.id % 3, FRAME.id // 2 + 10))
    job.run(frame, FIRST, group="customer", review={"top": 8, "audit": 0})
    scores = (
        read("out/scores").merge(frame).query("not is_labeled").sort_values(["score", "id"], ascending=[False, True])
    )
    assert (
        read("out/review_queue").sort_values("rank").id.tolist() == scores.drop_duplicates("customer").id[:8].tolist()
    )


def test_a_bad_night_does_not_replace_a_good_one(job):
    shuffled = FRAME.assign(**FRAME[list("abcd")].sample(frac=1, random_state=0).reset_index(drop=True))
    good = job.run(FRAME, FIRST)
    bad = {
        "no better than chance": shuffled,
        "1,000 input rows, and there were 3,000": FRAME[:1000],
        "labeled rows, and there were": FRAME.assign(s=FRAME.s * (FRAME.id < 500)),
        "has no rows": FRAME[:0],
        "'blocked'": FRAME.assign(blocked=FRAME.s),
    }
    for message, frame in bad.items():
        with pytest.raises(pu.InputError, match=message):
            job.run(frame, FIRST)
    assert set(read("out/scores").run_id) == {good.run_id}
    assert read("out/runs").status.value_counts().to_dict() == {"failed": 5, "succeeded": 1}
    forced = job.run(shuffled[:1000], SECOND, force=True)
    assert "no better than chance" in str(forced.warnings)
    assert "Do not act on these results" in forced.report.read_text()


@pytest.mark.parametrize(
    ("engine", "output"),
    [
        ("local", "./o %20#ut"),
        pytest.param("spark", "./o %20#ut", marks=[pytest.mark.spark, pytest.mark.slow]),
        pytest.param("spark", "review", marks=[pytest.mark.spark, pytest.mark.slow]),
    ],
    indirect=["engine"],
)
def test_users_text_stays_text_in_a_folder_and_in_a_catalog(job, request, capsys, output):
    if output == "review":
        request.getfixturevalue("spark").sql("CREATE SCHEMA review")
    name, column = "账户 `id`.x", "=<b>note"
    frame = FRAME.assign(id="=" + FRAME.id.astype(str), a=np.where(FRAME.a > 1, "<script>alert(1)</script>", "ok"))
    frame = frame.rename(columns={"id": name, "a": column})
    job.run(frame, FIRST, id=name, output=output)

    assert exit_code("query", "job.yaml", ROOT / "deploy/queries/suspects.sql", "--out", "queue.csv") == 0
    queue = pd.read_csv("queue.csv")
    assert queue[name].str.startswith("'=").all()
    assert queue.reasons.str.startswith("'=<b>note is <script>").any()
    job.answer(queue[name], np.where(TRUTH[queue[name].str[2:].astype(int)], "positive", "negative"), name)
    unlisted = next(each for each in frame[name] if f"'{each}" not in set(queue[name]))
    job.answer([unlisted], "positive", name)
    assert exit_code("prune", "job.yaml", "--keep-days", "1") == 0
    capsys.readouterr()
    assert exit_code("query", "job.yaml", "SELECT count(*) AS n FROM verdicts NATURAL JOIN latest_scores") == 0
    assert capsys.readouterr().out.split() == ["n", "401"]
    for example in (ROOT / "deploy/queries").iterdir():
        assert exit_code("query", "job.yaml", example) == 0

    assert exit_code("report", "job.yaml", "--out", "report.html") == 0
    page = Path("report.html").read_text()
    assert "<script" not in page
    assert "=&lt;b&gt;note is &lt;script&gt;" in page
    assert "more verdicts would halve" in page
