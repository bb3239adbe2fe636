"""Every PU method's ranking on real tables or texts, with 1-DNF's reliable negatives and the calibration error.

python -m benchmarks.methods DATA/tables
python -m benchmarks.methods DATA/text --text
"""

import argparse
import logging
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import pu_spark as pu
from benchmarks.datasets import Case, pu_cases
from benchmarks.measure import show, timed
from pu_spark.methods import METHODS


def calibration_error(probability: np.ndarray, truth: np.ndarray) -> float:
    """Mean distance between promised and true rates, over ten bins of equally many rows."""
    bins = np.array_split(np.argsort(probability, kind="stable"), 10)
    return float(np.mean([abs(probability[rows].mean() - truth[rows].mean()) for rows in bins]))


def trial(case: Case, method: str, text: bool) -> dict:
    keys = {"text": list(case.features.columns)} if text else {}
    seconds, model = timed(
        lambda: pu.fit(
            case.frame, method, id="row", label="known", prior=float(case.truth.mean()), seed=case.seed, **keys
        )
    )
    scores, truth = model.score(case.frame)[~case.known], case.truth[~case.known]
    negative, metrics = scores.is_reliable_negative.to_numpy(), model.metrics.set_index("metric").value
    return {
        "method": method,
        "table": case.table,
        "average precision": average_precision_score(truth, scores.score),
        "seconds to fit": seconds,
        "calibration error": calibration_error(scores.probability.to_numpy(), truth),
        "RN share of U": negative.mean(),
        "positives in RN / in U": truth[negative].mean() / truth.mean() if negative.any() else np.nan,
        **{
            f"{name} / true prior": metrics[f"prior_ceiling_{name}"] / case.truth.mean()
            for name in ("best_bin", "elkan_noto")
        },
    }


def main() -> None:
    ranking = [name for name, method in METHODS.items() if method.task == "pu"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", type=Path, help="a folder of Parquet tables whose label is `y`")
    parser.add_argument("--text", action="store_true", help="the columns hold words")
    parser.add_argument("--methods", nargs="+", choices=ranking, default=ranking)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--labelled", type=float, nargs="+", default=[0.3])
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    cases = pu_cases(arguments.tables, arguments.seeds, tuple(arguments.labelled))
    trials = pd.DataFrame(trial(case, method, arguments.text) for case in cases for method in arguments.methods)
    means = trials.groupby(["method", "table"], sort=False).mean()
    precision = means["average precision"].unstack().loc[arguments.methods].rename(columns=lambda name: name[:10])
    show(
        precision.assign(mean=precision.mean(axis=1), seconds=means["seconds to fit"].groupby("method").mean()),
        "Average precision",
    )
    for method, columns in {"one_dnf": "RN", "pu_bagging": "calibration|prior"}.items():
        if method in arguments.methods:
            show(means.loc[method].filter(regex=columns), method)


if __name__ == "__main__":
    main()
