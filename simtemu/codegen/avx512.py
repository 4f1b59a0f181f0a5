"""AVX-512's gather and scatter, for integer elements of 32 or 64 bits at INT32 offsets.

LLVM has portable forms, but its optimiser widens their offsets, which takes twice the instructions.
"""

from __future__ import annotations

from collections.abc import Iterator

from llvmlite import ir

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes, concatenate
from simtemu.ir.types import INT32, DType

_FORMS = {32: "dpi.512", 64: "dpq.512"}


def gather(start: Pointer, dtype: DType, offsets: Lanes, enabled: Lanes) -> Lanes:
    """Lanes that are not enabled touch nothing, and give 0."""
    code, name, parts = start.code, f"llvm.x86.avx512.mask.gather.{_FORMS[dtype.bits]}", []
    zeros, scale = code.lanes(0, dtype).broadcast(offsets.width), code.lanes(dtype.size, INT32).value
    for others, places, mask in _vectors(dtype, zeros, offsets, enabled):
        loaded = code.call_declared(name, others.type, [others, start.value, places, mask, scale])
        parts.append(Lanes(code, loaded, dtype))
    return concatenate(parts)


def scatter(start: Pointer, lanes: Lanes, offsets: Lanes, enabled: Lanes) -> None:
    """Lanes store in ascending order, so at one element the highest stays."""
    code, name = start.code, f"llvm.x86.avx512.mask.scatter.{_FORMS[lanes.dtype.bits]}"
    scale = code.lanes(lanes.dtype.size, INT32).value
    for values, places, mask in _vectors(lanes.dtype, lanes, offsets, enabled):
        code.call_declared(name, ir.VoidType(), [start.value, mask, places, values, scale])


def _vectors(dtype: DType, *operands: Lanes) -> Iterator[list[ir.Value]]:
    """The operands of each instruction, which takes 512 bits of elements."""
    count = 512 // dtype.bits
    for first in range(0, operands[0].width, count):
        yield [each.shuffle(range(first, first + count)).value for each in operands]
