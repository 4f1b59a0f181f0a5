"""Each quick path of a load or store gives NumPy's result, under any mask and up to the ends of a buffer."""

import numpy as np
import pytest

import simtemu
from simtemu.codegen import target
from tests import support
from tests.support.optimizations import IF_ACTIVE, MASKS, active, against_guard_page, expecting, fault_of

WIDTHS = [np.uint8, np.int16, np.int32, np.int64]
T = np.arange(64)
ZERO = np.int64(0)


def elements(count, dtype):
    return (np.arange(count) * 37 % 251 + 1).astype(dtype)


def check_loads(index, expected_index, x, shifts, optimization, is_used=True):
    """Runs `out[tid] = x[index]` for each `k` and mask. Out of range, the lowest such thread must fault."""
    out = np.zeros(64, x.dtype)
    body = f"{IF_ACTIVE}\n    out[tid] = x[{index}]  # <-"
    launch = support.simt_kernel(body, x=x, out=out, k=ZERO, mask=ZERO)[1, 64]
    with expecting(optimization, is_used):
        launch(x, out, 0, 0)
    for source in (against_guard_page(x), against_guard_page(x, at_end=False)):
        for k in shifts:
            for mask in MASKS:
                places, lanes = expected_index(k), active(mask, 64)
                if (outside := np.flatnonzero(lanes & ((places < 0) | (places >= len(x))))).size:
                    assert fault_of(launch, source, out, k, mask).thread == outside[0]
                else:
                    out[:] = 0
                    launch(source, out, k, mask)
                    assert (out == np.where(lanes, x[places * lanes], 0)).all(), (k, hex(mask))


@pytest.mark.parametrize(
    ("dtype", "up", "down"), [(np.uint8, 2, 3), (np.int16, 15, 7), (np.int32, 16, 7), (np.int64, 2, 3)]
)
def test_windows(dtype, up, down):
    """Eight lanes span 15 elements at 15/7, which fit a window, and 16 at 16/7, which do not."""
    last = 200 - 63 * up // down - 1
    shifts = [-2, 0, 1, last - 16, last - 1, last, last + 1, 2**32, -(2**32)]
    index = f"tid * {up} // {down} + k"
    check_loads(
        index, lambda k: T * up // down + k, elements(200, dtype), shifts, "windows", dtype != np.int64
    )


