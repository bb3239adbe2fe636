"""Grows one tree by Gini impurity.

bins     uint8 [feature, row], the dense features of one bag
words    the bag's words, which follow those features, as (starts, indices) by row and again by word
rising   bool [feature]; a split on such a feature must leave the larger share of class 1 on the right
entries  uint32, `row << 8 | class`; each node owns a slice, and a split partitions that slice
counts   int32, rows at `bin * classes + class` for the feature being tried; zero between features
holders  int32 [word, class], the rows of the node that hold each word; `word_rows` is their sum over the classes
nodes    int32 [node, (feature, bin, left, right)], parents first

A row goes left when its bin is at most the node's. A child below zero is a leaf with the code `~child`.
Node 0 sends every row left, so that a tree with no split needs no special case.

Draws are keyed by the tree, the node's depth, the feature and the bin, and not taken from a running stream. When
a few rows change, the tree then tries the same cuts again, and one changed split does not reshuffle the others.
"""

import numpy as np

from pu_spark.core.jit import inlined, kernel
from pu_spark.forest.lanes import bits_of, lowest_bit

Sparse = tuple[np.ndarray, np.ndarray]

FEATURE, BIN, LEFT, RIGHT = range(4)
# A graded leaf stores its share of class 1 in steps of 1 / (GRADES - 1). Rounding at random keeps it unbiased.
GRADES = 32


@inlined
def random(state: np.ndarray) -> float:
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return (state[0] >> np.uint64(11)) * 2.0**-53


@inlined
def _keyed(key: np.uint64, number: int) -> np.uint64:
    """Fresh bits for each number, by the SplitMix64 finalizer."""
    bits = key + np.uint64(number) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@inlined
def shuffle_first(features: np.ndarray, count: int, state: np.ndarray) -> None:
    """Move `count` features, drawn at random, to the front."""
    for drawn in range(count):
        pick = drawn + int(random(state) * (len(features) - drawn))
        features[pick], features[drawn] = features[drawn], features[pick]


@inlined
def _shuffled(width: int, key: np.uint64) -> np.ndarray:
    features = np.arange(width, dtype=np.int32)
    shuffle_first(features, width, np.full(1, key, np.uint64))
    return features


@inlined
def _random_cut(present: np.ndarray, found: int, key: np.uint64) -> int:
    """The position of the bin with the least draw, which stays the same when other bins fill or empty."""
    least = ~np.uint64(0)
    for position in range(found - 1):
        least = min(least, _keyed(key, present[np.uint64(position)]) << np.uint64(8) | np.uint64(position))
    return int(np.int64(least & np.uint64(255)))


@inlined
def _count(
    column: np.ndarray, entries: np.ndarray, start: int, end: int, classes: int,
    counts: np.ndarray, touched: np.ndarray, present: np.ndarray,
) -> int:  # fmt: skip
    """Count the node's rows by bin and class. List the bins that hold any, and return how many do."""
    for position in range(start, end):
        entry = entries[np.uint64(position)]
        bin_ = np.uint64(column[np.uint64(entry >> 8)])
        counts[bin_ * np.uint64(classes) + np.uint64(entry & 255)] += 1
        touched[bin_] = 1
    found = 0
    for word in range(4):
        bits = bits_of(touched, word)
        while bits:
            present[np.uint64(found)] = 64 * word + lowest_bit(bits)
            found += 1
            bits &= bits - np.uint64(1)
    return found


@inlined
def _count_words(by_row: Sparse, entries: np.ndarray, step: int, holders: np.ndarray, word_rows: np.ndarray) -> None:
    """Add `step` to the counts of each word of each of these entries."""
    starts, words = by_row
    for entry in entries:
        label = np.uint64(entry & 255)
        for at in range(starts[entry >> 8], starts[(entry >> 8) + 1]):
            word = np.uint64(words[np.uint64(at)])
            holders[word, label] += step
            word_rows[word] += step


@inlined
def _purity(left_squares: int, left_rows: int, right_squares: int, right_rows: int) -> float:
    """Each side's squared class counts over its rows, added up. The higher it is, the lower the Gini impurity."""
    return (float(left_squares) * right_rows + float(right_squares) * left_rows) / (left_rows * right_rows)


