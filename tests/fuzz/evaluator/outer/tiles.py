"""Transfers and tile operations. Each reads all its inputs before it writes."""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from tests.fuzz.evaluator.outer import arithmetic as a
from tests.fuzz.evaluator.outer.memory import Tile, decode, encode, joined, split
from tests.fuzz.evaluator.scalars import (
    BF16,
    F16,
    F32,
    FLOATS,
    I8,
    I16,
    I32,
    INTEGERS,
    U8,
    U16,
    U32,
    convert,
    require,
)

F = [F16, F32]
EVERY = INTEGERS + FLOATS
WIDE = [dtype for dtype in INTEGERS if dtype.bits > 8]


class Operation(NamedTuple):
    """`operands` has a letter for each argument after `out`: Tile, Scalar, Either, or a Workspace."""

    operands: str
    dtypes: list
    compute: Callable
    reads_out: bool = False


def _then_relu(function):
    def compute(dtype, *values):
        result = function(dtype, *values)
        return None if result is None else a.relu(dtype, result)

    return compute


def _times_out(dtype, left, right, out):
    return a.maybe_fused(dtype, left, out, right)


OPERATIONS = {
    "add": Operation("TE", EVERY, a.add),
    "sub": Operation("TE", EVERY, a.subtract),
    "mul": Operation("TE", WIDE + FLOATS, a.multiply),
    "maximum": Operation("TE", EVERY, a.larger),
    "minimum": Operation("TE", EVERY, a.smaller),
    "div": Operation("TE", WIDE + F, a.quotient),
    "rem": Operation("TE", WIDE + F, a.remainder),
    "and_": Operation("TE", INTEGERS, a.bit_and),
    "or_": Operation("TE", INTEGERS, a.bit_or),
    "xor": Operation("TEW", INTEGERS, a.bit_xor),
    "shl": Operation("TE", INTEGERS, a.shift_left),
    "shr": Operation("TE", INTEGERS, a.shift_right),
    "not_": Operation("T", INTEGERS, a.bit_not),
    "neg": Operation("T", [*F, BF16, I16, I32, U16, U32], a.negate),
    "abs": Operation("T", [*F, I8, I16, I32], a.absolute),
    "relu": Operation("T", [*F, I32], a.relu),
    "sqrt": Operation("T", F, a.square_root),
    "expands": Operation("S", EVERY, lambda dtype, value: value),
    "axpy": Operation("TS", F, a.maybe_fused, reads_out=True),
    "mul_add_dst": Operation("TT", F, a.maybe_fused, reads_out=True),
    "fused_mul_add": Operation("TT", F, _times_out, reads_out=True),
    "fused_mul_add_relu": Operation("TT", F, _then_relu(_times_out), reads_out=True),
    "add_relu": Operation("TT", F, _then_relu(a.add)),
    "sub_relu": Operation("TT", F, _then_relu(a.subtract)),
    "addc": Operation("TTT", F, lambda dtype, x, y, z: a.add(dtype, a.add(dtype, x, y), z)),
}
OPERATIONS |= {
    f"{name.removesuffix('_').removesuffix('imum')}s": row._replace(operands=row.operands.replace("E", "S"))
    for name, row in OPERATIONS.items()
    if "E" in row.operands and name != "rem"
}
THEN_CAST = {"add_relu_cast": "add_relu", "sub_relu_cast": "sub_relu", "mul_cast": "mul"}


def _values(operand, out, dtype):
    """A tile or scalar operand, over the valid shape of `out`."""
    if not isinstance(operand, Tile):
        return [convert(operand, dtype)] * len(out.region())
    require((operand.dtype, operand.shape, operand.is_dn) == (dtype, out.shape, out.is_dn), "unlike operands")
    return operand.values(out.valid_shape)


def _compute(name, out, dtype, operands):
    row = OPERATIONS[name]
    require(dtype in row.dtypes, "an operand of the wrong type")
    inputs = []
    for letter, operand in zip(row.operands, operands, strict=True):
        require(letter == "E" or isinstance(operand, Tile) == (letter != "S"), "the wrong kind of operand")
        inputs += [] if letter == "W" else [_values(operand, out, dtype)]
    inputs += [out.values(out.valid_shape)] if row.reads_out else []
    return a.lanewise(row.compute, dtype, *inputs)


