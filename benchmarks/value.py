"""How much of the hidden fraud's value the queue's top holds, and how well simulated audits estimate all of it.

python -m benchmarks.value DATA [--seeds 5] [--sets sales cloudwalk_chargebacks korea_customs]

Half of the sales table's frauds are known, and 30% of the other two sets', drawn at random. No prior is given. The
sales table's truth is its confirmed frauds, so a fraud that nobody inspected counts as none.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.audits import AUDITS, TOP, accuracy, queues, tables_of_run
from benchmarks.linked import SETS
from benchmarks.measure import show
from pu_spark.estimates.ranking import HeldOut
from pu_spark.review.audit import Tally, band_odds, bands_of, hidden_value, split_by_worth
from pu_spark.review.value import worth

VALUES = {"sales": "Val", "cloudwalk_chargebacks": "transaction_amount", "korea_customs": "item_price"}


def night(folder: Path, name: str, seed: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """One run's scores with each row's worth and truth, the top first; and its metrics."""
    if name == "sales":
        frame = pd.read_parquet(folder / "sales_fraud.parquet").drop(columns="inspection")
        keys, known_share = {"id": "report_id"}, 0.5
    else:
        frame = pd.read_parquet(folder / "linked" / f"{name}.parquet")
        keys, known_share = {"id": "id", "entities": SETS[name][0]}, 0.3
    truth = frame.pop("y") == 1
    frame["known"] = truth & (np.random.default_rng(seed).random(len(frame)) < known_share)
    tables = ["scores", "review_queue", "metrics"]
    scores, queue, metrics = tables_of_run(frame, tables, label="known", value=VALUES[name], seed=seed, **keys)
    rows = frame[[keys["id"]]].assign(worth=worth(frame[VALUES[name]].to_numpy(float)), truth=truth)
    rows = rows.merge(scores).merge(queue.query("kind == 'top'")[[keys["id"], "rank"]], how="left")
    return rows.sort_values("rank", kind="stable"), metrics.set_index("metric")


def value_in_top(rows: pd.DataFrame, metrics: pd.DataFrame) -> dict[str, float]:
    unlabeled = rows[~rows.is_labeled]
    hidden = (unlabeled.worth * unlabeled.truth).to_numpy()
    orders = {"score": unlabeled.score, "value": unlabeled.worth, "score x value": unlabeled.score * unlabeled.worth}
    held = {name: hidden[np.argsort(-order.to_numpy())[:TOP]].sum() for name, order in orders.items()}
    figures = {name: each / hidden.sum() for name, each in (held | {"the queue": hidden[:TOP].sum()}).items()}
    reported = metrics.loc["value_recall_at_top_100"]
    is_covered = reported.lower <= figures["the queue"] <= reported.upper
    return figures | {"reported": reported.value, "its interval held": float(is_covered)}


def audits(rows: pd.DataFrame) -> dict[tuple[str, str], float]:
    known, unlabeled = rows[rows.is_labeled], rows[~rows.is_labeled]
    odds = band_odds(HeldOut(np.sort(known.score), np.sort(unlabeled.score), len(known), len(unlabeled)))
    worths, truth = unlabeled.worth.to_numpy(), unlabeled.truth.to_numpy(float)
    bands = bands_of(unlabeled.percentile.to_numpy())
    figures = {}
    for draw, own_bands in {"": split_by_worth(bands, worths), ", drawn by score alone": bands}.items():
        drawn = list(queues(own_bands, odds))
        values = [hidden_value(strata, chances, truth[at], worths[at]) for at, strata, chances in drawn]
        counts = [Tally.of(strata, chances, truth[at]).count() for at, strata, chances in drawn]
        for name, own in {"value": accuracy(values, worths @ truth), "count": accuracy(counts, truth.sum())}.items():
            figures |= {(name + draw, figure): each for figure, each in own.items()}
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="the folder that holds sales_fraud.parquet and linked/")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--sets", nargs="+", choices=VALUES, default=list(VALUES))
    asked = parser.parse_args()
    tops, audited = {}, {}
    for name in asked.sets:
        for seed in range(asked.seeds):
            rows, metrics = night(asked.folder, name, seed)
            tops[name, seed] = value_in_top(rows, metrics)
            audited[name, seed] = audits(rows)
    by_seed = pd.DataFrame(tops).T
    show(by_seed, f"Share of the hidden positives' value in the top {TOP}")
    show(by_seed.groupby(level=0).mean(), "Its mean over the seeds")
    by_set = pd.DataFrame(audited).T.groupby(level=0)
    show(by_set.mean().T, f"{AUDITS} simulated audits a seed: means over the seeds")
    show(by_set.min().T.xs("covered", level=1), "Intervals that held the truth, for the worst seed")


if __name__ == "__main__":
    main()