@inlined
def _word_purity(holders: np.ndarray, word: int, held: int, totals: np.ndarray, classes: int, rows: int) -> float:
    """The purity of the split on a word that `held` of the rows hold."""
    left_squares, right_squares = 0, 0
    for label in range(classes):
        holding = int(np.int64(holders[np.uint64(word), label]))
        left_squares += (totals[label] - holding) * (totals[label] - holding)
        right_squares += holding * holding
    return _purity(left_squares, rows - held, right_squares, held)


@inlined
def _best_cut(
    present: np.ndarray, first: int, last: int, counts: np.ndarray, classes: int,
    totals: np.ndarray, rows: int, min_leaf: int, left: np.ndarray,
) -> tuple[float, int]:  # fmt: skip
    """The purest cut after one of the positions `first` to `last` of `present`, and its purity."""
    best, best_position, left_rows = -1.0, -1, 0
    for label in range(classes):
        left[label] = 0
    for position in range(first):
        for label in range(classes):
            added = counts[np.uint64(present[np.uint64(position)] * classes + label)]
            left[label] += added
            left_rows += added
    for position in range(first, last + 1):
        base = np.uint64(present[np.uint64(position)] * classes)
        left_squares, right_squares = 0, 0
        for label in range(classes):
            added = counts[base + np.uint64(label)]
            left_rows += added
            held = left[label] + added
            left[label] = held
            left_squares += held * held
            right_squares += (totals[label] - held) * (totals[label] - held)
        right_rows = rows - left_rows
        purity = _purity(left_squares, left_rows, right_squares, right_rows)
        better = (left_rows >= min_leaf) & (right_rows >= min_leaf) & (purity > best)
        best = purity if better else best
        best_position = position if better else best_position
    return best, best_position


@inlined
def _rises(present: np.ndarray, cut: int, counts: np.ndarray, totals: np.ndarray, rows: int) -> bool:
    """Whether class 1, of two, is commoner above the position `cut` of `present` than up to it."""
    left_rows, left_positives = 0, 0
    for position in range(cut + 1):
        left_positives += counts[2 * present[position] + 1]
        left_rows += counts[2 * present[position]] + counts[2 * present[position] + 1]
    return left_positives * rows < totals[1] * left_rows


@inlined
def column_of(feature: int, bins: np.ndarray, by_word: Sparse, scratch: np.ndarray) -> np.ndarray:
    """Every row's bin. A word's are spelled out in `scratch`."""
    word = feature - len(bins)
    if word < 0:
        return bins[feature]
    scratch[:] = 0
    for at in range(by_word[0][word], by_word[0][word + 1]):
        scratch[by_word[1][at]] = 1
    return scratch


@inlined
def partition(column: np.ndarray, cut: int, entries: np.ndarray, start: int, end: int, spare: np.ndarray) -> int:
    """Move the rows that go left to the front of the slice, in order, and return where the others begin."""
    middle, moved = np.uint64(start), np.uint64(0)
    for position in range(start, end):
        entry = entries[np.uint64(position)]
        side = np.uint64(column[np.uint64(entry >> 8)] <= cut)
        entries[middle] = spare[moved] = entry
        middle += side
        moved += np.uint64(1) - side
    for offset in range(moved):
        entries[middle + np.uint64(offset)] = spare[offset]
    return int(np.int64(middle))


@inlined
def _leaf_code(totals: np.ndarray, classes: int, rows: int, graded: bool, state: np.ndarray) -> int:
    if graded:
        return min(int(totals[1] / max(rows, 1) * (GRADES - 1) + random(state)), GRADES - 1)
    winner, most = 0, -1.0
    for label in range(classes):
        tie_broken = totals[label] + 0.5 * random(state)
        if tie_broken > most:
            winner, most = label, tie_broken
    return winner


