"""Average precision on hidden positives, beside tuned pulearn, and whether the reported recall is true.

python -m benchmarks.ranking DATA/tables
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from pulearn import BaggingPuClassifier
from sklearn.metrics import average_precision_score
from sklearn.tree import DecisionTreeClassifier

import pu_spark as pu
from benchmarks.datasets import Case, numeric, pu_cases
from benchmarks.measure import show

BUDGETS = {"1pct": 0.01, "10pct": 0.1}


def tuned_pulearn(case: Case, one_hot: bool) -> float:
    """100 full trees, on bags the size of P."""
    peer = BaggingPuClassifier(
        DecisionTreeClassifier(), n_estimators=100, max_samples=int(case.known.sum()), random_state=case.seed
    )
    scores = peer.fit(numeric(case.features, one_hot), case.known.astype(int)).oob_decision_function_[:, 1]
    return average_precision_score(case.truth[~case.known], scores[~case.known])


def default(case: Case) -> dict[str, float]:
    model = pu.fit(case.frame, id="row", label="known", seed=case.seed)
    scores, truth = model.score(case.frame).score.to_numpy()[~case.known], case.truth[~case.known]
    figures = {"pu_spark": average_precision_score(truth, scores)}
    for name, share in BUDGETS.items():
        reported = model.metrics.set_index("metric").loc[f"recall_at_{name}"]
        true = truth[np.argsort(-scores)[: round(share * len(scores))]].sum() / truth.sum()
        figures |= {f"reported {name}": reported.value, f"true {name}": true}
        figures[f"covered {name}"] = float(reported.lower <= true <= reported.upper)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="a folder of Parquet tables whose label is `y`")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    cases = list(pu_cases(arguments.tables, arguments.seeds))
    results = pd.DataFrame(map(default, cases), index=[case.table for case in cases])
    for peer, one_hot in {"pulearn, codes": False, "pulearn, one-hot": True}.items():
        results[peer] = Parallel(-1)(delayed(tuned_pulearn)(case, one_hot) for case in cases)
    means = results.groupby(level=0).mean()
    means.loc["mean"] = means.mean()
    precision = means.filter(regex="^pu")
    ratios = precision.filter(like="pulearn").rdiv(precision.pu_spark, axis=0).add_prefix("ratio to ")
    show(precision.join(ratios), "Average precision on the hidden positives")
    show(means.filter(like="pct"), "Recall in a top share of U: reported from held-out positives, and true")


if __name__ == "__main__":
    main()
