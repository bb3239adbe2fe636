"""A matrix product that gives the same bits on any processor, and for a row in any batch.

A BLAS library orders its sums by the shape, the threads and the processor. Training a network would turn those
last bits into a different model on each engine.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen
from numba.extending import intrinsic

from pu_spark.core.jit import kernel

TILE_ROWS, TILE_COLUMNS = 4, 32

# Only AVX-512 has the registers for a whole tile's sums. Any width gives the same bits.
_COLUMNS_AT_ONCE = TILE_COLUMNS if "+avx512f" in codegen.get_host_cpu_features() else TILE_COLUMNS // 2

_I32 = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), _COLUMNS_AT_ONCE)


@kernel
def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """`out = left @ right`, in float32. `out` holds whole tiles, and only `left` may be a transposed view."""
    for column in range(0, out.shape[1], _COLUMNS_AT_ONCE):
        for row in range(0, out.shape[0], TILE_ROWS):
            _fill_tile(left, right, out, row, column)


@intrinsic
def _fill_tile(typing: Any, left: Any, right: Any, out: Any, row: Any, column: Any) -> Any:
    """One tile of the product, or half of one. Its sums stay in registers, which Numba's plain loops cannot arrange."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arrays = [context.make_array(signature.args[at])(context, builder, values[at]) for at in range(3)]
        rows = [builder.add(values[3], values[3].type(offset)) for offset in range(TILE_ROWS)]
        fma_type = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fma = cgutils.get_or_insert_function(builder.module, fma_type, f"llvm.fma.v{_COLUMNS_AT_ONCE}f32")

        def address(array: int, row: Any, column: Any) -> Any:
            return cgutils.get_item_pointer(context, builder, signature.args[array], arrays[array], [row, column])

        def tile_row(array: int, row: Any) -> Any:
            return builder.bitcast(address(array, row, values[4]), _VECTOR.as_pointer())

        sums = [cgutils.alloca_once_value(builder, _VECTOR(None)) for _ in rows]
        with cgutils.for_range(builder, builder.extract_value(arrays[1].shape, 0)) as loop:
            terms = builder.load(tile_row(1, loop.index), align=4)
            for row, total in zip(rows, sums, strict=True):
                factor = builder.insert_element(_VECTOR(None), builder.load(address(0, row, loop.index)), _I32(0))
                factors = builder.shuffle_vector(factor, factor, ir.VectorType(_I32, _COLUMNS_AT_ONCE)(None))
                builder.store(builder.call(fma, [factors, terms, builder.load(total)]), total)
        for row, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), tile_row(2, row), align=4)

    return types.void(left, right, out, types.int64, types.int64), emit
