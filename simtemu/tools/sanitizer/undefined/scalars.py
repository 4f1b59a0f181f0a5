"""The shadows of scalar operations and of a warp's collectives. Those of bits are MemorySanitizer's."""

from __future__ import annotations

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir import nodes as n
from simtemu.ir.types import ALL_LANES, BOOL, INT64, UINT8, UINT32, WARP_SIZE
from simtemu.numerics import operations as ops
from simtemu.numerics import warp
from simtemu.tools.sanitizer.undefined import origins
from simtemu.tools.sanitizer.undefined.analysis import DROPS_BITS, KEEPS_BITS
from simtemu.tools.sanitizer.undefined.origins import DEFINED
from simtemu.tools.sanitizer.undefined.shadows import ScalarShadow, Shadows

_ABSORBING = {ops.BIT_AND: 0, ops.BIT_OR: 1, ops.MULTIPLY: 0}
"""The operand that decides the result alone, where that is a BOOL or the product of integers."""


def apply(at: Shadows, node: n.Apply) -> ScalarShadow:
    operation, inputs = node.operation, node.inputs
    if operation is ops.SELECT:
        return _select(at, node)
    origin = at.origin_of(*inputs)
    if operation in _ABSORBING and (
        node.dtype is BOOL or (node.dtype.is_integer and operation is ops.MULTIPLY)
    ):
        for each in inputs:
            if not isinstance(each, n.Constant) or each.value == _ABSORBING[operation]:
                decides = (at.origin_of(each) == DEFINED) & (at.place.lanes(each) == _ABSORBING[operation])
                origin = where(decides, DEFINED, origin)
    elif _goes_by_bit(at, node):
        return _of_bits(origin, _bits(at, node))
    return ScalarShadow(origin)


def _goes_by_bit(at: Shadows, node: n.Apply) -> bool:
    if not (node.dtype.is_integer and node.inputs[0].dtype.is_integer):
        return False
    if node.operation in KEEPS_BITS:
        return any(at.scalar(each).bits is not None for each in node.inputs)
    return node.operation in DROPS_BITS


def _of_bits(origin: Lanes, bits: Lanes) -> ScalarShadow:
    origin = where(bits != 0, origin, DEFINED)
    return ScalarShadow(origin, bits.bits.broadcast(origin.width))


def _bits(at: Shadows, node: n.Apply) -> Lanes:
    operation, (first, *rest) = node.operation, node.inputs
    ours = at.scalar(first).undefined_bits(first.dtype)
    if not rest or operation in ops.RESIZES:
        return ours.to(node.dtype)
    if operation in (ops.SHIFT_LEFT, ops.SHIFT_RIGHT):
        shifted: Lanes = operation.routine(ours, at.place.lanes(rest[0]))
        return where(at.origin_of(rest[0]) != DEFINED, -1, shifted)
    theirs = at.scalar(rest[0]).undefined_bits(first.dtype)
    if operation is ops.BIT_XOR:
        return ours | theirs
    a, b = (
        at.place.lanes(each) if operation is ops.BIT_AND else ~at.place.lanes(each) for each in node.inputs
    )
    return ours & theirs | ours & b | theirs & a


def _select(at: Shadows, node: n.Apply) -> ScalarShadow:
    condition, *arms = node.inputs
    flag, undecided, shadows = at.place.lanes(condition), at.origin_of(condition), [*map(at.scalar, arms)]
    origin = where(flag, *(each.origin for each in shadows)).max(undecided)
    if not at.needs_bits(node):
        return ScalarShadow(origin)
    bits = where(flag, *(each.undefined_bits(node.dtype) for each in shadows))
    return _of_bits(origin, where(undecided != DEFINED, -1, bits))


def collective(at: Shadows, node: n.Collective) -> ScalarShadow:
    if node.operation is ops.SHUFFLE:
        return _shuffle(at, node)
    mask = at.place.mask
    own = warp.blend(mask, at.origin_of(*node.inputs).broadcast(WARP_SIZE), DEFINED)
    undefined, origin = (own != DEFINED).view(UINT32), at.code.cell(own[0].like(DEFINED))
    with at.code.when(undefined != 0, likely=False):
        origin.set(own.reduce("max"))
        if node.operation is not ops.BALLOT:
            origin.set(origins.mixed(origin.get(), undefined != mask))
            at.note_mixing(origin.get(), node)
    return ScalarShadow(origin.get(), undefined if node.operation is ops.BALLOT else None)


def _shuffle(at: Shadows, node: n.Collective) -> ScalarShadow:
    code, mask, (value, source) = at.code, at.place.mask, node.inputs
    shadow = at.scalar(value)
    offered = shadow.origin.broadcast(WARP_SIZE)
    origin = code.cell(offered)
    bits = None if shadow.bits is None else code.cell(shadow.bits.broadcast(WARP_SIZE))
    with code.when((mask != ALL_LANES) | origins.any_undefined(offered), likely=False):
        lanes = at.place.lanes(source).to(UINT32).broadcast(WARP_SIZE)
        code.call_shared(_exchange, None, at.slot(0, offered), at.slot(1, lanes), mask, *at.reader(node))
        origin.set(at.slot(0).load(UINT8, WARP_SIZE))
        if bits:
            bits.set(warp.shuffle(mask, bits.get(), lanes))
    undecided = at.origin_of(source)
    return ScalarShadow(
        origin.get().max(undecided), where(undecided != DEFINED, -1, bits.get()) if bits else None
    )


def _exchange(
    shadow: Pointer, sources: Pointer, mask: Lanes, table: Pointer, node: Lanes, core: Lanes, first: Lanes
) -> None:
    """Shuffle a warp's origins in place. The offset of a read of an inactive lane is that lane."""
    code, lanes = shadow.code, sources.load(UINT32, WARP_SIZE) & WARP_SIZE - 1
    shadow.store(warp.shuffle(mask, shadow.load(UINT8, WARP_SIZE), lanes))
    with code.each_bit((mask >> lanes & 1 == 0).view(UINT32) & mask) as lane:
        source = sources.element(lane, UINT32).load(UINT32) & WARP_SIZE - 1
        arguments = table, node, core, first + lane.to(INT64), source.to(INT64)
        (shadow + lane).store(code.call_shared(origins.note_read, (UINT8, 1), *arguments))
