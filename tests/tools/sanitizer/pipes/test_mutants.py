"""Deletes, one at a time, each sync call and mutex id of the reference kernels.

A tool of this file's own logs what a launch did. The model in `tests.oracles.pipes` then says which accesses
the pipes could reorder, and the checker must agree.
"""

import ast
from contextlib import contextmanager

import numpy as np
import pytest

import kernels
import simtemu
from simtemu.frontend.core import CoreState
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.types import INT64
from simtemu.lowering.events import Observer
from simtemu.passes.analyses.structure import structure
from simtemu.runtime.options import using
from simtemu.runtime.tooling import Tool
from simtemu.tools.sanitizer.pipes.tool import PipeChecker
from simtemu.tools.sanitizer.report import Report
from tests.oracles.pipes import Model, Touched, rectangle
from tests.support import define
from tests.support.processes import ROOT

SYNC_CALLS = ("pl.system.", "pl.mutex.", "vf.mem_bar")
SOURCES = {name: (ROOT / "kernels" / f"{name}.py").read_text(encoding="utf-8") for name in kernels.NAMES}
WITH_PIPES = [name for name, text in SOURCES.items() if "pl.load(" in text or "pl.store(" in text]
# One block runs each, and these sizes make it come back to every slot.
ELEMENTS = {"attention": 9000, "layernorm": 3000, "matmul": 40_000, "mx_linear": 40_000, "router": 9000}
EFFECTS = {n.Effect.READ: "read", n.Effect.WRITE: "write", n.Effect.ATOMIC: "atomic"}


def operands_of(node):
    if isinstance(node, n.Call):
        return node.tiles
    return [*(region.buffer for region in node.regions), *node.scratch]


class Logger(Observer):
    """Each entry is its length, a node, a core, and the numbers that `Log.replay` takes apart."""

    key = "log"

    def __init__(self, program):
        self.has_locks = program.auto_mutex

    def log(self, place, node, *values):
        log, numbers = place.tool_state(self), [place.code.lanes(node.number, INT64), place.core, *values]
        used = log.load(INT64)
        length = 1 + sum(each.width for each in numbers)
        with place.code.when(used + length < Log.WORDS):
            at = log.element(used + 1, INT64)
            for each in (used.like(length), *numbers):
                at.store(each.to(INT64))
                at = at.element(each.width, INT64)
        log.store(used + length)

    def queue(self, place, node):
        masks = [each.mutexes for each in operands_of(node) if each.mutexes and self.has_locks]
        self.log(place, node, *map(place.lanes, masks))

    begin_launch = begin_register_call = queue

    def before_tile_operation(self, place, node):
        self.queue(place, node)
        for region in node.regions:
            values = region.buffer.address, region.offset, *region.extent, *region.strides
            self.log(place, region, *map(place.lanes, values))
        for tmp in node.scratch:
            self.log(
                place,
                node.regions[0],
                *map(place.lanes, (tmp.address, tmp.size)),
                place.core.like(tmp.dtype.size),
            )

    def on_access(self, place, node, done):
        values = [
            place.lanes(node.buffer.address),
            place.lanes(getattr(node, "tile_bytes", None) or node.buffer.size),
        ]
        if place.launch:
            self.log(place, node, *values, done, place.lanes(node.offset).broadcast(32))
        else:
            width = node.value.width if isinstance(node, n.Store) else node.width
            enabled = place.lanes(node.enabled) if getattr(node, "enabled", None) else done != 0
            self.log(place, node, *values, place.lanes(node.offset), enabled.broadcast(width))

    def on_sync(self, place, node):
        if not getattr(node, "is_automatic", False):
            self.log(place, node, *map(place.lanes, node.operands()))

    on_signal = on_sync


class Log(Tool):
    key, WORDS = Logger.key, 1 << 22

    def __init__(self):
        self.conflicts = set()

    def observer(self, program):
        return Logger(program)

    @contextmanager
    def watch(self, run):
        assert run.blocks == 1
        words = np.zeros(self.WORDS, np.int64)
        yield words.ctypes.data
        assert words[0] < self.WORDS
        self.conflicts |= Replay(run, words[1 : 1 + words[0]].tolist()).model.conflicts


