"""Turns the fault record that a block left into an exception."""

from __future__ import annotations

from array import array
from itertools import groupby

from simtemu.errors import KernelFault, describe, who
from simtemu.ir import nodes as n
from simtemu.ir.program import Program
from simtemu.ir.types import WARP_SIZE, warps_of
from simtemu.lowering.records import DETAIL_WORDS, STOP, LaunchRecord, WarpState
from simtemu.passes.analyses.structure import structure
from simtemu.runtime.output import formatted

_TIMEOUT_HINT = "if it is only slow, raise simtemu.options(timeout=...)"
_FLAG_HINT = (
    "each wait takes one set of its id from each sender: on the cube, by default from both vector cores"
)
_LOCK_HINT = "do the work and release the lock inside the loop, in an `if` that tests whether it was taken"
_BARRIER_HINT = (
    "every thread must reach the same barrier equally often: move it out of the branch, or return after it"
)


def explain(program: Program, record: array[int], timeout: float | None) -> Exception:
    """The exception for a launch that did not finish.

    If a timeout or a signal stopped the launch, `fault_node` is the bitwise complement of the node's number.
    """
    if not record[LaunchRecord.faulted]:
        if record[LaunchRecord.limit] != STOP:
            return MemoryError(f"no memory for a block of `{program.name}`")
        block = record[LaunchRecord.finished]
        message = (
            f"`{program.name}` had finished {block} of {record[LaunchRecord.blocks]} blocks after {timeout} s"
        )
        return KernelFault("timeout", message, program.at, block, None, _TIMEOUT_HINT)

    node, block, thread = _fault_site(program, record)
    details = record[LaunchRecord.fault_details : LaunchRecord.fault_details + DETAIL_WORDS]
    core = program.core_name(record[LaunchRecord.fault_core])
    culprit, hint = who(block, thread, core), None
    if record[LaunchRecord.fault_node] < 0 and (word := record[LaunchRecord.starving]):
        node, block, thread = program.nodes[word >> 32], word >> 16 & 0xFFFF, word & 0xFFFF
        kind, hint = "timeout", _LOCK_HINT
        message = (
            f"{who(block, thread)} was still spinning in this loop after {timeout} s, while other lanes of "
            "its warp had left the loop and were waiting for it. If one of them holds the lock, it can never "
            "release it: a warp runs in lock-step, so the device would hang too"
        )
    elif record[LaunchRecord.fault_node] < 0:
        kind, message = "timeout", f"{culprit} was still {_activity(node)} after {timeout} s"
        hint = _TIMEOUT_HINT
    elif isinstance(node, n.Launch):
        return _barrier_divergence(program, node, block, details, core)
    elif isinstance(node, n.CoreSignal):
        kind, message, hint = "deadlock", _deadlock(program, block, details), _FLAG_HINT
    elif isinstance(node, n.GridSignal):
        kind, message, hint = (
            "deadlock",
            f"{culprit} waits for a flag of all blocks, which it or a core that has ended did not set",
            _FLAG_HINT,
        )
    elif isinstance(node, n.Access):
        kind, message = "out-of-bounds", f"{culprit} {_overrun(node, *details[:2])}"
        hint = _overrun_hint(node, details[1])
    elif isinstance(node, n.Fault):
        kind, message, hint = node.kind, f"{culprit} {formatted(node.text, details)}", node.hint
    elif isinstance(node, n.Barrier) and node.members and thread is not None:
        first = thread - thread % WARP_SIZE
        missing = [first + lane for lane in range(WARP_SIZE) if details[0] >> lane & 1]
        kind, message = (
            "barrier-divergence",
            f"{_absent(missing, block)} not reach this sync() of their group",
        )
        hint = (
            "every member must reach it together: move it out of the branch, or partition inside the branch"
        )
    else:
        waiting, block, thread = block, ~record[LaunchRecord.first_finished], None if thread is None else 0
        kind, message = (
            "barrier-divergence",
            f"block {block} does not reach this barrier, where block {waiting} waits",
        )
        hint = "every block must reach a grid barrier equally often"
    return KernelFault(kind, message, node.at, block, thread, hint, core)


