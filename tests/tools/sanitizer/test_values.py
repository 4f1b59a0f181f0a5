"""The findings that depend only on values: indices, integer operands and CTRL."""

import itertools
import operator

import numpy as np
import pytest

import simtemu
from tests.support import simt_kernel
from tests.support.twins import Twins

OVERRUNS = {
    "into the next row": Twins("out[tid] = grid[0, tid + 65 - fixed]  # <-"),
    "into the row before": Twins("grid[1, tid - 1 + fixed] = 1  # <-"),
    "an atomic, by a loaded index": Twins("pl.simt.atomic_add(grid, [0, x[tid] * 2 - fixed], 1)  # <-"),
    "a middle axis": Twins(
        "cube[0, tid // (16 + 16 * fixed), tid % 2] = 1  # <-",
        arguments={"cube": np.zeros((2, 2, 2), np.int32)},
    ),
    "in a tile": Twins("tile[0, tid + 65 - fixed] = 1  # <-", outer="LAUNCH"),
    "in outer code": Twins(outer="grid[2, 128 - fixed] = 1  # <-"),
}

EAGER_READS = {
    "and": Twins(
        "i = 1000 - 40 * fixed + tid\nif i < 1024 and x[i] > 0:  # <-\n    out[tid] = 1", severity="warning"
    ),
    "or": Twins("out[tid] = tid == 0 or x[tid - 1 + fixed] > 0  # <-", severity="warning"),
    "past an axis": Twins(
        "i = 100 - 40 * fixed + tid\nout[tid] = i < 128 and grid[0, i] > 0  # <-", severity="warning"
    ),
    "far outside a tile": Twins(
        "tile[0, 0] = 1\nout[0] = fixed == 1 and tile[0, (1 - fixed) * 2**40] > 0  # <-",
        outer="LAUNCH",
        threads=1,
        severity="warning",
    ),
}

ARITHMETIC = {
    "a literal is shifted in 32 bits": Twins("out[tid] = 1 << tid % (33 - fixed)  # <-"),
    "an index overflows": Twins(
        "out[tid] = pl.simt.cast(tid, pl.DT_INT32) * x[1023 - 1023 * fixed] * x[1023] * x[31 + 1]  # <-"
    ),
    "an inactive lane does not count": Twins("if tid >= fixed:\n    out[tid] = 100 // tid  # <-"),
    "a strided sum": Twins("out[tid] = tid + (2**63 - 63 - fixed)  # <-"),
    "a strided product": Twins("out[tid] = (tid + 2**31 - 63 - fixed) * 2**32  # <-"),
    "in outer code": Twins(outer="out[0] = x[3] % fixed  # <-"),
}


def conversion(flag, prepare, dtype="FP8E4M3FN", value="1000.0"):
    return Twins(
        outer=f"""
        {prepare}
        convert(octets, fixed)
        """,
        helpers=f"""
        @pl.vector_function
        def convert(target, fixed):
            mask = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_FP32)
            wide = vf.full({value}, mask, dtype=pl.DT_FP32)
            narrow = vf.astype(wide, mask, dtype=pl.DT_{dtype}{flag})  # <-
            vf.store_align(target, narrow, mask)
        """,
        severity="warning",
    )


_CLEARS = "pl.set_ctrl_spr(60, 60, 1 - fixed)"
SATURATIONS = {
    "asked for": conversion(", saturate=pl.SaturateMode.ON", _CLEARS, "FP16", "1e6"),
    "asked for, with no overflow": conversion(
        ", saturate=pl.SaturateMode.ON", "", "FP16", "1e6 - fixed * 999e3"
    ),
    "by default, with an overflow": conversion("", _CLEARS),
    "by default, without one": conversion("", "", value="1000.0 - fixed * 990.0"),
    "refused": conversion(", saturate=pl.SaturateMode.OFF", "pl.set_ctrl_spr(48, 48, fixed)"),
}

RANGES = {
    "a step of 0": Twins("for i in pl.range(0, 4, fixed):  # <-\n    break"),
    "a negative step in one thread": Twins(
        "for i in pl.range(4, 0, 62 + 2 * fixed - tid):  # <-\n    out[tid] = 1", threads=63
    ),
    "a counter that overflows": Twins(
        outer="""
        for i in pl.range(2**63 - 9, 2**63 - 1, 5 - fixed):  # <-
            if i < 0:
                break
        """
    ),
    "a counter that would overflow after a break": Twins(
        """
        for i in pl.range(2**63 - 99 + tid, 2**63 - 1, 100):  # <-
            if i < 0 or fixed == 1:
                break
        """
    ),
}

CASES = {
    "axis-overrun": OVERRUNS,
    "eager-read": EAGER_READS,
    "undefined-arithmetic": ARITHMETIC | RANGES,
    "ignored-saturation": SATURATIONS,
}


@pytest.mark.parametrize(("kind", "name"), [(kind, name) for kind in CASES for name in CASES[kind]])
def test_a_fault_is_found_and_its_twin_is_clean(kind, name):
    CASES[kind][name].check(kind)


def undefined(expression, a, b, limits):
    """Whether the device leaves this undefined, worked out with Python's integers."""
    if expression in ("a << b", "a >> b"):
        return not 0 <= b < limits.bits
    if expression in ("a // b", "a % b"):
        return b == 0 or a // b > limits.max
    exact = {"a + b": operator.add, "a - b": operator.sub, "a * b": operator.mul}.get(expression)
    result = exact(a, b) if exact else {"-a": -a, "abs(a)": abs(a)}[expression]
    return limits.min < 0 and not limits.min <= result <= limits.max


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.uint32])
def test_every_undefined_operation_is_counted_and_no_other(dtype):
    limits = np.iinfo(dtype)
    root = int(limits.max**0.5)
    edges = [0, 1, 2, 31, 32, 63, 64, root, root + 1, limits.max // 2 + 1, limits.max - 1, limits.max]
    edges += [~edge for edge in edges if limits.min]
    pairs = list(itertools.product(edges, edges))
    expressions = ["a + b", "a - b", "a * b", "a // b", "a % b", "a << b", "a >> b", "-a"]
    expressions += ["abs(a)"] * (limits.min < 0)
    operands, out = np.array(pairs, dtype), np.zeros(len(pairs), dtype)
    body = "\n".join(["a, b = operands[tid, 0], operands[tid, 1]", *(f"out[tid] = {e}" for e in expressions)])
    with simtemu.sanitize() as report:
        simt_kernel(body, operands=operands, out=out)[1, len(pairs)](operands, out)

    counts = {each: sum(undefined(each, a, b, limits) for a, b in pairs) for each in expressions}
    found = {str(each).splitlines()[1].partition("= ")[2]: each.count for each in report.findings}
    assert found == {expression: count for expression, count in counts.items() if count}


def test_what_the_device_defines_draws_no_finding():
    body = """
    lowest, small = x[0] * x[0] << pl.simt.cast(31, pl.DT_INT32), pl.simt.cast(127, pl.DT_INT8)
    absolute = pl.simt.abs
    out[tid] = absolute(lowest) + (small + small) * x[tid] % 5
    out[tid] = (tid - tid * tid) // 2 + x[tid] / flags[0]
    """
    Twins(body).check_clean()


def test_tile_operations_may_wrap():
    Twins(outer="pl.expands(tile, 2**30)\npl.add(tile, tile, tile)\npl.mul(tile, tile, tile)").check_clean()
