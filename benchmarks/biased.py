"""Ranking under biased labels beside pulearn's methods, and what an audit does for `probability` and recall.

python -m benchmarks.biased ranking DATA/tables
python -m benchmarks.biased survey DATA/biased/disdat_nz.parquet
python -m benchmarks.biased audit DATA/tables
"""

import argparse
import contextlib
import io
import logging
import tempfile
import time
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import yaml
from deltalake import DeltaTable
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import pu_spark as pu
from benchmarks.datasets import numeric, read
from benchmarks.measure import show
from benchmarks.methods import calibration_error
from benchmarks.sampled import batch_of, sampled
from pu_spark.cli.commands import app
from pu_spark.core.contracts import Prior
from pu_spark.methods import method_from

KEYS = {"id": "row", "label": "known"}
LABELED = 0.3
FEWEST_VALUES = 20  # in a column that `sar` goes by
FEWEST_PRESENCES = 100
LOCATION = ["coord_x", "coord_y"]


class Case(NamedTuple):
    table: str
    mechanism: str
    seed: int
    frame: pd.DataFrame  # the features, `row` and `known`
    truth: np.ndarray
    by: list[str]  # what `sar` goes by. Under the other mechanisms, naming it is a mistake


def cases(folder: Path, rows: int, seeds: int) -> Iterator[Case]:
    """Each seed takes other rows, and the table's next numeric column for `sar`."""
    for path in sorted(folder.glob("*.parquet")):
        features, labels = read(path)
        numbers = [name for name in features.select_dtypes("number") if features[name].nunique() >= FEWEST_VALUES]
        for seed in range(seeds):
            drawn = np.sort(np.random.default_rng([7, seed]).permutation(len(features))[:rows])
            truth, by = labels[drawn] == 1, numbers[seed % len(numbers)]
            true = features.iloc[drawn].reset_index(drop=True).assign(row=np.arange(len(drawn)), known=truth)
            for mechanism in ("scar", "sar", "gap"):
                frame = pu.hide_positives(
                    true, LABELED, mechanism, by if mechanism == "sar" else None, seed=seed, **KEYS
                )
                yield Case(path.stem, mechanism, seed, frame, truth, [by])


def ours(
    train: pd.DataFrame, test: pd.DataFrame, by: list[str], prior: float
) -> Iterator[tuple[str, np.ndarray, dict]]:
    """Each method's scores on `test`, with its CPU time."""
    methods = {
        "pu_bagging": ("pu_bagging", None),
        "sar_em, column named": (pu.SarEM(propensity_columns=by), None),
        "sar_em, none named": ("sar_em", None),
        "sar_em, none named, true prior": ("sar_em", prior),
        "nnpu, true prior": ("nnpu", prior),
    }
    table = sampled(train, "pu", **KEYS)
    rows = batch_of(test, table)
    for name, (method, stated) in methods.items():
        began = time.process_time()
        model, _ = method_from(method).fit(replace(table, prior=Prior(stated)))
        fitted = time.process_time()
        scores = model.score(rows)["score"]
        yield name, scores, {"fit seconds": fitted - began, "score seconds": time.process_time() - fitted}


def peers(
    train: pd.DataFrame, test: pd.DataFrame, by: list[str], prior: float
) -> Iterator[tuple[str, np.ndarray, dict]]:
    """pulearn has no SAR-EM. Its SAR support turns a propensity model of the user's into weights for a classifier."""
    from pulearn import BaggingPuClassifier, NNPUClassifier
    from pulearn.propensity import compute_inverse_propensity_weights

    both = pd.concat([train, test], ignore_index=True).drop(columns=["row", "known"])
    x, x_test = np.split(StandardScaler().fit_transform(numeric(both)), [len(train)])
    known = train.known.to_numpy(int)

    nnpu = NNPUClassifier(prior=prior, random_state=0).fit(x, np.where(known, 1, -1))
    yield "pulearn nnPU, true prior", nnpu.decision_function(x_test), {}

    bagging = BaggingPuClassifier(DecisionTreeClassifier(), 100, max_samples=int(known.sum()), random_state=0)
    bagging.fit(x, known)
    yield (
        "pulearn bagging",
        bagging.oob_decision_function_[:, 1] if test is train else bagging.predict_proba(x_test)[:, 1],
        {},
    )

    ranks = train[by].rank(pct=True).fillna(0)
    rates = LogisticRegression().fit(ranks, known).predict_proba(ranks)[:, 1]
    propensity = np.minimum(rates / prior, 1)
    weights = np.where(known, compute_inverse_propensity_weights(propensity).weights, 1)
    forest = RandomForestClassifier(100, min_samples_leaf=10, oob_score=test is train, random_state=0).fit(
        x, known, weights
    )
    scores = forest.oob_decision_function_ if test is train else forest.predict_proba(x_test)
    yield "pulearn SAR weights, column named, true prior", scores[:, 1], {}


