"""What an explicit cast lost, lane by lane."""

from __future__ import annotations

from simtemu.codegen.lanes import Lanes
from simtemu.ir.types import FP32, DType
from simtemu.numerics import casts
from simtemu.numerics.rounding import whole, widen


def losses(operand: Lanes, result: Lanes, mode: str) -> dict[str, Lanes]:
    """A BOOL for each kind of loss that this cast can have. One of its two types is a float."""
    if operand.dtype.is_integer:
        back = casts.convert(result, operand.dtype)
        inexact = (back != operand) | _outside(widen(result), operand.dtype)
        return {"inexact": inexact, "overflows": _overflows(operand, result.dtype, mode)}

    value = widen(operand)
    nans = value.is_nan()
    if result.dtype in (FP32, operand.dtype):
        return {"nans": nans}
    if result.dtype.is_integer:
        rounded = whole(value, "TRUNC" if mode == "NONE" else mode)
        overflows = _outside(rounded, result.dtype)
        inexact = (rounded != value) & ~nans | overflows
    else:
        rounded = widen(result)
        inexact = (rounded != value) & ~nans
        overflows = _overflows(operand, result.dtype, mode) & inexact
    return {"inexact": inexact, "overflows": overflows, "underflows": inexact & (rounded == 0), "nans": nans}


def _outside(number: Lanes, dtype: DType) -> Lanes:
    """Whether a whole FP32 is beyond an integer type."""
    return (number < float(dtype.lowest)) | (number >= float(dtype.highest + 1))


def _overflows(operand: Lanes, dtype: DType, mode: str) -> Lanes:
    """The kernel's own result cannot tell, since CTRL may have made it saturate."""
    return widen(casts.scalar_cast(operand, dtype, mode)).is_infinite()
