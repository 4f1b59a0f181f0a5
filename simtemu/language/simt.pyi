# Written by `python -m tests.stubs`.
# ruff: noqa
# fmt: off
from typing import Any, TypeAlias, overload

_any: Any
class CoalescedGroup(Any):
    'Any lanes of a warp, ranked in lane order.'
class GridGroup(Any):
    'All the threads of a launch.'
class ThreadBlock(Any):
    'All the threads of a block.'
class ThreadBlockTile(Any):
    'An aligned run of lanes.'
def abs(value: Any) -> Any:
    'The magnitude. The lowest integer stays as it is.'
def acos(value: Any) -> Any:
    'The inverse cosine.'
def acosh(value: Any) -> Any:
    'The inverse hyperbolic cosine.'
def asin(value: Any) -> Any:
    'The inverse sine.'
def asinh(value: Any) -> Any:
    'The inverse hyperbolic sine.'
def atan(value: Any) -> Any:
    'The inverse tangent.'
def atan2(y: Any, x: Any) -> Any:
    'The angle of (x, y), in [-pi, pi].'
def atanh(value: Any) -> Any:
    'The inverse hyperbolic tangent.'
@overload
def atomic_add(target: Any, offset: Any, value: Any) -> Any:
    'Atomically replace the element by `old + value`, and return the old value.'
@overload
def atomic_add(target: Any, value: Any) -> Any:
    'Atomically replace the element by `old + value`, and return the old value.'
@overload
def atomic_and(target: Any, offset: Any, value: Any) -> Any:
    'Atomically replace the element by the AND of `old` and `value`, and return the old value.'
@overload
def atomic_and(target: Any, value: Any) -> Any:
    'Atomically replace the element by the AND of `old` and `value`, and return the old value.'
@overload
def atomic_cas(target: Any, offset: Any, compare: Any, value: Any) -> Any:
    'Atomically replace the element by `value` if it has the bits of `compare`, and return the old value.'
@overload
def atomic_cas(target: Any, compare: Any, value: Any) -> Any:
    'Atomically replace the element by `value` if it has the bits of `compare`, and return the old value.'
@overload
def atomic_dec(target: Any, offset: Any, limit: Any) -> Any:
    'Atomically replace the element by `limit if old == 0 or old > limit else old - 1`, and return the old value.'
@overload
def atomic_dec(target: Any, limit: Any) -> Any:
    'Atomically replace the element by `limit if old == 0 or old > limit else old - 1`, and return the old value.'
@overload
def atomic_exch(target: Any, offset: Any, value: Any) -> Any:
    'Atomically replace the element by `value`, and return the old value.'
@overload
def atomic_exch(target: Any, value: Any) -> Any:
    'Atomically replace the element by `value`, and return the old value.'
@overload
def atomic_inc(target: Any, offset: Any, limit: Any) -> Any:
    'Atomically replace the element by `0 if old >= limit else old + 1`, and return the old value.'
@overload
def atomic_inc(target: Any, limit: Any) -> Any:
    'Atomically replace the element by `0 if old >= limit else old + 1`, and return the old value.'
@overload
def atomic_max(target: Any, offset: Any, value: Any) -> Any:
    'Atomically replace the element by `max(old, value)`, and return the old value.'
@overload
def atomic_max(target: Any, value: Any) -> Any:
    'Atomically replace the element by `max(old, value)`, and return the old value.'
@overload
def atomic_min(target: Any, offset: Any, value: Any) -> Any:
    'Atomically replace the element by `min(old, value)`, and return the old value.'
@overload
def atomic_min(target: Any, value: Any) -> Any:
    'Atomically replace the element by `min(old, value)`, and return the old value.'
@overload
def atomic_or(target: Any, offset: Any, value: Any) -> Any:
    'Atomically replace the element by the OR of `old` and `value`, and return the old value.'
@overload
def atomic_or(target: Any, value: Any) -> Any:
    'Atomically replace the element by the OR of `old` and `value`, and return the old value.'
@overload
def atomic_sub(target: Any, offset: Any, value: Any) -> Any:
    'Atomically replace the element by `old - value`, and return the old value.'
@overload
def atomic_sub(target: Any, value: Any) -> Any:
    'Atomically replace the element by `old - value`, and return the old value.'