def ranking(arguments: argparse.Namespace) -> None:
    found = []
    for case in cases(arguments.data, arguments.rows, arguments.seeds):
        is_open = case.frame.known.to_numpy() == 0
        for contenders in [ours] if arguments.no_peers else [ours, peers]:
            for method, scores, seconds in contenders(case.frame, case.frame, case.by, float(case.truth.mean())):
                precision = average_precision_score(case.truth[is_open], np.nan_to_num(scores[is_open]))
                found.append(case._asdict() | {"method": method, "precision": precision} | seconds)
    trials = pd.DataFrame(found)
    show(
        trials.pivot_table("precision", "method", "mechanism", sort=False), "Average precision on the hidden positives"
    )
    sar = trials[trials.mechanism == "sar"].pivot_table("precision", ["table", "seed"], "method", sort=False)
    show(sar.groupby("table").mean().T, "Under sar, by table")
    show(sar.gt(sar.pu_bagging, axis=0).sum(), f"Wins over pu_bagging in {len(sar)} cases under sar")
    show(trials.groupby("method", sort=False)[["fit seconds", "score seconds"]].mean().dropna(), "CPU time")


def survey(arguments: argparse.Namespace) -> None:
    """Learn from a species' records and the background, and rank the sites of an independent survey."""
    sites = pd.read_parquet(arguments.data).rename(columns={"id": "row"})
    features = sites.loc[:, :"vpd"].astype(float).astype({"row": int})
    is_surveyed = (sites.part == "survey").to_numpy()
    counts = sites.species.value_counts()
    found = []
    for species in counts.index[counts >= FEWEST_PRESENCES]:
        known = sites.species.eq(species).fillna(False).to_numpy(bool)
        frame = features.assign(known=known.astype(int))
        train, test = frame[known | (sites.part == "background")], frame[is_surveyed]
        truth = sites[f"truth_{species}"][is_surveyed].to_numpy(int)
        prior = train.known.mean() + (1 - train.known.mean()) * truth.mean()
        for contenders in [ours] if arguments.no_peers else [ours, peers]:
            for method, scores, _ in contenders(train, test, LOCATION, float(prior)):
                found.append({"species": species, "method": method, "auc": roc_auc_score(truth, scores)})
    auc = pd.DataFrame(found).pivot_table("auc", "method", "species", sort=False)
    show(auc.assign(mean=auc.mean(axis=1)), "AUC on the survey")


def two_nights(case: Case, folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The second night's metrics and open rows, after true verdicts on the first night's whole queue."""
    config = KEYS | {"input": str(folder / "in.parquet"), "output": str(folder / "out"), "seed": case.seed}
    case.frame.to_parquet(config["input"])
    (folder / "job.yaml").write_text(yaml.safe_dump(config))
    pu.run(config, "2027-01-01")
    listed = DeltaTable(folder / "out/review_queue").to_pandas().row
    verdicts = pd.DataFrame({"row": listed, "verdict": np.where(case.truth[listed], "positive", "negative")})
    verdicts.to_csv(folder / "verdicts.csv", index=False)
    with contextlib.redirect_stdout(io.StringIO()):
        app(["verdicts", str(folder / "job.yaml"), str(folder / "verdicts.csv")], standalone_mode=False)
    second = pu.run(config, "2027-01-02", force=True)
    scores = DeltaTable(folder / "out/scores").to_pandas()
    is_open = (scores.run_id == second.run_id) & ~scores.is_labeled & ~scores.row.isin(listed)
    return second.metrics.set_index("metric"), scores[is_open].sort_values("score", ascending=False)


def errors(scores: pd.DataFrame, truth: np.ndarray, recall: pd.Series) -> dict[str, float]:
    """Of `probability` over all these rows and over their top 300, and of a claimed recall in their top tenth."""
    hidden, probability = truth[scores.row], scores.probability.to_numpy()
    true_recall = hidden[: len(hidden) // 10].sum() / hidden.sum()
    return {
        "probability": calibration_error(probability, hidden),
        "top 300": abs(probability[:300].mean() - hidden[:300].mean()),
        "recall": abs(recall.value - true_recall),
        "recall covered": float(recall.lower <= true_recall <= recall.upper),
    }


def audit(arguments: argparse.Namespace) -> None:
    """Whole jobs with the default queue, beside a fit that takes nothing from the audit but its prior."""
    found = []
    for case in cases(arguments.data, arguments.rows, arguments.seeds):
        with tempfile.TemporaryDirectory() as folder:
            metrics, scores = two_nights(case, Path(folder))
        trial = {"table": case.table, "mechanism": case.mechanism, "gave a prior": "prior" in metrics.index}
        if trial["gave a prior"]:
            plain = pu.fit(case.frame, prior=float(metrics.value["prior"]), seed=case.seed, **KEYS)
            unlabeled = plain.score(case.frame).query("not is_labeled").sort_values("score", ascending=False)
            before = errors(unlabeled, case.truth, plain.metrics.set_index("metric").loc["recall_at_10pct"])
            trial["called biased"] = float("recall_from_audit" in metrics.index)
            trial |= errors(scores, case.truth, metrics.loc["remaining_recall_at_10pct"])
            trial |= {f"{name}, prior only": value for name, value in before.items()}
        found.append(trial)
    trials = pd.DataFrame(found)
    show(trials.drop(columns="table").groupby("mechanism", sort=False).mean().T, "Mean errors after an audit")
    show(trials.pivot_table("probability", "table", "mechanism", sort=False), "Error of probability, by table")


def main() -> None:
    parts = {part.__name__: part for part in (ranking, survey, audit)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", type=Path, help="a folder of Parquet tables whose label is `y`, or the survey's file")
    parser.add_argument("--rows", type=int, default=15_000)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--no-peers", action="store_true", help="leave out pulearn, which takes most of the time")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.filterwarnings("ignore", module="pulearn|benchmarks|__main__")
    warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")  # known positives, which are not ranked
    parts[arguments.part](arguments)


if __name__ == "__main__":
    main()
