"""Emits the search for waits that end only because more blocks run at once than the chip has cores.

A core of the device holds a block until it ends. Here, a new block starts whenever those that have begun have
each had another turn. If they fill the chip, and did nothing but spin in that turn, the device would hang.
"""

from __future__ import annotations

from simtemu.codegen.code import lowest_bit
from simtemu.codegen.lanes import Lanes
from simtemu.ir import nodes as n
from simtemu.ir.types import INT64
from simtemu.tools.sanitizer.instrumentation.probe import Probe, lane_bits
from simtemu.tools.sanitizer.layout import Problem, Residency


def _residency(at: Probe) -> Residency:
    return Residency.of(at.state.residency)


def begin_block(at: Probe) -> None:
    chip = _residency(at)
    with at.code.when((chip.blocks >= chip.cores) & (chip.has_progressed == 0), likely=False):
        at.call(
            "notes.add",
            at.state,
            int(Problem.CROWDED_WAIT),
            chip.site,
            chip.block,
            chip.thread,
            1,
            chip.cores,
            0,
            0,
        )
        chip.cores = 1 << 62  # Once is enough.
    chip.blocks += 1
    chip.newest, chip.has_progressed = at.place.block, 0


def end_block(at: Probe) -> None:
    chip = _residency(at)
    chip.blocks -= 1
    chip.has_progressed = 1


def end_iteration(at: Probe, loop: n.Loop) -> None:
    """Of a loop that polls. One that counts, or moves on through memory, will end by itself."""
    chip = _residency(at)
    if loop.spins and not loop.counter:
        chip.site, chip.block = at.plan.site_of[loop], at.place.block
        chip.thread = at.first_thread + lowest_bit(at.place.mask).to(INT64)
    else:
        chip.has_progressed = 1


def write(at: Probe, node: n.Access, lanes: Lanes) -> None:
    """The newest block's way to its wait is no progress: the others have looked again since."""
    chip = _residency(at)
    if isinstance(node, n.Atomic):
        old = at.place.lanes(node)
        new = node.operation.routine(old, *map(at.place.lanes, node.inputs))
        lanes &= lane_bits(old.bits != new.bits)
    with at.code.when((lanes != 0) & ((at.place.block != chip.newest) | (node in at.plan.in_waits))):
        chip.has_progressed = 1
