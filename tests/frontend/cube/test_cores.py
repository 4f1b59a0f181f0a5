"""A block's three cores: the two programs, cross-core flags, barriers, deadlocks and `pl.pipeline`."""

import linecache
import re

import numpy as np
import pytest

import simtemu
from simtemu import errors
from tests.support import indented
from tests.support.cube import assert_faults, assert_refused, blank, exact, launcher, on_cube, run, whole

SCHEDULES = [
    {"workers": 1},
    {"workers": 2},
    {"workers": 1, "schedule_seed": 1},
    {"workers": 2, "schedule_seed": 2},
]

NOTE = """
def note(out, kind):
    out[kind, pl.get_block_idx(), 0] = pl.get_block_num()
    out[kind, pl.get_block_idx(), 1] = pl.get_subblock_idx()
    out[kind, pl.get_block_idx(), 2] = pl.get_subblock_num()

def idle_vector_cores():
    with pl.section_vector():
        pass
"""


def under_every_schedule(body, blocks, expected, helpers="", jit="", start=0, **arguments):
    out = np.empty_like(expected)
    launch = launcher(body, helpers, jit, out=out, **arguments)
    for schedule in SCHEDULES:
        out[...] = start
        with simtemu.options(**schedule):
            launch(blocks)
        np.testing.assert_array_equal(out, expected, str(schedule))


def test_each_core_knows_its_place():
    expected = np.zeros((2, 64, 3), np.int64)
    expected[0, :32] = 32, 0, 1
    under_every_schedule(on_cube("note(out, 0)"), 32, expected, NOTE)
    expected[1, 0::2], expected[1, 1::2] = (32, 0, 2), (32, 1, 2)
    body = "with pl.section_vector():\n    note(out, 1)\nwith pl.section_cube():\n    note(out, 0)"
    under_every_schedule(body, 32, expected, NOTE)


@pytest.mark.parametrize("vector", ["pass", "idle_vector_cores()"])
def test_there_are_32_cube_cores(vector):
    with pytest.raises(errors.RuntimeFailure, match="32"):
        run(f"{vector}\n{on_cube('pass')}", 33, NOTE, n=0)


def test_code_outside_sections_runs_on_every_core_with_private_state():
    body = """
        state, count = pl.struct("State", total=1), 10
        group = pl.make_tile_group(type=pl.TileType([8, 8], FP32), addrs=0, mutex_ids=[0, 1, 2])
        pl.set_validshape(group[1], [2, 2])
        for step in pl.range(3):
            if step != 1:
                with pl.section_cube():
                    state.total += 100
                    count += 1
                    pl.set_validshape(group.next(), [7, 7])
            with pl.section_vector():
                state.total += 1 + pl.get_subblock_idx()
        row = pl.get_subblock_num() - 1 + pl.get_subblock_idx()
        out[row, 0] = state.total
        out[row, 1] = count
        out[row, 2] = group.current().valid_shape[0]
        out[row, 3] = group[1].valid_shape[0]
        """
    under_every_schedule(body, 1, np.array([[201, 12, 7, 7], [4, 10, 8, 2], [7, 10, 8, 2]]))


def test_a_section_that_is_never_parsed_does_not_count():
    body = """
        if False:
            with pl.section_cube():
                pass
        with pl.section_vector():
            out[pl.get_block_idx()] = pl.get_subblock_num()
        """
    under_every_schedule(body, 64, np.ones(64, np.int64))


def test_names_belong_to_one_program():
    body = """
        with pl.section_cube():
            own = 5
        with pl.section_vector():
            own = 2.5
        with pl.section_cube():
            out[0] = own << 1
        with pl.section_vector():
            out[1] = own * 2
        """
    under_every_schedule(body, 1, np.array([10, 5]))
    assert_refused(errors.NameNotFound, f"{on_cube('own = 5')}\nwith pl.section_vector():\n    x = own", n=0)


def test_a_loop_carries_nothing_that_only_the_other_program_assigns():
    body = """
        rows = 8
        for step in pl.range(2):
            with pl.section_cube():
                rows, WIDTH = step, step
            with pl.section_vector():
                constant = tile(Vec, rows, 16)
        with pl.section_vector():
            constant = tile(Vec, rows, WIDTH)
        """
    launcher(body, "WIDTH = 16", n=0).check()


