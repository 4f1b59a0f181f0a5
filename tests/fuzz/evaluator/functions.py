"""The `pl.simt` functions whose results are exact: some of the scalar ones, warp functions and atomics."""

import math
import operator
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from typing import NamedTuple

from tests.fuzz.evaluator.scalars import (
    BF16,
    BOOL,
    F16,
    F32,
    FLOATS,
    I16,
    I32,
    I64,
    INTEGERS,
    U16,
    U32,
    U64,
    DType,
    convert,
    extreme,
    from_bits,
    is_any_nan,
    nearest,
    require,
    to_bits,
    wrap,
)
from tests.oracles import casts

WARP = 32
WORDS = [I32, U32]
LONGS = [I64, U64]
BITCASTS = [(half, word) for half in (F16, BF16) for word in (I16, U16)] + [(F32, word) for word in WORDS]
BITCASTS += [pair[::-1] for pair in BITCASTS]


def cast(value, source, target, mode):
    if source is target:
        return value
    if source.is_integer and target.is_integer:
        return wrap(value, target)
    bits = casts.FLOATS[source.name].nan if is_any_nan(value) else to_bits(value, source)
    return from_bits(casts.convert(source.name, target.name, mode, bits), target)


def bitcast(value, source, target):
    return from_bits(to_bits(value, source), target)


class Function(NamedTuple):
    """`compute` takes the operands' type, then the operands. `result` is None where it is that type too."""

    dtypes: list
    arity: int
    compute: Callable
    result: DType | None = None


def _absolute(dtype, value):
    if not dtype.is_float:
        return wrap(abs(value), dtype)
    return value if is_any_nan(value) else from_bits(to_bits(value, dtype) % (1 << dtype.bits - 1), dtype)


def _fused(dtype, left, right, addend):
    if not all(map(math.isfinite, (left, right, addend))) or left * right + addend == 0:
        return left * right + addend
    return nearest(Fraction(left) * Fraction(right) + Fraction(addend), dtype)


def _whole(mode, dtype, value):
    if not math.isfinite(value):
        return float(value)
    return math.copysign(casts.round_to_whole(Fraction(value), mode), value)


def _low_24(dtype, value):
    return (value + (1 << 23)) % (1 << 24) - (1 << 23) if dtype is I32 else value % (1 << 24)


