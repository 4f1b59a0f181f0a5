"""What the host may pass to a kernel."""

from functools import cache

import ml_dtypes
import numpy as np
import pytest

import simtemu
import simtemu.language as pl
from simtemu import errors
from tests.support import STORAGE, define, dtype, simt_kernel


@cache
def copier(name):
    source = """
    @pl.jit(mode="simt", max_threads=8)
    def kernel(source: pl.Tensor[[2, 4], KIND], target: pl.Tensor[[2, 4], KIND]):
        t = pl.simt.thread_idx()
        target[t.y, t.x] = source[t.y, t.x]
    """
    return define(source, KIND=dtype(name)).kernel[1, (4, 2)]


def torch():
    return pytest.importorskip("torch")


def ones(storage, shape=(2, 4)):
    """A storage type of torch is given by name, so that this file loads without torch."""
    if not isinstance(storage, str):
        return np.ones(shape, storage)
    return torch().ones(shape).to(getattr(torch(), storage.removeprefix("torch.")))


def raw_bytes(tensor):
    return (tensor if isinstance(tensor, np.ndarray) else tensor.view(torch().uint8).numpy()).tobytes()


ACCEPTED = {
    "BOOL": [np.bool_, "torch.bool"],
    "INT8": [np.int8, "torch.int8"],
    "INT16": [np.int16, np.uint16, "torch.int16", "torch.uint16"],
    "INT32": [np.int32, "torch.int32"],
    "INT64": [np.int64, np.longlong, "torch.int64"],
    "UINT8": [np.uint8, "torch.uint8"],
    "UINT16": [np.uint16, np.int16, "torch.uint16", "torch.int16"],
    "UINT32": [np.uint32, np.int32, "torch.uint32", "torch.int32"],
    "UINT64": [np.uint64, "torch.uint64"],
    "FP16": [np.float16, "torch.float16"],
    "BF16": [ml_dtypes.bfloat16, "torch.bfloat16"],
    "FP32": [np.float32, "torch.float32"],
    "FP8E4M3FN": [np.uint8, ml_dtypes.float8_e4m3fn, "torch.uint8", "torch.float8_e4m3fn"],
    "FP8E5M2": [np.uint8, ml_dtypes.float8_e5m2, "torch.uint8", "torch.float8_e5m2"],
    "FP8E8M0": [np.uint8, ml_dtypes.float8_e8m0fnu, "torch.uint8", "torch.float8_e8m0fnu"],
    "HF8": [np.uint8, "torch.uint8"],
}


@pytest.mark.parametrize("library", ["numpy", "torch"])
@pytest.mark.parametrize("name", ACCEPTED)
def test_each_dtype_takes_its_own_storage_types_and_no_others(name, library):
    every = {storage for storages in ACCEPTED.values() for storage in storages} | {
        np.float64,
        "torch.float64",
        object,
    }
    for storage in [each for each in every if isinstance(each, str) == (library == "torch")]:
        source = ones(storage)
        if storage in ACCEPTED[name]:
            target = torch().zeros_like(source) if library == "torch" else np.zeros_like(source)
            copier(name)(source, target)
            assert raw_bytes(target) == raw_bytes(source)
        else:
            with pytest.raises(errors.InvalidType, match="source"):
                copier(name)(source, ones(ACCEPTED[name][0]))


def test_4_bit_tensors_come_as_bytes():
    @pl.jit()
    def kernel(packed: pl.Tensor[[2, pl.STATIC], pl.DT_FP4E2M1], out: pl.Tensor[[1], pl.DT_INT64]):
        out[0] = packed.shape[1]

    out = np.zeros(1, np.int64)
    kernel(np.zeros((2, 3), np.uint8), out)
    assert out[0] == 6


@pytest.mark.parametrize(
    "source",
    [
        ones(np.float32, 8),
        ones(np.float32, (2, 4, 1)),
        ones(np.float32, (4, 2)),
        lambda: torch().ones(2, 5),
        ones(np.float32, ()),
        [[1.0] * 4] * 2,
        1.0,
        "text",
    ],
    ids=range(8),
)
def test_the_kind_rank_and_dimensions_are_checked_at_every_launch(source):
    copier("FP32")(ones(np.float32), ones(np.float32))
    with pytest.raises(errors.InvalidType, match="source"):
        copier("FP32")(source() if callable(source) else source, ones(np.float32))


def test_an_empty_axis_is_refused():
    @pl.jit()
    def kernel(values: pl.Tensor[[pl.DYNAMIC, pl.STATIC], pl.DT_FP32]):
        pass

    for shape in [(0, 4), (4, 0)]:
        with pytest.raises(errors.InvalidShape, match="values"):
            kernel(ones(np.float32, shape))


@pytest.mark.parametrize(
    "source",
    [
        ones(np.float32, (4, 2)).T,
        ones(np.float32, (2, 8))[:, ::2],
        ones(np.float32)[::-1],
        np.broadcast_to(np.float32(1), (2, 4)),
        ones(np.dtype(np.float32).newbyteorder()),
        lambda: torch().ones(4, 2).T,
        lambda: torch().ones(1, 4).expand(2, 4),
        lambda: torch().ones(2, 4, device="meta"),
        lambda: torch().ones(2, 4).to_sparse(),
    ],
    ids=range(9),
)
def test_memory_that_is_not_plain_rows_is_refused_by_name(source):
    with pytest.raises(errors.PyptoProError, match="source"):
        copier("FP32")(source() if callable(source) else source, ones(np.float32))


