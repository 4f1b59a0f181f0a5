"""The `vf` functions whose results are exact. A mask is a list of 256 flags, one for each register byte."""

import math
from functools import partial
from typing import NamedTuple

from tests.fuzz.evaluator.functions import SCALAR_FUNCTIONS
from tests.fuzz.evaluator.machine import Fault, OutOfBounds
from tests.fuzz.evaluator.outer import arithmetic as a
from tests.fuzz.evaluator.outer.memory import UNDEFINED, Tile, decode, encode, joined, split
from tests.fuzz.evaluator.outer.tiles import EVERY, WIDE, F, Operation
from tests.fuzz.evaluator.scalars import (
    DTYPES,
    F16,
    F32,
    FLOATS,
    I16,
    I32,
    INTEGERS,
    U8,
    U16,
    U32,
    DType,
    convert,
    require,
    wrap,
)

BYTES = 256
ALL = [True] * BYTES
SIGNED = [dtype for dtype in INTEGERS if dtype.low]
REDUCIBLE = [*F, I16, U16, I32, U32]


class Register(NamedTuple):
    cells: list
    dtype: DType

    @property
    def values(self):
        return decode(self.cells, self.dtype)

    @property
    def lanes(self):
        return split(self.cells, self.dtype.size)


def _register(values, dtype):
    """The lanes that `values` does not reach are zero."""
    return Register(_padded(encode(values, dtype)), dtype)


def _padded(cells):
    return cells + [0] * (BYTES - len(cells))


def _masked(register, mask):
    size = register.dtype.size
    return register._replace(
        cells=[cell if mask[k - k % size] else 0 for k, cell in enumerate(register.cells)]
    )


def _mask(flags, size):
    return joined([bool(flag)] + [False] * (size - 1) for flag in flags)


def _scale_negative(dtype, value, factor):
    return (
        None if value == 0 or math.isnan(value) else value if value > 0 else a.multiply(dtype, value, factor)
    )


# The letters of `operands` are those of a tile operation, with T for a register.
OPERATIONS = {
    "add": Operation("TT", EVERY, a.add),
    "sub": Operation("TT", EVERY, a.subtract),
    "max": Operation("TT", EVERY, a.larger),
    "min": Operation("TT", EVERY, a.smaller),
    "mul": Operation("TT", WIDE + FLOATS, a.multiply),
    "div": Operation("TT", WIDE + F, a.quotient),
    "adds": Operation("TS", EVERY, a.add),
    "subs": Operation("TS", EVERY, a.subtract),
    "maxs": Operation("TS", EVERY, a.larger),
    "mins": Operation("TS", EVERY, a.smaller),
    "muls": Operation("TS", WIDE + F, a.multiply),
    "abs": Operation("T", SIGNED + F, a.absolute),
    "neg": Operation("T", SIGNED + F, a.negate),
    "relu": Operation("T", SIGNED + F, a.relu),
    "sqrt": Operation("T", F, a.square_root),
    "truncate": Operation("T", FLOATS, SCALAR_FUNCTIONS["trunc"].compute),
    "abs_sub": Operation("TT", F, lambda dtype, x, y: abs(a.subtract(dtype, x, y))),
    "leaky_relu": Operation("TS", F, _scale_negative),
    "prelu": Operation("TT", F, _scale_negative),
    "shift_left": Operation("TE", INTEGERS, a.shift_left),
    "shift_right": Operation("TE", INTEGERS, a.shift_right),
    "mul_add_dst_acc": Operation("TTT", F, lambda dtype, d, x, y: a.fused(dtype, x, y, d)),
    "mul_dst_add_acc": Operation("TTT", F, a.fused),
    "axpy_acc": Operation("TTS", F, lambda dtype, d, x, s: a.maybe_fused(dtype, s, x, d)),
}
BITWISE = {"and_": a.bit_and, "or_": a.bit_or, "xor": a.bit_xor, "not_": a.bit_not}
READS_TARGET = ["mul_add_dst", "mul_dst_add", "axpy", "move"]
"""Calls that read the variable which they assign. Each has a form in `_acc` that takes it first."""
PATTERNS = {
    "ALL": lambda lane, count: True,
    "ALLF": lambda lane, count: False,
    "H": lambda lane, count: lane < count // 2,
    "Q": lambda lane, count: lane < count // 4,
    "M3": lambda lane, count: lane % 3 == 0,
    "M4": lambda lane, count: lane % 4 == 0,
    **{f"VL{n}": lambda lane, count, n=n: lane < n for n in (1, 2, 3, 4, 8, 16, 32, 64, 128)},
}
PARTS = ["ZERO", "ONE", "TWO", "THREE"]


