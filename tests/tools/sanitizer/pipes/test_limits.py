"""What the checker leaves out, and what it does when its memory runs out."""

import numpy as np
import pytest

import simtemu
from simtemu.tools.sanitizer.pipes import tool
from simtemu.tools.sanitizer.pipes.plan import pipe_plan
from tests.support import after_passes, outer_kernel, simt_kernel

TICKET = "pl.simt.threadfence()\npl.simt.atomic_add(x, [0], 1)"


@pytest.mark.parametrize(
    ("body", "is_idle"),
    [
        ("x[tid] += 1\npl.simt.syncthreads()\nx[tid] += 1", True),
        (f"x[tid] += 1\n{TICKET}", True),
        (f"x[tid] += 1\n{TICKET}\nx[tid] += 1", False),
    ],
)
def test_a_simt_kernel_is_checked_only_if_it_reads_before_and_after_blocks_meet(body, is_idle):
    x = np.zeros(32, np.int32)
    launch = simt_kernel(body, x=x)[1, 32]
    assert pipe_plan(after_passes(launch, {"x": x}, tools=("pipes",))).is_idle == is_idle


def test_a_launch_that_outgrows_the_checker_keeps_its_result(monkeypatch):
    monkeypatch.setattr(tool, "LARGEST_HEAP", 4 << 20)
    x = np.zeros(1 << 20, np.int32)
    kernel = outer_kernel("for i in pl.range(0, x.shape[0], 16):\n    x[i] = 1", x=x)
    with pytest.warns(RuntimeWarning, match="stopped checking its pipes"), simtemu.sanitize() as report:
        kernel[2](x)
    assert (report.findings, x.sum()) == ([], x.size // 16)
