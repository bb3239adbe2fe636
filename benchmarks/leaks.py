"""How often the leak check stops, warns and passes, on leaking tables and on honest ones.

python -m benchmarks.leaks DATA
"""

import argparse
import logging
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import pu_spark as pu
from benchmarks.datasets import Case, hide, pu_cases, read, synthetic
from benchmarks.measure import show
from benchmarks.sampled import sampled
from pu_spark.core.errors import InputError
from pu_spark.demo import synthetic_accounts
from pu_spark.job.sampling import SampledTable
from pu_spark.review.leaks import check_leaks

RATES = (0.9, 0.01), (1.0, 0.0), (0.7, 0.005)
START = pd.Timestamp("2020-01-01")


class Trial(NamedTuple):
    kind: str
    name: str
    frame: pd.DataFrame  # with the label `known`
    leaks: tuple[str, ...] = ()
    text: tuple[str, ...] = ()


def table_of(frame: pd.DataFrame, **keys: Any) -> SampledTable:
    return sampled(frame.assign(row=np.arange(len(frame))), "pu", id="row", label="known", **keys)


def outcome(trial: Trial) -> str:
    table = table_of(trial.frame, text=trial.text)
    table.sample()
    table.journal.warnings.clear()
    try:
        check_leaks(table, ())
    except InputError as error:
        named = {column for column in trial.frame if f"Column '{column}'" in str(error)}
        return "stopped" if named == set(trial.leaks) or not trial.leaks else "stopped, other names"
    return "warned" if table.journal.warnings else "passed"


def status_forms(flag: np.ndarray, random: np.random.Generator) -> dict[str, dict[str, Any]]:
    rows = len(flag)
    reasons = random.choice(["chargeback", "manual"], rows)
    notes = random.choice(["called twice", "sent a letter", "no reply", ""], rows)
    return {
        "boolean": {"status": flag},
        "category": {"status": np.where(flag, reasons, random.choice(["open", "idle", "new"], rows))},
        "number": {"status": flag * random.lognormal(4, 1, rows)},
        "date": {"status": (START + pd.to_timedelta(random.integers(900, size=rows), "D")).where(flag)},
        "word": {"status": np.char.add(notes, np.where(flag, " blocked", ""))},
        "pair": {"status": flag, "reason": np.where(flag, reasons, None)},
    }


