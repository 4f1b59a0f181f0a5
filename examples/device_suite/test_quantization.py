import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from pypto_pro._errors import InvalidType
from quantization import COLUMNS, ROWS, histogram, quantize

pytestmark = pytest.mark.soc("950")


def quantize_on(device, x):
    codes = torch.empty(ROWS, COLUMNS, dtype=torch.int8, device=device)
    scales = torch.empty(ROWS, device=device)
    quantize[torch.npu.current_stream(), ROWS](x.to(device), codes, scales)
    torch.npu.synchronize()
    return codes.cpu(), scales.cpu()


def test_quantize_matches_torch(device):
    torch.manual_seed(0)
    x = torch.randn(ROWS, COLUMNS)
    codes, scales = quantize_on(device, x)
    torch.testing.assert_close(scales, x.abs().amax(dim=1) / 127)
    assert torch.equal(codes, torch.round(x / scales[:, None]).to(torch.int8))


def test_a_row_of_zeros_gets_scale_one(device):
    codes, scales = quantize_on(device, torch.zeros(ROWS, COLUMNS))
    assert scales.tolist() == [1.0] * ROWS
    assert not codes.any()


@settings(max_examples=50, deadline=None, derandomize=True, database=None)
@given(st.lists(st.floats(-65504, 65504, width=16), min_size=1, max_size=COLUMNS))
def test_a_round_trip_is_within_half_a_step(device, values):
    x = torch.zeros(ROWS, COLUMNS)
    x[-1, : len(values)] = torch.tensor(values)
    codes, scales = quantize_on(device, x)
    error = (codes * scales[:, None] - x).abs()
    assert (error <= 0.501 * scales[:, None]).all()


def test_half_precision_input_is_refused(device):
    with pytest.raises(InvalidType):
        quantize_on(device, torch.zeros(ROWS, COLUMNS, dtype=torch.float16))


@pytest.mark.parametrize("length", [1, 1000])
def test_histogram_counts_every_code(device, length):
    torch.manual_seed(length)
    codes = torch.randint(-128, 128, (length,), dtype=torch.int8, device=device)
    counts = torch.zeros(256, dtype=torch.uint32, device=device)
    histogram[(length + 255) // 256, 256](codes, counts)
    assert counts.cpu().tolist() == torch.bincount(codes.cpu().long() + 128, minlength=256).tolist()
