"""What runs here with a warning although a device may refuse it: debug output, and lenient literals."""

from contextlib import contextmanager

import numpy as np
import pytest

import simtemu
from simtemu import errors
from tests.support import MARK, assert_fault, is_marked, run, run_outer, simt_kernel
from tests.support.snippets import assert_refused, run_snippet


@contextmanager
def warnings_at_marks(count=1):
    with pytest.warns(simtemu.PortabilityWarning) as caught:
        yield
    assert [is_marked(warning.filename, warning.lineno) for warning in caught] == [True] * count


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("call", ["print(block, tid)", r"pl.printf('%u %u\n', block, tid)"])
def test_output_comes_in_block_order(call, workers, capsys):
    body = f"block = pl.simt.block_idx().x\nif tid % 16 == 1:\n    {call}  # <-"
    with warnings_at_marks(), simtemu.options(workers=workers):
        run(body, grid=50, block=40)
    assert capsys.readouterr().out.splitlines() == [
        f"{block} {tid}" for block in range(50) for tid in (1, 17, 33)
    ]


def test_print_shows_each_kind_of_value(capsys):
    values = "'100% {x}', i8(-3), u64(2**64 - 1), f32(2.5), f16(-0.5), bf16(inf), flag(1), 7"
    with warnings_at_marks():
        run_snippet(f"if tid == 0:\n    print({values})  # <-")
    assert capsys.readouterr().out == f"100% {{x}} -3 {2**64 - 1} 2.5 -0.5 inf True 7\n"


def test_printf_takes_c_formats(capsys):
    values = "i32(-12), i8(3), i64(7), u32(255), flag(1), f32(2.5), f32(0.1)"
    call = rf"pl.printf('[%5d|%-4i|%+d|%08x|%u|%.2f|%f]\n', {values})"
    with warnings_at_marks():
        run_snippet(f"if tid == 0:\n    {call}  # <-")
    assert capsys.readouterr().out == "[  -12|3   |+7|000000ff|1|2.50|0.100000]\n"


@pytest.mark.filterwarnings("ignore::simtemu.PortabilityWarning")
@pytest.mark.parametrize(
    "arguments", ["'%s', tid", "'%ld', i64(1)", "'%d'", "'%d', 1, 2", "'%f', i32(1)", "'%d', f32(1)", "tid"]
)
def test_bad_printf_formats(arguments):
    assert_refused(errors.PyptoProError, f"pl.printf({arguments})")


def test_a_failed_pto_assert_prints_and_goes_on(capsys):
    out = np.zeros(4, np.int32)
    with warnings_at_marks():
        run("pl.pto_assert(tid != 2, 'thread %u', tid)  # <-\nout[tid] = 1", block=4, out=out)
    printed = capsys.readouterr().out
    assert printed.count("Assertion failed: tid != 2") == 1 and "thread 2" in printed
    assert out.tolist() == [1] * 4


def test_outer_code_prints_without_a_warning(capsys):
    run_outer("pl.printf('block %d\\n', pl.get_block_idx())\npl.pto_assert(pl.get_block_idx() < 2)", blocks=2)
    assert capsys.readouterr().out == "block 0\nblock 1\n"


def test_output_before_a_fault_is_kept(capsys):
    with warnings_at_marks(2), pytest.raises(simtemu.KernelFault, match="too far") as caught:
        run("print('at', tid)  # <-\nassert tid < 1, 'too far'  # <-", block=2)
    assert_fault(caught, "assertion", block=0, thread=1)
    assert capsys.readouterr().out == "at 0\nat 1\n"


def test_a_line_warns_once_however_often_it_is_reached():
    helpers = "def check(value):\n    assert value >= 0  # <-"
    kernel = simt_kernel("check(tid)\nfor i in pl.range(3):\n    check(i)\ncheck(tid * 1.0)", helpers=helpers)
    with warnings_at_marks():
        kernel[2, 64]()
        kernel[2, 64]()


def test_a_literal_that_fits_the_other_operand_runs():
    calls = ["max(h[0], 0.0)", "min(0, i[0])", "ldexp(f[0], 3)", "fma(h[0], 2.0, h[0])", "mul_hi(i[0], 2)"]
    out = np.zeros(len(calls), np.float32)
    body = "\n".join(f"out[{row}] = pl.simt.{call}  {MARK}" for row, call in enumerate(calls))
    with warnings_at_marks(len(calls)):
        run(body, h=np.float16([-1.5]), i=np.int32([-4]), f=np.float32([1.5]), out=out)
    assert out.tolist() == [0, -4, 12, -4.5, -1]


def test_literals_of_the_right_type_draw_no_warning():
    out = np.float32([-1, 1.5])
    run("out[0] = pl.simt.max(out[0], 0.0)\nout[1] = pl.simt.scalbn(out[1], 3)", block=1, out=out)
    assert out.tolist() == [0, 12]


@pytest.mark.parametrize(
    "call", ["max(i8(1), 128)", "max(u32(1), -1)", "max(i32(1), 0.5)", "ldexp(f32(1), 2**31)"]
)
def test_a_literal_that_does_not_fit_is_refused(call):
    assert_refused(errors.PyptoProError, f"x = pl.simt.{call}")