def elementwise(name, out, *operands):
    out.write(out.region(), encode(_compute(name, out, out.dtype, operands), out.dtype))
    if OPERATIONS[name].operands.endswith("W"):
        _clobber(operands[-1])


def _clobber(tile):
    tile.forget(tile.region(tile.shape))


def _write_converted(out, values, source, mode):
    require((source.name, out.dtype.name) in a.TILE_CASTS, "a cast that the device lacks")
    convert_one = partial(a.conversion, target=out.dtype, mode=mode, saturates=out.core.saturates(out.dtype))
    out.write(out.region(), encode(a.lanewise(convert_one, source, values), out.dtype))


def cast(out, source, *, mode="CAST_ROUND"):
    _write_converted(out, _values(source, out, source.dtype), source.dtype, mode)


def then_cast(name, out, left, right, *, target_type, mode):
    require(target_type is out.dtype, "a target type that is not the result's")
    _write_converted(out, _compute(THEN_CAST[name], out, left.dtype, (left, right)), left.dtype, mode)


def compare(name, mask, left, right):
    require(mask.dtype is U8 and mask.valid_shape == mask.shape and not left.is_dn, "a bad mask")
    operands = (_values(operand, left, left.dtype) for operand in (left, right))
    flags = a.lanewise(lambda dtype, x, y: a.RELATIONS[name](x, y), left.dtype, *operands)
    rows, columns = left.valid_shape
    octets = joined(split(row + [None] * (-columns % 8), 8) for row in split(flags, columns))
    packed = [None if None in octet else sum(bit << k for k, bit in enumerate(octet)) for octet in octets]
    _clobber(mask)  # A mask is only meant for `select`, so nothing is promised of its other bytes.
    mask.write(mask.region([rows, -(-columns // 8)]), encode(packed, U8))


def select(out, mask, yes, no, tmp):
    require(mask.dtype is U8 and not out.is_dn, "a bad mask")
    rows, columns = out.valid_shape
    octets = split(mask.values([rows, -(-columns // 8)]), -(-columns // 8))
    flags = [row[c // 8] and row[c // 8] >> c % 8 & 1 for row in octets for c in range(columns)]
    choices = zip(flags, _values(yes, out, out.dtype), _values(no, out, out.dtype), strict=True)
    values = [None if flag is None else x if flag else y for flag, x, y in choices]
    out.write(out.region(), encode(values, out.dtype))
    _clobber(tmp)


def _extreme_of(pick):
    return lambda dtype, *values: reduce(partial(pick, dtype), values, values[0])


def _sum_in_pairs(dtype, total, *values):
    for k in range(0, len(values), 2):
        total = a.add(dtype, total, reduce(partial(a.add, dtype), values[k : k + 2]))
    return total


# Each has its dtypes, and what it makes of one row or column. Sums of other dtypes depend on CTRL.
REDUCTIONS = {
    "row_max": ([*F, I8, U8, I16, I32], _extreme_of(a.larger)),
    "row_min": ([*F, I8, U8, I16, I32], _extreme_of(a.smaller)),
    "col_max": (EVERY, _extreme_of(a.larger)),
    "col_min": (EVERY, _extreme_of(a.smaller)),
    "col_sum": ([F32, BF16], _sum_in_pairs),
}


def reduction(name, out, source, tmp):
    dtypes, fold = REDUCTIONS[name]
    require(out.dtype is source.dtype and out.dtype in dtypes and not source.is_dn, "unlike operands")
    rows, is_along_rows = (
        split(source.values(source.valid_shape), source.valid_shape[1]),
        name.startswith("row"),
    )
    results = a.lanewise(fold, out.dtype, *(zip(*rows, strict=True) if is_along_rows else rows))
    out.core.has_reduced |= None in results
    extent = [len(results), 1] if is_along_rows else [1, len(results)]
    out.write(out.region(extent), encode(results, out.dtype))


def expand(name, out, source):
    require(out.dtype is source.dtype and not out.is_dn, "unlike operands")
    rows, columns = out.valid_shape
    places = [(r, 0) if name == "row_expand" else (0, c) for r in range(rows) for c in range(columns)]
    out.write(out.region(), source.read([source.region([1, 1], place)[0] for place in places]))


def _window(tile, tensor, offsets, order, in_tiles):
    rank = len(tensor.shape)
    order, offsets = order or [rank - 2, rank - 1], list(offsets)
    require(order[0] < order[1] or tile.is_dn, "a transposition into an ND tile")
    if in_tiles:
        require(rank > 1, "tile offsets into a tensor of rank 1")
        for axis, extent in zip(order, tile.shape, strict=True):
            offsets[axis] *= extent
    return tensor.window(tile, offsets, order)


def load(tile, tensor, offsets, *, order=None, in_tiles=False):
    size = tile.dtype.size
    length, lines = tile.valid_shape if tile.is_dn else tile.valid_shape[::-1]
    pitch = tile.pitches[tile.is_dn]
    require(pitch * size % 32 == 0 and tile.address % 32 == 0, "a load into rows that are not aligned")
    cells = tensor.read(_window(tile, tensor, offsets, order, in_tiles))
    # The device writes whole 32-byte blocks.
    tails = [line * pitch + length + k for line in range(lines) for k in range(-length % (32 // size))]
    tile.write(tails, tile.padding() * len(tails))
    tile.write(tile.region(), cells)


def store(tensor, tile, offsets, *, order=None, atomic="AtomicNone", in_tiles=False):
    require(order is None or order[0] < order[1], "a store that transposes")
    positions = _window(tile, tensor, offsets, order, in_tiles)
    require(len(set(positions)) == len(positions), "a store whose rows overlap")
    cells = tile.read(tile.region())
    if atomic == "AtomicAdd":
        require(tile.dtype is tensor.dtype, "an atomic store between types")
        tensor.add(positions, decode(cells, tile.dtype))
    else:
        tensor.write(positions, cells)


def move(target, source, offset=None):
    require((target.dtype, target.is_dn) == (source.dtype, source.is_dn), "unlike operands")
    if offset is None:
        require(target.shape == source.shape, "unlike operands")
        # Either valid shape may be the one that counts, so only the elements in both are certain.
        common = list(map(min, target.valid_shape, source.valid_shape))
        cells = source.read(source.region(common))
        target.forget(target.region() + target.region(source.valid_shape))
        target.write(target.region(common), cells)
    elif _is_larger(source, target):
        target.write(target.region(), source.read(source.region(target.valid_shape, offset)))
    else:
        require(_is_larger(target, source), "a window of a tile that is no larger")
        target.write(target.region(source.valid_shape, offset), source.read(source.region()))


def _is_larger(tile, other):
    return tile.shape != other.shape and list(map(max, tile.shape, other.shape)) == tile.shape


def fillpad(out, source, *, mode="NORMAL"):
    require((out.dtype, out.is_dn) == (source.dtype, source.is_dn), "unlike operands")
    require(out.pad != "null" and out.valid_shape == out.shape, "a result with no pad, or a partial one")
    require(_is_larger(out, source) if mode == "EXPAND" else out.shape == source.shape, "the wrong mode")
    require(mode != "INPLACE" or out.address == source.address, "the wrong mode")
    cells = source.read(source.region())
    out.write(out.region(), out.padding() * len(out.region()))
    out.write(out.region(source.valid_shape), cells)


CALLS = {
    **{function.__name__: function for function in (load, store, move, fillpad, cast, select)},
    "load_tile": partial(load, in_tiles=True),
    "store_tile": partial(store, in_tiles=True),
    **{name: partial(elementwise, name) for name in OPERATIONS},
    **{name: partial(reduction, name) for name in REDUCTIONS},
    **{name: partial(expand, name) for name in ("row_expand", "col_expand")},
    **{name: partial(then_cast, name) for name in THEN_CAST},
    **{name: partial(compare, name) for name in a.RELATIONS},
}
