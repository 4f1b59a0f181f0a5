"""Whole kernels: outer code, register functions and tiles, against counts worked out from the source."""

import dataclasses
import json

import ml_dtypes
import numpy as np
import pytest

import simtemu
from tests.support import long, outer, run
from tests.support.profiling import counted, kernel_of, label, labelled, profile_of

LOSSES = ("inexact", "overflows", "underflows", "nans")
BLOCKS = 3


MIXED = """
@pl.vector_function
def doubled(tile):
    for row in pl.range(2):
        everything = vf.create_mask(dtype=pl.DT_INT32)  # @register

@pl.vector_function(mode="simt", max_threads=40)
def threads(tile):
    value = tile[0, 0]  # @thread
"""


def test_lines_cover_all_three_kinds_of_code(tmp_path):
    body = """
        t = tile_at(0, 4, 8)
        for turn in pl.range(pl.get_block_idx()):  # @loop
            pl.load(t, x, [0, 0])  # @load
        pl.set_validshape(t, [3, x[0, 5]])  # @scalar
        doubled(t)
        threads[40](t)
        pl.move(tile_at(512, 4, 8), t)
        pl.store(out, t, [0, 0])  # @store
        pl.store(out, t, [0, 0], atomic=pl.AtomicType.AtomicAdd)  # @atomic
        pl.init_output(out, offset=30, size=2)  # @fill
    """
    arguments = {"x": outer.counting(4, 8), "out": outer.counting(4, 8), "helpers": f"vf = pl.Vf\n{MIXED}"}
    kernel = kernel_of(outer.run, body, BLOCKS, **arguments)
    assert (kernel.name, kernel.blocks) == ("kernel", BLOCKS)
    assert [line.line for line in kernel.lines] == sorted({line.line for line in kernel.lines})
    moved = {"load": (0 + 1 + 2) * 128, "store": BLOCKS * 60, "atomic": BLOCKS * 60, "fill": BLOCKS * 8}
    assert counted(kernel, "transfer_bytes") == moved
    assert counted(kernel, "gm_bytes") == {"scalar": BLOCKS * 4}
    runs = {name: (line.warp_executions, line.thread_executions) for name, line in labelled(kernel).items()}
    assert [runs[name] for name in ("loop", "register", "thread")] == [(6, 6), (6, 6), (6, 120)]
    lines = [dataclasses.asdict(line) for line in kernel.lines]
    assert kernel.totals == {name: sum(line[name] for line in lines) for name in list(lines[0])[2:]}

    profile = profile_of(outer.run, body, BLOCKS, **arguments)
    assert [(launch.name, list(labelled(launch))) for launch in profile.launches] == [("threads", ["thread"])]
    assert "Statements of outer code per block: least" in str(profile)
    profile.save(tmp_path / "out.json")
    (saved,) = json.loads((tmp_path / "out.json").read_bytes())["kernels"]
    assert (saved["name"], saved["blocks"], saved["totals"]) == ("kernel", BLOCKS, kernel.totals)


# Each value with what it loses as E4M3, whose largest is 448 and whose smallest is 2**-9.
TO_E4M3 = {1.0: "", 0.0: "", 1.1: "inexact", 464.0: "inexact", -465.0: "inexact overflows"}
TO_E4M3 |= {np.inf: "inexact overflows", 2.0**-10: "inexact underflows", 2.0**-9: "", np.nan: "nans"}
TO_HF8 = {32768.0: "", 40000.0: "inexact", 41000.0: "inexact overflows", 1e-9: "inexact underflows"}
TO_HF8 |= {np.nan: "nans", 1.0: ""}
TO_E2M1 = {6.0: "", 6.5: "inexact", 7.0: "inexact overflows", 0.25: "inexact underflows", np.nan: "nans"}
TO_INT16 = {3.0: "", 2.5: "inexact", 32767.5: "inexact overflows", 0.4: "inexact underflows", np.nan: "nans"}
TO_INT4 = {7.0: "", -8.0: "", 7.25: "inexact", 7.5: "inexact overflows", -9.0: "inexact overflows"}
TO_UINT8 = {0: "", 255: "", 256: "inexact overflows", 511: "inexact overflows", -1: "inexact overflows"}
STORAGE = {"FP32": np.float32, "FP16": np.float16, "BF16": ml_dtypes.bfloat16, "INT32": np.int32}


def filled(table, source, count):
    """`count` values, which repeat the table's, and the losses of each."""
    values = np.resize(np.array(list(table)).astype(STORAGE[source]), (1, count))
    return values, np.resize(list(table.values()), count)


def assert_losses(kernel, lost):
    line = labelled(kernel)["cast"]
    expected = {loss: BLOCKS * sum(loss in each.split() for each in lost) for loss in LOSSES}
    assert {loss: getattr(line, loss) for loss in LOSSES} == expected
    assert kernel.totals["nonfinite"] == 0


