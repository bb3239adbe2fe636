"""The queue with `value`, `review.show`, related rows and `review.recent`, and the queue of a noise job."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from deltalake import DeltaTable, write_deltalake

import pu_spark as pu
from pu_spark.data.ids import id_texts
from pu_spark.data.roles import TableSettings
from pu_spark.engines.choice import engine_and_table
from pu_spark.job.labeling import label_rows
from pu_spark.job.related import related_rows
from tests.job.conftest import FIRST, FRAME, SECOND, THIRD, TRUTH, Job
from tests.tables import blobs
from tests.test_cli import exit_code

AMOUNTS = np.round(np.random.default_rng(10).lognormal(4, 1.5, len(FRAME)), 2)
AMOUNTS[:200] = np.tile([np.nan, 0, -5e6, np.inf], 50)
WORTHS = np.where(np.isfinite(AMOUNTS) & (AMOUNTS > 0), AMOUNTS, 0)
IS_HIDDEN = TRUTH & (FRAME.s == 0).to_numpy()


def queue_of(job, date=FIRST):
    return job.rows("review_queue", date).sort_values("rank", ignore_index=True)


def metrics_of(job, date=FIRST):
    return job.rows("metrics", date).set_index("metric")


def test_value_orders_the_queue_and_the_audit_sums_it(job):
    frame = FRAME.assign(
        amount=AMOUNTS,
        card=np.where(FRAME.id % 7, "c" + (FRAME.id % 400).astype(str), None),
        shop=FRAME.id % 11,
        memo="007" + "x" * 300,
    )
    review = {"top": 40, "audit": 300, "show": ["MEMO", "amount", "shop"]}
    job.run(frame, value="amount", entities=["card", "shop"], exclude=["memo", "amount"], prior=0.2, review=review)
    queue, scores = queue_of(job), job.rows("scores").sort_values("id", ignore_index=True)
    typical = np.median(WORTHS[(WORTHS > 0) & (FRAME.s == 0)])
    expected = (scores.probability * np.where(np.isfinite(AMOUNTS), WORTHS, typical))[~scores.is_labeled]
    assert queue.id[:40].tolist() == expected.nlargest(40).index.tolist()
    assert queue.expected_value.tolist() == pytest.approx(expected[queue.id].tolist())
    np.testing.assert_array_equal(queue.row_value, np.where(np.isinf(AMOUNTS), np.nan, AMOUNTS)[queue.id])
    assert (1 / queue.draw_probability).sum() == pytest.approx((FRAME.s == 0).sum())
    assert {len(points) for points in queue.talking_points} == {3}

    for row in queue.itertuples():
        own = frame.loc[row.id]
        memo, amount, shop = row.shown_columns
        assert memo == {"column": "memo", "value": own.memo, "is_number": False}
        assert amount == {
            "column": "amount",
            "value": None if np.isnan(own.amount) else str(own.amount),
            "is_number": True,
        }
        assert shop == {"column": "shop", "value": str(own.shop), "is_number": False}
        has_card = pd.notna(own.card) and own.card != ""
        assert [each["column"] for each in row.related_rows] == (["card", "shop"] if has_card else ["shop"])
        for related in row.related_rows:
            sharing = np.flatnonzero(frame[related["column"]] == own[related["column"]])
            assert (related["value"], related["rows"]) == (str(own[related["column"]]), len(sharing))
            assert related["total_value"] == pytest.approx(WORTHS[sharing].sum())
            others = list(map(int, related["other_ids"]))
            assert set(others) <= set(sharing) - {row.id}
            assert WORTHS[others].tolist() == sorted(WORTHS[sharing[sharing != row.id]], reverse=True)[:5]

    job.answer(queue.id[:30])
    assert metrics_of(job).value["queue_hit_rate"] == pytest.approx(TRUTH[queue.id[:30]].mean())
    assert "hidden_value" not in metrics_of(job).index
    job.answer(queue.id)
    metrics = metrics_of(job)
    assert metrics.value["queue_hit_rate"] == pytest.approx(TRUTH[queue.id[:40]].mean())
    for name, truth in {"hidden_value": WORTHS @ IS_HIDDEN, "hidden_positives": IS_HIDDEN.sum()}.items():
        assert metrics.lower[name] < truth < metrics.upper[name] < 2 * metrics.lower[name]


def test_without_a_prior_the_top_holds_more_value_and_its_recall_is_reported(here):
    job, frame = Job("local"), FRAME.assign(amount=AMOUNTS, customer=FRAME.id // 2)
    result = job.run(frame, value="amount", exclude=["amount"], group="customer", review={"top": 100, "audit": 0})
    queue, scores = queue_of(job), job.rows("scores").query("not is_labeled")
    assert queue.expected_value.isna().all()
    assert (queue.id // 2).is_unique
    assert [list(related[0]["other_ids"]) for related in queue.related_rows] == [[str(each ^ 1)] for each in queue.id]
    held = (WORTHS * IS_HIDDEN)[queue.id].sum()
    assert held > 1.3 * (WORTHS * IS_HIDDEN)[scores.nlargest(100, "score").id].sum()
    reported = result.metrics.set_index("metric").loc["value_recall_at_top_100"]
    assert reported.lower < held / (WORTHS @ IS_HIDDEN) < reported.upper


def test_after_verdicts_value_recall_is_of_the_value_that_is_left(here):
    job, (frame, truth) = Job("local"), blobs(20_000, labelled=0.5)
    frame["amount"] = np.random.default_rng(13).lognormal(4, 1, len(frame))
    left = (frame.amount * (truth & (frame.s == 0))).to_numpy().copy()
    for date in (FIRST, SECOND):
        result = job.run(frame, date, value="amount", exclude=["amount"], review={"top": 1000, "audit": 0})
        ids = queue_of(job, date).id
        reported = result.metrics.set_index("metric").value
        assert reported["value_recall_at_top_1000"] == pytest.approx(left[ids].sum() / left.sum(), abs=0.05)
        if date == FIRST:
            job.answer(ids, np.where(truth[ids], "positive", "negative"))
            left[ids] = 0


def test_a_recent_queue_and_its_audit_describe_only_their_window(job, capsys):
    ages = pd.Series(np.random.default_rng(11).integers(-2, 40, len(FRAME)), dtype=float).mask(FRAME.id < 30)
    frame = FRAME.assign(day=(pd.Timestamp(FIRST) - pd.to_timedelta(ages, "D")).dt.date)
    keys = {"time": "day", "label_delay": "3d", "review": {"top": 20, "audit": 300, "recent": "2w"}}
    result = job.run(frame, **keys)
    queue, is_recent = queue_of(job), ages.between(0, 13).to_numpy()
    assert result.row_counts["young"] == (ages < 3).sum()
    assert is_recent[queue.id].all()
    assert (1 / queue.draw_probability).sum() == pytest.approx((is_recent & (FRAME.s == 0)).sum())

    job.answer(queue.id)
    assert "of the last 14 days" in " ".join(capsys.readouterr().out.split())
    metrics = metrics_of(job)
    assert metrics.lower["hidden_positives"] < (IS_HIDDEN & is_recent).sum() < metrics.upper["hidden_positives"]
    if job.keys["engine"] == "local":
        second = job.run(date=SECOND, **keys)
        assert not {"prior", "drift:day"} & set(second.metrics.metric)


def test_a_noise_job_lists_its_doubts_and_its_audit_gives_the_share_of_wrong_labels(job):
    right = np.where(TRUTH, "positive", "other")
    is_wrong = np.random.default_rng(12).random(len(FRAME)) < 0.1
    given = np.where(TRUTH ^ is_wrong, "positive", "other")
    frame = FRAME.assign(s=np.where(FRAME.id < 100, None, given))
    keys = {"method": {"name": "label_noise", "trees": 40}, "review": {"top": 50, "audit": 300}}

    def answer(queue):
        Path("answers.csv").write_text(pd.DataFrame({"id": queue.id, "s": right[queue.id]}).to_csv(index=False))
        assert exit_code("verdicts", "job.yaml", "answers.csv") == 0

    job.run(frame, **keys)
    first = queue_of(job)
    assert first.id.min() >= 100
    assert first.given_label.tolist() == given[first.id].tolist()
    assert first.score[:50].is_monotonic_decreasing
    assert first.score[49] >= first.score[50:].max()
    assert (first.suggested_label == right[first.id])[:50].mean() > 0.8
    answer(first)
    metrics = metrics_of(job)
    assert metrics.value["queue_hit_rate"] == pytest.approx(is_wrong[first.id[:50]].mean())
    assert metrics.lower["wrong_label_rate"] < is_wrong[100:].mean() < metrics.upper["wrong_label_rate"] < 0.15

    if job.keys["engine"] == "local":
        job.run(date=SECOND, **keys)
        second = queue_of(job, SECOND)
        assert not set(first.id) & set(second.id)
        answer(second)
        again = metrics_of(job, SECOND).loc["wrong_label_rate"]
        assert again.lower < is_wrong[100:].mean() < again.upper


@pytest.mark.parametrize("name", ["given_label", "group_hash"])
def test_an_id_may_have_the_name_of_a_newer_column(here, name):
    job, keys = Job("local"), {"id": name, "group": "customer"}
    job.run(FRAME.assign(id="r" + FRAME.id.astype(str), customer=FRAME.id // 2).rename(columns={"id": name}), **keys)
    ids = queue_of(job)[name]
    job.answer(ids, np.where(TRUTH[ids.str[1:].astype(int)], "positive", "negative"), name)
    assert metrics_of(job).lower["hidden_positives"] < IS_HIDDEN.sum() < metrics_of(job).upper["hidden_positives"]
    job.run(date=SECOND, **keys)
    assert not set(ids) & set(queue_of(job, SECOND)[name])


def test_cleared_audit_rows_bar_no_group_and_reviewed_groups_fill_a_short_top(job):
    keys = {"group": "customer", "review": {"top": 60, "audit": 300}}
    Job("local").run(FRAME.assign(customer=FRAME.id % 100), **keys)
    first = queue_of(job)
    job.answer(first.id, np.where(first["rank"] == 61, "positive", "negative"))
    barred = set(first.id[:61] % 100)
    job.run(date=SECOND, **keys)
    groups = queue_of(job, SECOND).query("kind == 'top'").id % 100
    assert (len(groups), groups.is_unique) == (60, True)
    assert set(groups[: 100 - len(barred)]) == set(range(100)) - barred


def test_the_audit_is_repeated_until_answers_come(here):
    job = Job("local")

    def audit(date):
        job.run(FRAME, date, review={"top": 20, "audit": 200})
        return queue_of(job, date).query("kind == 'audit'").id

    first, second = audit(FIRST), audit(SECOND)
    assert set(first) == set(second)
    job.answer(first[:10])
    for date in (SECOND, THIRD):
        assert audit(date).isin(first).mean() < 0.3


def test_a_missing_shown_column_is_refused(here):
    with pytest.raises(pu.InputError, match=r"Column 'amont' is not in .* Did you mean 'amount'"):
        Job("local").run(FRAME.assign(amount=AMOUNTS), review={"show": "amont"})


def test_where_no_row_has_a_worth_the_queue_goes_by_score_and_says_so(here):
    job = Job("local")
    result = job.run(FRAME.assign(amount=-np.abs(AMOUNTS)), value="amount", exclude=["amount"])
    scores = job.rows("scores").query("not is_labeled").sort_values(["score", "id"], ascending=[False, True])
    assert queue_of(job).id[:100].tolist() == scores.id[:100].tolist()
    assert "missing in 100% of the rows" in str(result.warnings)
    job.answer(queue_of(job).id)
    assert metrics_of(job).loc["hidden_value", ["value", "lower", "upper"]].tolist() == [0, 0, 0]


def test_related_rows_match_keys_of_any_type_exactly(engine, request):
    circle = np.arange(40_000) % 4
    frame = pd.DataFrame(
        {
            "at": pd.Timestamp("2027-01-01") + pd.to_timedelta(np.arange(len(circle)), "s"),
            "part": 7,
            "s": circle == 3,
            "huge": 2**60 + circle,
            "ratio": np.array([0.1, 0.2, np.nan, 0.4], np.float32)[circle],
            "name": np.array(["x", " ", None, "X"])[circle],
            "late": pd.array(np.where(np.arange(len(circle)) < 20_000, circle, None), "Int64"),
        }
    )
    table = frame
    if engine == "spark":
        from pu_spark.engines.spark.columns import frame_of

        table = frame_of(request.getfixturevalue("spark"), pa.table(frame))
    settings = TableSettings(id=["at", "part"], label="s", entities=["huge", "ratio", "name", "late"])
    labelled = label_rows(engine_and_table(table)[1], settings, "pu", print)
    ids = id_texts(labelled.table.query("SELECT a, p FROM {rows} ORDER BY a LIMIT 3", {"a": "at", "p": "part"}))
    related = related_rows(labelled, labelled.table.look_up(labelled.selection, ids, settings.entities))
    assert [[(each["column"], each["value"], each["rows"]) for each in own] for own in related] == [
        [("huge", str(2**60), 10_000), ("late", "0", 5000), ("name", "x", 10_000), ("ratio", "0.1", 10_000)],
        [("huge", str(2**60 + 1), 10_000), ("late", "1", 5000), ("ratio", "0.2", 10_000)],
        [("huge", str(2**60 + 2), 10_000), ("late", "2", 5000)],
    ]
    others = [each.removesuffix(", 7") for each in related[1][0]["other_ids"]]
    assert (pd.to_datetime(others).second % 4).tolist() == [1] * 5


def test_an_older_noise_output_gains_the_queue_and_the_corrected_label(job):
    keys = {"method": {"name": "label_noise", "trees": 20}, "review": {"top": 5, "audit": 20}}
    Job("local").run(FRAME[:600], **keys)
    stored = DeltaTable("out/label_issues")
    rows = pa.table(stored.scan()).cast(pa.schema(stored.schema().to_arrow()))
    for table in ("label_issues", "review_queue", "audits"):
        shutil.rmtree(f"out/{table}")
    older = rows.drop_columns(["corrected_label", "suggested_confidence"])
    write_deltalake("out/label_issues", older, partition_by=["run_date"])

    job.run(date=SECOND, **keys)
    assert job.rows("label_issues").groupby("run_date").corrected_label.count().tolist() == [0, 600]
    assert len(queue_of(job, SECOND)) == 25
