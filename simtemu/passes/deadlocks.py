"""Faults where the device would hang: a wait whose flag is down, or a lock of an id that its pipe holds.

Pipes run in program order here, so neither call would otherwise do anything. A counter for each flag, and a
mask of the held ids for each pipe, are enough to tell.

    Flag(set, MTE2, V, e)     →    raised[e] += 1
    Flag(wait, MTE2, V, e)    →    if raised[e] == 0: fault
                                   raised[e] -= 1

A set and the wait that surely follows it cancel out, and automatic locks cannot nest. So most kernels get no
code at all.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import nullcontext

from simtemu.frontend.emitter import Emitter
from simtemu.ir import nodes as n
from simtemu.ir.enums import PipeType
from simtemu.ir.program import Program, expression_key, private_buffer
from simtemu.ir.types import INT64, UINT64
from simtemu.numerics import operations as ops
from simtemu.passes.analyses.structure import Structure, structure


def detect_deadlocks(program: Program) -> Program:
    if not any(isinstance(node, n.Flag) or _is_manual_lock(node) for node in program.nodes):
        return program
    tree, checked = structure(program), dict[n.Node, n.Body]()
    for core in program.all_of(n.Core):
        checked |= _count_flags(program, tree, core) | _track_locks(tree, core)
    program.splice(checked)
    return program.revised()


def _is_manual_lock(node: n.Node) -> bool:
    return isinstance(node, n.Mutex) and node.action == "lock" and not node.is_automatic


def _count_flags(program: Program, tree: Structure, core: n.Core) -> dict[n.Node, n.Body]:
    nodes = tree.inside(core)
    paired = {flag for node in (core, *nodes) for body in node.bodies() for flag in _paired(tree, body)}
    flags = [node for node in nodes if isinstance(node, n.Flag) and node not in paired]
    counters = {
        pipes: private_buffer(program.sizes, "raised", INT64, n.EVENTS)
        for pipes in dict.fromkeys((flag.source, flag.target) for flag in flags if flag.action == "wait")
    }
    for buffer in counters.values():
        zeros, start = n.Constant(INT64, 0, width=n.EVENTS), n.Constant(INT64, 0)
        core.body.insert(0, n.Store(zeros, buffer=buffer, offset=start, at=core.at))
    return {
        flag: [*_count(flag, counters[flag.source, flag.target]), flag]
        for flag in flags
        if (flag.source, flag.target) in counters
    }


def _paired(tree: Structure, body: n.Body) -> Iterator[n.Flag]:
    """Each set and later wait of one flag with no jump between them, nor a wait that may take the set."""
    raised: dict[tuple[PipeType, PipeType], dict[Hashable, n.Flag]] = {}
    for node in body:
        if isinstance(node, n.Flag):
            sets, event = raised.setdefault((node.source, node.target), {}), expression_key(node.event)
            if node.action == "set":
                sets[event] = node
            elif event in sets:
                yield from (sets.pop(event), node)
            else:
                sets.clear()
        elif any(raised.values()) and (
            tree.escapes(node) or any(isinstance(each, n.Flag) for each in tree.inside(node))
        ):
            raised.clear()


def _count(flag: n.Flag, counters: n.Buffer) -> n.Body:
    b, source, target = Emitter(flag.at), flag.source.name, flag.target.name
    # An id out of range is for the sanitizer to report.
    with nullcontext() if isinstance(flag.event, n.Constant) else b.when(_is_below(b, flag.event, n.EVENTS)):
        count = b.load(counters, flag.event)
        if flag.action == "wait":
            b.fault_if(
                b.compute(ops.EQUAL, count, 0),
                "deadlock",
                "waits for event ",
                flag.event,
                f" from {source} to {target}, but no earlier sync_src has left that flag up",
                hint=f"call pl.system.sync_src(set_pipe=pl.PipeType.{source}, "
                f"wait_pipe=pl.PipeType.{target}, ...) with this event_id first. One set serves one wait, "
                "so a wait at the top of a loop needs a set before the loop",
            )
        b.store(counters, flag.event, b.add(count, 1 if flag.action == "set" else -1))
    return b.body


def _track_locks(tree: Structure, core: n.Core) -> dict[n.Node, n.Body]:
    calls = [node for node in tree.inside(core) if isinstance(node, n.Mutex)]
    held = {call.pipe: n.Variable("held", UINT64) for call in calls if _is_manual_lock(call)}
    core.variables += held.values()
    core.body[:0] = [n.Set(variable, n.Constant(UINT64, 0), at=core.at) for variable in held.values()]
    return {
        call: [*_track(call, held[call.pipe]), call]
        for call in calls
        if call.pipe in held and (call.action == "lock" or not call.is_automatic)
    }


def _track(call: n.Mutex, held: n.Variable) -> n.Body:
    b, ids, pipe = Emitter(call.at), call.ids, call.pipe.name
    if call.is_automatic:
        text: tuple[str | n.Value, ...] = (f"uses a tile whose mutex id {pipe} already holds",)
        hint = "auto_mutex locks the tile's ids here: drop the manual lock, or use @pl.jit(auto_mutex=False)"
    else:
        text = "locks mutex ", call.ids, f" on {pipe}, which already holds it"
        hint = f"call pl.system.mutex_unlock(pipe=pl.PipeType.{pipe}, ...) with this mutex_id first"
        bit = b.compute(ops.SHIFT_LEFT, 1, b.convert(b.compute(ops.BIT_AND, ids, n.MUTEXES - 1), UINT64))
        ids = b.select(_is_below(b, ids, n.MUTEXES), bit, 0)
    before = b.get(held)
    common = b.compute(ops.BIT_AND, before, ids)
    if call.action == "lock":
        b.fault_if(b.compute(ops.NOT_EQUAL, common, 0), "deadlock", *text, hint=hint)
    if not call.is_automatic:
        b.set(held, b.compute(ops.BIT_XOR, before, ids if call.action == "lock" else common))
    return b.body


def _is_below(b: Emitter, number: n.Value, limit: int) -> n.Value:
    return b.compute(ops.LESS, b.convert(number, UINT64), limit)
