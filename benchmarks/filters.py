"""Label-noise filters beside cleanlab, on the 14 sets of the DPS paper's protocol.

python -m benchmarks.filters DATA/uci protocol   the paper's protocol, with cleanlab on the same votes
python -m benchmarks.filters DATA/uci cleanlab   cleanlab on scikit-learn's own forest, and one-way noise
python -m benchmarks.filters DATA/uci rare       how much of a clean 5% class is flagged
"""

import argparse
from collections.abc import Sequence
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from joblib import Parallel, delayed
from sklearn.ensemble import RandomForestClassifier

from benchmarks.datasets import numeric, read
from benchmarks.measure import show
from benchmarks.sampled import batch_of, sampled
from pu_spark.forest.trees import TreeSettings
from pu_spark.methods import method_from
from pu_spark.methods.noise import FILTERS
from pu_spark.methods.noise.votes import ForestVoter

SETS = [
    "abalone",
    "australian",
    "banknote",
    "breast_cancer_wisconsin",
    "diabetic",
    "german",
    "heart",
    "ionosphere",
    "pima",
    "segment",
    "sonar",
    "vehicle",
    "winequality_red",
    "winequality_white",
]
UNGUARDED = {name: {"name": name, "guard": False} for name in ["rf_vote", "harf", "mvf", "cvf", "psam", "lps", "dps"]}
PAPER = UNGUARDED | {"dps_paper": "dps_paper", "dps, guarded": "dps", "label_noise": "label_noise"}
DEFAULTS = {name: name for name in FILTERS} | {"label_noise, surest: 0.7": {"name": "label_noise", "surest": 0.7}}


class Trial:
    """One labeled table. Filters that grow the same forest share it, which changes no result."""

    def __init__(self, features: pd.DataFrame, labels: np.ndarray, seed: int) -> None:
        frame = features.assign(row=range(len(labels)), label=labels)
        self.table = sampled(frame, "noise", id="row", label="label", seed=seed)
        self.sample, self.order = self.table.sample(), np.argsort(np.argsort(batch_of(frame, self.table).keys))
        self._forests: dict[object, tuple] = {}

    def votes(self, method) -> tuple:
        fit_voter = type(method).fit_voter
        if fit_voter not in self._forests:
            self._forests[fit_voter] = method.fit_voter(self.table, self.sample)
        return self._forests[fit_voter]

    def flags(self, spec: object) -> np.ndarray:
        method = method_from(spec)
        model = method.model_from(self.table, *self.votes(method))
        return model.score(self.sample)["is_label_issue"][self.order]

    def test_accuracy(
        self, flags: dict[str, np.ndarray], features: pd.DataFrame, truth: np.ndarray
    ) -> dict[str, float]:
        """Of a 100-tree forest that is refitted on the rows that each filter keeps."""
        kept = [~flagged[np.argsort(self.order)] for flagged in flags.values()]
        forests = ForestVoter.on_subsets(
            self.table, self.sample, kept, [TreeSettings(len(self.table.classes))] * 100, 10**6
        )
        test = batch_of(features.assign(row=range(len(truth)), label=truth), self.table)
        return {
            name: np.mean(forest.votes(test).shares.argmax(axis=1) == test.labels)
            for name, forest in zip(flags, forests, strict=True)
        }


def flipped(truth: np.ndarray, rate: float, one_way: bool, random: np.random.Generator) -> np.ndarray:
    """One-way noise moves this share of the commonest class to the next commonest."""
    commonest, second = np.argsort(-np.bincount(truth), kind="stable")[:2]
    exposed = np.flatnonzero(truth == commonest) if one_way else np.arange(len(truth))
    rows, given, classes = (
        random.choice(exposed, round(rate * len(exposed)), replace=False),
        truth.copy(),
        truth.max() + 1,
    )
    given[rows] = second if one_way else (truth[rows] + random.integers(1, classes, len(rows))) % classes
    return given


def f1(called: np.ndarray, truth: np.ndarray) -> float:
    return 2 * (called & truth).sum() / max(called.sum() + truth.sum(), 1)


def cleanlab_on_scikit_learn(features: pd.DataFrame, labels: np.ndarray, seed: int) -> np.ndarray:
    forest = RandomForestClassifier(500, oob_score=True, random_state=seed).fit(numeric(features), labels)
    return find_label_issues(labels, forest.oob_decision_function_, n_jobs=1)