@pytest.mark.parametrize(
    ("source", "target", "table", "ctrl"),
    [
        ("FP32", "FP8E4M3FN", TO_E4M3, "pass"),
        ("FP32", "FP8E4M3FN", TO_E4M3, "pl.set_ctrl_spr(60, 60, 0)"),
        long("FP32", "HF8", TO_HF8, "pass"),
        long("BF16", "FP4E2M1", TO_E2M1, "pass"),
        long("FP16", "INT4", TO_INT4, "pass"),
        ("INT32", "UINT8", TO_UINT8, "pass"),
        ("INT32", "UINT8", dict.fromkeys(TO_UINT8, ""), "pl.set_ctrl_spr(59, 59, 1)"),
    ],
)
def test_the_active_lanes_of_a_register_count(source, target, table, ctrl):
    helpers = f"""
        @pl.vector_function
        def narrow(tile):
            mask = pl.Vf.update_mask(50, dtype=pl.DT_{source})
            codes = pl.Vf.astype(pl.Vf.load_align(tile, 0), mask, dtype=pl.DT_{target})  # @cast
    """
    x, lost = filled(table, source, 128)
    body = f"{ctrl}\nt = tile_at(0, 1, 128, pl.DT_{source})\npl.load(t, x, [0, 0])\nnarrow(t)"
    kernel = kernel_of(outer.run, body, BLOCKS, helpers=helpers, x=x)
    assert_losses(kernel, lost[:50])
    assert all(
        f"of {BLOCKS * 50} casts from {source} to {target}" in each.message for each in kernel.findings
    )


def test_widening_reads_only_the_lanes_of_its_layout():
    helpers = """
        @pl.vector_function
        def widen(tile):
            x, mask = pl.Vf.load_align(tile, 0), pl.Vf.create_mask(dtype=pl.DT_FP16)
            even = pl.Vf.astype(x, mask, dtype=pl.DT_FP32)
            odd = pl.Vf.astype(x, mask, dtype=pl.DT_FP32, layout=pl.CastLayout.ONE)  # @cast
    """
    x, _ = filled({1.0: "", np.nan: "nans"}, "FP16", 128)
    body = "t = tile_at(0, 1, 128, pl.DT_FP16)\npl.load(t, x, [0, 0])\nwiden(t)"
    assert counted(kernel_of(outer.run, body, helpers=helpers, x=x), "nans") == {"cast": 64}


@pytest.mark.parametrize(
    ("source", "target", "table"),
    [
        ("FP32", "FP8E4M3FN", TO_E4M3),
        long("FP32", "INT16", TO_INT16),
        long("INT32", "UINT8", TO_UINT8),
        ("BF16", "FP4E2M1", TO_E2M1),
    ],
)
def test_the_valid_elements_of_a_tile_count_even_in_place(source, target, table):
    body = f"""
        t, out = tile_at(0, 2, 64, pl.DT_{source}), tile_at(0, 2, 64, pl.DT_{target})
        pl.load(t, x, [0, 0])
        pl.set_validshape(out, [2, 46])
        pl.cast(out, t, mode=pl.RoundMode.CAST_RINT)  # @cast
    """
    x, lost = filled(table, source, 128)
    assert_losses(kernel_of(outer.run, body, BLOCKS, x=x.reshape(2, 64)), [*lost[:46], *lost[64:110]])


def test_quant_loses_what_its_scaled_values_do():
    body = """
        t, scale = tile_at(0, 1, 64, pl.DT_FP32), tile_at(256, 1, 8, pl.DT_FP32)
        pl.load(t, x, [0, 0])
        pl.expands(scale, 4.0)
        pl.quant(tile_at(512, 1, 64, pl.DT_INT8), t, scale)  # @cast
    """
    table = {0.25: "", -32.0: "", 0.3: "inexact", 32.0: "inexact overflows", 0.1: "inexact underflows"}
    x, lost = filled(table | {np.nan: "nans"}, "FP32", 64)
    kernel = kernel_of(outer.run, body, BLOCKS, x=x)
    assert_losses(kernel, lost)
    assert [finding.kind for finding in kernel.findings] == ["overflow", "nan"]


SPECIALS = np.resize(np.array([1, 0, 3e38, np.inf, np.nan, -1, 2, 1e5], np.float32), 64)
"""Eight of each."""


