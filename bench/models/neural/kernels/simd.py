"""The innermost loops, written in LLVM's portable vectors so that they stay in registers."""

from itertools import product
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, config
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

LANES = 16
"""Floats in a vector, and in a cache line. LLVM splits it where registers are narrower."""
_REQUESTED_FEATURES: str | None = config.CPU_FEATURES
_CPU_FEATURES = get_host_cpu_features() if _REQUESTED_FEATURES is None else _REQUESTED_FEATURES
TILE_ROWS, TILE_PANELS = (8, 2) if "+avx512f" in _CPU_FEATURES else (4, 1)
"""The tile has as many accumulators as the registers hold. It does not affect summation order."""

# Every CPU shuffles cheaply within four floats, and loads four into any position of a vector.
_QUAD = 4
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_Index = ir.IntType(64)


class _VectorBuilder:
    """Emits vector instructions. `start` is an offset from `pointer`, in floats."""

    def __init__(self, builder: ir.IRBuilder) -> None:
        self._builder = builder

    def load(self, pointer: ir.Value, start: ir.Value) -> ir.Value:
        return self._builder.load(self._get_pointer(pointer, start), align=4)

    def store(self, vector: ir.Value, pointer: ir.Value, start: ir.Value) -> None:
        self._builder.store(vector, self._get_pointer(pointer, start), align=4)

    def load_broadcast(self, pointer: ir.Value, start: ir.Value) -> ir.Value:
        return self.broadcast(self._builder.load(self._builder.gep(pointer, [start])))

    def broadcast(self, value: ir.Value) -> ir.Value:
        first = self._builder.insert_element(_VECTOR(None), value, _Index(0))
        return self.shuffle(first, first, [0] * LANES)

    def shuffle(self, first: ir.Value, second: ir.Value, lanes: list[int]) -> ir.Value:
        return self._builder.shuffle_vector(
            first, second, ir.VectorType(ir.IntType(32), len(lanes))(lanes)
        )

    def load_quads(self, pointers: list[ir.Value], start: int) -> ir.Value:
        """Load four floats from each of `pointers` into one vector."""
        parts = [
            self._builder.load(self._get_pointer(pointer, _Index(start), _QUAD), align=4)
            for pointer in pointers
        ]
        while len(parts) > 1:
            joined = [*range(2 * parts[0].type.count)]
            parts = [self.shuffle(parts[i], parts[i + 1], joined) for i in range(0, len(parts), 2)]
        return parts[0]

    def interleave_quads(self, first: ir.Value, second: ir.Value, start: int) -> ir.Value:
        """Interleave two lanes of each vector, from `start`, within each group of four lanes."""
        offsets = product(range(start, LANES, _QUAD), (0, 1), (0, LANES))
        return self.shuffle(first, second, [sum(lane_offsets) for lane_offsets in offsets])

    def multiply_add(self, total: ir.Value, left: ir.Value, right: ir.Value) -> ir.Value:
        term = self._builder.fmul(left, right, flags=["contract"])
        return self._builder.fadd(total, term, flags=["contract"])

    def _get_pointer(self, pointer: ir.Value, start: ir.Value, count: int = LANES) -> ir.Value:
        value_type = ir.VectorType(ir.FloatType(), count).as_pointer()
        return self._builder.bitcast(self._builder.gep(pointer, [start]), value_type)


def _get_data_pointer(
    context: Any, builder: ir.IRBuilder, value_type: types.Array, array: ir.Value
) -> ir.Value:
    return context.make_array(value_type)(context, builder, array).data


class _VectorType(types.Type):
    """The Numba type of LANES floats that a kernel holds in a variable."""


_vector = _VectorType("vector")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, value_type: _VectorType) -> None:
        super().__init__(manager, value_type, _VECTOR)


@intrinsic
def make_zero_vector(_typing: Any) -> Any:
    return _vector(), lambda *_: _VECTOR(None)


@intrinsic
def load(_typing: Any, array: Any, index: Any) -> Any:
    """Return the vector `array[index * LANES : (index + 1) * LANES]`."""

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> ir.Value:
        start = builder.mul(args[1], _Index(LANES))
        return _VectorBuilder(builder).load(
            _get_data_pointer(context, builder, array, args[0]), start
        )

    return _vector(array, types.int64), generate


