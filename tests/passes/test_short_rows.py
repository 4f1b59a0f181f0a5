"""A loop over ragged rows gives the same sums in both of its versions, and has two only where that pays."""

import numpy as np
import pytest

from simtemu.ir import nodes
from tests import support
from tests.support.optimizations import against_guard_page, expecting, fault_of

SUM = """total, last = 0.0, -1
for entry in pl.range(starts[tid], starts[tid + 1]):
    total += x[entry]  # <-
    last = entry
out[tid, 0] = total
out[tid, 1] = last"""


def rows_of(lengths, dtype=np.float32):
    starts = np.append(0, np.cumsum(lengths)).astype(np.int32)
    x = against_guard_page((np.arange(starts[-1]) % 7).astype(dtype))
    return {"x": x, "starts": starts, "out": np.zeros((len(lengths), 2), np.float32)}


@pytest.mark.parametrize(
    ("body", "dtype", "has_gather", "by_lane"),
    [
        (SUM, np.float32, True, [False, True]),
        (SUM, np.float32, False, [True]),
        (SUM, np.int16, True, [True]),
        (SUM.replace("tid + 1])", "tid + 1], 2)"), np.float32, True, [True]),
    ],
)
def test_which_loops_get_two_versions(body, dtype, has_gather, by_lane):
    arguments = rows_of([3] * 40, dtype)
    launch = support.simt_kernel(body, **arguments)[1, 40]
    program = support.after_passes(launch, arguments, has_gather=has_gather)
    assert [scope.by_lane for scope in program.all_of(nodes.Scope) if scope.exit == "break"] == by_lane


def test_warps_on_both_sides_of_the_limit():
    lengths = np.random.default_rng(0).integers(0, 13, 100)
    lengths[[5, 40, 99]] = 24, 25, 3
    arguments = rows_of(lengths)
    x, starts, out = arguments.values()
    with expecting("short rows"):
        support.run(SUM, block=100, **arguments)
    assert out[:, 0].tolist() == [row.sum() for row in np.split(x, starts[1:-1])]
    assert out[:, 1].tolist() == np.where(lengths, starts[1:] - 1, -1).tolist()


@pytest.mark.parametrize("overrun", [2, 100])
def test_a_last_row_that_runs_past_the_end(overrun):
    arguments = rows_of([3] * 40)
    arguments["starts"][-1] += overrun
    fault = fault_of(support.simt_kernel(SUM, **arguments)[1, 40], *arguments.values())
    assert (fault.kind, fault.thread) == ("out-of-bounds", 39)


@pytest.mark.parametrize("bounds", ["starts[tid], starts[tid + 1]", "starts[tid + 1] - starts[tid]"])
def test_a_loop_whose_result_is_unused(bounds):
    arguments = rows_of([3] * 40)
    index = "entry" if "," in bounds else "starts[tid] + entry"
    body = f"for entry in pl.range({bounds}):\n    unused = x[{index}]  # <-\nout[tid, 0] = 1"
    launch = support.simt_kernel(body, **arguments)[1, 40]
    launch(*arguments.values())
    assert arguments["out"][:, 0].all()
    arguments["starts"][-1] += 1
    assert fault_of(launch, *arguments.values()).thread == 39
