"""`histograms`, which reads the variable that it assigns, and `histogram_acc`, which is passed it."""

from __future__ import annotations

from simtemu.frontend.builder import Builder
from simtemu.frontend.terms import Term, as_instance
from simtemu.frontend.vector.operands import (
    RegisterTerm,
    as_mask,
    as_register,
    old_value,
    register_table,
    vector,
)
from simtemu.ir.types import INT16, UINT8, UINT16
from simtemu.ir.vector_enums import BinType, HistType
from simtemu.numerics.registers.histograms import histogram

FUNCTIONS = register_table()


@FUNCTIONS.add("histogram_acc")
def _histogram_acc(
    b: Builder,
    dst: Term,
    src: Term,
    preg: Term,
    bin_type: Term = BinType.BIN0,
    hist_type: Term = HistType.ACCUMULATE,
) -> RegisterTerm:
    """`dst` plus the counts of the active UINT8 lanes. Lane n stands for the value n, or with BIN1 128 + n.

    FREQUENCY counts the lanes that equal that value, and ACCUMULATE all those at or below it.
    """
    x, counts = as_register(src, "histograms", [UINT8]), as_register(dst, "histograms", [UINT16, INT16])
    half = as_instance(bin_type, BinType, "`bin_type`").value
    cumulative = as_instance(hist_type, HistType, "`hist_type`") is HistType.ACCUMULATE
    return RegisterTerm(
        vector(b, histogram, counts.dtype, counts, x, as_mask(preg), half=half, cumulative=cumulative)
    )


@FUNCTIONS.add("histograms")
def _histograms(
    b: Builder, src: Term, preg: Term, bin_type: Term = BinType.BIN0, hist_type: Term = HistType.ACCUMULATE
) -> RegisterTerm:
    """`vf.histogram_acc`, where `dst` is the variable that is assigned."""
    return _histogram_acc(b, old_value(b, UINT16), src, preg, bin_type, hist_type)
