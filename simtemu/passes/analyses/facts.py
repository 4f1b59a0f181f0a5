"""`Facts`: how a value differs between the lanes of a warp, and the range that it lies in.

A value is uniform, affine or varying. An affine integer is lane 0's value, its base, plus a constant offset
for each lane: consecutive threads give 0, 1, 2..., and a 16 x 16 block gives two runs of them. Uniform is the
case of all zeros. An affine value is held as one scalar, and an operation on it is that same operation on
lane 0, so the rules here only have to say what the offsets become.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from simtemu.ir import nodes as n
from simtemu.ir import ranges
from simtemu.ir.operations import Operation
from simtemu.ir.ranges import Range
from simtemu.ir.types import BOOL, INT32, UINT32, WARP_SIZE, DType
from simtemu.numerics import operations as ops

Offsets = tuple[int, ...]
UNIFORM: Offsets = (0,) * WARP_SIZE
CONSECUTIVE: Offsets = tuple(range(WARP_SIZE))
_FARTHEST = 1 << 40


@dataclass(frozen=True)
class Facts:
    """What is known of a value in the active lanes: lane i holds a base in `base_range`, plus `offsets[i]`.

    A varying value has no `offsets`, and its `base_range` covers every lane.
    """

    dtype: DType
    base_range: Range
    offsets: Offsets | None

    @cached_property
    def is_uniform(self) -> bool:
        return self.offsets == UNIFORM

    @cached_property
    def constant(self) -> int | None:
        return self.base_range.constant if self.is_uniform and not self.dtype.is_float else None

    def in_one_chunk(self, size: int) -> bool:
        """Whether all lanes lie in one aligned run of `size` numbers, a power of two."""
        if self.offsets is None:
            return False
        size = min(size, self.base_range.modulus)
        first = self.base_range.residue % size
        return first + min(self.offsets) >= 0 and first + max(self.offsets) < size

    @cached_property
    def never_wraps(self) -> bool:
        """Whether base + offset wraps in no lane."""
        if self.offsets is None or self.is_uniform:
            return self.is_uniform
        low, high = self.base_range.low + min(self.offsets), self.base_range.high + max(self.offsets)
        return self.dtype.holds(low, high) or self.in_one_chunk(1 << self.dtype.bits - 1)

    @cached_property
    def lane_range(self) -> Range:
        """The range of the value in any lane."""
        if self.offsets is None or self.is_uniform:
            return self.base_range
        low, high, modulus, residue = self.base_range
        low, high = low + min(self.offsets), high + max(self.offsets)
        return ranges.wrapped(Range(low, high, math.gcd(modulus, *self.offsets), residue), self.dtype)

    @cached_property
    def held_as(self) -> DType:
        """A varying 64-bit integer that needs only 32 bits takes half the registers."""
        if self.offsets is None and self.dtype.is_integer and self.dtype.bits == 64:
            return next((dtype for dtype in (INT32, UINT32) if self.fits(dtype)), self.dtype)
        return self.dtype

    def fits(self, dtype: DType) -> bool:
        return dtype.holds(self.lane_range.low, self.lane_range.high)

    def varying(self) -> Facts:
        return make(self.dtype, self.lane_range, None)

    def one_lane(self) -> Facts:
        return Facts(self.dtype, self.lane_range, UNIFORM)

    def join(self, other: Facts) -> Facts:
        if self.offsets == other.offsets:
            return Facts(self.dtype, self.base_range.join(other.base_range), self.offsets)
        return Facts(self.dtype, self.lane_range.join(other.lane_range), None)


def is_whole(dtype: DType) -> bool:
    return dtype.is_integer or dtype is BOOL


def unknown(dtype: DType, uniform: bool) -> Facts:
    return Facts(dtype, ranges.anything(dtype), UNIFORM if uniform else None)


def make(dtype: DType, base_range: Range, offsets: Offsets | None) -> Facts:
    base_range = ranges.wrapped(base_range, dtype)
    return Facts(
        dtype, base_range, UNIFORM if offsets is None and base_range.constant is not None else offsets
    )


def integer_operation(node: n.Apply) -> Operation | None:
    """The node's operation, if it works on single integers and BOOLs and has a range rule."""
    is_integral = all(is_whole(value.dtype) and value.width == 1 for value in (node, *node.inputs))
    return node.operation if node.operation.range_rule and is_integral else None


