"""A vector type for Numba, whose plain loops do not keep vectors in registers. LLVM lowers it for any processor.

A mask holds one bit for each row of a block, in WORDS words, and supports `&`, `|` and `^`. A table of masks
is a flat uint64 array, in which a mask is addressed by its number. Nothing here checks bounds.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

WORDS = 16
BLOCK = 64 * WORDS

_I8, _I32, _I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_VECTOR = ir.VectorType(_I64, WORDS)


class _MaskType(types.Type):
    pass


_MASK = _MaskType("Mask")


@register_model(_MaskType)
class _MaskModel(models.PrimitiveModel):
    def __init__(self, manager: Any, type_: Any) -> None:
        super().__init__(manager, type_, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, values: Any, vector: Any) -> Any:
    """Of the vector that the first two arguments name: an array, and a position counted in vectors."""
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(builder.bitcast(data, vector.as_pointer()), [values[1]])


def _repeated(builder: Any, value: Any, vector: Any) -> Any:
    one = builder.insert_element(vector(None), value, _I32(0))
    return builder.shuffle_vector(one, one, ir.VectorType(_I32, vector.count)(None))


def _define(operation: Any, instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        return _MASK(_MASK, _MASK), lambda context, builder, signature, values: getattr(builder, instruction)(*values)

    @overload(operation, strict=False)
    def for_masks(left: Any, right: Any) -> Any:
        return (lambda left, right: apply(left, right)) if left == right == _MASK else None


for _operation, _instruction in {operator.and_: "and_", operator.or_: "or_", operator.xor: "xor"}.items():
    _define(_operation, _instruction)


@intrinsic
def load(typing: Any, masks: Any, number: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values, _VECTOR), align=8)

    return _MASK(masks, types.int64), emit


@intrinsic
def store(typing: Any, masks: Any, number: Any, mask: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values, _VECTOR), align=8)

    return types.void(masks, types.int64, _MASK), emit


@intrinsic
def fill(typing: Any, word: Any) -> Any:
    """A mask that repeats one word."""
    return _MASK(types.int64), lambda context, builder, signature, values: _repeated(builder, values[0], _VECTOR)


@intrinsic
def add_where(typing: Any, totals: Any, word: Any, bits: Any, amount: Any) -> Any:
    """Add `amount` to those of the 64 int32 totals from `64 * word` on whose bit is set."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(_I32, 64)
        address = _address(context, builder, signature, values, vector)
        before = builder.load(address, align=4)
        after = builder.add(before, _repeated(builder, values[3], vector))
        chosen = builder.bitcast(values[2], ir.VectorType(ir.IntType(1), 64))
        builder.store(builder.select(chosen, after, before), address, align=4)

    return types.void(totals, types.int64, types.uint64, types.int32), emit


@intrinsic
def add_four(typing: Any, sums: Any, number: Any, addends: Any, row: Any) -> Any:
    """`sums[number] += addends[row]`, for contiguous float64 arrays whose rows hold four."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = ir.VectorType(ir.DoubleType(), 4)
        total, added = (_address(context, builder, signature, at, vector) for at in (values[:2], values[2:]))
        builder.store(builder.fadd(builder.load(total, align=8), builder.load(added, align=8)), total, align=8)

    return types.void(sums, types.int64, sums, types.int64), emit


@intrinsic
def bits_of(typing: Any, flags: Any, word: Any) -> Any:
    """One bit for each of the 64 bytes from `64 * word` on, set where the byte is not zero."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.VectorType(_I8, 64)
        loaded = builder.load(_address(context, builder, signature, values, vector), align=1)
        return builder.bitcast(builder.icmp_unsigned("!=", loaded, vector(None)), _I64)

    return types.uint64(flags, types.int64), emit


@intrinsic
def lowest_bit(typing: Any, bits: Any) -> Any:
    """The position of the lowest set bit."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], ir.IntType(1)(1))

    return types.int64(types.uint64), emit