@kernel
def grow(
    bins: np.ndarray, by_row: Sparse, by_word: Sparse, rising: np.ndarray, labels: np.ndarray, many_classes: int | None,
    tried: int, min_leaf: int, extra: bool, graded: bool, seed: np.uint64,
) -> np.ndarray:  # fmt: skip
    """One tree's nodes. `many_classes` is None for two classes, which compiles to faster code."""
    classes = 2 if many_classes is None else many_classes
    dense, size = bins.shape
    width = dense + len(by_word[0]) - 1
    state = np.full(1, seed, np.uint64)
    entries, spare = np.empty(size, np.uint32), np.empty(size, np.uint32)
    for row in range(size):
        entries[row] = row << 8 | labels[row]
    nodes = np.empty((size + 1, 4), np.int32)
    nodes[0, FEATURE], nodes[0, BIN], nodes[0, RIGHT] = -1, 0, -1
    used = 1
    orders = [_shuffled(width, _keyed(seed, 0))]  # in which the features are tried at each depth
    constants, is_constant, marked = np.empty(dense, np.int64), np.zeros(dense, np.bool_), 0
    counts, totals, left = (np.zeros(256 * classes, np.int32), np.zeros(classes, np.int64), np.zeros(classes, np.int64))
    touched, present = np.zeros(256, np.uint8), np.empty(256, np.int64)
    holders, word_rows = np.zeros((width - dense, classes), np.int32), np.zeros(width - dense, np.int32)
    counted_start, counted_end = -1, -1  # the slice that those count
    holds_word = np.zeros(size, np.uint8)
    # Each waiting node: its slice, its parent, side and depth, and how many of `constants` are constant in it.
    waiting = [(0, size, 0, LEFT, 0, 0)]
    while waiting:
        start, end, parent, side, depth, constant = waiting.pop()
        rows = end - start
        for label in range(classes):
            totals[label] = 0
        for position in range(start, end):
            totals[entries[np.uint64(position)] & 255] += 1

        best, best_feature, best_bin = -1.0, -1, 0
        if rows >= 2 * min_leaf and totals[entries[start] & 255] < rows:
            unsplit = 0.0  # the node's own purity
            if width > dense:
                # A word splits off few rows, so a left child's counts come cheapest from its parent's.
                if start == counted_start:
                    _count_words(by_row, entries[end:counted_end], -1, holders, word_rows)
                else:
                    _count_words(by_row, entries[counted_start:counted_end], -1, holders, word_rows)
                    _count_words(by_row, entries[start:end], 1, holders, word_rows)
                counted_start, counted_end = start, end
                for label in range(classes):
                    unsplit += totals[label] * totals[label] / rows
            while marked > constant:
                marked -= 1
                is_constant[constants[marked]] = False
            key, varied = _keyed(seed, depth), 0
            if depth == len(orders):
                orders.append(_shuffled(width, key))
            for feature in orders[depth]:
                if varied == tried:
                    break
                if feature >= dense:
                    held = word_rows[np.uint64(feature - dense)]
                    fewer = min(held, rows - held)
                    varied += fewer > 0
                    # Each row that is split off adds less than 2 to the purity, so most words need no closer look.
                    if (fewer >= min_leaf) & (unsplit + 2 * fewer > best):
                        purity = _word_purity(holders, feature - dense, held, totals, classes, rows)
                        if purity > best:
                            best, best_feature, best_bin = purity, feature, 0
                    continue
                if is_constant[np.uint64(feature)]:
                    continue
                found = _count(bins[feature], entries, start, end, classes, counts, touched, present)
                if found == 1:
                    is_constant[feature], constants[marked] = True, feature
                    marked += 1
                else:
                    varied += 1
                    first, last = 0, found - 2
                    if extra:
                        first = last = _random_cut(present, found, _keyed(key, feature))
                    purity, cut = _best_cut(present, first, last, counts, classes, totals, rows, min_leaf, left)
                    if purity > best and (not rising[feature] or _rises(present, cut, counts, totals, rows)):
                        best, best_feature, best_bin = (purity, feature, (present[cut] + present[cut + 1] - 1) // 2)
                for position in range(found):
                    bin_ = np.uint64(present[position])
                    touched[bin_] = 0
                    for label in range(classes):
                        counts[bin_ * np.uint64(classes) + np.uint64(label)] = 0

        if best_feature < 0:
            state[0] = seed
            nodes[parent, side] = ~_leaf_code(totals, classes, rows, graded, state)
            continue
        nodes[parent, side], nodes[used, FEATURE], nodes[used, BIN] = used, best_feature, best_bin
        middle = partition(column_of(best_feature, bins, by_word, holds_word), best_bin, entries, start, end, spare)
        waiting.append((middle, end, used, RIGHT, depth + 1, marked))
        waiting.append((start, middle, used, LEFT, depth + 1, marked))
        used += 1
    return nodes[:used].copy()
