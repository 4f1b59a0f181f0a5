"""The shadows of loads, stores and atomics of single elements."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes
from simtemu.ir import nodes as n
from simtemu.ir.spaces import GM
from simtemu.ir.types import INT64, UINT8, WARP_SIZE, DType
from simtemu.numerics import warp
from simtemu.passes.analyses.facts import CONSECUTIVE
from simtemu.tools.sanitizer.undefined import origins
from simtemu.tools.sanitizer.undefined.origins import DEFINED, UNWRITTEN, unsigned
from simtemu.tools.sanitizer.undefined.shadows import MARGIN, ScalarShadow, Shadows


@contextmanager
def _shadow_memory(at: Shadows, node: n.Access) -> Iterator[tuple[Pointer, Lanes]]:
    """Yields the buffer's shadow, and the bits to flip in an element of it. Skips a tensor that has none."""
    start, is_tracked = at.map_of(node.buffer)
    flip = UNWRITTEN * (node.buffer.space is GM) * (unsigned(node.buffer.dtype).highest // 0xFF)
    with nullcontext() if is_tracked is None else at.code.when(is_tracked):
        yield start, at.code.lanes(flip, unsigned(node.buffer.dtype))


def _offsets(at: Shadows, node: n.Access) -> Pointer:
    return at.slot(1, at.place.lanes(node.offset).broadcast(WARP_SIZE))


def load(at: Shadows, node: n.Load | n.Atomic, lanes: Lanes) -> ScalarShadow:
    """What these lanes read. They are in range, and there may be none."""
    code, dtype, affine = at.code, unsigned(node.buffer.dtype), at.place.affine(node.offset)
    origin = code.cell(code.lanes(DEFINED, UINT8).broadcast(at.width))
    bits = code.cell(code.lanes(0, dtype).broadcast(at.width)) if at.needs_bits(node) else None
    end = code.label()
    with _shadow_memory(at, node) as (start, flip):
        code.jump_if(lanes == 0, end)
        if affine and (span := max(affine[1]) - min(affine[1]) + 1) * dtype.size <= MARGIN // 2:
            window = start.element(affine[0] + min(affine[1]), dtype).load(
                dtype, 1 << (span - 1).bit_length()
            )
            code.jump_if(~origins.any_undefined(window ^ flip), end, likely=True)
        arguments = at.slot(0), at.slot(2), start, _offsets(at, node), lanes, flip, *at.reader(node)
        code.jump_if(code.call_shared(_read_each, (UINT8, 1), *arguments) == 0, end, likely=True)
        origin.set(at.slot(0).load(UINT8, at.width))
        if bits:
            bits.set(at.slot(2).load(dtype, at.width))
    code.place(end)
    return ScalarShadow(origin.get(), bits.get() if bits else None)


def _read_each(
    found: Pointer,
    bits: Pointer,
    start: Pointer,
    offsets: Pointer,
    lanes: Lanes,
    flip: Lanes,
    table: Pointer,
    node: Lanes,
    core: Lanes,
    first: Lanes,
) -> Lanes:
    """0 if all is defined. Otherwise it stores each lane's origin and undefined bits."""
    code, dtype = start.code, flip.dtype
    union = code.cell(flip.like(0))
    with code.each_bit(lanes) as lane:
        union.set(union.get() | _element(start, offsets, lane, dtype).load(dtype) ^ flip)
    with code.when(union.get() == 0, likely=True):
        code.finish(code.lanes(0, UINT8))
    found.fill(DEFINED, WARP_SIZE)
    bits.fill(0, WARP_SIZE * dtype.size)
    with code.each_bit(lanes) as lane:
        shadow = (_element(start, offsets, lane, dtype).load(dtype) ^ flip).view(UINT8)
        bits.element(lane, dtype).store(-(shadow != DEFINED).to(UINT8))
        (found + lane).store(shadow.reduce("max"))
        with code.when(shadow.reduce("max") == UNWRITTEN):
            reader = table, node, core, first + lane.to(INT64), offsets.element(lane, INT64).load(INT64)
            (found + lane).store(code.call_shared(origins.note_read, (UINT8, 1), *reader))
    return code.lanes(1, UINT8)


def store(at: Shadows, node: n.Store | n.Atomic, value: n.Value | None = None) -> None:
    """The active lanes have stored this value, or else one that counts as defined."""
    code, mask, affine = at.code, at.place.mask, at.place.affine(node.offset)
    with _shadow_memory(at, node) as (start, flip):
        dtype, shadow = flip.dtype, at.as_bytes(value) if value and at.can_be_undefined(value) else flip
        if affine and affine[1] == CONSECUTIVE:
            target = start.element(affine[0], dtype)
            target.store(warp.blend(mask, shadow, target.load(dtype, WARP_SIZE)))
        elif affine and not any(affine[1]) and shadow.width == 1:
            start.element(affine[0], dtype).store(shadow)
        else:
            shadows = at.slot(0, shadow.broadcast(WARP_SIZE))
            code.call_shared(_write_each, None, start, _offsets(at, node), mask, shadows, dtype=dtype)


def _write_each(start: Pointer, offsets: Pointer, lanes: Lanes, shadows: Pointer, *, dtype: DType) -> None:
    with start.code.each_bit(lanes) as lane:
        _element(start, offsets, lane, dtype).store(shadows.element(lane, dtype).load(dtype))


def _element(start: Pointer, offsets: Pointer, lane: Lanes, dtype: DType) -> Pointer:
    return start.element(offsets.element(lane, INT64).load(INT64), dtype)
