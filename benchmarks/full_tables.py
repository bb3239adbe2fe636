"""Average precision on whole public tables with half of the positives known, beside LightGBM and CatBoost.

python -m benchmarks.full_tables DATA/tables

Each peer learns P against U on four folds and scores the fifth, so no row is scored by a model that saw it.
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold

import pu_spark as pu
from benchmarks.datasets import Case, pu_cases
from benchmarks.measure import show


def full_cases(folder: Path) -> Iterator[Case]:
    return pu_cases(folder, seeds=1, shares=(0.5,), most_rows=None)


def ours(case: Case, method: pu.PUBagging) -> np.ndarray:
    return pu.fit(case.frame, method, id="row", label="known", seed=case.seed).score(case.frame).score.to_numpy()


def _cross_fitted(case: Case, new_classifier: Callable[[list[str]], object]) -> np.ndarray:
    strings = list(case.features.select_dtypes(exclude=["number", "bool"]))
    features = case.features.astype(dict.fromkeys(strings, str)).astype(dict.fromkeys(strings, "category"))
    features.columns = [f"x{number}" for number in range(features.shape[1])]
    categories = list(features.select_dtypes("category"))
    scores = np.empty(len(features))
    for learned, scored in StratifiedKFold(5, shuffle=True, random_state=case.seed).split(features, case.known):
        classifier = new_classifier(categories).fit(features.iloc[learned], case.known[learned])
        scores[scored] = classifier.predict_proba(features.iloc[scored])[:, 1]
    return scores


def lightgbm(case: Case) -> np.ndarray:
    from lightgbm import LGBMClassifier

    settings = {"learning_rate": 0.03, "min_child_samples": 50, "colsample_bytree": 0.7, "reg_lambda": 5}
    return _cross_fitted(case, lambda _: LGBMClassifier(n_estimators=300, verbose=-1, n_jobs=1, **settings))


def catboost(case: Case) -> np.ndarray:
    from catboost import CatBoostClassifier

    settings = {"learning_rate": 0.08, "one_hot_max_size": 64, "verbose": False, "allow_writing_files": False}
    return _cross_fitted(case, lambda names: CatBoostClassifier(400, cat_features=names, thread_count=1, **settings))


RANKERS: dict[str, Callable[[Case], np.ndarray]] = {
    "pu_spark": partial(ours, method=pu.PUBagging()),
    "plain trees": partial(ours, method=pu.PUBagging(boosted=0, networks=0, stages=1)),
    "LightGBM": lightgbm,
    "CatBoost": catboost,
}


def precision(case: Case, scores: np.ndarray) -> float:
    return average_precision_score(case.truth[~case.known], scores[~case.known])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, help="a folder of Parquet tables whose label is `y`")
    found = {
        case.table: {name: precision(case, rank(case)) for name, rank in RANKERS.items()}
        for case in full_cases(parser.parse_args().tables)
    }
    results = pd.DataFrame(found).T
    results["ratio to the best"] = results.pu_spark / results.drop(columns="pu_spark").max(axis=1)
    show(results, "Average precision on the hidden positives")


if __name__ == "__main__":
    main()