class Replay:
    """Hands a log to the model. It works out what `auto_mutex` locks for itself."""

    def __init__(self, run, words):
        self.run, self.model, self.pending = run, Model(), None
        position = 0
        while position < len(words):
            length, number, core, *values = words[position : position + words[position]]
            position += length
            node = run.program.nodes[number]
            if isinstance(node, n.Access):
                self.touch(node, core, values)
                continue
            self.finish()
            if isinstance(node, n.TileOperation | n.Call):
                ids = {bit for mask in values for bit in range(64) if mask >> bit & 1}
                self.pending = node, core, ids, {}
            else:
                self.sync(node, core, *values)
        self.finish()

    def touch(self, node, core, values):
        operation, _, _, accesses = self.pending
        assert structure(self.run.program).contains(operation, node), "the replay knows no scalar accesses"
        space, size, effect = node.buffer.space, node.buffer.dtype.size, EFFECTS[node.effect]

        if not space.is_hardware:
            return
        address, *values = values
        if isinstance(node, n.Region) and len(values) == 2:
            space, effect, bits = spaces.UB, "write", rectangle(0, 1, values[0] * values[1], 0)
        elif isinstance(node, n.Region):
            offset, rows, columns, down, across = values
            if across != 1:
                rows, columns, down, across = columns, rows, across, down
            assert across == 1 or columns <= 1 or across == 0
            bits = rectangle(
                offset * size, rows, (columns if across else min(columns, 1)) * size, down * size
            )
        elif isinstance(operation, n.Launch):
            offsets = {offset for lane, offset in enumerate(values[2:]) if values[1] >> lane & 1}
            bits = sum(rectangle(offset * size, 1, size, 0) for offset in offsets)
        else:
            limit, first = values[0] * (size if effect == "write" else 1), values[1]
            bits = sum(rectangle((first + i) * size, 1, size, 0) for i, on in enumerate(values[2:]) if on)
            bits &= (1 << limit) - 1
        if space is spaces.GM:
            (memory,) = (each for each in self.run.memories if 0 <= address - each.address < each.size)
            address -= memory.address
        else:
            memory = space, node.buffer.core or core if space is spaces.UB else 0
        key = memory, effect, node.at.line
        accesses[key] = accesses.get(key, 0) | bits << address

    def finish(self):
        if self.pending:
            (operation, core, ids, accesses), self.pending = self.pending, None
            pipe, has_phase = operation.pipe.name, getattr(operation, "has_phase", False)
            for number in ids:
                self.model.lock(core, pipe, number)
            touched = [
                Touched(memory, bits, effect, line, has_phase and memory == (spaces.ACC, 0))
                for (memory, effect, line), bits in accesses.items()
            ]
            self.model.work(core, pipe, touched)
            for number in ids:
                self.model.unlock(core, pipe, number)

    def sync(self, node, core, number=None, peers=0):
        if isinstance(node, n.Flag):
            pipe = node.source if node.action == "set" else node.target
            getattr(self.model, node.action)(core, pipe.name, (core, node.source, node.target, number))
        elif isinstance(node, n.CoreSignal):
            for peer in (each for each in range(3) if peers >> each & 1):
                ends = (core, peer) if node.action == "set" else (peer, core)
                getattr(self.model, node.action)(core, node.pipe.name, (*ends, number))
        elif isinstance(node, n.Mutex):
            getattr(self.model, node.action)(core, node.pipe.name, number)
        else:
            self.model.barrier(core, node.pipe.name)


def judge(name, source):
    """Whether the mutant is broken. The checker names only lines that conflict, and some if any do."""
    simtemu.install()
    module = define(f"{source}\nVECTOR_CORES = CUBE_CORES = 1")
    case, report, log = module.case(ELEMENTS.get(name, 3000)), Report(), Log()
    try:
        with using(log), using(PipeChecker(report)):
            case.launch()
    except simtemu.KernelFault as fault:
        assert fault.kind == "deadlock"
        return "hangs"
    found = {
        frozenset((each.line, each.other.line)) for each in report.findings if each.kind != "sync-misuse"
    }
    assert found <= {frozenset(conflict[::2]) for conflict in log.conflicts}, str(report)
    assert bool(found) == bool(log.conflicts), log.conflicts
    return "is broken" if found else "is right"


def without_each_call(source):
    lines = source.splitlines()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Expr) and ast.unparse(node).startswith(SYNC_CALLS):
            blank = [" " * node.col_offset + "pass", *[""] * (node.end_lineno - node.lineno)]
            yield ast.unparse(node), "\n".join([*lines[: node.lineno - 1], *blank, *lines[node.end_lineno :]])


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name in ("histogram", "mixed") else pytest.mark.long)
        for name in WITH_PIPES
    ],
)
def test_the_checker_agrees_with_the_model_on_each_mutant(name, monkeypatch):
    source, slots, deleted, mutexes_of = SOURCES[name], {}, None, CoreState.mutexes_of

    def all_but_one(core, *slot):
        slots[slot] = None
        return 0 if slot == deleted else mutexes_of(core, *slot)

    monkeypatch.setattr(CoreState, "mutexes_of", all_but_one)
    assert judge(name, source) == "is right"
    verdicts = []
    for call, mutant in without_each_call(source):
        verdicts.append(judge(name, mutant))
        assert (verdicts[-1] == "hangs") == ("sync_src" in call or "set_cross_core" in call), call
    for deleted in list(slots):
        verdicts.append(judge(name, source))
    assert "is broken" in verdicts
