"""Votes with one bit for each row, a block of rows at a time, and no branch that depends on the data.

tests     masks of the rows that go left: test 0 holds every row, and a feature's follow from `first_test`
stack     masks of the rows that wait at nodes not yet visited; mask 0 stays empty
toggled   for each set of five code bits, the rows that have toggled it an odd number of times in this tree
planes    a mask for each bit of the leaf code that each row has reached
counters  for each output, a mask for each bit of every row's running total
steps     int64 [pass, node], `test << 40 | stack mask to read << 24 | stack mask to write << 8 | controls`

A step splits the rows at one node. One side is followed at once and the other waits. Rows start with the code
of the leaf that they would reach by always waiting, and the followed side toggles the bits in which its own
such code differs. So a tree costs as much as it has nodes, whatever its depth. A pass handles five code bits.
"""

import numpy as np

from pu_spark.core.jit import inlined, kernel
from pu_spark.forest.growing import BIN, FEATURE, LEFT, RIGHT
from pu_spark.forest.lanes import BLOCK, WORDS, add_where, bits_of, fill, load, store

PASS_BITS = 5  # `_settle` is written out for this many
PASS_CODES = 1 << PASS_BITS  # and so the most grades that a forest can have
# Controls 0 to 4 are the code bits to toggle. Each is spread over a word, to be looked up and not computed.
_FOLLOWS_RIGHT, _CONTINUES = PASS_BITS, PASS_BITS + 1
_SPREAD = -(np.arange(256)[:, None] >> np.arange(8) & 1)
_MAX_STACK = 1 << 16


@inlined
def _sides(nodes: np.ndarray, node: int) -> tuple[int, int]:
    """The child to follow, which is a leaf only when both are, and the child that waits."""
    left, right = nodes[node, LEFT], nodes[node, RIGHT]
    return (right, left) if left < 0 <= right else (left, right)


@kernel
def plan(nodes: np.ndarray, starts: np.ndarray, first_test: np.ndarray, passes: int) -> tuple[np.ndarray, int]:
    """The steps, and how many masks the stack needs."""
    steps, deepest = np.empty((passes, len(nodes)), np.int64), 1
    for number in range(len(starts) - 1):
        first, end = starts[number], starts[number + 1]
        tree, code_by_waiting = nodes[first:end], np.empty(end - first, np.int64)
        for node in range(len(tree) - 1, -1, -1):
            waits = _sides(tree, node)[1]
            code_by_waiting[node] = ~waits if waits < 0 else code_by_waiting[waits]
        waiting, followed = [0], -1
        for step in range(first, end):
            if followed < 0 and not waiting:
                raise ValueError("a tree has a node that nothing leads to")
            node, read, controls = followed, 0, 1 << _CONTINUES
            if followed < 0:
                read, controls = len(waiting), 0
                node = waiting.pop()
            followed, waits = _sides(tree, node)
            controls |= (followed != tree[node, LEFT]) << _FOLLOWS_RIGHT
            toggles = code_by_waiting[node] ^ (~followed if followed < 0 else code_by_waiting[followed])
            test = 0 if tree[node, FEATURE] < 0 else first_test[tree[node, FEATURE]] + tree[node, BIN]
            for pass_ in range(passes):
                bits = toggles >> pass_ * PASS_BITS & (1 << PASS_BITS) - 1
                steps[pass_, step] = test << 40 | read << 24 | len(waiting) + 1 << 8 | controls | bits
            deepest = max(deepest, len(waiting) + 1)
            if waits >= 0:
                waiting.append(waits)
    if deepest >= _MAX_STACK:
        raise ValueError("a tree is too deep")
    return steps, deepest + 1


@inlined
def _aligned(masks: int) -> np.ndarray:
    """Empty masks that start on a cache line."""
    memory = np.zeros(masks * WORDS + 8, np.uint64)
    skip = (64 - np.int64(memory.ctypes.data) % 64) % 64 // 8
    return memory[skip : skip + masks * WORDS]


@inlined
def _fill_tests(
    tests: np.ndarray, first_test: np.ndarray, dense: np.ndarray, word_starts: np.ndarray, words: np.ndarray,
    start: int, rows: int,
) -> None:  # fmt: skip
    tests[:] = 0
    store(tests, 0, fill(-1))
    for feature in range(len(dense)):
        # Bins past the last that any node tests share one spare mask.
        first, spare = first_test[feature], first_test[feature + 1] - 1
        if spare > first:
            column = dense[feature, start : start + rows]
            for row in range(rows):
                test = min(first + column[row], spare)
                tests[np.uint64(test * WORDS + (row >> 6))] |= np.uint64(1) << np.uint64(row & 63)
            so_far = fill(0)
            for test in range(first, spare):
                so_far = so_far | load(tests, test)
                store(tests, test, so_far)
    if len(first_test) - 1 > len(dense):
        tests[first_test[len(dense)] * WORDS :] = ~np.uint64(0)
        for row in range(rows):
            for entry in range(word_starts[start + row], word_starts[start + row + 1]):
                test = first_test[len(dense) + words[entry]]
                tests[test * WORDS + (row >> 6)] &= ~(np.uint64(1) << np.uint64(row & 63))


