"""Jobs with `time`."""

import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import yaml
from sklearn.metrics import roc_auc_score

import pu_spark as pu
from pu_spark.cli.init import config_text
from tests.conftest import local_only
from tests.job.conftest import FIRST, SECOND, THIRD
from tests.streams import START, payments, seen_on

STREAM = payments()
TABLE = seen_on(STREAM, 180)
TRUTH = STREAM.truth[TABLE.index]
QUICK = {"trees": 20}
KEYS = {"id": "id", "label": "label", "time": "time", "label_delay": "20d"}
LINKED = KEYS | {"entities": ["card", "device"]}
IS_YOUNG = TABLE.time > TABLE.time.max() - pd.Timedelta(days=20)


def figures(model):
    return model.metrics.set_index("metric")


def test_a_night_gives_the_scores_of_the_python_api_and_finds_young_frauds(job):
    result = job.run(TABLE, **LINKED)
    job.assert_scores_of(TABLE, **LINKED)
    assert result.row_counts["young"] == IS_YOUNG.sum()
    assert figures(result).value["label_delay_days"] == 20
    scores = job.rows("scores").set_index("id").score[TABLE.id[IS_YOUNG]]
    assert roc_auc_score(TRUTH[IS_YOUNG], scores) > 0.75


def test_the_labels_of_young_rows_change_no_score_and_no_figure():
    relabeled = TABLE.assign(label=np.where(IS_YOUNG, TABLE.id % 2 == 0, TABLE.label))
    one, other = (pu.fit(each, QUICK, **LINKED) for each in (TABLE, relabeled))
    assert one.score(TABLE).score.tolist() == other.score(relabeled).score.tolist()
    pd.testing.assert_frame_equal(one.metrics, other.metrics)


def test_counts_over_the_whole_table_leave_young_rows_out():
    counted = pu.fit(TABLE, "one_dnf", **KEYS).tables["positive_features"].iloc[0]
    assert counted.labeled_rows / counted.labeled_rate == pytest.approx(TABLE.label[~IS_YOUNG].sum())


def test_a_budget_counts_young_rows_too():
    scores = pu.fit(TABLE, QUICK | {"threshold": {"budget": 200}}, **KEYS | {"label_delay": "60d"}).score(TABLE)
    assert (scores.is_predicted_positive & ~scores.is_labeled).sum() == pytest.approx(200, abs=3)


def test_the_delay_is_estimated_and_said():
    model = pu.fit(TABLE.assign(label=TABLE.label & (TABLE.time < "2024-05-10")), QUICK, **KEYS | {"label_delay": None})
    assert 50 <= figures(model).value["label_delay_days"] < 60  # among rings, a sharp end is placed a little late
    assert any("`label_delay` is estimated at" in warning for warning in model.warnings)


def test_a_delay_that_is_far_too_short_is_warned_of():
    table = TABLE.assign(label=TABLE.label & (TABLE.time < START + pd.Timedelta(days=120)))
    assert any("are few for the last" in each for each in pu.fit(table, QUICK, **KEYS).warnings)


def test_no_instant_is_a_feature():
    """Whole weeks later, with another date moved along, every row scores the same. A snapshot's date tells nothing."""
    table = TABLE.assign(opened=TABLE.time - pd.to_timedelta(np.where(TRUTH, 3, 300) + TABLE.id % 50, "D"))
    table["snapshot"] = table.time.max().date()
    model = pu.fit(table, QUICK, **KEYS)
    later = table.assign(**{name: table[name] + pd.Timedelta(weeks=100) for name in ("time", "opened")})
    assert model.score(later).score.tolist() == model.score(table).score.tolist()
    assert figures(model).value.filter(like="importance:").idxmax() == "importance:opened"


