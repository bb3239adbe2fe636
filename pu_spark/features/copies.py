"""Finds rows with the same features, so that they are held out together and cannot vouch for each other.

Equal features do not always make a copy. In a table of a few coarse columns, independent rows share each pattern, and
a model must learn a pattern from its other rows. Such common patterns are left alone.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

from pu_spark.core.batch import Batch, Features
from pu_spark.core.contracts import Task
from pu_spark.core.draws import scramble
from pu_spark.core.jit import kernel
from pu_spark.core.storable import storable
from pu_spark.features.columns import KNOWN_NEARBY_PREFIX, thread_safe_index

_MOST_COPIES = 10  # more rows than this are a common pattern, unless their labels say otherwise
_CHANCE_SHARE = 0.25  # chance explains a pattern when it predicts this share of the pattern's rows
_UNANIMOUS_SHARE = 0.98
_DISAGREEING_SHARE = 0.1  # of the repeated patterns, as when one label in twenty is wrong on its own
# A pattern with this share of the sample, or of a class, is too large to learn without.
_LARGE_IN_SAMPLE = 0.02
_LARGE_IN_CLASS = 0.2
_LARGEST_MERGER = 0.1  # the share of the sample that copies may add to a group
_FEW_REPEATS = 0.01  # the share of a class that is too small to move the held-out figures


@storable("lookup")
class Lookup:
    """A mapping between 64-bit numbers."""

    keys: np.ndarray
    values: np.ndarray

    def __getstate__(self) -> dict[str, Any]:
        return {"keys": self.keys, "values": self.values}

    @cached_property
    def _index(self) -> pd.Index:
        return thread_safe_index(self.keys)

    def get(self, keys: np.ndarray, defaults: np.ndarray) -> np.ndarray:
        if not len(self.keys):
            return defaults
        found = self._index.get_indexer(keys)
        return np.where(found < 0, defaults, self.values[found])


@storable("copies")
class Copies:
    """Puts each copy of a sampled row in that row's group, whether or not the copy was sampled itself."""

    by_fingerprint: Lookup  # the group of each sampled pattern that is not common
    by_group: Lookup  # the new name of each group that copies joined to another

    @classmethod
    def fit(cls, sample: Batch, task: Task, warn: Callable[[str], None]) -> Self:
        patterns, first_row, pattern_of = np.unique(
            fingerprints(sample.features), return_index=True, return_inverse=True
        )
        is_common = _common_patterns(sample, first_row, pattern_of)
        if task == "noise" and _are_labeled_apart(sample, first_row, pattern_of, is_common):
            is_common |= np.bincount(pattern_of) > 1
        leader = np.where(is_common[pattern_of], np.arange(len(sample)), first_row[pattern_of])
        merged = _merged_groups(sample.groups, leader)
        is_entangled = _entangled(sample.groups, merged)
        if is_entangled.any():
            warn(
                "Rows with the same features link so many groups that they cannot be held out together. "
                "Each group is still held out whole, but the held-out figures may be too high. Remove repeated rows."
            )
        is_kept = ~is_common & ~is_entangled[first_row]
        moved = np.flatnonzero((merged != sample.groups) & ~is_entangled)
        old_names, first_moved = np.unique(sample.groups[moved], return_index=True)
        return cls(Lookup(patterns[is_kept], merged[first_row[is_kept]]), Lookup(old_names, merged[moved[first_moved]]))

    def groups(self, features: Features, given: np.ndarray) -> np.ndarray:
        """The groups in which to hold out rows whose own are `given`. A row that has changed keeps its group."""
        return self.by_fingerprint.get(fingerprints(features), self.by_group.get(given, given))


def is_split_by_thinning(sample: Batch, groups: np.ndarray) -> bool:
    """Whether the sample holds whole groups of one class and parts of another's.

    The values in the whole groups then look commoner, so a value's count of rows would tell of its label.
    """
    if (sample.weights == 1).all():
        return False
    is_repeat = pd.Series(groups).duplicated().to_numpy()
    return bool((np.bincount(sample.labels, is_repeat) > _FEW_REPEATS * np.bincount(sample.labels)).any())


def fingerprints(features: Features) -> np.ndarray:
    """A 64-bit hash of each row's features. Stored models hold these, so the hash is part of their format."""
    hashes = np.zeros(len(features), np.uint64)
    for column in _columns(features):
        _mix(hashes, column, column.view(np.uint64))
    return hashes