@overload
def atomic_xor(target: Any, offset: Any, value: Any) -> Any:
    'Atomically replace the element by the XOR of `old` and `value`, and return the old value.'
@overload
def atomic_xor(target: Any, value: Any) -> Any:
    'Atomically replace the element by the XOR of `old` and `value`, and return the old value.'
def binary_partition(group: Any, predicate: Any, /) -> Any:
    "The members whose predicate agrees with this thread's."
def bitcast(value: Any, dtype: Any) -> Any:
    "Read a float's bits as an integer of its width, or the reverse."
def block_dim() -> Any:
    "The block's size."
def block_idx() -> Any:
    "The block's position in the grid."
def brev(value: Any) -> Any:
    'The bits in reverse order.'
def byte_perm(lhs: Any, rhs: Any, selector: Any) -> Any:
    'Byte `k` is byte `(selector >> 4 * k) & 7` of `(rhs << 32) + lhs`.'
def cast(value: Any, dtype: Any, *, mode: Any = ...) -> Any:
    'Convert a value, rounding by `mode`.'
def cbrt(value: Any) -> Any:
    'The cube root.'
def ceil(value: Any) -> Any:
    'The nearest whole number at or above.'
def clz(value: Any) -> Any:
    'The number of leading zero bits.'
def coalesced_threads() -> Any:
    'The group of the lanes that are active now.'
def copysign(magnitude: Any, sign: Any) -> Any:
    '`magnitude` with the sign bit of `sign`.'
def cos(value: Any) -> Any:
    'The cosine of an angle in radians.'
def cosh(value: Any) -> Any:
    'The hyperbolic cosine.'
def cospi(value: Any) -> Any:
    '`cos(pi * value)`. A zero is +0.'
def cyl_bessel_i0(value: Any) -> Any:
    'The modified Bessel function I0.'
def cyl_bessel_i1(value: Any) -> Any:
    'The modified Bessel function I1.'
def equ(lhs: Any, rhs: Any) -> Any:
    '`lhs == rhs`, or either is NaN.'
def erf(value: Any) -> Any:
    'The error function.'
def erfc(value: Any) -> Any:
    '`1 - erf(value)`, accurate for large values.'
def erfcinv(value: Any) -> Any:
    'The inverse of `erfc`.'
def erfcx(value: Any) -> Any:
    '`exp(value * value) * erfc(value)`.'
def erfinv(value: Any) -> Any:
    'The inverse of `erf`.'
def exp(value: Any) -> Any:
    'e to the power `value`.'
def exp10(value: Any) -> Any:
    '10 to the power `value`.'
def exp2(value: Any) -> Any:
    '2 to the power `value`.'
def expm1(value: Any) -> Any:
    '`exp(value) - 1`, accurate near 0.'
def fdim(lhs: Any, rhs: Any) -> Any:
    '`lhs - rhs`, or +0 if `lhs <= rhs`.'
def ffs(value: Any) -> Any:
    'The position of the lowest set bit, counted from 1. Zero gives 0.'
def floor(value: Any) -> Any:
    'The nearest whole number at or below.'
def fma(lhs: Any, rhs: Any, addend: Any) -> Any:
    '`lhs * rhs + addend`, rounded once.'
def fma_relu(lhs: Any, rhs: Any, addend: Any) -> Any:
    '`max_nan(fma(lhs, rhs, addend), 0)`.'
def fmod(lhs: Any, rhs: Any) -> Any:
    'The exact remainder with the sign of `lhs`.'
function: Any
def geu(lhs: Any, rhs: Any) -> Any:
    '`lhs >= rhs`, or either is NaN.'
def grid_dim() -> Any:
    "The grid's size."
def gtu(lhs: Any, rhs: Any) -> Any:
    '`lhs > rhs`, or either is NaN.'
def hadd(lhs: Any, rhs: Any) -> Any:
    '`(lhs + rhs) // 2`, without overflow.'
def hypot(lhs: Any, rhs: Any) -> Any:
    'The length of the vector (lhs, rhs). An infinite side gives inf, even beside a NaN.'
def ilogb(value: Any) -> Any:
    '`logb` as an integer. 0 and NaN give the lowest INT32, and inf the highest.'
