from itertools import cycle

import numpy as np
import pandas as pd
import pytest

import pu_spark as pu
from pu_spark.core.errors import InputError
from pu_spark.data.roles import TableSettings
from pu_spark.demo import synthetic_accounts
from pu_spark.job.fitting import NewModel
from pu_spark.review.leaks.clocks import date_ranks
from pu_spark.review.leaks.status_search import best_ranges, in_range
from pu_spark.review.leaks.suspects import cumulative_shares
from tests.tables import blobs, noisy_classes, source

START = pd.Timestamp("2020-01-01")


def checked(frame, task="pu", **keys):
    table = source(frame, task, **keys)
    NewModel(pu.PUBagging() if task == "pu" else pu.DPS()).check_sample(table, TableSettings(**{"id": "id"} | keys))
    return table.journal.warnings


def refusal(frame, **keys):
    with pytest.raises(InputError) as caught:
        checked(frame, **keys)
    return str(caught.value)


def accounts(seed=0, rows=6000, shift=1.0):
    return *blobs(rows, prior=0.06, labelled=0.3, shift=shift, seed=seed), np.random.default_rng([1, seed])


def flagged(random, rows, of_these=0.9, of_others=0.01):
    return random.random(len(rows)) < np.where(rows, of_these, of_others)


FORMS = {
    "boolean": lambda flag, random: flag,
    "category": lambda flag, random: np.where(flag, "blocked", random.choice(["new", "open"], len(flag))),
    "amount": lambda flag, random: flag * random.lognormal(size=len(flag)),
    "signed amount": lambda flag, random: flag * random.normal(size=len(flag)),
    "middle code": lambda flag, random: np.where(flag, 2, random.choice([1, 3], len(flag))),
    "erased": lambda flag, random: np.where(flag, np.nan, random.normal(size=len(flag))),
    "date": lambda flag, random: (START + pd.to_timedelta(random.integers(900, size=len(flag)), "D")).where(flag),
    "case number": lambda flag, random: np.where(flag, [f"case {row}" for row in range(len(flag))], None),
    "text with a word": lambda flag, random: np.where(flag, "called, then blocked", "called"),
    "text at all": lambda flag, random: np.where(flag, random.choice(list("uvwxyz"), len(flag)), None),
}


def taking_turns(cases, variants):
    """Each case with the next of the variants, so that both are covered without trying every pair."""
    return list(zip(cases, cycle(variants)))


@pytest.mark.parametrize(("form", "rates"), taking_turns([*FORMS] * 2, [(0.9, 0.01), (1, 0), (0.7, 0.005)]), ids=str)
def test_a_status_column_stops_in_any_form(form, rates):
    frame, _, random = accounts()
    frame["status"] = FORMS[form](flagged(random, frame.s, *rates), random)
    message = refusal(frame, text=["status"] * form.startswith("text"))
    assert message.startswith("Column 'status' gives the label away")
    assert message.count("Column '") == 1


def test_the_message_gives_the_true_shares_and_both_ways_out():
    frame, _, random = accounts()
    frame["Status"] = np.where(flagged(random, frame.s), "blocked", "open")
    in_u, in_p = (frame.Status == "blocked").groupby(frame.s).mean()
    message = refusal(frame)
    assert f"is 'blocked' in {in_p:.1%} of the known positives and {in_u:.1%} of the unlabeled rows" in message
    assert "List 'Status' under `exclude`, or under `trusted_columns`" in message
    assert refusal(frame.sample(frac=1, random_state=0)) == message
    assert checked(frame, exclude="status") == checked(frame, trusted_columns="STATUS") == []
    assert "Did you mean 'Status'?" in refusal(frame, trusted_columns="statsu")


def test_fit_and_compare_stop():
    frame, _, _ = accounts()
    for verb in (pu.fit, pu.compare):
        with pytest.raises(InputError, match="'copy' gives the label away"):
            verb(frame.assign(copy=frame.s), id="id", label="s")


