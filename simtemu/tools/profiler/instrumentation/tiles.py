"""Emits the counting around a transfer, a tile operation or a matrix product."""

from __future__ import annotations

from dataclasses import dataclass

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes
from simtemu.codegen.records import Record, Word
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.program import Program
from simtemu.ir.types import UINT8
from simtemu.lowering.events import Place
from simtemu.numerics.tiles import views
from simtemu.numerics.tiles.views import View
from simtemu.tools.profiler.instrumentation import contention, cube, losses, nonfinite
from simtemu.tools.profiler.instrumentation.slots import Slots
from simtemu.tools.profiler.instrumentation.threads import increase
from simtemu.tools.profiler.plan import inputs_of, is_fixpipe, is_product, output_of


class _TileScratch(Record):
    """What is kept while an operation runs. A taint byte for each element of its result follows."""

    overflowed = Word()
    """The infs and NaNs that its conversions make. They count as `overflows`, and not as `nonfinite`."""


def scratch_size(program: Program) -> int:
    # An element of a float result takes at least 2 bytes on chip.
    return _TileScratch.SIZE + max(program.sizes.values()) // 2 + views.SLACK


@dataclass(frozen=True)
class TileCounting:
    place: Place
    node: n.TileOperation
    slots: Slots
    thread: Lanes
    scratch: Pointer

    def before(self) -> None:
        """The inputs are looked at now, since the operation may overwrite them."""
        if self._scans_result:
            self._find_taints()
        node, layout, site = self.node, self.slots.layout, (self.thread, self.slots.start)
        if is_fixpipe(node) and layout.keys() & {"casts", "nonfinite"}:
            _, accumulator, *rest = self._arguments()
            options = {**node.options, "dtype": output_of(node).dtype, "layout": layout}
            views.call(cube.count_in_fixpipe, accumulator, self._tainted, *site, *rest, **options)
        elif "casts" in layout:
            out, *rest = self._arguments()
            options = {"converter": node.operation, "options": node.options, "layout": layout}
            overflowed = views.call(losses.count_in_tile, out, *site, *rest, **options)
            if self._scans_result:
                _TileScratch.of(self.scratch).overflowed = overflowed

    def _find_taints(self) -> None:
        _TileScratch.of(self.scratch).overflowed = 0
        tainted, out = self._tainted, output_of(self.node)
        tainted.start.fill(0, tainted.rows.max(0) * tainted.columns.max(0))
        for region in inputs_of(self.node):
            # The cube's other operands are laid out unlike its result, and `cube` looks at them itself.
            is_cube = is_product(self.node) or is_fixpipe(self.node)
            if region.dtype.is_float and (not is_cube or region.buffer.space is out.buffer.space):
                is_elementwise = region.is_elementwise or out.effect is n.Effect.ATOMIC
                view = self.place.view(region)
                views.call(nonfinite.taint_tile, view, tainted, is_elementwise=is_elementwise)

    def after(self) -> None:
        place, node, slots = self.place, self.node, self.slots
        for region in node.regions:
            if region.buffer.space is spaces.GM:
                rows, columns = (place.lanes(length).max(0) for length in region.extent)
                increase(slots["transfer_bytes"], rows * columns * region.dtype.size)
        if is_product(node):
            m, k, columns = (place.lanes(length).max(0) for length in node.scalars)
            increase(slots["multiply_adds"], m * k * columns)
        if "table" in slots.layout:
            contention.enter(place, slots, output_of(node).buffer, place.lanes(output_of(node).offset))
        if not self._scans_result:
            return
        out, *operands = self._arguments()
        if is_product(node):
            a, b, _workspace, *rest = operands
            made = views.call(cube.count_in_product, out, self._tainted, a, b, *rest, **node.options)
            slots.note("nonfinite", made, self.thread)
            return
        with place.code.when(~nonfinite.any_nonfinite(place.code, [*map(place.lanes, node.scalars)])):
            made = views.call(nonfinite.count_untainted, out, self._tainted)
            slots.note("nonfinite", (made - _TileScratch.of(self.scratch).overflowed).max(0), self.thread)

    @property
    def _scans_result(self) -> bool:
        """The fixpipe's results are known beforehand, unless it adds them to GM."""
        is_known = is_fixpipe(self.node) and output_of(self.node).effect is n.Effect.WRITE
        return "nonfinite" in self.slots.layout and not is_known

    @property
    def _tainted(self) -> View:
        rows, columns = map(self.place.lanes, output_of(self.node).extent)
        return View(self.scratch + _TileScratch.SIZE, UINT8, rows, columns, columns, rows.like(1))

    def _arguments(self) -> list[View | Lanes]:
        regions, scalars = map(self.place.view, self.node.regions), map(self.place.lanes, self.node.scalars)
        return [next(regions) if kind == "r" else next(scalars) for kind in self.node.order]
