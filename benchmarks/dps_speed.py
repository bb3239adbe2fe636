"""DPS with 500 trees beside the same rule on scikit-learn's out-of-bag forest, on the same cores.

python -m benchmarks.dps_speed [--rows 200000]
"""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from sklearn.ensemble import RandomForestClassifier

import pu_spark as pu
from benchmarks.datasets import synthetic
from benchmarks.filters import f1
from benchmarks.measure import show, timed
from pu_spark.core.batch import Batch
from pu_spark.methods.noise.dps import EntropyWindow
from pu_spark.methods.noise.guard import Guard
from pu_spark.methods.noise.votes import Votes


def guarded(rule: str, shares: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The product's own `dps` or `rf_vote`, on the peer's votes."""
    ones = np.ones(len(labels))
    votes = Votes(Batch(None, labels, labels, labels, ones, None, None), shares, ones)
    window = EntropyWindow.fit(votes.confidence, ones, 20, 0.2, 0)
    print(f"The peer's window: {window.window}")
    return (window.flags(votes) if rule == "dps" else votes.confidence < 0.5) & Guard.fit(votes).allows(votes)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--quick", action="store_true", help="leave out the peer with full bags")
    arguments = parser.parse_args()
    rows = arguments.rows
    features, truth = synthetic(rows, 0.5, 0)
    noisy = np.random.default_rng(0).random(rows) < 0.1
    labels = (truth ^ noisy).astype(int)
    frame = features.assign(id=range(rows), label=labels)

    def ours(method: str, table: pd.DataFrame) -> np.ndarray:
        return pu.fit(table, method, id="id", label="label").score(table).is_label_issue.to_numpy()

    ours("label_noise", frame.head(200))  # compiles the kernels, once for each installation
    results = {method: timed(lambda method=method: ours(method, frame)) for method in ("dps", "rf_vote", "label_noise")}
    # pu_spark's trees each learn from at most 25,000 rows, so the peer is also run with that limit.
    peers = {"scikit-learn, 25,000-row bags": min(rows, 25_000)} | ({} if arguments.quick else {"scikit-learn": None})
    rules = {name: partial(guarded, name) for name in ("dps", "rf_vote")}
    rules["cleanlab"] = lambda shares, labels: find_label_issues(labels, shares)
    for peer, max_samples in peers.items():
        forest = RandomForestClassifier(500, oob_score=True, max_samples=max_samples, n_jobs=-1, random_state=0)
        seconds, shares = timed(lambda forest=forest: forest.fit(features, labels).oob_decision_function_)
        for name, rule in rules.items():
            extra, flags = timed(partial(rule, shares, labels))
            results[f"{peer}, {name}"] = seconds + extra, flags
    table = pd.DataFrame({name: {"seconds": time, "F1": f1(flags, noisy)} for name, (time, flags) in results.items()}).T
    show(
        table.assign(**{"times dps": table.seconds / table.seconds["dps"]}),
        f"{rows:,} x 30 synthetic rows, 10% of the labels flipped",
    )


if __name__ == "__main__":
    main()
