"""The shadow of each operation on registers and masks. A routine that only moves lanes runs on shadows."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from simtemu.codegen.lanes import Lanes, where
from simtemu.ir.operations import Operation, operation_of
from simtemu.ir.types import FP32, INT64, UINT8, UINT16, UINT32, DType
from simtemu.numerics import operations as ops
from simtemu.numerics.arithmetic import tree
from simtemu.numerics.registers import (
    converting,
    distributions,
    histograms,
    lanewise,
    masks,
    rearranging,
    reductions,
)
from simtemu.tools.sanitizer.undefined.origins import DEFINED, mixed, per_byte, per_element, unsigned

BITWISE = ("and", "or", "xor", "not", "shift_left", "shift_right")
"""The operations of `lanewise.compute` whose rule differs from that of arithmetic."""


class Shadowed(NamedTuple):
    """An operand. Its shadow has its width, and an unsigned dtype of its size."""

    value: Lanes
    shadow: Lanes

    @property
    def origins(self) -> Lanes:
        return per_element(self.shadow)


def shadow_of(
    operation: Operation, dtype: DType, width: int, /, *operands: Shadowed, **options: object
) -> Lanes:
    """The shadow of a result of `width` lanes of `dtype`, as lanes of any unsigned dtype."""
    if operation in _MOVES:
        return _moved(operation, *operands, **options)
    if operation in _RULES:
        return _RULES[operation](*operands, **options)
    # Lane by lane. A scalar goes to every lane.
    size = unsigned(dtype)
    origins = [
        each.origins if each.value.width == 1 else per_element(each.shadow.view(size)) for each in operands
    ]
    return per_byte(functools.reduce(Lanes.max, origins).broadcast(width), dtype)


def _moved(operation: Operation, /, *operands: Shadowed, **options: object) -> Lanes:
    result: Lanes = operation.routine(*(each.shadow.view(each.value.dtype) for each in operands), **options)
    return result.bits


def _flags(mask: Shadowed, size: int = 1) -> Lanes:
    """The origin of the flag that each lane of `size` bytes obeys."""
    return masks.units(mask.shadow, size).to(UINT8)


def _or_mask(shadow: Lanes, mask: Shadowed) -> Lanes:
    """A lane whose flag is undefined is undefined."""
    flags = per_byte(_flags(mask, shadow.dtype.size), shadow.dtype)
    return shadow.view(UINT8).max(flags.view(UINT8)).view(shadow.dtype)


def _zeroing(x: Shadowed, mask: Shadowed) -> Lanes:
    return _or_mask(masks.zeroing(x.shadow, mask.value), mask)


def _lanewise(mask: Shadowed, *operands: Shadowed) -> Lanes:
    shadow = per_byte(
        functools.reduce(Lanes.max, [each.origins for each in operands]), operands[0].value.dtype
    )
    return _or_mask(masks.zeroing(shadow, mask.value), mask)


def _as_flags(shadow: Lanes) -> Lanes:
    return per_element(shadow).to(shadow.dtype)


def _compute(mask: Shadowed, ctrl: Shadowed, *operands: Shadowed, operation: str) -> Lanes:
    if operation not in BITWISE:
        return _lanewise(mask, *operands)
    a, b = operands[0], operands[-1]
    if operation.startswith("shift"):
        bits = (-(a.shadow.view(UINT8) != DEFINED).to(UINT8)).view(a.value.dtype)
        is_whole = lanewise.OPERATIONS[operation](ctrl.value, bits, b.value).view(UINT8) == 0xFF
        shadow = where(is_whole, per_byte(a.origins, a.value.dtype).view(UINT8), DEFINED)
        shadow = shadow.max(per_byte(b.origins.broadcast(a.value.width), a.value.dtype).view(UINT8))
    else:
        shadow = a.shadow.view(UINT8).max(b.shadow.view(UINT8))
        for each in operands if operation in ("and", "or") else ():
            # Any bit that a defined operand decides makes the byte defined. A mask's flag is only bit 0.
            value = each.value.view(UINT8)
            decides = value == 0 if operation == "and" else value != 0
            shadow = where(decides & (each.shadow.view(UINT8) == DEFINED), DEFINED, shadow)
    return _zeroing(Shadowed(a.value, shadow.view(a.shadow.dtype)), mask)


def _compare(a: Shadowed, b: Shadowed, mask: Shadowed) -> Lanes:
    return _as_flags(_lanewise(mask, a, b))


def _add_with_carry(
    a: Shadowed, b: Shadowed, carry: Shadowed, mask: Shadowed, *, flags: bool, **_: object
) -> Lanes:
    shadow = _lanewise(mask, Shadowed(a.value, _or_mask(a.shadow, carry)), b)
    return _as_flags(shadow) if flags else shadow


def _exp_sub(a: Shadowed, b: Shadowed, mask: Shadowed, part: Shadowed) -> Lanes:
    shadow = per_byte(a.origins.max(b.origins), a.value.dtype)
    if shadow.dtype is UINT16:
        shadow = per_byte(per_element(converting.picked(shadow, part.value, FP32.size)), FP32)
    return _zeroing(Shadowed(a.value, shadow), mask)


def _convert(x: Shadowed, mask: Shadowed, part: Shadowed, *_: Shadowed, dtype: DType) -> Lanes:
    source = x.value.dtype
    if dtype.bits == 4:
        pairs = _zeroing(Shadowed(x.value, x.shadow.view(UINT32)), mask).view(UINT16)
        return converting.placed(tree(per_element(pairs), Lanes.min, pairs.width // 2), part.value, 4, UINT8)
    shadow = _zeroing(x, mask)
    if source.bits == 4:
        return per_byte(converting.picked(shadow, part.value, 4), UINT32)
    if source.size < dtype.size:
        return per_byte(per_element(converting.picked(shadow, part.value, dtype.size)), dtype)
    return converting.placed(per_byte(per_element(shadow), dtype), part.value, source.size, unsigned(dtype))


def _folded(x: Shadowed, mask: Shadowed, results: int) -> Lanes:
    """The origins of the reductions of this many equal runs of lanes."""
    origins = per_element(_zeroing(x, mask))
    takes_defined = masks.active(mask.value, x.shadow.dtype.size) & (origins == DEFINED)
    return mixed(tree(origins, Lanes.max, results), tree(takes_defined.to(UINT8), Lanes.max, results) != 0)


def _leading(origins: Lanes, x: Shadowed) -> Lanes:
    return per_byte(
        origins.shuffle([min(lane, origins.width) for lane in range(x.value.width)], 0), x.value.dtype
    )


def _total(x: Shadowed, mask: Shadowed, ctrl: Shadowed, *, results: int) -> Lanes:
    return _leading(_folded(x, mask, results), x)


def _extreme(x: Shadowed, mask: Shadowed, *, which: str, by_block: bool) -> Lanes:
    return _leading(_folded(x, mask, masks.BLOCKS) if by_block else _folded(x, mask, 1).broadcast(2), x)


def _histogram(counts: Shadowed, x: Shadowed, mask: Shadowed, **_: object) -> Lanes:
    return per_byte(counts.origins.max(_folded(x, mask, 1)), counts.value.dtype)


def _select(chosen: Shadowed, otherwise: Shadowed, mask: Shadowed) -> Lanes:
    return _or_mask(masks.select(chosen.shadow, otherwise.shadow, mask.value), mask)


def _choose(condition: Shadowed, chosen: Shadowed, otherwise: Shadowed) -> Lanes:
    return where(condition.value, chosen.shadow, otherwise.shadow).view(UINT8).max(condition.shadow)


def _squeeze(x: Shadowed, mask: Shadowed) -> Lanes:
    return rearranging.squeeze(_zeroing(x, mask), mask.value)


def _permute(x: Shadowed, indices: Shadowed) -> Lanes:
    picked = rearranging.permute(x.shadow, indices.value)
    return picked.view(UINT8).max(per_byte(indices.origins, x.value.dtype).view(UINT8))


def _to_bits(mask: Shadowed, *, step: int) -> Lanes:
    flags = _flags(mask, step)
    return tree(flags, Lanes.min, flags.width // 8)


def _from_bits(stored: Shadowed) -> Lanes:
    origins = stored.shadow.view(UINT8)
    return origins.shuffle(
        [flag * origins.width // masks.REGISTER_BYTES for flag in range(masks.REGISTER_BYTES)]
    )


def _from_register(x: Shadowed, *, offset: int) -> Lanes:
    count = x.value.width // 8
    run = x.shadow.view(UINT8).shuffle(range(offset * count, (offset + 1) * count))
    return _from_bits(Shadowed(run, run))


_MOVES = {
    ops.BITCAST,
    *map(operation_of, (distributions.spread, distributions.gathered, rearranging.duplicate)),
    *map(
        operation_of,
        (rearranging.interleave, rearranging.de_interleave, rearranging.pack, rearranging.unpack),
    ),
}
_RULES: dict[Operation, Callable[..., Lanes]] = {
    ops.SELECT: _choose,
    operation_of(lanewise.compute): _compute,
    operation_of(lanewise.compare): _compare,
    operation_of(lanewise.exp_sub): _exp_sub,
    operation_of(lanewise.add_with_carry): _add_with_carry,
    operation_of(converting.convert): _convert,
    operation_of(reductions.total): _total,
    operation_of(reductions.extreme): _extreme,
    operation_of(histograms.histogram): _histogram,
    operation_of(rearranging.squeeze): _squeeze,
    operation_of(rearranging.permute): _permute,
    operation_of(masks.select): _select,
    operation_of(masks.zeroing): _zeroing,
    operation_of(masks.active): _flags,
    operation_of(masks.count): lambda mask, size: per_byte(_flags(mask, size).reduce("max"), INT64),
    operation_of(masks.to_bits): _to_bits,
    operation_of(masks.from_bits): _from_bits,
    operation_of(masks.from_register): _from_register,
}
MIXERS = [operation_of(each) for each in (reductions.total, reductions.extreme, histograms.histogram)]
