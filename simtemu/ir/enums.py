"""PyPTO Pro's enumerations, with its names and order."""

from enum import Enum, auto


class Option(Enum):
    """The base class of PyPTO Pro's enumerations. Members are numbered from 0, as upstream's are."""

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
    """How elements lie in memory. ND is row-major, and DN column-major. NZ, ZN, NN and ZZ are the cube's."""

    ND = auto()
    DN = auto()
    NZ = auto()
    ZN = auto()
    NN = auto()
    ZZ = auto()
    NCHW = auto()
    NCDHW = auto()
    NC1HWC0 = auto()
    NDC1HWC0 = auto()
    FRACTAL_Z = auto()
    FRACTAL_Z_3D = auto()


CONVOLUTION_LAYOUTS = (
    TensorLayout.NC1HWC0,
    TensorLayout.NDC1HWC0,
    TensorLayout.FRACTAL_Z,
    TensorLayout.FRACTAL_Z_3D,
)


class Direction(Option):
    Input = auto()
    Output = auto()


class Extent(Option):
    """An axis whose length comes from the argument: at compile time, or at run time."""

    STATIC = auto()
    DYNAMIC = auto()


class MemorySpace(Option):
    """Where a tile lives. Vec is the unified buffer; the others belong to the cube."""

    DDR = auto()
    Vec = auto()
    Mat = auto()
    Left = auto()
    Right = auto()
    Acc = auto()
    Bias = auto()
    Scaling = auto()
    ScaleLeft = auto()
    ScaleRight = auto()


class TilePad(Option):
    """What `pl.fillpad` writes."""

    null = auto()
    zero = auto()
    max = auto()
    min = auto()


class FillPadMode(Option):
    """Whether `pl.fillpad` writes to a tile of the same shape, to a larger one, or in place."""

    NORMAL = auto()
    EXPAND = auto()
    INPLACE = auto()


class AtomicType(Option):
    """Whether `pl.store` overwrites a tensor's elements, or adds to them atomically."""

    AtomicNone = auto()
    AtomicAdd = auto()


class PipeType(Option):
    """The core's pipes. Here they all run in program order."""

    MTE1 = auto()
    MTE2 = auto()
    MTE3 = auto()
    M = auto()
    V = auto()
    S = auto()
    FIX = auto()
    ALL = auto()


class SyncCoreType(Option):
    """The cores that `pl.system.sync_all` waits for: vector, cube, or both."""

    AIV_ONLY = auto()
    AIC_ONLY = auto()
    MIX = auto()


class SyncAllMode(Option):
    """Whether the device's `sync_all` uses hardware or a workspace. Here both are the same."""

    HARD = auto()
    SOFT = auto()


class CacheLine(Option):
    """How much of the data cache `pl.system.dcci` flushes. Here it has no effect."""

    SINGLE_CACHE_LINE = auto()
    ENTIRE_DATA_CACHE = auto()


class DcciDst(Option):
    """The memory that `pl.system.dcci` is for. Here it has no effect."""

    AUTO = auto()
    CACHELINE_OUT = auto()
    CACHELINE_UB = auto()
    CACHELINE_ALL = auto()
    CACHELINE_ATOMIC = auto()


class SaturationFlagMode(Option):
    """The four kinds of saturation that CTRL switches."""

    FLOAT = auto()
    FLOAT8 = auto()
    INT = auto()
    CAST = auto()


class QuantMode(Option):
    """Symmetric or asymmetric quantisation, for `pl.quant`."""

    SYM = auto()
    ASYM = auto()


class AccPhase(Option):
    """Whether a product is the last into its `Acc` tile, for the hardware's own flag. It changes no value."""

    Unspecified = auto()
    Partial = auto()
    Final = auto()


class STPhase(Option):
    """Whether a transfer is the last out of its `Acc` tile, for the same flag."""

    Unspecified = auto()
    Partial = auto()
    Final = auto()


class AccToVecMode(Option):
    """Which vector core gets an `Acc` tile, or along which axis the two split it."""

    SingleModeVec0 = auto()
    SingleModeVec1 = auto()
    DualModeSplitM = auto()
    DualModeSplitN = auto()


class ReluPreMode(Option):
    """The activation that the fixpipe applies."""

    NormalRelu = auto()


class CrossCoreSyncMode(Option):
    """Which cores a flag goes between."""

    INTER_BLOCK = auto()
    INTER_SUBBLOCK = auto()
    INTRA_BLOCK = auto()
    UNICAST_BLOCK = auto()


PUBLIC = (
    AccPhase, AccToVecMode, CrossCoreSyncMode, ReluPreMode, STPhase,
    AtomicType, CacheLine, DcciDst, FillPadMode, MemorySpace, PipeType, QuantMode, RoundMode,
    SaturationFlagMode, SyncAllMode, SyncCoreType, TensorLayout, TilePad, VFRoundMode,
)  # fmt: skip
"""The enumerations that `pl` exports."""