def test_threads_that_make_inf_or_nan_from_finite_operands():
    body = """
        value = x[tid]
        inverse = 1.0 / value  # @divide
        passed_on = inverse * 2.0 - value  # @passes
        if tid < 32:
            square = value * value  # @masked
        chain = (value * 1e34 + 1.0 / value) * 0.0  # @chain
        hidden = 1.0 / (value * 1e34)  # @hidden
        root = pl.simt.sqrt(value)  # @root
        halves[tid] = value  # @store
        cast = pl.simt.cast(value, pl.DT_FP16)  # @cast
        total = pl.simt.warp_reduce_add(3e38 if tid < 32 else value)  # @reduce
        pl.simt.atomic_add(sums, [0], 1e37)  # @atomic
    """
    arrays = {"x": SPECIALS, "halves": np.zeros(64, np.float16), "sums": np.zeros(1, np.float32)}
    kernel = profile_of(run, body, 1, 64, **arrays).kernels[0]
    expected = {
        "divide": 8,
        "masked": 4,
        "chain": 16 + 8,
        "hidden": 16 + 8,
        "root": 8,
        "store": 16,
        "reduce": 32,
        "atomic": 1,
    }
    assert counted(kernel, "nonfinite") == expected
    made = [finding for finding in kernel.findings if finding.kind == "nonfinite"]
    assert list(dict.fromkeys(map(label, made))) == list(expected)
    assert sum(finding.cost for finding in made) == sum(expected.values())
    assert made[0].message.endswith("8 times, first in thread 1 of block 0")
    assert kernel.findings[0] is made[0]


def test_the_earliest_damage_is_the_first_finding_whatever_its_kind():
    body = """
        t, h = tile_at(0, 1, 64, pl.DT_FP32), tile_at(256, 1, 64, pl.DT_FP16)
        pl.load(t, x, [0, 0])
        pl.cast(h, t, mode=pl.RoundMode.CAST_RINT)
        pl.mul(t, t, t)
    """
    profile = profile_of(outer.run, body, 1, x=np.full((1, 64), 1e30, np.float32))
    assert [finding.kind for finding in profile.findings] == ["overflow", "nonfinite"]
    assert "`with simtemu.trace(block=0, thread=None) as steps:` or `simtemu run --trace 0`" in str(profile)


def test_outer_code_registers_and_tiles_that_make_inf_or_nan():
    helpers = """
        vf = pl.Vf

        @pl.vector_function
        def registers(tile):
            x, mask = vf.load_align(tile, 0), vf.update_mask(16, dtype=pl.DT_FP32)
            square = vf.mul(x, x, mask)  # @square
            again = vf.add(square, square, mask)
            scaled = vf.muls(x, float("inf"), mask)
            power = vf.exp_sub(x, vf.neg(x, mask), mask)  # @power
            large = vf.maxs(x, 3e38, mask)
            pairs = vf.pair_reduce_sum(large, mask)  # @pairs
    """
    body = """
        t, u = tile_at(0, 1, 64, pl.DT_FP32), tile_at(256, 1, 64, pl.DT_FP32)
        h = tile_at(512, 1, 64, pl.DT_FP16)
        pl.load(t, x, [0, 0])
        inverse = 1.0 / x[0, pl.get_block_idx()]  # @scalar
        registers(t)
        pl.muls(u, t, float("inf"))
        pl.mul_cast(h, t, t, target_type=pl.DT_FP16)  # @fused
        pl.set_validshape(t, [1, 40])
        pl.log(t, t)  # @log
        pl.move(u, t)
        pl.add(u, u, u)  # @sum
    """
    kernel = kernel_of(outer.run, body, BLOCKS, helpers=helpers, x=SPECIALS.reshape(1, 64))
    # The pairs (3e38, inf) and (NaN, -1) are tainted, which leaves two of each four.
    each = {"square": 2, "power": 2 * 2, "pairs": 2 * 2, "fused": 8, "log": 5 * 2}
    assert counted(kernel, "nonfinite") == {"scalar": 1} | {name: BLOCKS * n for name, n in each.items()}
    assert counted(kernel, "overflows") == {"fused": BLOCKS * 8}
    (scalar,) = (finding for finding in kernel.findings if label(finding) == "scalar")
    assert scalar.message.endswith("once, in block 1")


def test_an_inf_in_a_tile_taints_only_its_own_row_or_column():
    body = """
        t, u = tile_at(0, 8, 16, pl.DT_FP32), tile_at(512, 8, 16, pl.DT_FP32)
        tmp = tile_at(1024, 8, 16, pl.DT_FP32)
        column, row = tile_at(2048, 8, 1, pl.DT_FP32), tile_at(2560, 1, 16, pl.DT_FP32)
        pl.load(t, x, [0, 0])
        pl.row_sum(column, t, tmp)  # @rows
        pl.col_sum(row, t, tmp)  # @columns
        pl.row_max(column, t, tmp)
        pl.row_expand_mul(u, t, column)  # @broadcast
        values, indices = tile_at(3072, 1, 32, pl.DT_FP16), tile_at(3584, 1, 32, pl.DT_UINT32)
        pl.expands(indices, 0x7FFF7FFF)
        pl.sort32(tile_at(4096, 1, 128, pl.DT_FP16), values, indices)
    """
    x = np.full((8, 16), 2e38, np.float32)
    x[2, 5] = np.inf
    kernel = kernel_of(outer.run, body, x=x)
    assert counted(kernel, "nonfinite") == {"rows": 7, "columns": 15, "broadcast": 7 * 16}


