"""PU methods side by side, on one sample and the same held-out positives."""

from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
import pandas as pd

from pu_spark.core.contracts import Method, Source
from pu_spark.core.errors import InputError
from pu_spark.core.journal import Journal
from pu_spark.estimates.ranking import HeldOut, share_below
from pu_spark.methods import METHODS
from pu_spark.methods.pu.base import PUMethod, PUModel, rank_sample

_USUAL = ("pu_bagging", "one_dnf", "spy", "rocchio", "biased_svm")
_BASELINE = "naive"
_BUDGET = 0.05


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


def compare(source: Source, methods: Sequence[Method]) -> pd.DataFrame:
    """A row for each method, by falling AUC. `*_versus_best` tests its paired difference from the best method."""
    sample = source.fair_sample()
    journal = Journal()
    rows = []
    known = sample.labels == 1
    parts: dict[str, list[tuple[np.ndarray, np.ndarray]]] = {"auc": [], "recall_at_5pct": []}
    for method in methods:
        method.check(source)
    for method in methods:
        with journal.stage(title := _title(method), f"Fitting {title}"):
            model, _ = method.fit(source)
        assert isinstance(model, PUModel)
        scores = np.nan_to_num(np.round(rank_sample(model.ranker, sample).held_out, 11), nan=-np.inf)
        held_out = HeldOut.of(scores, sample)
        wins = share_below(scores[known], held_out.unlabeled)
        # Each figure is a mean over P. Its error also has a part from U: for recall, from where the cut falls.
        slope = (held_out.recall(1.5 * _BUDGET) - held_out.recall(0.5 * _BUDGET)) / _BUDGET
        in_budget = share_below(scores[~known], held_out.unlabeled) > 1 - _BUDGET
        parts["auc"].append((wins, share_below(scores[~known], held_out.positive)))
        parts["recall_at_5pct"].append(((wins > 1 - _BUDGET).astype(float), slope * in_budget))
        row: dict[str, object] = {"method": title}
        for name, *figures in (held_out.auc(), held_out.at_budget("5pct", _BUDGET)[0]):
            row |= dict(zip((name, f"{name}_lower", f"{name}_upper"), figures, strict=True))
        rows.append(row | {"seconds": journal.stage_seconds[title]})
    table = pd.DataFrame(rows)
    for name in parts:
        table[f"{name}_versus_best"] = _verdicts(table[name].to_numpy(), parts[name], held_out.trials)
    return table.sort_values("auc", ascending=False, ignore_index=True)


def _verdicts(values: np.ndarray, parts: list[tuple[np.ndarray, np.ndarray]], trials: tuple[float, float]) -> list[str]:
    """Call each method `best`, `worse` or `within noise`. The comparisons share the 5% risk of a false `worse`."""
    best = int(np.argmax(values))
    z = NormalDist().inv_cdf(1 - 0.025 / max(len(values) - 1, 1))
    errors = [
        np.sqrt(sum(np.var(a - b) / n for a, b, n in zip(own, parts[best], trials, strict=True))) for own in parts
    ]
    verdicts = [
        "worse" if values[best] - value > z * error else "within noise"
        for value, error in zip(values, errors, strict=True)
    ]
    verdicts[best] = "best"
    return verdicts
