"""Builds what `simtemu.asc` exports from the tables of calls, and introduces it to Numba."""

from __future__ import annotations

from simtemu.asc import arithmetic, conversions, ctrl, from_numba, from_python, memory, registers, tags

CALLS = [*conversions.CALLS, *memory.CALLS, *arithmetic.CALLS, *ctrl.CALLS]
REGISTERS = [registers.MASK, *registers.TYPES.values()]


def public_names() -> dict[str, object]:
    names: dict[str, object] = {kind.__name__: kind for kinds in (REGISTERS, tags.SCOPED) for kind in kinds}
    names |= {member.name: member for enumeration in tags.BARE for member in enumeration}
    for kind in REGISTERS:
        from_numba.teach_register(kind)
    for call in CALLS:
        names[call.name] = function = from_python.function_for(call)
        from_numba.teach_call(function, call)
    return names
