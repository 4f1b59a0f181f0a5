"""How loads spread memory over a register, and how stores gather it back. `size` is a unit's bytes."""

from __future__ import annotations

from simtemu.codegen.lanes import Lanes
from simtemu.ir.types import DType, integer
from simtemu.numerics.registers import masks
from simtemu.numerics.registers.masks import BLOCK_BYTES, REGISTER_BYTES

PACKING = {"NORM": 1, "PACK": 2, "PACK4": 4}


def bytes_read(kind: str, size: int) -> int:
    registers = {"NORM": 1, "DS": 2, "DINTLV": 2, "US": 1 / 2, "UNPK": 1 / 2, "UNPK4": 1 / 4}
    small = {"BRC": size, "E2B": size * masks.BLOCKS, "BLK": BLOCK_BYTES}
    return small.get(kind) or int(registers[kind] * REGISTER_BYTES)


def alignment(kind: str, size: int) -> int:
    """What the byte address of a load or a store must be a multiple of."""
    if kind in ("BRC", "FIRST_ELEMENT"):
        return size
    return min(bytes_read(kind, size), BLOCK_BYTES) if kind == "E2B" else BLOCK_BYTES


def spread(memory: Lanes, *, kind: str, size: int, dtype: DType, phase: int = 0) -> Lanes:
    """The register that a load makes of the bytes it read. "DINTLV" makes two: phases 0 and 1."""
    units, lanes = masks.units(memory, size), range(REGISTER_BYTES // size)
    match kind:
        case "UNPK" | "UNPK4":
            units = units.to(integer(8 * REGISTER_BYTES // units.width))
            units = units.fenced() if units.dtype.bits == 64 else units
        case "DS" | "DINTLV":
            units = units.fenced().shuffle([2 * lane + phase for lane in lanes])
        case "BLK":
            units = units.fenced().shuffle([lane % units.width for lane in lanes])
        case "BRC" | "E2B" | "US":
            units = units.fenced().shuffle([lane * units.width // len(lanes) for lane in lanes])
    return units.view(dtype)


def gathered(x: Lanes, *, kind: str, size: int) -> Lanes:
    """What a store writes for each lane, as unsigned integers."""
    units = masks.units(x, size)
    return units[0] if kind == "FIRST_ELEMENT" else units.to(integer(8 * size // PACKING[kind]))
