"""Writes sample models, and what they give, to `models-<format>/`: python -m tests.formats.write_models

Run it once for each new model format, and commit the folder. Never rewrite a folder that has been released.
It uses only the public API, so that it runs on any release.
"""

import contextlib
import datetime
import gzip
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import pu_spark as pu
from tests.stored import read
from tests.test_cli import exit_code

# The scored rows overlap the fitted ones, because rows that a model learned from are scored differently.
FITTED, SCORED = slice(0, 400), slice(320, 480)

NARROW = {"features": ["amount", "age", "colour"]}
WIDE = {"features": [*NARROW["features"], "shop", "note", "tags", "day", "at", "vector", "sizes"], "text": "note"}
WIDE |= {"group": "household", "seed": 7}
PU = {"label": "known", "prior": 0.4}
NOISE = {"label": "kind"}

_PLAIN_RANKERS = ["biased_svm", "one_class", "rocchio", "pebl", "s_em", "spyst", "ispyst", "basic_pu", "nbst"]
_PLAIN_RANKERS += ["pruning", "weighted_elkan_noto"]
_PLAIN_FILTERS = ["rf_vote", "harf", "psam", "lps", "dps", "dps_paper", "cvf"]
# Without the guard, a filter's own decision alone sets `is_label_issue`.
_UNGUARDED = {"trees": 20, "guard": False}
_FOREST = {"name": "RandomForestClassifier", "n_estimators": 2, "max_depth": 3}
_BOOSTING = {"name": "GradientBoostingClassifier", "n_estimators": 2}

# By name: the method, and the other arguments of `fit`.
SAMPLES = {
    **{name: ({"name": name}, PU | NARROW) for name in _PLAIN_RANKERS},
    **{name: ({"name": name} | _UNGUARDED, NOISE | NARROW) for name in _PLAIN_FILTERS},
    "pu_bagging": ({"name": "pu_bagging", "trees": 50, "boosted": 0.2}, PU | WIDE),
    "scikit_learn": ({"name": "pu_bagging", "trees": 10, "learner": "LogisticRegression"}, PU | WIDE),
    "scikit_learn_forest": ({"name": "pu_bagging", "trees": 10, "learner": _FOREST}, PU | NARROW),
    "scikit_learn_boosting": ({"name": "pu_bagging", "trees": 10, "learner": _BOOSTING}, PU | NARROW),
    "no_prior": ({"name": "pu_bagging", "trees": 20, "threshold": {"budget": 30}}, {"label": "known"} | NARROW),
    "peers": ({"name": "pu_bagging", "trees": 20}, PU | {"features": ["item", "units", "charge"]}),
    "entities": ({"name": "pu_bagging", "trees": 20}, PU | NARROW | {"entities": ["shop", "household"]}),
    "naive": ({"name": "naive"}, PU | WIDE),
    "elkan_noto": ({"name": "elkan_noto", "learner": "logistic"}, PU | NARROW),
    "rebalanced": ({"name": "rebalanced", "learner": "naive_bayes"}, PU | NARROW),
    "one_dnf": ({"name": "one_dnf"}, PU | WIDE),
    "spy": ({"name": "spy"}, PU | WIDE),
    "two_step": ({"name": "two_step", "loop": "grow", "select": "vote"}, PU | NARROW),
    "label_noise": ({"name": "label_noise"} | _UNGUARDED, NOISE | WIDE),
    "guarded": ({"name": "dps", "trees": 20}, NOISE | NARROW),
    "mvf": ({"name": "mvf"} | _UNGUARDED, NOISE | WIDE),
    "ipf": ({"name": "ipf", "max_rounds": 3} | _UNGUARDED, NOISE | NARROW),
    "inffc": ({"name": "inffc", "max_rounds": 2} | _UNGUARDED, NOISE | NARROW),
    "nnpu": ({"name": "nnpu"}, PU | NARROW),
    "sar_em": ({"name": "sar_em", "propensity_columns": ["age", "colour"]}, PU | NARROW),
    "cleared": ({"name": "pu_bagging", "trees": 20}, PU | NARROW | {"label": "checked", "negative_label": -1}),
    "time": (
        {"name": "pu_bagging", "trees": 20},
        PU | NARROW | {"entities": ["shop", "household"], "time": "at", "label_delay": "1d"},
    ),
    "stages": ({"name": "pu_bagging", "trees": 150}, {"label": "known", "features": ["amount", "age"]}),
    "audited": ({"name": "pu_bagging", "trees": 20}, {"label": "known"} | NARROW),
    "answered": (
        {"name": "label_noise", "trees": 40},
        {"label": "filed", "features": ["amount", "age", "desk", "tags"]},
    ),
}
# These are fitted by a job, after its first queue was answered. By name: the answers' column, and the table's.
ANSWERED = {"audited": ("verdict", "verdict"), "answered": ("filed", "kind")}


