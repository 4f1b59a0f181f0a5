"""Reading and writing one element of a tensor or tile."""

import math

import ml_dtypes
import numpy as np
import pytest

import simtemu.language as pl
from simtemu import errors
from tests.support import STORAGE, assert_points_at_mark, bits_of, define, from_bits, run, run_on_tile
from tests.support.snippets import assert_accepted, assert_refused, assert_values


def test_indices():
    assert_values(
        {
            "table[3, 7]": 31,
            "table[i8(1), u64(2)]": 10,
            "table[u8(2), i16(1)] + table[u16(0), u32(1)]": 18,
            "table[0, i32(9)]": 9,
            "table[i32(2), i32(-1)]": 15,
            "table[i32(-1), i32(8)]": 0,
            "table[0, tid] == tid": True,
            "table[tid // 8, tid % 8] == tid": True,
            "table[0, table[0, 31 - tid]] + tid": 31,
            "table[0, (tid + u32(2**32 - 5)) + u32(5)] == tid": True,
            "table[0, u8(128) + u8(128) - 250]": 6,
            "table[(1, 2)]": 10,
            "alias = table; alias[1, 1]": 9,
            "rows, columns = table.shape; rows * 10 + columns": 48,
            "table.shape[-1] - table.shape[-2]": 4,
        }
    )


@pytest.mark.parametrize(
    ("access", "error"),
    [
        ("table[0]", errors.InvalidShape),
        ("table[0, 0, 0]", errors.InvalidShape),
        ("table[0, -1]", errors.InvalidVal),
        ("table[4, 0]", errors.OutOfRange),
        ("table[tid, 8]", errors.OutOfRange),
        ("table[0, 1.0]", errors.InvalidType),
        ("table[0, tid / 2]", errors.InvalidType),
        ("table[0, True]", errors.InvalidType),
        ("table[0, tid < 1]", errors.InvalidType),
        ("table[0, 0:4]", errors.NotSupported),
        ("table[:, :]", errors.NotSupported),
    ],
)
def test_bad_subscripts(access, error):
    assert_refused(error, f"x = {access}")
    assert_refused(error, f"{access} = 1")


@pytest.mark.parametrize(
    "statement", ["x = table.shape[tid]", "x = table.shape[2]", "x = tid.shape", "x = tid[0]"]
)
def test_bad_shape_queries(statement):
    assert_refused(errors.PyptoProError, statement)


def test_offsets_are_row_major_in_any_rank():
    x = np.arange(2 * 3 * 4 * 5, dtype=np.int16).reshape(2, 3, 4, 5)
    out = np.zeros((5, 4, 3, 2), np.int16)
    body = """
    t, b = pl.simt.thread_idx(), pl.simt.block_idx().x
    out[t.x, t.y, t.z, b] = x[b, t.z, t.y, t.x]
    """
    run(body, grid=2, block=(5, 4, 3), x=x, out=out)
    np.testing.assert_array_equal(out, x.T)


@pytest.mark.parametrize("name", ["FP16", "BF16", "FP32"])
def test_moving_a_value_keeps_every_bit(name):
    x = from_bits(np.arange(65536) * (0x10001 if name == "FP32" else 1), name)
    out = np.zeros_like(x)
    body = """
    i = pl.simt.block_idx().x * 256 + tid
    value = x[0]
    for _ in pl.range(tid % 2 + 1):
        value = same(x[i]) if tid % 3 == 0 else (x[0], x[i])[min(tid, 1)]
    out[i] = value
    """
    helpers = '@pl.vector_function(mode="simt")\ndef same(value):\n    return value'
    run(body, grid=256, block=256, helpers=helpers, x=x, out=out)
    np.testing.assert_array_equal(bits_of(out), bits_of(x))


REALS = [-2.75, 2.75, -0.0, 300.5, 2049.0, 2051.0, 1e10, -1e30, math.inf, math.nan]
WHOLES = [-1, 0, 200, 256, 2049, 2051, 2**24 + 3, 2**32, -(2**40) - 7, 2**63 - 1]


def stored(value, name):
    if name == "BOOL":
        return value != 0
    if "INT" not in name:
        with np.errstate(over="ignore"):
            return np.float32(value).astype(STORAGE[name])
    limits = np.iinfo(STORAGE[name])
    if isinstance(value, int):
        return (value - limits.min) % 2**limits.bits + limits.min
    return 0 if math.isnan(value) else int(min(max(value, limits.min), limits.max))


