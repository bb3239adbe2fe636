"""Synthetic Parquet tables of any size. Each has `id`, `known` for PU methods, and `kind` for noise filters."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.datasets import hide, synthetic

LABELS = {"pu": "known", "noise": "kind"}
ENTITIES = ["card", "device", "address"]  # of the shape `entities`
_FILE_CELLS = 15_000_000


def _clusters(rows: int, prior: float, part: int) -> tuple[pd.DataFrame, np.ndarray]:
    """The recipe of scikit-learn's `make_classification`, with the same clusters for every part of a table.

    Each class has four Gaussian clusters, at corners of a cube in ten columns, each with a covariance of its own.
    Two more columns are mixes of those ten, and eighteen are noise.
    """
    fixed = np.random.default_rng(3)
    corners = fixed.choice(2**10, 8, replace=False)
    centres = 2.0 * (corners[:, None] >> np.arange(10) & 1) - 1
    spreads = fixed.uniform(-1, 1, (8, 10, 10))
    mixes = fixed.uniform(-1, 1, (10, 2))

    random = np.random.default_rng([4, part])
    truth = random.random(rows) < prior
    clusters = 4 * truth + random.integers(4, size=rows)
    values = random.normal(size=(rows, 30))
    for cluster, (centre, spread) in enumerate(zip(centres, spreads, strict=True)):
        values[clusters == cluster, :10] = values[clusters == cluster, :10] @ spread + centre
    values[:, 10:12] = values[:, :10] @ mixes
    return pd.DataFrame(values).add_prefix("x"), truth


def _strings(features: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """All but three columns, with from 3 to 30,000 values each."""
    for name, levels in zip(features.columns[3:], np.geomspace(3, 30_000, 27), strict=True):
        codes = ((np.tanh(features[name]) + 1) / 2 * levels).astype(int)
        features[name] = np.char.add("value ", np.arange(int(levels) + 1).astype(str)).astype(object)[codes]
    return features


def _text(features: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    """Thirty words a row: one for each feature's rounded value, up to twelve, and the rest from Zipf's law."""
    telling = np.clip(np.round(features.to_numpy()[:, :12] + 5), 0, 9).astype(int) + 10 * np.arange(12)
    numbers = np.hstack([telling, 120 + random.zipf(1.2, (len(features), 18)) % 200_000])
    words = np.char.add("w", np.arange(200_120).astype(str)).astype(object)
    return pd.DataFrame({"note": [" ".join(row) for row in words[numbers].tolist()]})


def _nulls(features: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    return features.mask(random.random(features.shape) < 0.85)


def _entities(features: pd.DataFrame, truth: np.ndarray, random: np.random.Generator, rows: int) -> pd.DataFrame:
    """A card is on three of the table's rows on average, a device on five and an address on ten, over a year.

    The positives gather on a few values of each, so that the model keeps their context and has to score with it.
    """
    values = np.where(truth, rows // 1000, rows)
    card, device, address = (random.integers(values // each + 1) for each in (3, 5, 10))
    time = np.datetime64("2025-01-01", "us") + random.integers(365 * 86_400, size=len(truth)).astype("timedelta64[s]")
    return features.assign(card=card, device=np.char.add("device-", device.astype(str)), address=address, time=time)


_CHANGES: dict[str, Callable[..., pd.DataFrame]] = {"strings": _strings, "text": _text, "nulls": _nulls}
GENERATORS = ("plain", "clusters")  # every other shape is a change to `plain`
SHAPES = (*GENERATORS, "wide", *_CHANGES, "positives", "classes", "files")


def table_of(folder: Path, shape: str, rows: int) -> Path:
    """Written once. 30 numbers, 5,000 known positives at most and two classes, except as the shape's name says."""
    table = folder / f"{shape}-{rows}"
    if truth_file(table).exists():
        return table
    table.mkdir(parents=True, exist_ok=True)
    columns, classes = 500 if shape == "wide" else 30, 26 if shape == "classes" else 2
    positives = min(500_000, rows // 4) if shape == "positives" else min(5_000, rows // 20)
    true_ids, part_rows = [], _FILE_CELLS // columns
    for part, start in enumerate(range(0, rows, part_rows)):
        size, random = min(part_rows, rows - start), np.random.default_rng([2, part])
        if shape == "clusters":
            features, truth = _clusters(size, max(0.008, 2 * positives / rows), part)
        else:
            features, truth = synthetic(size, max(0.005, 2 * positives / rows), part, columns)
        known = hide(truth, positives * size / rows / truth.sum(), random)
        kind = (
            features.to_numpy()[:, :26].argmax(axis=1) if classes > 2 else features.x0 + features.x1 * features.x2 > 0
        )
        kind = np.where(random.random(size) < 0.1, (kind + random.integers(1, classes, size)) % classes, kind)
        features = _CHANGES[shape](features, random) if shape in _CHANGES else features
        features = _entities(features, truth, random, rows) if shape == "entities" else features
        frame = features.assign(
            id=np.arange(start, start + size), known=known.astype(np.int8), kind=kind.astype(np.int8)
        )
        arrow, step = pa.Table.from_pandas(frame), max(rows // 3000, 1) if shape == "files" else size
        for at in range(0, size, step):
            pq.write_table(
                arrow[at : at + step], table / f"{part:04}-{at:07}.parquet", use_dictionary=shape == "strings"
            )
        true_ids.append(frame.id[truth])
    np.save(truth_file(table), np.concatenate(true_ids))
    return table


def truth_file(table: Path) -> Path:
    """The ids of all true positives."""
    return table.with_name(f"{table.name}-truth.npy")


def keys_for(table: Path, task: str) -> dict:
    """How pu_spark is told to read it."""
    names = pq.read_schema(next(table.iterdir())).names
    others = [label for label in LABELS.values() if label != LABELS[task] and label in names]
    return {"id": "id", "label": LABELS[task], "exclude": others, "text": ["note"] * ("note" in names)}
