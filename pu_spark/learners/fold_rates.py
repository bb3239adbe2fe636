"""Describes a row by how common a class is among other rows with the same code, as bins for the trees.

The trees that hold out one fold see counts from neither that fold nor the row's own. So no row's label reaches its
own score, and rows inside and outside the sample are described alike.
"""

from itertools import permutations

import numpy as np

from pu_spark.core.draws import FOLDS, choice, folds

PRIOR_POSITIVES = 1.0  # a code must be expected to hold about this many before its rate counts


def fold_counts(groups: np.ndarray, is_positive: np.ndarray, codes: np.ndarray, size: int) -> np.ndarray:
    """Rows as [fold, label, code], for codes below `size`."""
    cells = (2 * folds(groups) + is_positive) * size + codes
    return np.bincount(cells, minlength=FOLDS * 2 * size).astype(np.int32).reshape(FOLDS, 2, size)


def rate_table(counts: np.ndarray, prior_positives: float, steps: int) -> np.ndarray:
    """Bins as [(rate, rows), one fold left out, the other fold left out, code].

    The rate has `steps` bins for each unit of its log lift.
    """
    fold_count, _, codes = counts.shape
    table = np.zeros((2, fold_count, fold_count, codes), np.uint8)
    for fold, other in permutations(range(fold_count), 2):
        unlabeled, positives = counts.sum(axis=0) - counts[fold] - counts[other]
        rows = unlabeled + positives
        expected = rows * positives.sum() / max(rows.sum(), 1)
        lift = np.log((positives + prior_positives) / (expected + prior_positives))
        table[0, fold, other] = np.clip(np.round(32 + steps * lift), 0, 63)
        table[1, fold, other] = np.round(2 * np.log2(1 + rows))
    return table


def rate_bins(tables: list[np.ndarray], codes: list[np.ndarray], groups: np.ndarray, fold: int | None) -> np.ndarray:
    """Each table's bins, as [feature, row], for the trees that hold out `fold`, or by default the row's own."""
    if not tables:
        return np.empty((0, len(groups)), np.uint8)
    fold_count = tables[0].shape[1]
    own = folds(groups, fold_count)
    spare = (own + 1 + choice(groups, fold_count - 1, "spare fold")) % fold_count
    other = spare if fold is None else np.where(own == fold, spare, fold)
    pair = own * fold_count + other
    return np.vstack(
        [
            table.reshape(len(table), -1).take(pair * table.shape[-1] + code, axis=1)
            for table, code in zip(tables, codes, strict=True)
        ]
    )
