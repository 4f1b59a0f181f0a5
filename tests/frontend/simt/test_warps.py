"""Votes, shuffles and reductions, in whole, partial and divergent warps."""

import math
import operator

import numpy as np
import pytest

import simtemu
from simtemu import errors
from tests.support import STORAGE, assert_fault, bits_of, from_bits, run, simt_kernel
from tests.support.snippets import assert_refused, assert_values

THREADS = 72  # Two whole warps and a quarter.
_random = np.random.default_rng(0)
ACTIVE = [
    np.ones(THREADS, bool),
    np.arange(THREADS) % 2 == 1,
    np.arange(THREADS) == 63,
    *(_random.random((3, THREADS)) < 0.6),
]


def mask(lanes):
    return sum(1 << lane % 32 for lane in lanes)


def peers(active, thread):
    return [int(other) for other in np.flatnonzero(active) if other // 32 == thread // 32]


def test_lane_numbers_and_masks_ignore_activity():
    relations = {
        "eq": operator.eq,
        "lt": operator.lt,
        "le": operator.le,
        "gt": operator.gt,
        "ge": operator.ge,
    }
    calls = ["lane_id", "warp_size", *(f"lanemask_{name}" for name in relations)]
    out = np.zeros((THREADS, len(calls)), np.int64)
    stores = "; ".join(f"out[tid, {k}] = pl.simt.{name}()" for k, name in enumerate(calls))
    run(f"if tid % 3 != 1:\n    {stores}", block=(3, 4, 6), out=out)
    for thread in [thread for thread in range(THREADS) if thread % 3 != 1]:
        masks = [mask(i for i in range(32) if holds(i, thread % 32)) for holds in relations.values()]
        assert out[thread].tolist() == [thread % 32, 32, *np.uint32(masks).view(np.int32)]


@pytest.mark.parametrize("storage", [np.bool_, np.int32])
def test_each_arm_of_a_branch_votes_alone(storage):
    calls = ["warp_active_mask()", "warp_ballot(p[tid])", "warp_all(p[tid])", "warp_any(predicate=p[tid])"]
    calls += ["warp_ballot(True)", "warp_all(2)", "warp_any(0)"]
    votes = "; ".join(f"out[tid, {k}] = pl.simt.{call}" for k, call in enumerate(calls))
    out = np.zeros((THREADS, len(calls)), np.int64)
    body = f"if active[tid]:\n    {votes}\nelse:\n    {votes}"
    kernel = simt_kernel(body, active=ACTIVE[0], p=np.zeros(THREADS, storage), out=out)
    for active in ACTIVE:
        for predicate in ACTIVE:
            kernel[1, THREADS](active, (predicate * -256).astype(storage), out)
            for thread in range(THREADS):
                lanes = peers(active == active[thread], thread)
                yes = [lane for lane in lanes if predicate[lane]]
                assert out[thread].tolist() == [
                    mask(lanes),
                    mask(yes),
                    yes == lanes,
                    bool(yes),
                    mask(lanes),
                    1,
                    0,
                ]


def test_lanes_rejoin_after_each_branch_iteration_loop_and_call():
    helpers = """
    @pl.vector_function(mode="simt")
    def leave_early(tid):
        if tid % 2 == 0:
            return pl.simt.warp_active_mask()
        return pl.simt.warp_active_mask()
    """
    body = """
    if tid < 3:
        out[0, tid] = 1
    out[0, tid] = pl.simt.warp_active_mask()
    for i in pl.range(4):
        out[1 + i, tid] = pl.simt.warp_active_mask()
        if tid % 4 == i:
            out[5, tid] = pl.simt.warp_active_mask()
            break
        if tid > 4:
            continue
        out[6, tid] = pl.simt.warp_active_mask()
    out[7, tid] = pl.simt.warp_active_mask()
    out[8, tid] = leave_early(tid)
    out[9, tid] = pl.simt.warp_active_mask() if tid < 2 else pl.simt.warp_active_mask()
    out[10, tid] = tid < 2 and pl.simt.warp_active_mask() == 255
    if tid == 6:
        return
    out[11, tid] = pl.simt.warp_active_mask()
    """
    out = np.zeros((12, 8), np.int64)
    run(body, block=8, helpers=helpers, out=out)
    assert out[:, 3].tolist() == [0xFF, 0xFF, 0xEE, 0xCC, 0x88, 0x88, 0x08, 0xFF, 0xAA, 0xFC, 0, 0xBF]
    assert out[:, 0].tolist() == [0xFF, 0xFF, 0, 0, 0, 0x11, 0, 0xFF, 0x55, 0x03, 1, 0xBF]


def source_lane(function, lane, control, width):
    start = lane - lane % width
    if function == "warp_shfl":
        return start + control % width
    if function == "warp_shfl_xor":
        return lane ^ control if 0 <= lane ^ control < start + width else lane
    other = lane - control if function == "warp_shfl_up" else lane + control
    return other if start <= other < start + width else lane


def shuffled(bits, active, function, controls, width):
    """An inactive lane reads as all ones, and an inactive thread stores nothing."""
    out = np.zeros_like(bits)
    for thread in np.flatnonzero(active).tolist():
        source = thread - thread % 32 + source_lane(function, thread % 32, int(controls[thread]), width)
        out[thread] = bits[source] if source < THREADS and active[source] else np.iinfo(bits.dtype).max
    return out


SHUFFLES = ["warp_shfl", "warp_shfl_up", "warp_shfl_down", "warp_shfl_xor"]


def random_values(name):
    bits = _random.integers(0, 2**64, THREADS, np.uint64).astype(f"u{np.dtype(STORAGE[name]).itemsize}")
    bits[:3] = np.iinfo(bits.dtype).max - np.array([1, 2, 3], bits.dtype)  # NaNs with payloads.
    return from_bits(bits, name)


@pytest.mark.parametrize("name", ["FP16", "BF16", "FP32", "INT32", "UINT32", "INT64", "UINT64"])
def test_shuffles_with_run_time_controls(name):
    x, out = random_values(name), np.zeros((4, THREADS), STORAGE[name])
    controls = {
        "warp_shfl": "lanes",
        "warp_shfl_up": "deltas",
        "warp_shfl_down": "deltas",
        "warp_shfl_xor": "masks",
    }
    given = {
        "lanes": _random.integers(-40, 70, THREADS).astype(np.int32),
        "deltas": _random.choice(np.uint32([0, 1, 1, 2, 3, 5, 16, 31, 32, 2**31, 2**32 - 1]), THREADS),
        "masks": _random.integers(0, 40, THREADS).astype(np.int32),
    }
    calls = [
        f"out[{k}, tid] = pl.simt.{f}(x[tid], {controls[f]}[tid], width)" for k, f in enumerate(SHUFFLES)
    ]
    kernel = simt_kernel(
        f"if active[tid]:\n    {'; '.join(calls)}", active=ACTIVE[0], width=np.int32(0), x=x, out=out, **given
    )
    for active in ACTIVE:
        for width in (1, 2, 4, 8, 16, 32):
            out[:] = 0
            kernel[1, THREADS](active, width, x, out, **given)
            wanted = [shuffled(bits_of(x), active, f, given[controls[f]], width) for f in SHUFFLES]
            np.testing.assert_array_equal(bits_of(out), wanted)


@pytest.mark.parametrize("value", ["x[tid]", "x[0]", "tid * 3 + 1"], ids=["loaded", "shared", "strided"])
def test_shuffles_with_constant_controls(value):
    calls = [
        (f, control, width)
        for f in SHUFFLES
        for control, width in [(0, 32), (1, 32), (31, 32), (3, 8), (0, 1)]
    ]
    calls += [(f, 9, 4) for f in SHUFFLES[:3]]
    x = np.arange(THREADS) * (value != "x[0]") * 3 + 1
    lines = [f"out[{k}, tid] = pl.simt.{f}({value}, {c}, width={w})" for k, (f, c, w) in enumerate(calls)]
    out = np.zeros((len(calls), THREADS), np.int64)
    kernel = simt_kernel(
        f"if active[tid]:\n    {'; '.join(lines).replace(', width=32', '')}", active=ACTIVE[0], x=x, out=out
    )
    for active in ACTIVE:
        out[:] = 0
        kernel[1, THREADS](active, x, out)
        wanted = [shuffled(bits_of(x), active, f, [control] * THREADS, width) for f, control, width in calls]
        np.testing.assert_array_equal(bits_of(out), wanted)


def test_common_idioms():
    assert_values(
        {
            """
            x = tid + 1
            for step in pl.range(5):
                x += pl.simt.warp_shfl_xor(x, pl.simt.cast(16 >> step, pl.DT_INT32))
            x
            """: 528,
            """
            x = tid + 1
            d = u32(1)
            while d < 32:
                y = pl.simt.warp_shfl_up(x, d)
                if tid >= d:
                    x += y
                d += d
            x * 2 == (tid + 1) * (tid + 2)
            """: True,
            "pl.simt.popcount(pl.simt.warp_ballot(tid % 4 == 0))": 8,
            "pl.simt.ffs(pl.simt.cast(pl.simt.warp_ballot(tid > 6), pl.DT_INT32))": 8,
            "pl.simt.warp_shfl(value=2.5, src_lane=3, width=2 * 4)": 2.5,
            "pl.simt.warp_shfl(tid, 31, pl.simt.warp_size())": 31,
            "pl.simt.warp_shfl(1 << i64(31), 0)": -(2**31),
            "pl.simt.warp_reduce_add(i32(3))": 96,
            "pl.simt.warp_reduce_add(0.5)": 16.0,
            "pl.simt.warp_reduce_add(f16(60000))": math.inf,
            "pl.simt.warp_reduce_add(f32(-0.0))": -0.0,
            "pl.simt.warp_reduce_max(f32(nan) if tid != 9 else -3.0)": -3.0,
            "pl.simt.warp_reduce_min(f32(nan))": math.nan,
            "pl.simt.warp_reduce_min(f32(0) if tid != 9 else -0.0)": -0.0,
            "pl.simt.warp_reduce_max(f32(0) if tid == 9 else -0.0)": 0.0,
        }
    )


def tree_sum(values):
    """Neighbours are added first. `None` stands for an inactive lane."""
    while len(values) > 1:
        pairs = zip(values[::2], values[1::2], strict=True)
        values = [a if b is None else b if a is None else a + b for a, b in pairs]
    return values[0]


@pytest.mark.parametrize("name", ["INT32", "UINT32", "FP16", "FP32"])
def test_reductions_cover_the_active_lanes(name):
    x = random_values(name) if "INT" in name else _random.normal(0, 100, THREADS).astype(STORAGE[name])
    calls = "; ".join(
        f"out[tid, {k}] = pl.simt.warp_reduce_{f}(x[tid])" for k, f in enumerate(["add", "min", "max"])
    )
    out = np.zeros((THREADS, 3), x.dtype)
    kernel = simt_kernel(f"if active[tid]:\n    {calls}\nelse:\n    {calls}", active=ACTIVE[0], x=x, out=out)
    for active in ACTIVE:
        kernel[1, THREADS](active, x, out)
        for thread in range(THREADS):
            lanes = peers(active == active[thread], thread)
            start = thread - thread % 32
            with np.errstate(over="ignore"):
                total = tree_sum([x[lane] if lane in lanes else None for lane in range(start, start + 32)])
            assert out[thread].tolist() == [total, x[lanes].min(), x[lanes].max()]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("warp_shfl(tid, 32)", errors.OutOfRange),
        ("warp_shfl(tid, -1)", errors.OutOfRange),
        ("warp_shfl_up(tid, 32)", errors.OutOfRange),
        ("warp_shfl_down(tid, -1)", errors.OutOfRange),
        ("warp_shfl_xor(tid, 8, 8)", errors.OutOfRange),
        ("warp_shfl(tid, 0, 3)", errors.InvalidArgument),
        ("warp_shfl(tid, 0, 0)", errors.InvalidArgument),
        ("warp_shfl_up(tid, 0, width=64)", errors.InvalidArgument),
        ("warp_shfl(tid, tid)", errors.InvalidType),
        ("warp_shfl(tid, pl.simt.lane_id() + 1)", errors.InvalidType),
        ("warp_shfl_down(tid, i32(1))", errors.InvalidType),
        ("warp_shfl(tid, 0, u32(32))", errors.InvalidType),
        ("warp_shfl(tid, 1.0)", errors.InvalidType),
        ("warp_ballot(tid)", errors.PyptoProError),
        ("warp_any(flag(1) & flag(1))", errors.PyptoProError),
    ],
)
def test_bad_operands(call, error):
    assert_refused(error, f"x = pl.simt.{call}")


def test_a_bad_run_time_width_faults_only_where_it_is_used():
    out = np.zeros(32, np.uint32)
    body = "if tid >= first:\n    out[tid] = pl.simt.warp_shfl_down(tid, 1, widths[tid])  # <-"
    kernel = simt_kernel(body, first=np.int32(0), widths=np.zeros(32, np.int32), out=out)
    for width in (0, -1, 3, 64, -(2**31)):
        widths = np.int32([width] * 8 + [8] * 24)
        kernel[1, 32](8, widths, out)
        with pytest.raises(simtemu.KernelFault) as caught:
            kernel[1, 32](3, widths, out)
        assert_fault(caught, "invalid-operand", 0, 3)
