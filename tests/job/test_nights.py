"""What one night owes to the nights and verdicts before it."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pu_spark as pu
from tests.conftest import local_only
from tests.job.conftest import FIRST, FRAME, SECOND, THIRD, TRUTH
from tests.tables import blobs
from tests.test_cli import exit_code


def losing(share):
    """The frame with this share of its known positives no longer marked."""
    known = FRAME.index[FRAME.s == 1]
    return FRAME.assign(s=FRAME.s.mask(FRAME.index.isin(known[: round(share * len(known))]), 0))


@pytest.mark.parametrize("prior", [None, 0.2])
def test_a_cleared_row_keeps_a_score_and_is_never_published_as_positive(job, prior):
    job.run(FRAME, prior=prior)
    cleared = job.rows("review_queue").query("kind == 'top'").id
    overruled = FRAME.id[FRAME.s == 1][:3]
    job.answer([*cleared, *overruled], "negative")
    result = job.run(date=SECOND, prior=prior)
    before, after = (job.rows("scores", date).set_index("id") for date in (FIRST, SECOND))
    assert before.is_predicted_positive[cleared].all()
    assert not after.is_predicted_positive[cleared].any()
    assert (after.probability[cleared] == 0).all()
    threshold = result.metrics.set_index("metric").value["threshold"]
    assert (after.score[cleared] > threshold).any()  # the score stands, though the model has learned from the verdicts
    assert after.is_predicted_positive[overruled].all()
    assert result.row_counts["flagged"] == (after.is_predicted_positive & ~after.is_labeled).sum()


@pytest.mark.parametrize("how", ["label", "positives", "stored model"])
def test_lost_labels_stop_the_night(job, how):
    def run(frame, date, **options):
        if how != "positives":
            return job.run(frame, date, model="latest" if how == "stored model" and date != FIRST else None, **options)
        frame.id[frame.s == 1].to_csv("cases.csv", index=False)
        return job.run(frame.drop(columns="s"), date, label=None, positives="cases.csv", **options)

    run(FRAME, FIRST)
    job.answer(job.rows("review_queue").id)
    with pytest.raises(pu.InputError, match=rf"{round(0.25 * FRAME.s.sum())} of {FRAME.s.sum()} known .* no longer"):
        run(losing(0.25), SECOND)
    run(losing(0.15), SECOND)
    run(losing(0.6), THIRD, force=True)


@local_only
def test_verdicts_do_not_hide_an_empty_label_column_and_rows_may_leave(job):
    job.run(FRAME, review={"top": 300})
    job.answer(job.rows("review_queue").id)
    job.run(date=SECOND)
    with pytest.raises(pu.InputError, match=f"{FRAME.s.sum()} of {FRAME.s.sum()} known"):
        job.run(FRAME.assign(s=0), THIRD)
    assert job.run(FRAME[FRAME.s == losing(0.4).s], THIRD).row_counts["input"] < len(FRAME)


@pytest.mark.parametrize("date", [FIRST, SECOND, THIRD])
@pytest.mark.parametrize(
    ("keys", "key"),
    [
        ({"label": "churned", "exclude": "s"}, "label"),
        ({"positive_label": 0}, "positive_label"),
        ({"method": "dps"}, "task"),
    ],
)
@local_only
def test_another_job_is_refused_on_every_date_and_leaves_no_trace(job, date, keys, key):
    job.run(FRAME[:600], SECOND)
    with pytest.raises(pu.InputError, match=f"another job: tonight's {key} is"):
        job.run(FRAME[:600].assign(churned=FRAME.c > 1), date, force=True, **keys)
    assert len(job.rows("runs")) == 1


@local_only
def test_the_same_job_may_move_and_change_its_features_and_method(job):
    job.run(FRAME)
    shutil.move("in.parquet", "moved.parquet")
    with pytest.raises(pu.InputError, match="--replace"):
        job.run(input="moved.parquet")
    assert job.run(date=SECOND, input="moved.parquet", exclude="d", label="S", method="naive").method == "naive"


@local_only
def test_verdicts_follow_a_renamed_label_and_never_another(job):
    job.run(FRAME)
    job.answer(job.rows("review_queue").id)
    other = blobs(3000, seed=9)[0].rename(columns={"s": "churned"})
    with pytest.raises(pu.InputError, match="verdicts on another label"):
        job.run(other, SECOND, label="churned", replace=True, force=True)
    result = job.run(FRAME.rename(columns={"s": "fraud"}), SECOND, label="fraud", replace=True)
    assert result.row_counts["labeled"] == FRAME.s.sum() + (job.rows("verdicts").verdict == "positive").sum()


def test_a_reviewed_group_stays_out_of_the_top_but_not_out_of_the_audit(job):
    frame = pd.concat([FRAME[:1000]] * 3, ignore_index=True).assign(
        id=range(3000), customer=lambda rows: rows.id % 1000
    )
    frame["a"] += np.random.default_rng(0).normal(0, 0.1, 3000)
    job.run(frame, group="customer", review={"top": 30})
    first = job.rows("review_queue").query("kind == 'top'").id
    job.answer(first, np.resize(["positive", "negative", "unsure"], 30))
    result = job.run(date=SECOND, group="customer", review={"top": 30})
    second = job.rows("review_queue", SECOND)
    assert not (second.query("kind == 'top'").id % 1000).isin(first % 1000).any()
    assert (1 / second.draw_probability).sum() == pytest.approx(result.row_counts["unlabeled"] - 10)


@local_only
def test_withdrawn_verdicts_are_as_if_never_given(job, capsys):
    job.run(FRAME, review={"top": 50, "audit": 400})
    queue = job.rows("review_queue").id
    job.answer(queue)
    assert "prior" in set(job.run(date=SECOND).metrics.metric)
    job.answer(queue, "withdrawn")
    assert "its estimate is removed" in capsys.readouterr().out
    assert "hidden_positives" not in set(job.rows("metrics").metric)
    job.run(date=SECOND, force=True)
    before, after = (job.rows("scores", date).set_index("id").sort_index().iloc[:, :-2] for date in (FIRST, SECOND))
    pd.testing.assert_frame_equal(before, after)
    assert set(job.rows("review_queue", FIRST).query("kind == 'top'").id) < set(job.rows("review_queue", SECOND).id)


def test_an_unsure_verdict_is_no_answer_and_takes_the_prior_with_it(job):
    job.run(FRAME, review={"top": 50, "audit": 400})
    queue = job.rows("review_queue").sort_values("rank").id
    job.answer(queue)
    job.answer(queue[:150], "unsure")
    assert job.rows("metrics").set_index("metric").value["audit_answered"] == 300
    result = job.run(date=SECOND)
    assert "prior" not in set(result.metrics.metric)
    assert result.row_counts["labeled"] == FRAME.s.sum() + TRUTH[queue[150:]].sum()
    assert not job.rows("review_queue", SECOND).query("kind == 'top'").id.isin(queue[:150]).any()


@local_only
def test_after_verdicts_the_headline_recall_is_that_of_the_open_rows(job):
    frame, truth = blobs(20_000, prior=0.06, labelled=0.5, shift=2.5)
    job.run(frame, review={"top": 350, "audit": 0}, method={"trees": 100})
    reviewed = job.rows("review_queue").id
    job.answer(reviewed, np.where(truth[reviewed], "positive", "negative"))
    result = job.run(date=SECOND, method={"trees": 100})
    still_open = job.rows("scores", SECOND).query("not is_labeled and id not in @reviewed")
    found = truth[still_open.nlargest(len(still_open) // 100, "score").id].sum() / truth[still_open.id].sum()
    metrics = result.metrics.set_index("metric")
    value, lower, upper = metrics.loc["remaining_recall_at_1pct"]
    assert metrics.value["recall_at_1pct"] < lower < found < upper
    assert f"would find about {value:.0%}" in result.report.read_text()


@local_only
def test_a_late_verdict_leaves_a_pruned_dates_report_whole(job):
    job.run(FRAME)
    queue = job.rows("review_queue").id
    job.run(date=SECOND, seed=1)  # so that it draws an audit of its own
    page = Path(f"out/reports/{FIRST}.html").read_text()
    assert exit_code("prune", "job.yaml", "--keep-days", "1") == 0
    job.answer(queue)
    assert "Top suspects" in page
    assert Path(f"out/reports/{FIRST}.html").read_text() == page
    assert f"By the audit of {FIRST}" in Path(f"out/reports/{SECOND}.html").read_text()


@local_only
def test_a_reviewed_group_stays_out_after_its_reviewed_row_has_left(job):
    frame = pd.concat([FRAME[:1000]] * 3, ignore_index=True).assign(id=range(3000))
    frame["customer"] = frame.id % 1000
    job.run(frame, group="customer", review={"top": 30})
    first = job.rows("review_queue").query("kind == 'top'").id
    job.answer(first, "negative")
    job.run(frame[~frame.id.isin(first)], SECOND, group="customer", review={"top": 30})
    second = job.rows("review_queue", SECOND).query("kind == 'top'").id
    assert len(second) == 30
    assert not (second % 1000).isin(first % 1000).any()


@local_only
def test_verdicts_pass_neither_to_a_wider_label_nor_to_another_list(job):
    job.run(FRAME)
    job.answer(job.rows("review_queue").id)
    with pytest.raises(pu.InputError, match="verdicts on another label"):
        job.run(FRAME.assign(any_case=FRAME.s | (FRAME.c > 0)), SECOND, label="any_case", replace=True, force=True)
    FRAME.id[FRAME.c > 1].to_csv("churned.csv", index=False)
    with pytest.raises(pu.InputError, match="verdicts on another label"):
        job.run(FRAME.assign(s=0), SECOND, positives="churned.csv", force=True)


@local_only
def test_replacing_a_date_still_owes_the_night_before_its_labels(job):
    job.run(FRAME)
    job.run(date=SECOND)
    losing(0.4).to_parquet("other.parquet")
    with pytest.raises(pu.InputError, match="no longer marked"):
        job.run(date=SECOND, input="other.parquet", replace=True)


def test_a_fixed_date_in_where_may_be_a_run_date(spark_job):
    where = f"DATE '2026-01-01' < DATE '{SECOND}'"
    spark_job.run(FRAME, where=where)
    assert spark_job.run(date=SECOND, where=where).row_counts["input"] == len(FRAME)
