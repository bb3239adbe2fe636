"""Each adapter's time to fit and score beside the plain API's, and the time to score one row.

python -m benchmarks.adapters [--rows 1000 1000000] [--no-spark]
"""

import argparse
import logging
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

import pu_spark as pu
from benchmarks.measure import show, timed
from pu_spark.demo import synthetic_accounts
from pu_spark.engines.spark.session import session
from pu_spark.sklearn import LabelNoiseFilter, PUClassifier

Work = Callable[[], Any]
COLUMNS = [f"x{position}" for position in range(20)]


def synthetic_rows(rows: int) -> pd.DataFrame:
    """20 numbers. A tenth of the rows are shifted along three of them, and 40% of those are known."""
    random = np.random.default_rng(0)
    truth = random.random(rows) < 0.1
    values = random.normal(size=(rows, len(COLUMNS))) + 1.5 * truth[:, None] * (np.arange(len(COLUMNS)) < 3)
    known = truth & (random.random(rows) < 0.4)
    return pd.DataFrame(values, columns=COLUMNS).assign(id=np.arange(rows), known=known.astype(int))


def plain(frame: Any, method: str = "pu_bagging") -> Any:
    return pu.fit(frame, method, id="id", label="known").score(frame)


def side_by_side(works: dict[str, Work], repeats: int) -> list[dict[str, Any]]:
    """Median seconds, taken in turns after a turn to warm up. The first of `works` is the plain API."""
    turns = [[timed(work)[0] for work in works.values()] for _ in range(1 + repeats)]
    seconds = np.median(turns[1:], axis=0)
    return [{"work": name, "seconds": own, "ratio": own / seconds[0]} for name, own in zip(works, seconds, strict=True)]


def in_memory(frame: pd.DataFrame, repeats: int) -> list[dict[str, Any]]:
    features, labels = frame[COLUMNS], frame.known
    array, polars, arrow = np.ascontiguousarray(features), pl.from_pandas(frame), pa.Table.from_pandas(frame)
    rankers = {
        "pu.fit on pandas": lambda: plain(frame),
        "pu.fit on Polars": lambda: plain(polars),
        "pu.fit on Arrow": lambda: plain(arrow),
        "PUClassifier on a frame": lambda: PUClassifier().fit(features, labels).decision_function(features),
        "PUClassifier on an array": lambda: PUClassifier().fit(array, labels).decision_function(array),
    }
    filters = {
        "pu.fit of label_noise": lambda: plain(frame, "label_noise"),
        "LabelNoiseFilter": lambda: LabelNoiseFilter().fit(features, labels),
    }
    return side_by_side(rankers, repeats) + side_by_side(filters, repeats)


def on_spark(spark: Any, frame: pd.DataFrame, repeats: int) -> list[dict[str, Any]]:
    from pu_spark.ml import PURanker

    def drain(results: Any) -> None:
        results.write.format("noop").mode("overwrite").save()

    with tempfile.TemporaryDirectory() as folder:
        frame.to_parquet(f"{folder}/rows.parquet", row_group_size=100_000)
        rows = spark.read.parquet(f"file://{folder}")
        works = {
            "pu.fit on Spark": lambda: drain(plain(rows)),
            "PURanker": lambda: drain(PURanker(labelCol="known", idCol="id").fit(rows).transform(rows)),
        }
        return side_by_side(works, repeats)


def one_row() -> pd.DataFrame:
    """Milliseconds for a warm default model, on the demo's 14 mixed columns and on 20 numbers."""
    accounts = synthetic_accounts(5000).drop(columns="truly_fraud")
    mixed = pu.fit(accounts, id="account_id", label="confirmed_fraud", text="last_message")
    arrivals = accounts.drop(columns=["account_id", "confirmed_fraud"])
    numbers = synthetic_rows(5000)
    model = pu.fit(numbers, id="id", label="known")
    classifier = PUClassifier().fit(numbers[COLUMNS].to_numpy(), numbers.known)
    cases = {
        "score, mixed columns, pandas": (mixed.score, arrivals),
        "score, mixed columns, Arrow": (mixed.score, pa.Table.from_pandas(arrivals)),
        "score, numbers, pandas": (model.score, numbers[COLUMNS]),
        "PUClassifier, numbers, array": (classifier.decision_function, numbers[COLUMNS].to_numpy()),
    }
    times = {
        name: [1000 * timed(score, rows[at : at + 1])[0] for at in range(520)][20:]
        for name, (score, rows) in cases.items()
    }
    return pd.DataFrame(times).quantile([0.5, 0.99]).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="*", default=[1000, 1_000_000])
    parser.add_argument("--repeats", type=int, help="by default, 9 for a small table and 2 for a large one")
    parser.add_argument("--no-spark", action="store_true")
    asked = parser.parse_args()
    logging.getLogger("pu_spark").setLevel(logging.ERROR)
    show(one_row(), "Milliseconds to score one row, by quantile")
    repeats = {rows: asked.repeats or (9 if rows < 100_000 else 2) for rows in asked.rows}
    for rows in asked.rows:
        show(pd.DataFrame(in_memory(synthetic_rows(rows), repeats[rows])), f"{rows:,} rows in memory")
    if not asked.no_spark:
        with session({}) as spark:
            for rows in asked.rows:
                found = on_spark(spark, synthetic_rows(rows), min(repeats[rows], 3))
                show(pd.DataFrame(found), f"{rows:,} rows on Spark")


if __name__ == "__main__":
    main()
