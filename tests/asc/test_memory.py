"""Masks, loads and stores of `asc`, and what is refused."""

import copy
import pickle
from functools import cache

import ml_dtypes
import numba
import numpy as np
import pytest
from numba.core.errors import TypingError

from simtemu import asc
from simtemu.asc import numba_registers
from tests.support import define
from tests.support.registers.lanes import EVERY_FLAG, SOME_FLAGS, bytes_of, filled, mask_of

BYTES = np.random.default_rng(0).integers(1, 256, 1024, np.uint8)


def flags_for(lanes, size):
    flags = np.zeros(256, bool)
    flags[np.array(lanes, int) * size] = True
    return flags.tolist()


def test_patterns(world):
    create = world(
        lambda p: (asc.asc_create_mask_b8(p), asc.asc_create_mask_b16(p), asc.asc_create_mask_b32(p))
    )
    for index, size in enumerate((1, 2, 4)):
        n = 256 // size
        expected = {f"VL{count}": range(min(count, n)) for count in (1, 2, 3, 4, 8, 16, 32, 64, 128)}
        expected |= {"ALL": range(n), "ALLF": [], "H": range(n // 2), "Q": range(n // 4)}
        expected |= {"M3": range(0, n, 3), "M4": range(0, n, 4)}
        for name, lanes in expected.items():
            assert np.asarray(create(getattr(asc, f"PAT_{name}"))[index]).tolist() == flags_for(lanes, size)


def test_update_mask_returns_what_is_left(world):
    update = world(
        lambda n: (asc.asc_update_mask_b8(n), asc.asc_update_mask_b16(n), asc.asc_update_mask_b32(n))
    )
    for count in (0, 1, 63, 64, 65, 128, 200, 256, 257, 70000, 2**32 - 1):
        for size, (mask, left) in zip((1, 2, 4), update(count), strict=True):
            assert np.asarray(mask).tolist() == flags_for(range(min(count, 256 // size)), size)
            assert left == max(count - 256 // size, 0)


def test_loads(world):
    @world
    def load(data, offset):
        a, b, c, d = asc.vector_uint8_t(), asc.vector_uint16_t(), asc.vector_hifloat8_t(), asc.vector_half()
        asc.asc_loadalign(a, data, offset)
        asc.asc_loadalign_unpack(b, data.view(np.uint16), offset // 2)
        asc.asc_loadalign_unpack4(c, data, offset)
        asc.asc_loadalign_brc_elem(d, data.view(np.uint16), offset // 2 + 1)
        return a, b, c, d

    for length, offset in ((1024, 0), (1024, 96), (1000, 960), (64, 64), (64, 2**62)):
        seen = np.concatenate([BYTES[:length][offset:], np.zeros(256, np.uint8)])
        plain, unpacked, quarters, broadcast = map(bytes_of, load(BYTES[:length], offset))
        assert plain.tolist() == seen[:256].tolist()
        assert unpacked.view(np.uint32).tolist() == seen[:128].view(np.uint16).tolist()
        assert quarters.view(np.uint32).tolist() == seen[:64].tolist()
        assert broadcast.tolist() == seen[2:4].tolist() * 128


def test_stores_leave_inactive_places_alone(world):
    @world
    def store(out, src, mask):
        asc.asc_storealign(out[0], asc.vector_fp8_e4m3fn_t(src), mask)
        asc.asc_storealign(out[1].view(np.float32), src, 8, mask)
        asc.asc_storealign_pack(out[2].view(np.uint32), asc.vector_uint32_t(src), 8, mask)
        asc.asc_storealign_pack(out[3], asc.vector_int16_t(src), 32, mask)
        asc.asc_storealign_pack_quarter(out[4].view(np.float32), src, 8, mask)
        asc.asc_storealign_1st(out[5].view(np.float32), src, 3)

    source = BYTES[:256]
    for flags in (EVERY_FLAG, SOME_FLAGS, ~EVERY_FLAG):
        out, expected = np.zeros((2, 6, 320), np.uint8)
        store(out, filled(asc.vector_float, source.view(np.float32)), mask_of(flags))
        for row, (start, size, kept) in enumerate(
            [(0, 1, 1), (32, 4, 4), (32, 4, 2), (32, 2, 1), (32, 4, 1)]
        ):
            stored = (source.reshape(-1, size)[:, :kept] * flags[::size, None]).ravel()
            expected[row, start : start + stored.size] = stored
        expected[5, 12:16] = source[:4]
        np.testing.assert_array_equal(out, expected)


def test_postupdate_accesses_the_offset_and_returns_the_next(world):
    @world
    def copy_backwards(data, out):
        register, source, target = asc.vector_uint8_t(), len(data) - 32, 0
        block = asc.asc_create_mask_b8(asc.PAT_VL32)
        while source >= 0:
            source = asc.asc_loadalign_postupdate(register, data, source, -32)
            target = asc.asc_storealign_postupdate(out, register, target, 64, block)
        return source, target, asc.asc_storealign_1st_postupdate(out, register, 33, np.uint8(2))

    out, expected = np.zeros(192, np.uint8), np.zeros((3, 64), np.uint8)
    expected[:, :32], expected[0, 33] = BYTES[:96].reshape(3, 32)[::-1], BYTES[0]
    assert copy_backwards(BYTES[:96], out) == (-32, 192, 35)
    assert out.tolist() == expected.ravel().tolist()


def test_lanes_are_indexed_alike_in_python_and_njit(world):
    @world
    def index(reals, halves):
        reals[1], halves[1] = 2.5, 0x4000
        return len(halves), reals[0], halves[0]

    reals, halves = filled(asc.vector_float, 1), filled(asc.vector_half, 1)
    assert index(reals, halves) == (128, 1.0, 0x3C00)
    assert (np.asarray(reals)[1], np.asarray(halves)[1]) == (2.5, 2)


def test_only_active_lanes_must_fit(world):
    @world
    def store(out, count):
        src = asc.vector_float()
        asc.asc_duplicate_scalar(src, 7)
        asc.asc_storealign(out, src, 8, asc.asc_update_mask_b32(count)[0])

    memory = np.zeros(128, np.float32)
    for count in (6, 64):
        with pytest.raises(IndexError, match=r"asc_storealign: .* past the end of the array"):
            store(memory[:13], count)
    store(memory[:4], 0)
    assert not memory.any()
    store(memory[:13], 5)
    assert np.flatnonzero(memory).tolist() == [8, 9, 10, 11, 12]


@cache
def compiled(world, statement):
    source = f"def call(reals, codes, mask, array, offset):\n    {statement}"
    return world(define(source, asc=asc, np=np).call)


def attempt(world, statement, offset=0):
    operands = asc.vector_float(), asc.vector_fp8_e4m3fn_t(), mask_of(EVERY_FLAG), np.zeros(128, np.float32)
    compiled(world, statement)(*operands, offset)


@pytest.mark.parametrize(
    ("statement", "offset", "error", "message"),
    [
        ("asc.asc_loadalign(reals, array, offset)", 4, ValueError, "asc_loadalign: misaligned offset"),
        ("asc.asc_loadalign(reals, array, offset)", -8, IndexError, "asc_loadalign: the offset is negative"),
        (
            "asc.asc_storealign(array, reals, offset, mask)",
            1,
            ValueError,
            "asc_storealign: misaligned offset",
        ),
        ("asc.asc_storealign(array, reals, offset, mask)", -8, IndexError, "negative"),
        ("asc.asc_storealign(array, reals, offset, mask)", 72, IndexError, "past the end"),
        ("asc.asc_storealign(array, reals, offset, mask)", 2**62, IndexError, "past the end"),
        (
            "asc.asc_storealign_1st(array, reals, offset)",
            128,
            IndexError,
            "asc_storealign_1st: .* past the end",
        ),
    ],
)
def test_bad_offsets(world, statement, offset, error, message):
    with pytest.raises(error, match=message):
        attempt(world, statement, offset)


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        (
            "asc.asc_float2e5m2_rn(codes, reals, mask)",
            "`dst` must be vector_fp8_e5m2_t, not vector_fp8_e4m3fn_t",
        ),
        ("asc.asc_float2e4m3_rn(codes, array, mask)", "`src` must be vector_float, not an array of float32"),
        ("asc.asc_float2e4m3_rn(codes, reals, codes)", "`mask` must be vector_bool"),
        (
            "asc.asc_float2e4m3_rn(codes, reals, mask, 1)",
            "such as ASC_DISPERSE_FIRST_QUARTER, not an integer",
        ),
        ("asc.asc_float2e4m3_rn(reals, mask, asc.ASC_POSITION_ODD)", "`part` must be a tag"),
        ("asc.asc_float2e4m3_rn_v2(codes, reals)", r"takes \(dst, src, mask\), but got 2 arguments"),
        ("asc.asc_float2e4m3_rn(codes, reals, mask=mask)", "keyword"),
        ("asc.asc_mul(reals, reals, asc.vector_half(), mask)", "`b` must be vector_float, as `dst` is"),
        ("asc.asc_or(codes, codes, codes, mask)", "`dst` must be one of vector_half"),
        (
            "asc.asc_shiftleft(asc.vector_uint16_t(), asc.vector_uint16_t(), mask)",
            "`shift` must be vector_int16_t",
        ),
        (
            "asc.asc_reduce_sum(asc.vector_int16_t(), asc.vector_int16_t(), mask)",
            "`dst` must be vector_int32_t",
        ),
        ("asc.asc_lt(reals, reals, reals, mask)", "`dst` must be vector_bool"),
        ("asc.asc_ln(reals, mask)", r"takes \(dst, a, mask\)"),
        ("asc.asc_and(reals, reals, mask)", "`a` must be one of vector_int16_t"),
        ("asc.asc_loadalign_postupdate(reals, array, 64)", r"takes \(dst, array, offset, step\)"),
        ("asc.asc_loadalign(codes, array)", "array of float8_e4m3fn or uint8, not an array of float32"),
        ("asc.asc_loadalign(reals, array[::2])", "not an array with gaps"),
        ("asc.asc_loadalign(reals, array.reshape(2, 64))", "not a 2-D array"),
        ("asc.asc_loadalign(reals, array, 8.0)", "`offset` must be an integer, not a float"),
        ("asc.vector_float(mask)", "a register that is not a mask, not vector_bool"),
        ("asc.vector_float(array)", "a register that is not a mask"),
    ],
)
def test_wrong_types(world, statement, message):
    with pytest.raises(TypingError if world is numba.njit else TypeError, match=message):
        attempt(world, statement)


def test_a_read_only_array_is_loaded_but_not_stored(world):
    array, register = np.frombuffer(BYTES.tobytes(), np.uint8), asc.vector_uint8_t()
    world(lambda r, a: asc.asc_loadalign(r, a))(register, array)
    assert bytes_of(register).tolist() == BYTES[:256].tolist()
    with pytest.raises((TypeError, TypingError), match="not a read-only array of uint8"):
        world(lambda r, a: asc.asc_storealign_1st(a, r))(register, array)


def test_python_takes_arrays_of_the_small_floats_but_not_swapped_bytes():
    register = asc.vector_bfloat16_t()
    asc.asc_loadalign(register, np.arange(128).astype(ml_dtypes.bfloat16))
    assert np.asarray(register).astype(int).tolist() == list(range(128))
    with pytest.raises(TypeError, match="byte-swapped float32"):
        asc.asc_loadalign(asc.vector_float(), np.zeros(64, ">f4"))


def test_a_view_shares_its_bytes_and_a_copy_does_not():
    reals = asc.vector_float()
    assert not bytes_of(reals).any()
    others = asc.vector_uint32_t(reals), copy.copy(reals), pickle.loads(pickle.dumps(reals))
    asc.asc_duplicate_scalar(others[1], 2.0)
    np.asarray(reals)[0] = 1
    assert [np.asarray(other).view(np.uint32)[0] for other in others] == [0x3F800000, 0x40000000, 0]


def test_this_numba_takes_a_static_register():
    assert numba_registers._count_is_first_word()


@pytest.mark.parametrize("static", [True, False])
def test_each_iteration_makes_new_registers(static, monkeypatch):
    monkeypatch.setattr(numba_registers, "_count_is_first_word", lambda: static)

    @numba.njit
    def collect(count):
        kept = []
        for number in range(count):
            register = asc.vector_int32_t()
            register[0] += number
            if number % 3:
                kept.append(register)
        return kept

    first, second = collect(6), collect(3)
    assert ("static_register" in collect.inspect_llvm(collect.signatures[0])) == static
    assert [np.asarray(register)[0] for register in first + second] == [1, 2, 4, 5, 1, 2]


def test_threads_do_not_share_registers():
    @numba.njit(parallel=True)
    def fill(out):
        for row in numba.prange(len(out) // 64):
            register = asc.vector_int32_t()
            asc.asc_duplicate_scalar(register, row)
            asc.asc_storealign(out, register, 64 * row, asc.asc_update_mask_b32(row % 64)[0])

    out = np.zeros((50_000, 64), np.int32)
    fill(out.ravel())
    rows = np.arange(len(out))[:, None]
    np.testing.assert_array_equal(out, rows * (np.arange(64) < rows % 64))
