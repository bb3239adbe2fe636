"""What `entities` and `links` add on six public sets, beside LightGBM on hand-made counts and neighbor means.

python -m benchmarks.linked DATA/linked [--parts ranking lightgbm random]

30% of the positives are known. Where a set has a group, that is 30% of its positive groups, whose other rows are not
judged. The same seeds hide the same positives from every side.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from sklearn.metrics import average_precision_score

import pu_spark as pu
from benchmarks.measure import show

KNOWN_SHARE = 0.3
BUDGETS = {"1pct": 0.01, "5pct": 0.05, "10pct": 0.1}
SETS = {  # the entities, and whether the first is the group
    "cloudwalk_chargebacks": (["user_id", "card_id", "device_id", "merchant_id"], True),
    "cartel_japan": (["firm_id", "tender_id"], True),
    "chicago_inspections": (["license", "owner_account", "address_id", "inspector_id"], False),
    "korea_customs": (["importer_id", "declarant_id", "seller_id", "courier_id", "hs6_code"], False),
    "yelpchi_reviews": (["user_id", "product_id"], False),
    "tolokers": ([], False),
}


class Case(NamedTuple):
    name: str
    seed: int
    frame: pd.DataFrame  # with `id` and `known`
    entities: list[str]
    group: list[str]
    links: pd.DataFrame | None
    truth: np.ndarray
    is_judged: np.ndarray

    def precision(self, scores: np.ndarray) -> float:
        return average_precision_score(self.truth[self.is_judged], scores[self.is_judged])

    def fit(self, frame: pd.DataFrame, **keys: object) -> pu.FittedModel:
        return pu.fit(frame, id="id", label="known", seed=self.seed, **({"group": self.group} | keys))


def cases(folder: Path, names: list[str], seeds: int) -> Iterator[Case]:
    for name in names:
        entities, is_grouped = SETS[name]
        group = entities[:1] if is_grouped else []
        frame = pd.read_parquet(folder / f"{name}.parquet")
        truth = frame.pop("y").to_numpy() == 1
        links = None if entities else pd.read_parquet(folder / f"{name}_edges.parquet")
        units = frame[group[0] if group else "id"].to_numpy()
        positive_units = np.unique(units[truth])
        for seed in range(seeds):
            chosen = np.random.default_rng(seed).choice(positive_units, round(KNOWN_SHARE * len(positive_units)), False)
            is_chosen = np.isin(units, chosen)
            yield Case(name, seed, frame.assign(known=is_chosen & truth), entities, group, links, truth, ~is_chosen)


def ranking(case: Case) -> dict[str, float]:
    """Average precision without and with context, and whether each interval of recall holds the true recall."""
    as_categories = case.frame.astype(dict.fromkeys(case.entities, "string"))
    plain = case.fit(as_categories).score(as_categories).score.to_numpy()
    model = case.fit(case.frame, entities=case.entities, links=case.links)
    scores = model.score(case.frame).score.to_numpy()
    figures = {"keys as categories": case.precision(plain), "with context": case.precision(scores)}
    metrics = model.metrics.set_index("metric")
    unlabeled = ~case.frame.known.to_numpy()
    hidden = case.truth[unlabeled][np.argsort(-scores[unlabeled])]
    for name, share in BUDGETS.items():
        reported = metrics.loc[f"recall_at_{name}"]
        true = hidden[: round(share * len(hidden))].sum() / hidden.sum()
        figures |= {f"reported {name}": reported.value, f"true {name}": true}
        figures[f"covered {name}"] = float(reported.lower <= true <= reported.upper)
    return figures


def random(case: Case) -> dict[str, float]:
    """The held-out AUC when as many rows are known, but chosen at random."""
    shuffled = case.frame.assign(known=np.random.default_rng([1, case.seed]).permutation(case.frame.known))
    model = case.fit(shuffled, entities=case.entities, links=case.links, group=[])
    return {"AUC on random labels": model.metrics.set_index("metric").value["auc"]}


def hand_made(case: Case) -> pd.DataFrame:
    """The set's columns, with each key's counts and the means of six numbers over each row's neighbors."""
    frame = case.frame.drop(columns=["id", "known"])
    frame = frame.assign(**{name: dates.astype("int64") for name, dates in frame.select_dtypes("datetime").items()})
    numbers = frame.drop(columns=case.entities).select_dtypes("number").astype(float)
    numbers = numbers[numbers.nunique().nlargest(6).index]
    numbers = numbers.fillna(numbers.median())
    parts = [
        frame.drop(columns=case.entities).apply(lambda each: each if each.dtype.kind in "if" else each.factorize()[0])
    ]
    for entity in case.entities:
        others = frame.groupby(entity)[entity].transform("size").astype(float) - 1
        means = (numbers.groupby(frame[entity]).transform("sum") - numbers).div(others.where(others > 0), axis=0)
        spreads = frame.groupby(entity)[[each for each in case.entities if each != entity]].transform("nunique")
        parts += [others, means, numbers - means, spreads]
    if case.links is not None:
        ends = [pd.Index(case.frame.id).get_indexer(case.links[name]) for name in case.links]
        linked = csr_array((np.ones(len(case.links)), ends), (len(frame), len(frame)))
        linked = ((linked + linked.T) > 0).astype(float)
        degree = np.maximum(linked.sum(axis=1), 1)[:, None]
        one_hop = linked @ numbers.to_numpy() / degree
        parts += [pd.DataFrame(each) for each in (linked.sum(axis=1), one_hop, linked @ one_hop / degree)]
    return pd.concat(parts, axis=1, ignore_index=True).astype(float)


def lightgbm(case: Case) -> dict[str, float]:
    """P against U in five folds by group, with small trees and leaves that suit so few positives."""
    from lightgbm import LGBMClassifier
    from sklearn.model_selection import GroupKFold, cross_val_predict

    peer = LGBMClassifier(
        n_estimators=200, learning_rate=0.03, num_leaves=15, colsample_bytree=0.5, reg_lambda=5, n_jobs=1, verbose=-1
    )
    groups = case.frame[case.group[0] if case.group else "id"].to_numpy(float)
    folds = GroupKFold(5, shuffle=True, random_state=case.seed)
    scores = cross_val_predict(peer, hand_made(case), case.frame.known, groups=groups, cv=folds, method="predict_proba")
    return {"LightGBM, hand-made": case.precision(scores[:, 1])}


def main() -> None:
    parts = {each.__name__: each for each in (ranking, lightgbm, random)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="the folder of the six sets")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    asked = parser.parse_args()
    rows = []
    for case in cases(asked.folder, asked.sets, asked.seeds):
        rows.append({"set": case.name})
        for part in asked.parts:
            rows[-1] |= parts[part](case)
    means = pd.DataFrame(rows).groupby("set", sort=False).mean()
    means.loc["mean"] = means.mean()
    recalls = means.filter(like="pct")
    show(means.drop(columns=recalls.columns), "Average precision on the hidden positives")
    if not recalls.empty:
        show(recalls, "Recall in a top share of U: reported from held-out positives, and true")


if __name__ == "__main__":
    main()