@pytest.mark.parametrize(
    ("index", "blocks", "threads", "crowd"),
    [
        ("0 if tid % 32 == 0 else 1 + thread", 1, 256, 8),
        ("0 if tid == 0 else 1 + thread", 16, 32, 16),
        ("tid", 16, 64, 16),
        ("thread", 16, 64, None),
        ("tid", 3, 64, None),
    ],
)
def test_atomics_contend_between_warps_and_blocks(index, blocks, threads, crowd):
    body = f"""
        thread = pl.simt.block_idx().x * 256 + tid
        for turn in pl.range(x[4999] + 1):
            pl.simt.atomic_add(x, [{index}], 1)  # @atomic
    """
    kernel = kernel_of(run, body, blocks, threads, x=np.zeros(5000, np.int32))
    found = [(label(each), each.message) for each in kernel.findings if each.kind == "atomic-contention"]
    message = f"has at least {crowd} atomics of different warps or blocks meet on one element of `x`"
    assert found == ([("atomic", message)] if crowd else [])
    assert kernel.totals["atomic_conflicts"] == 0


@pytest.mark.parametrize(
    ("threads", "expected"), [(32, []), (128, ["has at least 40 atomics of different warps meet"])]
)
def test_a_tile_is_contended_only_within_its_block(threads, expected):
    helpers = """
        @pl.vector_function(mode="simt", max_threads=128)
        def bump(tile):
            for turn in pl.range(10):
                pl.simt.atomic_add(tile, [0, pl.simt.lane_id()], 1)
    """
    kernel = kernel_of(
        outer.run, f"bump[{threads}](tile_at(0, 1, 32))", 8, helpers=helpers, x=np.zeros(1, np.int32)
    )
    assert [finding.message.partition(" on one")[0] for finding in kernel.findings] == expected


@pytest.mark.parametrize("barrier", ["pass", "pl.simt.this_grid().sync()"])
def test_the_busiest_thread_is_found_in_blocks_that_are_not_covered(barrier):
    body = f"""
        for step in pl.range(50):
            pass
        {barrier}
        for step in pl.range(turns[pl.simt.block_idx().x, tid]):  # @loop
            pass
    """
    turns = np.random.default_rng(0).integers(1, 4, (9, 72))
    turns[2], turns[4, :32], turns[6, 70] = 2, 0, 500
    statements = 1 + 101 + 1 + 2 * turns + 1
    warps = [row[start : start + 32].max() for row in statements for start in (0, 32, 64)]
    for blocks, workers in [(None, 1), ([], 1), ([7, 3], 2)]:
        with simtemu.options(workers=workers), simtemu.profile(blocks=blocks) as profile:
            run(body, 9, 72, turns=turns)
        assert f"least 104, mean {statements.mean():.1f}, most 1,104 (thread 70 of block 6)" in str(profile)
        (finding,) = (each for each in profile.findings if each.kind == "imbalance")
        assert label(finding) == "loop"
        assert finding.message.endswith(f"the other warps average {(sum(warps) - 1104) / 26:.1f}")


@pytest.mark.parametrize(("turns", "kinds"), [([9, 9, 12], []), ([1, 99, 1], ["imbalance"])])
def test_outer_code_can_be_out_of_balance(turns, kinds):
    kernel = kernel_of(
        outer.run, "for step in pl.range(x[pl.get_block_idx()]):\n    pass", 3, x=np.array(turns)
    )
    assert [finding.kind for finding in kernel.findings] == kinds
    assert all("keeps block 1 busy" in finding.message for finding in kernel.findings)


def test_a_fault_is_kept_with_its_launch(tmp_path):
    with simtemu.profile() as profile:
        for _ in range(4):
            run("x[tid] = 1", 1, 32, x=np.zeros(32, np.int32))
        with pytest.raises(simtemu.KernelFault):
            run("x[tid] = 1", 1, 64, x=np.zeros(32, np.int32))
    assert str(profile).count("The counts end at a fault.") == 1
    profile.save(tmp_path / "out.json")
    *sound, fault = (
        kernel["fault"] for kernel in json.loads((tmp_path / "out.json").read_bytes())["kernels"]
    )
    assert sound == [None] * 4
    assert (fault["kind"], fault["line"], fault["block"], fault["thread"]) == ("out-of-bounds", 5, 0, 32)
