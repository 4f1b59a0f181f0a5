"""The cube's pipes, and the three cores of a block."""

from dataclasses import dataclass

import numpy as np
import pytest

from tests.support import indented
from tests.support.pipes import PipeTwins

HELPERS = """
FP32, Mode = pl.DT_FP32, pl.CrossCoreSyncMode

def square(space, address=0, rows=32, layout=None, compact=None):
    form = pl.TileType(shape=[rows, 32], dtype=FP32, target_memory=space, layout=layout, compact=compact)
    return pl.make_tile(form, addr=address)
"""
TILES = """
mat, ub = square(pl.MemorySpace.Mat), square(pl.MemorySpace.Vec)
left, right, acc = square(pl.MemorySpace.Left), square(pl.MemorySpace.Right), square(pl.MemorySpace.Acc)
"""
OPERANDS = """
pl.load(mat, x, [0, 0])
flag(MTE2, MTE1)
pl.move(left, mat)
pl.move(right, mat)
flag(MTE1, M)
"""


@dataclass
class CubeTwins(PipeTwins):
    """`OPERANDS` stands for the transfers that fill `left` and `right`."""

    def __post_init__(self):
        body = indented(self.body, 0).replace("    OPERANDS", indented(OPERANDS))
        self.body, self.helpers = TILES + body, HELPERS

    def arguments(self):
        return {
            "x": np.arange(2048, dtype=np.float32).reshape(64, 32) + 1,
            "out": np.zeros((64, 32), np.float32),
        }


HAZARDS = {
    "a move before its load": CubeTwins(
        """
        with pl.section_cube():
            pl.load(mat, x, [0, 0])  # <-
            if fixed:
                flag(MTE2, MTE1)
            pl.move(left, mat)  # <-
        """,
        says="wait_pipe=pl.PipeType.MTE1",
    ),
    "a store before its product": CubeTwins(
        """
        with pl.section_cube():
            OPERANDS
            pl.matmul(acc, left, right)
            pl.matmul_acc(acc, acc, left, right, phase=pl.AccPhase.Final)  # <-
            if fixed:
                pl.store(out, acc, [0, 0], phase=pl.STPhase.Final)
            else:
                pl.store(out, acc, [0, 0])  # <-
        """
    ),
    "a phase passes on what its product waited for": CubeTwins(
        """
        with pl.section_cube():
            OPERANDS
            pl.load(square(pl.MemorySpace.Mat, 4096), out, [0, 0])  # <-
            if fixed:
                flag(MTE2, M)
            pl.matmul(acc, left, right, phase=pl.AccPhase.Final)
            pl.store(out, acc, [0, 0], phase=pl.STPhase.Final)  # <-
        """,
        "warning",
    ),
    "a move over an operand in use": CubeTwins(
        """
        with pl.section_cube():
            OPERANDS
            pl.matmul(acc, left, right)  # <-
            if fixed:
                flag(M, MTE1)
            pl.move(left, mat)  # <-
        """,
        "warning",
    ),
}


@pytest.mark.parametrize("name", HAZARDS)
def test_a_hazard_and_its_twin(name):
    HAZARDS[name].check("pipe-hazard")


