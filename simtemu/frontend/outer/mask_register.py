"""The 128-bit mask register. On the 950 it governs no operation, and only `vf.get_mask_spr` reads it."""

from __future__ import annotations

from simtemu.frontend.builder import Builder
from simtemu.frontend.functions import FunctionTable
from simtemu.frontend.terms import Term, as_integer, lift
from simtemu.ir.types import UINT64

FUNCTIONS = FunctionTable()


@FUNCTIONS.add("set_vec_mask")
def _set_vec_mask(b: Builder, mask_high: Term, mask_low: Term) -> None:
    """Set bits 64 to 127 and bits 0 to 63 of the mask register, which `vf.get_mask_spr` reads."""
    for variable, word in zip(b.core.vector_mask, (mask_low, mask_high), strict=True):
        b.set(variable, b.value(as_integer(word, "each half of the mask"), UINT64))


@FUNCTIONS.add("reset_mask")
def _reset_mask(b: Builder) -> None:
    """Set every bit of the mask register, as it is when a kernel starts."""
    _set_vec_mask(b, lift(-1), lift(-1))


@FUNCTIONS.add("set_mask_count", "set_mask_norm")
def _set_mask_mode(b: Builder) -> None:
    """Choose whether the mask register holds a count or flags. On the 950 this changes no result."""
