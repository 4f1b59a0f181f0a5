"""The histogram of a register's 256 bytes."""

from __future__ import annotations

from simtemu.codegen.code import Code
from simtemu.codegen.lanes import Lanes
from simtemu.ir.types import INT64, UINT8, UINT16
from simtemu.numerics.registers.rearranging import running_sums

_BINS = 256


def histogram(counts: Lanes, x: Lanes, mask: Lanes, *, half: int, cumulative: bool) -> Lanes:
    """`counts` plus one half of the 256 bins. A cumulative bin includes all lower ones, of either half."""
    code = Code.of(x)
    values, flags, bins = code.spill(x), code.spill(mask & 1), code.scratch(_BINS * UINT16.size)
    bins.fill(0, _BINS * UINT16.size)
    with code.count(x.width) as lane:
        place = bins.element(values.element(lane, UINT8).load(UINT8).to(INT64), UINT16)
        place.store(place.load(UINT16) + flags.element(lane, UINT8).load(UINT8).to(UINT16))
    found = bins.load(UINT16, _BINS)
    found = running_sums(found) if cumulative else found
    return counts + found.shuffle(range(half * counts.width, (half + 1) * counts.width)).view(counts.dtype)
