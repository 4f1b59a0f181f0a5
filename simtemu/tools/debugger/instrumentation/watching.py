"""The watch's observer. Each access gets one cheap test, and only those near the element look further."""

from __future__ import annotations

from collections.abc import Callable

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes, where
from simtemu.codegen.records import Record, Word
from simtemu.frontend.values.debugging import run_time_values
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.types import INT32, INT64, UINT8, UINT32, UINT64, WARP_SIZE, integer
from simtemu.lowering.events import Observer, Place
from simtemu.tools.debugger.instrumentation.lanes import after_update


class LoggedAccess(Record):
    node = Word()
    block = Word()
    core = Word()
    thread = Word()
    old = Word()
    new = Word()


class WatchedElement(Record):
    start = Word()
    size = Word()
    """In bytes, at most 8. It is 0 while there is nothing to watch."""
    bits = Word()
    """What the element holds. One worker runs the launch, and each write that it makes updates this."""


class WatchState(Record):
    """One for each launch."""

    target = Word(WatchedElement.WORDS)
    """The `WatchedElement` of a tensor. For a tile, each block keeps its own in its scratch bytes."""
    row = Word()
    column = Word()
    """The index into a tile."""
    log = Word()
    """The address of `capacity` records of type `LoggedAccess`."""
    capacity = Word()
    count = Word()
    """All the accesses, even those that the log had no room for."""
    last_write = Word(LoggedAccess.WORDS)


class WatchObserver(Observer):
    """It watches an element of whichever tile was last given the name `tile`, or else one in GM.

    An element in GM lies in the memory of `parameters`, so accesses to other parameters need no test.
    """

    scratch_size = WatchedElement.SIZE

    def __init__(self, tile: str | None, parameters: tuple[int, ...]) -> None:
        self.key, self._tile, self._parameters = f"watch {tile} {parameters}", tile, parameters

    def _element(self, place: Place, node: n.Access | None = None) -> WatchedElement:
        core = node.buffer.core if node else None
        return WatchedElement.of(place.tool_scratch(self, core) if self._tile else place.tool_state(self))

    def _sees(self, node: n.Access) -> bool:
        if self._tile:
            return node.buffer.space.is_on_chip
        address = node.buffer.address
        parameter = address.parameter if isinstance(address, n.Argument) else None
        return node.buffer.space is spaces.GM and parameter in (None, *self._parameters)

    def begin_block(self, place: Place) -> None:
        if self._tile:
            self._element(place).size = self._element(place).start = 0

    def on_debug_mark(self, place: Place, node: n.Enter | n.Bound | n.Breakpoint) -> None:
        if not (isinstance(node, n.Bound) and node.name == self._tile and isinstance(node.term, TileTerm)):
            return
        tile, state, element = node.term, WatchState.of(place.tool_state(self)), self._element(place)
        values = dict(zip(run_time_values(tile), node.values, strict=True))
        start, rows, columns, down, across = (
            place.code.lanes(each, INT64) if isinstance(each, int) else place.lanes(values.get(each, each))[0]
            for each in (tile.address, *tile.shape, *tile.strides)
        )
        element.size = element.start = 0
        with place.code.when((state.row < rows) & (state.column < columns)):
            offset = state.row * down + state.column * across
            offset = offset >> 1 if tile.dtype.bits == 4 else offset * tile.dtype.size
            element.start, element.size = place.space(tile.space) + start + offset, tile.dtype.size
            element.bits = Pointer.at(element.start).load(integer(8 * tile.dtype.size))

    def before_store(self, place: Place, node: n.Store, inside: Callable[[], Lanes]) -> None:
        if node.value.width == 1:  # The lanes that are in range store even if another one then faults.
            self._test(place, node, inside)

    def on_access(self, place: Place, node: n.Access, done: Lanes) -> None:
        if not (isinstance(node, n.Store) and node.value.width == 1):
            self._test(place, node, lambda: done)

    def _test(self, place: Place, node: n.Access, done: Callable[[], Lanes]) -> None:
        if not self._sees(node):
            return
        code, element, size = place.code, self._element(place), node.buffer.dtype.size
        width = node.value.width if isinstance(node, n.Store) else getattr(node, "width", 1)
        start = place.start_of(node.buffer)
        # An access overlaps the element only if its offset is in `range(low, low + span)`.
        low = ((element.start - start.address) >> size.bit_length() - 1) - (width - 1)
        span = width + 7 // size + (1 if size > 1 else 0)
        if affine := place.affine(node.offset):
            base, steps = affine
            is_near = (base + max(steps) - low).bits < max(steps) - min(steps) + span
        else:
            near = (place.lanes(node.offset, INT32) - low.to(INT32)).bits < span
            is_near = near.view(UINT32) & place.mask != 0
        with code.when(is_near, likely=False):
            addresses = start.address + place.lanes(node.offset) * size
            if width == 1:
                touching = _overlaps(element, addresses, size).broadcast(WARP_SIZE).view(UINT32) & done()
                self._log_lanes(place, node, touching, addresses)
            else:
                lanes = _overlaps(element, addresses + code.lanes(range(0, width * size, size), INT64), size)
                if isinstance(node, n.Store) and node.enabled:
                    lanes &= place.lanes(node.enabled)
                with code.when(lanes.reduce("or")):
                    self._log_whole(place, node)

    def _log_lanes(self, place: Place, node: n.Access, touching: Lanes, addresses: Lanes) -> None:
        """Lanes take their turns in ascending order, so each one's old value is the new one of the last."""
        code, element, dtype = place.code, self._element(place), node.buffer.dtype
        state, unit = WatchState.of(place.tool_state(self)), integer(8 * dtype.size)
        if isinstance(node, n.Load):  # Every thread may read one element, so once the log is full only count.
            is_full = state.count >= state.capacity
            state.count += where(is_full, touching.intrinsic("ctpop"), 0).to(INT64)
            touching = where(is_full, 0, touching)
        with code.each_bit(touching) as lane:
            new, shift = element.bits.bits, (addresses[lane] - element.start) * 8
            if isinstance(node, n.Store):
                new = _overlaid(new, place.lanes(node.value).bits[lane], shift)
            elif isinstance(node, n.Atomic):
                old = (new >> (shift & 63).bits).to(unit).view(dtype)
                own = _overlaid(new, after_update(place, node, old, lane).bits, shift)
                # The other bytes of a wider atomic are not tracked, so it shows the whole warp's result.
                new = where(
                    element.size >= dtype.size, own, code.call_shared(_in_memory, (UINT64, 1), element)
                )
            self._log(place, node, place.thread_of(lane), new)

    def _log_whole(self, place: Place, node: n.Access) -> None:
        """An access of outer code to many elements, which has just been made."""
        element = self._element(place, node)
        is_load = node.effect is n.Effect.READ
        new = element.bits.bits if is_load else place.code.call_shared(_in_memory, (UINT64, 1), element)
        self._log(place, node, place.warp, new)

    def _log(self, place: Place, node: n.Access, thread: Lanes, new: Lanes) -> None:
        arguments = place.tool_state(self), self._element(place, node), place.code.lanes(node.number, INT64)
        place.code.call_shared(
            _append,
            None,
            *arguments,
            place.block,
            place.core,
            thread,
            new,
            writes=node.effect is not n.Effect.READ,
        )

    def on_tile_operation(self, place: Place, node: n.TileOperation) -> None:
        for region in sorted(
            filter(self._sees, node.regions), key=lambda each: each.effect is not n.Effect.READ
        ):
            view, size = place.view(region), region.dtype.size
            shape = view.rows, view.columns, view.row_stride * size, view.column_stride * size
            found = place.code.call_shared(
                _is_in_region, (UINT8, 1), self._element(place, region), view.start, *shape, size=size
            )
            with place.code.when(found != 0, likely=False):
                self._log_whole(place, region)


