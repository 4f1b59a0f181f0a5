"""The table of `pl.simt` functions. The front end, the editor stubs and the reference page all read it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from simtemu.ir.enums import RoundMode
from simtemu.ir.operations import Operation, Routine
from simtemu.ir.types import (
    BF16,
    BOOL,
    FLOATS,
    FP16,
    FP32,
    HALVES,
    INT16,
    INT32,
    INT64,
    INTEGERS,
    UINT16,
    UINT32,
    UINT64,
    DType,
)
from simtemu.numerics import arithmetic, integers
from simtemu.numerics import operations as ops
from simtemu.numerics.math import (
    bessel,
    evaluation,
    exponentials,
    floats,
    logarithms,
    powers,
    special,
    trigonometry,
)

Result = DType | Mapping[DType, DType] | str


@dataclass(frozen=True)
class SimtFunction:
    name: str
    parameters: str
    """The parameter list, as in a `def`. A default must be a key of `DEFAULTS`."""
    dtypes: tuple[DType, ...]
    """The allowed operand dtypes. All operands share one dtype, except those in `fixed`."""
    doc: str
    routine: Operation | Routine | None = None
    """Computes the result from one `Lanes` per parameter. If None, a module in this folder has a rule."""
    result: Result = "same"
    """The result's dtype, a map from operand dtype to it, "same", or a description for the reference page."""
    fixed: Mapping[str, tuple[DType, ...]] = field(default_factory=dict)
    """The allowed dtypes of parameters that do not share the operands' dtype."""
    tile_dtypes: tuple[DType, ...] = ()
    """For an atomic, the allowed dtypes of a tile. `dtypes` then applies to tensors."""


DEFAULTS = {"32": 32, "None": None, "RoundMode.CAST_NONE": RoundMode.CAST_NONE}
WORDS = (INT32, UINT32)
LONGS = (INT64, UINT64)
_FP32 = (FP32,)
_VOTES = (BOOL, INT32)
_SHUFFLED = FLOATS + WORDS + LONGS
_REDUCED = (*WORDS, FP16, FP32)


def _query(name: str, result: DType | str, doc: str) -> SimtFunction:
    return SimtFunction(name, "", (), doc, result=result)


def _shuffle(name: str, control: str, dtype: DType, doc: str) -> SimtFunction:
    fixed = {control: (dtype,), "width": (INT32,)}
    return SimtFunction(name, f"value, {control}, width=32", _SHUFFLED, doc, fixed=fixed)


def _atomic(name: str, operands: str, dtypes: tuple[DType, ...], new: str) -> SimtFunction:
    doc = f"Atomically replace the element by {new}, and return the old value."
    in_tiles = tuple(dtype for dtype in dtypes if dtype.bits < 64)
    return SimtFunction(f"atomic_{name}", f"target, offset, {operands}", dtypes, doc, tile_dtypes=in_tiles)


def _unary(
    name: str, dtypes: tuple[DType, ...], routine: Operation | Routine, doc: str, result: Result = "same"
) -> SimtFunction:
    return SimtFunction(name, "value", dtypes, doc, routine, result)


def _binary(
    name: str, dtypes: tuple[DType, ...], routine: Operation | Routine, doc: str, result: Result = "same"
) -> SimtFunction:
    return SimtFunction(name, "lhs, rhs", dtypes, doc, routine, result)


def _norms(name: str, sides: str) -> tuple[SimtFunction, SimtFunction]:
    doc = f"The length of the vector ({sides}). An infinite side gives inf, even beside a NaN."
    return (
        SimtFunction(name, sides, _FP32, doc, powers.norm),
        SimtFunction(f"r{name}", sides, _FP32, f"`1 / {name}({sides})`.", powers.reciprocal_norm),
    )


def _bessel(name: str, kind: str, routine: Routine) -> SimtFunction:
    doc = f"The Bessel function of the {kind} kind. A negative order gives NaN."
    return SimtFunction(name, "order, value", _FP32, doc, routine, fixed={"order": (INT32,)})