def isfinite(value: Any) -> Any:
    'Whether it is neither NaN nor infinite.'
def isinf(value: Any) -> Any:
    'Whether the value is infinite.'
def isnan(value: Any) -> Any:
    'Whether the value is NaN.'
def j0(value: Any) -> Any:
    'The Bessel function of the first kind, of order 0.'
def j1(value: Any) -> Any:
    'The Bessel function of the first kind, of order 1.'
def jn(order: Any, value: Any) -> Any:
    'The Bessel function of the first kind. A negative order gives NaN.'
def lane_id() -> Any:
    "The thread's number in its warp."
def lanemask_eq() -> Any:
    'The bit of this lane.'
def lanemask_ge() -> Any:
    'The bits of this lane and those above.'
def lanemask_gt() -> Any:
    'The bits of the lanes above this one.'
def lanemask_le() -> Any:
    'The bits of this lane and those below.'
def lanemask_lt() -> Any:
    'The bits of the lanes below this one.'
def launch(func: Any, *, threads: Any, args: Any = ...) -> Any:
    'The older spelling of `func[threads](*args)`.'
def ldexp(value: Any, exponent: Any) -> Any:
    '`value * 2**exponent`.'
def leu(lhs: Any, rhs: Any) -> Any:
    '`lhs <= rhs`, or either is NaN.'
def lgamma(value: Any) -> Any:
    '`log(abs(tgamma(value)))`.'
def linear_thread_idx() -> Any:
    "The thread's number in its block, x running fastest."
def log(value: Any) -> Any:
    'The natural logarithm.'
def log10(value: Any) -> Any:
    'The logarithm to base 10.'
def log1p(value: Any) -> Any:
    '`log(1 + value)`, accurate near 0.'
def log2(value: Any) -> Any:
    'The logarithm to base 2.'
def logb(value: Any) -> Any:
    '`floor(log2(abs(value)))`, exactly.'
def ltu(lhs: Any, rhs: Any) -> Any:
    '`lhs < rhs`, or either is NaN.'
def max(lhs: Any, rhs: Any) -> Any:
    'The larger, by the rules of `min`.'
def max_nan(lhs: Any, rhs: Any) -> Any:
    'Like `max`, but a NaN wins.'
def min(lhs: Any, rhs: Any) -> Any:
    'The smaller; beside a NaN, the other. -0 is below +0, but in FP16 a tie gives `lhs`.'
def min_nan(lhs: Any, rhs: Any) -> Any:
    'Like `min`, but a NaN wins.'
def mul24(lhs: Any, rhs: Any) -> Any:
    'The low 32 bits of the product of the operands, each read as a 24-bit integer.'
def mul_hi(lhs: Any, rhs: Any) -> Any:
    'The upper half of the exact product.'
def mul_i32_to_i64(lhs: Any, rhs: Any) -> Any:
    'The exact product.'
def nextafter(value: Any, direction: Any) -> Any:
    'The next float towards `direction`. Equal operands give `value`.'
def nop(n: Any) -> Any:
    'Idle for about `n` cycles, a constant. It has no effect.'
def norm3d(x: Any, y: Any, z: Any) -> Any:
    'The length of the vector (x, y, z). An infinite side gives inf, even beside a NaN.'
def norm4d(x: Any, y: Any, z: Any, w: Any) -> Any:
    'The length of the vector (x, y, z, w). An infinite side gives inf, even beside a NaN.'
def normcdf(value: Any) -> Any:
    'The standard normal distribution function.'
def normcdfinv(value: Any) -> Any:
    'The inverse of `normcdf`.'
def popcount(value: Any) -> Any:
    'The number of set bits.'
def pow(lhs: Any, rhs: Any) -> Any:
    "`lhs` to the power `rhs`, with C's special values."
def rcbrt(value: Any) -> Any:
    '`1 / cbrt(value)`.'
def rcp(value: Any) -> Any:
    '`1 / value`.'
def remainder(lhs: Any, rhs: Any) -> Any:
    'The exact remainder for the nearest quotient, ties to even: (7, 2) gives -1.'
def rhadd(lhs: Any, rhs: Any) -> Any:
    '`(lhs + rhs + 1) // 2`, without overflow.'