@pytest.mark.filterwarnings("ignore::simtemu.PortabilityWarning")
def test_a_tuple_of_tiles_outlives_the_loop_that_bound_it():
    a = whole(16, 16)
    body = """
        for step in pl.range(2):
            sums = (tile(Acc, 16, 16, FP32), tile(Acc, 16, 16, FP32, 1024))
            left = left_of(a)
            pl.matmul(sums[step], left, right_of(a))
        pl.matmul(sums[0], left, right_of(a))
        pl.store(out, sums[1], [0, 0])
        """
    under_every_schedule(on_cube(body), 1, exact(a, a), a=a)


def test_flags_within_a_block():
    """The cube waits for both vector cores, and both wait for it. The sections are in the wrong order."""
    body = """
        block, s = pl.get_block_idx() // pl.get_subblock_num(), pl.get_subblock_idx()
        with pl.section_vector():
            for step in pl.range(5):
                wait(step % 2)
                out[block, 1 + s] = out[block, 0] * (2 + s)
                signal(15)
        with pl.section_cube():
            for step in pl.range(5):
                out[block, 0] = out[block, 1] + out[block, 2] + 1
                signal(step % 2)
                wait(15)
        """
    under_every_schedule(body, 3, np.array([[781, 1562, 2343]] * 3))


def test_counters_may_pass_15_and_stay_positive():
    body = """
        with pl.section_cube():
            for step in pl.range(300):
                signal(3)
            wait(4)
            out[2] = out[0] + out[1]
        with pl.section_vector():
            for step in pl.range(290):
                wait(3)
                out[pl.get_subblock_idx()] += 1
            signal(4)
            signal(4)
        """
    under_every_schedule(body, 1, np.array([290, 290, 580]))


def test_unicast_flags_reach_one_vector_core():
    body = """
        unicast = pl.CrossCoreSyncMode.UNICAST_BLOCK
        with pl.section_cube():
            for turn in pl.range(4):
                target = 16 * (1 - turn % 2)
                signal(target + 2, unicast)
                wait(target + 3, unicast)
        with pl.section_vector():
            for turn in pl.range(2):
                wait(2)
                out[0] = out[0] * 10 + 1 + pl.get_subblock_idx()
                signal(3, unicast)
        """
    under_every_schedule(body, 1, np.array([2121]))


def test_flags_between_the_two_vector_cores():
    body = """
        mode, s = pl.CrossCoreSyncMode.INTER_SUBBLOCK, pl.get_subblock_idx()
        with pl.section_cube():
            pass
        with pl.section_vector():
            for step in pl.range(4):
                out[step + 1, s] = out[step, 1 - s] * 2 + s
                signal(7, mode)
                wait(7, mode)
        """
    under_every_schedule(body, 1, np.array([[0, 0], [0, 1], [2, 1], [2, 5], [10, 5]]))


ROTATE = """
def rotate(out, kind, step, cores):
    own = pl.get_block_idx()
    out[step + 1, kind, own] = out[step, kind, (own + 1) % cores] + own
"""


def rotated(*cores):
    expected = np.zeros((4, 2, 10), np.int64)
    for step in range(3):
        for kind, count in enumerate(cores):
            expected[step + 1, kind, :count] = np.roll(expected[step, kind, :count], -1) + np.arange(count)
    return expected


@pytest.mark.parametrize(
    ("cube", "vector"),
    [
        ("signal(1, mode); wait(1, mode)", "signal(1, mode); wait(1, mode)"),
        ("pl.system.sync_all(core_type=cores.AIC_ONLY)", "pl.system.sync_all(core_type=cores.AIV_ONLY)"),
        ("pl.system.sync_all(core_type=cores.AIC_ONLY)", None),
        (None, "signal(step, mode); wait(step, mode)"),
    ],
)
def test_barriers_over_one_kind_of_core(cube, vector):
    lines, counts = [], [5 if cube else 0, (10 if cube else 5) if vector else 0]
    for kind, (name, barrier) in enumerate({"cube": cube, "vector": vector}.items()):
        if barrier:
            lines += [f"with pl.section_{name}():", "    for step in pl.range(3):"]
            lines += [f"        rotate(out, {kind}, step, {counts[kind]})", f"        {barrier}"]
    helpers = f"{ROTATE}\nmode, cores = pl.CrossCoreSyncMode.INTER_BLOCK, pl.SyncCoreType"
    under_every_schedule("\n".join(lines), 5, rotated(*counts), helpers)


def test_a_barrier_over_all_cores():
    body = """
        own = pl.get_block_idx()
        with pl.section_cube():
            out[0, own] = own + 1
            pl.system.sync_all(core_type=pl.SyncCoreType.MIX)
        with pl.section_vector():
            pl.system.sync_all()
            out[1, own] = out[0, (7 - own) // 2] * 10
        pl.system.sync_all()
        with pl.section_cube():
            out[2, own] = out[1, 7 - own] + 1
        """
    expected = [[1, 2, 3, 4, 0, 0, 0, 0], [40, 40, 30, 30, 20, 20, 10, 10], [11, 11, 21, 21, 0, 0, 0, 0]]
    under_every_schedule(body, 4, np.array(expected))