def _overlaps(element: WatchedElement, addresses: Lanes, size: int) -> Lanes:
    return (addresses + size > element.start) & (addresses < element.start + element.size)


def _overlaid(bits: Lanes, part: Lanes, shift: Lanes) -> Lanes:
    """An element's bits, with a part written `shift` bits from its start, which may be before it."""

    def moved(word: Lanes) -> Lanes:
        return where(shift < 0, word >> (-shift & 63).bits, word << (shift & 63).bits)

    return bits & ~moved(bits.like(part.dtype.highest)) | moved(part.to(UINT64))


def _in_memory(address: Pointer) -> Lanes:
    element = WatchedElement.of(address)
    copy = address.code.spill(address.code.lanes(0, UINT64))
    copy.copy_from(Pointer.at(element.start), element.size)
    return copy.load(UINT64)


def _append(
    address: Pointer,
    watched: Pointer,
    number: Lanes,
    block: Lanes,
    core: Lanes,
    thread: Lanes,
    new: Lanes,
    *,
    writes: bool,
) -> None:
    state, element = WatchState.of(address), WatchedElement.of(watched)

    def fill(entry: LoggedAccess) -> None:
        entry.node, entry.block, entry.thread, entry.old, entry.new = number, block, thread, element.bits, new
        entry.core = core

    with address.code.when(state.count < state.capacity):
        fill(LoggedAccess.of(state.log + state.count * LoggedAccess.SIZE))
    state.count += 1
    if writes:
        fill(LoggedAccess.of(state[WatchState.last_write]))
        element.bits = new


def _is_in_region(
    watched: Pointer, start: Pointer, rows: Lanes, columns: Lanes, down: Lanes, across: Lanes, *, size: int
) -> Lanes:
    """Strides count bytes."""
    code, element = watched.code, WatchedElement.of(watched)
    lowest = start.address + ((rows - 1) * down).min(0) + ((columns - 1) * across).min(0)
    down, across, last_byte = abs(down), abs(across), element.start + element.size - 1
    highest = lowest + (rows - 1) * down + (columns - 1) * across
    with (
        code.when((columns > 0) & (last_byte >= lowest) & (element.start < highest + size)),
        code.count(rows) as row,
    ):
        first = lowest + row * down
        # The row's last element that starts no later than the watched one ends.
        column = ((last_byte - first).max(0) / across.max(1)).min(columns - 1)
        with code.when(_overlaps(element, first + column * across, size)):
            code.finish(code.lanes(1, UINT8))
    return code.lanes(0, UINT8)
