"""The tools change no result, and do not disturb one another."""

import numpy as np
import pytest

import kernels
import simtemu
from tests.support.profiling import launch_of


@pytest.mark.parametrize("name", ["spmv", "rmsnorm", "histogram"])
def test_all_tools_at_once(name):
    simtemu.install()
    case = kernels.make_case(name, 5003)

    def outputs():
        case.poison_outputs()
        case.launch()
        return [output.tobytes() for output in case.outputs]

    plain, alone = outputs(), launch_of(case.launch)
    with (
        simtemu.options(schedule_seed=3),
        simtemu.trace(block=1, thread=37) as trace,
        simtemu.sanitize() as report,
        simtemu.profile() as profile,
    ):
        assert outputs() == plain
    (launch,) = profile.launches
    assert not report.findings
    assert launch.lines == alone.lines
    for counter, counts in alone.per_thread.items():
        np.testing.assert_array_equal(launch.per_thread[counter], counts)
    assert len(trace.steps) == launch.per_thread["statements"][1, 37] > 0
    assert sum(line.thread_executions for line in launch.lines) == launch.per_thread["statements"].sum()
