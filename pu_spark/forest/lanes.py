"""Vector instructions that Numba does not emit from plain loops. LLVM lowers them for any processor.

A mask holds one bit for each row of a block, in `WORDS` uint64 words. A table of masks is a flat uint64
array, and a mask is addressed by its number. Nothing here checks bounds.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

WORDS = 16
BLOCK = 64 * WORDS

_I8, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_MASK = ir.VectorType(_I64, WORDS)


class _Memory:
    """Typed loads and stores on the arguments of one intrinsic call."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.builder = builder
        self.values = [
            context.make_array(kind)(context, builder, value).data
            if isinstance(kind, types.Array)
            else context.cast(builder, value, kind, types.int64)
            for kind, value in zip(signature.args, values, strict=True)
        ]

    def address(self, array: Any, index: Any, vector: Any) -> Any:
        return self.builder.gep(self.builder.bitcast(array, vector.as_pointer()), [index])

    def load(self, array: Any, index: Any, vector: Any = _MASK) -> Any:
        return self.builder.load(self.address(array, index, vector), align=1)

    def store(self, array: Any, index: Any, value: Any) -> None:
        self.builder.store(value, self.address(array, index, value.type), align=1)

    def include(self, array: Any, index: Any, rows: Any) -> None:
        self.store(array, index, self.builder.or_(self.load(array, index), rows))

    def repeat(self, value: Any, vector: Any) -> Any:
        one = self.builder.insert_element(vector(None), self.builder.trunc(value, vector.element), _I32(0))
        return self.builder.shuffle_vector(one, one, ir.VectorType(_I32, vector.count)(None))


@intrinsic
def route(typing: Any, slots: Any, source: Any, left: Any, right: Any, tests: Any, test: Any) -> Any:
    """Empty mask `source`: rows that pass the test join mask `left`, and the others join `right`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        memory = _Memory(context, builder, signature, values)
        slots, source, left, right, tests, test = memory.values
        rows = memory.load(slots, source)
        passed = builder.and_(rows, memory.load(tests, test))
        memory.store(slots, source, _MASK(None))
        memory.include(slots, left, passed)
        memory.include(slots, right, builder.xor(rows, passed))

    return types.void(slots, source, left, right, tests, test), emit


@intrinsic
def merge(typing: Any, masks: Any, target: Any, source: Any) -> Any:
    """Add the rows of mask `source` to mask `target`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        memory = _Memory(context, builder, signature, values)
        masks, target, source = memory.values
        memory.include(masks, target, memory.load(masks, source))

    return types.void(masks, target, source), emit


@intrinsic
def add_where(typing: Any, totals: Any, word: Any, bits: Any, amount: Any) -> Any:
    """Add `amount` to those of the 64 int32 totals from `64 * word` on whose bit is set."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        memory = _Memory(context, builder, signature, values)
        totals, word, bits, amount = memory.values
        vector = ir.VectorType(_I32, 64)
        before = memory.load(totals, word, vector)
        after = builder.add(before, memory.repeat(amount, vector))
        chosen = builder.bitcast(bits, ir.VectorType(ir.IntType(1), 64))
        memory.store(totals, word, builder.select(chosen, after, before))

    return types.void(totals, word, bits, amount), emit


@intrinsic
def bits_of(typing: Any, flags: Any, word: Any) -> Any:
    """One bit for each of the 64 bytes from `64 * word` on, set where the byte is not zero."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        memory = _Memory(context, builder, signature, values)
        flags, word = memory.values
        vector = ir.VectorType(_I8, 64)
        return builder.bitcast(builder.icmp_unsigned("!=", memory.load(flags, word, vector), vector(None)), _I64)

    return types.uint64(flags, word), emit


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest set bit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(1))

    return types.int64(types.uint64), emit
