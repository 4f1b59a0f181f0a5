"""Tile operations: check each region, copy aside the inputs that overlap an output, and call the routine."""

from __future__ import annotations

from dataclasses import replace

from simtemu.codegen.code import Code, Pointer
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir import nodes as n
from simtemu.ir.types import INT64, INT128, UINT32
from simtemu.lowering.function import BlockFunction
from simtemu.lowering.memory import general_paths
from simtemu.numerics.tiles import copies, views
from simtemu.numerics.tiles.views import View


def emit_tile_operation(function: BlockFunction, node: n.TileOperation) -> None:
    for region in node.regions:
        _check(function, region)
    function.notify("before_tile_operation", node)
    regions, scalars = (
        (_unaliased(function, node, each) for each in node.regions),
        map(function.lanes, node.scalars),
    )
    status = views.call(
        node.operation,
        *(next(regions) if kind == "r" else next(scalars) for kind in node.order),
        **node.options,
    )
    if node.status:
        function.start_of(node.status).store(status)
    function.notify("on_tile_operation", node)


def _check(function: BlockFunction, region: n.Region) -> None:
    numbers = region.offset, *region.extent, *region.strides, region.buffer.size
    offset, rows, columns, down, across, size = (function.facts(each).lane_range for each in numbers)
    last = offset.high + max(rows.high - 1, 0) * down.high + max(columns.high - 1, 0) * across.high
    if min(offset.low, down.low, across.low) >= 0 and last < size.low:
        return
    outside = function.code.call_shared(
        _is_outside, (UINT32, 1), *map(function.lanes, numbers), function.details
    )
    with function.code.when(outside != 0, likely=False):
        function.fault(region, outside)


def _is_outside(
    offset: Lanes, rows: Lanes, columns: Lanes, down: Lanes, across: Lanes, size: Lanes, details: Pointer
) -> Lanes:
    """Whether a corner of a region lies outside its buffer. In 128 bits, no product can wrap."""
    low = high = offset.to(INT128)
    for count, stride in ((rows, down), (columns, across)):
        reach = (count.to(INT128) - 1) * stride.to(INT128)
        low, high = low + reach.min(0), high + reach.max(0)
    outside = (rows > 0) & (columns > 0) & ((low < 0) | (high >= size.to(INT128)))
    with Code.of(offset).when(outside, likely=False):
        general_paths.report(
            details, where(low < 0, low, high).clamp(INT64.lowest, INT64.highest).to(INT64), size
        )
    return outside.to(UINT32)


def _unaliased(function: BlockFunction, node: n.TileOperation, region: n.Region) -> View:
    view = function.view(region)
    for out in node.regions if region.staging else ():
        if region.staging and out.effect is not n.Effect.READ and out.buffer.space is region.buffer.space:
            arguments = view, function.view(out), function.start_of(region.staging)
            address = views.call(
                copies.unaliased, *arguments, may_coincide=region.is_elementwise and out.is_elementwise
            )
            view = replace(view, start=Pointer.at(address))
    return view
