"""Public tables with hidden positives, and synthetic tables of any size."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

MAX_ROWS = 30_000


class Case(NamedTuple):
    table: str
    labelled: float
    seed: int
    features: pd.DataFrame
    truth: np.ndarray
    known: np.ndarray

    @property
    def frame(self) -> pd.DataFrame:
        return self.features.assign(row=np.arange(len(self.truth)), known=self.known)


def read(path: Path) -> tuple[pd.DataFrame, np.ndarray]:
    """`PolicyNumber`, in the vehicle table, is a time-ordered id."""
    frame = pd.read_parquet(path).drop(columns="PolicyNumber", errors="ignore")
    return frame, frame.pop("y").to_numpy()


def hide(truth: np.ndarray, labelled: float, random: np.random.Generator) -> np.ndarray:
    positives = np.flatnonzero(truth)
    return np.isin(np.arange(len(truth)), random.choice(positives, round(labelled * len(positives)), replace=False))


def pu_cases(
    folder: Path, seeds: int, shares: tuple[float, ...] = (0.1, 0.3), most_rows: int | None = MAX_ROWS
) -> Iterator[Case]:
    """At most `most_rows` rows of each table, with each share of its positives labeled at random."""
    for path in sorted(folder.glob("*.parquet")):
        frame, labels = read(path)
        truth = labels == np.bincount(labels).argsort()[-2]  # the second commonest class
        for share in shares:
            for seed in range(seeds):
                random = np.random.default_rng([seed, round(100 * share)])
                rows = np.sort(random.permutation(len(frame))[:most_rows])
                features = frame.iloc[rows].reset_index(drop=True)
                yield Case(path.stem, share, seed, features, truth[rows], hide(truth[rows], share, random))


def numeric(features: pd.DataFrame, one_hot: bool = True) -> np.ndarray:
    """For peers that take numbers only. One-hot columns for categories in under 30 rows are dropped."""
    if one_hot:
        columns = pd.get_dummies(features, dtype=np.float32)
        columns = columns.loc[:, columns.columns.isin(features.columns) | ((columns != 0).sum() >= 30)]
    else:
        columns = features.apply(
            lambda column: column.astype("category").cat.codes if pd.api.types.is_string_dtype(column.dtype) else column
        )
    return columns.fillna(-1).to_numpy(np.float32)


def synthetic(rows: int, prior: float, seed: int, columns: int = 30) -> tuple[pd.DataFrame, np.ndarray]:
    """Standard normal columns. Positives come in four kinds, each shifted along its own mix of twelve of them."""
    centres = np.random.default_rng(0).normal(0, 0.85, (4, 12))
    random = np.random.default_rng([1, seed])
    truth = random.random(rows) < prior
    values = random.normal(size=(columns, rows))
    values[:12, truth] += centres[random.integers(4, size=truth.sum())].T
    return pd.DataFrame({f"x{number}": column for number, column in enumerate(values)}), truth