@intrinsic
def store(_typing: Any, array: Any, index: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        start = builder.mul(args[1], _Index(LANES))
        _VectorBuilder(builder).store(
            args[2], _get_data_pointer(context, builder, array, args[0]), start
        )

    return types.void(array, types.int64, _vector), generate


def _broadcast_factor(builder: Any, value_type: Any, factor: ir.Value) -> ir.Value:
    return factor if value_type == _vector else _VectorBuilder(builder).broadcast(factor)


@intrinsic
def multiply_vector(_typing: Any, factor: Any, vector: Any) -> Any:
    """Return factor * vector, where `factor` is a vector or a scalar."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> ir.Value:
        return builder.fmul(_broadcast_factor(builder, factor, args[0]), args[1])

    return _vector(_vector if factor == _vector else types.float32, _vector), generate


@intrinsic
def multiply_add(_typing: Any, total: Any, factor: Any, vector: Any) -> Any:
    """Return total + factor * vector, where `factor` is a vector or a scalar."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> ir.Value:
        return _VectorBuilder(builder).multiply_add(
            args[0], _broadcast_factor(builder, factor, args[1]), args[2]
        )

    return _vector(_vector, _vector if factor == _vector else types.float32, _vector), generate


@intrinsic
def sum_lanes(_typing: Any, vector: Any) -> Any:
    """Sum the lanes by repeated halving, so that the order is the same on every CPU."""

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> ir.Value:
        total, half = args[0], LANES
        while half := half // 2:
            upper = _VectorBuilder(builder).shuffle(total, total, [i + half for i in range(LANES)])
            total = builder.fadd(total, upper)
        return builder.extract_element(total, _Index(0))

    return types.float32(_vector), generate


@intrinsic
def hash_counter(_typing: Any, counter: Any) -> Any:
    """Return 32 random bits, by MurmurHash3's finalizer. It is stateless, so loops vectorize.

    Numba would widen each step to 64 bits, which AVX2 cannot multiply.
    """

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> ir.Value:
        word = ir.IntType(32)
        bits = builder.trunc(args[0], word)
        for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
            bits = builder.mul(builder.xor(bits, builder.lshr(bits, word(shift))), word(factor))
        return bits

    return types.uint32(types.int64), generate


@intrinsic(prefer_literal=True)
def multiply_tile(
    _typing: Any, shape: Any, transposed: Any, left: Any, right: Any, out: Any
) -> Any:
    """Compute the top left tile of out = left @ right, or of left^T @ right, for `Matrix` values.

    `shape` is (rows, panels, depth), within TILE_ROWS and TILE_PANELS. `transposed` is a constant.
    """

    def generate(context: Any, builder: Any, _signature: Any, args: Any) -> None:
        vectors = _VectorBuilder(builder)
        row_count, panel_count, depth = cgutils.unpack_tuple(builder, args[0])

        def get_row_pointer(matrix: ir.Value, panel: ir.Value, row: ir.Value) -> ir.Value:
            data, height = cgutils.unpack_tuple(builder, matrix)
            start = builder.mul(builder.add(builder.mul(panel, height), row), _Index(LANES))
            return builder.gep(_get_data_pointer(context, builder, left[0], data), [start])

        end = builder.append_basic_block()
        switch = builder.switch(
            builder.add(builder.mul(panel_count, _Index(TILE_ROWS)), row_count), end
        )
        for height, width in product(range(1, TILE_ROWS + 1), range(1, TILE_PANELS + 1)):
            builder.position_at_end(builder.append_basic_block())
            switch.add_case(width * TILE_ROWS + height, builder.block)
            cells = product(range(height), range(width))
            sums = {cell: cgutils.alloca_once_value(builder, _VECTOR(None)) for cell in cells}
            with cgutils.for_range(builder, depth) as loop:
                k = loop.index
                if transposed.literal_value:
                    factors, step = get_row_pointer(args[2], _Index(0), k), 1
                else:
                    factors = get_row_pointer(args[2], builder.udiv(k, _Index(LANES)), _Index(0))
                    factors, step = builder.gep(factors, [builder.urem(k, _Index(LANES))]), LANES
                for (row, panel), total in sums.items():
                    vector = vectors.load(get_row_pointer(args[3], _Index(panel), k), _Index(0))
                    factor = vectors.load_broadcast(factors, _Index(row * step))
                    builder.store(vectors.multiply_add(builder.load(total), factor, vector), total)
            for (row, panel), total in sums.items():
                vectors.store(
                    builder.load(total),
                    get_row_pointer(args[4], _Index(panel), _Index(row)),
                    _Index(0),
                )
            builder.branch(end)
        builder.position_at_end(end)

    return types.void(types.UniTuple(types.int64, 3), transposed, left, right, out), generate


@intrinsic
def transpose_square(_typing: Any, source: Any, stride: Any, source_rows: Any, out: Any) -> Any:
    """Set out[c * LANES + r] = source[source_rows[r] * stride + c], for r and c below LANES.

    If `source_rows` is shorter than LANES, its last element is repeated.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vectors = _VectorBuilder(builder)
        source, out = (
            _get_data_pointer(context, builder, signature.args[i], args[i]) for i in (0, 3)
        )
        row_indices = context.make_array(signature.args[2])(context, builder, args[2])
        last, starts = builder.sub(row_indices.nitems, _Index(1)), []
        for lane in map(_Index, range(LANES)):
            position = builder.select(builder.icmp_signed("<", lane, last), lane, last)
            index = builder.load(builder.gep(row_indices.data, [position]))
            starts.append(builder.gep(source, [builder.mul(index, args[1])]))
        for column in range(0, LANES, _QUAD):
            row_vectors = [vectors.load_quads(starts[row::_QUAD], column) for row in range(_QUAD)]
            for _ in range(2):  # Two perfect shuffles transpose 4 x 4 numbers.
                row_vectors = [
                    vectors.interleave_quads(first, second, half)
                    for first, second in zip(row_vectors[:2], row_vectors[2:], strict=True)
                    for half in (0, 2)
                ]
            for row, vector in enumerate(row_vectors, column):
                vectors.store(vector, out, _Index(row * LANES))

    return types.void(source, types.int64, source_rows, out), generate