def test_a_deadlock_gives_the_line_of_each_core():
    fault = assert_faults(
        "deadlock",
        """
        with pl.section_cube():
            pl.system.wait_cross_core(pipe=pl.PipeType.MTE1, event_id=1)  # <-
        with pl.section_vector():
            if pl.get_subblock_idx() == 0:
                signal(1)
                pl.system.wait_cross_core(pipe=pl.PipeType.V, event_id=2)  # <-
            else:
                pl.system.wait_cross_core(pipe=pl.PipeType.V, event_id=3)  # <-
        """,
        n=0,
    )
    waits = {at for at, line in enumerate(linecache.getlines(fault.filename), 1) if "# <-" in line}
    assert waits <= {int(number) for number in re.findall(r"\d+", fault.message)}, str(fault)
    assert all(core in fault.message for core in ("cube", "vector0", "vector1")), str(fault)


@pytest.mark.parametrize(
    ("cube", "vector"),
    [
        ("pl.system.wait_cross_core(pipe=pl.PipeType.M, event_id=n)  # <-", "pass"),
        ("pass", "pl.system.sync_all()  # <-"),
        ("signal(0)", "wait(0); pl.system.wait_cross_core(pipe=pl.PipeType.V, event_id=0)  # <-"),
    ],
)
def test_waiting_for_a_core_that_has_ended(cube, vector):
    assert_faults("deadlock", f"{on_cube(cube)}\nwith pl.section_vector():\n    {vector}", blocks=2, n=0)


@pytest.mark.parametrize("cube", ["pass", on_cube("pass")])
def test_a_flag_of_all_blocks_that_one_core_never_sets(cube):
    body = f"""
{indented(cube, 2)}
        mode, is_odd_one = pl.CrossCoreSyncMode.INTER_BLOCK, pl.get_block_idx() == 1
        with pl.section_vector():
            for step in pl.range(3):
                if step < 2 or not is_odd_one:
                    signal(5, mode)
                if step < 2 or not is_odd_one or also_waits:
                    pl.system.wait_cross_core(pipe=pl.PipeType.V, event_id=5, sync_mode=mode)  # <-
        """
    for also_waits in (0, 1):
        assert_faults("deadlock", body, blocks=4, also_waits=also_waits)


def test_a_run_time_flag_out_of_range_faults():
    body = "with pl.section_vector():\n    pass\n" + on_cube(
        "pl.system.set_cross_core(pipe=pl.PipeType.M, event_id=n)"
    )
    assert_faults("invalid-operand", body, n=40)


def test_a_fault_names_its_core():
    body = (
        f"{on_cube('wait(0)')}\nwith pl.section_vector():\n    x[pl.get_block_idx()] = 1  # <-\n    signal(0)"
    )
    fault = assert_faults("out-of-bounds", body, blocks=2, x=np.zeros(3, np.int32))
    assert (fault.block, fault.core) == (1, "vector1")


def test_both_vector_cores_may_do_the_same_work_in_place():
    a = whole(32, 32)
    body = """
        with pl.section_cube():
            pl.store(out, product_of(a, a), [0, 0])
            signal(0)
        with pl.section_vector():
            wait(0)
            rows = tile(Vec, 16, 32, FP32)
            for step in pl.range(4):
                pl.load(rows, out, [step % 2 * 16, 0])
                pl.add(rows, rows, 1.0)
                pl.store(out, rows, [step % 2 * 16, 0])
        """
    under_every_schedule(body, 1, exact(a, a) + 2, a=a)


def test_simt_launches_with_barriers_on_both_vector_cores():
    a = whole(32, 32)
    helpers = """
        @pl.vector_function(mode="simt", max_threads=512)
        def reverse(sums, out, corner):
            row, column = pl.simt.thread_idx().y, pl.simt.thread_idx().x
            value = sums[15 - row, column]
            pl.simt.syncthreads()
            sums[row, column] = value
            pl.simt.syncthreads()
            out[corner + row, column] = sums[row, 31 - column]
        """
    body = """
        sums = tile(Vec, 16, 32, FP32)
        with pl.section_cube():
            pl.move(sums, product_of(a, a), acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)
            signal(0)
        with pl.section_vector():
            wait(0)
            reverse[32, 16](sums, out, 16 - pl.get_subblock_idx() * 16)
        """
    under_every_schedule(body, 1, exact(a, a)[::-1, ::-1].copy(), helpers, a=a)


