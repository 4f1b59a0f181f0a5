"""What casts lose, against exact arithmetic on their operands and results."""

import math
from fractions import Fraction

import numpy as np
import pytest

from tests.support import STORAGE, long, run, run_outer
from tests.support.profiling import labelled, launch_of

LOSSES = ("inexact", "overflows", "underflows", "nans")
REALS = [0.0, -0.0, 1.0, 0.1, -0.4, -0.6, 2.5, -5.0, 1e-8, 6e-8, 1e-40, 127.5, 128.0, 255.5, -128.5, 2049.0]
REALS += [65504.0, 65519.0, 65520.0, -70000.0, 2.0**31, -(2.0**31), 2.0**32, 2.0**63, -(2.0**63), 2.0**64]
REALS += [3.4e38, math.inf, -math.inf, math.nan]
WHOLES = [0, 1, -1, 255, 257, 2049, 65504, 65519, 65520, 2**24 + 1, 2**31 - 1, -(2**31), 2**53 + 1]
WHOLES += [2**63 - 1, -(2**63), -32768, 32767]
CASTS = {
    "FP32": "FP16 RINT, FP16 TRUNC, FP16 CEIL, BF16 RINT, FP32 NONE, "
    "INT32 NONE, INT32 FLOOR, UINT32 RINT, INT64 CEIL, UINT64 TRUNC",
    "FP16": "FP32 NONE, FP16 NONE, BF16 RINT, INT8 TRUNC, UINT8 TRUNC, INT16 CEIL",
    "BF16": "FP16 RINT, INT32 ROUND",
    "INT32": "FP32 RINT, FP16 RINT, FP16 FLOOR, BF16 CEIL, INT8 NONE",
    "INT64": "FP32 RINT, BF16 TRUNC, UINT32 NONE",
    "UINT64": "FP32 RINT, FP16 RINT",
    "UINT16": "FP16 RINT, BF16 RINT",
}
ROUNDINGS = {
    "NONE": math.trunc,
    "TRUNC": math.trunc,
    "FLOOR": math.floor,
    "CEIL": math.ceil,
    "RINT": round,
    "ROUND": lambda x: math.trunc(Fraction(x) + Fraction(1 if x > 0 else -1, 2)),
}


def losses_of(operand, result, mode):
    """Both are Python numbers, which compare exactly."""
    if isinstance(operand, int) and isinstance(result, int):
        return set()
    if operand != operand:
        return {"nans"}
    if operand == result:
        return set()
    clamped = isinstance(result, int) and (math.isinf(operand) or ROUNDINGS[mode](operand) != result)
    if clamped or math.isinf(result):
        return {"inexact", "overflows"}
    return {"inexact", "underflows"} if result == 0 else {"inexact"}


def numbers(array):
    return array.tolist() if array.dtype.kind in "iu" else array.astype(np.float64).tolist()


@pytest.mark.parametrize(
    "source", [name if name in ("FP32", "BF16", "INT64") else long(name) for name in CASTS]
)
def test_each_loss_by_thread_and_by_line(source):
    with np.errstate(over="ignore"):
        x = np.array(WHOLES if "INT" in source else REALS).astype(STORAGE[source])
    casts = [cast.split() for cast in CASTS[source].split(", ")]
    outs = {f"out{i}": np.zeros(len(x), STORAGE[target]) for i, (target, _) in enumerate(casts)}
    body = "\n".join(
        f"{out}[tid] = pl.simt.cast(x[tid], pl.DT_{target}, mode=pl.RoundMode.CAST_{mode})  # @{out}"
        for out, (target, mode) in zip(outs, casts, strict=True)
    )
    launch = launch_of(run, body, 1, len(x), x=x, **outs)

    lost = {
        name: [losses_of(*pair, mode) for pair in zip(numbers(x), numbers(out), strict=True)]
        for (name, out), (_, mode) in zip(outs.items(), casts, strict=True)
    }
    for loss in LOSSES:
        flags = np.array([[loss in each for each in line] for line in lost.values()])
        assert [getattr(line, loss) for line in labelled(launch).values()] == flags.sum(axis=1).tolist(), loss
        assert launch.per_thread[loss].tolist() == [flags.sum(axis=0).tolist()], loss
    assert launch.per_thread["casts"].tolist() == [[len(casts)] * len(x)]


def test_only_active_lanes_and_explicit_casts_count():
    body = """
        value = x[tid]
        out[tid] = value
        if tid % 2 == 0:
            half = pl.simt.cast(value, pl.DT_FP16)
            shared = pl.simt.cast(x[0], pl.DT_FP16)
    """
    launch = launch_of(run, body, x=np.full(32, 1e6, np.float32), out=np.zeros(32, np.float16))
    assert launch.per_thread["overflows"].tolist() == launch.per_thread["casts"].tolist() == [[2, 0] * 16]


def test_a_cast_that_saturates_still_overflows():
    helpers = """
        @pl.vector_function(mode="simt", max_threads=4)
        def narrow(x, out):
            out[pl.simt.thread_idx().x] = pl.simt.cast(x[pl.simt.thread_idx().x], pl.DT_FP16)
    """
    x, out = np.array([65504, 65510, 1e6, math.inf], np.float32), np.zeros(4, np.float16)
    launch = launch_of(
        run_outer, "pl.set_ctrl_spr(48, 48, 0)\nnarrow[4](x, out)", helpers=helpers, x=x, out=out
    )
    assert out.tolist() == [65504] * 4
    assert launch.per_thread["overflows"].tolist() == [[0, 0, 1, 1]]
    assert launch.per_thread["inexact"].tolist() == [[0, 1, 1, 1]]
