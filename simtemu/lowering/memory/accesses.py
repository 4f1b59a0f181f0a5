"""Loads and stores. Each is checked, by one scalar test wherever its offsets have a pattern."""

from __future__ import annotations

import struct
from collections.abc import Callable

from llvmlite import ir

from simtemu.codegen import avx512, target
from simtemu.codegen.code import Cell, Pointer, lowest_bit
from simtemu.codegen.lanes import Lanes, concatenate, where
from simtemu.errors import NotSupported
from simtemu.ir import nodes as n
from simtemu.ir.types import ALL_LANES, BOOL, INT32, INT64, UINT8, UINT32, WARP_SIZE, DType, integer
from simtemu.lowering.function import BlockFunction
from simtemu.lowering.memory import gathers, general_paths, permutations, prefetching
from simtemu.lowering.memory.permutations import GROUP
from simtemu.numerics import warp
from simtemu.passes.analyses.facts import CONSECUTIVE, Facts, Offsets
from simtemu.passes.analyses.suspension import blocks_communicate
from simtemu.passes.analyses.uniformity import follows_lanes, loaded_values

_SHORTEST_RUN = 4
_MOST_INLINE_PATHS, _MOST_INDEXED_PATHS = 12, 64
"""Further accesses take only the general path, so that a long kernel compiles quickly."""
_WIDEST_WINDOW = 4 * WARP_SIZE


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

    def is_proven_inside(self) -> bool:
        """Whether range analysis keeps every active lane in range."""
        reach, size = self.facts.lane_range, self.function.facts(self.node.buffer.size).base_range
        return 0 <= reach.low <= reach.high < size.low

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
        rest = function.mask, data, function.details
        if facts.offsets is None:
            function.staged_offsets.store(function.values.stored(self.node.offset))
            arguments = self.start, self.size, function.staged_offsets, *rest
            options: dict[str, object] = {"dtype": self.element, "index": facts.held_as}
            if not storing:
                options["is_checked"] = not self.is_proven_inside()
                options["is_loaded"] = self.node.offset in loaded_values(function.program)
            return code.call_shared(
                gathers.scatter if storing else gathers.gather, (UINT32, 1), *arguments, **options
            )
        base, table = function.values.stored(self.node.offset), struct.pack(f"={WARP_SIZE}q", *facts.offsets)
        options = {"dtype": self.element, "index": INT64, "storing": storing}
        is_run = facts.offsets == CONSECUTIVE and self.element.bits >= 32
        if is_run:
            options["may_repeat"] = storing and self.may_repeat_store()
        return code.call_shared(
            general_paths.part_of_run if is_run else general_paths.walk,
            (UINT32, 1),
            self.start,
            self.size,
            base,
            code.table(table),
            *rest,
            **options,
        )

    def may_repeat_store(self) -> bool:
        """Not if another block can react to it: a second `lock[i] = 0` would undo the next acquisition."""
        return not (self.function.is_shared(self.node.buffer) and blocks_communicate(self.function.program))

    def may_be_close(self) -> bool:
        """Whether to spend code on inline paths. Offsets that are computed, not loaded, tend to be close."""
        function, offset = self.function, self.node.offset
        if self.facts.offsets or self.node.exchange or offset in loaded_values(function.program):
            return False
        function.inline_paths += 1
        return function.inline_paths <= _MOST_INLINE_PATHS

    def if_consecutive(self, action: Callable[[Pointer], None], end: ir.Block) -> None:
        offsets = self.function.values.stored(self.node.offset)
        with self.code.when(general_paths.in_a_row(offsets, self.size, self.function.mask), likely=True):
            action(self.start.element(offsets[0].to(INT64), self.element))
            self.code.jump(end)

    def is_indexable(self) -> bool:
        """Whether to spend code on the CPU's gather or scatter instruction."""
        suits = not self.facts.offsets and target.has_mask_registers() and self.element.bits >= 32
        return suits and self.function.indexed_paths < _MOST_INDEXED_PATHS

    def if_indexable(self, action: Callable[[Lanes, Lanes], None], end: ir.Block) -> None:
        """Give the offsets as INT32 lanes, and the mask, if each active one fits that and is in range."""
        function, offset, fine = self.function, self.node.offset, self.code.lanes(True, BOOL)
        if not self.is_proven_inside() or self.facts.lane_range.high >= INT32.highest:
            limit = self.size.min(INT32.highest)
            fine = general_paths.outside_lanes(function.values.stored(offset), limit, function.mask) == 0
        function.indexed_paths += 1
        with self.code.when(fine, likely=True):
            action(function.lanes(offset, INT32), function.mask.view(BOOL))
            self.code.jump(end)

    def fault_if_any(self, outside: Lanes) -> None:
        with self.code.when(outside != 0, likely=False):
            self.function.fault(self.node, outside)

    def first(self) -> Pointer:
        return self.start.element(self.function.values.stored(self.node.offset), self.element)

    def prefetch(self, offsets: Offsets) -> None:
        run = general_paths.run_length(offsets)
        if run >= WARP_SIZE // 2 and prefetching.is_wanted(self.function, self.node):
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

    permutes = warp.can_permute(access.element) and not offsets
    if permutes and (found := permutations.from_small_table(function, node, access.element)) is not None:
        return access.typed(found), function.mask

    is_close = access.may_be_close()
    if not (offsets or node.exchange or node.needed or is_close or access.is_indexable()):
        access.fault_if_any(access.general(function.staging, False))
        return access.typed(function.staging.load(access.element, WARP_SIZE)), function.mask

    result, done = Cell(code, access.element, 1 if uniform else WARP_SIZE), code.cell(function.mask)
    end = code.label()

    def finish(lanes: Lanes) -> None:
        result.set(lanes)
        code.jump(end)

    def from_partners(groups: list[Pointer], order: Lanes) -> None:
        finish(concatenate([warp.permute([group.load(access.element, GROUP)], order) for group in groups]))

    if offsets:
        with code.when(fine, likely=True):
            finish(_load_pattern(access, offsets))
    elif node.exchange and permutes:
        permutations.if_exchange(function, node, access.element, from_partners)
    elif is_close:
        if permutes and not follows_lanes(function.program, node.offset):
            permutations.if_in_windows(function, node, access.element, finish)
        else:
            access.if_consecutive(lambda first: result.set(first.load(access.element, WARP_SIZE)), end)
    if access.is_indexable():
        access.if_indexable(
            lambda *lanes: result.set(avx512.gather(access.start, access.element, *lanes)), end
        )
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
        if window > WARP_SIZE:
            prefetching.runs(access.function, access.node, first, (low,), window)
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
    is_plain = offsets and not node.merged and function.is_converged(node)
    if offsets and is_plain and access.in_range(min(offsets), max(offsets)).known:
        _store_pattern(access, offsets, general_paths.run_length(offsets), value)
        return
    general, end = code.label(), code.label()

    def to_partners(groups: list[Pointer], order: Lanes) -> None:
        for index, (group, part) in enumerate(zip(groups, warp.groups(value), strict=True)):
            enabled = (function.mask >> GROUP * index).view(INT32) >> order & 1 != 0
            _store_some(access, group, warp.permute([part], order), enabled)
        code.jump(end)

    if node.merged:
        _store_interleaved(access, node.merged, value, end)
    elif offsets:
        code.jump_if(~access.in_range(min(offsets), max(offsets)), general, likely=False)
        run = general_paths.run_length(offsets)
        with code.when(function.mask == ALL_LANES, likely=True):
            _store_pattern(access, offsets, run, value)
            code.jump(end)
        if run == WARP_SIZE and not is_plain:
            _store_active(access, access.first(), value)
            code.jump(end)
    code.place(general)
    if node.exchange and warp.can_permute(value.dtype) and not function.is_shared(node.buffer):
        permutations.if_exchange(function, node, value.dtype, to_partners)
    elif access.may_be_close():
        access.if_consecutive(lambda first: _store_run(access, first, value), end)
    # The scatter instruction is measured to pay only on Intel's CPUs, and is reputed to be slow on AMD's.
    if access.is_indexable() and not target.is_amd():
        access.if_indexable(lambda *lanes: avx512.scatter(access.start, value, *lanes), end)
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


