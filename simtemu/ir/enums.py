"""PyPTO Pro's enumerations, with its names and order."""

from enum import Enum, auto


class Option(Enum):
    """Members count from 0, as upstream's do."""

    @staticmethod
    def _generate_next_value_(name: str, start: int, count: int, last_values: list[int]) -> int:
        return count

    def __repr__(self) -> str:
        return f"pl.{type(self).__name__}.{self.name}"


class RoundMode(Option):
    """How a cast picks between the two neighbours of a value."""

    CAST_NONE = auto()
    CAST_RINT = auto()
    CAST_ROUND = auto()
    CAST_FLOOR = auto()
    CAST_CEIL = auto()
    CAST_TRUNC = auto()
    CAST_ODD = auto()


class VFRoundMode(Option):
    """The rounding modes of register conversions. HYBRID is for HF8 only."""

    CAST_ROUND = auto()
    CAST_RINT = auto()
    CAST_FLOOR = auto()
    CAST_CEIL = auto()
    CAST_TRUNC = auto()
    CAST_ODD = auto()
    CAST_HYBRID = auto()


class NpuArch(Option):
    """Chip generations. DAV_3510 is the Ascend 950, the only one with SIMT."""

    DAV_2201 = auto()
    DAV_3510 = auto()
    DAV_9201 = auto()


class TensorLayout(Option):
    ND = auto()
    DN = auto()
    NZ = auto()
    ZN = auto()
    NN = auto()
    ZZ = auto()
    NCHW = auto()
    NCDHW = auto()


class Direction(Option):
    Input = auto()
    Output = auto()


class Extent(Option):
    """An axis whose length comes from the argument: at compile time, or at run time."""

    STATIC = auto()
    DYNAMIC = auto()