def applied(node: n.Apply, inputs: Sequence[Facts]) -> Facts:
    uniform = all(each.is_uniform for each in inputs)
    operation = integer_operation(node)
    if not (operation and operation.range_rule):
        return unknown(node.dtype, uniform)
    # A cast also takes CTRL, which integers ignore.
    moving = inputs[:1] if operation is ops.CAST else inputs
    offsets = UNIFORM if uniform else _offsets(operation, node.dtype, moving)
    if offsets and max(map(abs, offsets)) > _FARTHEST:
        offsets = None
    result = operation.range_rule(*(each.base_range if offsets else each.lane_range for each in inputs))
    return make(node.dtype, result or ranges.anything(node.dtype), offsets)


def _offsets(operation: Operation, dtype: DType, inputs: Sequence[Facts]) -> Offsets | None:
    known = [each.offsets for each in inputs if each.offsets is not None]
    if len(known) < len(inputs):
        return None
    a, b = inputs[0], inputs[-1]
    first, last = known[0], known[-1]
    match operation:
        case ops.ADD:
            return tuple(map(operator.add, first, last))
        case ops.SUBTRACT:
            return tuple(map(operator.sub, first, last))
        case ops.NEGATE | ops.INVERT:
            return tuple(-offset for offset in first)
        case ops.MULTIPLY if a.constant is not None or b.constant is not None:
            factor, moving = (b.base_range.low, first) if a.constant is None else (a.base_range.low, last)
            return tuple(offset * factor for offset in moving)
        case ops.SHIFT_LEFT if b.constant is not None and 0 <= b.constant < dtype.bits:
            return tuple(offset << b.constant for offset in first)
        case ops.CONVERT | ops.CAST if dtype.bits <= a.dtype.bits or a.never_wraps:
            return first
        case ops.SELECT if known[1] == last:
            return last
        case ops.SHIFT_RIGHT if b.constant is not None and 0 <= b.constant < dtype.bits:
            return _quotients(a, first, ranges.exactly(1 << b.constant))
        case ops.FLOOR_DIVIDE if b.is_uniform:
            return _quotients(a, first, b.base_range)
        case ops.MODULO if b.is_uniform and (quotients := _quotients(a, first, b.base_range)):
            return tuple(
                offset - b.base_range.low * quotient
                for offset, quotient in zip(first, quotients, strict=True)
            )
        case ops.BIT_AND | ops.BIT_OR | ops.BIT_XOR if a.constant is not None or b.constant is not None:
            return _bitwise(
                operation,
                *((a, first, b.base_range.low) if a.constant is None else (b, last, a.base_range.low)),
            )
    return UNIFORM if operation in ops.COMPARISONS and _agree(operation, a, b) else None


def _quotients(a: Facts, offsets: Offsets, divisor: Range) -> Offsets | None:
    if not a.never_wraps or divisor.low < 0:
        return None
    if divisor.constant and a.base_range.modulus % divisor.low == 0:
        first = a.base_range.residue
        return tuple((first + offset) // divisor.low - first // divisor.low for offset in offsets)
    return UNIFORM if a.in_one_chunk(divisor.alignment) else None


def _bitwise(operation: Operation, a: Facts, offsets: Offsets, constant: int) -> Offsets | None:
    """The low bits are known in each lane. The high ones must be shared, or be cleared."""
    modulus = min(a.base_range.modulus, 1 << a.dtype.bits - 1)
    if not (a.in_one_chunk(modulus) or (operation is ops.BIT_AND and 0 <= constant < modulus)):
        return None
    assert operation.exact
    lows = [operation.exact(a.base_range.residue + offset, constant) % modulus for offset in offsets]
    return tuple(low - lows[0] for low in lows)


def _agree(operation: Operation, a: Facts, b: Facts) -> bool:
    """Whether all lanes compare alike: they move together, or the bound falls between two warps."""
    if not (a.never_wraps and b.never_wraps):
        return False
    if a.offsets == b.offsets:
        return True
    if operation not in ops.ORDERINGS or not (a.is_uniform or b.is_uniform):
        return False
    moving, bound = (a, b.base_range) if b.is_uniform else (b, a.base_range)
    bound_is_below = (operation in (ops.LESS_EQUAL, ops.GREATER)) == b.is_uniform
    return moving.in_one_chunk(math.gcd(bound.modulus, bound.residue + bound_is_below))