def _store_interleaved(access: AccessEmitter, place: n.MergedStore, value: Lanes, end: ir.Block) -> None:
    """If the whole run can be written at once, leave that to the last store of the group."""
    function, (slot, ways) = access.function, place
    waiting = function.interleaved
    waiting[slot] = value
    fine = access.in_range(-slot, ways * WARP_SIZE - 1 - slot) & (function.mask == ALL_LANES)
    with access.code.when(fine, likely=True):
        if len(waiting) == ways:
            run = access.first().element(-slot, access.element)
            parts = [waiting.pop(each) for each in range(ways)]
            whole = concatenate(parts + parts[: ways % 2])
            order = [part * WARP_SIZE + lane for lane in range(WARP_SIZE) for part in range(ways)]
            prefetching.runs(function, access.node, run, (0,), len(order))
            run.store(whole.shuffle(order))
        access.code.jump(end)


def _store_run(access: AccessEmitter, first: Pointer, value: Lanes) -> None:
    code, end = access.code, access.code.label()
    with code.when(access.function.mask == ALL_LANES, likely=True):
        first.store(value)
        code.jump(end)
    _store_active(access, first, value)
    code.place(end)


def _store_active(access: AccessEmitter, first: Pointer, value: Lanes) -> None:
    function = access.function
    if target.has_mask_registers() or not function.is_shared(access.node.buffer):
        _store_some(access, first, value, warp.lanes_of(function.mask, value.dtype))
        return
    function.staging.store(value)
    arguments = first, function.staging, function.mask
    access.code.call_shared(
        general_paths.store_active, None, *arguments, dtype=value.dtype, may_repeat=access.may_repeat_store()
    )


def _store_some(access: AccessEmitter, first: Pointer, value: Lanes, enabled: Lanes) -> None:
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
        _store_some(access, access.first(), value, enabled)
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