def test_every_core_prints(capfd):
    line = 'pl.printf("%d of %d\\n", pl.get_block_idx(), pl.get_subblock_num())'
    run(f"{line}\nidle_vector_cores()\n{on_cube('pass')}", 1, NOTE, n=0)
    assert sorted(capfd.readouterr().out.splitlines()) == ["0 of 1", "0 of 2", "1 of 2"]


def test_structs_pass_through_ssbuf():
    body = """
        message = pl.struct("Message", flag=False, count=0, scale=0.0, items=[0, 0, 0])
        with pl.section_vector():
            s = pl.get_subblock_idx()
            message.flag = s == 1
            message.count = (1 << 40) + pl.get_block_idx()
            message.scale = 1.5
            message.items[2] = 7 + s
            pl.ssbuf_store(message, 64 * s)
            signal(0)
        with pl.section_cube():
            wait(0)
            for s in pl.range(2):
                pl.ssbuf_load(message, 64 * s)
                out[pl.get_block_idx(), s, 0] = message.flag
                out[pl.get_block_idx(), s, 1] = message.count
                out[pl.get_block_idx(), s, 2] = message.scale * 2 + message.items[2]
            # The bytes are C's: `count` is at 8, and `items` at 24.
            word = pl.struct("Word", value=0)
            pl.ssbuf_load(word, 64 + 40)
            out[pl.get_block_idx(), 0, 0] = word.value
        """
    expected = [[[8, 2**40 + 2 * block, 10], [1, 2**40 + 2 * block + 1, 11]] for block in range(3)]
    under_every_schedule(body, 3, np.array(expected))


def test_ssbuf_has_3_kib():
    assert_faults("out-of-bounds", on_cube('pl.ssbuf_store(pl.struct("Word", value=0), n)'), n=3068)


STAGES = """
def group(space, rows, columns, dtype, at, ids, fwd_ids=None, bwd_ids=None):
    kind = pl.TileType(shape=[rows, columns], dtype=dtype, target_memory=space)
    return pl.make_tile_group(type=kind, addrs=at, mutex_ids=ids, fwd_ids=fwd_ids, bwd_ids=bwd_ids)

@pl.pipeline.stage
def multiply(step, a, b, sums):
    staged, left, acc = tile(Mat, 32, 32), tile(Left, 32, 32), tile(Acc, 32, 32, FP32)
    pl.load(staged, a, [step, 0, 0])
    pl.move(left, staged)
    pl.matmul(acc, left, right_of(b))
    pl.move(sums.next(), acc, acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)

@pl.pipeline.stage
def rectify(sums, ring):
    half, own = tile(Vec, 16, 32, at=0x4000), sums.next()
    pl.relu(own, own)
    pl.cast(half, own)
    pl.store(ring, half, [pl.get_subblock_idx() * 16, 0])

@pl.pipeline.stage
def project(ring, b, results):
    pl.move(results.next(), product_of(ring, b), acc_to_vec_mode=pl.AccToVecMode.DualModeSplitM)

@pl.pipeline.stage
def write(step, results, out):
    pl.store(out, results.next(), [step, pl.get_subblock_idx() * 16, 0])
"""


@pytest.mark.parametrize(
    "config", ["preload=2, sync_only=False", pytest.param("preload=[1, 0]", marks=pytest.mark.long)]
)
def test_a_pipeline_gives_the_results_of_its_loop(config):
    a, b = whole(5, 32, 32), whole(32, 32)
    body = """
        sums = group(Vec, 16, 32, FP32, 0, [0, 1], [0, 1], [2, 3])
        results = group(Vec, 16, 32, FP32, 0x2000, [2], [4], [5])
        ring = pl.make_tensor(workspace, [32, 32], depth=2, fwd_ids=[6, 7], bwd_ids=[8, 9])
        for step in pl.range(5):
            with pl.section_cube():
                multiply(step, a, b, sums)
            with pl.section_vector():
                rectify(sums, ring)
            with pl.section_cube():
                project(ring, b, results)
            with pl.section_vector():
                write(step, results, out)
        """
    jit = f"pipeline=pl.pipeline.PipelineConfig({config})"
    expected = exact(np.maximum(exact(a, b), 0), b)
    under_every_schedule(
        body, 1, expected, STAGES, jit, a=a, b=b, workspace=blank(2, 32, 32, dtype=np.float16)
    )
