"""Small boosted trees for two classes, by Newton steps on the log loss. The inputs and nodes are as in `growing`.

sums  float64 [leaf, cell, (gradient, hessian, rows, unused)]: a cell for each bin of each dense feature, then one
      for the rows that hold each word

A leaf's grade g adds `(g - NEUTRAL) * STEP` to the log-odds. Later rounds make up for the rounding.
"""

import numpy as np

from pu_spark.core.jit import inlined, kernel
from pu_spark.forest.growing import BIN, FEATURE, GRADES, LEFT, RIGHT, Sparse, column_of, partition, shuffle_first
from pu_spark.forest.lanes import add_four

NEUTRAL, STEP = 8, 0.02
_GRADIENT, _HESSIAN, _ROWS = range(3)
_FEATURES_AT_ONCE = 8


@inlined
def _add_rows(
    bins: np.ndarray, by_row: Sparse, first_cell: np.ndarray, tried: np.ndarray,
    entries: np.ndarray, slopes: np.ndarray, sums: np.ndarray,
) -> None:  # fmt: skip
    sums[:] = 0
    # A few features at a time, so that their sums stay in the nearest cache however wide the table is.
    for first in range(0, len(tried), _FEATURES_AT_ONCE):
        few = tried[first : first + _FEATURES_AT_ONCE]
        for entry in entries:
            row = np.uint64(entry >> 8)
            for feature in few:
                add_four(sums, first_cell[np.uint64(feature)] + bins[np.uint64(feature), row], slopes, row)
    for entry in entries if len(by_row[1]) else entries[:0]:
        for at in range(by_row[0][entry >> 8], by_row[0][(entry >> 8) + 1]):
            add_four(sums, first_cell[-1] + by_row[1][at], slopes, entry >> 8)


@inlined
def _gain(gradient: float, hessian: float, rows: float, total: np.ndarray, min_leaf: int, penalty: float) -> float:
    """Of splitting off rows with these sums."""
    if rows < min_leaf or total[_ROWS] - rows < min_leaf:
        return 0.0
    others = (total[_GRADIENT] - gradient) ** 2 / (total[_HESSIAN] - hessian + penalty)
    return gradient**2 / (hessian + penalty) + others - total[_GRADIENT] ** 2 / (total[_HESSIAN] + penalty)


@inlined
def _best_split(
    sums: np.ndarray, total: np.ndarray, first_cell: np.ndarray, tried: np.ndarray, rising: np.ndarray,
    min_leaf: int, penalty: float,
) -> tuple[float, int, int]:  # fmt: skip
    best, best_feature, best_bin = 1e-9, -1, 0
    for feature in tried:
        gradient, hessian, rows = 0.0, 0.0, 0.0
        for cell in range(first_cell[feature], first_cell[feature + 1]):
            if sums[cell, _ROWS] > 0:
                gradient, hessian = gradient + sums[cell, _GRADIENT], hessian + sums[cell, _HESSIAN]
                rows += sums[cell, _ROWS]
                gain = _gain(gradient, hessian, rows, total, min_leaf, penalty)
                if gain > best and (not rising[feature] or gradient * total[_HESSIAN] < total[_GRADIENT] * hessian):
                    best, best_feature, best_bin = gain, feature, cell - first_cell[feature]
    for cell in range(first_cell[-1], len(sums)):
        gain = _gain(sums[cell, _GRADIENT], sums[cell, _HESSIAN], sums[cell, _ROWS], total, min_leaf, penalty)
        if gain > best:
            best, best_feature, best_bin = gain, len(first_cell) - 1 + cell - first_cell[-1], 0
    return best if best_feature >= 0 else 0.0, best_feature, best_bin


