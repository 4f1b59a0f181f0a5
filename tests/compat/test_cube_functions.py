"""`torch_npu`'s scale words and storage formats."""

import gc

import numpy as np
import pytest

from simtemu import errors
from simtemu.runtime.arguments import nz_tensors
from tests.oracles import cube
from tests.support import define

torch = pytest.importorskip("torch")

SWAP_BYTES = """
@pl.jit()
def kernel(x: pl.Ptr[pl.DT_UINT8], seen: pl.Ptr[pl.DT_UINT8], new: pl.Ptr[pl.DT_UINT8], size: pl.DT_INT64):
    tile = pl.make_tile_group(type=pl.TileType([1, 32768], pl.DT_UINT8), addrs=0, mutex_ids=[0]).current()
    with pl.section_vector():
        pl.set_validshape(tile, [1, size])
        pl.load(tile, pl.make_tensor(x, [1, size]), [0, 0])
        pl.store(pl.make_tensor(seen, [1, size]), tile, [0, 0])
        pl.load(tile, pl.make_tensor(new, [1, size]), [0, 0])
        pl.store(pl.make_tensor(x, [1, size]), tile, [0, 0])
"""


@pytest.fixture
def torch_npu():
    import torch_npu

    return torch_npu


@pytest.fixture(scope="module")
def swap_bytes():
    return define(SWAP_BYTES).kernel


def test_scale_words(torch_npu):
    scale = torch.tensor([[1.0, -0.1, 1 + 2**-10 - 2**-23, 0.0]], device="npu")
    words = torch_npu.npu_trans_quant_param(scale)
    assert (words.dtype, words.device.type) == (torch.int64, "npu")
    assert words.tolist() == [[0x4000_3F800000, 0x4000_BDCCC000, 0x4000_3F800000, 0x4000_00000000]]
    rounded = torch_npu.npu_trans_quant_param(scale[0], round_mode=1)
    assert rounded.tolist() == [0x4000_3F800000, 0x4000_BDCCC000, 0x4000_3F802000, 0x4000_00000000]


def test_offsets_are_rounded_and_clamped(torch_npu):
    offsets = torch.tensor([2.5, -1.4, 300.0, -300.0])
    for scale in (torch.full([4], 2.0), torch.tensor([2.0])):
        words = torch_npu.npu_trans_quant_param(scale, offsets)
        assert words.tolist() == cube.scale_word(2.0, [2, -1, 255, -256], signed=True).tolist()


@pytest.mark.parametrize(
    ("error", "call"),
    [
        (errors.InvalidType, "npu_trans_quant_param(torch.ones(4).half())"),
        (errors.InvalidType, "npu_trans_quant_param(0.5)"),
        (errors.InvalidShape, "npu_trans_quant_param(torch.ones(2, 4))"),
        (errors.InvalidShape, "npu_trans_quant_param(torch.ones(4), torch.ones(3))"),
        (errors.InvalidVal, "npu_trans_quant_param(torch.ones(4), round_mode=2)"),
        (errors.NotSupported, "npu_format_cast(torch.ones(4, 4), 3)"),
        (errors.InvalidShape, "npu_format_cast(torch.ones(4), 29)"),
    ],
)
def test_bad_arguments(torch_npu, error, call):
    with pytest.raises(error):
        eval(f"torch_npu.{call}")


@pytest.mark.parametrize(
    ("dtype", "shape"), [("float16", (32, 48)), ("float32", (2, 19, 13)), ("int8", (5, 70))]
)
def test_a_kernel_sees_nz_bytes_and_torch_the_values(torch_npu, swap_bytes, dtype, shape):
    before, after = np.random.default_rng(0).integers(1, 100, (2, *shape)).astype(dtype)
    packed_before, packed_after = (
        np.concatenate([cube.nz(matrix) for matrix in each.reshape(-1, *shape[-2:])])
        for each in (before, after)
    )
    original = torch.from_numpy(before).npu()
    x = torch_npu.npu_format_cast(original, 29)
    assert torch.equal(x.cpu(), original.cpu())
    seen = np.zeros_like(packed_before)
    swap_bytes(seen=seen, x=x.view(torch.uint8), new=packed_after, size=seen.nbytes)
    np.testing.assert_array_equal(seen, packed_before)
    np.testing.assert_array_equal(x.cpu().numpy(), after)
    np.testing.assert_array_equal(original.cpu().numpy(), before)
    assert [torch_npu.get_npu_format(each) for each in (x, original, x.cpu())] == [29, 2, 2]

    plain, seen = torch_npu.npu_format_cast(x, torch_npu.Format.ND), np.zeros_like(after)
    swap_bytes(plain, seen, after, after.nbytes)
    np.testing.assert_array_equal(seen, after)


def test_the_format_goes_with_its_storage(torch_npu):
    gc.collect()
    count = len(nz_tensors.storages)
    row = torch_npu.npu_format_cast(torch.ones(16, 16).npu(), 29)[0]
    gc.collect()
    assert torch_npu.get_npu_format(row) == 29
    del row
    assert len(nz_tensors.storages) == count