def _columns(features: Features) -> Iterator[np.ndarray]:
    """Each feature as floats, with a hash in place of a text's words."""
    for (column, _), numbers in zip(features.layout.numbers, features.numbers, strict=True):
        if not column.startswith(KNOWN_NEARBY_PREFIX):  # counted by the fold of each copy's id, so they differ
            yield np.ascontiguousarray(numbers)
    for codes in features.categories:
        yield codes.astype(float)
    for words in features.words:
        sums = words @ scramble(np.arange(words.shape[1], dtype=np.uint64), "word")
        yield (sums >> np.uint64(11)).astype(float)


@kernel
def _mix(hashes: np.ndarray, values: np.ndarray, bits: np.ndarray) -> None:
    """Stir one value into each hash. Both zeros count as one value, and so does every NaN."""
    for row in range(len(hashes)):
        word = np.uint64(0) if values[row] == 0 else bits[row]
        word = word if values[row] == values[row] else ~np.uint64(0)
        mixed = (hashes[row] ^ word) + np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ (mixed >> np.uint64(32))) * np.uint64(0xBF58476D1CE4E5B9)
        hashes[row] = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0x94D049BB133111EB)


def _common_patterns(sample: Batch, first_row: np.ndarray, pattern_of: np.ndarray) -> np.ndarray:
    """Which patterns are shared by independent rows: the frequent ones, and those that chance explains.

    But copies repeat their label too. Where nearly all of these patterns do, only the largest count as common.
    """
    rows = np.bincount(pattern_of)
    is_common = (rows > _MOST_COPIES) | _explained_by_chance(sample.features, first_row, rows)
    common = np.flatnonzero(is_common)
    if not len(common):
        return is_common
    class_rows = np.bincount(sample.labels)
    by_class = coo_array((np.ones(len(sample)), (pattern_of, sample.labels))).tocsr()[common].toarray()
    is_large = (rows[common] >= _LARGE_IN_SAMPLE * len(sample)) | (by_class > _LARGE_IN_CLASS * class_rows).any(axis=1)
    # Independent rows often all hold the commonest class, so that is no sign of copying.
    is_telling = ~is_large & (by_class[:, class_rows.argmax()] < rows[common])
    is_unanimous = by_class.max(axis=1) == rows[common]
    if is_telling.any() and is_unanimous[is_telling].mean() >= _UNANIMOUS_SHARE:
        is_common[common] = is_large
    return is_common


def _are_labeled_apart(sample: Batch, first_row: np.ndarray, pattern_of: np.ndarray, is_common: np.ndarray) -> bool:
    """Whether copies so often differ in class that each was labeled on its own, and is a fair second opinion."""
    is_repeated = (np.bincount(pattern_of) > 1) & ~is_common
    disagrees = np.bincount(pattern_of, sample.labels != sample.labels[first_row][pattern_of]) > 0
    return bool(is_repeated.any() and disagrees[is_repeated].mean() >= _DISAGREEING_SHARE)


def _explained_by_chance(features: Features, first_row: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Which repeated patterns would be about as frequent if every column were shuffled on its own."""
    candidates = np.flatnonzero(rows > 1)
    expected = np.full(len(rows), float(len(features)))
    for column in _columns(features):
        if not len(candidates):
            break
        codes, _ = pd.factorize(column, use_na_sentinel=False)
        expected[candidates] *= np.bincount(codes)[codes[first_row[candidates]]] / len(features)
        candidates = candidates[expected[candidates] >= _CHANCE_SHARE * rows[candidates]]
    return np.isin(np.arange(len(rows)), candidates)


def _merged_groups(groups: np.ndarray, leader: np.ndarray) -> np.ndarray:
    """Each row's group, once it is joined to that of its `leader` row. Joined groups take their lowest name."""
    if (groups == groups[leader]).all():
        return groups
    from scipy.sparse.csgraph import connected_components

    names, group_of = np.unique(groups, return_inverse=True)
    links = coo_array((np.ones(len(groups)), (group_of, group_of[leader])), (len(names), len(names)))
    _, component = connected_components(links.tocsr(), directed=False)
    _, lowest = np.unique(component, return_index=True)
    return names[lowest[component[group_of]]]


def _entangled(groups: np.ndarray, merged: np.ndarray) -> np.ndarray:
    """Which rows a chain of copies would put in a group so large that too little is left to learn from."""
    if (groups == merged).all():
        return np.zeros(len(groups), bool)
    group_of, _ = pd.factorize(groups)
    merged_of, _ = pd.factorize(merged)
    largest_part = np.zeros(merged_of.max() + 1, np.intp)
    np.maximum.at(largest_part, merged_of, np.bincount(group_of)[group_of])
    added = np.bincount(merged_of) - largest_part
    return (added > max(_LARGEST_MERGER * len(groups), _MOST_COPIES))[merged_of]