def test_leaks_cannot_vouch_for_each_other():
    frame, _, random = accounts()
    flag = flagged(random, frame.s)
    frame = frame.assign(blocked=flag, closed=flag, refunded=flag & (random.random(len(flag)) < 0.3))
    assert "List 'blocked', 'closed', 'refunded' under" in refusal(frame)
    assert "List 'closed', 'refunded' under" in refusal(frame, trusted_columns="blocked")


@pytest.mark.parametrize("seed", range(4))
def test_the_same_flag_stops_on_the_known_positives_and_passes_on_all_of_them(seed):
    frame, truth, random = accounts(seed)
    rates = random.uniform(0.7, 1), random.uniform(0, 0.01)
    assert "'flag'" in refusal(frame.assign(flag=flagged(random, frame.s, *rates)))
    assert checked(frame.assign(flag=flagged(random, truth, *rates))) == []


@pytest.mark.parametrize("seed", range(3))
def test_a_lone_honest_column_is_only_warned_of(seed):
    frame, truth = blobs(8000, prior=0.02, labelled=0.3, shift=0, seed=seed)
    (warning,) = checked(frame.assign(flag=truth))
    assert warning.startswith("Column 'flag' is 1 in 100.0% of the known positives")
    assert checked(frame.assign(flag=truth), trusted_columns="flag") == []


def test_independent_causes_pass():
    frame, _, random = accounts(rows=20_000, shift=0)
    flag = random.random(len(frame)) < 0.04
    known = flag & (frame.a > 0) & (random.random(len(frame)) < 0.5)
    checked(frame.assign(flag=flag, s=known))


@pytest.mark.parametrize("seed", range(10))
def test_tiny_tables_pass(seed):
    frame, truth = blobs(400, prior=0.1, shift=5, seed=seed)
    checked(frame.assign(s=truth & (truth.cumsum() <= 10 + seed)))


def test_hidden_positives_that_the_sample_missed_are_not_evidence():
    frame, truth = blobs(60_000, prior=0.0008, labelled=0.4, shift=0)
    checked(frame.assign(flag=truth), sample_rows=200)


def test_a_table_with_every_positive_known_passes():
    frame, truth, random = accounts(shift=0)
    frame[list("abcd")] += 2 * truth[:, None]
    checked(frame.assign(s=truth, flag=flagged(random, truth)))


def test_the_demo_passes():
    frame = synthetic_accounts().drop(columns="truly_fraud")
    assert checked(frame, id="account_id", label="confirmed_fraud", text="last_message") == []


