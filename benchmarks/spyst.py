"""The SPYST paper's protocol: an 80/20 split, 20% of the training positives labelled, each class in turn.

python -m benchmarks.spyst DATA/uci
"""

import argparse
import logging
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.metrics import f1_score

import pu_spark as pu
from benchmarks.datasets import hide, read
from benchmarks.measure import show
from pu_spark.engines.table import MIN_POSITIVES

SETS = [
    "balance_scale",
    "banknote",
    "breast_cancer_wisconsin",
    "electrical_grid",
    "haberman",
    "pima",
    "somerville",
    "vertebral",
    "wdbc",
    "wholesale",
]
# The paper's methods decide by their own classifier, and its spies set the threshold at their lowest score.
OWN = {"threshold": "classifier"}
METHODS = {name: {"name": name, **OWN} for name in ("basic_pu", "nbst", "pruning", "spyst")} | {
    "spy": {"name": "spy", "spy_quantile": 0, **OWN},
    "ispyst": {"name": "ispyst", "clusters": 2, **OWN},
    "ispyst, defaults": "ispyst",
    "pu_bagging, defaults": "pu_bagging",
}


def trial(path: Path, second_class: bool, seed: int) -> list[dict]:
    logging.disable(logging.WARNING)
    features, labels = read(path)
    two_commonest = np.sort(np.bincount(labels).argsort()[-2:])
    kept = np.isin(labels, two_commonest)
    features, truth = features[kept].assign(row=range(kept.sum())), labels[kept] == two_commonest[int(second_class)]
    random = np.random.default_rng([seed, second_class])
    train, test = np.split(random.permutation(len(truth)), [round(0.8 * len(truth))])
    known = hide(truth[train], max(0.2, MIN_POSITIVES / truth[train].sum()), random)
    rows = []
    for name, method in METHODS.items():
        model = pu.fit(features.iloc[train].assign(known=known), method, id="row", label="known", seed=seed)
        called = model.score(features.iloc[test]).is_predicted_positive.to_numpy()
        rows.append(
            {
                "method": name,
                "seed": seed,
                "accuracy": np.mean(called == truth[test]),
                "F1": f1_score(truth[test], called),
            }
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", type=Path, help="a folder of Parquet tables whose label is `y`")
    parser.add_argument("--repeats", type=int, default=50)
    arguments = parser.parse_args()
    cases = product([arguments.sets / f"{name}.parquet" for name in SETS], (False, True), range(arguments.repeats))
    trials = pd.DataFrame([row for rows in Parallel(-1)(delayed(trial)(*case) for case in cases) for row in rows])
    by_repeat = trials.groupby(["method", "seed"], sort=False).mean().groupby("method", sort=False)
    show(
        by_repeat.mean().join(by_repeat.sem().add_suffix(", standard error")), f"Means over {arguments.repeats} repeats"
    )


if __name__ == "__main__":
    main()
