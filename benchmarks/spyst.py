"""The SPYST paper's protocol: an 80/20 split, 20% of the training positives labeled, each class in turn.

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
from benchmarks.sampled import batch_of, sampled
from pu_spark.core.batch import Batch
from pu_spark.job.labeling import MIN_POSITIVES
from pu_spark.learners.base import LearnerData, Preprocessor, log_odds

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
PAPER = [pu.BasicPU(), pu.NBST(), pu.Pruning(), pu.Spy(spy_quantile=0), pu.SpyST(), pu.ISpyST(clusters=2)]
DEFAULTS = ["ispyst", "pu_bagging"]


def as_in_the_paper(method: pu.TwoStep, train: Batch, test: Batch, seed: int) -> np.ndarray:
    """One fit on the whole training split, with no folds, and the classifier's own decision."""
    data = LearnerData(Preprocessor.fit(train), train)
    classifier = method.second_step(data, method.finder(data, seed), None, seed).classifier
    return log_odds(classifier, LearnerData(data.preprocessor, test)) > 0


def trial(path: Path, second_class: bool, seed: int) -> list[dict]:
    logging.disable(logging.WARNING)
    features, labels = read(path)
    two_commonest = np.sort(np.bincount(labels).argsort()[-2:])
    kept = np.isin(labels, two_commonest)
    features, truth = features[kept].assign(row=range(kept.sum())), labels[kept] == two_commonest[int(second_class)]
    random = np.random.default_rng([seed, second_class])
    train, test = np.split(random.permutation(len(truth)), [round(0.8 * len(truth))])
    known = hide(truth[train], max(0.2, MIN_POSITIVES / truth[train].sum()), random)
    training, testing = features.iloc[train].assign(known=known), features.iloc[test].assign(known=truth[test])
    table = sampled(training, "pu", id="row", label="known", seed=seed)
    held = batch_of(testing, table)
    verdicts = {
        method.name: (as_in_the_paper(method, table.sample(), held, seed), held.labels == 1) for method in PAPER
    }
    for name in DEFAULTS:
        model = pu.fit(training, name, id="row", label="known", seed=seed)
        verdicts[f"{name}, as shipped"] = (
            model.score(testing.drop(columns="known")).is_predicted_positive.to_numpy(),
            truth[test],
        )
    return [
        {"method": name, "seed": seed, "accuracy": np.mean(called == true), "F1": f1_score(true, called)}
        for name, (called, true) in verdicts.items()
    ]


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