def rhypot(lhs: Any, rhs: Any) -> Any:
    '`1 / hypot(lhs, rhs)`.'
def rint(value: Any, *, dtype: Any = ...) -> Any:
    'The nearest whole number, ties to even. FP32 may ask for `dtype=pl.DT_INT64`.'
def rnorm3d(x: Any, y: Any, z: Any) -> Any:
    '`1 / norm3d(x, y, z)`.'
def rnorm4d(x: Any, y: Any, z: Any, w: Any) -> Any:
    '`1 / norm4d(x, y, z, w)`.'
def round(value: Any, *, dtype: Any = ...) -> Any:
    'The nearest whole number, ties away from zero. FP32 may ask for `dtype=pl.DT_INT64`.'
def rsqrt(value: Any) -> Any:
    '`1 / sqrt(value)`.'
def sad(lhs: Any, rhs: Any, addend: Any) -> Any:
    'The exact `abs(lhs - rhs)` plus `addend`, modulo 2**32.'
def saturate(value: Any) -> Any:
    'The value clamped to [+0, 1]. NaN gives 0.'
def scalbn(value: Any, exponent: Any) -> Any:
    '`value * 2**exponent`.'
def signbit(value: Any) -> Any:
    'The sign bit, of zeros and NaNs too.'
def sin(value: Any) -> Any:
    'The sine of an angle in radians.'
def sinh(value: Any) -> Any:
    'The hyperbolic sine.'
def sinpi(value: Any) -> Any:
    '`sin(pi * value)`. A zero has the sign of `value`.'
def sqrt(value: Any) -> Any:
    'The square root.'
def syncthreads() -> Any:
    'Wait for every thread of the block.'
def tan(value: Any) -> Any:
    'The tangent of an angle in radians.'
def tanh(value: Any) -> Any:
    'The hyperbolic tangent.'
def tanpi(value: Any) -> Any:
    '`tan(pi * value)`. A zero has the sign of `value`. A pole is +inf for even `floor(value)`.'
def tgamma(value: Any) -> Any:
    'The gamma function.'
def this_grid() -> Any:
    'The group of the whole launch.'
def this_thread_block() -> Any:
    'The group of the whole block.'
def thread_idx() -> Any:
    "The thread's position in its block."
def threadfence() -> Any:
    "Order this thread's accesses as every block sees them."
def threadfence_block() -> Any:
    "Order this thread's accesses as its block sees them."
def tiled_partition(parent: Any, size: Any, /) -> Any:
    'The aligned run of `size` lanes that holds this thread.'
def trunc(value: Any) -> Any:
    'The nearest whole number towards zero.'
def warp_active_mask() -> Any:
    'The bits of the lanes that run this call.'
def warp_all(predicate: Any) -> Any:
    '1 if every active lane votes yes.'
def warp_any(predicate: Any) -> Any:
    '1 if some active lane votes yes.'
def warp_ballot(predicate: Any) -> Any:
    'The bits of the lanes voting yes.'
def warp_reduce_add(value: Any) -> Any:
    'The sum over active lanes, added as a tree.'
def warp_reduce_max(value: Any) -> Any:
    'The largest value of the active lanes.'
def warp_reduce_min(value: Any) -> Any:
    'The smallest value of the active lanes.'
def warp_shfl(value: Any, src_lane: Any, width: Any = ...) -> Any:
    'The value in lane `src_lane` of this segment.'
def warp_shfl_down(value: Any, delta: Any, width: Any = ...) -> Any:
    "The value `delta` lanes above, or else the lane's own."
def warp_shfl_up(value: Any, delta: Any, width: Any = ...) -> Any:
    "The value `delta` lanes below, or else the lane's own."
def warp_shfl_xor(value: Any, lane_mask: Any, width: Any = ...) -> Any:
    'The value in lane `lane_id() ^ lane_mask`.'
def warp_size() -> Any:
    '32, as a run-time value.'
def y0(value: Any) -> Any:
    'The Bessel function of the second kind, of order 0.'
def y1(value: Any) -> Any:
    'The Bessel function of the second kind, of order 1.'
def yn(order: Any, value: Any) -> Any:
    'The Bessel function of the second kind. A negative order gives NaN.'
