"""Files that come back after later nights have run, and files that are no answers at all."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.job.conftest import FIRST, FRAME, SECOND, THIRD, TRUTH, Job
from tests.job.test_report import page_of, table_under, tiles_of
from tests.stored import read
from tests.test_cli import exit_code

ROWS = FRAME.assign(amount=10.0 + FRAME.id % 97)
KEYS = {"value": "amount", "exclude": ["amount"], "review": {"top": 40, "audit": 150}}
NOISE = {"label": "level", "method": {"name": "label_noise", "trees": 20}, "review": {"top": 20, "audit": 60}}
RIGHT = np.where(FRAME.a[:600] > 0.5, "high", "low")
LEVELS = FRAME[:600].drop(columns="s").assign(level=np.where(FRAME.id[:600] % 10, RIGHT, "high"))


@pytest.fixture(scope="module")
def unanswered(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two-nights")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        Job("local").run(ROWS, FIRST, **KEYS)
        Job("local").run(ROWS, SECOND, seed=1, **KEYS)
    return folder


@pytest.fixture
def queues(unanswered, tmp_path, monkeypatch):
    """The ids of two queues, of which the second was drawn before the first had answers."""
    monkeypatch.chdir(shutil.copytree(unanswered, tmp_path / "job"))
    return [set(Job("local").rows("review_queue", date).id) for date in (FIRST, SECOND)]


def write(name, ids, others=None):
    """A file of true answers, but for `others`."""
    words = {each: "positive" if TRUTH[each] else "negative" for each in sorted(ids)} | (others or {})
    rows = pd.DataFrame({"id": list(words), "verdict": list(words.values())})
    (rows.to_excel if name.endswith("xlsx") else rows.to_csv)(name, index=False)


def submit(name):
    return exit_code("verdicts", "job.yaml", name)


def hits(ids):
    return [each for each in ids if TRUTH[each]]


def metrics_of(date):
    return Job("local").rows("metrics", date).set_index("metric").value


@pytest.mark.parametrize("ending", ["xlsx", "csv"])
def test_each_file_of_a_pattern_counts_for_its_own_night(queues, ending):
    first, second = queues
    write(f"q_b.{ending}", first)
    write(f"q_a.{ending}", second)
    write(f"q_c.{ending}", [], {1: ""})
    assert submit(f"q_*.{ending}") == 0
    dates = read("out/verdicts").set_index("id").run_date.to_dict()
    assert dates == dict.fromkeys(second, SECOND) | dict.fromkeys(first, FIRST)
    assert [row[1:3] for row in table_under("Reviews by night", page_of(SECOND))[1:]] == [
        [str(len(ids)), str(len(hits(ids)))] for ids in (second - first, first)
    ]
    assert metrics_of(FIRST)["audit_answered"] == metrics_of(SECOND)["audit_answered"] == 150


def test_a_decided_answer_beats_an_older_unsure(queues, capsys):
    first, second = queues
    case = min(hits(first & second))
    write("q1.csv", first, {case: "unsure"})
    write("q2.csv", second)

    def after(name):
        assert submit(name) == 0
        return read("out/verdicts").set_index("id").loc[case, ["verdict", "run_date"]].tolist()

    assert after("q1.csv") == ["unsure", FIRST]
    assert after("q[12].csv") == after("q1.csv") == ["positive", SECOND]
    assert "1 already decided" in capsys.readouterr().out
    write("q1.csv", first, {case: "negative"})
    assert submit("q[12].csv") == 2
    assert "both negative and positive" in capsys.readouterr().err
    write("q1.csv", first, {case: "withdrawn"})
    assert after("q1.csv")[0] == "withdrawn"
    for words in (["unsure", "positive"], ["negative", "unsure"]):
        pd.DataFrame({"id": case, "verdict": words}).to_csv("twice.csv", index=False)
        assert {after("twice.csv")[0], "unsure"} == set(words)


def test_nights_that_list_the_same_rows_are_told_apart_by_their_order(here):
    job = Job("local")
    for date, name in ((FIRST, "q1.csv"), (SECOND, "q2.csv")):
        job.run(ROWS[:900], date, **KEYS)
        assert exit_code("queue", "job.yaml", "--out", name) == 0
    first, second = pd.read_csv("q1.csv"), pd.read_csv("q2.csv")
    assert set(first.id) == set(second.id)
    first[:20].assign(verdict="unsure").to_csv("q1.csv", index=False)
    first[:1].assign(verdict="unsure").to_csv("one.csv", index=False)
    second.assign(verdict="negative").to_csv("q2.csv", index=False)
    assert submit("q1.csv") == 0
    assert set(job.rows("verdicts").run_date) == {FIRST}
    assert submit("q2.csv") == submit("q1.csv") == submit("one.csv") == 0
    assert job.rows("verdicts")[["verdict", "run_date"]].drop_duplicates().values.tolist() == [["negative", SECOND]]


def test_still_hidden_leaves_out_what_any_queue_found(queues):
    first, second = queues
    write("q1.csv", first)
    write("q2.csv", second)
    assert submit("q1.csv") == submit("q2.csv") == 0

    def assert_less(date, found):
        figure, detail = tiles_of(page_of(date))["Still hidden"]
        assert figure == f"about {metrics_of(date)['hidden_positives'] - len(found):,.0f}"
        assert f"worth about {metrics_of(date)['hidden_value'] - ROWS.amount[found].sum():,.0f} " in detail

    assert hits(first - second)
    assert_less(FIRST, hits(first))
    assert_less(SECOND, hits(first | second))

    job = Job("local")
    job.run(date=THIRD, **KEYS)  # this run knows those cases, so its audit does not count them
    third = job.rows("review_queue", THIRD).id
    job.answer(third)
    assert_less(THIRD, hits(third))

    drawn = job.rows("review_queue", SECOND).set_index("id").draw_probability
    job.run(date=SECOND, replace=True, **KEYS)  # without the audited scores, the draws stand for the earlier cases
    found = (1 / drawn[hits(first & second)]).sum() + len(hits(second - first))
    expected = metrics_of(SECOND)["hidden_positives"] - found
    assert tiles_of(page_of(SECOND))["Still hidden"][0] == f"about {expected:,.0f}"


def test_a_noise_job_refuses_its_input_and_copies_of_it(here, capsys):
    Job("local").run(LEVELS, **NOISE | {"review": {"show": list("abcd"), "top": 20, "audit": 20}})
    LEVELS[:200].to_csv("some.csv", index=False)
    LEVELS[:200].to_excel("some.xlsx", index=False)
    LEVELS[["id", "level"]].to_csv("labels.csv", index=False)
    for name in ("in.parquet", "*.parquet", "some.csv", "some.xlsx", "labels.csv"):
        assert submit(name) == 2
        assert "the job's input" in capsys.readouterr().err
    assert not Path("out/verdicts").exists()

    assert exit_code("queue", "job.yaml", "--out", "queue.csv") == 0
    pd.read_csv("queue.csv").assign(level=lambda rows: RIGHT[rows.id]).to_csv("queue.csv", index=False)
    assert submit("queue.csv") == 0
    LEVELS[["id"]].assign(level=RIGHT).to_csv("right.csv", index=False)
    assert submit("right.csv") == 0
    assert read("out/verdicts").sort_values("id").right_label.tolist() == RIGHT.tolist()


def test_a_ranking_whose_label_is_called_verdict_refuses_its_input(here, capsys):
    job = Job("local")
    job.run(FRAME[:900].rename(columns={"s": "verdict"}), label="verdict")
    for name in ("in.parquet", shutil.copy("in.parquet", "copy.parquet")):
        assert submit(name) == 2
        assert "the job's input" in capsys.readouterr().err
    job.answer([1, 2])
    assert sorted(job.rows("verdicts").id) == [1, 2]


def test_a_class_that_has_left_the_input_is_still_an_answer(here):
    job = Job("local")
    job.run(LEVELS.assign(level=LEVELS.level.mask(LEVELS.id < 3, "rare")), **NOISE)
    job.run(LEVELS[3:], SECOND, **NOISE)
    job.answer([50], "rare")
    assert job.rows("verdicts").right_label.tolist() == ["rare"]
    assert job.run(date=THIRD, **NOISE).row_counts["input"] == 597


def test_a_windows_wrong_share_says_that_it_is_of_the_unreviewed(here):
    job = Job("local")
    frame = LEVELS.assign(at=pd.Timestamp("2026-12-31") - pd.to_timedelta(LEVELS.id * 7 % 60, "D"))
    job.run(frame, time="at", **NOISE | {"review": {"top": 20, "audit": 60, "recent": "30d"}})
    queue = job.rows("review_queue").id
    job.answer(queue, RIGHT[queue])
    _, detail = tiles_of(page_of(FIRST))["Wrong labels not yet reviewed"]
    assert "the labels of its last 30 days that were not yet reviewed" in detail


@pytest.mark.parametrize("name", ["row_value", "right_label"])
def test_a_text_id_may_have_the_name_of_a_newer_column(here, capsys, name):
    job = Job("local")
    job.run(ROWS[:900].astype({"id": str}).rename(columns={"id": name}), id=name, **KEYS)
    top = job.rows("review_queue").sort_values("rank")[name][:5]
    job.answer(top, column=name)
    job.answer(top[:3], column=name)
    assert "3 unchanged" in capsys.readouterr().out
    job.answer(top[:1], "withdrawn", column=name)
    assert sorted(job.rows("verdicts")[name]) == sorted(top)
    assert [row[1] for row in table_under("Top suspects", page_of(FIRST))[1:6]] == top.tolist()