def leaking(case: Case) -> Iterator[Trial]:
    name, random = f"{case.table} {case.labelled} {case.seed}", np.random.default_rng([7, case.seed])
    for of_p, of_u in RATES:
        for form in status_forms(case.known, random):
            columns = status_forms(random.random(len(case.known)) < np.where(case.known, of_p, of_u), random)[form]
            kind, text = f"status on {of_p:.0%} of P, {of_u:.1%} of U", ("status",) * (form == "word")
            yield Trial(kind, f"{name} {form}", case.frame.assign(**columns), tuple(columns), text)
    order = random.permutation(len(case.known))
    dates = START + pd.to_timedelta(order * 1000 // len(order), "D")
    for older, (column, values) in product((0.5, 0.8), {"serial": 10_000 + order, "opened": dates}.items()):
        known = hide(case.truth & (order < older * len(order)), case.labelled / older, random)
        frame = case.features.assign(known=known, **{column: values})
        yield Trial(f"`{column}`, oldest {older:.0%} confirmed", name, frame, (column,))


def partial_flags(case: Case) -> Iterator[Trial]:
    """Each known positive has one of several flags, whose forms differ."""
    name, random = f"{case.table} {case.labelled} {case.seed}", np.random.default_rng([9, case.seed])
    rows = len(case.known)
    for count, of_u in product((3, 10), (0, 0.002)):
        owner = random.integers(count, size=rows)
        columns = {}
        for number in range(count):
            flag = np.where(case.known, owner == number, random.random(rows) < of_u)
            form = ("boolean", "word", "number", "category", "date")[number % 5]
            columns[f"{form}_{number}"] = status_forms(flag, random)[form]["status"]
        kind = f"{count} flags share P, each on {of_u:.1%} of U"
        text = tuple(column for column in columns if column.startswith("word"))
        yield Trial(kind, name, case.frame.assign(**columns), tuple(columns), text)
    flag = case.known & (random.random(rows) < 0.25)
    yield Trial("one flag on 25% of P, none of U", name, case.frame.assign(status=flag), ("status",))
    flag = random.random(rows) < np.where(case.known, 0.9, 0.1)
    yield Trial("status on 90% of P, 10.0% of U", name, case.frame.assign(status=flag), ("status",))


def written_dates(case: Case) -> Iterator[Trial]:
    """Only the first of two years has confirmed cases."""
    name, random = f"{case.table} {case.labelled} {case.seed}", np.random.default_rng([10, case.seed])
    days = random.integers(731, size=len(case.known))
    calendar = pd.date_range(START, periods=731)
    known = hide(case.truth & (days < 366), 2 * case.labelled, random)
    spellings = {
        ("as a number", "year"): calendar.year,
        ("as a number", "yyyymm"): 100 * calendar.year + calendar.month,
        ("as a number", "epoch"): (calendar - pd.Timestamp(0)).total_seconds() * 1000,
        ("as text", "day"): calendar.strftime("%d/%m/%Y"),
        ("as text", "month"): calendar.strftime("%b %Y"),
        ("as a tenure, so named", "tenure"): (calendar[-1] - calendar).days,
        ("as a tenure, named `x`", "x"): (calendar[-1] - calendar).days,
    }
    for (kind, column), values in spellings.items():
        frame = case.features.assign(known=known, **{column: values[days]})
        yield Trial(f"date {kind}", f"{name} {column}", frame, (column,))


def honest_columns(case: Case) -> Iterator[Trial]:
    name, random = f"{case.table} {case.labelled} {case.seed}", np.random.default_rng([11, case.seed])
    truth, rows = case.truth, len(case.truth)
    measurements = {
        "fill_time": random.lognormal(np.where(truth, 10.3, 11.5), 0.8).astype(int),
        "price_index": random.lognormal(np.where(truth, 13, 12), 0.5).astype(int),
        "rank": np.argsort(np.argsort(random.normal(-1.5 * truth))),
        "capped_price": random.integers(np.where(truth, 500, 1000)),
    }
    for column, values in measurements.items():
        yield Trial(f"honest `{column}`", name, case.frame.assign(**{column: values}))
    for effect, scale in (("riskier", 60), ("safer", 2500)):
        tenure = random.gamma(np.where(truth, 2, 1), np.where(truth, scale, 700)).astype(int)
        yield Trial(f"honest tenure, new accounts {effect}", name, case.frame.assign(tenure=tenure))
    owner = random.integers(5, size=rows)
    flags = {f"flag_{number}": np.where(truth, owner == number, random.random(rows) < 0.002) for number in range(5)}
    yield Trial("5 honest flags share all positives", name, case.frame.assign(**flags))
    is_repeat = truth & (random.random(rows) < 0.4)
    merchant = np.where(is_repeat, random.integers(20, size=rows), random.integers(20, 1000, size=rows))
    for share in (0.7, 0.95):
        known = np.where(is_repeat, random.random(rows) < share, case.known)
        frame = case.features.assign(known=known, merchant=merchant.astype(str))
        yield Trial("merchants with repeated fraud, 70% or 95% known", f"{name} {share}", frame)


def linked_tables(data: Path, seeds: int) -> Iterator[Trial]:
    """Tables with dates and with ids of firms, users and devices, labeled at random or only when older."""
    for path in sorted((data / "linked").glob("*.parquet")):
        frame = pd.read_parquet(path)
        if "y" not in frame:
            continue
        truth = frame.pop("y").to_numpy() == 1
        for share, seed in product((0.1, 0.3, 0.5), range(seeds)):
            known = hide(truth, share, np.random.default_rng(seed))
            name = f"{path.stem} {share} {seed}"
            yield Trial("linked tables, random labels", name, frame.drop(columns="id").assign(known=known))
            for column in frame.select_dtypes("datetime"):
                if truth[frame[column].rank(pct=True) > 0.6].any():
                    known_older = known & (frame[column].rank(pct=True) <= 0.6).to_numpy()
                    leaky = frame.drop(columns="id").assign(known=known_older)
                    yield Trial("linked tables' own dates, oldest 60% confirmed", name, leaky, (column,))


def clean(case: Case) -> Iterator[Trial]:
    name, random = f"{case.table} {case.labelled} {case.seed}", np.random.default_rng([8, case.seed])
    yield Trial("clean, random labels", name, case.frame)
    frame, keys = case.frame.assign(known=case.truth), {"id": "row", "label": "known", "seed": case.seed}
    yield Trial("clean, `gap` labels", name, pu.hide_positives(frame, case.labelled, "gap", **keys))
    numbers = case.features.select_dtypes("number")
    by = numbers.corrwith(frame.known).abs().idxmax()
    yield Trial("clean, `sar` labels", name, pu.hide_positives(frame, case.labelled, "sar", by, **keys))
    flag = random.random(len(frame)) < np.where(case.truth, 0.9, 0.01)
    yield Trial("honest flag on 90% of all positives", name, case.frame.assign(flag=flag))
    days = random.exponential(np.where(case.truth, 60, 700)).astype(int)
    yield Trial("new accounts are riskier", name, case.frame.assign(opened=START - pd.to_timedelta(days, "D")))


def named_tables(data: Path, seeds: int) -> Iterator[Trial]:
    sales = pd.read_parquet(data / "sales_fraud.parquet").rename(columns={"y": "known"}).drop(columns="report_id")
    yield Trial("sales with `inspection`", "", sales, ("inspection",))
    yield Trial("sales without it", "", sales.drop(columns="inspection"))
    vehicles = pd.read_parquet(data / "tables/vehicle_insurance_fraud.parquet")
    truth, older = vehicles.pop("y").to_numpy() == 1, (vehicles.PolicyNumber.rank(pct=True) < 0.5).to_numpy()
    for seed, share in product(range(seeds), (0.1, 0.3)):
        random = np.random.default_rng(seed)
        frame = vehicles.assign(known=hide(truth & older, share / 0.5, random))
        yield Trial("`PolicyNumber`, oldest 50% confirmed", f"{share} {seed}", frame, ("PolicyNumber",))
        yield Trial(
            "`PolicyNumber`, random labels", f"{share} {seed}", vehicles.assign(known=hide(truth, share, random))
        )
    for seed in range(seeds):
        accounts = synthetic_accounts(seed=seed).drop(columns="truly_fraud")
        yield Trial("demo", str(seed), accounts.rename(columns={"confirmed_fraud": "known"}), text=("last_message",))
    for folder in ("uci", "text"):
        for path in sorted((data / folder).glob("*.parquet")):
            frame, labels = read(path)
            for label, share in product(np.unique(labels), (0.2, 0.5, 1.0)):
                for seed in range(seeds if share < 1 and folder == "uci" else 1):
                    known = hide(labels == label, share, np.random.default_rng(seed))
                    kind = f"{folder}, {'every positive known' if share == 1 else '20% or 50% known'}"
                    if known.sum() >= 10:
                        name, text = f"{path.stem} {label} {share} {seed}", ("text",) * (folder == "text")
                        yield Trial(kind, name, frame.assign(known=known), text=text)


def honest_synthetic(seeds: int) -> Iterator[Trial]:
    sizes = (300, 10), (1_000, 25), (5_000, 50), (20_000, 300)
    for seed, (rows, known), share in product(range(5 * seeds), sizes, (0.1, 0.3, 0.5)):
        random, prior = np.random.default_rng([seed, rows, round(10 * share)]), known / share / rows
        noise = pd.DataFrame(random.normal(size=(rows, 6)), columns=list("abcdef"))
        truth = random.permutation(rows) < prior * rows
        flag = random.random(rows) < np.where(truth, 0.95, 0.005)
        common = random.random(rows) < 1.5 * prior
        causes = 8 * common + noise.a + noise.b + random.logistic(size=rows)
        designs = {
            "one honest column, the rest noise": (noise.assign(flag=flag), truth),
            "one honest measurement, the rest noise": (noise.assign(a=noise.a + 5 * truth), truth),
            "columns independent within a class": (noise.add(0.5 * truth, axis=0).assign(flag=flag), truth),
            "independent causes": (noise.assign(flag=common), (causes.rank(pct=True) > 1 - prior).to_numpy()),
        }
        for kind, (frame, positive) in designs.items():
            name = f"{rows} {share} {seed}"
            yield Trial(f"synthetic: {kind}", name, frame.assign(known=hide(positive, share, random)))


def seconds(rows: int, columns: int) -> float:
    features, truth = synthetic(rows, 0.1, 0, columns)
    table, times = table_of(features.assign(known=hide(truth, 0.3, np.random.default_rng(0)))), []
    table.sample()
    for _ in range(3):
        start = time.process_time()
        check_leaks(table, ())
        times.append(time.process_time() - start)
    return min(times)


CASE_PARTS = {part.__name__: part for part in (leaking, partial_flags, written_dates, clean, honest_columns)}
PARTS = [*CASE_PARTS, "named_tables", "linked_tables", "honest_synthetic"]


def trials(data: Path, seeds: int, parts: list[str]) -> Iterator[Trial]:
    for name, part in CASE_PARTS.items():
        if name in parts:
            for case in pu_cases(data / "tables", seeds):
                yield from part(case)
    if "named_tables" in parts:
        yield from named_tables(data, seeds)
    if "linked_tables" in parts:
        yield from linked_tables(data, seeds)
    if "honest_synthetic" in parts:
        yield from honest_synthetic(seeds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of sales_fraud.parquet, tables/, linked/, uci/ and text/")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    logging.getLogger("pu_spark").setLevel(logging.ERROR)
    chosen = trials(arguments.data, arguments.seeds, arguments.parts)
    results = pd.DataFrame(
        [(bool(one.leaks), one.kind, one.name, outcome(one)) for one in chosen],
        columns=["leaks", "kind", "name", "outcome"],
    )
    for leaks, title in ((True, "Tables that leak"), (False, "Honest tables")):
        own = results[results.leaks == leaks]
        if own.empty:
            continue
        show(pd.crosstab(own.kind, own.outcome), title)
        for wrong in own[(own.outcome == "stopped") != leaks].itertuples():
            print(f"{wrong.outcome}: {wrong.kind}: {wrong.name}")
    for rows, columns in ((1_000, 30), (250_000, 30), (4_000, 5_000)):
        print(f"{rows:,} rows of {columns:,} columns with no suspect: {seconds(rows, columns):.3f} s")


if __name__ == "__main__":
    main()
