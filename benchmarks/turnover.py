"""How much of the top 100 is new after 1% of the rows change, beside tuned pulearn.

python -m benchmarks.turnover DATA/tables
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from pulearn import BaggingPuClassifier
from sklearn.tree import DecisionTreeClassifier

import pu_spark as pu
from benchmarks.datasets import Case, numeric, pu_cases
from benchmarks.measure import show

CHANGED, TOP = 0.01, 100


def two_nights(case: Case) -> tuple[np.ndarray, np.ndarray]:
    """Each night's rows. Night 2 drops a random 1% of night 1's, and gains as many that night 1 did not have."""
    order = np.random.default_rng([3, case.seed]).permutation(len(case.known))
    changed = round(len(order) * CHANGED / (1 + CHANGED))
    return np.sort(order[changed:]), np.concatenate([np.sort(order[2 * changed :]), order[:changed]])


def default(case: Case, rows: np.ndarray) -> np.ndarray:
    frame = case.frame.iloc[rows]
    return pu.fit(frame, id="row", label="known", seed=case.seed).score(frame).score.to_numpy()


def tuned_pulearn(case: Case, rows: np.ndarray) -> np.ndarray:
    """100 full trees, on bags the size of P, with the same seed on both nights."""
    known = case.known[rows]
    peer = BaggingPuClassifier(
        DecisionTreeClassifier(), n_estimators=100, max_samples=int(known.sum()), random_state=case.seed
    )
    return peer.fit(numeric(case.features, one_hot=False)[rows], known.astype(int)).oob_decision_function_[:, 1]


def turnover(case: Case, score: Callable[[Case, np.ndarray], np.ndarray]) -> int:
    """The rows of night 2's top list that were not on night 1's, new rows among them."""
    tops = []
    for rows in two_nights(case):
        unlabeled = ~case.known[rows]
        tops.append(set(rows[unlabeled][np.argsort(-score(case, rows)[unlabeled], kind="stable")[:TOP]]))
    return len(tops[1] - tops[0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="a folder of Parquet tables whose label is `y`")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    results = pd.DataFrame(
        {"table": case.table, "pu_spark": turnover(case, default), "pulearn": turnover(case, tuned_pulearn)}
        for case in pu_cases(arguments.tables, arguments.seeds)
    )
    means = results.groupby("table").mean()
    means.loc["mean"] = means.mean()
    show(means, f"New rows in the top {TOP} after {CHANGED:.0%} of the rows changed")


if __name__ == "__main__":
    main()
