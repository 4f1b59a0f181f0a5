"""The shadows of transfers and tile operations, from their regions and their `Dataflow`.

The inputs' shadows are scanned first. If all is defined, as it usually is, the outputs' shadows are cleared.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir import dataflow
from simtemu.ir import nodes as n
from simtemu.ir.dataflow import Dataflow, Dependence
from simtemu.ir.operations import Routine
from simtemu.ir.spaces import GM
from simtemu.ir.types import UINT8
from simtemu.numerics.cube.product import STRIP
from simtemu.numerics.tiles import copies, views
from simtemu.numerics.tiles.views import View
from simtemu.tools.sanitizer.undefined import cube_routines, origins, tile_routines
from simtemu.tools.sanitizer.undefined.origins import DEFINED, MIXED, UNWRITTEN, Use, per_byte, unsigned
from simtemu.tools.sanitizer.undefined.shadows import Shadows
from simtemu.tools.sanitizer.undefined.tile_routines import Summary

_WRITTEN = 1
"""In the map of a tensor."""
_STAND_INS: dict[Dependence | None, Routine] = {
    Dependence.PRODUCT: cube_routines.multiply,
    Dependence.DRAIN: cube_routines.drain,
}


def dataflow_of(node: n.TileOperation) -> Dataflow | None:
    is_elementwise = all(region.is_elementwise for region in node.regions)
    return node.operation.dataflow or (dataflow.ELEMENTWISE if is_elementwise else None)


def _shadow(at: Shadows, region: n.Region) -> View:
    dtype = unsigned(region.dtype)
    start = at.map_of(region.buffer)[0].element(at.place.lanes(region.offset), dtype)
    return replace(at.place.view(region), start=start, dtype=dtype)


@contextmanager
def _if_tracked(at: Shadows, region: n.Region) -> Iterator[None]:
    is_tracked = at.map_of(region.buffer)[1]
    with nullcontext() if is_tracked is None else at.code.when(is_tracked):
        yield


def _fill(view: View, origin: Lanes | int) -> None:
    views.call(copies.fill, view, per_byte(view.code.lanes(origin, UINT8), view.dtype))


def _replace(view: View, old: Lanes | int, new: Lanes | int) -> None:
    views.call(tile_routines.replace_origin, view, *(view.code.lanes(each, UINT8) for each in (old, new)))


def _summary(at: Shadows, region: n.Region) -> Summary:
    if region.buffer.space is not GM:
        return Summary.of(views.call(tile_routines.summarize, _shadow(at, region)))
    word = at.code.cell(at.word(_WRITTEN << 8 | _WRITTEN))
    with _if_tracked(at, region):
        word.set(views.call(tile_routines.summarize, replace(_shadow(at, region), is_shared=False)))
    lowest, highest, _ = Summary.of(word.get())
    return Summary((highest == 0).to(UINT8), (lowest == 0).to(UINT8), lowest == 0)


def _blame(at: Shadows, region: n.Region) -> Lanes:
    return at.code.call_shared(origins.note_read, (UINT8, 1), *at.reader(region), at.word(0))


def mark_written(at: Shadows, node: n.TileOperation) -> None:
    """After the operation. What reaches GM has been reported, or is padding, so it counts as defined."""
    for region in node.regions:
        if region.buffer.space is GM and region.effect is not n.Effect.READ:
            with _if_tracked(at, region):
                _fill(_shadow(at, region), _WRITTEN)


class TileShadow:
    """Emits the shadow of one operation, before the operation itself."""

    def __init__(self, at: Shadows, node: n.TileOperation) -> None:
        self.at, self.node, self.code, self.flow = at, node, at.code, dataflow_of(node)
        self.dependence = self.flow.dependence if self.flow else None
        is_move = self.dependence is Dependence.MOVE
        self.routine = node.operation if is_move else _STAND_INS.get(self.dependence)
        """What makes the output's shadow from the same arguments, if anything does."""
        regions = node.regions
        self.packing = {regions[k]: count for k, count in (self.flow.packing if self.flow else {}).items()}
        self.indices = [regions[k] for k in (self.flow.indices if self.flow else ())]
        followed = [
            each for each in regions if at.can_be_undefined(each.buffer.space) and each not in self.indices
        ]
        self.inputs = [each for each in followed if each.effect is n.Effect.READ]
        self.outputs = [
            each
            for each in followed
            # The compiler's own memory is a routine's workspace, unless a struct is being copied to it.
            if each.effect is not n.Effect.READ and (each.buffer.space.is_hardware or is_move)
        ]

    def emit(self) -> None:
        at, code = self.at, self.code
        for region in self.indices:
            at.require(self._blamed(region, _summary(at, region)), self.node, Use.ADDRESS)
        if not self.outputs:
            return
        self.summaries = {region: _summary(at, region) for region in self.inputs}
        self.scalars = at.origin_of(*self.node.scalars)
        highest = functools.reduce(
            Lanes.max, [each.highest for each in self.summaries.values()], self.scalars
        )
        if self.outputs[0].buffer.space is GM:
            self._to_gm(highest)
            return
        end, is_partly_defined = code.label(), highest != DEFINED
        if self.dependence is Dependence.PRODUCT:
            m, _, columns = map(at.place.lanes, self.node.scalars)
            is_partly_defined |= (m | columns) % STRIP != 0
        if highest.known != DEFINED:
            with code.when(is_partly_defined, likely=False):
                self._propagate()
                code.jump(end)
        for region in self.outputs:
            _fill(_shadow(at, region), DEFINED)
        code.place(end)

    def _blamed(self, region: n.Region, summary: Summary) -> Lanes:
        """The highest origin in a region that is being read."""
        origin = self.code.cell(summary.highest)
        with self.code.when(summary.highest == UNWRITTEN, likely=False):
            origin.set(_blame(self.at, region))
        return origin.get()

    def _to_gm(self, highest: Lanes) -> None:
        at, code, node, target = self.at, self.code, self.node, self.outputs[0]
        if not self.inputs:
            at.require(self.scalars, node, Use.STORE)
            return
        # A blocked source has more bytes than are stored, so what is stored is first moved to a plane.
        is_direct = not self.routine or self.inputs[0].is_elementwise
        stored = _shadow(at, self.inputs[0]) if is_direct else self._output(target)
        with code.when(highest != DEFINED, likely=False):
            self._blame_inputs()
            if not is_direct:
                _fill(stored, DEFINED)
                self._move()
            lowest, origin, _ = Summary.of(views.call(tile_routines.summarize, stored))
            origin = origins.replaced(origin, UNWRITTEN, self.origin)
            at.require(where(origin >= MIXED, origin, DEFINED), node, Use.MIXED_TRANSFER)
            at.require(
                where((origin < MIXED) & (lowest != DEFINED), origin, DEFINED), node, Use.WHOLE_TRANSFER
            )
        if target.effect is n.Effect.ATOMIC:
            with code.when(_summary(at, target).has_unwritten, likely=False):
                with code.when((highest == DEFINED) & (not is_direct)):
                    _fill(stored, DEFINED)
                with code.when(views.call(tile_routines.adds_to_unwritten, _shadow(at, target), stored) != 0):
                    at.require(_blame(at, target), node, Use.ATOMIC)

    def _output(self, region: n.Region) -> View:
        if region.buffer.space is GM:
            return replace(self._plane(region), dtype=unsigned(region.dtype))
        return _shadow(self.at, region)

    def _blame_inputs(self) -> None:
        origin = self.code.cell(self.code.lanes(UNWRITTEN, UINT8))
        for region, summary in self.summaries.items():
            with self.code.when(summary.has_unwritten & (origin.get() == UNWRITTEN)):
                origin.set(_blame(self.at, region))
        self.origin = origin.get()
        """What UNWRITTEN becomes in the outputs."""

    def _propagate(self) -> None:
        self._blame_inputs()
        if self.flow is None:
            self._whole()
        elif self.routine:
            self._move()
        elif self.dependence is Dependence.ELEMENTWISE:
            self._elementwise()
        else:
            self._reduce(self.flow)

    def _whole(self) -> None:
        """With no dataflow, the outputs are known to be undefined only if all of some input is."""
        found = [where(each.lowest != DEFINED, each.highest, DEFINED) for each in self.summaries.values()]
        origin = origins.replaced(functools.reduce(Lanes.max, found, self.scalars), UNWRITTEN, self.origin)
        for region in self.outputs:
            _fill(_shadow(self.at, region), origin)

    def _move(self) -> None:
        at, node, out = self.at, self.node, self.outputs[0]
        for region in self.packing:
            self._join(self._plane(out), region, is_first=True)
        tensors = [_shadow(at, each) for each in self.inputs if each.buffer.space is GM]
        # A tensor's map becomes shadow memory for a moment. Rows may overlap, so each step is idempotent.
        for view in tensors:
            _replace(view, 0, self.origin)
            _replace(view, _WRITTEN, DEFINED)
        regions, scalars = map(self._moved_region, node.regions), map(self._moved_scalar, node.scalars)
        arguments = [next(regions) if kind == "r" else next(scalars) for kind in node.order]
        assert self.routine
        views.call(self.routine, *arguments, **node.options)
        for view in tensors:
            _replace(view, DEFINED, _WRITTEN)
            _replace(view, self.origin, 0)
        if self.packing:
            views.call(tile_routines.join_plane, _shadow(at, out), self._plane(out))
        _replace(self._output(out), UNWRITTEN, self.origin)
        if self.dependence is Dependence.PRODUCT:
            self._note_mixing(self._output(out))

    def _note_mixing(self, view: View) -> None:
        self.at.note_mixing(Summary.of(views.call(tile_routines.summarize, view)).highest, self.node)

    def _moved_region(self, region: n.Region) -> View:
        at, out = self.at, self.outputs[0]
        if region in self.indices or region in self.packing:
            return at.place.view(region)
        view = self._output(region) if region is out else _shadow(at, region)
        if not region.staging or region.buffer.space is not out.buffer.space:
            return view
        arguments = view, _shadow(at, out), at.place.start_of(region.staging)
        coincides = region.is_elementwise and out.is_elementwise
        return replace(
            view, start=Pointer.at(views.call(copies.unaliased, *arguments, may_coincide=coincides))
        )

    def _moved_scalar(self, value: n.Value) -> Lanes:
        """A scalar of the output's dtype is an element, and any other says where elements go."""
        if value.dtype is self.outputs[0].dtype:
            return per_byte(self.at.origin_of(value), value.dtype)
        self.at.require(self.at.origin_of(value), self.node, Use.ADDRESS)
        return self.at.place.lanes(value)

    def _plane(self, like: n.Region) -> View:
        return self._new_plane(*map(self.at.place.lanes, like.extent))

    def _new_plane(self, rows: Lanes, columns: Lanes, skipped: Lanes | int = 0) -> View:
        start = self.at.scratch + self.at.store.plane + skipped
        return View(start, UINT8, rows, columns, columns + 0, self.at.word(1))

    def _join(self, plane: View, region: n.Region, is_first: bool = False) -> None:
        if is_first:
            _fill(plane, DEFINED)
        options = {"packing": self.packing.get(region, 1), "repeats": not region.is_elementwise}
        views.call(tile_routines.join, plane, _shadow(self.at, region), **options)

    def _elementwise(self) -> None:
        at, (out,) = self.at, self.outputs
        plane = self._plane(self.inputs[0] if out in self.packing else out)
        _fill(plane, self.scalars)
        for region, summary in self.summaries.items():
            with self.code.when(summary.highest != DEFINED):
                self._join(plane, region)
        _replace(plane, UNWRITTEN, self.origin)
        if out in self.packing:
            _fill(_shadow(at, out), DEFINED)
        views.call(tile_routines.write_plane, _shadow(at, out), plane, packing=self.packing.get(out, 1))

    def _reduce(self, flow: Dataflow) -> None:
        at = self.at

        def by_rows(region: n.Region) -> View:
            view = _shadow(at, region)
            return view.transposed() if flow.dependence is Dependence.COLUMN else view

        first, everything = by_rows(self.inputs[0]), at.word(at.store.size)
        run, runs = everything, at.word(1)
        if flow.run:
            run = at.word(flow.run) * (at.place.lanes(self.node.scalars[0]) if self.node.scalars else 1)
            runs = (first.columns + run - 1) / run
        highest, lowest = (self._new_plane(first.rows, runs, k * first.rows * runs) for k in range(2))
        _fill(highest, DEFINED)
        _fill(lowest, 0xFF)
        for region in self.inputs:
            # Defined keys or indices beside a row of padding do not make it data.
            can_mix = region.dtype is self.inputs[0].dtype
            views.call(tile_routines.fold, highest, lowest, by_rows(region), run, can_mix=can_mix)
        views.call(tile_routines.flag_mixed, highest, lowest)
        _replace(highest, UNWRITTEN, self.origin)
        self._note_mixing(highest)
        for out in map(by_rows, self.outputs):
            length = run * out.columns / first.columns.max(1) if flow.run else everything
            views.call(tile_routines.write_runs, out, highest, length)
