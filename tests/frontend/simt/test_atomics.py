"""The eleven atomics, in both spellings, on tensors and tiles."""

import numpy as np
import pytest

from simtemu import errors
from tests.support import STORAGE, bits_of, from_bits, run, run_on_tile, simt_kernel, tiled_kernel
from tests.support.schedules import under_each_schedule
from tests.support.snippets import assert_refused

WORDS = ["INT32", "UINT32", "INT64", "UINT64"]
HALVES = ["FP16", "BF16"]
# For each function: its element types, and the new value given the old one and the operands.
ATOMICS = {
    "add": ([*WORDS, *HALVES, "FP32"], lambda old, value: old + value),
    "max": ([*WORDS, *HALVES, "FP32"], max),
    "min": ([*WORDS, *HALVES, "FP32"], min),
    "sub": ([*WORDS, "FP32"], lambda old, value: old - value),
    "exch": ([*WORDS, "FP32"], lambda old, value: value),
    "cas": ([*WORDS, "FP32"], lambda old, compare, value: value if old == compare else old),
    "and": (WORDS, lambda old, value: old & value),
    "or": (WORDS, lambda old, value: old | value),
    "xor": (WORDS, lambda old, value: old ^ value),
    "inc": (["UINT32", "UINT64"], lambda old, limit: 0 if old >= limit else old + 1),
    "dec": (["UINT32", "UINT64"], lambda old, limit: limit if old == 0 or old > limit else old - 1),
}


def newer(function, index, operands):
    return f"pl.simt.atomic_{function}(tile, [{index}], {operands})"


def older(function, index, operands):
    return f"pl.simt.atomic_{function}(tile[{index}], {operands})"