def _values(operand, dtype):
    if not isinstance(operand, Register):
        return [convert(operand, dtype)] * (BYTES // dtype.size)
    require(operand.dtype is dtype, "unlike operands")
    return operand.values


def _elementwise(name, *arguments):
    *operands, mask = arguments
    row, dtype = OPERATIONS[name], operands[0].dtype
    require(dtype in row.dtypes and len(operands) == len(row.operands), "the wrong operands")
    values = a.lanewise(row.compute, dtype, *(_values(operand, dtype) for operand in operands))
    return _masked(_register(values, dtype), mask)


def _bitwise(name, *arguments):
    *operands, mask = arguments
    if not isinstance(operands[0], Register):
        flags = a.lanewise(BITWISE[name], U8, *operands)
        return [bool(flag & 1) and active for flag, active in zip(flags, mask, strict=True)]
    require(len({operand.dtype for operand in operands}) == 1, "unlike operands")
    octets = a.lanewise(BITWISE[name], U8, *(decode(operand.cells, U8) for operand in operands))
    return _masked(Register(encode(octets, U8), operands[0].dtype), mask)


def _compare(name, left, right, mask):
    size = left.dtype.size
    flags = a.lanewise(lambda _, x, y: a.RELATIONS[name](x, y), None, left.values, _values(right, left.dtype))
    flags = [active and flag for flag, active in zip(flags, mask[::size], strict=True)]
    require(None not in flags, "an undefined mask")
    return _mask(flags, size)


def _sum(dtype, lanes):
    """`lanes` has the index and the value of each active lane."""
    wide = F32 if dtype is F16 else dtype
    level = [dict(lanes).get(lane, convert(0, dtype)) for lane in range(BYTES // dtype.size)]
    while len(level) > 1:
        level = a.lanewise(a.add, wide, level[::2], level[1::2])
    # Whether an absent lane is +0 or is left out decides the sign of a zero sum.
    is_open = level[0] is None or (dtype.is_float and lanes and all(repr(v) == "-0.0" for _, v in lanes))
    return None if is_open else convert(level[0], dtype), 0


def _best(pick, dtype, lanes):
    if not lanes:
        limits = (-math.inf, math.inf) if dtype.is_float else (dtype.low, dtype.high)
        return limits[pick is min], None
    if any(value is None for _, value in lanes):
        return None, None
    nans = [lane for lane, value in lanes if math.isnan(value)]
    if nans:
        return math.nan, nans[0]
    lane, best = pick(lanes, key=lambda pair: pair[1])
    has_both_zeros = best == 0 and {"0.0", "-0.0"} <= {repr(value) for _, value in lanes}
    return (None, None) if has_both_zeros else (best, lane)


REDUCTIONS = {"reduce_sum": _sum, "reduce_max": partial(_best, max), "reduce_min": partial(_best, min)}


def _reduce(name, source, mask, *, datablock=False):
    dtype = source.dtype
    require(dtype in REDUCIBLE, "an operand of the wrong type")
    lanes = list(zip(source.values, mask[:: dtype.size], strict=True))
    results = [
        REDUCTIONS[name](dtype, [(lane, value) for lane, (value, active) in enumerate(run) if active])
        for run in split(lanes, (32 if datablock else BYTES) // dtype.size)
    ]
    cells = encode([value for value, _ in results], dtype)
    return Register(
        _padded(cells + ([] if datablock else encode([results[0][1]], integer(dtype.size)))), dtype
    )


def integer(size, signed=False):
    return DTYPES[f"{'' if signed else 'U'}INT{8 * size}"]


def _unit(dist, dtype):
    """The name of a distribution without its suffix, and the bytes in one of its units."""
    name, _, bits = dist.partition("_B")
    return name, int(bits) // 8 if bits else dtype.size


class Registers:
    """The stand-in for `vf`, on one core."""

    def __init__(self, core):
        self._core = core
        self.cursors = {}
        """For each address expression, the bytes that `post_update` has advanced it by in this call."""
        tables = {
            _elementwise: OPERATIONS,
            _bitwise: BITWISE,
            _compare: a.RELATIONS,
            self._reduce: REDUCTIONS,
        }
        for function, names in tables.items():
            vars(self).update({name: partial(function, name) for name in names})

    def _reduce(self, *arguments, **keywords):
        result = _reduce(*arguments, **keywords)
        self._core.has_reduced |= None in result.values
        return result

    def create_mask(self, pattern="ALL", dtype=F32):
        count = BYTES // dtype.size
        return _mask([PATTERNS[pattern](lane, count) for lane in range(count)], dtype.size)

    def update_mask(self, count, dtype=F32):
        return _mask([lane < wrap(count, U32) for lane in range(BYTES // dtype.size)], dtype.size)

    def full(self, source, mask=ALL, *, dtype=None, pos="LOWEST"):
        if not isinstance(source, Register):
            return _masked(_register(_values(source, dtype), dtype), mask)
        lanes = source.lanes
        return _masked(source._replace(cells=lanes[0 if pos == "LOWEST" else -1] * len(lanes)), mask)

    def arange(self, start, dtype, *, index_order="INCREASE_ORDER"):
        require(dtype.is_integer or abs(start) <= 128, "a sequence that may round")
        values = [convert(start + lane, dtype) for lane in range(BYTES // dtype.size)]
        return _register(values if index_order == "INCREASE_ORDER" else values[::-1], dtype)

    def select(self, yes, no, mask):
        if not isinstance(yes, Register):
            return [x if flag else y for x, y, flag in zip(yes, no, mask, strict=True)]
        require(yes.dtype is no.dtype, "unlike operands")
        choices = zip(yes.lanes, no.lanes, mask[:: yes.dtype.size], strict=True)
        return yes._replace(cells=joined(x if flag else y for x, y, flag in choices))

    def move_acc(self, old, new, mask=ALL):
        require(isinstance(new, Register), "a move of a mask")
        return self.select(new, old, mask)

    def bit_cast(self, source, dtype):
        return source._replace(dtype=dtype)

    def astype(self, source, mask, *, dtype, layout="ZERO", round_mode="CAST_RINT", saturate="OFF"):
        require((source.dtype.name, dtype.name) in a.REGISTER_CASTS, "a cast that the device lacks")
        wide, narrow = max(source.dtype.size, dtype.size), min(source.dtype.size, dtype.size)
        require(PARTS.index(layout) < wide // narrow, "a part that the wide lane lacks")
        saturates = self._core.saturates(dtype, flag=saturate == "ON")
        convert_one = partial(a.conversion, target=dtype, mode=round_mode, saturates=saturates)
        cells = [0] * BYTES
        for start in range(0, BYTES, wide):
            read, write = (
                start + PARTS.index(layout) * narrow * (each.size < wide) for each in (source.dtype, dtype)
            )
            if mask[read]:
                value = decode(source.cells[read : read + source.dtype.size], source.dtype)
                cells[write : write + dtype.size] = encode(
                    a.lanewise(convert_one, source.dtype, value), dtype
                )
        return Register(cells, dtype)

    def mull(self, left, right, mask):
        require(left.dtype in (I32, U32), "an operand of the wrong type")
        dtype, operands = left.dtype, (left.values, _values(right, left.dtype))
        halves = (a.lanewise(half, dtype, *operands) for half in (a.multiply, lambda _, x, y: x * y >> 32))
        return tuple(_masked(_register(values, dtype), mask) for values in halves)

    def interleave(self, left, right):
        require(left.dtype is right.dtype, "unlike operands")
        cells = joined(joined(zip(left.lanes, right.lanes, strict=True)))
        return tuple(left._replace(cells=half) for half in split(cells, BYTES))

    def de_interleave(self, left, right):
        require(left.dtype is right.dtype, "unlike operands")
        return tuple(left._replace(cells=joined((left.lanes + right.lanes)[k::2])) for k in (0, 1))

    def pack(self, source, *, dtype, part="LOWER"):
        require(source.dtype.is_integer and source.dtype.size == 2 * dtype.size, "the wrong types")
        cells = joined(lane[: dtype.size] for lane in source.lanes)
        return Register(_padded([0] * (BYTES // 2) * (part == "UPPER") + cells), dtype)

    def unpack(self, source, *, dtype, part="LOWER"):
        require(dtype is integer(2 * source.dtype.size, source.dtype in SIGNED), "the wrong types")
        return _register(split(source.values, BYTES // dtype.size)[part == "UPPER"], dtype)

    def squeeze(self, source, mask):
        lanes = zip(source.lanes, mask[:: source.dtype.size], strict=True)
        return source._replace(cells=_padded(joined(lane for lane, active in lanes if active)))

    def unsqueeze(self, mask, *, dtype):
        flags = mask[:: dtype.size]
        return _register([wrap(sum(flags[:lane]), dtype) for lane in range(len(flags))], dtype)

    def mem_bar(self, mode="VST_VLD"):
        """Accesses happen in program order here."""

    def _address(self, place, offset, alignment, post_update=False, step=None):
        """A tile, and an address in UB. `step` is a number of bytes to advance by, in place of `offset`."""
        tile, count = (place, 0) if isinstance(place, Tile) else place
        if isinstance(offset, list):
            offset = offset[0] * tile.shape[1] + offset[1]
        distance = (offset or 0) * tile.dtype.size
        if post_update:
            step, distance = distance if step is None else step, self.cursors.get((tile, count), 0)
            self.cursors[tile, count] = distance + step
        address = tile.address + count * tile.dtype.size + distance
        require(address >= tile.address, "an address before its tile")
        if address % alignment:
            raise Fault("invalid-operand", self._core.index)
        return tile, address

    def _read(self, address, count):
        return self._core.read(self._core.ub, range(address, address + count))

    def _write(self, tile, pieces):
        """`pieces` has an address and the cells for it, for each active lane."""
        addresses = [address + k for address, cells in pieces for k in range(len(cells))]
        require(len(set(addresses)) == len(addresses), "lanes that store to one address")
        if addresses and max(addresses) >= tile.address + math.prod(tile.shape) * tile.dtype.size:
            raise OutOfBounds(self._core.index)
        self._core.write(self._core.ub, addresses, joined(cells for _, cells in pieces))

    def load_align(
        self, place, offset=None, *, dist="NORM", dtype=None, post_update=False, into=None, **copy
    ):
        """`into` is the old value of the variable that is assigned."""
        dtype = dtype or (place if isinstance(place, Tile) else place[0]).dtype
        if copy:
            return Register(self._load_blocks(place, offset, post_update, **copy), dtype)
        name, unit = _unit(dist, dtype)
        alignment = {"BRC": unit, "E2B": 8 * unit}.get(name, 32)
        cells = self._read(self._address(place, offset, alignment, post_update)[1], 2 * BYTES)
        if isinstance(into, list):
            count = {"NORM": 32, "US": 16, "DS": 64}[dist]
            require(min(cells[:count]) >= 0, "an undefined mask")
            bits = [bool(cell >> k & 1) for cell in cells[:count] for k in range(8)]
            return [bits[k * count // 32] for k in range(BYTES)]
        units = split(cells, unit)
        if name == "DINTLV":
            return tuple(Register(joined(units[k::2]), dtype) for k in (0, 1))
        source = {
            "NORM": lambda i: units[i],
            "BRC": lambda i: units[0],
            "UNPK": lambda i: [0] * unit if i % 2 else units[i // 2],
            "UNPK4": lambda i: [0 if k % 4 else cells[k // 4] for k in range(i * unit, (i + 1) * unit)],
            "E2B": lambda i: units[i * unit // 32],
            "BLK": lambda i: units[i % (32 // unit)],
            "US": lambda i: units[i // 2],
            "DS": lambda i: units[2 * i],
        }[name]
        return Register(joined(map(source, range(BYTES // unit))), dtype)

    def _blocks(self, place, mask, post_update, data_copy_mode, block_stride, repeat_stride=0):
        """The tile, and the address of each 32-byte block, or None where the mask skips it."""
        tile, address = self._address(place, None, 32, post_update, step=32 * repeat_stride)
        flags = enumerate(split(mask, 32))
        return tile, [address + 32 * k * block_stride if any(block) else None for k, block in flags]

    def _load_blocks(self, place, mask, post_update, **copy):
        _, addresses = self._blocks(place, mask, post_update, **copy)
        return joined([0] * 32 if address is None else self._read(address, 32) for address in addresses)

    def store_align(self, place, source, *rest, dist="NORM", post_update=False, **copy):
        if copy:
            tile, addresses = self._blocks(place, *rest, post_update, **copy)
            blocks = zip(addresses, split(source.cells, 32), strict=True)
            return self._write(tile, [block for block in blocks if block[0] is not None])
        if not isinstance(source, Register):
            require(not rest, "a mask store with an offset")
            octets = split(source[::2] if dist == "PACK" else source, 8)
            tile, address = self._address(place, None, 32)
            return self._write(tile, [(address, [sum(b << k for k, b in enumerate(o)) for o in octets])])
        name, unit = _unit(dist, source.dtype)
        unit = 4 if name == "PACK4" else max(unit, 2) if name == "PACK" else unit
        lanes = split(source.cells, unit)
        if name == "INTLV":
            other, _, *offset = rest
            require(other.dtype is source.dtype, "unlike operands")
            lanes, flags = joined(zip(lanes, split(other.cells, unit), strict=True)), ALL * 2
        else:
            mask, *offset = rest
            flags = [True] if name == "FIRST_ELEMENT" else mask[::unit]
        kept = {"PACK": unit // 2, "PACK4": 1}.get(name, unit)
        alignment = unit if name == "FIRST_ELEMENT" else 32
        tile, address = self._address(place, offset[0] if offset else None, alignment, post_update)
        lanes = enumerate(zip(lanes, flags, strict=False))
        return self._write(tile, [(address + i * kept, lane[:kept]) for i, (lane, flag) in lanes if flag])

    def load(self, place, stride=None, *, post_update=False):
        require((stride is not None) == post_update, "a stride with no cursor")
        tile, address = self._address(place, stride, 1, post_update)
        return Register(self._read(address, BYTES), tile.dtype)

    def store(self, place, source, count=None, *, post_update=False):
        count = len(source.lanes) if count is None else count
        require(0 <= count <= len(source.lanes), "more lanes than a register has")
        tile, address = self._address(place, None, 1, post_update, step=count * source.dtype.size)
        require(tile.dtype is source.dtype, "unlike operands")
        self._write(tile, [(address, joined(source.lanes[:count]))])

    def unalign_reg_for_store(self):
        """Unaligned stores are written at once, so there is nothing to hold."""

    def store_unalign(self, place, source, holder, count, *, post_update):
        self.store(place, source, count, post_update=post_update)

    def store_unalign_post(self, place, holder, count, *, post_update):
        require(count == 0, "a flush that advances")

    def gather(self, source, indices, mask=ALL):
        require(source.dtype.size == indices.dtype.size > 1, "indices of another width")
        size = source.dtype.size
        lanes = source.lanes if isinstance(source, Register) else None
        lanes = lanes or split(source.read(range(math.prod(source.shape))), size)
        require(all(index is None or 0 <= index < len(lanes) for index in indices.values), "a bad index")
        cells = joined([UNDEFINED] * size if index is None else lanes[index] for index in indices.values)
        require(isinstance(source, Register) or None not in indices.values, "an undefined address")
        return _masked(Register(cells, source.dtype), mask)

    def scatter(self, tile, source, indices, mask):
        size = tile.dtype.size
        require(source.dtype is tile.dtype and size == indices.dtype.size > 1, "indices of another width")
        lanes = [lane for *lane, on in zip(indices.values, source.lanes, mask[::size], strict=True) if on]
        require(all(index is not None and index >= 0 for index, _ in lanes), "a bad index")
        self._write(tile, [(tile.address + index * size, cells) for index, cells in lanes])
