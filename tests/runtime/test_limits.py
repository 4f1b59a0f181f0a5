"""Kernels just within each stated limit run, and those past it are refused by name."""

import sys

import numpy as np
import pytest

from simtemu import errors
from simtemu.lowering.statements import lower
from simtemu.runtime import output
from tests import support
from tests.support.scripts import run


def chain_of_elif(arms):
    return "x = 0\nif tid == 0:\n    x = 0\n" + "".join(
        f"elif tid == {arm}:\n    x = {arm}\n" for arm in range(1, arms)
    )


def chain_of_calls(depth, calls=1):
    first = "def f0(x):\n    return x + 1\n"
    return first + "".join(
        f"def f{n}(x):\n    return {' + '.join([f'f{n - 1}(x)'] * calls)}\n" for n in range(1, depth)
    )


def test_deep_kernels_within_the_limits_run():
    out = np.zeros((3, 32), np.int64)
    body = f"{chain_of_elif(280)}out[0, tid] = x\nout[1, tid] = f59(tid)\nout[2, tid] = tid{' + 1' * 450}"
    limit = sys.getrecursionlimit()
    support.run(body, helpers=chain_of_calls(60), out=out)
    assert out.tolist() == [[tid + extra for tid in range(32)] for extra in (0, 1, 450)]
    assert sys.getrecursionlimit() == limit


@pytest.mark.parametrize(
    ("body", "helpers", "message"),
    [
        (chain_of_elif(310), "", "nested over 300 deep"),
        ("x = f69(tid)", chain_of_calls(70), "calls are nested over 64 deep"),
        ("x = tid" + " + 1" * 520, "", "expression is nested over 500 deep"),
    ],
    ids=["elif", "calls", "expression"],
)
def test_nesting_past_a_limit_is_refused(body, helpers, message):
    with pytest.raises(errors.NotSupported, match=message) as caught:
        support.run(body, helpers=helpers)
    assert caught.value.span["line"] > 0


@pytest.mark.parametrize(
    "constant", ["9 ** 9 ** 9", "1 << (1 << 40)", "2 ** (1 << 40) - 1", "[0] * (1 << 40)"]
)
def test_a_huge_constant_is_refused_and_not_computed(constant):
    with pytest.raises(errors.PyptoProError):
        support.run(f"x = {constant}")


@pytest.mark.skipif(sys.platform != "linux", reason="limits the process with setrlimit")
def test_inlining_that_explodes_is_refused_under_a_cap_on_memory_and_time(tmp_path):
    body = f"""{chain_of_calls(50, calls=2)}
@pl.jit(mode="simt", max_threads=32)
def explodes(out: pl.Tensor[[32], pl.DT_INT64]):
    out[0] = f49(pl.simt.linear_thread_idx())

import resource
used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (512 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
try:
    explodes[1, 32](np.zeros(32, np.int64))
except simtemu.errors.NotSupported as error:
    print(error)
"""
    assert "the kernel is too large" in run(tmp_path, body)


@pytest.mark.filterwarnings("ignore::simtemu.PortabilityWarning")
def test_output_is_cut_and_says_so(capsys, monkeypatch):
    monkeypatch.setattr(output, "MAX_WORDS", 100)
    support.run("print(tid)", block=64)
    *printed, _, notice = capsys.readouterr().out.splitlines()
    assert printed == [str(tid) for tid in range(33)]
    assert "output cut after 33 messages" in notice


def test_each_gather_calls_the_one_general_path():
    """A copy at each access would make a kernel with many of them slow to compile."""
    x = np.zeros(32, np.int32)
    program = support.after_passes(support.simt_kernel("x[tid] = x[x[tid]]\n" * 100, x=x)[1, 32], {"x": x})
    module, _ = lower(program, "kernel")
    calls = [line for line in str(module).splitlines() if " call " in line and "gathers.gather" in line]
    assert len(calls) == 100