RACES = {
    "the signal is on the wrong pipe": CubeTwins(
        """
        with pl.section_cube():
            OPERANDS
            pl.matmul(acc, left, right)
            flag(M, FIX)
            pl.move(ub, acc, acc_to_vec_mode=pl.AccToVecMode.SingleModeVec1)  # <-
            if fixed:
                pl.system.set_cross_core(pipe=FIX, event_id=0)
            else:
                pl.system.set_cross_core(pipe=M, event_id=0)
        with pl.section_vector():
            pl.system.wait_cross_core(pipe=MTE3, event_id=0)
            if pl.get_subblock_idx() == 1:
                pl.store(out, ub, [0, 0])  # <-
        """,
        says="set_cross_core(pipe=pl.PipeType.FIX, event_id=1)",
    ),
    "the wait is on the wrong pipe": CubeTwins(
        """
        nz = square(pl.MemorySpace.Vec, 8192, rows=16, layout=pl.NZ)
        half = square(pl.MemorySpace.Vec, rows=16)
        with pl.section_vector():
            pl.expands(half, 2.0)
            pl.move(nz, half)
            flag(V, MTE3)
            pl.insert(mat, nz, [16 * pl.get_subblock_idx(), 0])  # <-
            pl.system.set_cross_core(pipe=MTE3, event_id=3)
        with pl.section_cube():
            pl.system.wait_cross_core(pipe=MTE2, event_id=3)
            if fixed:
                flag(MTE2, MTE1)
            pl.move(left, mat)  # <-
        """,
        says="wait_cross_core(pipe=pl.PipeType.MTE1",
    ),
    "the cube runs ahead": CubeTwins(
        """
        with pl.section_cube():
            OPERANDS
            pl.matmul(acc, left, right)
            flag(M, FIX)
            for step in pl.range(3):
                if fixed and step > 0:
                    pl.system.wait_cross_core(pipe=FIX, event_id=1)
                pl.system.bar_fix()
                pl.move(ub, acc)  # <-
                pl.system.set_cross_core(pipe=FIX, event_id=0)
        with pl.section_vector():
            for step in pl.range(3):
                pl.system.wait_cross_core(pipe=V, event_id=0)
                if pl.get_subblock_idx() == 0:
                    pl.add(square(pl.MemorySpace.Vec, 8192), ub, 1.0)  # <-
                pl.system.set_cross_core(pipe=V, event_id=1)
        """
    ),
    "between the two vector cores": CubeTwins(
        """
        nz = square(pl.MemorySpace.Vec, 8192, layout=pl.NZ)
        with pl.section_cube():
            pass
        with pl.section_vector():
            pl.expands(ub, 1.0 + pl.get_subblock_idx())
            pl.move(nz, ub)
            flag(V, MTE3)
            for turn in pl.range(2):
                if turn == pl.get_subblock_idx():
                    pl.insert(mat, nz, [0, 0])  # <-
                if fixed:
                    pl.system.set_cross_core(pipe=MTE3, event_id=0, sync_mode=Mode.INTER_BLOCK)
                    pl.system.wait_cross_core(pipe=MTE3, event_id=0, sync_mode=Mode.INTER_BLOCK)
        """,
        says="INTER_SUBBLOCK",
        blocks=2,
    ),
    "two blocks store their part of one sum": CubeTwins(
        """
        with pl.section_cube():
            OPERANDS
            pl.matmul(acc, left, right)
            flag(M, FIX)
            if fixed or pl.get_block_idx() == 0:
                pl.store(out, acc, [0, 0], atomic=pl.AtomicType.AtomicAdd)  # <-
            else:
                pl.store(out, acc, [0, 0])  # <-
        """,
        blocks=2,
    ),
    "through GM": CubeTwins(
        """
        with pl.section_cube():
            OPERANDS
            pl.matmul(acc, left, right)
            flag(M, FIX)
            pl.store(out, acc, [0, 0])  # <-
            pl.system.set_cross_core(pipe=FIX, event_id=0)
        with pl.section_vector():
            pl.system.wait_cross_core(pipe=V, event_id=0)
            if fixed:
                pl.system.sync_all(core_type=AIV)
            pl.load(ub, out, [0, 0])  # <-
        """
    ),
}


@pytest.mark.parametrize("name", RACES)
def test_a_race_between_cores_and_its_twin(name):
    RACES[name].check("race")


def test_a_load_into_mat_that_passes_an_axis_is_a_warning():
    body = """
    with pl.section_cube():
        pl.load(mat, x, [0, 0 if fixed else 8])  # <-
    """
    CubeTwins(body, "warning", says="up to 40 on axis 1, of length 32").check("axis-overrun")


def test_a_tail_needs_compact_tiles():
    body = """
    with pl.section_cube():
        OPERANDS
        tight = square(pl.MemorySpace.Left, 4096, compact=1)
        result = square(pl.MemorySpace.Acc, compact=1)
        pl.set_validshape(left, [10, 32])
        pl.set_validshape(tight, [10, 32])
        if fixed:
            pl.move(tight, mat)
            flag(MTE1, M)
            pl.matmul(result, tight, right)
        else:
            pl.system.bar_mte1()
            pl.move(left, mat)  # <-
            flag(MTE1, M)
            pl.matmul(result, left, right)  # <-
    """
    CubeTwins(body, "warning", says="compact=1").check("pitch-mismatch")


def test_a_tail_may_instead_be_cut_only_for_its_store():
    body = """
    with pl.section_cube():
        OPERANDS
        pl.matmul(acc, left, right)
        flag(M, FIX)
        pl.set_validshape(acc, [10, 24])
        pl.store(out, acc, [0, 0])
    """
    CubeTwins(body).check_clean()


def test_the_stages_of_a_pipeline_need_no_flags():
    twins = CubeTwins(
        """
        for step in pl.range(3):
            with pl.section_cube():
                multiply(x, mat, left, right, acc, ub)
            with pl.section_vector():
                put(out, ub)
        """,
        options="pipeline=pl.pipeline.PipelineConfig(preload=2)",
    )
    twins.helpers += f"""
@pl.pipeline.stage
def multiply(x, mat, left, right, acc, ub):
{indented(OPERANDS)}
    pl.matmul(acc, left, right)
    flag(M, FIX)
    pl.move(ub, acc, acc_to_vec_mode=pl.AccToVecMode.SingleModeVec0)
    flag(FIX, MTE2)

@pl.pipeline.stage
def put(out, ub):
    if pl.get_subblock_idx() == 0:
        pl.store(out, ub, [0, 0])
"""
    twins.check_clean()
