"""The enumerations of the C API."""

from enum import IntEnum

from simtemu.ir import control
from simtemu.ir.vector_enums import MaskPattern

Pat = IntEnum("Pat", {f"PAT_{pattern.name}": pattern.value for pattern in MaskPattern})  # type: ignore[misc]


class asc_position_quarter_mode(IntEnum):
    """The byte of each 32-bit lane that a conversion uses."""

    DISPERSE_FIRST_QUARTER = ASC_DISPERSE_FIRST_QUARTER = 0
    DISPERSE_SECOND_QUARTER = ASC_DISPERSE_SECOND_QUARTER = 1
    DISPERSE_THIRD_QUARTER = ASC_DISPERSE_THIRD_QUARTER = 2
    DISPERSE_FOURTH_QUARTER = ASC_DISPERSE_FOURTH_QUARTER = 3


class asc_position_mode(IntEnum):
    """The half of each wide lane that a conversion uses."""

    EVEN = ASC_POSITION_EVEN = 0
    ODD = ASC_POSITION_ODD = 1


class asc_override_strategy(IntEnum):
    """Whether a conversion's name decides if it saturates, or CTRL does."""

    USE_API = 0
    USE_GLOBAL = 1


class asc_saturation_mode(IntEnum):
    """The saturation flags of CTRL. A member's value is its bit number."""

    FLOAT = control.FLOATS_OVERFLOW
    FLOAT8 = control.KEEP_NAN
    INT = control.INTEGERS_SATURATE
    CAST = control.CASTS_WRAP


Saturation = IntEnum("Saturation", {"__ASC_NOSAT": 0, "__ASC_SATFINITE": 1})
Fp8Kind = IntEnum("Fp8Kind", {"__ASC_E4M3": 0, "__ASC_E5M2": 1})

SCOPED = (asc_position_quarter_mode, asc_position_mode, asc_override_strategy, asc_saturation_mode)
"""The enumerations that `simtemu.asc` exports by name."""

CONSTANTS: dict[str, IntEnum] = {
    name: member
    for enumeration in (Pat, asc_position_quarter_mode, asc_position_mode, Saturation, Fp8Kind)
    for name, member in enumeration.__members__.items()
    if name.startswith(("PAT_", "ASC_", "__ASC_"))
}
"""The tags: constants that C code writes unqualified. Each stands for one member of an enumeration."""
