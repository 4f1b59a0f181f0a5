"""A suite for an Ascend 950, with no word of the emulator in it. Run it here with `pytest --simtemu`."""

import os

import pytest
import torch
import torch_npu


@pytest.fixture(scope="session")
def device():
    index = int(os.environ.get("TILE_FWK_DEVICE_ID", 0))
    if not torch.npu.is_available() or "Ascend950" not in torch.npu.get_device_name(index):
        pytest.skip("needs an Ascend 950")
    torch.npu.set_device(index)
    yield f"npu:{index}"
    torch_npu.npu.empty_cache()
