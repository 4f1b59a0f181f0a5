"""Builds what `simtemu.asc` exports from the tables of intrinsics, and declares each name to Numba."""

from __future__ import annotations

from simtemu.asc import arithmetic, conversions, ctrl, from_numba, from_python, memory, registers, tags

INTRINSICS = [*conversions.INTRINSICS, *memory.INTRINSICS, *arithmetic.INTRINSICS, *ctrl.INTRINSICS]
REGISTERS = [registers.MASK, *registers.TYPES.values()]


def public_names() -> dict[str, object]:
    names: dict[str, object] = {kind.__name__: kind for kinds in (REGISTERS, tags.SCOPED) for kind in kinds}
    names |= tags.CONSTANTS
    for kind in REGISTERS:
        from_numba.declare_register(kind)
    for call in INTRINSICS:
        names[call.name] = function = from_python.function_for(call)
        from_numba.declare_intrinsic(function, call)
    return names