def noisy_trial(path: Path, rate: float, one_way: bool, seed: int, paper: bool) -> list[dict]:
    features, truth = read(path)
    random = np.random.default_rng([seed, round(100 * rate), one_way])
    train, test = np.split(random.permutation(len(truth)), [2 * len(truth) // 3])
    given = flipped(truth[train], rate, one_way, random)
    trial, noisy = Trial(features.iloc[train], given, seed), given != truth[train]
    flags = {name: trial.flags(spec) for name, spec in (PAPER if paper else DEFAULTS).items()}
    accuracy = {}
    if paper:
        shares = trial.votes(method_from("dps"))[1].shares[trial.order]
        flags |= {"cleanlab": find_label_issues(given, shares, n_jobs=1), "none": np.zeros(len(given), bool)}
        accuracy = trial.test_accuracy(flags, features.iloc[test], truth[test]) if rate else {}
    else:
        flags["cleanlab"] = cleanlab_on_scikit_learn(features.iloc[train], given, seed)
    noise = "none" if not rate else "one-way" if one_way else "random"
    return [
        {"filter": name, "noise": noise, "F1, clean": f1(~flagged, ~noisy), "F1, noisy": f1(flagged, noisy)}
        | {"flagged": flagged.mean(), "test accuracy": accuracy.get(name, np.nan)}
        for name, flagged in flags.items()
    ]


def noisy_trials(folder: Path, noises: Sequence[tuple[float, bool]], repeats: int, paper: bool) -> pd.DataFrame:
    cases = product(SETS, noises, range(repeats))
    rows = Parallel(-1)(
        delayed(noisy_trial)(folder / f"{name}.parquet", *noise, seed, paper) for name, noise, seed in cases
    )
    return pd.DataFrame([row for trial in rows for row in trial]).groupby(["noise", "filter"], sort=False).mean()


def protocol(folder: Path, repeats: int) -> None:
    means = noisy_trials(folder, [(percent / 100, False) for percent in range(0, 35, 5)], repeats, paper=True)
    table = means.loc["random"].drop(columns="flagged").assign(**{"flagged, no noise": means.loc["none"].flagged})
    show(table, f"5% to 30% of the labels flipped, {repeats} repeats; unguarded unless said")


def cleanlab(folder: Path, repeats: int) -> None:
    noises = [(0, False), (0.1, False), (0.2, False), (0.3, False), (0.15, True), (0.3, True)]
    means = noisy_trials(folder, noises, repeats, paper=False)
    columns = {f"F1, {noise}": means.loc[noise]["F1, noisy"] for noise in ("random", "one-way")}
    show(
        pd.DataFrame(columns | {"flagged, no noise": means.loc["none"].flagged}), f"Default settings, {repeats} repeats"
    )


def rare_trial(path: Path, rare_class: int, seed: int) -> dict:
    features, truth = read(path)
    common, rare = np.flatnonzero(truth != rare_class), np.flatnonzero(truth == rare_class)
    rows = np.append(common, np.random.default_rng(seed).choice(rare, round(len(common) / 19), replace=False))
    trial = Trial(features.iloc[rows], truth[rows], seed)
    specs = {"label_noise": "label_noise", "dps": "dps", "harf": "harf", "harf, unguarded": UNGUARDED["harf"]}
    return {"set": path.stem, "class": rare_class} | {
        name: trial.flags(spec)[len(common) :].mean() for name, spec in specs.items()
    }


def rare(folder: Path, repeats: int) -> None:
    paths = [folder / f"{name}.parquet" for name in [*SETS, "electrical_grid"]]
    paths = [path for path in paths if len(truth := read(path)[1]) >= 1000 and truth.max() == 1]
    trials = pd.DataFrame(Parallel(-1)(delayed(rare_trial)(*case) for case in product(paths, (0, 1), range(repeats))))
    means = trials.groupby(["set", "class"]).mean()
    show(pd.concat([means, means.agg(["mean", "max"])]), f"Share flagged of a clean 5% class, {repeats} repeats")


def main() -> None:
    parts = {"protocol": (protocol, 10), "cleanlab": (cleanlab, 2), "rare": (rare, 5)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sets", type=Path, help="a folder of Parquet tables whose label is `y`")
    parser.add_argument("part", choices=parts, nargs="?", default="protocol")
    parser.add_argument("--repeats", type=int)
    arguments = parser.parse_args()
    part, repeats = parts[arguments.part]
    part(arguments.sets, arguments.repeats or repeats)


if __name__ == "__main__":
    main()
