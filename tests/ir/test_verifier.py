"""The verifier accepts the front end's IR, and names each rule that an edit of it breaks."""

import copy
from dataclasses import replace

import numpy as np
import pytest

from simtemu.ir import nodes as n
from simtemu.ir.enums import PipeType
from simtemu.ir.spaces import UB
from simtemu.ir.types import FP32, INT32, INT64
from simtemu.ir.verifier import MalformedIR, verify
from simtemu.passes import pipeline
from tests.support import run, tiled_kernel, typed_program

BODY = """
total = 0
for i in pl.range(tid):
    if tile[0, i] > 0.0:
        total += 1
out[tid] = total
"""


@pytest.fixture(scope="module")
def source():
    arguments = {"tile": np.zeros((1, 32), np.float32), "out": np.zeros(32, np.int64)}
    return typed_program(tiled_kernel(BODY, 32, **arguments)[1], **arguments)


class Edit:
    """A copy of the program, and the nodes in it that the edits below break."""

    def __init__(self, source):
        self.program = source.clone()
        (self.core,), (self.launch,), (self.loop,) = map(self.program.all_of, (n.Core, n.Launch, n.Loop))
        self.transfer = self.program.all_of(n.TileOperation)[0]
        self.branch = [node for node in self.program.all_of(n.If) if node.written][-1]
        self.store = [node for node in self.launch.body if isinstance(node, n.Store)][-1]
        self.sum = next(node for node in self.branch.body if isinstance(node, n.Apply))
        self.set = next(node for node in self.branch.body if isinstance(node, n.Set))
        (self.scope,) = [node for node in self.program.all_of(n.Scope) if self.loop in node.body]


def setting(node, **fields):
    vars(node).update(fields)


BROKEN = {
    "a use before its definition": (
        lambda e: e.branch.body.insert(0, n.Assigned("early", e.sum)),
        "does not dominate",
    ),
    "a value that escapes its arm": (lambda e: setting(e.store, value=e.sum), "does not dominate"),
    "a value from the other arm": (
        lambda e: e.branch.otherwise.insert(0, n.Assigned("other", e.sum)),
        "does not dominate",
    ),
    "a deleted value that is still used": (lambda e: e.branch.body.remove(e.sum), "does not dominate"),
    "a value that uses itself": (lambda e: setting(e.sum, inputs=(e.sum, e.sum)), "does not dominate"),
    "a node in two places": (lambda e: e.launch.body.append(e.store), "two places"),
    "a statement outside every core": (lambda e: e.program.body.append(n.Statement()), "are its cores"),
    "a core within a core": (lambda e: e.core.body.append(replace(e.core, body=[])), "are its cores"),
    "a region on its own": (lambda e: e.core.body.append(copy.copy(e.transfer.body[0])), "its regions"),
    "a statement among regions": (lambda e: e.transfer.body.insert(0, n.Statement()), "its regions"),
    "an undeclared variable": (
        lambda e: e.branch.body.insert(0, n.Get(INT64, n.Variable("stray", INT64))),
        "stray is not declared",
    ),
    "a set of another type": (lambda e: setting(e.set, value=n.Constant(FP32, 1.0)), "another type"),
    "a get of another width": (
        lambda e: e.branch.body.insert(0, n.Get(e.set.variable.dtype, e.set.variable, width=64)),
        "another type",
    ),
    "a statement after a set": (lambda e: e.branch.body.append(n.Statement()), "just before a jump"),
    "an integer condition": (lambda e: setting(e.branch, condition=n.Constant(INT32, 1)), "no BOOL"),
    "a break after its loop": (lambda e: e.launch.body.append(n.Leave(e.scope)), "outside the scope"),
    "a statement after a loop": (
        lambda e: e.launch.body.append(n.Scope("break", body=[n.Loop(), n.Statement()])),
        "not last",
    ),
    "a loop that no break can leave": (lambda e: setting(e.scope, exit="continue"), "not last"),
    "a statement before a counter": (lambda e: e.loop.body.insert(0, n.Statement()), "not first"),
    "a vectorised loop in lock-step": (lambda e: setting(e.loop.counter, is_vectorized=True), "lane by lane"),
    "a fence in outer code": (lambda e: e.core.body.append(n.Fence("block")), "outside SIMT"),
    "a sync call in a thread": (lambda e: e.launch.body.append(n.PipeBarrier(PipeType.V)), "inside SIMT"),
    "a launch in a thread": (lambda e: e.launch.body.append(replace(e.launch, body=[])), "inside SIMT"),
    "a missing region": (lambda e: e.transfer.body.pop(), "does not list"),
    "a 32-bit offset": (lambda e: setting(e.store, offset=n.Constant(INT32, 0)), "INT64"),
    "a space with no size": (lambda e: e.program.sizes.pop(UB), "has no UB"),
}


@pytest.mark.parametrize(("edit", "complaint"), BROKEN.values(), ids=BROKEN)
def test_broken_ir_is_refused(source, edit, complaint):
    copied = Edit(source)
    verify(copied.program)
    edit(copied)
    with pytest.raises(MalformedIR, match=complaint):
        verify(copied.program.revised())


def test_a_change_without_renumbering_is_refused(source):
    copied = Edit(source)
    copied.launch.body.append(n.Statement())
    with pytest.raises(MalformedIR, match="not numbered"):
        verify(copied.program)
    verify(copied.program.revised())


def test_the_suite_verifies_after_each_pass(monkeypatch):
    """The second pass mends what the first broke, so only a check between them can fail."""

    def breaks(program):
        program.body.append(n.Statement())
        return program.revised()

    def mends(program):
        program.body.pop()
        return program.revised()

    usual = pipeline.passes_for
    monkeypatch.setattr(pipeline, "passes_for", lambda options: [breaks, mends, *usual(options)])
    with pytest.raises(MalformedIR, match="are its cores"):
        run("out[tid] = 1", out=np.zeros(32, np.int32))