def test_windows_of_a_buffer_that_is_shorter_than_one():
    check_loads("tid // 5 + k", lambda k: T // 5 + k, elements(15, np.int32), [0, 2, 3], "windows")


def test_windows_in_a_loop_that_runs_lane_by_lane():
    """The row's offset needs 64 bits, and each lane's turn must use its own."""
    x, out = elements(32 * 200, np.int32).reshape(32, 200), np.zeros((32, 200), np.int32)
    body = (
        "row = pl.simt.block_idx().x * 1024 + tid\nfor c in pl.range(70):\n    out[row, c] = x[row, c // 3]"
    )
    with expecting("windows"):
        support.run(body, x=x, out=out)
    assert (out[:, :70] == x[:, np.arange(70) // 3]).all()


@pytest.mark.parametrize(
    ("dtype", "entries", "size", "is_used"),
    [
        (np.uint8, 8, 8, True),
        (np.int16, 13, 16, True),
        (np.int32, 32, 32, True),
        (np.int32, 13, 13, False),
        (np.int32, 16, 15, False),
        (np.int32, 33, 64, False),
    ],
)
def test_small_tables(dtype, entries, size, is_used):
    index, x = f"(tid * tid + tid // 3 + k) % {entries}", elements(size, dtype)
    check_loads(index, lambda k: (T * T + T // 3 + k) % entries, x, [0, 5], "small table", is_used)


@pytest.mark.parametrize(
    ("dtype", "size"), [(np.uint8, 128), (np.int16, 64), (np.int32, 127), (np.int64, 128)]
)
def test_loads_from_a_partner(dtype, size):
    distances = [0, 1, 7, 8, 21, 31, 32, 45, 64, 127, 128, -1, 2**32 + 1]
    check_loads(
        "tid ^ k", lambda k: T ^ k, elements(size, dtype), distances, "exchange load", dtype != np.int64
    )


def test_threads_that_are_not_aligned_have_no_partners():
    x = elements(128, np.int32)
    check_loads("(tid + 1) ^ k", lambda k: (T + 1) ^ k, x, [1, 9, 33], "exchange load", is_used=False)


def test_a_partner_whose_index_wraps_in_the_inactive_first_lane():
    x, out = elements(400, np.int32), np.zeros(64, np.int32)
    body = "p = tid ^ (k & 31)\nif p >= 5:\n    out[tid] = x[pl.simt.cast(p - 5, pl.DT_UINT8)]"
    with expecting("exchange load"):
        support.run(body, block=64, x=x, out=out, k=np.int64(1))
    assert (out == np.where(T ^ 1 >= 5, x[(T ^ 1) - 5], 0)).all()


@pytest.mark.parametrize("dtype", WIDTHS[:3])
def test_stores_to_a_partner_in_a_tile(dtype):
    before = elements(96, dtype).reshape(1, 96)
    body = f"{IF_ACTIVE}\n    tile[0, tid ^ k] = tid + 1  # <-"
    launch = support.tiled_kernel(body, 64, tile=before, k=ZERO, mask=ZERO)[1]
    with expecting("exchange store"):
        for k in (1, 6, 8, 29, 32, 51):
            for mask in MASKS:
                tile, expected, threads = before.copy(), before.copy(), T[active(mask, 64)]
                expected[0, threads ^ k] = threads + 1
                launch(tile, k, mask)
                assert (tile == expected).all(), (k, hex(mask))
    assert fault_of(launch, tile, 65, 0xF0).thread == 36


def index_patterns(size, index):
    """Random, sorted, consecutive, at each end, one window apart, and with one lane out of range."""
    random = np.random.default_rng(0)
    inside = [random.integers(0, size, 32), np.sort(random.integers(0, 40, 32)), T[:32] + 3, T[:32] // 9]
    inside += [size - 32 + T[:32], size - 1 - T[:32] // 3, T[:32] % 8 * 15 // 7, T[:32] % 8 * 16 // 7]
    limits = np.iinfo(index)
    strays = [
        np.where(T[:32] == lane, stray, inside[which])
        for stray in (size, -1, limits.max, limits.min + 2**31 * (index is np.uint32), 2**32 + 1)
        for lane, which in ((0, 1), (12, 2), (31, 4))
    ]
    return [each.astype(index) for each in inside + strays]


@pytest.mark.parametrize(
    ("dtype", "index"), list(zip(WIDTHS, [np.int32, np.int64, np.uint32, np.int32], strict=True))
)
@pytest.mark.parametrize("storing", [False, True])
def test_indices_from_data(dtype, index, storing):
    before, own = elements(100, dtype), (T[:32] + 7).astype(dtype)
    access = "x[places[tid]] = own[tid]" if storing else "own[tid] = x[places[tid]]"
    arguments = {"x": before, "own": own, "places": T[:32].astype(index), "mask": ZERO}
    launch = support.simt_kernel(f"{IF_ACTIVE}\n    {access}  # <-", **arguments)[1, 32]
    x = against_guard_page(before)
    with expecting("scatter" if storing else "gather"):
        launch(x, own, arguments["places"], 0)
    for places in index_patterns(100, index):
        for mask in MASKS:
            x[:], mine, lanes = before, own.copy(), np.flatnonzero(active(mask))
            if outside := [lane for lane in lanes if not 0 <= places[lane] < 100]:
                assert fault_of(launch, x, mine, places, mask).thread == outside[0]
                continue
            wanted_x, wanted_own = before.copy(), own.copy()
            for lane in lanes:
                if storing:
                    wanted_x[places[lane]] = own[lane]
                else:
                    wanted_own[lane] = before[places[lane]]
            launch(x, mine, places, mask)
            assert (x == wanted_x).all() and (mine == wanted_own).all(), (places, hex(mask))


@pytest.mark.parametrize("dtype", WIDTHS[2:])
def test_loads_of_a_run_that_leaves_the_buffer(dtype):
    shifts = [-32, -31, -4, -1, 0, 1, 19, 2**63 - 70]
    check_loads("tid + k", lambda k: T + k, elements(64, dtype), shifts, "partial run")


@pytest.mark.parametrize("dtype", WIDTHS)
def test_stores_of_part_of_a_run(dtype):
    out = against_guard_page(np.zeros(40, dtype))
    launch = support.simt_kernel(
        f"{IF_ACTIVE}\n    out[tid + k] = tid + 1  # <-", out=out, k=ZERO, mask=ZERO
    )[1, 32]
    runs = [(1 << count) - 1 << low for count in range(1, 33) for low in {0, (32 - count) // 2, 32 - count}]
    is_one_instruction = target.has_mask_registers() and out.itemsize < 4
    with expecting("repeated stores", is_used=not is_one_instruction):
        for k in (-3, 4, 8, 9, 20):
            for mask in runs + MASKS:
                out[:], expected, lanes = 99, np.full(40, 99), np.flatnonzero(active(mask))
                if (outside := lanes[(lanes + k < 0) | (lanes + k >= 40)]).size:
                    assert fault_of(launch, out, k, mask).thread == outside[0]
                else:
                    expected[lanes + k] = lanes + 1
                    launch(out, k, mask)
                    assert (out == expected).all(), (k, hex(mask))


@pytest.mark.parametrize(
    "wait", ["if pl.simt.atomic_cas(locks[tid], 0, 1) == 0:", "while locks[tid] != 0:\n    pass\nif tid < 9:"]
)
def test_a_store_that_another_block_may_wait_for_is_made_once(wait):
    locks, out = np.zeros(32, np.int32), np.zeros(32, np.int32)
    with expecting("repeated stores", is_used=False):
        support.run(f"{wait}\n    out[tid] = 5\n    locks[tid] = 0", block=9, locks=locks, out=out)
    assert out.tolist() == [5] * 9 + [0] * 23 and not locks.any()


@pytest.mark.parametrize(
    ("dtype", "name", "combine"),
    [
        (np.float32, "add", np.add),
        (np.float16, "add", np.add),
        (np.int32, "sub", np.subtract),
        (np.uint32, "add", np.add),
        (np.int64, "max", np.maximum),
    ],
)
def test_atomics_on_consecutive_elements(dtype, name, combine):
    """The blocks contend. No carry may pass between the lanes that share a word, at any alignment."""
    before, x = (T[:40] % 7 - 3).astype(dtype), (T[:32] % 5 - 2).astype(dtype)
    # Counters that are only added to would be privatised.
    body = (
        f"{IF_ACTIVE}\n    pl.simt.atomic_{name}(out[tid + k], x[tid])  # <-\nif k > 99:\n    out[0] = x[0]"
    )
    launch = support.simt_kernel(body, out=before, x=x, k=ZERO, mask=ZERO)[200, 32]
    with expecting("paired atomics"), simtemu.options(workers=2):
        for k, mask in [
            (0, MASKS[0]),
            (1, MASKS[0]),
            (2, MASKS[0]),
            (8, MASKS[0]),
            (0, MASKS[6]),
            (9, MASKS[7]),
        ]:
            out, expected, lanes = against_guard_page(before), before.copy(), np.flatnonzero(active(mask))
            for _ in range(200):
                expected[lanes + k] = combine(expected[lanes + k], x[lanes])
            launch(out, x, k, mask)
            assert (out == expected).all(), (k, hex(mask))
    assert fault_of(launch, out, x, 10, MASKS[0]).thread == 30


def test_atomics_whose_results_are_used_are_not_paired():
    out, olds = np.arange(32, dtype=np.int32), np.zeros(32, np.int32)
    with expecting("paired atomics", is_used=False):
        support.run("olds[tid] = pl.simt.atomic_add(out[tid], 2)", out=out, olds=olds)
    assert (olds == T[:32]).all() and (out == olds + 2).all()