def test_a_row_is_not_compared_with_a_few_later_peers():
    """Each shop's later rows count its past cases, so that a row below its shop's usual count is a case."""
    random = np.random.default_rng(0)
    table = pd.DataFrame({"id": range(6000), "time": START + pd.to_timedelta(range(6000), "h")})
    table["shop"] = random.permutation(np.arange(6000) // 4).astype(str)
    table["label"] = random.random(6000) < 0.1
    table["past_cases"] = table.groupby("shop").label.cumsum() - table.label + table.shop.astype(int) % 7
    assert figures(pu.fit(table, QUICK, id="id", label="label", exclude="time")).value["auc"] > 0.6
    assert figures(pu.fit(table, QUICK, **KEYS)).value["forward_auc"] < 0.56


def test_ages_count_from_the_run_date_when_that_is_earlier(job):
    date = datetime.date(2024, 5, 1)
    result = job.run(TABLE, date, **KEYS)
    assert result.row_counts["young"] == (TABLE.time > "2024-04-12").sum()


def test_dates_serve_as_well_as_timestamps(job):
    table = TABLE.assign(time=TABLE.time.dt.date)
    result = job.run(table, **LINKED)
    job.assert_scores_of(table, **LINKED)
    assert result.row_counts["young"] == (table.time > table.time.max() - datetime.timedelta(20)).sum()


def test_forward_figures_see_a_signal_that_has_gone():
    random = np.random.default_rng(0)
    day = random.uniform(0, 100, 6000)
    label = random.random(6000) < 0.1
    table = pd.DataFrame({"id": range(6000), "time": START + pd.to_timedelta(day, "D"), "label": label})
    table["sign"] = random.normal(3 * label * (day < 74))
    model = pu.fit(table, QUICK, **KEYS | {"label_delay": 0})
    assert figures(model).lower["auc"] > 0.8
    assert figures(model).lower["forward_auc"] < 0.5 < figures(model).upper["forward_auc"]
    assert any("on the newest period" in warning for warning in model.warnings)


def test_forward_recall_lets_the_positives_take_up_the_budget():
    """A fifth of the rows are positive and plain to see, so that a tenth of new rows can hold just half of them."""
    random = np.random.default_rng(0)
    label = np.arange(4000) % 5 == 0
    table = pd.DataFrame({"id": range(4000), "time": START + pd.to_timedelta(range(4000), "h"), "label": label})
    table["sign"] = random.normal(5 * label)
    model = pu.fit(table, QUICK, trusted_columns="sign", **KEYS)
    assert figures(model).value["recall_at_10pct"] > 0.95
    assert figures(model).value["forward_recall_at_10pct"] == pytest.approx(0.5, abs=0.02)


def test_the_probabilities_of_young_rows_add_up_to_their_positives():
    stream = payments(30_000)
    stream["new_sign"] = np.random.default_rng(1).normal(2 * stream.truth)
    table = seen_on(stream, 200).drop(columns="old_sign")
    is_young = table.time > START + pd.Timedelta(days=160)
    table["label"] &= ~is_young
    probability = pu.fit(table, QUICK, prior=0.06, **KEYS | {"label_delay": "40d"}).score(table).probability
    for rows in (is_young, ~is_young):
        assert probability[rows].sum() == pytest.approx(stream.truth[table.index][rows].sum(), rel=0.12)


@local_only
def test_after_a_review_they_add_up_to_the_positives_that_are_left(job):
    stream = payments(15_000).drop(columns=["old_sign", "card", "device"])
    stream["new_sign"] = np.random.default_rng(1).normal(2 * stream.truth)
    table, truth = seen_on(stream, 200), stream.set_index("id").truth
    keys = KEYS | {"label_delay": "60d", "prior": 0.06, "review": {"top": 80, "audit": 0, "recent": "60d"}}
    job.run(table, **keys)
    reviewed = job.rows("review_queue").id
    job.answer(reviewed, np.where(truth[reviewed], "positive", "negative"))
    job.run(date=SECOND, **keys)
    young = table.id[table.time > table.time.max() - pd.Timedelta(days=60)]
    left = job.rows("scores", SECOND).set_index("id").loc[young].query("not is_labeled")
    assert truth[reviewed].sum() > 0.25 * truth[left.index].sum()
    assert left.probability.sum() == pytest.approx(truth[left.index].sum(), rel=0.2)


@local_only
def test_a_sliding_window_does_not_warn_of_its_own_clock(job):
    stream = payments(30_000).drop(columns=["old_sign", "new_sign"])
    for date, day in ((FIRST, 100), (SECOND, 143)):
        table = seen_on(stream, day)
        table = table[table.time > START + pd.Timedelta(days=day - 60)]
        result = job.run(table.assign(posted=table.time + pd.Timedelta(days=1)), date, **LINKED)
    assert [warning for warning in result.warnings if "drifted" in warning] == []


@local_only
def test_a_backfill_uses_no_verdict_on_a_later_queue(job):
    job.run(TABLE, SECOND, **KEYS)
    answered = job.rows("review_queue").id[:30]
    job.answer(answered, "positive")
    assert job.run(date=FIRST, **KEYS).row_counts["labeled"] == TABLE.label.sum()
    assert job.run(date=THIRD, **KEYS).row_counts["labeled"] == TABLE.label.sum() + 30


def test_a_stored_model_keeps_its_time_and_delay(job):
    job.run(TABLE, **LINKED)
    result = job.run(date=SECOND, model="latest", label="label")
    assert result.row_counts["young"] == IS_YOUNG.sum()
    first, second = (job.rows("scores", date).sort_values("id").score.tolist() for date in (FIRST, SECOND))
    assert first == second


def test_a_stored_model_scores_a_table_of_new_rows_alone(job):
    job.run(TABLE, **KEYS)
    fresh = seen_on(STREAM, 190).drop(TABLE.index)
    result = job.run(fresh, SECOND, model="latest", force=True, **KEYS)
    assert result.row_counts["young"] == len(fresh) == job.rows("scores", SECOND).score.count()
    assert "auc" not in figures(result).index


@local_only
def test_a_backfill_takes_no_later_model(job):
    first = job.run(TABLE, FIRST, **KEYS)
    job.run(date=THIRD, **KEYS)
    job.run(date=SECOND, model="latest", **KEYS)
    assert job.rows("runs", SECOND).model_run_id.tolist() == [first.run_id]


@local_only
def test_recent_is_refused_for_a_stored_model_without_time(job):
    job.run(TABLE, label="label", exclude="time")
    with pytest.raises(pu.InputError, match="the stored model has none"):
        job.run(date=SECOND, model="latest", review={"recent": "7d"}, **KEYS)


def test_placeholders_set_no_clock_and_hide_no_date(job):
    table = TABLE.astype({"time": "datetime64[us]"})
    table["opened"] = table.time - pd.to_timedelta(np.where(TRUTH, 3, 300) + table.id % 50, "D").astype(
        "timedelta64[us]"
    )
    old = table.index[~IS_YOUNG]
    table.loc[old[:2], "time"] = np.datetime64("9999-12-31", "us")
    table.loc[old[2:12], "time"] = np.datetime64("1900-01-01", "us")
    result = job.run(table, **KEYS)
    assert result.row_counts["young"] == IS_YOUNG.sum() + 2
    assert figures(result).value.filter(like="importance:").idxmax() == "importance:opened"


def test_no_label_is_counted_where_nothing_shows_when_it_was_known():
    table = TABLE.assign(label=TRUTH)
    for delay, counts_labels in ((None, False), (0, True)):
        names = figures(pu.fit(table, QUICK, **LINKED | {"label_delay": delay})).index
        assert names.str.contains("confirmed").any() == counts_labels


def test_a_class_of_young_rows_alone_is_refused_by_name():
    table = TABLE.assign(label=np.where(IS_YOUNG, "new", np.where(TRUTH, "fraud", "fine")))
    with pytest.raises(pu.InputError, match="every row of class 'new' is younger"):
        pu.fit(table, "label_noise", **KEYS)


@local_only
def test_a_column_that_breaks_in_young_rows_is_warned_of(job):
    job.run(TABLE, **KEYS | {"label_delay": "60d"})
    broken = TABLE.assign(amount=TABLE.amount.mask(TABLE.time > START + pd.Timedelta(days=125)))
    result = job.run(broken, SECOND, **KEYS | {"label_delay": "60d"})
    assert any("'amount' have drifted" in warning for warning in result.warnings)


def test_init_takes_the_later_of_two_likely_times():
    table = pa.Table.from_pandas(TABLE.rename(columns={"time": "paid_at"}), preserve_index=False)
    table = table.add_column(0, "account_created_at", pa.array(TABLE.time - pd.Timedelta(days=400)))
    assert yaml.safe_load(config_text("in.parquet", table, {}))["time"] == "paid_at"


def test_rows_without_a_time_count_as_old():
    table = TABLE.assign(time=TABLE.time.mask(TABLE.id % 10 == 0))
    model = pu.fit(table, QUICK, **LINKED)
    assert f"{table.time.isna().sum()} rows have no 'time'. They count as old, and get no context." in model.warnings
    assert model.score(table).score.notna().all()


def test_the_leak_message_and_init_propose_time():
    table = TABLE.assign(label=TABLE.label & (TABLE.time < START + pd.Timedelta(days=120)))
    table = table.rename(columns={"time": "seen"}).drop(columns=["card", "device"])
    table["new_sign"] = np.random.default_rng(1).normal(2 * TRUTH)
    with pytest.raises(pu.InputError, match="set `time: seen`"):
        pu.fit(table, QUICK, id="id", label="label")
    config = yaml.safe_load(config_text("in.parquet", pa.Table.from_pandas(table, preserve_index=False), {}))
    assert config["time"] == "seen"
    assert "exclude" not in config


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"time": "amount"}, "`time` needs dates or timestamps"),
        ({"time": "tme"}, "Did you mean 'time'"),
        ({"time": None}, "`label_delay` needs `time`"),
        ({"entities": "time"}, "cannot be an entity"),
        ({"time": "never"}, "'never' is empty"),
        ({"label_delay": 30}, "such as 12h, 30d or 2w"),
        ({"label_delay": "1m"}, "such as 12h, 30d or 2w"),
        ({"label_delay": "179d"}, "at least 10 positives"),
        ({"label_delay": "36500d"}, "at least 10 positives"),
    ],
)
def test_bad_settings_are_refused(keys, message):
    with pytest.raises(pu.InputError, match=message):
        pu.fit(TABLE.assign(never=pd.NaT), QUICK, **KEYS | keys)