def test_a_read_only_array_can_be_read_but_not_written():
    frozen, target = np.full((2, 4), 5, np.float32), ones(np.float32)
    frozen.flags.writeable = False
    copier("FP32")(frozen, target)
    assert set(target.flat) == {5}
    with pytest.raises(errors.PyptoProError, match="target"):
        copier("FP32")(ones(np.float32), frozen)
    assert set(frozen.flat) == {5}


@pytest.mark.parametrize("statement", ["pl.simt.atomic_add(frozen, [0], 1)", "alias = frozen; clear(alias)"])
def test_indirect_writes_to_a_read_only_array_are_seen(statement):
    frozen = np.frombuffer(b"\1\0\0\0", np.int32)
    helpers = '@pl.vector_function(mode="simt")\ndef clear(x):\n    x[0] = 0'
    with pytest.raises(errors.PyptoProError, match="frozen"):
        simt_kernel(statement, helpers=helpers, frozen=frozen)[1, 1](frozen)
    assert frozen[0] == 1


@pytest.mark.parametrize("wrap", [np.asarray, lambda array: torch().from_numpy(array)])
def test_views_may_start_anywhere_and_alias(wrap):
    storage = np.arange(20, dtype=np.float32)
    copier("FP32")(wrap(storage)[1:9].reshape(2, 4), wrap(storage)[11:19].reshape(2, 4))
    assert storage.tolist() == [*range(11), *range(1, 9), 19]

    @pl.jit(mode="simt", max_threads=20)
    def kernel(a: pl.Tensor[[20], pl.DT_FP32], b: pl.Tensor[[20], pl.DT_FP32]):
        i = pl.simt.linear_thread_idx()
        a[i] = 1.0
        for _ in pl.range(3):
            b[i] = a[i] * 2.0
        b[i] = a[i] + b[i]

    kernel[1, 20](wrap(storage), wrap(storage))
    assert set(storage) == {16}


@pytest.mark.parametrize(
    "make_row",
    [
        lambda: torch().zeros(4, 1).T,
        lambda: torch().zeros(3, 9)[:1, :4],
        lambda: np.zeros((3, 9), np.float32)[1:2, :4],
    ],
)
def test_the_stride_of_an_axis_of_length_one_does_not_count(make_row):
    row = make_row()
    simt_kernel("row[0, tid] = tid", row=np.zeros((1, 4), np.float32))[1, 4](row)
    assert row.tolist() == [[0, 1, 2, 3]]


def test_a_tensor_that_requires_gradients_can_be_read():
    target = torch().zeros(2, 4)
    copier("FP32")(torch().nn.Parameter(torch().ones(2, 4)), target)
    assert target.sum() == 8


def test_none_is_a_null_tensor():
    out = np.zeros(4, np.int32)
    body = "out[tid] = 7\nif present:\n    out[tid] = optional[tid]"
    kernel = simt_kernel(body, optional=out, present=np.bool_(False), out=out)[1, 4]
    kernel(None, False, out)
    assert out.tolist() == [7] * 4
    with pytest.raises(simtemu.KernelFault) as caught:
        kernel(None, True, out)
    assert caught.value.kind == "out-of-bounds"


@pl.jit(mode="simt", max_threads=1)
def weigh(out: pl.Tensor[[1], pl.DT_INT32], tens: pl.DT_INT32, units: pl.DT_INT32 = 5):
    out[0] = tens * 10 + units


def test_arguments_bind_as_in_python():
    out = np.zeros(1, np.int32)
    for positional, keywords, wanted in [
        ((out, 1, 2), {}, 12),
        ((out, 3), {}, 35),
        ((), {"units": 1, "tens": 4, "out": out}, 41),
    ]:
        weigh[1, 1](*positional, **keywords)
        assert out[0] == wanted
    for positional, keywords in [
        ((out,), {}),
        ((out, 1, 2, 3), {}),
        ((out, 1), {"tens": 2}),
        ((out, 1), {"ones": 2}),
    ]:
        with pytest.raises((TypeError, errors.InvalidArgument)):
            weigh[1, 1](*positional, **keywords)


@cache
def scalar_kernel(name):
    storage = STORAGE[name]
    return simt_kernel("out[0] = value", out=np.zeros(1, storage), value=storage(0))[1, 1]


@pytest.mark.parametrize(
    ("name", "given", "received"),
    [
        ("FP32", 0.1, np.float32(0.1)),
        ("FP32", -1e300, -np.inf),
        ("FP32", 1e-45, 2.0**-149),
        ("FP32", np.float64(2.5), 2.5),
        ("FP32", np.float32(2.5), 2.5),
        ("INT32", True, 1),
        ("INT32", 2**31, -(2**31)),
        ("INT32", np.int64(-3), -3),
        ("INT8", 511, -1),
        ("UINT16", -1, 65535),
        ("INT64", 2**64 + 5, 5),
        ("INT64", -(2**63), -(2**63)),
        ("UINT64", -1, 2**64 - 1),
        ("UINT64", np.uint64(2**63 + 1), 2**63 + 1),
        ("BOOL", True, True),
        ("BOOL", np.True_, True),
    ],
)
def test_scalars_round_and_wrap(name, given, received):
    out = np.zeros(1, STORAGE[name])
    scalar_kernel(name)(out, given)
    assert out[0] == received


@pytest.mark.parametrize(
    ("name", "given"),
    [
        ("FP32", 1),
        ("FP32", True),
        ("FP32", "1.0"),
        ("INT32", 1.0),
        ("INT32", None),
        ("INT32", np.int32([1])),
        ("BOOL", 1),
        ("FP16", 1.0),
        ("BF16", 1.0),
    ],
)
def test_scalars_of_the_wrong_kind_are_refused(name, given):
    with pytest.raises(errors.InvalidType, match="value"):
        scalar_kernel(name)(np.zeros(1, STORAGE[name]), given)