def interruption(program: Program, record: array[int]) -> str:
    if record[LaunchRecord.faulted] and record[LaunchRecord.fault_node] < 0:
        node, block, thread = _fault_site(program, record)
        core = program.core_name(record[LaunchRecord.fault_core])
        return describe(f"{who(block, thread, core)} was {_activity(node)}", node.at)
    return describe(f"`{program.name}` was running", program.at)


def _fault_site(program: Program, record: array[int]) -> tuple[n.Node, int, int | None]:
    node = program.nodes[max(record[LaunchRecord.fault_node], ~record[LaunchRecord.fault_node])]
    in_simt = structure(program).launch_of(node)
    return node, record[LaunchRecord.fault_block], record[LaunchRecord.fault_thread] if in_simt else None


def _deadlock(program: Program, block: int, details: array[int]) -> str:
    """`details` has two words for each core: the node at which it waits, or -1, and the flag."""
    parts = []
    for name, node, event in zip(program.cores, details[::2], details[1::2], strict=False):
        what = (
            f"for flag {event}"
            if event < n.USER_FLAGS
            else "before a stage"
            if event == n.STAGE_FLAG
            else "in sync_all"
        )
        parts.append(
            f"{name} has finished" if node < 0 else f"{name} waits {what} at {program.nodes[node].at}"
        )
    return f"no core of block {block} can go on: {'; '.join(parts)}"


def _activity(node: n.Node) -> str:
    return "in this loop" if isinstance(node, n.Loop) else "at this line"


def _overrun(node: n.Access, offset: int, size: int) -> str:
    buffer = node.buffer
    verb = node.effect.value
    if len(buffer.shape) == 1:
        return f"{verb} {buffer.name}[{offset}], but `{buffer.name}` has {size} elements"
    extents = [str(length.value) if isinstance(length, n.Constant) else "?" for length in buffer.shape]
    shape = f", as [{', '.join(extents)}]" if extents else ""
    return f"{verb} `{buffer.name}` at flat offset {offset}, but it has {size} elements{shape}"


def _overrun_hint(node: n.Access, size: int) -> str:
    if size == 0:
        return "the host passed None for it, or it is a view outside the host's tensor"
    if isinstance(node, n.Store) and node.enabled:
        return "check the offset, and mask the tail with vf.update_mask"
    if isinstance(node, n.Load) and node.width > 1:
        return "check the offset, or make the tile larger"
    return "guard the access with an `if`; on the device it would touch other memory without a word"


def _barrier_divergence(
    program: Program, launch: n.Launch, block: int, details: array[int], core: str | None
) -> KernelFault:
    warps = [(word & 0xFFFFFFFF, word >> 32) for word in details[: warps_of(launch.threads)]]
    waiting = WarpState.AT_BARRIER | WarpState.AT_GRID_BARRIER
    first = next(state // WarpState.NODE for state, _ in warps if state & waiting)
    missing, elsewhere = [], set()
    for thread in range(launch.threads):
        state, mask = warps[thread // WARP_SIZE]
        here = state & waiting and state // WarpState.NODE == first
        if not (here and mask >> thread % WARP_SIZE & 1):
            missing.append(thread)
            elsewhere |= (
                {program.nodes[state // WarpState.NODE].at.line} if state & waiting and not here else set()
            )
    message = (
        f"{_absent(missing, block)} not reach this barrier, where {launch.threads - len(missing)} others wait"
    )
    if elsewhere:
        message += f"; some wait at another, at line {', '.join(map(str, sorted(elsewhere)))}"
    return KernelFault(
        "barrier-divergence", message, program.nodes[first].at, block, missing[0], _BARRIER_HINT, core
    )


def _absent(threads: list[int], block: int) -> str:
    if len(threads) == 1:
        return f"thread {threads[0]} of block {block} does"
    return f"threads {_ranges(threads)} of block {block} do"


def _ranges(numbers: list[int], most: int = 8) -> str:
    runs = [
        [number for _, number in run]
        for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    ]
    shown = [str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs[:most]]
    return ", ".join(shown) + (f" and {sum(map(len, runs[most:]))} more" if runs[most:] else "")
