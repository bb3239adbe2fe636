"""PU methods side by side, on one sample and the same held-out positives."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
import pandas as pd

from pu_spark.core.batch import Batch
from pu_spark.core.contracts import Method, Source
from pu_spark.core.errors import InputError
from pu_spark.core.journal import Journal
from pu_spark.estimates.ranking import HeldOut, share_below
from pu_spark.methods import METHODS
from pu_spark.methods.pu.base import PUMethod, PUModel, Ranker, rank_sample

_USUAL = ("pu_bagging", "one_dnf", "spy", "rocchio", "biased_svm")
_BASELINE = "naive"
BUDGET = 0.05

Parts = tuple[np.ndarray, np.ndarray]  # what each row of P, and of U, adds to a figure


def contenders(methods: Sequence[Method]) -> list[Method]:
    """The methods asked for, or else the usual ones, and always the baseline."""
    if filters := [method.name for method in methods if not isinstance(method, PUMethod)]:
        raise InputError(f"{filters[0]} finds wrong labels, and `compare` is for methods that rank hidden positives.")
    chosen = list(methods) or [METHODS[name]() for name in _USUAL]
    chosen.append(METHODS[_BASELINE]())
    return list({_title(method): method for method in chosen}.values())


def _title(method: Method) -> str:
    described = method.describe()
    usual = type(method)().describe()
    changed = ", ".join(f"{key}={value}" for key, value in described.items() if value != usual[key])
    return f"{method.name}({changed})" if changed else method.name


def paired_parts(ranker: Ranker, sample: Batch) -> tuple[HeldOut, dict[str, Parts]]:
    """The held-out scores, and each row's part in the AUC and in recall, by which two rankers can be paired."""
    known = sample.labels == 1
    scores = np.nan_to_num(np.round(rank_sample(ranker, sample).held_out, 11), nan=-np.inf)
    held_out = HeldOut.of(scores, sample)
    wins = share_below(scores[known], held_out.unlabeled)
    # Each figure is a mean over P. Its error also has a part from U: for recall, from where the cut falls.
    slope = (held_out.recall(1.5 * BUDGET) - held_out.recall(0.5 * BUDGET)) / BUDGET
    in_budget = share_below(scores[~known], held_out.unlabeled) > 1 - BUDGET
    return held_out, {
        "auc": (wins, share_below(scores[~known], held_out.positive)),
        "recall_at_5pct": ((wins > 1 - BUDGET).astype(float), slope * in_budget),
    }


def paired_error(one: Parts, other: Parts, trials: tuple[float, float]) -> float:
    """The standard error of the difference between two rankers' figures."""
    return float(np.sqrt(sum(np.var(a - b) / n for a, b, n in zip(one, other, trials, strict=True))))


def compare(source: Source, methods: Sequence[Method]) -> pd.DataFrame:
    """A row for each method, by falling AUC. `*_versus_best` tests its paired difference from the best method."""
    sample = source.fair_sample()
    journal = Journal()
    rows = []
    parts: dict[str, list[Parts]] = {"auc": [], "recall_at_5pct": []}
    for method in methods:
        method.check(source)
    for method in methods:
        with journal.stage(title := _title(method), f"Fitting {title}"):
            model, _ = method.fit(source)
        assert isinstance(model, PUModel)
        held_out, own = paired_parts(model.ranker, sample)
        for name in parts:
            parts[name].append(own[name])
        row: dict[str, object] = {"method": title}
        for name, *figures in (held_out.auc(), held_out.at_budget("5pct", BUDGET)[0]):
            row |= dict(zip((name, f"{name}_lower", f"{name}_upper"), figures, strict=True))
        rows.append(row | {"seconds": journal.stage_seconds[title]})
    table = pd.DataFrame(rows)
    for name in parts:
        table[f"{name}_versus_best"] = _verdicts(table[name].to_numpy(), parts[name], held_out.trials)
    return table.sort_values("auc", ascending=False, ignore_index=True)


def _verdicts(values: np.ndarray, parts: list[Parts], trials: tuple[float, float]) -> list[str]:
    """Call each method `best`, `worse` or `within noise`. The comparisons share the 5% risk of a false `worse`."""
    best = int(np.argmax(values))
    z = NormalDist().inv_cdf(1 - 0.025 / max(len(values) - 1, 1))
    errors = [paired_error(own, parts[best], trials) for own in parts]
    verdicts = [
        "worse" if values[best] - value > z * error else "within noise"
        for value, error in zip(values, errors, strict=True)
    ]
    verdicts[best] = "best"
    return verdicts
