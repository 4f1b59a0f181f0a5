"""Tensors from `torch.empty` and its like, from one launch to the next, and tensors on the wrong side."""

import numpy as np
import pytest

import simtemu
from tests.support import define

torch = pytest.importorskip("torch")

SOURCE = """
@pl.jit(mode="simt", max_threads=64)
def copy(x: pl.Tensor[[64], pl.DT_FP32], out: pl.Tensor[[64], pl.DT_FP32], count: pl.DT_INT32):
    i = pl.simt.linear_thread_idx()
    value = x[i]
    if i < count:
        out[i] = value

@pl.jit(mode="simt", max_threads=64)
def add(x: pl.Tensor[[64], pl.DT_FP32], out: pl.Tensor[[64], pl.DT_FP32]):
    pl.simt.atomic_add(out, [3], x[pl.simt.linear_thread_idx()])

@pl.jit(auto_mutex=True)
def transfer(x: pl.Tensor[[1, 64], pl.DT_FP32], out: pl.Tensor[[1, 64], pl.DT_FP32], how: pl.DT_INT32):
    kind = pl.TileType(shape=[1, 64], dtype=pl.DT_FP32)
    tile = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0]).current()
    tmp = pl.make_tile_group(type=kind, addrs=256, mutex_ids=[1]).current()
    with pl.section_vector():
        pl.load(tile, x, [0, 0])
        if how == 1:
            pl.row_sum(tile, tile, tmp)
        if how == 2:
            pl.store(out, tile, [0, 0], atomic=pl.AtomicType.AtomicAdd)
        else:
            pl.store(out, tile, [0, 0])
"""
COPY, SUM, ADD = range(3)


@pytest.fixture(scope="module")
def kernels():
    simtemu.install()
    return define(SOURCE)


def empty():
    return torch.empty(64, device="npu")


def ones():
    return torch.ones(64, device="npu")


def findings(launch, *arguments):
    with simtemu.sanitize() as report:
        launch(*arguments)
    return report.findings


def defined_prefix(kernels, tensor):
    """How many leading elements a kernel can copy without a finding, of a few lengths."""
    return max(k for k in (0, 8, 9, 63, 64) if not findings(kernels.copy[1, 64], tensor, ones(), k))


FACTORIES = {
    "torch.empty(64, device='npu')": 0,
    "torch.empty((2, 64), device='npu:0')[1]": 0,
    "torch.empty_strided((64,), (1,), device='npu')": 0,
    "torch.empty_like(ones())": 0,
    "torch.empty_like(torch.ones(64), device='npu')": 0,
    "ones().new_empty(64)": 0,
    "torch.zeros(64, device='npu')": 64,
    "torch.zeros_like(empty())": 64,
    "torch.zeros_like(torch.ones(64), device='npu')": 64,
    "torch.randn(64, device='npu')": 64,
    "torch.tensor([0.0] * 64, device='npu')": 64,
    "torch.zeros(64).npu()": 64,
    "torch.cat([empty()[:32].cpu(), torch.ones(32)]).npu()": 64,
}


@pytest.mark.parametrize("factory", FACTORIES)
def test_only_an_empty_tensor_starts_undefined(kernels, factory):
    assert defined_prefix(kernels, eval(factory)) == FACTORIES[factory]


WRITES = {
    "x.zero_()": 64,
    "x.copy_(torch.ones(64))": 64,
    "x[:] = 1": 64,
    "x[:8] = 1": 8,
    "x[:8] = 1; x[8] = 2": 9,
    "x[:63].fill_(1)": 63,
    "x[::2] = 1; x[1:9:2] = 1": 9,
    "x.view(8, 8)[0].normal_()": 8,
    "x.view(torch.uint8)[:35] = 0": 8,
    "x[torch.arange(64)] = 1": 64,
    "x.data[:8] = 1": 8,
    "torch.add(ones()[:8], 1, out=x[:8])": 8,
    "torch.nn.init.uniform_(x)": 64,
    "torch._foreach_zero_([x])": 64,
    "torch.ops.aten.fill_.Scalar(x, 1)": 64,
    "x.numpy()[:] = 1": 64,
    "x.cpu(); x.sum(); x.requires_grad_(False)": 0,
}


@pytest.mark.parametrize("write", WRITES)
def test_the_host_defines_what_it_writes(kernels, write):
    x = empty()
    assert defined_prefix(kernels, x) == 0
    exec(write, globals(), {"x": x})
    assert defined_prefix(kernels, x) == WRITES[write]


def test_a_launch_defines_what_it_writes(kernels):
    middle = empty()
    assert findings(kernels.copy[1, 64], ones(), middle, 9) == []
    assert defined_prefix(kernels, middle) == 9
    (finding,) = findings(kernels.copy[1, 64], middle, ones(), 10)
    assert (finding.line, finding.other.line, finding.thread, finding.count) == (5, 7, 9, 1)
    assert "reads x[9], which nothing has written" in finding.message
    assert findings(kernels.transfer[1], ones()[None], middle[None], COPY) == []
    assert defined_prefix(kernels, middle) == 64


def test_a_launch_without_the_sanitizer_defines_all_that_it_may_write(kernels):
    source, target = empty(), empty()
    kernels.copy[1, 64](source, target, 9)
    assert (defined_prefix(kernels, source), defined_prefix(kernels, target)) == (0, 64)


def test_an_atomic_needs_a_defined_element(kernels):
    assert "meets an atomic" in findings(kernels.add[1, 64], ones(), empty())[0].message
    assert findings(kernels.add[1, 64], ones(), empty().zero_()) == []
    assert "meets an atomic" in findings(kernels.transfer[1], ones()[None], empty()[None], ADD)[0].message
    assert findings(kernels.transfer[1], ones()[None], ones()[None], ADD) == []


def test_transfers_carry_undefined_bytes_on_chip(kernels):
    x, out = empty()[None], empty()[None]
    assert "nothing but undefined bytes" in findings(kernels.transfer[1], x, out, COPY)[0].message
    x[0, :63] = 1
    assert findings(kernels.transfer[1], x, out, COPY) == []
    (finding,) = findings(kernels.transfer[1], x, out, SUM)
    assert (finding.line, finding.other.line) == (19, 25)
    assert "line 21 mixes" in finding.message
    x[0, 63] = 1
    assert findings(kernels.transfer[1], x, out, SUM) == []


def test_host_tensors_beside_device_ones_draw_a_warning(kernels):
    launch = kernels.copy[1, 64]
    for host in (torch.ones(64), np.ones(64, np.float32)):
        (finding,) = findings(launch, host, ones(), 64)
        assert (finding.kind, finding.severity) == ("host-tensor", "warning")
        assert "`x` on the host, and `out` on the npu" in finding.message
        assert findings(launch, host, torch.ones(64), 64) == []
    assert findings(launch, ones(), ones(), 64) == []
