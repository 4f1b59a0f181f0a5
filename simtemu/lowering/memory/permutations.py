"""Inline paths for varying offsets that lie close together: vector loads, and a permutation of the lanes.

Each checks at run time that it applies and is in range, and otherwise leaves the access to the general path.
"""

from __future__ import annotations

from collections.abc import Callable

from simtemu.codegen.code import Pointer, lowest_bit
from simtemu.codegen.lanes import Lanes, concatenate
from simtemu.ir import nodes as n
from simtemu.ir import ranges
from simtemu.ir.types import INT32, INT64, WARP_SIZE, DType
from simtemu.lowering.function import BlockFunction
from simtemu.numerics import warp
from simtemu.passes.analyses.addresses import linear_form

GROUP = warp.group_size()
WINDOW = 2 * GROUP
_SHORTEST_TABLE = 8


def from_small_table(function: BlockFunction, node: n.Load, element: DType) -> Lanes | None:
    """Where range analysis keeps the offsets among a buffer's first 32 elements, no check is needed."""
    offsets, size = (function.facts(each).lane_range for each in (node.offset, node.buffer.size))
    length = max(1 << offsets.high.bit_length(), _SHORTEST_TABLE)
    if offsets.low < 0 or length > min(size.low, WARP_SIZE):
        return None
    table = warp.groups(function.start_of(node.buffer).load(element, length))
    groups = warp.groups(function.lanes(node.offset, INT32))
    return concatenate([warp.permute(table, each) for each in groups])


def if_in_windows(
    function: BlockFunction, node: n.Load, element: DType, use: Callable[[Lanes], None]
) -> None:
    """Load each group of lanes from the two vectors at its first lane's element, if all lie there."""
    if not (split := _split(function, node.offset)):
        return
    base, lanes = split
    last_start = function.lanes(node.buffer.size) - WINDOW
    lows = lanes.shuffle([lane & -GROUP for lane in range(WARP_SIZE)])
    within, firsts = lanes - lows, [base + lanes[lane].to(INT64) for lane in range(0, WARP_SIZE, GROUP)]
    # In 32 bits, only a distance that is negative can wrap to a small one.
    is_far = (within.bits >= WINDOW) | (lanes < lows)
    fine = (is_far.view(function.mask.dtype) & function.mask == 0) & (last_start >= 0)
    for first in firsts:
        fine &= first.bits <= last_start.bits
    with function.code.when(fine, likely=True):
        starts = [function.start_of(node.buffer).element(first, element) for first in firsts]
        windows = [warp.groups(start.load(element, WINDOW)) for start in starts]
        use(concatenate(list(map(warp.permute, windows, warp.groups(within)))))


def _split(function: BlockFunction, offset: n.Value) -> tuple[Lanes, Lanes] | None:
    """An offset as a uniform INT64 plus INT32 lanes, if its varying terms are small enough."""
    code = function.code
    if function.facts(offset).fits(INT32):
        return code.lanes(0, INT64), function.lanes(offset, INT32)

    def is_opaque(value: n.Value) -> bool:
        """Whether a value's operands are unavailable: lost at a suspension, or outside the lane loop."""
        precedes_lane_loop = function.lane_loop is not None and value.number < function.lane_loop[0].number
        return precedes_lane_loop or value in function.suspension.live_across

    terms, constant = linear_form(function.program, offset, is_opaque)
    base, lanes, known = code.lanes(constant, INT64), code.lanes(0, INT32), ranges.exactly(0)
    for term, factor in terms.items():
        if function.facts(term).is_uniform:
            base += function.lanes(term, INT64) * factor
        else:
            lanes += function.lanes(term, INT32) * factor
            known = ranges.add(
                known, ranges.multiply(function.facts(term).lane_range, ranges.exactly(factor))
            )
    return (base, lanes) if INT32.holds(known.low, known.high) and lanes.width > 1 else None


def if_exchange(
    function: BlockFunction, node: n.Access, element: DType, use: Callable[[list[Pointer], Lanes], None]
) -> None:
    """For `t ^ k`, give where each group of lanes has its partners, and their order within a group."""
    assert node.exchange
    distance = function.lanes(node.exchange, INT32) & (WARP_SIZE - 1)
    offsets = function.values.stored(node.offset)
    start = function.code.cell(offsets[0].to(INT64) - distance.to(INT64))
    with function.code.when(
        function.mask & 1 == 0, likely=False
    ):  # An inactive lane's offset may be wrapped.
        lane = lowest_bit(function.mask)
        start.set(offsets[lane].to(INT64) - (lane.to(INT32) ^ distance).to(INT64))
    first = start.get()
    with function.code.when(
        (first >= 0) & (first <= function.lanes(node.buffer.size) - WARP_SIZE), likely=True
    ):
        run = function.start_of(node.buffer).element(first, element)
        groups = [run.element(distance & -GROUP ^ lane, element) for lane in range(0, WARP_SIZE, GROUP)]
        use(groups, distance & (GROUP - 1) ^ function.code.lanes(range(GROUP), INT32))