@pytest.mark.parametrize(
    "x",
    [np.float32(REALS), np.float16(REALS[:6]), np.int64(WHOLES), np.array([True, False])],
    ids=lambda x: x.dtype.name,
)
def test_a_store_converts_as_c_does(x):
    outputs = {name: np.ones(len(x), storage) for name, storage in STORAGE.items()}
    run("\n".join(f"{name}[tid] = x[tid]" for name in STORAGE), block=len(x), x=x, **outputs)
    for name, out in outputs.items():
        wanted = np.array([stored(value, name) for value in x.tolist()], out.dtype)
        assert list(map(str, out)) == list(map(str, wanted)), name
    assert set(bits_of(outputs["BOOL"])) == {0, 1}


def test_a_store_converts_the_carried_value():
    narrow, wide = np.int8([100, 0]), np.int32([0])
    run(
        "total = narrow[0] + narrow[0]\nnarrow[1] = total\nwide[0] = total", block=1, narrow=narrow, wide=wide
    )
    assert (narrow[1], wide[0]) == (-56, 200)


def test_constants_are_stored_in_any_type():
    h, b, i, u, t = (
        np.zeros(2, np.float16),
        np.zeros(2, ml_dtypes.bfloat16),
        np.int8([0, 0]),
        np.uint64([0]),
        np.zeros(2, bool),
    )
    stores = (
        "h[0] = 0.1; h[1] = 3; b[0] = -float('inf'); b[1] = True; i[0] = -128; i[1] = 2.9; u[0] = 2**64 - 1"
    )
    run(f"{stores}; t[0] = True; t[1] = 1", h=h, b=b, i=i, u=u, t=t)
    assert [*h, *b, *i, *u, *t] == [np.float16(0.1), 3, -np.inf, 1, -128, 2, 2**64 - 1, True, True]


@pytest.mark.parametrize(
    "store", ["u32(0) = -1", "u8(0) = 256", "i8(0) = 128", "i32(0) = 0x80000000", "i64(0) = 2**63"]
)
def test_a_stored_constant_must_fit(store):
    assert_refused(errors.OutOfRange, store)


@pytest.mark.parametrize("value", ["table", "(1, 2)", "pl.DT_FP32", "pl.simt.thread_idx()", "None"])
def test_only_scalars_are_stored(value):
    assert_accepted("table[0, 0] = 1")
    assert_refused(errors.PyptoProError, f"table[0, 0] = {value}")


def test_a_tile_is_indexed_by_its_physical_shape():
    module = define(
        """
        @pl.vector_function(mode="simt", max_threads=32)
        def fill(tile, out):
            tid = pl.simt.linear_thread_idx()
            tile[tid // 16, tid % 16] = tid
            pl.simt.syncthreads()
            out[0, tid] = tile[0, 31 - tid] + tile[1, 15]
            out[1, tid] = tile.valid_shape[0] - tile.valid_shape[1]

        @pl.jit()
        def kernel(out: pl.Tensor[[2, 32], pl.DT_INT64], columns: pl.DT_INT32):
            kind = pl.TileType(shape=[2, 16], dtype=pl.DT_INT32, valid_shape=[-1, -1])
            tile = pl.make_tile(kind, addr=0)
            with pl.section_vector():
                pl.set_validshape(tile, [1, columns])
                fill[32](tile, out)
        """
    )
    out = np.zeros((2, 32), np.int64)
    module.kernel(out, 3)
    assert out.tolist() == [list(range(62, 30, -1)), [2**32 - 2] * 32]


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("x = tile[0:1, 0:8]", errors.InvalidOperation),
        ("x = tile[0, 8]", errors.OutOfRange),
        ("x = tile[tid]", errors.InvalidShape),
        ("x = tile.shape[0]", errors.PyptoProError),
    ],
)
def test_bad_uses_of_a_tile(statement, error):
    with pytest.raises(error) as caught:
        run_on_tile(f"{statement}  # <-", tile=np.zeros((4, 8), np.float32))
    assert_points_at_mark(caught.value)


@pytest.mark.parametrize("kind", [pl.DT_FP8E4M3FN, pl.DT_FP8E5M2, pl.DT_FP8E8M0, pl.DT_HF8], ids=str)
def test_8_bit_floats_are_storage_only(kind):
    source = """
    @pl.jit(mode="simt", max_threads=256)
    def kernel(x: pl.Tensor[[256], KIND], out: pl.Tensor[[256], KIND]):
        tid = pl.simt.linear_thread_idx()
        out[255 - tid] = {}  # <-
    """
    x, out = np.arange(256, dtype=np.uint8), np.zeros(256, np.uint8)
    define(source.format("x[tid]"), KIND=kind).kernel[1, 256](x, out)
    np.testing.assert_array_equal(out, x[::-1])
    for expression in ("x[tid] + x[tid]", "-x[tid]", "x[tid] * 2.0", "x[tid] < x[0]"):
        with pytest.raises(errors.PyptoProError) as caught:
            define(source.format(expression), KIND=kind).kernel[1, 256](x, out)
        assert_points_at_mark(caught.value)