ORDERS = {
    "serial": lambda rows: 500 + 3 * rows,
    "ClaimNumber": lambda rows: rows**2,
    "opened": lambda rows: START + pd.to_timedelta(rows // 10, "D"),
    "day": lambda rows: (START + pd.to_timedelta(rows // 10, "D")).strftime("%Y%m%d").astype(int),
}


@pytest.mark.parametrize("column", ORDERS)
def test_an_order_stops_only_when_the_newer_cases_are_unconfirmed(column):
    frame, _, _ = accounts()
    frame[column] = ORDERS[column](np.arange(len(frame)))
    assert checked(frame) == []
    older = frame.assign(s=frame.s * (frame.id < 3000), year=frame.id // 1500)
    message = refusal(older)
    assert message.startswith(f"Column '{column}'")
    assert "only says which rows are older" in message
    assert checked(older, trusted_columns=column) == []


def test_true_effects_of_dates_and_amounts_pass():
    frame, truth, random = accounts()
    days = pd.to_timedelta(random.exponential(np.where(truth, 60, 700)).astype(int), "D")
    checked(frame.assign(opened=START - days))
    checked(frame.assign(cents=random.integers(np.where(truth, 10**6, 10**7))))
    age = random.uniform(0, 1, len(frame))
    known = random.random(len(frame)) < 0.4 * age**4
    checked(frame.assign(born=START - pd.to_timedelta((age * 20_000).astype(int), "D"), s=known))


def many_accounts(seed=0, shift=1.2):
    return accounts(seed, rows=20_000, shift=shift)


def partial_flags(form, count, rows, of_others, random):
    owner = random.integers(count, size=len(rows))
    flags = (flagged(random, rows, owner == number, of_others) for number in range(count))
    return {f"flag{number}": FORMS[form](flag, random) for number, flag in enumerate(flags)}


@pytest.mark.parametrize(
    ("form", "sharing"), taking_turns([*FORMS] * 2, [(10, 0.003), (2, 0.01), (4, 0), (10, 0)]), ids=str
)
def test_flags_that_share_the_known_positives_stop_and_those_that_share_all_positives_pass(form, sharing):
    count, of_others = sharing
    frame, truth, random = many_accounts()
    flags = partial_flags(form, count, frame.s, of_others, random)
    text = list(flags) if form.startswith("text") else []
    message = refusal(frame.assign(**flags), text=text)
    assert {column for column in [*frame, *flags] if f"Column '{column}'" in message} == set(flags)
    assert checked(frame.assign(**partial_flags(form, count, truth, of_others, random)), text=text) == []


def test_a_lone_partial_flag_stops_unless_its_rows_are_one_group():
    frame, _, _ = many_accounts()
    flag = (frame.s == 1) & (frame.id % 5 == 0)
    frame = frame.assign(sued=flag, customer=frame.id.mask(flag, -1))
    assert "'sued' gives the label away" in refusal(frame, exclude="customer")
    assert checked(frame, group="customer") == []


def test_outcomes_among_many_ordinary_states_stop():
    frame, _, random = many_accounts()
    event = np.where(frame.s, random.choice(["sued", "shut", "jailed"], len(frame)), frame.id.mod(20).astype(str))
    assert "'event' gives the label away" in refusal(frame.assign(event=event))


@pytest.mark.parametrize(("shift", "spelling"), [(0, int), (1.2, str), (1.2, int)])
@pytest.mark.parametrize(("merchants", "known"), [(3, 0.95), (30, 0.7), (30, 0.95), (30, 1)])
def test_merchants_with_repeated_fraud_never_stop(merchants, known, shift, spelling):
    frame, truth, random = many_accounts(shift=shift)
    repeats = flagged(random, truth, 0.4, 0)
    codes = np.where(repeats, random.integers(merchants, size=len(frame)), random.integers(merchants, 500, len(frame)))
    labels = np.where(repeats, random.random(len(frame)) < known, frame.s)
    checked(frame.assign(merchant_id=codes.astype(spelling), s=labels))


CALENDAR = pd.date_range(START, "2021-12-31")
TENURE = (CALENDAR[-1] - CALENDAR).days
SPELLINGS = {
    "year": CALENDAR.year,
    "yyyymm": CALENDAR.strftime("%Y%m").astype(int),
    "seconds": (CALENDAR - pd.Timestamp(0)).total_seconds(),
    "milliseconds": (CALENDAR - pd.Timestamp(0)).total_seconds() * 1000,
    "day number": 500 - TENURE,
    "tenure in days": TENURE,
    "tenure in months": TENURE * 24 // 730,
    "tenure in years": TENURE / 365.25,
    "quarter": CALENDAR.to_period("Q").astype(str),
    **{text: CALENDAR.strftime(text) for text in ("%Y", "%Y-%m", "%Y-%m-%d", "%d.%m.%Y", "%m/%d/%y", "%B %Y")},
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_date_in_any_spelling_stops_only_when_the_newer_cases_are_unconfirmed(spelling):
    frame, _, random = many_accounts()
    days = random.integers(len(CALENDAR), size=len(frame))
    frame["x"] = SPELLINGS[spelling][days]
    assert checked(frame) == []
    assert refusal(frame.assign(s=frame.s * (days < 366))).startswith("Column 'x' only says which rows are older")


@pytest.mark.parametrize(
    "text",
    ["%Y%m%d", "%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M", "%m/%d/%Y", "%d-%m-%y", "%d %b %Y", "%a, %B %d, %Y", "%b-%y"],
)
def test_dates_in_text_are_put_in_order(text):
    dates = pd.Series(pd.date_range(START, periods=40, freq="33D")).sample(frac=1, random_state=0)
    assert date_ranks(list(dates.dt.strftime(text))).tolist() == dates.index.tolist()


def test_other_text_is_not_read_as_dates():
    assert date_ranks(["market", "decline", "shop 12", "may"]) is None
    assert date_ranks([f"M{code}" for code in range(0, 9000, 50)]) is None


def test_a_tenure_needs_its_name_when_the_other_columns_are_noise():
    frame, _, random = many_accounts(shift=0)
    days = random.integers(730, size=len(frame))
    frame["s"] *= days > 300
    assert "only says which rows are older" in refusal(frame.assign(accountAge=days))
    (warning,) = checked(frame.assign(x=days))
    assert warning.startswith("Column 'x' is below")


def test_a_date_is_only_warned_of_when_positives_end_in_a_gap_of_the_table():
    frame, _, _ = many_accounts()
    newer = frame.id >= 10_000
    opened = START + pd.to_timedelta(frame.id // 20 + 300 * newer, "D")
    (warning,) = checked(frame.assign(opened=opened, s=frame.s * ~newer))
    assert warning.startswith("Column 'opened' is after")


MEASUREMENTS = {
    "shorter": lambda truth, random: random.lognormal(np.where(truth, 10.3, 11.5), 0.8).astype(int),
    "longer": lambda truth, random: random.lognormal(np.where(truth, 13, 11.5), 0.8).astype(int),
    "rank": lambda truth, random: np.argsort(np.argsort(random.normal(-1.5 * truth))),
    "capped": lambda truth, random: random.integers(np.where(truth, 500, 1000)),
    "floored": lambda truth, random: random.integers(np.where(truth, 400, 0), 1000),
    "new is riskier": lambda truth, random: random.exponential(np.where(truth, 60, 700)).astype(int),
    "new is safer": lambda truth, random: (1000 * random.beta(np.where(truth, 4, 1), 1)).astype(int),
}


@pytest.mark.parametrize("column", ["fill_time", "price_index", "tenure_days"])
@pytest.mark.parametrize("measurement", MEASUREMENTS)
def test_honest_measurements_pass_under_any_name(measurement, column):
    frame, truth, random = many_accounts()
    assert checked(frame.assign(**{column: MEASUREMENTS[measurement](truth, random)})) == []


def test_a_filter_is_only_warned_of_a_copy_of_its_labels():
    frame, _ = noisy_classes()
    assert checked(frame, "noise") == []
    for copy in (frame.s.astype(str), frame.s + frame.x3 / 100):
        (warning,) = checked(frame.assign(copy=copy), "noise")
        assert warning.startswith("Column 'copy' alone reproduces")
        assert checked(frame.assign(copy=copy), "noise", trusted_columns="copy") == []


@pytest.mark.parametrize("seed", range(30))
def test_the_range_found_is_the_best_of_all(seed):
    random = np.random.default_rng(seed)
    codes, positive = random.integers(6, size=40), random.permutation(40) < 12
    numbers = np.where(codes == 5, np.nan, codes)

    def gain(rows):
        return rows[positive].mean() - 2 * rows[~positive].mean()

    runs = [(codes >= low) & (codes < high) for low in range(7) for high in range(low, 7)]
    values, in_p, in_u = cumulative_shares(numbers[None], positive)
    start, end, outside, _, _ = (part[0] for part in best_ranges(in_p, in_u, 2))
    rows, _ = in_range(numbers, values[0], start, end, outside, "")
    assert gain(rows) == pytest.approx(max(gain(run ^ flip) for run in runs for flip in (False, True)))
