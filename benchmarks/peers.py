"""What comparisons with peers gain and cost, each beside the same fit without the search.

python -m benchmarks.peers DATA [sales] [tables] [planted] [chance] [speed] [filters]
"""

import argparse
import logging
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score, f1_score

import pu_spark as pu
from benchmarks.datasets import hide, pu_cases, read, synthetic
from benchmarks.measure import show
from pu_spark.context.peer_search import find_peers
from pu_spark.job import deriving

KEYS = {"id": "row", "label": "known"}


@contextmanager
def searches() -> Iterator[list[dict]]:
    """Notes what each search finds, and its CPU time."""
    noted = []

    def search(sample: Any, seed: int) -> list:
        began = time.process_time()
        peers = find_peers(sample, seed)
        names = [peer.name(sample.features.layout) for peer in peers]
        noted.append({"seconds": time.process_time() - began, "names": names})
        return peers

    with patch.object(deriving, "find_peers", search):
        yield noted


def no_search() -> Any:
    return patch.object(deriving, "find_peers", lambda sample, seed: [])


def ranked(frame: pd.DataFrame, truth: np.ndarray, judged: np.ndarray, seed: int) -> dict[str, Any]:
    """Average precision on the `judged` rows with and without peers, and recall in their top 1%."""
    with searches() as noted:
        model = pu.fit(frame, **KEYS, seed=seed)
    scores = plain = model.score(frame).score.to_numpy()[judged]
    if noted[0]["names"]:
        with no_search():
            plain = pu.fit(frame, **KEYS, seed=seed).score(frame).score.to_numpy()[judged]
    truth, metrics = truth[judged], model.metrics.set_index("metric")
    reported = metrics.loc["recall_at_1pct"]
    true_recall = truth[np.argsort(-scores)[: len(scores) // 100]].sum() / truth.sum()
    return {
        "without": average_precision_score(truth, plain),
        "with": average_precision_score(truth, scores),
        "auc": metrics.value["auc"],
        "reported recall": reported.value,
        "true recall": true_recall,
        "covered": float(reported.lower <= true_recall <= reported.upper),
        "derived": len(noted[0]["names"]),
        "first": "".join(noted[0]["names"][:1]),
    }


def sales_reports(data: Path) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """The columns, which reports are frauds, and which were inspected."""
    frame = pd.read_parquet(data / "sales_fraud.parquet").rename(columns={"report_id": "row"})
    return frame.drop(columns=["y", "inspection"]), frame.y.to_numpy() == 1, frame.inspection.to_numpy() != "unkn"


def sales(data: Path, seeds: int) -> None:
    """A random share of the inspected reports keep their result, and all the other reports are judged."""
    frame, truth, inspected = sales_reports(data)
    results = {}
    for share in (0.5, 0.1):
        for seed in range(seeds):
            kept = inspected & (np.random.default_rng(seed).random(len(frame)) < share)
            results[share, seed] = ranked(frame.assign(known=kept & truth), truth, ~kept, seed)
    table = pd.DataFrame(results.values(), pd.MultiIndex.from_tuples(results, names=["kept", "seed"]))
    show(table, "Sales reports: average precision, and recall in the top 1%")
    show(table.groupby("kept").mean(numeric_only=True), "Means")


def tables(data: Path, seeds: int) -> None:
    cases = list(pu_cases(data / "tables", seeds))
    results = [ranked(case.frame, case.truth, ~case.known, case.seed) for case in cases]
    table = pd.DataFrame(results, [case.table for case in cases]).groupby(level=0)
    means = table[["without", "with", "derived"]].mean()
    show(means.assign(ratio=means["with"] / means.without, first=table["first"].max()), "Average precision")


def orders(rows: int, seed: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Orders of 300 items, each with its own price. One in a hundred is charged several times too much."""
    random = np.random.default_rng(seed)
    item = (300 * random.random(rows) ** 2).astype(int)
    truth = random.random(rows) < 0.01
    units = np.ceil(random.lognormal(2, 1.2, rows))
    price = random.lognormal(3, 1.2, 300)[item] * random.lognormal(0, 0.3, rows) * np.where(truth, 3, 1)
    return pd.DataFrame({"item": item.astype(str), "units": units, "charge": units * price}), truth


def variants(frame: pd.DataFrame, seed: int) -> dict[str, pd.DataFrame]:
    """The same pattern in other guises."""
    random, rows = np.random.default_rng([1, seed]), len(frame)
    signs = random.choice([-1, 1], rows)
    price = frame.charge / frame.units
    usual = price.groupby(frame.item).transform("median")
    regions = {f"region{levels}": random.integers(levels, size=rows).astype(str) for levels in (3, 8, 40, 200, 5000)}
    buyer = random.integers(500, size=rows)
    size = random.lognormal(size=500)[buyer]
    noise = pd.DataFrame(random.lognormal(size=(rows, 200))).add_prefix("noise")
    return {
        "plain": frame,
        "other scales": frame.assign(units=frame.units * 1e6, charge=frame.charge * -1e-7),
        "half are refunds": frame.assign(charge=frame.charge * signs),
        "gaps and zeros": frame.assign(units=frame.units * random.choice([1, 0, np.nan], rows, p=[0.8, 0.1, 0.1])),
        "a signed column": frame[["item"]].assign(level=np.log(price) - 3),
        "one price for all": frame.assign(charge=frame.charge / usual),
        "buyers of all sizes": frame.assign(
            buyer=buyer.astype(str), units=frame.units * size, charge=frame.charge * size
        ),
        "six categories": frame.assign(**regions),
        "200 noise columns": frame.join(noise).assign(**regions),
    }


def planted(data: Path, seeds: int) -> None:
    results = {}
    for seed in range(seeds):
        frame, truth = orders(30_000, seed)
        known = hide(truth, 0.2, np.random.default_rng(seed))
        for name, variant in variants(frame, seed).items():
            results[name, seed] = ranked(variant.assign(row=frame.index, known=known), truth, ~known, seed)
    table = pd.DataFrame(results.values(), [name for name, _ in results]).groupby(level=0, sort=False)
    show(table[["without", "with", "covered", "derived"]].mean().join(table["first"].max()), "A planted overcharge")


def chance(data: Path, seeds: int) -> None:
    """Random labels: on the sales reports, thinned to a twentieth, and on a wide table with few positives."""
    wide = variants(orders(5_000, 0)[0], 0)["200 noise columns"].reset_index(names="row")
    results = {}
    for name, frame, share in (("sales", sales_reports(data)[0], 0.003), ("200 noise columns", wide, 0.01)):
        for seed in range(4 * seeds):
            known = np.random.default_rng([2, seed]).random(len(frame)) < share
            with searches() as noted:
                model = pu.fit(frame.assign(known=known), **KEYS, seed=seed, sample_rows=20_000)
            auc = model.metrics.set_index("metric").value["auc"]
            results[name, seed] = {"auc": auc, "derived": len(noted[0]["names"])}
    show(pd.DataFrame(results).T.groupby(level=0).agg(["mean", "min", "max"]), "Random labels")


def speed(data: Path, seeds: int) -> None:
    """Whole jobs on tables with nothing to find. A tenth of the columns are categories that shift the numbers."""
    results = {}
    for rows, columns in ((2_000, 30), (30_000, 30), (300_000, 30), (30_000, 500)):
        frame, truth = synthetic(rows, 0.05, 0, columns * 9 // 10)
        random = np.random.default_rng(0)
        codes = random.integers(20, size=(rows, columns // 10))
        frame.iloc[:, -codes.shape[1] :] += codes / 10
        frame = frame.join(pd.DataFrame(codes.astype(str)).add_prefix("c"))
        with tempfile.TemporaryDirectory() as folder, searches() as noted:
            frame.assign(row=frame.index, known=hide(truth, 0.3, random)).to_parquet(f"{folder}/input.parquet")
            began = time.process_time()
            pu.run(KEYS | {"input": f"{folder}/input.parquet", "output": f"{folder}/output", "engine": "local"})
            seconds = time.process_time() - began
        search = noted[0]["seconds"]
        results[rows, columns] = {"job": seconds, "search": search, "adds": search / (seconds - search)}
        results[rows, columns]["derived"] = len(noted[0]["names"])
    show(pd.DataFrame(results).T[1:], "CPU seconds, by rows and columns, after a small job that loads the code")


def filters(data: Path, seeds: int) -> None:
    """`label_noise` with a tenth of the labels changed to another class."""
    results = []
    paths = sorted((data / "uci").glob("*.parquet"))
    for path, seed in product(paths, range(seeds)):
        frame, labels = read(path)
        classes, labels = np.unique(labels, return_inverse=True)
        random = np.random.default_rng(seed)
        flipped = random.random(len(frame)) < 0.1
        given = (labels + flipped * random.integers(1, len(classes), len(frame))) % len(classes)
        frame = frame.assign(row=np.arange(len(frame)), known=given)
        with searches() as noted:
            flags = plain = pu.fit(frame, "label_noise", **KEYS).score(frame).is_label_issue
        if noted[0]["names"]:
            with no_search():
                plain = pu.fit(frame, "label_noise", **KEYS).score(frame).is_label_issue
        figures = {"without": f1_score(flipped, plain), "with": f1_score(flipped, flags)}
        results.append({"set": path.stem, "derived": len(noted[0]["names"])} | figures)
    table = pd.DataFrame(results).groupby("set").mean()
    show(pd.concat([table, table.agg(["mean"])]), "F1 on the changed labels")


def main() -> None:
    parts = {part.__name__: part for part in (sales, tables, planted, chance, speed, filters)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with sales_fraud.parquet, tables/ and uci/")
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)}; by default, all")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    logging.getLogger("pu_spark").setLevel(logging.ERROR)
    for name in arguments.parts or parts:
        parts[name](arguments.data, arguments.seeds)


if __name__ == "__main__":
    main()
