"""The enumerations of the C API."""

from enum import IntEnum

from simtemu.ir.vector_enums import MaskPattern

Pat = IntEnum("Pat", {f"PAT_{pattern.name}": pattern.value for pattern in MaskPattern})  # type: ignore[misc]


class asc_position_quarter_mode(IntEnum):
    """The byte of each 32-bit lane that a conversion uses."""

    ASC_DISPERSE_FIRST_QUARTER = 0
    ASC_DISPERSE_SECOND_QUARTER = 1
    ASC_DISPERSE_THIRD_QUARTER = 2
    ASC_DISPERSE_FOURTH_QUARTER = 3


class asc_position_mode(IntEnum):
    """The half of each wide lane that a conversion uses."""

    ASC_POSITION_EVEN = 0
    ASC_POSITION_ODD = 1


class asc_override_strategy(IntEnum):
    """Whether a conversion's name decides if it saturates, or CTRL does."""

    USE_API = 0
    USE_GLOBAL = 1


class asc_saturation_mode(IntEnum):
    """The saturation flags of CTRL."""

    FLOAT = 0
    FLOAT8 = 1
    INT = 2
    CAST = 3


Saturation = IntEnum("Saturation", {"__ASC_NOSAT": 0, "__ASC_SATFINITE": 1})
Fp8Kind = IntEnum("Fp8Kind", {"__ASC_E4M3": 0, "__ASC_E5M2": 1})

SCOPED = (asc_position_quarter_mode, asc_position_mode, asc_override_strategy, asc_saturation_mode)
"""The enumerations that have a public name."""
BARE = (Pat, asc_position_quarter_mode, asc_position_mode, Saturation, Fp8Kind)
"""Those whose members are written on their own."""