@kernel
def boost(
    bins: np.ndarray, by_row: Sparse, by_word: Sparse, rising: np.ndarray, labels: np.ndarray, start_margin: float,
    rounds: int, leaves: int, rate: float, feature_share: float, min_leaf: int, penalty: float, seed: np.uint64,
) -> list[np.ndarray]:  # fmt: skip
    """One tree for each round. A tree splits whichever of its leaves gains most, until it has `leaves`."""
    dense, size = bins.shape
    state = np.full(1, seed, np.uint64)
    first_cell = np.zeros(dense + 1, np.int64)
    for feature in range(dense):
        first_cell[feature + 1] = first_cell[feature] + (bins[feature].max() if size else 0) + 1
    sums, totals = np.empty((leaves, first_cell[-1] + len(by_word[0]) - 1, 4)), np.empty((leaves, 3))
    odds, slopes = np.full(size, np.exp(start_margin)), np.ones((size, 4))
    entries, spare, holds_word = np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty(size, np.uint8)
    # For each leaf: its slice of `entries`, its parent and side, and its best split.
    start, end, parent, side, split_feature, split_bin = np.empty((6, leaves), np.int64)
    gains, features = np.empty(leaves), np.arange(dense)
    tried = features[: int(np.ceil(dense * feature_share))]
    trees = []
    for _ in range(rounds):
        shuffle_first(features, len(tried), state)
        for row in range(size):
            probability = odds[row] / (1 + odds[row])
            entries[row], slopes[row, _GRADIENT], slopes[row, _HESSIAN] = (
                row << 8,
                labels[row] - probability,
                probability * (1 - probability),
            )
        nodes = np.full((leaves, 4), -1, np.int32)
        nodes[0, BIN] = 0
        start[0], end[0], parent[0], side[0] = 0, size, 0, LEFT
        larger = -1  # the newest leaf's sibling, which holds their parent's sums
        for newest in range(leaves):
            own = entries[start[newest] : end[newest]]
            _add_rows(bins, by_row, first_cell, tried, own, slopes, sums[newest])
            gradient, hessian = 0.0, 0.0
            for entry in own:
                gradient, hessian = gradient + slopes[entry >> 8, _GRADIENT], hessian + slopes[entry >> 8, _HESSIAN]
            totals[newest, _GRADIENT], totals[newest, _HESSIAN], totals[newest, _ROWS] = gradient, hessian, len(own)
            if larger >= 0:
                for part in range(3):
                    totals[larger, part] -= totals[newest, part]
                whole, taken = sums[larger].ravel(), sums[newest].ravel()
                for at in range(len(whole)):
                    whole[at] -= taken[at]
            for leaf in (newest, larger):
                if leaf >= 0:
                    gains[leaf], split_feature[leaf], split_bin[leaf] = _best_split(
                        sums[leaf], totals[leaf], first_cell, tried, rising, min_leaf, penalty
                    )
            larger = int(np.argmax(gains[: newest + 1]))
            if newest + 1 == leaves or gains[larger] <= 0:
                break
            node, feature = newest + 1, split_feature[larger]
            nodes[parent[larger], side[larger]], nodes[node, FEATURE], nodes[node, BIN] = (
                node,
                feature,
                split_bin[larger],
            )
            low, high = start[larger], end[larger]
            middle = partition(
                column_of(feature, bins, by_word, holds_word), split_bin[larger], entries, low, high, spare
            )
            left, right = (node, larger) if middle - low <= high - middle else (larger, node)
            start[left], end[left], parent[left], side[left] = low, middle, node, LEFT
            start[right], end[right], parent[right], side[right] = middle, high, node, RIGHT
        for leaf in range(newest + 1):
            wanted = rate * totals[leaf, _GRADIENT] / (totals[leaf, _HESSIAN] + penalty)
            grade = int(min(max(wanted / STEP + NEUTRAL + 0.5, 0), GRADES - 1))
            nodes[parent[leaf], side[leaf]] = ~grade
            factor = np.exp((grade - NEUTRAL) * STEP)
            for entry in entries[start[leaf] : end[leaf]]:
                odds[entry >> 8] *= factor
        trees.append(nodes[: newest + 1].copy())
    return trees