def sample_table(rows=SCORED.stop):
    """Every kind of column, with missing and extreme values. `known` is a PU label and `kind` a noisy class."""
    random = np.random.default_rng(0)
    kind = random.integers(3, size=rows)
    positive = kind == 0

    def with_holes(values):
        return pd.Series([None if random.random() < 0.08 else value for value in values], dtype=object)

    def note(is_positive):
        words = [f"w{number}" for number in random.integers(330, size=8)]
        return " ".join([*words, random.choice(["Refund", "退款了"] if is_positive else ["Refund", "fine", "Grüße"])])

    amount = np.round(random.normal(size=rows) + 2 * positive, 1)
    amount[::40] = np.resize([1e300, -1e12, np.inf, 25], len(amount[::40]))
    amount[7::23] = np.nan
    days = random.integers(60, size=rows) + 20 * kind
    hours = pd.to_timedelta(random.integers(72, size=rows), unit="h")
    table = pd.DataFrame(
        {
            "id": np.arange(rows),
            "household": random.integers(300, size=rows),
            "known": (positive & (random.random(rows) < 0.6)).astype(int),
            "kind": np.array(["a", "b", "c"])[np.where(random.random(rows) < 0.15, (kind + 1) % 3, kind)],
            "amount": amount,
            "age": np.round(random.normal(size=rows) + 2 * (kind == 1), 1),
            "colour": with_holes(random.choice(["red", "grün", "blue"], rows).tolist()),
            "shop": with_holes(f"shop {number}" for number in random.integers(np.where(positive, 20, 150))),
            "note": with_holes(map(note, positive)),
            "tags": with_holes(random.choice(["x y", "z", "w"], size).tolist() for size in kind),
            "day": with_holes(datetime.date(2026, 1, 1) + datetime.timedelta(days=day) for day in days.tolist()),
            "at": (pd.Timestamp("2026-03-01", tz="UTC") + hours).as_unit("us"),
            "vector": with_holes(np.round(random.normal(size=(rows, 2)) + positive[:, None]).tolist()),
            "sizes": with_holes(random.integers(9, size=size).tolist() for size in random.integers(4, size=rows)),
        }
    )
    item = random.integers(12, size=rows)
    units = np.ceil(random.lognormal(2, 1, rows))
    price = 2.0**item * random.lognormal(0, 0.1, rows) * np.where(positive, 2, 1)
    table = table.assign(item=item.astype(str), units=units, charge=np.round(units * price, 2))
    desk = random.integers(5, size=rows)
    return table.assign(
        desk=desk.astype(str),
        filed=np.array(["a", "b", "c"])[(kind + (desk == 0)) % 3],  # one desk mixes up the classes
        checked=np.where(~positive & (desk == 0), -1, table.known),
        verdict=np.where(random.random(rows) < 0.3, "positive", "negative"),  # unlike the known positives
    )


def rare_positives(rows=4000):
    """A table on which pu_bagging works in stages: its positives are few, and lie apart."""
    amount, age = np.round(np.random.default_rng(1).normal(size=(2, rows)), 3)
    return pd.DataFrame({"id": np.arange(rows), "amount": amount, "age": age, "known": (amount > 1.5) & (age < 0)})


def results(model, table):
    """All that a model gives, as {frame: {column: values}}, with None for what is missing."""
    frames = {"scores": model.score(table[SCORED]), "metrics": model.metrics, **model.tables}
    return {name: frame.astype(object).where(frame.notna(), None).to_dict("list") for name, frame in frames.items()}


def fitted_after_answers(table, method, keys, answer_column, truth_column):
    """The model of a job's second night, once the first night's queue has been answered."""
    config = keys | {"input": "in.parquet", "output": "./out", "id": "id", "method": method}
    config |= {"review": {"top": 20, "audit": 150}}
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        table.to_parquet("in.parquet")
        Path("job.yaml").write_text(json.dumps(config))
        pu.run(config, "2027-01-01")
        listed = table[table.id.isin(read("out/review_queue").id)]
        listed[["id"]].assign(**{answer_column: listed[truth_column]}).to_csv("answers.csv", index=False)
        assert exit_code("verdicts", "job.yaml", "answers.csv") == 0
        run_id = pu.run(config, "2027-01-02").run_id
        parts = read("out/models").pipe(lambda rows: rows[rows.run_id == run_id]).sort_values("part")
        Path("model").write_bytes(b"".join(parts.data))
        return pu.load("model")


def write_samples(folder):
    sample_table().to_parquet(folder / "table.parquet", index=False)
    table = pd.read_parquet(folder / "table.parquet")
    for name, (method, keys) in SAMPLES.items():
        if name in ANSWERED:
            model = fitted_after_answers(table[FITTED], method, keys, *ANSWERED[name])
        else:
            model = pu.fit(rare_positives() if name == "stages" else table[FITTED], method, id="id", **keys)
        model.save(folder / f"{name}.model")
        expected = json.dumps(results(model, table)).encode()
        (folder / f"{name}.json.gz").write_bytes(gzip.compress(expected, mtime=0))


def format_of(path):
    return int.from_bytes(path.read_bytes()[8:10])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write_samples(Path(scratch))
        version = format_of(Path(scratch, "pu_bagging.model"))
        shutil.copytree(scratch, Path(__file__).parent / f"models-{version}")
