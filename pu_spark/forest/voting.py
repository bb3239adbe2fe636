"""Votes with one bit for each row, a block of rows at a time.

tests   masks of the rows that go left: test 0 holds every row, and a feature's follow from `first_test`
slots   masks of rows: one for each leaf code, then those that wait at nodes not yet visited
steps   uint64 for each node, `test << 36 | source << 24 | left << 12 | right`, the last three being slots

A step moves all the rows at one node to its children, so a tree costs as much as it has nodes, whatever
its depth, and nothing branches on the data.
"""

import numpy as np

from pu_spark.core.jit import inlined, kernel
from pu_spark.forest.growing import BIN, FEATURE, GRADE_BITS, LEFT, RIGHT
from pu_spark.forest.lanes import BLOCK, WORDS, add_where, bits_of, merge, route

SLOTS = 1 << 12


@kernel
def plan(nodes: np.ndarray, starts: np.ndarray, first_test: np.ndarray, codes: int) -> np.ndarray:
    """Turn nodes into steps. A slot is reused once its node has been visited."""
    steps = np.empty(len(nodes), np.uint64)
    slot_of = np.zeros(len(nodes), np.int64)
    free = np.empty(SLOTS, np.int64)
    for tree in range(len(starts) - 1):
        base, fresh, freed = starts[tree], codes + 1, 0
        slot_of[base] = codes
        for node in range(base, starts[tree + 1]):
            feature = nodes[node, FEATURE]
            step = (0 if feature < 0 else first_test[feature] + nodes[node, BIN]) << 12 | slot_of[node]
            free[freed] = slot_of[node]
            freed += 1
            for side in (LEFT, RIGHT):
                child = nodes[node, side]
                if child >= 0 and slot_of[base + child] == 0:
                    if freed:
                        freed -= 1
                        slot_of[base + child] = free[freed]
                    else:
                        slot_of[base + child] = fresh
                        fresh += 1
                step = step << 12 | (~child if child < 0 else slot_of[base + child])
            if fresh > SLOTS or slot_of[node] == 0:
                raise ValueError("a tree is too deep, or has a node that nothing leads to")
            steps[node] = step
    return steps


@inlined
def _aligned(masks: int) -> np.ndarray:
    """Empty masks that start on a cache line."""
    memory = np.zeros(masks * WORDS + 8, np.uint64)
    skip = (64 - np.int64(memory.ctypes.data) % 64) % 64 // 8
    return memory[skip : skip + masks * WORDS]


@inlined
def _fill_tests(
    tests: np.ndarray, first_test: np.ndarray,
    dense: np.ndarray, word_starts: np.ndarray, words: np.ndarray, start: int, rows: int,
) -> None:  # fmt: skip
    everyone = ~np.uint64(0)
    tests[:] = 0
    tests[:WORDS] = everyone
    for feature in range(len(dense)):
        # Bins past the last that any node tests share one spare mask.
        first, spare = first_test[feature], first_test[feature + 1] - 1
        if spare > first:
            column = dense[feature, start : start + rows]
            for row in range(rows):
                test = min(first + column[row], spare)
                tests[np.uint64(test * WORDS + (row >> 6))] |= np.uint64(1) << np.uint64(row & 63)
            for test in range(first + 1, spare):
                merge(tests, test, test - 1)
    if len(first_test) - 1 > len(dense):
        tests[first_test[len(dense)] * WORDS :] = everyone
        for row in range(rows):
            for entry in range(word_starts[start + row], word_starts[start + row + 1]):
                test = first_test[len(dense) + words[entry]]
                tests[test * WORDS + (row >> 6)] &= ~(np.uint64(1) << np.uint64(row & 63))


@inlined
def _tally(totals: np.ndarray, output: int, slots: np.ndarray, slot: int, amount: int) -> None:
    for word in range(WORDS):
        add_where(totals, output * WORDS + word, slots[slot * WORDS + word], amount)


@kernel
def vote(
    steps: np.ndarray, starts: np.ndarray, first_test: np.ndarray, codes: int, graded: bool,
    dense: np.ndarray, word_starts: np.ndarray, words: np.ndarray,
    tickets: np.ndarray, limits: np.ndarray, multipliers: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Totals over the trees that do not hold each row in their bag, as [output, row].

    The outputs are the votes for each class or, when graded, the number of trees and the sum of their grades.
    """
    size, outputs = dense.shape[1], 2 if graded else codes
    result = np.empty((outputs, size), np.int32)
    tests, slots = _aligned(first_test[-1]), _aligned(SLOTS)
    totals, out_of_bag = np.empty(outputs * BLOCK, np.int32), np.zeros(BLOCK, np.uint8)
    field = np.uint64(SLOTS - 1)
    for start in range(0, size, BLOCK):
        rows = min(BLOCK, size - start)
        _fill_tests(tests, first_test, dense, word_starts, words, start, rows)
        block_tickets, block_limits = tickets[start : start + rows], limits[start : start + rows]
        totals[:] = 0
        for tree in range(len(starts) - 1):
            multiplier = multipliers[tree]
            for row in range(rows):
                out_of_bag[row] = np.uint32(np.uint32(block_tickets[row] * multiplier) >> 1) >= block_limits[row]
            for word in range(WORDS):
                slots[codes * WORDS + word] = bits_of(out_of_bag, word)
            for node in range(starts[tree], starts[tree + 1]):
                step = steps[np.uint64(node)]
                source, left = step >> np.uint64(24) & field, step >> np.uint64(12) & field
                route(slots, source, left, step & field, tests, step >> np.uint64(36))
            if graded:
                # Folding the upper half of the grades onto the lower half peels off their top bit.
                for bit in range(GRADE_BITS - 1, -1, -1):
                    half = 1 << bit
                    for grade in range(half):
                        merge(slots, grade, half + grade)
                        merge(slots, half, half + grade)
                    _tally(totals, 1, slots, half, half)
                _tally(totals, 0, slots, 0, 1)
            else:
                for label in range(codes):
                    _tally(totals, label, slots, label, 1)
            slots[: codes * WORDS] = 0
        for output in range(outputs):
            for row in range(rows):
                result[output, start + row] = totals[output * BLOCK + row]
    return result
