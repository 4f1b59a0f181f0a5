"""The enumerations of PyPTO Pro's register functions, `vf.*`."""

from enum import auto

from simtemu.ir.enums import Option

__all__ = [
    "BinType",
    "CastLayout",
    "DataCopyMode",
    "DuplicatePos",
    "HistType",
    "IndexOrder",
    "LoadDist",
    "MaskPattern",
    "MaskWidth",
    "MemBarMode",
    "MergeMode",
    "PackPart",
    "SaturateMode",
    "SqueezeMode",
    "StoreDist",
]


class MaskPattern(Option):
    """The lanes that `vf.create_mask` enables."""

    ALL = auto()
    ALLF = auto()
    VL1 = auto()
    VL2 = auto()
    VL3 = auto()
    VL4 = auto()
    VL8 = auto()
    VL16 = auto()
    VL32 = auto()
    VL64 = auto()
    VL128 = auto()
    M3 = auto()
    M4 = auto()
    H = auto()
    Q = auto()


class MergeMode(Option):
    """What a result holds in inactive lanes."""

    ZEROING = auto()
    MERGING = auto()


class CastLayout(Option):
    """Which of the narrow places within each wide lane a conversion uses."""

    ZERO = auto()
    ONE = auto()
    TWO = auto()
    THREE = auto()


class SaturateMode(Option):
    """A conversion's own saturation flag. It counts only while bit 60 of CTRL is clear."""

    OFF = auto()
    ON = auto()


class LoadDist(Option):
    """How a load spreads memory over the lanes. A suffix gives the unit, in bits."""

    NORM = auto()
    BRC = auto()
    BRC_B8 = auto()
    BRC_B16 = auto()
    BRC_B32 = auto()
    US = auto()
    US_B8 = auto()
    US_B16 = auto()
    DS = auto()
    DS_B8 = auto()
    DS_B16 = auto()
    UNPK = auto()
    UNPK_B8 = auto()
    UNPK_B16 = auto()
    UNPK_B32 = auto()
    UNPK4 = auto()
    BLK = auto()
    E2B = auto()
    E2B_B16 = auto()
    E2B_B32 = auto()
    DINTLV_B8 = auto()
    DINTLV_B16 = auto()
    DINTLV_B32 = auto()


class StoreDist(Option):
    """How a store gathers the lanes into memory. A suffix gives the lane width, in bits."""

    NORM = auto()
    NORM_B8 = auto()
    NORM_B16 = auto()
    NORM_B32 = auto()
    FIRST_ELEMENT = auto()
    FIRST_ELEMENT_B8 = auto()
    FIRST_ELEMENT_B16 = auto()
    FIRST_ELEMENT_B32 = auto()
    PACK = auto()
    PACK_B16 = auto()
    PACK_B32 = auto()
    PACK_B64 = auto()
    PACK4 = auto()
    PACK4_B32 = auto()
    INTLV = auto()
    INTLV_B8 = auto()
    INTLV_B16 = auto()
    INTLV_B32 = auto()


class DataCopyMode(Option):
    """Whether an access is one run of bytes, or eight 32-byte blocks with a stride."""

    NORM = auto()
    DATA_BLOCK_COPY = auto()
    DATA_BLOCK_LOAD = DATA_BLOCK_COPY


class MemBarMode(Option):
    """The accesses that `vf.mem_bar` orders. A V marks a vector access."""

    VST_VLD = auto()
    VLD_VST = auto()
    VST_VST = auto()
    VST_LD = auto()
    VST_ST = auto()
    VLD_ST = auto()
    ST_VLD = auto()
    ST_VST = auto()
    LD_VST = auto()
    VV_ALL = auto()
    VS_ALL = auto()
    SV_ALL = auto()


class DuplicatePos(Option):
    """The lane that `vf.full` broadcasts."""

    LOWEST = auto()
    HIGHEST = auto()


class IndexOrder(Option):
    """The direction in which `vf.arange` counts."""

    INCREASE_ORDER = auto()
    DECREASE_ORDER = auto()


class PackPart(Option):
    """The half of a register that `vf.pack` fills and `vf.unpack` reads."""

    LOWER = auto()
    UPPER = auto()


class SqueezeMode(Option):
    """Whether `vf.squeeze` records how many bytes it kept."""

    NO_STORE_REG = auto()
    STORE_REG = auto()


class BinType(Option):
    """The values that `vf.histograms` counts: 0 to 127, or 128 to 255."""

    BIN0 = auto()
    BIN1 = auto()


class HistType(Option):
    """Whether a bin of `vf.histograms` includes all lower values."""

    ACCUMULATE = auto()
    FREQUENCY = auto()


class MaskWidth(Option):
    """The width of the lanes that `vf.get_mask_spr` makes a mask for."""

    B16 = auto()
    B32 = auto()
