"""What the bounded sample costs in accuracy: the default beside ten times as many rows, on a hard synthetic table.

python -m benchmarks.sample_size [--rows 10000000]
"""

import argparse

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import pu_spark as pu
from benchmarks.measure import show, timed
from pu_spark.job.sampling import SAMPLE_ROWS

JUDGED_ROWS = 1_000_000


def hard_table(rows: int) -> tuple[pd.DataFrame, np.ndarray]:
    """16 normal columns, and a signal that is the sum of 40 waves, each along its own pair of the first ten."""
    random = np.random.default_rng(0)
    values, signal = random.standard_normal((16, rows), np.float32), np.zeros(rows, np.float32)
    for _ in range(40):
        pair, slopes = random.choice(10, 2, replace=False), random.normal(0, 1.5, 2).astype(np.float32)
        signal += np.sin(slopes @ values[pair] + np.float32(random.uniform(0, 6)))
    return pd.DataFrame(values.T).add_prefix("x").assign(id=np.arange(rows)), signal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=10_000_000)
    frame, signal = hard_table(parser.parse_args().rows)
    chance, results = np.random.default_rng(1).random(len(frame)), {}
    positive, flipped = signal > np.quantile(signal, 0.97), chance < 0.1
    problems = {
        "pu_bagging, 5,000 known": ("pu_bagging", positive & (chance < 5_000 / positive.sum()), positive),
        "pu_bagging, half known": ("pu_bagging", positive & (chance < 0.5), positive),
        "label_noise": ("label_noise", (signal > np.median(signal)) != flipped, flipped),
    }
    for name, (method, labels, truth) in problems.items():
        table, row = frame.assign(label=labels), results.setdefault(name, {})
        for size, rows in {"default": None, "ten times": 10 * SAMPLE_ROWS}.items():
            seconds, model = timed(pu.fit, table, method, id="id", label="label", sample_rows=rows)
            found = model.score(table[:JUDGED_ROWS]).assign(truth=truth[:JUDGED_ROWS])
            found = found[~found.is_labeled] if "score" in found else found.assign(score=-found.label_confidence)
            row |= {size: average_precision_score(found.truth, found.score), f"{size}, seconds": seconds}
        row["loss"] = 1 - row["default"] / row["ten times"]
        print(name, row, flush=True)
    show(pd.DataFrame(results).T, f"Average precision on the first {JUDGED_ROWS:,} of {len(frame):,} rows")


if __name__ == "__main__":
    main()