def operand_values(name):
    if "INT" not in name:
        return np.array([1, 2.5, -3.25, 0.001, 700, -0.3], STORAGE[name])
    limits = np.iinfo(STORAGE[name])
    return np.array(
        [0, 1, 2, 5, limits.max, limits.min or limits.max // 2 + 1, limits.max - 3], STORAGE[name]
    )


CASES = [
    (name, place)
    for name in [*WORDS, *HALVES, "FP32"]
    for place in ("tensor", "tile")
    if "64" not in name or place == "tensor"
]


@pytest.mark.parametrize(("name", "place"), CASES)
def test_lanes_apply_each_atomic_in_ascending_order(name, place):
    # Every function gets two rows: one where lanes collide at random, one where all hit one element.
    functions = [function for function, (names, _) in ATOMICS.items() if name in names]
    rows = [(function, shared) for function in functions for shared in (False, True)]
    random = np.random.default_rng(0)
    tile = random.choice(operand_values(name), (len(rows), 16))
    x, olds = random.choice(operand_values(name), (29, 2)), np.zeros((len(rows), 29), STORAGE[name])
    columns = random.integers(0, 8, 29)
    wanted_tile, wanted_olds, lines = tile.copy(), olds.copy(), []
    for row, (function, shared) in enumerate(rows):
        count = 2 if function == "cas" else 1
        spelling = older if shared == (place == "tile") else newer
        call = spelling(
            function,
            f"{row}, {3 if shared else 'columns[tid]'}",
            ", ".join(f"x[tid, {k}]" for k in range(count)),
        )
        lines.append(call if name in HALVES else f"olds[{row}, tid] = {call}")
        for thread in [thread for thread in range(29) if thread % 5 != 0]:
            at = row, 3 if shared else columns[thread]
            wanted_olds[row, thread] = 0 if name in HALVES else wanted_tile[at]
            with np.errstate(over="ignore"):
                wanted_tile[at] = ATOMICS[function][1](wanted_tile[at], *x[thread, :count])
    body, arrays = (
        f"if tid % 5 != 0:\n    {'; '.join(lines)}",
        {"tile": tile, "x": x, "columns": columns, "olds": olds},
    )
    if place == "tile":
        run_on_tile(body, 29, **arrays)
    else:
        run(body, block=29, **arrays)
    np.testing.assert_array_equal(bits_of(tile), bits_of(wanted_tile))
    np.testing.assert_array_equal(bits_of(olds), bits_of(wanted_olds))


def test_counters_wrap_at_their_limit():
    x, olds = np.uint32([0, 0, 9, 9]), np.zeros((2, 5), np.uint32)
    body = """
    olds[0, tid] = pl.simt.atomic_inc(x, [0], 2)
    olds[1, tid] = pl.simt.atomic_dec(x[1], 2)
    if tid == 0:
        pl.simt.atomic_inc(target=x, offset=(2,), limit=2)
        pl.simt.atomic_dec(x[3], limit=2)
    """
    run(body, block=5, x=x, olds=olds)
    assert (olds.tolist(), x[2:].tolist()) == ([[0, 1, 2, 0, 1], [0, 2, 1, 0, 2]], [0, 2])


def test_spellings_and_constants():
    wholes, reals, halves = np.zeros((2, 4), np.int32), np.zeros(2, np.float32), np.zeros(2, np.float16)
    body = """
    pl.simt.atomic_add(wholes, (0, pl.simt.cast(0, pl.DT_UINT8)), -2 * 3)
    pl.simt.atomic_add(value=1, offset=[0, 1], target=wholes)
    pl.simt.atomic_add(target=wholes[0, 2], value=2)
    pl.simt.atomic_cas(wholes, [0, 3], compare=0, value=7)
    pl.simt.atomic_cas(wholes[1, 0], 0, value=8)
    where = [1, 1]
    pl.simt.atomic_or(wholes, where, 5)
    pl.simt.atomic_add(wholes, [0, tid * 0 + 6], 1)
    bump(wholes, 1, 3)
    pl.simt.atomic_add(reals, [0], 1)
    pl.simt.atomic_min(reals[1], -float("inf"))
    pl.simt.atomic_add(halves, [0], 0.25)
    pl.simt.atomic_max(halves[1], 3)
    """
    helpers = '@pl.vector_function(mode="simt")\ndef bump(x, i, j):\n    pl.simt.atomic_sub(x[i, j], 1)'
    run(body, block=40, helpers=helpers, wholes=wholes, reals=reals, halves=halves)
    assert wholes.tolist() == [[-240, 40, 80, 7], [8, 5, 40, -40]]
    assert (reals.tolist(), halves.tolist()) == ([40, -np.inf], [10, 3])


@pytest.mark.parametrize(("name", "stall"), [("BF16", 256), ("FP16", 2048), ("FP32", 4096)])
def test_each_float_update_is_rounded(name, stall):
    x = np.zeros(3, STORAGE[name])
    run("pl.simt.atomic_add(x, [1], 1.0)", grid=4, block=1024, x=x)
    assert x.tolist() == [0, stall, 0]


def test_float_comparisons():
    nan = from_bits([0x7FC00001], "FP32")[0]
    x = np.float32([0.0, nan, nan, 1.0, -0.0, 0.0])
    body = """
    nan = x[2]
    pl.simt.atomic_cas(x, [0], -0.0, 5.0)
    pl.simt.atomic_cas(x, [1], nan, 5.0)
    pl.simt.atomic_max(x, [2], -2.0)
    pl.simt.atomic_min(x, [3], nan)
    pl.simt.atomic_max(x, [4], 0.0)
    pl.simt.atomic_min(x, [5], -0.0)
    """
    run(body, block=1, x=x)
    assert list(map(str, x)) == ["0.0", "5.0", "-2.0", "1.0", "0.0", "-0.0"]


def test_tensor_atomics_hold_across_workers():
    body = """
    block = pl.simt.block_idx().x
    tickets[block, tid] = pl.simt.atomic_add(words, [0], 1)
    pl.simt.atomic_inc(words, [1], 999)
    pl.simt.atomic_sub(longs, [tid % 2], 2**33)
    pl.simt.atomic_add(reals, [0], 1.0)
    pl.simt.atomic_add(halves, [(block * 64 + tid) % 63], 1.0)
    if tid == 0:
        seen = pl.simt.atomic_or(words, [2], 0)
        while True:
            old = pl.simt.atomic_cas(words, [2], seen, seen + pl.simt.cast(3, pl.DT_UINT32))
            if old == seen:
                break
            seen = old
    """
    blocks = 63 * 31
    total = blocks * 64
    arrays = {
        "tickets": np.zeros((blocks, 64), np.uint32),
        "words": np.zeros(3, np.uint32),
        "longs": np.zeros(2, np.int64),
        "reals": np.zeros(1, np.float32),
        "halves": np.zeros(63, np.float16),
    }
    for after in under_each_schedule(simt_kernel(body, **arrays)[blocks, 64], **arrays):
        np.testing.assert_array_equal(np.sort(after["tickets"], axis=None), np.arange(total))
        assert after["words"].tolist() == [total, total % 1000, blocks * 3]
        assert after["longs"].tolist() == [-total * 2**32] * 2
        assert (after["reals"][0], set(after["halves"])) == (total, {total // 63})


def test_each_block_counts_in_its_own_tile():
    body = """
    block = pl.simt.block_idx().x
    if tid < 16:
        tile[0, tid] = 0
    pl.simt.syncthreads()
    pl.simt.atomic_add(tile, [0, data[block, tid]], 1)
    pl.simt.syncthreads()
    if tid < 16:
        pl.simt.atomic_add(counts, [tid], tile[0, tid])
    """
    data = np.random.default_rng(0).integers(0, 16, (40, 300), np.uint8)
    arrays = {"tile": np.zeros((1, 16), np.int32), "data": data, "counts": np.zeros(16, np.int32)}
    for after in under_each_schedule(tiled_kernel(body, 300, **arrays)[40], **arrays):
        np.testing.assert_array_equal(after["counts"], np.bincount(data.flat))


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("pl.simt.atomic_add(tid, [0], 1)", errors.InvalidType),
        ("pl.simt.atomic_add(table[0, 0], [0, 0], 1)", errors.InvalidType),
        ("pl.simt.atomic_add(table, 0, 1)", errors.InvalidType),
        ("pl.simt.atomic_add(table, [0], 1)", errors.InvalidShape),
        ("pl.simt.atomic_add(table[0], 1)", errors.InvalidShape),
        ("element = table[0, 0]\npl.simt.atomic_add(element, 1)", errors.InvalidVal),
        ("pl.simt.atomic_add(table, 1)", errors.InvalidVal),
        ("pl.simt.atomic_add(table[0, 0:2], 1)", errors.NotSupported),
        ("pl.simt.atomic_add(table, [0, 1.0], 1)", errors.InvalidType),
        ("pl.simt.atomic_add(table, [flag(1), 0], 1)", errors.InvalidType),
        ("pl.simt.atomic_add(table, [0, -1], 1)", errors.InvalidVal),
        ("pl.simt.atomic_add(table, [4, 0], 1)", errors.OutOfRange),
        ("pl.simt.atomic_add(table[0, 8], 1)", errors.OutOfRange),
        ("pl.simt.atomic_add(table, [0, 0], tid)", errors.InvalidType),
        ("pl.simt.atomic_add(table, [0, 0], i32(1) + 1)", errors.InvalidType),
        ("pl.simt.atomic_cas(table, [0, 0], u32(0), 1)", errors.InvalidType),
        ("pl.simt.atomic_add(table, [0, 0], 1.0)", errors.InvalidType),
        ("pl.simt.atomic_add(table[0, 0])", errors.InvalidArgument),
        ("pl.simt.atomic_add(table, [0, 0], 1, 1)", errors.InvalidArgument),
        ("old = pl.simt.atomic_add(f16(0), 1.0)", errors.PyptoProError),
        ("table[0, 0] = pl.simt.atomic_max(bf16(0), 1.0)", errors.PyptoProError),
    ],
)
def test_bad_atomics(statement, error):
    assert_refused(error, statement)