@inlined
def _descend(
    steps: np.ndarray, first: int, end: int, tests: np.ndarray, stack: np.ndarray, toggled: np.ndarray
) -> None:
    """Take the rows in stack mask 1 through one tree."""
    followed = fill(0)
    for position in range(first, end):
        step = steps[np.uint64(position)]
        on = np.uint64(step & 255)
        rows = followed & fill(_SPREAD[on, _CONTINUES]) | load(stack, step >> 24 & 0xFFFF)
        followed = rows & (load(tests, step >> 40) ^ fill(_SPREAD[on, _FOLLOWS_RIGHT]))
        store(stack, step >> 8 & 0xFFFF, rows ^ followed)
        store(toggled, step & PASS_CODES - 1, load(toggled, step & PASS_CODES - 1) ^ followed)


@inlined
def _settle(toggled: np.ndarray, planes: np.ndarray, plane: int) -> None:
    """Empty `toggled` into five bits of the rows' codes, from `plane` on."""
    bit0 = bit1 = bit2 = bit3 = bit4 = fill(0)
    for bits in range(1, PASS_CODES):
        rows = load(toggled, bits)
        store(toggled, bits, fill(0))
        bit0 = bit0 ^ rows & fill(_SPREAD[bits, 0])
        bit1 = bit1 ^ rows & fill(_SPREAD[bits, 1])
        bit2 = bit2 ^ rows & fill(_SPREAD[bits, 2])
        bit3 = bit3 ^ rows & fill(_SPREAD[bits, 3])
        bit4 = bit4 ^ rows & fill(_SPREAD[bits, 4])
    store(planes, plane, bit0)
    store(planes, plane + 1, bit1)
    store(planes, plane + 2, bit2)
    store(planes, plane + 3, bit3)
    store(planes, plane + 4, bit4)


@inlined
def _add(counters: np.ndarray, output: int, width: int, addend: np.ndarray, addend_width: int) -> None:
    """Binary addition, for all the rows at once."""
    carry = fill(0)
    for bit in range(width):
        total, added = load(counters, output * width + bit), load(addend, bit) if bit < addend_width else fill(0)
        store(counters, output * width + bit, total ^ added ^ carry)
        carry = total & added | carry & (total ^ added)


@kernel
def vote(
    steps: np.ndarray, stack_size: int, starts: np.ndarray, first_test: np.ndarray, classes: int, trees_a_sum: int,
    dense: np.ndarray, word_starts: np.ndarray, words: np.ndarray,
    tickets: np.ndarray, limits: np.ndarray, multipliers: np.ndarray,
) -> np.ndarray:  # fmt: skip
    """Totals over the trees that do not hold each row in their bag, as [output, row].

    The outputs are the votes for each class. When `classes` is 0 the leaves are graded, and each run of
    `trees_a_sum` trees has two: how many voted, and the sum of their grades.
    """
    size, trees, code_bits = dense.shape[1], len(starts) - 1, len(steps) * PASS_BITS
    outputs, width = classes or 2 * (trees // trees_a_sum), int(np.log2(trees_a_sum)) + 1 + (classes == 0) * PASS_BITS
    result = np.empty((outputs, size), np.int32)
    tests, stack, planes = _aligned(first_test[-1]), _aligned(stack_size), _aligned(code_bits)
    toggled, counters, voters, chosen = _aligned(PASS_CODES), _aligned(outputs * width), _aligned(1), _aligned(1)
    totals, out_of_bag = np.empty(BLOCK, np.int32), np.zeros(BLOCK, np.uint8)
    for start in range(0, size, BLOCK):
        rows = min(BLOCK, size - start)
        _fill_tests(tests, first_test, dense, word_starts, words, start, rows)
        block_tickets, block_limits = tickets[start : start + rows], limits[start : start + rows]
        counters[:] = 0
        for tree in range(trees):
            multiplier = multipliers[tree]
            if tree == 0 or multiplier != multipliers[tree - 1]:
                for row in range(rows):
                    out_of_bag[row] = np.uint32(np.uint32(block_tickets[row] * multiplier) >> 1) >= block_limits[row]
                for word in range(WORDS):
                    voters[word] = bits_of(out_of_bag, word)
            for pass_ in range(len(steps)):
                store(stack, 1, load(voters, 0))
                _descend(steps[pass_], starts[tree], starts[tree + 1], tests, stack, toggled)
                _settle(toggled, planes, pass_ * PASS_BITS)
            if classes == 0:
                _add(counters, 2 * (tree // trees_a_sum), width, voters, 1)
                _add(counters, 2 * (tree // trees_a_sum) + 1, width, planes, PASS_BITS)
            for label in range(classes):
                matches = load(voters, 0)
                for bit in range(code_bits):
                    matches = matches & (load(planes, bit) ^ fill((label >> bit & 1) - 1))
                store(chosen, 0, matches)
                _add(counters, label, width, chosen, 1)
        for output in range(outputs):
            totals[:] = 0
            for bit in range(width):
                for word in range(WORDS):
                    add_where(totals, word, counters[(output * width + bit) * WORDS + word], 1 << bit)
            for row in range(rows):
                result[output, start + row] = totals[row]
    return result
