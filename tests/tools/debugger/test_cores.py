"""The debugging tools in blocks of three cores."""

import numpy as np
import pytest

import simtemu
import simtemu.language as pl
from simtemu.runtime.options import using
from simtemu.tools.debugger.post_mortem import PostMortem
from simtemu.tools.debugger.watcher import watch_name
from tests.support.profiling import label
from tests.support.stepping import in_pdb, lines_seen, stopped_at

pytestmark = pytest.mark.filterwarnings("ignore:breakpoint:simtemu.PortabilityWarning")
Space, Pipe = pl.MemorySpace, pl.PipeType
Square = pl.Tensor[[32, 32], pl.DT_FP16]


def tile(space, dtype, address=0):
    return pl.make_tile(pl.TileType(shape=[32, 32], dtype=dtype, target_memory=space), addr=address)


@pl.jit()
def mixed(
    a: Square, product: pl.Tensor[[32, 32], pl.DT_FP32], out: pl.Tensor[[2], pl.DT_FP32], mode: pl.DT_INT32
):
    with pl.section_cube():
        staged, acc = tile(Space.Mat, pl.DT_FP16), tile(Space.Acc, pl.DT_FP32)
        left, right = tile(Space.Left, pl.DT_FP16), tile(Space.Right, pl.DT_FP16)
        pl.load(staged, a, [0, 0])
        pl.move(left, staged)
        pl.move(right, staged)
        pl.matmul(acc, left, right)
        pl.store(product, acc, [0, 0])  # @product
        pl.system.set_cross_core(pipe=Pipe.FIX, event_id=0)
        pl.system.wait_cross_core(pipe=Pipe.MTE2, event_id=1)
        done = 1  # @done
    with pl.section_vector():
        own = pl.get_subblock_idx()
        if mode == 1 and own == 1:
            breakpoint()
        pl.system.wait_cross_core(pipe=Pipe.MTE2, event_id=0)
        out[own + mode // 2] = product[own, 20]  # @copy
        pl.system.set_cross_core(pipe=Pipe.MTE3, event_id=1)


A = (np.arange(1024).reshape(32, 32) % 7).astype(np.float16)
PRODUCT = A.astype(np.float32) @ A.astype(np.float32)


def launch(mode=0, product=None):
    product, out = np.zeros_like(PRODUCT) if product is None else product, np.zeros(2, np.float32)
    mixed[1](A, product, out, mode)
    assert (product == PRODUCT).all() and (out == PRODUCT[:2, 20]).all()


def test_steps_and_accesses_name_their_core():
    product = np.zeros_like(PRODUCT)
    with (
        simtemu.trace(thread=None) as trace,
        simtemu.watch(product, (1, 20)) as watch,
        watch_name("acc", (0, 0), "{}".format) as blocked,
    ):
        launch(product=product)
    steps = [step for step in trace.steps if label(step)]
    assert [(label(step), step.core) for step in steps] == [
        ("product", "cube"),
        ("copy", "vector0"),
        ("copy", "vector1"),
        ("done", "cube"),
    ]
    assert [(each.name, each.index, each.core) for each in steps[2].accesses] == [
        ("product", (1, 20), "vector1"),
        ("out", (1,), "vector1"),
    ]
    assert ", on core vector1\n" in str(trace)
    assert [(each.kind, each.core, each.new) for each in watch.accesses] == [
        ("store", "cube", PRODUCT[1, 20]),
        ("load", "vector1", PRODUCT[1, 20]),
    ]
    assert "Last written by outer code of core cube of block 0" in str(watch)
    assert "only ND and DN tiles can be watched" in str(blocked)


def test_every_core_s_lines_are_seen_and_blocked_tiles_are_matrices():
    with simtemu.debug(thread=None), lines_seen(__file__) as seen, simtemu.trace(thread=None) as trace:
        launch()
    own = [(line, names) for line, names in seen if "__core__" in names]
    assert {(line, names["__core__"]) for line, names in own} == {
        (step.line, step.core) for step in trace.steps
    }
    last = next(names for _, names in reversed(own) if "acc" in names)
    assert all((last[name] == A).all() for name in ("staged", "left", "right"))
    assert (last["acc"] == PRODUCT).all()


def test_a_breakpoint_stays_on_its_core():
    answers = in_pdb(lambda: launch(1), "next", "next", "next", "p __core__, int(own), float(out[1])")
    assert stopped_at(answers[3])[1].startswith("pl.system.set_cross_core(pipe=Pipe.MTE3")
    assert answers[4] == f"('vector1', 1, {float(PRODUCT[1, 20])})"


def test_a_post_mortem_has_the_variables_of_the_core_that_faulted():
    keeper = PostMortem()
    with using(keeper), pytest.raises(simtemu.KernelFault) as caught:
        launch(2)
    frames = keeper.frames(caught.value)
    assert (caught.value.core, frames.tb_lineno) == ("vector1", caught.value.line)
    assert frames.tb_frame.f_locals["own"] == 1