# fmt: off
GROUPS: dict[str, list[SimtFunction]] = {
    "Execution context": [
        _query("thread_idx", "dim3", "The thread's position in its block."),
        _query("block_dim", "dim3", "The block's size."),
        _query("block_idx", "dim3", "The block's position in the grid."),
        _query("grid_dim", "dim3", "The grid's size."),
        _query("linear_thread_idx", UINT32, "The thread's number in its block, x running fastest."),
        _query("warp_size", INT32, "32, as a run-time value."),
    ],
    "Barriers and fences": [
        _query("syncthreads", "none", "Wait for every thread of the block."),
        _query("threadfence_block", "none", "Order this thread's accesses as its block sees them."),
        _query("threadfence", "none", "Order this thread's accesses as every block sees them."),
        SimtFunction("nop", "n", (), "Idle for about `n` cycles, a constant. It has no effect.",
                     result="none"),
    ],
    "Warps": [
        _query("lane_id", INT32, "The thread's number in its warp."),
        _query("lanemask_eq", INT32, "The bit of this lane."),
        _query("lanemask_le", INT32, "The bits of this lane and those below."),
        _query("lanemask_lt", INT32, "The bits of the lanes below this one."),
        _query("lanemask_ge", INT32, "The bits of this lane and those above."),
        _query("lanemask_gt", INT32, "The bits of the lanes above this one."),
        _query("warp_active_mask", UINT32, "The bits of the lanes that run this call."),
        SimtFunction("warp_all", "predicate", _VOTES, "1 if every active lane votes yes.", result=INT32),
        SimtFunction("warp_any", "predicate", _VOTES, "1 if some active lane votes yes.", result=INT32),
        SimtFunction("warp_ballot", "predicate", _VOTES, "The bits of the lanes voting yes.", result=UINT32),
        _shuffle("warp_shfl", "src_lane", INT32, "The value in lane `src_lane` of this segment."),
        _shuffle("warp_shfl_up", "delta", UINT32, "The value `delta` lanes below, or else the lane's own."),
        _shuffle("warp_shfl_down", "delta", UINT32, "The value `delta` lanes above, or else the lane's own."),
        _shuffle("warp_shfl_xor", "lane_mask", INT32, "The value in lane `lane_id() ^ lane_mask`."),
        SimtFunction("warp_reduce_add", "value", _REDUCED, "The sum over active lanes, added as a tree."),
        SimtFunction("warp_reduce_max", "value", _REDUCED, "The largest value of the active lanes."),
        SimtFunction("warp_reduce_min", "value", _REDUCED, "The smallest value of the active lanes."),
    ],
    "Atomics": [
        _atomic("add", "value", WORDS + FLOATS + LONGS, "`old + value`"),
        _atomic("max", "value", WORDS + FLOATS + LONGS, "`max(old, value)`"),
        _atomic("min", "value", WORDS + FLOATS + LONGS, "`min(old, value)`"),
        _atomic("sub", "value", (*WORDS, FP32, *LONGS), "`old - value`"),
        _atomic("exch", "value", (*WORDS, FP32, *LONGS), "`value`"),
        _atomic("cas", "compare, value", (*WORDS, FP32, *LONGS), "`value` if it has the bits of `compare`"),
        _atomic("and", "value", WORDS + LONGS, "the AND of `old` and `value`"),
        _atomic("or", "value", WORDS + LONGS, "the OR of `old` and `value`"),
        _atomic("xor", "value", WORDS + LONGS, "the XOR of `old` and `value`"),
        _atomic("inc", "limit", (UINT32, UINT64), "`0 if old >= limit else old + 1`"),
        _atomic("dec", "limit", (UINT32, UINT64), "`limit if old == 0 or old > limit else old - 1`"),
    ],
    "Cooperative groups": [
        _query("this_thread_block", "ThreadBlock", "The group of the whole block."),
        _query("this_grid", "GridGroup", "The group of the whole launch."),
        _query("coalesced_threads", "CoalescedGroup", "The group of the lanes that are active now."),
        SimtFunction("tiled_partition", "parent, size, /", INTEGERS,
                  "The aligned run of `size` lanes that holds this thread.", result="ThreadBlockTile"),
        SimtFunction("binary_partition", "group, predicate, /", (BOOL, *WORDS, *LONGS),
                  "The members whose predicate agrees with this thread's.", result="CoalescedGroup"),
    ],
    "Conversions": [
        SimtFunction("cast", "value, dtype, *, mode=RoundMode.CAST_NONE", FLOATS + INTEGERS,
                  "Convert a value, rounding by `mode`.", result="dtype"),
        SimtFunction("bitcast", "value, dtype", (FP16, BF16, FP32, INT16, UINT16, *WORDS),
                  "Read a float's bits as an integer of its width, or the reverse.", result="dtype"),
    ],
    "Rounding": [
        _unary("floor", FLOATS, floats.floor, "The nearest whole number at or below."),
        _unary("ceil", FLOATS, floats.ceil, "The nearest whole number at or above."),
        _unary("trunc", FLOATS, floats.trunc, "The nearest whole number towards zero."),
        SimtFunction("rint", "value, *, dtype=None", FLOATS,
                  "The nearest whole number, ties to even. FP32 may ask for `dtype=pl.DT_INT64`."),
        SimtFunction("round", "value, *, dtype=None", FLOATS,
                  "The nearest whole number, ties away from zero. FP32 may ask for `dtype=pl.DT_INT64`."),
    ],
    "Arithmetic": [
        _unary("abs", (*FLOATS, INT32, INT64), Operation("simt.abs", arithmetic.absolute, 1),
               "The magnitude. The lowest integer stays as it is."),
        _binary("min", FLOATS + INTEGERS, ops.MINIMUM,
                "The smaller; beside a NaN, the other. -0 is below +0, but in FP16 a tie gives `lhs`."),
        _binary("max", FLOATS + INTEGERS, ops.MAXIMUM, "The larger, by the rules of `min`."),
        _binary("min_nan", HALVES, floats.min_nan, "Like `min`, but a NaN wins."),
        _binary("max_nan", HALVES, floats.max_nan, "Like `max`, but a NaN wins."),
        SimtFunction("fma", "lhs, rhs, addend", FLOATS, "`lhs * rhs + addend`, rounded once.", floats.fma),
        SimtFunction("fma_relu", "lhs, rhs, addend", HALVES, "`max_nan(fma(lhs, rhs, addend), 0)`.",
                  floats.fma_relu),
        _unary("rcp", HALVES, floats.reciprocal, "`1 / value`."),
        _binary("fmod", _FP32, ops.REMAINDER, "The exact remainder with the sign of `lhs`."),
        _binary("remainder", _FP32, floats.remainder,
                "The exact remainder for the nearest quotient, ties to even: (7, 2) gives -1."),
        _binary("fdim", _FP32, floats.positive_difference, "`lhs - rhs`, or +0 if `lhs <= rhs`."),
        _unary("saturate", _FP32, floats.saturate, "The value clamped to [+0, 1]. NaN gives 0."),
        SimtFunction("copysign", "magnitude, sign", _FP32, "`magnitude` with the sign bit of `sign`.",
                  evaluation.with_sign),
        SimtFunction("nextafter", "value, direction", _FP32,
                  "The next float towards `direction`. Equal operands give `value`.", floats.next_after),
        SimtFunction("ldexp", "value, exponent", _FP32, "`value * 2**exponent`.", floats.scale,
                  fixed={"exponent": (INT32,)}),
        SimtFunction("scalbn", "value, exponent", _FP32, "`value * 2**exponent`.", floats.scale,
                  fixed={"exponent": (INT32, INT64)}),
        _unary("logb", _FP32, floats.logb, "`floor(log2(abs(value)))`, exactly."),
        _unary("ilogb", _FP32, floats.ilogb,
               "`logb` as an integer. 0 and NaN give the lowest INT32, and inf the highest.", INT32),
    ],
    "Tests and comparisons": [
        _unary("signbit", _FP32, floats.sign_bit, "The sign bit, of zeros and NaNs too.", INT32),
        _unary("isnan", FLOATS, floats.is_nan, "Whether the value is NaN.", BOOL),
        _unary("isinf", FLOATS, floats.is_infinite, "Whether the value is infinite.", BOOL),
        _unary("isfinite", (FP16, FP32), floats.is_finite, "Whether it is neither NaN nor infinite.", BOOL),
        _binary("equ", HALVES, floats.equ, "`lhs == rhs`, or either is NaN.", BOOL),
        _binary("ltu", HALVES, floats.ltu, "`lhs < rhs`, or either is NaN.", BOOL),
        _binary("leu", HALVES, floats.leu, "`lhs <= rhs`, or either is NaN.", BOOL),
        _binary("gtu", HALVES, floats.gtu, "`lhs > rhs`, or either is NaN.", BOOL),
        _binary("geu", HALVES, floats.geu, "`lhs >= rhs`, or either is NaN.", BOOL),
    ],
    "Powers and logarithms": [
        _unary("sqrt", FLOATS, powers.sqrt, "The square root."),
        _unary("rsqrt", FLOATS, powers.rsqrt, "`1 / sqrt(value)`."),
        _unary("cbrt", _FP32, powers.cbrt, "The cube root."),
        _unary("rcbrt", _FP32, powers.rcbrt, "`1 / cbrt(value)`."),
        _binary("pow", _FP32, powers.power, "`lhs` to the power `rhs`, with C's special values."),
        _unary("exp", FLOATS, exponentials.exp, "e to the power `value`."),
        _unary("exp2", FLOATS, exponentials.exp2, "2 to the power `value`."),
        _unary("exp10", FLOATS, exponentials.exp10, "10 to the power `value`."),
        _unary("expm1", _FP32, exponentials.expm1, "`exp(value) - 1`, accurate near 0."),
        _unary("log", FLOATS, logarithms.log, "The natural logarithm."),
        _unary("log2", FLOATS, logarithms.log2, "The logarithm to base 2."),
        _unary("log10", FLOATS, logarithms.log10, "The logarithm to base 10."),
        _unary("log1p", _FP32, logarithms.log1p, "`log(1 + value)`, accurate near 0."),
    ],
    "Norms": [
        *_norms("hypot", "lhs, rhs"),
        *_norms("norm3d", "x, y, z"),
        *_norms("norm4d", "x, y, z, w"),
    ],
    "Trigonometric and hyperbolic functions": [
        _unary("sin", FLOATS, trigonometry.sin, "The sine of an angle in radians."),
        _unary("cos", FLOATS, trigonometry.cos, "The cosine of an angle in radians."),
        _unary("tan", _FP32, trigonometry.tan, "The tangent of an angle in radians."),
        _unary("sinpi", _FP32, trigonometry.sinpi, "`sin(pi * value)`. A zero has the sign of `value`."),
        _unary("cospi", _FP32, trigonometry.cospi, "`cos(pi * value)`. A zero is +0."),
        _unary("tanpi", _FP32, trigonometry.tanpi,
               "`tan(pi * value)`. A zero has the sign of `value`. A pole is +inf for even `floor(value)`."),
        _unary("asin", _FP32, trigonometry.asin, "The inverse sine."),
        _unary("acos", _FP32, trigonometry.acos, "The inverse cosine."),
        _unary("atan", _FP32, trigonometry.atan, "The inverse tangent."),
        SimtFunction("atan2", "y, x", _FP32, "The angle of (x, y), in [-pi, pi].", trigonometry.atan2),
        _unary("sinh", _FP32, exponentials.sinh, "The hyperbolic sine."),
        _unary("cosh", _FP32, exponentials.cosh, "The hyperbolic cosine."),
        _unary("tanh", FLOATS, exponentials.tanh, "The hyperbolic tangent."),
        _unary("asinh", _FP32, logarithms.asinh, "The inverse hyperbolic sine."),
        _unary("acosh", _FP32, logarithms.acosh, "The inverse hyperbolic cosine."),
        _unary("atanh", _FP32, logarithms.atanh, "The inverse hyperbolic tangent."),
    ],
    "Special functions": [
        _unary("erf", _FP32, special.erf, "The error function."),
        _unary("erfc", _FP32, special.erfc, "`1 - erf(value)`, accurate for large values."),
        _unary("erfcx", _FP32, special.erfcx, "`exp(value * value) * erfc(value)`."),
        _unary("erfinv", _FP32, special.erfinv, "The inverse of `erf`."),
        _unary("erfcinv", _FP32, special.erfcinv, "The inverse of `erfc`."),
        _unary("normcdf", _FP32, special.normcdf, "The standard normal distribution function."),
        _unary("normcdfinv", _FP32, special.normcdfinv, "The inverse of `normcdf`."),
        _unary("tgamma", _FP32, special.tgamma, "The gamma function."),
        _unary("lgamma", _FP32, special.lgamma, "`log(abs(tgamma(value)))`."),
        _unary("j0", _FP32, bessel.j0, "The Bessel function of the first kind, of order 0."),
        _unary("j1", _FP32, bessel.j1, "The Bessel function of the first kind, of order 1."),
        _bessel("jn", "first", bessel.jn),
        _unary("y0", _FP32, bessel.y0, "The Bessel function of the second kind, of order 0."),
        _unary("y1", _FP32, bessel.y1, "The Bessel function of the second kind, of order 1."),
        _bessel("yn", "second", bessel.yn),
        _unary("cyl_bessel_i0", _FP32, bessel.i0, "The modified Bessel function I0."),
        _unary("cyl_bessel_i1", _FP32, bessel.i1, "The modified Bessel function I1."),
    ],
    "Integers and bits": [
        _unary("popcount", (UINT32, UINT64), integers.popcount, "The number of set bits.", INT32),
        _unary("brev", (UINT32, UINT64), integers.reverse_bits, "The bits in reverse order."),
        _unary("clz", (INT32, INT64), integers.leading_zeros, "The number of leading zero bits.", INT32),
        _unary("ffs", (INT32, INT64), integers.first_set,
               "The position of the lowest set bit, counted from 1. Zero gives 0.", INT32),
        SimtFunction("byte_perm", "lhs, rhs, selector", (UINT32,),
                  "Byte `k` is byte `(selector >> 4 * k) & 7` of `(rhs << 32) + lhs`.",
                  integers.permute_bytes),
        _binary("mul_hi", WORDS + LONGS, integers.multiply_high, "The upper half of the exact product."),
        _binary("mul24", WORDS, integers.multiply_24,
                "The low 32 bits of the product of the operands, each read as a 24-bit integer."),
        _binary("mul_i32_to_i64", WORDS, integers.multiply_wide, "The exact product.",
                {INT32: INT64, UINT32: UINT64}),
        _binary("hadd", WORDS, integers.average_down, "`(lhs + rhs) // 2`, without overflow."),
        _binary("rhadd", WORDS, integers.average_up, "`(lhs + rhs + 1) // 2`, without overflow."),
        SimtFunction("sad", "lhs, rhs, addend", WORDS,
                     "The exact `abs(lhs - rhs)` plus `addend`, modulo 2**32.",
                  integers.add_distance, UINT32, {"addend": (UINT32,)}),
    ],
}
# fmt: on

SIMT_FUNCTIONS = {operation.name: operation for group in GROUPS.values() for operation in group}
