"""Synthetic tables whose truth is known."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd

from pu_spark.core.journal import Journal
from pu_spark.data.roles import TableSettings
from pu_spark.engines.choice import engine_and_table
from pu_spark.job.labeling import label_rows
from pu_spark.job.sampling import draw_sample
from pu_spark.methods import METHODS


def blobs(rows=3000, prior=0.2, labelled=0.4, shift=2.0, seed=0):
    """A PU frame with labels given at random, and the truth. Positives are shifted along `a` and `b`."""
    random = np.random.default_rng(seed)
    truth = random.random(rows) < prior
    frame = pd.DataFrame(random.normal(size=(rows, 4)), columns=list("abcd"))
    frame[["a", "b"]] += shift * truth[:, None]
    return frame.assign(id=np.arange(rows), s=(truth & (random.random(rows) < labelled)).astype(int)), truth


def orders(rows=4000, labelled=0.5, seed=0):
    """A PU frame of orders, and the truth. Each item has its own price, and a positive is charged five times that."""
    random = np.random.default_rng(seed)
    truth = random.random(rows) < 0.04
    item = random.integers(60, size=rows)
    units = np.ceil(random.lognormal(2, 1, rows))
    price = random.lognormal(3, 1.5, 60)[item] * random.lognormal(0, 0.2, rows) * np.where(truth, 5, 1)
    frame = pd.DataFrame({"item": [f"i{number}" for number in item], "units": units, "charge": units * price})
    return frame.assign(id=np.arange(rows), s=(truth & (random.random(rows) < labelled)).astype(int)), truth


def noisy_classes(rows=2000, classes=3, noise=0.1, shift=4.0, seed=0):
    """A frame with labels `s` flipped at random, and which were flipped."""
    random = np.random.default_rng(seed)
    truth = random.integers(classes, size=rows)
    values = random.normal(size=(rows, classes + 1)) + shift * np.eye(classes + 1)[truth]
    flipped = random.random(rows) < noise
    given = np.where(flipped, (truth + random.integers(1, classes, size=rows)) % classes, truth)
    return pd.DataFrame(values).add_prefix("x").assign(id=np.arange(rows), s=given), flipped


def raw_table(rows=1200, seed=0):
    """Every kind of column, with nulls, awkward names, and ids that a float cannot hold."""
    random = np.random.default_rng(seed)
    frame, truth = blobs(rows, seed=seed)

    def holes(values):
        return pd.Series([None if random.random() < 0.1 else value for value in values], dtype=object)

    days = random.integers(0, 3000, rows).tolist()
    return pd.DataFrame(
        {
            "id": 2**62 + frame.id,
            "s": frame.s,
            "a.b": frame.a.mask(random.random(rows) < 0.1),
            "with `tick`": frame.b.astype(np.float32),
            "金额": holes(Decimal(f"{value:.2f}") for value in frame.c * 100),
            "huge": frame.d * 1e300,
            "count": pd.array(holes(random.poisson(2 + truth)), "Int64"),
            "flag": holes((random.random(rows) < 0.2 + 0.3 * truth).tolist()),
            "day": holes(datetime.date(2015, 1, 1) + datetime.timedelta(days=day) for day in days),
            "at": pd.to_datetime(random.integers(1.5e15, 1.7e15, rows), unit="us", utc=True).as_unit("us"),
            "colour": holes(random.choice(["red", "Red", "grün", ""], rows).tolist()),
            "shop": holes(f"shop {number}" for number in random.integers(0, np.where(truth, 30, 300))),
            "vector": holes(random.normal(size=(rows, 3)).tolist()),
            "amounts": holes(random.random(size).tolist() for size in random.integers(0, 4, rows)),
            "tags": holes(random.choice(["x y", "z", "w"], size).tolist() for size in random.integers(0, 3, rows)),
            "note": holes(
                " ".join(random.choice(["Late", "好吃", "fine", "refund" if hit else "ok"], 3)) for hit in truth
            ),
        }
    )


def source(frame, task="pu", **keys):
    """A frame as a method sees it, with no checks. Its warnings are in `journal.warnings`."""
    settings, journal = TableSettings(**{"id": "id", "label": "s"} | keys), Journal()
    return draw_sample(label_rows(engine_and_table(frame)[1], settings, task, journal.warn), settings, journal)


def quick(name):
    """A method with few enough trees for a test."""
    return METHODS[name](**({"trees": 60} if "trees" in METHODS[name].model_fields else {}))
