"""The tracer's log. A record is a `_head`, the node's `logged_values`, and for a region its elements."""

from __future__ import annotations

from collections.abc import Callable

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes, where
from simtemu.codegen.records import WORD, Record, Word
from simtemu.frontend.values.handles import VectorTerm
from simtemu.frontend.values.tensors import Array
from simtemu.ir import nodes as n
from simtemu.ir.types import INT64, UINT32, WARP_SIZE, integer
from simtemu.lowering.events import Observer, Place
from simtemu.tools.debugger.instrumentation.lanes import after_update


class TraceState(Record):
    """One for each launch. It names the thread, so tracing another one compiles nothing."""

    block = Word()
    warp = Word()
    lanes = Word()
    """A bit for the thread's lane. Outer code has all, since it may run 32 iterations of a loop at once."""
    end = Word()
    """The address at which the next record goes."""
    limit = Word()
    steps_left = Word()
    """Negative once the thread has run past the limit, or the log is full."""


def logged_values(node: n.Node) -> tuple[n.Value, ...]:
    if isinstance(node, n.Mark):
        return tuple(node.operands())
    assert isinstance(node, n.Access)
    place = node.buffer.address, node.offset, *node.indices
    if isinstance(node, n.Region):
        return *place, *node.extent
    if isinstance(node, n.Store):
        return *place, node.value, *([node.enabled] if node.enabled else [])
    assert isinstance(node, n.Value)
    return *place, node


class TraceObserver(Observer):
    scratch_size = WORD

    def __init__(self, follows_outer_code: bool) -> None:
        self.key = "outer trace" if follows_outer_code else "trace"
        self._follows_outer_code = follows_outer_code

    def begin_block(self, place: Place) -> None:
        # The scratch word holds the number of the warp to follow, or -1 in every other block.
        state = TraceState.of(place.tool_state(self))
        place.tool_scratch(self).store(where(place.block == state.block, state.warp, -1))

    def on_statement(self, place: Place, node: n.Statement) -> None:
        self._when_followed(place, lambda: self._log(place, node, place.mask))

    def on_assign(self, place: Place, node: n.Assigned) -> None:
        self._when_followed(place, lambda: self._log(place, node, place.mask))

    def on_debug_mark(self, place: Place, node: n.Enter | n.Bound | n.Breakpoint) -> None:
        # Only outer code has accesses with no indices, which are found from the shapes of arrays.
        is_shown = self._follows_outer_code and isinstance(getattr(node, "term", None), Array | VectorTerm)
        if isinstance(node, n.Enter | n.Return) or is_shown:
            self._when_followed(place, lambda: self._log(place, node, place.mask))

    def on_access(self, place: Place, node: n.Access, done: Lanes) -> None:
        if not isinstance(node, n.Atomic):
            self._when_followed(place, lambda: self._log(place, node, done))

    def before_atomic(self, place: Place, node: n.Atomic, inside: Callable[[], Lanes]) -> None:
        def log() -> None:
            code, wanted = place.code, TraceState.of(place.tool_state(self)).lanes.to(UINT32)
            with code.when(inside() == place.mask), code.each_bit(place.mask & wanted) as lane:
                offsets = place.lanes(node.offset).broadcast(WARP_SIZE)
                element = code.cell(
                    place.start_of(node.buffer).element(offsets[lane], node.dtype).load(node.dtype)
                )
                # Lower lanes that update the same element go first.
                rivals = (offsets == offsets[lane]).view(UINT32) & place.mask & ((2 << lane) - 1)
                with code.each_bit(rivals) as rival:
                    element.set(after_update(place, node, element.get(), rival))
                self._log(place, node, 1 << lane, element.get())

        self._when_followed(place, log)

    def before_tile_operation(self, place: Place, node: n.TileOperation) -> None:
        self._log_regions(place, [each for each in node.regions if each.effect is n.Effect.READ])

    def on_tile_operation(self, place: Place, node: n.TileOperation) -> None:
        self._log_regions(place, [each for each in node.regions if each.effect is not n.Effect.READ])

    def _log_regions(self, place: Place, regions: list[n.Region]) -> None:
        def log() -> None:
            for region in regions:
                if region.buffer.space.is_hardware:
                    view, number = place.view(region), _head(place, region)
                    place.code.call_shared(
                        _append_region,
                        None,
                        place.tool_state(self),
                        view.start,
                        view.row_stride,
                        view.column_stride,
                        number,
                        *map(place.lanes, logged_values(region)),
                        size=region.dtype.size,
                    )

        self._when_followed(place, log)

    def _when_followed(self, place: Place, log: Callable[[], None]) -> None:
        if (place.launch is None) == self._follows_outer_code:
            with place.code.when(place.warp == place.tool_scratch(self).load(INT64), likely=False):
                log()

    def _log(self, place: Place, node: n.Node, mask: Lanes, result: Lanes | None = None) -> None:
        """`result` stands for the node's own value."""
        values = logged_values(node)
        place.code.call_outlined(
            _append,
            None,
            place.tool_state(self),
            mask,
            _head(place, node),
            *((result if each is node and result is not None else place.lanes(each)).bits for each in values),
            registers=[False, *(each.width > 1 for each in values)],
            is_step=isinstance(node, n.Statement),
        )


def _head(place: Place, node: n.Node) -> Lanes:
    """A word with the node's number in its low half, and the core's in its high half."""
    return place.core << 32 | node.number


def _has_room(state: TraceState, size: Lanes | int) -> Lanes:
    state.steps_left = where(state.limit - state.end >= size, state.steps_left, -1)
    return state.steps_left >= 0


def _write(state: TraceState, lanes: Lanes) -> None:
    Pointer.at(state.end).store(lanes)
    state.end += lanes.dtype.size * lanes.width


def _append(address: Pointer, mask: Lanes, *values: Lanes, registers: list[bool], is_step: bool) -> None:
    code, state = address.code, TraceState.of(address)
    with code.each_bit(mask & state.lanes.to(UINT32)) as lane:
        own = [each if is_whole else each[lane] for each, is_whole in zip(values, registers, strict=True)]
        if is_step:
            state.steps_left -= 1
        with code.when(_has_room(state, sum(each.dtype.size * each.width for each in own))):
            for each in own:
                _write(state, each)


def _append_region(
    address: Pointer, start: Pointer, down: Lanes, across: Lanes, *words: Lanes, size: int
) -> None:
    code, state, unit, (rows, columns) = address.code, TraceState.of(address), integer(8 * size), words[-2:]
    with (
        code.when((rows > 0) & (columns > 0)),
        code.when(_has_room(state, WORD * len(words) + rows * columns * size)),
    ):
        for word in words:
            _write(state, word)
        with code.count(rows) as row, code.count(columns) as column:
            _write(state, start.element(row * down + column * across, unit).load(unit))
