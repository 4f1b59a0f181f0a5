"""How a value differs between the lanes of a warp.

A value is uniform, patterned or varying. A patterned integer is lane 0's value, its base, plus a constant
offset for each lane: consecutive threads give 0, 1, 2..., and a 16 x 16 block gives two runs. Uniform is the
pattern of all zeros. Such a value is held as one scalar, and an operation on it is that same operation on
lane 0, so the rules here only have to say what the offsets become.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from simtemu.ir import nodes as n
from simtemu.ir.types import BOOL, INT32, UINT32, WARP_SIZE, DType
from simtemu.lowering import spans
from simtemu.lowering.spans import Span

Offsets = tuple[int, ...]
UNIFORM: Offsets = (0,) * WARP_SIZE
CONSECUTIVE: Offsets = tuple(range(WARP_SIZE))
_FARTHEST = 1 << 40

COMPARISONS = ("less", "less_equal", "greater", "greater_equal", "equal", "not_equal")
_BITWISE = {"bit_and": operator.and_, "bit_or": operator.or_, "bit_xor": operator.xor}


@dataclass(frozen=True)
class Facts:
    """They hold for active lanes. `span` is of the base if there are offsets, and else of each lane."""

    dtype: DType
    span: Span
    offsets: Offsets | None

    @cached_property
    def is_uniform(self) -> bool:
        return self.offsets == UNIFORM

    @cached_property
    def constant(self) -> int | None:
        return self.span.constant if self.is_uniform and not self.dtype.is_float else None

    def chunk(self, size: int) -> bool:
        """Whether all lanes lie in one aligned run of `size` numbers, a power of two."""
        if self.offsets is None:
            return False
        size = min(size, self.span.modulus)
        first = self.span.residue % size
        return first + min(self.offsets) >= 0 and first + max(self.offsets) < size

    @cached_property
    def is_exact(self) -> bool:
        """Whether base + offset wraps in no lane."""
        if self.offsets is None or self.is_uniform:
            return self.is_uniform
        low, high = self.span.low + min(self.offsets), self.span.high + max(self.offsets)
        return self.dtype.holds(low, high) or self.chunk(1 << self.dtype.bits - 1)

    @cached_property
    def each(self) -> Span:
        """The span of the value in any lane."""
        if self.offsets is None or self.is_uniform:
            return self.span
        low, high, modulus, residue = self.span
        low, high = low + min(self.offsets), high + max(self.offsets)
        return spans.wrapped(Span(low, high, math.gcd(modulus, *self.offsets), residue), self.dtype)

    @cached_property
    def held_as(self) -> DType:
        """A varying 64-bit integer that needs only 32 bits takes half the registers."""
        if self.offsets is None and self.dtype.is_integer and self.dtype.bits == 64:
            return next((dtype for dtype in (INT32, UINT32) if self.fits(dtype)), self.dtype)
        return self.dtype

    def fits(self, dtype: DType) -> bool:
        return dtype.holds(self.each.low, self.each.high)

    def varying(self) -> Facts:
        return make(self.dtype, self.each, None)

    def one_lane(self) -> Facts:
        return Facts(self.dtype, self.each, UNIFORM)

    def join(self, other: Facts) -> Facts:
        if self.offsets == other.offsets:
            return Facts(self.dtype, self.span.join(other.span), self.offsets)
        return Facts(self.dtype, self.each.join(other.each), None)


def is_whole(dtype: DType) -> bool:
    return dtype.is_integer or dtype is BOOL


def unknown(dtype: DType, uniform: bool) -> Facts:
    return Facts(dtype, spans.anything(dtype), UNIFORM if uniform else None)


def make(dtype: DType, span: Span, offsets: Offsets | None) -> Facts:
    span = spans.wrapped(span, dtype)
    return Facts(dtype, span, UNIFORM if offsets is None and span.constant is not None else offsets)


def operation_of(node: n.Apply) -> str | None:
    """The name in `spans.RULES` of an operation on integers and BOOL, if it has one."""
    if node.width > 1 or not all(
        is_whole(value.dtype) and value.width == 1 for value in (node, *node.inputs)
    ):
        return None
    module, name = node.routine.split(".")
    if module == "casts" and name in ("convert", "cast"):
        return "truth" if node.dtype is BOOL else "resize"
    return name if module == "arithmetic" and name in spans.RULES else None


def applied(node: n.Apply, inputs: Sequence[Facts]) -> Facts:
    uniform = all(each.is_uniform for each in inputs)
    name = operation_of(node)
    if name is None:
        return unknown(node.dtype, uniform)
    if name == "resize":
        inputs = inputs[:1]  # A cast also takes CTRL, which integers ignore.
    offsets = UNIFORM if uniform else _offsets(name, node.dtype, inputs)
    if offsets and max(map(abs, offsets)) > _FARTHEST:
        offsets = None
    span = spans.RULES[name](*(each.span if offsets else each.each for each in inputs))
    return make(node.dtype, span or spans.anything(node.dtype), offsets)


def _offsets(name: str, dtype: DType, inputs: Sequence[Facts]) -> Offsets | None:
    patterns = [each.offsets for each in inputs if each.offsets is not None]
    if len(patterns) < len(inputs):
        return None
    a, b = inputs[0], inputs[-1]
    first, last = patterns[0], patterns[-1]
    match name:
        case "add":
            return tuple(map(operator.add, first, last))
        case "subtract":
            return tuple(map(operator.sub, first, last))
        case "negate" | "invert":
            return tuple(-offset for offset in first)
        case "multiply" if a.constant is not None or b.constant is not None:
            factor, pattern = (b.span.low, first) if a.constant is None else (a.span.low, last)
            return tuple(offset * factor for offset in pattern)
        case "shift_left" if b.constant is not None and 0 <= b.constant < dtype.bits:
            return tuple(offset << b.constant for offset in first)
        case "resize" if dtype.bits <= a.dtype.bits or a.is_exact:
            return first
        case "select" if patterns[1] == last:
            return last
        case "shift_right" if b.constant is not None and 0 <= b.constant < dtype.bits:
            return _quotients(a, first, spans.exactly(1 << b.constant))
        case "floor_divide" if b.is_uniform:
            return _quotients(a, first, b.span)
        case "modulo" if b.is_uniform and (quotients := _quotients(a, first, b.span)):
            return tuple(
                offset - b.span.low * quotient for offset, quotient in zip(first, quotients, strict=True)
            )
        case "bit_and" | "bit_or" | "bit_xor" if a.constant is not None or b.constant is not None:
            return _bitwise(name, *((a, first, b.span.low) if a.constant is None else (b, last, a.span.low)))
    return UNIFORM if name in COMPARISONS and _agree(name, a, b) else None


def _quotients(a: Facts, offsets: Offsets, divisor: Span) -> Offsets | None:
    if not a.is_exact or divisor.low < 0:
        return None
    if divisor.constant and a.span.modulus % divisor.low == 0:
        first = a.span.residue
        return tuple((first + offset) // divisor.low - first // divisor.low for offset in offsets)
    return UNIFORM if a.chunk(divisor.alignment) else None


def _bitwise(name: str, a: Facts, offsets: Offsets, constant: int) -> Offsets | None:
    """The low bits are known in each lane. The high ones must be shared, or be cleared."""
    modulus = min(a.span.modulus, 1 << a.dtype.bits - 1)
    if not (a.chunk(modulus) or (name == "bit_and" and 0 <= constant < modulus)):
        return None
    lows = [_BITWISE[name](a.span.residue + offset, constant) % modulus for offset in offsets]
    return tuple(low - lows[0] for low in lows)


def _agree(name: str, a: Facts, b: Facts) -> bool:
    """Whether all lanes compare alike: they move together, or the bound falls between two warps."""
    if not (a.is_exact and b.is_exact):
        return False
    if a.offsets == b.offsets:
        return True
    if name in ("equal", "not_equal") or not (a.is_uniform or b.is_uniform):
        return False
    moving, bound = (a, b.span) if b.is_uniform else (b, a.span)
    bound_is_below = (name in ("less_equal", "greater")) == b.is_uniform
    return moving.chunk(math.gcd(bound.modulus, bound.residue + bound_is_below))