SCALAR_FUNCTIONS = {
    "abs": Function([*FLOATS, I32, I64], 1, _absolute),
    "min": Function(FLOATS + INTEGERS, 2, lambda t, a, b: extreme(min, a, b, t)),
    "max": Function(FLOATS + INTEGERS, 2, lambda t, a, b: extreme(max, a, b, t)),
    "fma": Function(FLOATS, 3, _fused),
    "floor": Function(FLOATS, 1, partial(_whole, "FLOOR")),
    "ceil": Function(FLOATS, 1, partial(_whole, "CEIL")),
    "trunc": Function(FLOATS, 1, partial(_whole, "TRUNC")),
    "rint": Function(FLOATS, 1, partial(_whole, "RINT")),
    "round": Function(FLOATS, 1, partial(_whole, "ROUND")),
    "sqrt": Function(FLOATS, 1, lambda t, a: nearest(math.sqrt(a), t) if a >= 0 else math.nan),
    "isnan": Function(FLOATS, 1, lambda t, a: math.isnan(a), BOOL),
    "isinf": Function(FLOATS, 1, lambda t, a: math.isinf(a), BOOL),
    "popcount": Function([U32, U64], 1, lambda t, a: a.bit_count(), I32),
    "brev": Function([U32, U64], 1, lambda t, a: int(f"{a:0{t.bits}b}"[::-1], 2)),
    "clz": Function([I32, I64], 1, lambda t, a: t.bits - to_bits(a, t).bit_length(), I32),
    "ffs": Function([I32, I64], 1, lambda t, a: (a & -a).bit_length(), I32),
    "mul_hi": Function(WORDS + LONGS, 2, lambda t, a, b: a * b >> t.bits),
    "mul24": Function(WORDS, 2, lambda t, a, b: wrap(_low_24(t, a) * _low_24(t, b), t)),
    "hadd": Function(WORDS, 2, lambda t, a, b: (a + b) // 2),
    "rhadd": Function(WORDS, 2, lambda t, a, b: (a + b + 1) // 2),
}

LANE_MASKS = {
    f"lanemask_{name}": [
        wrap(sum(getattr(operator, name)(bit, lane) << bit for bit in range(WARP)), I32)
        for lane in range(WARP)
    ]
    for name in ("eq", "lt", "le", "gt", "ge")
}


def _add(dtype, left, right):
    return convert(left + right, dtype)


def _reduce(combine, dtype, values):
    """Neighbours first, as a tree, leaving out the inactive lanes."""
    level = [values.get(lane) for lane in range(WARP)]
    while len(level) > 1:
        level = [
            right if left is None else left if right is None else combine(dtype, left, right)
            for left, right in zip(level[::2], level[1::2], strict=True)
        ]
    return float(level[0]) if dtype.is_float else level[0]


def _ballot(dtype, votes):
    return sum(1 << lane for lane, vote in votes.items() if vote)


_REDUCIBLE = [I32, U32, F16, F32]
_SMALLER, _LARGER = SCALAR_FUNCTIONS["min"].compute, SCALAR_FUNCTIONS["max"].compute

# These take the operand of each active lane, in a dict, and give all lanes one result.
COLLECTIVES = {
    "warp_ballot": Function([BOOL, I32], 1, _ballot, U32),
    "warp_all": Function([BOOL, I32], 1, lambda t, votes: int(all(votes.values())), I32),
    "warp_any": Function([BOOL, I32], 1, lambda t, votes: int(any(votes.values())), I32),
    "warp_reduce_add": Function(_REDUCIBLE, 1, partial(_reduce, _add)),
    "warp_reduce_min": Function(_REDUCIBLE, 1, partial(_reduce, _SMALLER)),
    "warp_reduce_max": Function(_REDUCIBLE, 1, partial(_reduce, _LARGER)),
}

# The type of the control, and the lane to read, given one's own lane, the control and the width.
SHUFFLES = {
    "warp_shfl": (I32, lambda own, lane, width: own - own % width + lane % width),
    "warp_shfl_up": (U32, lambda own, delta, width: own - delta if delta <= own % width else own),
    "warp_shfl_down": (U32, lambda own, delta, width: own + delta if own % width + delta < width else own),
    "warp_shfl_xor": (I32, lambda own, mask, width: own ^ mask if own ^ mask <= own | width - 1 else own),
}
SHUFFLED = FLOATS + WORDS + LONGS


def collect(name, dtype, operands):
    return dict.fromkeys(operands, COLLECTIVES[name].compute(dtype, operands))


def shuffle(name, dtype, operands):
    results = {}
    for lane, (_, control, width) in operands.items():
        require(control >= 0 or name == "warp_shfl", "a negative lane mask")
        source = SHUFFLES[name][1](lane, control, width)
        results[lane] = operands[source][0] if source in operands else from_bits(2**dtype.bits - 1, dtype)
    return results


def _compare_and_swap(dtype, old, expected, new):
    return new if to_bits(old, dtype) == to_bits(expected, dtype) else old


# `compute` takes the old value before the operands. Tiles have no 64-bit atomics.
ATOMICS = {
    "atomic_add": Function(WORDS + LONGS + FLOATS, 1, _add),
    "atomic_sub": Function([*WORDS, *LONGS, F32], 1, lambda t, old, value: _add(t, old, -value)),
    "atomic_min": Function(WORDS + LONGS + FLOATS, 1, _SMALLER),
    "atomic_max": Function(WORDS + LONGS + FLOATS, 1, _LARGER),
    "atomic_and": Function(WORDS + LONGS, 1, lambda t, old, value: old & value),
    "atomic_or": Function(WORDS + LONGS, 1, lambda t, old, value: old | value),
    "atomic_xor": Function(WORDS + LONGS, 1, lambda t, old, value: old ^ value),
    "atomic_exch": Function([*WORDS, *LONGS, F32], 1, lambda t, old, value: value),
    "atomic_cas": Function([*WORDS, *LONGS, F32], 2, _compare_and_swap),
    "atomic_inc": Function([U32, U64], 1, lambda t, old, limit: 0 if old >= limit else old + 1),
    "atomic_dec": Function([U32, U64], 1, lambda t, old, limit: old - 1 if 0 < old <= limit else limit),
}
COMMUTATIVE_ATOMICS = [f"atomic_{name}" for name in ("add", "sub", "min", "max", "and", "or", "xor")]
