"""Loads and stores. Each is checked, by one scalar test wherever its offsets have a pattern."""

from __future__ import annotations

import struct
from collections.abc import Callable

from llvmlite import ir

from simtemu.codegen.code import Cell, Pointer, lowest_bit
from simtemu.codegen.lanes import Lanes, where
from simtemu.errors import NotSupported
from simtemu.ir import nodes as n
from simtemu.ir.types import ALL_LANES, BOOL, INT64, UINT8, UINT32, WARP_SIZE, DType, integer
from simtemu.lowering.function import BlockFunction
from simtemu.lowering.memory import general_paths, prefetching
from simtemu.passes.analyses.facts import Facts, Offsets
from simtemu.passes.analyses.uniformity import loaded_values

_SHORTEST_RUN = 4
_WIDEST_WINDOW = 2 * WARP_SIZE


class AccessEmitter:
    """Emits one access. Elements move as their bits."""

    def __init__(self, function: BlockFunction, node: n.Access) -> None:
        self.function, self.node, self.code = function, node, function.code
        buffer = node.buffer
        if not (function.facts(buffer.address).is_uniform and function.facts(buffer.size).is_uniform):
            hint = "put the access itself in each arm of the `if`"
            raise NotSupported(f"`{buffer.name}` may be a different array in each thread", hint, node.at)
        self.start = function.start_of(buffer)
        self.size = function.lanes(buffer.size)
        self.facts: Facts = function.facts(node.offset)
        self.element: DType = integer(8 * buffer.dtype.size)

    # Checks.

    def in_range(self, first: int, last: int) -> Lanes:
        """Whether `base + first` to `base + last` are all elements."""
        size = self.function.facts(self.node.buffer.size).base_range
        if self.facts.base_range.low + first >= 0 and self.facts.base_range.high + last < size.low:
            return self.code.lanes(True, BOOL)
        room = (
            max(size.low - (last - first), 0)
            if size.constant is not None
            else (self.size - (last - first)).max(0).bits
        )
        return (self.function.values.stored(self.node.offset) + first).bits < room

    def inside(self) -> Lanes:
        """The bits of the active lanes that are in range."""
        offsets = self.function.lanes(self.node.offset).broadcast(WARP_SIZE)
        return self.function.mask ^ general_paths.outside_lanes(offsets, self.size, self.function.mask)

    def fault_unless(self, fine: Lanes, offset: Lanes) -> None:
        if not fine.known:
            with self.code.when(~fine, likely=False):
                general_paths.report(self.function.details, offset, self.size)
                self.function.fault(self.node, self.function.mask)

    def general(self, data: Pointer, storing: bool) -> Lanes:
        """Take the path that checks each lane. It gives the bits of those out of range."""
        code, function, facts = self.code, self.function, self.facts
        offsets: list[Lanes | Pointer]
        routine: Callable[..., Lanes]
        if facts.offsets is None:
            function.staged_offsets.store(function.values.stored(self.node.offset))
            offsets = [function.staged_offsets]
            routine, index = general_paths.scattered, facts.held_as
        else:
            offsets = [
                function.values.stored(self.node.offset),
                code.table(struct.pack(f"={WARP_SIZE}q", *facts.offsets)),
            ]
            routine, index = general_paths.walk, INT64
        arguments = self.start, self.size, *offsets, function.mask, data, function.details
        return code.call_shared(
            routine, (UINT32, 1), *arguments, dtype=self.element, index=index, storing=storing
        )

    def if_consecutive(self, action: Callable[[Pointer], None], end: ir.Block) -> None:
        """Offsets that are computed and not loaded are consecutive in most warps, pattern or no pattern."""
        function, offset = self.function, self.node.offset
        if self.facts.offsets or offset in loaded_values(function.program):
            return
        offsets = function.values.stored(offset)
        first = offsets[0].to(INT64)
        with self.code.when(
            general_paths.in_a_row(offsets, self.size, function.mask) & (function.mask == ALL_LANES),
            likely=True,
        ):
            action(self.start.element(first, self.element))
            self.code.jump(end)

    def fault_if_any(self, outside: Lanes) -> None:
        with self.code.when(outside != 0, likely=False):
            self.function.fault(self.node, outside)

    def first(self) -> Pointer:
        return self.start.element(self.function.values.stored(self.node.offset), self.element)

    def prefetch(self, offsets: Offsets) -> None:
        run = general_paths.run_length(offsets)
        if run >= WARP_SIZE // 2:
            prefetching.runs(self.function, self.node, self.first(), offsets, run)

    def typed(self, bits: Lanes) -> Lanes:
        dtype = self.node.buffer.dtype
        return bits != 0 if dtype is BOOL else bits.view(dtype)


