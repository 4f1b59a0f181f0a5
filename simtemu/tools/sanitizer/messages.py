"""Puts a launch's notes into words."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator

import numpy as np

from simtemu.errors import Location
from simtemu.ir import control, spaces
from simtemu.ir import nodes as n
from simtemu.ir.operations import Undefined
from simtemu.ir.program import Program
from simtemu.passes.analyses.structure import structure
from simtemu.tools.sanitizer.layout import ATOMIC, READ, WRITE, Problem
from simtemu.tools.sanitizer.plan import SanitizerPlan, kind_of
from simtemu.tools.sanitizer.report import Finding, Party, Severity
from simtemu.tools.sanitizer.workspace import Workspace

NoteFields = dict[str, int]
Explanation = tuple[str, str]
"""A message and a hint."""

_VERBS = {READ: "reads", WRITE: "writes", ATOMIC: "atomically updates"}


def findings(plan: SanitizerPlan, workspace: Workspace) -> Iterator[Finding]:
    for note in map(fields_of, workspace.notes):
        if note["problem"] in (Problem.RACE, Problem.LOCK_STEP, Problem.SIBLING_RACE):
            yield _race(plan, note, is_same_work=not workspace.work[[note["site"], note["other_site"]]].any())
        elif not (note["problem"] == Problem.CROWDED_WAIT and workspace.has_faulted):
            kind, severity, explain = _PROBLEMS[Problem(note["problem"])]
            node = plan.sites[note["site"]]
            party = party_of(plan, node, note["block"], note["thread"])
            message, hint = explain(node, note)
            yield finding_of(party, kind, severity, (f"{who(party)} {message}", hint), note)


def fields_of(record: np.void) -> NoteFields:
    return dict(zip(record.dtype.names or (), record.item(), strict=True))


def party_of(plan: SanitizerPlan, node: n.Node, core_number: int, thread: int) -> Party:
    block, core = divmod(core_number, len(plan.cores))
    place = node.at.filename, node.at.line, block, thread if node in plan.in_simt else None, node.at
    return Party(*place, core=plan.cores[core] if plan.has_siblings else None)


def finding_of(
    party: Party,
    kind: str,
    severity: Severity,
    words: Explanation,
    note: NoteFields,
    other: Party | None = None,
) -> Finding:
    message, hint = words
    place = party.filename, party.line, party.block, party.thread, party._at
    return Finding(*place, kind, severity, message, note["count"], other, hint, core=party.core)


def core_of(party: Party) -> str:
    return f"core {party.core} of block {party.block}" if party.core else f"block {party.block}"


def who(party: Party) -> str:
    if party.thread is not None:
        return f"thread {party.thread} of {core_of(party)}"
    return core_of(party) if party.core else f"the outer code of {core_of(party)}"


def line_of(at: Location, seen_from: Location) -> str:
    """A line, with its file only if that is another."""
    return f"line {at.line}" if at.filename == seen_from.filename else str(at)


def element_of(buffer: n.Buffer, offset: int) -> str:
    """The element as a subscript, if the buffer is dense and its shape is constant."""
    *shape, size = (
        int(each.value) if isinstance(each, n.Constant) else -1 for each in (*buffer.shape, buffer.size)
    )
    if len(shape) == 1 and shape[0] == size:
        return f"{buffer.name}[{offset}]"
    if shape and min(shape) > 0 and math.prod(shape) == size and 0 <= offset < size:
        return f"{buffer.name}[{', '.join(map(str, np.unravel_index(offset, shape)))}]"
    return f"element {offset} of `{buffer.name}`"


def _race(plan: SanitizerPlan, note: NoteFields, is_same_work: bool) -> Finding:
    found, met = (plan.sites[note[end]] for end in ("site", "other_site"))
    assert isinstance(found, n.Access) and isinstance(met, n.Access)
    sides = [
        (found, party_of(plan, found, note["block"], note["thread"])),
        (met, party_of(plan, met, note["second"], note["third"])),
    ]
    # The finding stands at the later place in the program, whichever ran first.
    (node, party), (other_node, other) = sorted(sides, key=lambda side: -side[0].number)

    def action(access: n.Access) -> str:
        through = "" if access.buffer.name == found.buffer.name else f" through `{access.buffer.name}`"
        return f"{_VERBS[kind_of(access)]} it{through}"

    differently = " with another value" if kind_of(node) == kind_of(other_node) else ""
    message = (
        f"on {element_of(found.buffer, note['first'])}, {who(party)} {action(node)}, "
        f"and {who(other)} {action(other_node)}{differently} at {line_of(other_node.at, node.at)}"
    )
    if plan.seeds & {found, met} and ATOMIC in (kind_of(found), kind_of(met)):
        hint = (
            "the read only seeds a loop of atomic_cas, which corrects an old value: "
            "to be exact, start from a guess, or read with an atomic"
        )
        return finding_of(party, "race", "warning", (message, hint), note, other)
    if note["problem"] == Problem.LOCK_STEP:
        hint = "this relies on the warp's lock-step: put a group's sync() or a barrier between the two"
        return finding_of(party, "race", "warning", (message, hint), note, other)
    if note["problem"] == Problem.SIBLING_RACE and is_same_work:
        hint = (
            "both vector cores do this work, which is right only while they run in step: "
            "divide it by pl.get_subblock_idx()"
        )
        return finding_of(party, "race", "warning", (message, hint), note, other)
    hint = _remedy(plan.program, node, party, other_node, other)
    if node in plan.in_simt and party.line != other.line and _is_update(plan.program, other_node, node):
        hint = (
            "both threads update this element, so one can undo the other: use an atomic, such as atomic_add"
        )
    return finding_of(party, "race", "error", (message, hint), note, other)


def _is_update(program: Program, load: n.Access, store: n.Access) -> bool:
    """Whether the two are a read-modify-write in GM of one subscript, which no barrier can mend."""
    return (
        isinstance(load, n.Load)
        and isinstance(store, n.Store)
        and store.buffer.space is spaces.GM
        and len({each.at.text[each.at.column : each.at.end_column] for each in (load, store)}) == 1
        and load in structure(program).origins(store.value, through_memory=False)
    )


def _remedy(program: Program, node: n.Access, party: Party, other_node: n.Access, other: Party) -> str:
    if party.block == other.block and party.core != other.core:
        is_pair = "cube" not in (party.core, other.core)
        return (
            f"{'give each vector core a part of its own, by pl.get_subblock_idx(), or ' * is_pair}"
            "call pl.system.set_cross_core after the first access, and wait_cross_core before the second"
            f"{', with sync_mode=pl.CrossCoreSyncMode.INTER_SUBBLOCK' * is_pair}"
        )
    if party.thread is None and other.thread is None:
        return _remedy_between_blocks(program, (node, other_node))
    if kind_of(node) == kind_of(other_node) and party.line == other.line:
        return "give each thread an element of its own, let only one of them store, or use an atomic"
    if party.block != other.block and (party.line, party.thread) == (other.line, other.thread):
        return "give each block elements of its own, by pl.simt.block_idx(), or use an atomic"
    if party.block != other.block:
        return (
            "syncthreads() does not order blocks: use atomics, a second launch or a grid barrier, "
            "or have the first thread call pl.simt.threadfence() and then signal with an atomic"
        )
    if party.line == other.line:
        return "use an atomic, or read into a variable, call pl.simt.syncthreads(), and then write"
    return "put pl.simt.syncthreads() between the two accesses; in a loop, also before the next iteration"


def _remedy_between_blocks(program: Program, accesses: tuple[n.Access, n.Access]) -> str:
    """For outer code on both sides."""
    cores = "" if program.count_cores("cube") else "core_type=pl.SyncCoreType.AIV_ONLY"
    barrier = f"or put pl.system.sync_all({cores}) between the two"
    writes = [access for access in accesses if kind_of(access) != READ]
    if scalar := next((access for access in writes if isinstance(access, n.Store)), None):
        flush = f"pl.system.dcci({scalar.buffer.name})"
        return f"give each block 64-byte lines of its own, {barrier}, with {flush} just after the write"
    atomic = ". To add up their parts, store with atomic=pl.AtomicType.AtomicAdd" * (len(writes) == 2)
    return f"give each block a part of its own, {barrier}{atomic}"


def _axis_overrun(node: n.Access, note: NoteFields) -> Explanation:
    axis, index, extent = note["first"], note["second"], note["third"]
    return (
        f"{_VERBS[kind_of(node)]} `{node.buffer.name}` at index {index} of axis {axis}, of length {extent}",
        "the access lands on another element: guard each index against its own axis",
    )


def _window_overrun(node: n.Access, note: NoteFields) -> Explanation:
    axis, end, extent = note["first"], note["second"], note["third"]
    return (
        f"loads `{node.buffer.name}` up to {end} on axis {axis}, of length {extent}",
        "the rest comes from the elements that follow. Unless that is meant, use pl.set_validshape",
    )


def _eager_read(node: n.Access, note: NoteFields) -> Explanation:
    return (
        f"reads `{node.buffer.name}` out of range, at offset {note['first']}, where Python would not have",
        "the device evaluates every operand of `and` and `or`: move this read into a nested `if`",
    )


def _arithmetic(node: n.Apply, note: NoteFields) -> Explanation:
    operands = [
        value.dtype.wrap(note[name]) for value, name in zip(node.inputs, ("first", "second"), strict=False)
    ]
    computes = f"computes {node.operation.spelling.format(*operands)}"
    if node.operation.undefined is Undefined.ON_BAD_SHIFT_COUNT:
        return (
            f"{computes} in {node.dtype}, where the count must be 0 to {node.dtype.bits - 1}",
            "a shift has the width of its left operand, and a small literal has 32 bits: "
            "cast that operand to a wider type, or limit the count",
        )
    if node.operation.undefined is Undefined.ON_BAD_DIVISOR and operands[1] == 0:
        return (
            f"{computes}, a division by zero",
            "test the divisor in an `if`; `and` and `or` do not guard it",
        )
    return (
        f"{computes}, which overflows {node.dtype}",
        "signed overflow is undefined: cast to a wider type, or to an unsigned one if it is meant to wrap",
    )


def _bad_step(node: n.Counter, note: NoteFields) -> Explanation:
    return (
        f"starts a pl.range whose step is {note['first']}, where it must be at least 1",
        "loops only count upward, and the test stays `<`: to go down, use `last - i` in the body",
    )


def _counter_overflow(node: n.Counter, note: NoteFields) -> Explanation:
    return (
        f"steps a pl.range from {note['first']} by {note['second']}, which overflows {node.dtype}",
        "the last value plus the step must fit too: lower the stop, or the step",
    )


def _saturation(node: n.Apply, note: NoteFields) -> Explanation:
    asked, result = ("ON", "does not saturate") if note["first"] else ("OFF", "saturates")
    return (
        f"converts to {node.dtype} with saturate={asked}, but CTRL overrides the flag, and it {result}",
        f"call pl.set_ctrl_spr({control.OVERRIDE}, {control.OVERRIDE}, 0) in the kernel first",
    )


def _crowded_wait(node: n.Loop, note: NoteFields) -> Explanation:
    return (
        f"waits here for a block that could not start, since waiting blocks held all {note['first']} cores",
        "on the device a block keeps its core until it ends, so this would hang: "
        f"launch at most {note['first']} blocks and loop in each, or split the kernel in two",
    )


_PROBLEMS: dict[Problem, tuple[str, Severity, Callable[..., Explanation]]] = {
    Problem.AXIS_OVERRUN: ("axis-overrun", "error", _axis_overrun),
    Problem.WINDOW_OVERRUN: ("axis-overrun", "warning", _window_overrun),
    Problem.ARITHMETIC: ("undefined-arithmetic", "error", _arithmetic),
    Problem.BAD_STEP: ("undefined-arithmetic", "error", _bad_step),
    Problem.COUNTER_OVERFLOW: ("undefined-arithmetic", "error", _counter_overflow),
    Problem.CROWDED_WAIT: ("sync-misuse", "warning", _crowded_wait),
    Problem.EAGER_READ: ("eager-read", "warning", _eager_read),
    Problem.SATURATION: ("ignored-saturation", "warning", _saturation),
}
