"""What `time` does for the newest rows, and how near the reported recall is to the next period's.

python -m benchmarks.forward DATA/linked

Each case is a table as it stood at some moment. Its newest rows have no labels yet, and are the next period. Without
`time`, the model is fitted on the older rows alone, which is the best that can be done by hand.
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import pu_spark as pu
from benchmarks.linked import SETS
from benchmarks.measure import show
from tests.stored import read
from tests.streams import payments

TIMES = {
    "cloudwalk_chargebacks": "transaction_date",
    "cartel_japan": "date",
    "chicago_inspections": "inspection_date",
    "korea_customs": "date",
    "synthetic": "time",
}
ENDS = (0.6, 0.8, 1.0)  # the moments, as shares of the rows
PERIOD = 0.2
BUDGETS = {"5pct": 0.05, "10pct": 0.1}


class Case(NamedTuple):
    name: str
    frame: pd.DataFrame  # with `id` and `known`
    entities: list[str]
    is_next: np.ndarray
    truth: np.ndarray  # of the next period


def cases(folder: Path, names: list[str]) -> Iterator[Case]:
    for name in names:
        if name == "synthetic":
            frame = payments(20_000).rename(columns={"truth": "y"})
            frame["known"] = frame.pop("confirmed_at").notna()
            entities = ["card", "device"]
        else:
            frame = pd.read_parquet(folder / f"{name}.parquet")
            frame["known"] = frame.y == 1
            entities = SETS[name][0]
        time = TIMES[name]
        frame = frame[frame[time] <= frame[time][frame.y == 1].max()]  # the cartel's last years have no positives
        for end in ENDS:
            last_old, last = frame[time].quantile([end - PERIOD, end], interpolation="lower")
            table = frame[frame[time] <= last].copy()
            is_next = (table[time] > last_old).to_numpy()
            table["known"] &= ~is_next
            yield Case(name, table, entities, is_next, table.pop("y").to_numpy()[is_next] == 1)


def figures(case: Case, with_time: bool) -> list[dict]:
    keys = {"id": "id", "label": "known", "entities": case.entities}
    time = TIMES[case.name]
    if with_time:
        model = pu.fit(case.frame, time=time, **keys)
    else:
        model = pu.fit(case.frame[~case.is_next], exclude=[time], trusted_columns=list(case.frame), **keys)
    scores = model.score(case.frame).score.to_numpy()[case.is_next]
    ranked = case.truth[np.argsort(-scores)]
    metrics = model.metrics.set_index("metric")
    rows = []
    for budget, share in BUDGETS.items():
        true = ranked[: round(share * len(ranked))].sum() / ranked.sum()
        reported = metrics.loc[f"{'forward_' if with_time else ''}recall_at_{budget}"]
        rows.append(
            {
                "set": case.name,
                "time": "with" if with_time else "without",
                "AP": average_precision_score(case.truth, scores),
                "error of recall": abs(reported.value - true),
                "interval holds": float(reported.lower <= true <= reported.upper),
                "its width": reported.upper - reported.lower,
            }
        )
    return rows


def cloudwalk_top(folder: Path, seed: int) -> int:
    """The frauds in the top 100 of one run, with the newest 30% of the labels hidden."""
    frame = pd.read_parquet(folder / "cloudwalk_chargebacks.parquet")
    times = frame.transaction_date
    cut = times.quantile(0.7)
    frauds = frame.id[frame.y == 1]
    with tempfile.TemporaryDirectory() as work:
        frame.assign(y=frame.y * (times <= cut)).to_parquet(f"{work}/in.parquet")
        config = {"input": f"{work}/in.parquet", "output": f"{work}/out", "id": "id", "label": "y", "seed": seed}
        config |= {"time": "transaction_date", "entities": SETS["cloudwalk_chargebacks"][0]}
        pu.run(config | {"review": {"recent": times.max() - cut}})
        queue = read(f"{work}/out/review_queue")
    return int(queue.id[queue.kind == "top"].isin(frauds).sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="the folder of the linked sets")
    parser.add_argument("--sets", nargs="+", choices=TIMES, default=list(TIMES))
    asked = parser.parse_args()
    print("CloudWalk frauds in the top 100, by seed:", [cloudwalk_top(asked.folder, seed) for seed in range(5)])
    rows = [row for case in cases(asked.folder, asked.sets) for way in (False, True) for row in figures(case, way)]
    means = pd.DataFrame(rows).groupby(["set", "time"], sort=False).mean().unstack(sort=False)
    means.loc["mean"] = means.mean()
    show(means, "The next period: average precision, and reported recall at 5% and 10% against the true one")


if __name__ == "__main__":
    main()