def load(function: BlockFunction, node: n.Load) -> tuple[Lanes, Lanes]:
    """The value, and the bits of the lanes that did read."""
    access, code = AccessEmitter(function, node), function.code
    offsets, uniform = access.facts.offsets, access.facts.is_uniform
    if uniform and not node.needed:
        fine = access.in_range(0, node.width - 1)
        access.fault_unless(fine, function.values.stored(node.offset) + (node.width - 1))
        prefetching.along_row(function, node, access.first())
        return access.typed(access.first().load(access.element, node.width)), function.mask

    if offsets:
        # Reading for inactive lanes too does no harm, so the mask plays no part.
        fine = access.in_range(min(offsets), max(offsets))
        if fine.known:
            return access.typed(_load_pattern(access, offsets)), function.mask

    result, done = Cell(code, access.element, 1 if uniform else WARP_SIZE), code.cell(function.mask)
    end = code.label()
    if offsets:
        with code.when(fine, likely=True):
            result.set(_load_pattern(access, offsets))
            code.jump(end)
    access.if_consecutive(lambda first: result.set(first.load(access.element, WARP_SIZE)), end)
    data = function.staging
    outside = access.general(data, False)
    done.set(function.mask ^ outside)
    result.set(data.load(access.element, result.width))
    with code.when(outside != 0, likely=False):
        if node.needed:  # Fault only for a read that Python would have made.
            outside = outside & function.values.condition(node.needed)
            code.jump_if(outside == 0, end)
            general_paths.report(
                function.details, function.lanes(node.offset)[lowest_bit(outside)], access.size
            )
        function.fault(node, outside)
    code.place(end)
    return access.typed(result.get()), done.get()


def _load_pattern(access: AccessEmitter, offsets: Offsets) -> Lanes:
    access.prefetch(offsets)
    first, element = access.first(), access.element
    run, low = general_paths.run_length(offsets), min(offsets)
    window = max(offsets) - low + 1
    if window == 1:
        return first.load(element)
    if run >= _SHORTEST_RUN:
        return general_paths.load_runs(first, offsets, run, element)
    if window <= _WIDEST_WINDOW:
        # Two loads of a power of two, which overlap rather than read past the window.
        half = 1 << (window - 1).bit_length() - 1
        head, tail = (
            first.element(low + skipped, element).load(element, half) for skipped in (0, window - half)
        )
        places = [offset - low for offset in offsets]
        return head.shuffle([at if at < half else at + 2 * half - window for at in places], tail)
    data = access.function.staging
    access.code.call_outlined(
        general_paths.strided, None, first, data, dtype=element, offsets=offsets, storing=False
    )
    return data.load(element, WARP_SIZE)


def store(function: BlockFunction, node: n.Store) -> None:
    access, code = AccessEmitter(function, node), function.code
    value, offsets = function.lanes(node.value).bits, access.facts.offsets
    if node.value.width > 1:
        _store_register(access, node, value)
        return
    if access.facts.is_uniform:
        access.fault_unless(access.in_range(0, 0), function.values.stored(node.offset))
        # Lanes store in ascending order, so the highest one's value stays.
        access.first().store(
            value[31 - function.mask.intrinsic("ctlz", flags=[True])] if value.width > 1 else value
        )
        return

    value = value.broadcast(WARP_SIZE)
    general, end = code.label(), code.label()
    if offsets:
        code.jump_if(~access.in_range(min(offsets), max(offsets)), general, likely=False)
        run = general_paths.run_length(offsets)
        with code.when(function.mask == ALL_LANES, likely=True):
            _store_pattern(access, offsets, run, value)
            code.jump(end)
        if run == WARP_SIZE and (not function.is_shared(node.buffer) or value.dtype.bits >= 32):
            _store_some(access, value, function.mask.view(BOOL))
            code.jump(end)
    code.place(general)
    access.if_consecutive(lambda first: first.store(value), end)
    data = function.staging
    data.store(value)
    access.fault_if_any(access.general(data, True))
    code.place(end)


def _store_pattern(access: AccessEmitter, offsets: Offsets, run: int, value: Lanes) -> None:
    access.prefetch(offsets)
    first, element, low = access.first(), access.element, min(offsets)
    if run >= _SHORTEST_RUN:
        for lane in range(0, WARP_SIZE, run):
            part = value.shuffle(range(lane, lane + run)) if run < WARP_SIZE else value
            first.element(offsets[lane], element).store(part)
    elif sorted(offsets) == list(range(low, low + WARP_SIZE)):
        first.element(low, element).store(value.shuffle(sorted(range(WARP_SIZE), key=offsets.__getitem__)))
    else:
        data = access.function.staging
        data.store(value)
        access.code.call_outlined(
            general_paths.strided, None, first, data, dtype=element, offsets=offsets, storing=True
        )


def _store_some(access: AccessEmitter, value: Lanes, enabled: Lanes) -> None:
    first = access.first()
    if access.function.is_shared(access.node.buffer):
        first.store(value, enabled)
    else:  # No other CPU thread touches a block's own memory, so the other elements can be written back.
        first.store(where(enabled, value, first.load(value.dtype, value.width)))


def _store_register(access: AccessEmitter, node: n.Store, value: Lanes) -> None:
    function, code = access.function, access.code
    enabled = (function.lanes(node.enabled) if node.enabled else code.lanes(True, BOOL)).broadcast(
        value.width
    )
    end = code.label()
    with code.when(access.in_range(0, value.width - 1), likely=True):
        _store_some(access, value, enabled)
        code.jump(end)
    arguments = (
        access.start,
        access.size,
        function.lanes(node.offset),
        code.spill(value),
        code.spill(enabled.to(UINT8)),
    )
    options = {"dtype": value.dtype, "width": value.width}
    access.fault_if_any(
        code.call_shared(general_paths.store_enabled, (UINT32, 1), *arguments, function.details, **options)
    )
    code.place(end)
