# Written by `python -m tests.stubs`.
# ruff: noqa
# fmt: off
from typing import Any, TypeAlias, overload

_any: Any
from simtemu.ir.enums import AccPhase as AccPhase
from simtemu.ir.enums import AccToVecMode as AccToVecMode
from simtemu.ir.enums import AtomicType as AtomicType
from simtemu.ir.vector_enums import BinType as BinType
from simtemu.ir.enums import CacheLine as CacheLine
from simtemu.ir.vector_enums import CastLayout as CastLayout
CompareMode: Any
from simtemu.ir.enums import CrossCoreSyncMode as CrossCoreSyncMode
DN: Any
DT_BF16: TypeAlias = _any
DT_BOOL: TypeAlias = _any
DT_FP16: TypeAlias = _any
DT_FP32: TypeAlias = _any
DT_FP4: TypeAlias = _any
DT_FP4E1M2: TypeAlias = _any
DT_FP4E2M1: TypeAlias = _any
DT_FP8E4M3FN: TypeAlias = _any
DT_FP8E5M2: TypeAlias = _any
DT_FP8E8M0: TypeAlias = _any
DT_HF4: TypeAlias = _any
DT_HF8: TypeAlias = _any
DT_INT16: TypeAlias = _any
DT_INT32: TypeAlias = _any
DT_INT4: TypeAlias = _any
DT_INT64: TypeAlias = _any
DT_INT8: TypeAlias = _any
DT_UINT16: TypeAlias = _any
DT_UINT32: TypeAlias = _any
DT_UINT4: TypeAlias = _any
DT_UINT64: TypeAlias = _any
DT_UINT8: TypeAlias = _any
DYNAMIC: Any
from simtemu.ir.vector_enums import DataCopyMode as DataCopyMode
class DataType(Any):
    'An element type, such as `pl.DT_FP32`. A "storage" type has no arithmetic.'
from simtemu.ir.enums import DcciDst as DcciDst
from simtemu.ir.vector_enums import DuplicatePos as DuplicatePos
FRACTAL_Z: Any
FRACTAL_Z_3D: Any
from simtemu.ir.enums import FillPadMode as FillPadMode
from simtemu.ir.vector_enums import HistType as HistType
def Img2ColConfig(*args: Any, **kwargs: Any) -> Any:
    'Not emulated: it emulates no convolution.'
from simtemu.ir.vector_enums import IndexOrder as IndexOrder
Input: Any
Layout: Any
from simtemu.ir.vector_enums import LoadDist as LoadDist
from simtemu.ir.vector_enums import MaskPattern as MaskPattern
from simtemu.ir.vector_enums import MaskWidth as MaskWidth
from simtemu.ir.vector_enums import MemBarMode as MemBarMode
from simtemu.ir.enums import MemorySpace as MemorySpace
from simtemu.ir.vector_enums import MergeMode as MergeMode
NC1HWC0: Any
NCDHW: Any
NCHW: Any
ND: Any
NDC1HWC0: Any
NN: Any
NZ: Any
Output: Any
from simtemu.ir.vector_enums import PackPart as PackPart
from simtemu.ir.enums import PipeType as PipeType
class Ptr(Any):
    "A parameter of an outer kernel that takes any tensor's address: `pl.Ptr[dtype]`."
    def __class_getitem__(cls, item: Any) -> Any: ...
    def __getitem__(self, index: Any) -> Any: ...
    def __setitem__(self, index: Any, value: Any) -> None: ...
from simtemu.ir.enums import QuantMode as QuantMode
ReduceMode: Any
from simtemu.ir.enums import ReluPreMode as ReluPreMode
from simtemu.ir.enums import RoundMode as RoundMode
STATIC: Any
from simtemu.ir.enums import STPhase as STPhase
from simtemu.ir.vector_enums import SaturateMode as SaturateMode
from simtemu.ir.enums import SaturationFlagMode as SaturationFlagMode
class Scalar(Any):
    "`pl.Scalar[dtype]` is another spelling of a scalar parameter's annotation."
    def __class_getitem__(cls, item: Any) -> Any: ...
    def __getitem__(self, index: Any) -> Any: ...
    def __setitem__(self, index: Any, value: Any) -> None: ...
SkCap: Any
from simtemu.ir.vector_enums import SqueezeMode as SqueezeMode
from simtemu.ir.vector_enums import StoreDist as StoreDist
from simtemu.ir.enums import SyncAllMode as SyncAllMode
from simtemu.ir.enums import SyncCoreType as SyncCoreType
class Tensor(Any):
    'A parameter in global memory: `pl.Tensor[[rows, columns], dtype]`.'
    def __class_getitem__(cls, item: Any) -> Any: ...
    def __getitem__(self, index: Any) -> Any: ...
    def __setitem__(self, index: Any, value: Any) -> None: ...
from simtemu.ir.enums import TensorLayout as TensorLayout
class Tile(Any):
    'A parameter in the unified buffer: `pl.Tile[[rows, columns], dtype]`. The annotation is optional.'
    def __class_getitem__(cls, item: Any) -> Any: ...
    def __getitem__(self, index: Any) -> Any: ...
    def __setitem__(self, index: Any, value: Any) -> None: ...
from simtemu.ir.enums import TilePad as TilePad
class TileType(Any):
    'The description of a tile: its physical shape, its dtype, and the top-left part that is in use. A `valid_shape` of None or -1 is set at run time by `pl.set_validshape`, and is the whole tile until then.'
    def __init__(self: Any, shape: Any, dtype: Any, target_memory: Any = ..., valid_shape: Any = ..., layout: Any = ..., fractal: Any = ..., pad: Any = ..., compact: Any = ...) -> None: ...
from simtemu.ir.enums import VFRoundMode as VFRoundMode
class Vf:
    @staticmethod
    def abs(src: Any, preg: Any, **options: Any) -> Any:
        'The magnitude.'
    @staticmethod
    def abs_sub(src0: Any, src1: Any, preg: Any, **options: Any) -> Any:
        '`abs(src0 - src1)`.'
    @staticmethod
    def add(src0: Any, src1: Any, preg: Any, **options: Any) -> Any:
        '`src0 + src1`.'
    @staticmethod
    def addc(src0: Any, src1: Any, carry: Any, preg: Any, **options: Any) -> Any:
        'The mask of the carries out, and `src0 + src1 + carry`.'
    @staticmethod
    def adds(src: Any, scalar: Any, preg: Any, **options: Any) -> Any:
        '`src + scalar`.'
    @staticmethod
    def and_(src0: Any, src1: Any, preg: Any, **options: Any) -> Any:
        "The AND of two registers' bits, or of two masks."
    @staticmethod
    def arange(start: Any, dtype: Any, index_order: Any = ..., **options: Any) -> Any:
        '`start + i` in lane i, or the same lanes in reverse.'
    @staticmethod
    def astype(src: Any, preg: Any, *, dtype: Any, layout: Any = ..., round_mode: Any = ..., saturate: Any = ..., **options: Any) -> Any:
        'Convert each active lane. A value stays within its wide lane, where `layout` picks the narrow place. It rounds to nearest even, or for HF8 with ties away from zero. `saturate` is ON by default from FP32 to an 8-bit float, but has no effect until the kernel calls `pl.set_ctrl_spr(60, 60, 0)`.'
    @staticmethod
    def axpy(src0: Any, src1: Any, preg: Any, **options: Any) -> Any:
        '`src0 * src1 + dst` for a scalar `src1`, rounded once. `dst` is the variable that is assigned.'
    @staticmethod
    def axpy_acc(dst: Any, src0: Any, src1: Any, preg: Any, **options: Any) -> Any:
        '`src0 * src1 + dst` for a scalar `src1`, rounded once.'
    @staticmethod
    def bit_cast(src: Any, dtype: Any, **options: Any) -> Any:
        'The same 256 bytes as lanes of `dtype`.'
    @staticmethod
    def clear_spr(**options: Any) -> Any:
        'Start appending squeezed lanes from offset 0 again.'
    @staticmethod
    def create_addr_reg(*strides: Any, dtype: Any = ..., **options: Any) -> Any:
        "The offset that is each loop's iteration number times its stride, outermost loop first. The older spelling passes the indices too: `(index0, stride0, index1, stride1, ...)`."
    @staticmethod
    def create_mask(pattern: Any = ..., dtype: Any = ..., **options: Any) -> Any:
        'A mask for lanes of `dtype`, from a `pl.MaskPattern`.'
    @staticmethod
    def de_interleave(src0: Any, src1: Any, dtype: Any = ..., **options: Any) -> Any:
        'The even lanes and the odd lanes of `src0` followed by `src1`. For masks, `dtype` gives the width of a lane.'
    @staticmethod
    def div(src0: Any, src1: Any, preg: Any, **options: Any) -> Any:
        '`src0 / src1`: correctly rounded, or for integers cut toward zero.'
    @staticmethod
    def eq(src0: Any, src1: Any, preg: Any, cmp_dtype: Any = ..., **options: Any) -> Any:
        'The mask of the active lanes where `src0 == src1`. `src1` may be a scalar.'
    @staticmethod
    def exp(src: Any, preg: Any, **options: Any) -> Any:
        'e to the power `src`.'
    @staticmethod
    def exp_sub(src0: Any, src1: Any, preg: Any, layout: Any = ..., dtype: Any = ..., **options: Any) -> Any:
        '`exp(src0 - src1)` in FP32. Of FP16 operands, `layout` picks the even or the odd lanes.'
    @staticmethod
    def full(src: Any, preg: Any = ..., dtype: Any = ..., *, pos: Any = ..., mode: Any = ..., **options: Any) -> Any:
        'A scalar in every active lane, or else the first lane of a register, or its last.'
    @staticmethod
    def gather(src: Any, index: Any, preg: Any = ..., data_copy_mode: Any = ..., dtype: Any = ..., **options: Any) -> Any:
        "`src[index[i]]` in lane i, from a tile or a register. A tile's 8-bit elements become 16-bit lanes. With DATA_BLOCK_LOAD, `index[k]` is the byte offset of block k."
    @staticmethod
    def ge(src0: Any, src1: Any, preg: Any, cmp_dtype: Any = ..., **options: Any) -> Any:
        'The mask of the active lanes where `src0 >= src1`. `src1` may be a scalar.'
    @staticmethod
    def get_mask_spr(width: Any = ..., **options: Any) -> Any:
        'The mask that `pl.set_vec_mask` set: its low 64 bits for 32-bit lanes, or all 128 for 16-bit lanes.'
    @staticmethod
    def gt(src0: Any, src1: Any, preg: Any, cmp_dtype: Any = ..., **options: Any) -> Any:
        'The mask of the active lanes where `src0 > src1`. `src1` may be a scalar.'
    @staticmethod
    def histogram_acc(dst: Any, src: Any, preg: Any, bin_type: Any = ..., hist_type: Any = ..., **options: Any) -> Any:
        '`dst` plus the counts of the active UINT8 lanes. Lane n stands for the value n, or with BIN1 128 + n. FREQUENCY counts the lanes that equal that value, and ACCUMULATE all those at or below it.'
    @staticmethod
    def histograms(src: Any, preg: Any, bin_type: Any = ..., hist_type: Any = ..., **options: Any) -> Any:
        '`vf.histogram_acc`, where `dst` is the variable that is assigned.'
    @staticmethod
    def interleave(src0: Any, src1: Any, dtype: Any = ..., **options: Any) -> Any:
        'The two halves of `a0 b0 a1 b1 ...`. For masks, `dtype` gives the width of a lane.'
    @staticmethod
    def le(src0: Any, src1: Any, preg: Any, cmp_dtype: Any = ..., **options: Any) -> Any:
        'The mask of the active lanes where `src0 <= src1`. `src1` may be a scalar.'
    @staticmethod
    def leaky_relu(src: Any, scalar: Any, preg: Any, **options: Any) -> Any:
        '`src`, times `scalar` where it is negative.'
    @staticmethod
    def ln(src: Any, preg: Any, **options: Any) -> Any:
        'The natural logarithm.'
    @staticmethod
    def load(tile: Any, stride: Any = ..., post_update: Any = ..., *, dtype: Any = ..., **options: Any) -> Any:
        "Load a register from any element's address. With a stride, at a cursor that then moves on."
    @staticmethod
    def load_align(tile: Any, offset: Any = ..., dist: Any = ..., *, dtype: Any = ..., post_update: Any = ..., data_copy_mode: Any = ..., block_stride: Any = ..., repeat_stride: Any = ..., **options: Any) -> Any:
        'Load a register, spread as `dist` says. If the variable that is assigned holds a mask, load a mask. With `post_update`, the load is at a cursor, which then moves on by `offset`. A load of strided blocks takes a mask in the place of `offset`.'
    @staticmethod
    def load_unalign(ureg: Any, tile: Any, stride: Any = ..., post_update: Any = ..., *, dtype: Any = ..., **options: Any) -> Any:
        "Load a register from any element's address. With a stride, at a cursor that then moves on."
    @staticmethod
    def load_unalign_init(**options: Any) -> Any:
        'The helper register of a run of unaligned loads, or of stores.'
    @staticmethod
    def load_unalign_pre(ureg: Any, tile: Any, **options: Any) -> Any:
        'Prepare for `vf.load_unalign`.'
    @staticmethod
    def log(src: Any, preg: Any, **options: Any) -> Any:
        'The natural logarithm.'
    @staticmethod
    def log10(src: Any, preg: Any, **options: Any) -> Any:
        'The logarithm to base 10.'
    @staticmethod
    def log2(src: Any, preg: Any, **options: Any) -> Any:
        'The logarithm to base 2.'
    @staticmethod
    def lt(src0: Any, src1: Any, preg: Any, cmp_dtype: Any = ..., **options: Any) -> Any:
        'The mask of the active lanes where `src0 < src1`. `src1` may be a scalar.'
    @staticmethod
    def mask_gen_with_reg_tensor(src: Any, offset: Any = ..., **options: Any) -> Any:
        "The mask that has one of the register's raw bits for each lane, from bit `offset * lanes` on."
    @staticmethod
    def max(src0: Any, src1: Any, preg: Any, **options: Any) -> Any:
        'The larger operand, or NaN if either is.'
    @staticmethod
    def maxs(src: Any, scalar: Any, preg: Any, **options: Any) -> Any:
        'The larger of `src` and `scalar`, or NaN if either is.'
    @staticmethod
    def mem_bar(mode: Any = ..., **options: Any) -> Any:
        'Order accesses to UB. Here they always happen in program order.'
    @staticmethod
    def min(src0: Any, src1: Any, preg: Any, **options: Any) -> Any:
        'The smaller operand, or NaN if either is.'
    @staticmethod
    def mins(src: Any, scalar: Any, preg: Any, **options: Any) -> Any:
        'The smaller of `src` and `scalar`, or NaN if either is.'
    @staticmethod
    def move(src: Any, preg: Any = ..., *, mode: Any = ..., **options: Any) -> Any:
        '`src` in the active lanes. The variable that is assigned keeps the others, unless it is a mask.'
    @staticmethod
    def move_acc(dst: Any, src: Any, preg: Any, *, mode: Any = ..., **options: Any) -> Any:
        '`src` in the active lanes, and `dst` in the others.'
    @staticmethod
    def move_merg(dst: Any, src: Any, preg: Any, *, mode: Any = ..., **options: Any) -> Any:
        '`src` in the active lanes, and `dst` in the others.'
    @staticmethod
    def mul(src0: Any, src1: Any, preg: Any, **options: Any) -> Any:
        '`src0 * src1`.'
    @staticmethod
    def mul_add_dst(src0: Any, src1: Any, preg: Any, **options: Any) -> Any:
        '`src0 * src1 + dst`, rounded once. `dst` is the variable that is assigned.'
    @staticmethod
    def mul_add_dst_acc(dst: Any, src0: Any, src1: Any, preg: Any, **options: Any) -> Any:
        '`src0 * src1 + dst`, rounded once.'
    @staticmethod
    def mul_dst_add(src0: Any, src1: Any, preg: Any, **options: Any) -> Any:
        '`dst * src0 + src1`, rounded once. `dst` is the variable that is assigned.'
    @staticmethod
    def mul_dst_add_acc(dst: Any, src0: Any, src1: Any, preg: Any, **options: Any) -> Any:
        '`dst * src0 + src1`, rounded once.'
    @staticmethod
    def mull(src0: Any, src1: Any, preg: Any, **options: Any) -> Any:
        'The low and the high half of the full product.'
    @staticmethod
    def muls(src: Any, scalar: Any, preg: Any, **options: Any) -> Any:
        '`src * scalar`.'
    @staticmethod
    def muls_cast(src: Any, scalar: Any, preg: Any, dtype: Any = ..., layout: Any = ..., **options: Any) -> Any:
        'The FP32 product `src * scalar`, narrowed to FP16 with ties away from zero.'
    @staticmethod
    def ne(src0: Any, src1: Any, preg: Any, cmp_dtype: Any = ..., **options: Any) -> Any:
        'The mask of the active lanes where `src0 != src1`. `src1` may be a scalar.'
    @staticmethod
    def neg(src: Any, preg: Any, **options: Any) -> Any:
        '`-src`.'
    @staticmethod
    def not_(src: Any, preg: Any, **options: Any) -> Any:
        "The inverse of a register's bits, or of a mask."
    @staticmethod
    def or_(src0: Any, src1: Any, preg: Any, **options: Any) -> Any:
        "The OR of two registers' bits, or of two masks."
    @staticmethod
    def pack(src: Any, dtype: Any = ..., part: Any = ..., **options: Any) -> Any:
        'The low half of each lane, densely, in one half of the result. Of a mask, the even flags.'
    @staticmethod
    def pair_reduce_sum(src: Any, preg: Any, **options: Any) -> Any:
        'The sum of lanes 2i and 2i + 1 in lane i.'
    @staticmethod
    def prelu(src0: Any, src1: Any, preg: Any, **options: Any) -> Any:
        '`src0`, times `src1` where it is negative.'
    @staticmethod
    def reduce_max(src: Any, preg: Any, datablock: Any = ..., **options: Any) -> Any:
        "The largest active lane in lane 0 and its index in lane 1, or each block's in lanes 0 to 7."
    @staticmethod
    def reduce_min(src: Any, preg: Any, datablock: Any = ..., **options: Any) -> Any:
        "The smallest active lane in lane 0 and its index in lane 1, or each block's in lanes 0 to 7."
    @staticmethod
    def reduce_sum(src: Any, preg: Any, datablock: Any = ..., **options: Any) -> Any:
        'The sum of the active lanes in lane 0, or that of each 32-byte block in lanes 0 to 7.'
    @staticmethod
    def relu(src: Any, preg: Any, **options: Any) -> Any:
        '`max(src, 0)`.'
    @staticmethod
    def scatter(tile: Any, src: Any, index: Any, preg: Any, **options: Any) -> Any:
        'Store lane i to `tile[index[i]]`. Of 8-bit lanes, only the even ones are stored.'
    @staticmethod
    def select(src0: Any, src1: Any, preg: Any, **options: Any) -> Any:
        '`src0` in the active lanes, and `src1` in the others. Both may be masks.'
    @staticmethod
    def shift_left(src: Any, shift: Any, preg: Any, **options: Any) -> Any:
        '`src << shift`. `shift` is a scalar or a register.'
    @staticmethod
    def shift_right(src: Any, shift: Any, preg: Any, **options: Any) -> Any:
        '`src >> shift`, keeping the sign of a signed lane. `shift` is a scalar or a register.'
    @staticmethod
    def sqrt(src: Any, preg: Any, **options: Any) -> Any:
        'The square root.'
    @staticmethod
    def squeeze(src: Any, preg: Any, gather_mode: Any = ..., dtype: Any = ..., **options: Any) -> Any:
        'The active lanes, moved to the front. STORE_REG records their bytes for `vf.squeeze_store_unalign`.'
    @staticmethod
    def squeeze_store_unalign(tile: Any, src: Any, ureg: Any, post_update: Any = ..., **options: Any) -> Any:
        'Append the lanes that the last `vf.squeeze` kept, at the offset that `vf.clear_spr` resets.'
    @staticmethod
    def squeeze_store_unalign_post(tile: Any, ureg: Any, stride: Any = ..., post_update: Any = ..., **options: Any) -> Any:
        'End a run of unaligned stores. A stride moves their cursor on.'
    @staticmethod
    def store(tile: Any, src: Any, count: Any = ..., post_update: Any = ..., **options: Any) -> Any:
        "Store the first `count` lanes at any element's address, or with `post_update` append them."
    @staticmethod
    def store_align(tile: Any, src: Any, *more: Any, preg: Any = ..., offset: Any = ..., dist: Any = ..., post_update: Any = ..., data_copy_mode: Any = ..., block_stride: Any = ..., repeat_stride: Any = ..., **options: Any) -> Any:
        '`store_align(tile, src, preg, offset)` stores the active lanes, gathered as `dist` says. Other forms: `(tile, a, b, preg, offset)` for INTLV, `(tile, mask, offset)` for a mask, and `(tile, src, preg, block_stride, repeat_stride)` for strided blocks.'
    @staticmethod
    def store_unalign(tile: Any, src: Any, ureg: Any, count: Any = ..., post_update: Any = ..., **options: Any) -> Any:
        'Append the first `count` lanes. With no count, this is `vf.squeeze_store_unalign`.'
    @staticmethod
    def store_unalign_post(tile: Any, ureg: Any, stride: Any = ..., post_update: Any = ..., **options: Any) -> Any:
        'End a run of unaligned stores. A stride moves their cursor on.'
    @staticmethod
    def sub(src0: Any, src1: Any, preg: Any, **options: Any) -> Any:
        '`src0 - src1`.'
    @staticmethod
    def subc(src0: Any, src1: Any, carry: Any, preg: Any, **options: Any) -> Any:
        'The mask of the carries out, and `src0 - src1 - 1 + carry`. A set carry means no borrow.'
    @staticmethod
    def subs(src: Any, scalar: Any, preg: Any, **options: Any) -> Any:
        '`src - scalar`.'
    @staticmethod
    def truncate(src: Any, preg: Any, **options: Any) -> Any:
        '`src` rounded toward zero, in its own dtype.'
    @staticmethod
    def unalign_reg_for_store(**options: Any) -> Any:
        'The helper register of a run of unaligned loads, or of stores.'
    @staticmethod
    def unpack(src: Any, dtype: Any = ..., part: Any = ..., **options: Any) -> Any:
        'One half of the lanes, extended to twice their width. Of a mask, flag i goes to flag 2i.'
    @staticmethod
    def unsqueeze(preg: Any, dtype: Any = ..., **options: Any) -> Any:
        'For each lane, the number of active lanes before it.'
    @staticmethod
    def update_mask(scalar: Any, dtype: Any = ..., **options: Any) -> Any:
        'A mask of the first `scalar` lanes. The count is taken as UINT32, and the variable does not change.'
    @staticmethod
    def xor(src0: Any, src1: Any, preg: Any, **options: Any) -> Any:
        "The XOR of two registers' bits, or of two masks."
ZN: Any
ZZ: Any
def abs(out: Any, a: Any) -> Any:
    '`out` = abs(a).'
def add(out: Any, a: Any, b: Any) -> Any:
    '`out` = a + b.'
def add_relu(out: Any, a: Any, b: Any) -> Any:
    '`out` = max(a + b, 0).'
def add_relu_cast(out: Any, a: Any, b: Any, *, target_type: Any, mode: Any = ...) -> Any:
    '`out` = max(a + b, 0), converted to the dtype of `out`. By default ties go away from zero.'
def addc(out: Any, a: Any, b: Any, c: Any) -> Any:
    '`out` = a + b + c.'
def addptr(ptr: Any, offset: Any) -> Any:
    'A pointer advanced by `offset` elements.'
def adds(out: Any, a: Any, b: Any) -> Any:
    '`out` = a + b.'
def and_(out: Any, a: Any, b: Any) -> Any:
    '`out` = a & b.'
def ands(out: Any, a: Any, b: Any) -> Any:
    '`out` = a & b.'
def argmax(out: Any, src: Any, tmp: Any, *, dim: Any = ...) -> Any:
    '`row_argmax`, or with `dim=1` `col_argmax`.'
def argmin(out: Any, src: Any, tmp: Any, *, dim: Any = ...) -> Any:
    '`row_argmin`, or with `dim=1` `col_argmin`.'
def astype(value: Any, dtype: Any) -> Any:
    'A scalar converted as C would convert it.'
def axpy(out: Any, a: Any, s: Any) -> Any:
    '`out` = s * a + out.'
def cast(out: Any, a: Any, *, mode: Any = ...) -> Any:
    '`out` = a, converted to the dtype of `out`. By default ties go away from zero.'
def ceildiv(lhs: Any, rhs: Any) -> Any:
    '`(lhs + rhs - 1) // rhs`.'
def col_argmax(out: Any, src: Any, tmp: Any) -> Any:
    '`out[0, c]` = the index of the first maximum of column c.'
def col_argmin(out: Any, src: Any, tmp: Any) -> Any:
    '`out[0, c]` = the index of the first minimum of column c.'
def col_expand(out: Any, src: Any) -> Any:
    '`out[r, c]` = `src[0, c]`.'
def col_expand_add(out: Any, src: Any, scalar: Any) -> Any:
    '`out[r, c]` = `src[r, c] + scalar[0, c]`.'
def col_expand_binop(out: Any, src: Any, scalar: Any, op_type: Any) -> Any:
    '`op_type` 0 to 5 is `col_expand_add`, `_sub`, `_mul`, `_div`, `_max` and `_min`.'
def col_expand_div(out: Any, src: Any, scalar: Any) -> Any:
    '`out[r, c]` = `src[r, c] / scalar[0, c]`.'
def col_expand_expdif(out: Any, src: Any, scalar: Any) -> Any:
    '`out[r, c]` = `exp(src[r, c] - scalar[0, c])`.'
def col_expand_max(out: Any, src: Any, scalar: Any) -> Any:
    '`out[r, c]` = `max(src[r, c], scalar[0, c])`.'
def col_expand_min(out: Any, src: Any, scalar: Any) -> Any:
    '`out[r, c]` = `min(src[r, c], scalar[0, c])`.'
def col_expand_mul(out: Any, src: Any, scalar: Any) -> Any:
    '`out[r, c]` = `src[r, c] * scalar[0, c]`.'
def col_expand_sub(out: Any, src: Any, scalar: Any) -> Any:
    '`out[r, c]` = `src[r, c] - scalar[0, c]`.'
def col_max(out: Any, src: Any, tmp: Any) -> Any:
    '`out[0, c]` = the maximum of column c.'
def col_min(out: Any, src: Any, tmp: Any) -> Any:
    '`out[0, c]` = the minimum of column c.'
def col_prod(out: Any, src: Any, tmp: Any) -> Any:
    '`out[0, c]` = the product of column c.'
def col_reduce(out: Any, src: Any, tmp: Any, op_type: Any) -> Any:
    '`op_type` 0 to 3 is `col_sum`, `_max`, `_min` and `_prod`.'
def col_sum(out: Any, src: Any, tmp: Any) -> Any:
    '`out[0, c]` = the sum of column c.'
def const(value: Any, dtype: Any) -> Any:
    'A constant of the given dtype.'
def constexpr(value: Any) -> Any:
    'Its argument, which must be known at compile time.'
def dequant(out: Any, src: Any, scale: Any, offset: Any) -> Any:
    '`(src - offset[r, 0]) * scale[r, 0]`, in FP32.'
def div(out: Any, a: Any, b: Any) -> Any:
    '`out` = a / b, toward zero for integers.'
def divs(out: Any, a: Any, b: Any) -> Any:
    '`out` = a / b, toward zero for integers.'
def dump_data(data: Any, offsets: Any = ..., shapes: Any = ..., *, workspace: Any = ..., loc: Any = ..., flag: Any = ...) -> Any:
    'Print a tensor or a tile, or the window of it that `offsets` and `shapes` give. A tile in `Acc` goes through `workspace`, a tensor of its dtype, which is overwritten.'
def dynamic_input_dim(ptr: Any, index: Any, axis: Any) -> Any:
    'The length of tensor `index` of a tensor list along an axis.'
def dynamic_input_ptr(ptr: Any, index: Any) -> Any:
    "The address of tensor `index` of a tensor list, as a pointer of the list's dtype."
def eq(out: Any, a: Any, b: Any) -> Any:
    '`out` = a == b, as a UINT8 tile with one bit for each element.'
def exp(out: Any, a: Any) -> Any:
    '`out` = exp(a).'
def expand_add(out: Any, src: Any, scalar: Any, *, dim: Any = ...) -> Any:
    '`row_expand_add`, or with `dim=1` `col_expand_add`.'
def expand_div(out: Any, src: Any, scalar: Any, *, dim: Any = ...) -> Any:
    '`row_expand_div`, or with `dim=1` `col_expand_div`.'
def expand_expdif(out: Any, src: Any, scalar: Any, *, dim: Any = ...) -> Any:
    '`row_expand_expdif`, or with `dim=1` `col_expand_expdif`.'
def expand_max(out: Any, src: Any, scalar: Any, *, dim: Any = ...) -> Any:
    '`row_expand_max`, or with `dim=1` `col_expand_max`.'
def expand_min(out: Any, src: Any, scalar: Any, *, dim: Any = ...) -> Any:
    '`row_expand_min`, or with `dim=1` `col_expand_min`.'
def expand_mul(out: Any, src: Any, scalar: Any, *, dim: Any = ...) -> Any:
    '`row_expand_mul`, or with `dim=1` `col_expand_mul`.'
def expand_sub(out: Any, src: Any, scalar: Any, *, dim: Any = ...) -> Any:
    '`row_expand_sub`, or with `dim=1` `col_expand_sub`.'
def expands(out: Any, s: Any) -> Any:
    '`out` = s.'
def fill_index(out: Any, start: Any) -> Any:
    '`out[0, c]` = start + c.'
def fillpad(out: Any, src: Any, *, mode: Any = ...) -> Any:
    'Copy the valid shape of `src`, and fill the rest of `out` with its `pad` value.'
def fused_mul_add(out: Any, a: Any, b: Any) -> Any:
    '`out` = a * out + b.'
def fused_mul_add_relu(out: Any, a: Any, b: Any) -> Any:
    '`out` = max(a * out + b, 0).'
def gather(out: Any, src: Any, indices_or_k_value: Any, tmp_or_cdst: Any = ..., tmp: Any = ..., *, cmp_mode: Any = ..., offset: Any = ...) -> Any:
    '`out[r, c]` = `src.flat[idx[r, c]]`. With `cmp_mode` it is a search.'
def gatherb(out: Any, src: Any, offsets: Any) -> Any:
    'The 32-byte block j of row r of `out` comes from byte `offsets[r, j]` of `src`.'
def gathermask(out: Any, src: Any, *, pattern_mode: Any) -> Any:
    'Write some columns of `src` back to back. Modes 1 and 2 keep `0::2` and `1::2`, 3 to 6 keep `0::4` to `3::4`, and 7 keeps all.'
def ge(out: Any, a: Any, b: Any) -> Any:
    '`out` = a >= b, as a UINT8 tile with one bit for each element.'
def gemm(acc: Any, l1a: Any, l1b: Any, *, l0a: Any, l0b: Any, m: Any = ..., n: Any = ..., k: Any = ..., init: Any = ..., splitn: Any = ..., splitk: Any = ..., trans_a: Any = ..., trans_b: Any = ..., bias: Any = ...) -> Any:
    'Move two `Mat` tiles to `l0a` and `l0b` and multiply them, whole or in strips. Without `init`, add.'
def gemm_mx(acc: Any, l1a: Any, l1b: Any, l1a_scale: Any, l1b_scale: Any, *, l0a: Any, l0b: Any, scale_a: Any, scale_b: Any, m: Any = ..., n: Any = ..., k: Any = ..., init: Any = ..., trans_a: Any = ..., trans_b: Any = ...) -> Any:
    'As `pl.gemm`, for an MX product. The scales go from `Mat` to `scale_a` and `scale_b`.'
def gemv(dst: Any, a: Any, b: Any, *, phase: Any = ...) -> Any:
    'As `pl.matmul`, for an `a` that is one contiguous row.'
def gemv_acc(dst: Any, acc: Any, a: Any, b: Any, *, phase: Any = ...) -> Any:
    'As `pl.gemv`, but adds to `dst`.'
def gemv_bias(dst: Any, a: Any, b: Any, bias: Any, *, phase: Any = ...) -> Any:
    'As `pl.gemv`, plus the row `bias`.'
def get_block_idx() -> Any:
    'The number of this core among those of its kind.'
def get_block_num() -> Any:
    'The number of blocks in the launch.'
def get_ctrl_spr(start: Any, end: Any) -> Any:
    'Bits `start` to `end` of CTRL, both included.'
def get_cycle() -> Any:
    "A count that rises with every read, and repeats from run to run. It is not the device's time."
def get_saturation_flag(*, mode: Any) -> Any:
    'Whether one kind of saturation is on.'
def get_spr() -> Any:
    'The number of bytes that `vf.squeeze` has kept since `vf.clear_spr`.'
def get_subblock_idx() -> Any:
    "Which of its block's two vector cores this is, or else 0."
def get_subblock_num() -> Any:
    '2 on a vector core of a kernel that has a cube section, or else 1.'
def getval(container: Any, offset: Any) -> Any:
    'One element of a tile or a tensor, by its flat offset. Any integer but a UINT64 comes as an INT64.'
def gt(out: Any, a: Any, b: Any) -> Any:
    '`out` = a > b, as a UINT8 tile with one bit for each element.'
def histogram(dst: Any, src: Any, idx: Any, *, is_msb: Any) -> Any:
    '`dst[r, b]` = how many elements of row r have a top byte of at most b. Without `is_msb`: a low byte, among those whose higher bytes are in `idx`.'
def img2col(*args: Any, **kwargs: Any) -> Any:
    'Not emulated: it emulates no convolution.'
def init_output(tensor: Any, *, offset: Any = ..., size: Any, value: Any = ...) -> Any:
    'Fill `size` elements of a tensor, from a flat offset.'
from simtemu.language.decorators import inline as inline
def insert(dst_tile: Any, src_tile: Any, offset: Any, *, relu_pre_mode: Any = ..., scale: Any = ..., phase: Any = ...) -> Any:
    'Copy the valid shape of a tile into a larger one, at `offset`.'
from simtemu.language.decorators import jit as jit
def le(out: Any, a: Any, b: Any) -> Any:
    '`out` = a <= b, as a UINT8 tile with one bit for each element.'
def load(tile: Any, tensor: Any, offsets: Any, *, order: Any = ...) -> Any:
    "Fill a tile's valid shape from a tensor, starting at `offsets`. `order` names the tensor's two axes."
def load_tile(tile: Any, tensor: Any, tile_offsets: Any, *, order: Any = ...) -> Any:
    'As `pl.load`, with the offsets of the two tile axes counted in whole tiles.'
def log(out: Any, a: Any) -> Any:
    '`out` = the natural logarithm of a.'
def lt(out: Any, a: Any, b: Any) -> Any:
    '`out` = a < b, as a UINT8 tile with one bit for each element.'
def make_ptr(source: Any, dtype: Any = ...) -> Any:
    'The address of a tensor, or a pointer with another dtype.'
def make_tensor(ptr: Any, shape: Any, stride: Any = ..., dtype: Any = ..., *, depth: Any = ..., fwd_ids: Any = ..., bwd_ids: Any = ...) -> Any:
    'A view of a pointer or a tensor. Strides count elements, and are row-major by default. With `depth` it is a ring of slots between the stages of `pl.pipeline`. Here stages take turns, so they use only the first slot.'
def make_tile(tile_type: Any, *, addr: Any, size: Any = ...) -> Any:
    'A tile at byte `addr` of its memory space.'
def make_tile_group(*, type: Any, addrs: Any, mutex_ids: Any = ..., depth: Any = ..., fwd_ids: Any = ..., bwd_ids: Any = ...) -> Any:
    "Tiles that are used in turn, through `next()`, `current()`, `previous()` or `[slot]`. `addrs` is the first slot's address, or a list with one for each."
def make_tuple(**fields: Any) -> Any:
    'An immutable tuple with named fields, which may hold anything.'
def matmul(dst: Any, a: Any, b: Any, bias: Any = ..., /, *, phase: Any = ...) -> Any:
    '`dst = a @ b`, plus the row `bias` if there is one.'
def matmul_acc(dst: Any, acc: Any, a: Any, b: Any, *, phase: Any = ...) -> Any:
    '`dst += a @ b`. `acc` is meant to be `dst`, and is never read.'
def matmul_bias(dst: Any, a: Any, b: Any, bias: Any, *, phase: Any = ...) -> Any:
    'The older spelling of `pl.matmul` with a bias.'
def matmul_mx(dst: Any, a: Any, b: Any, scale_a: Any, scale_b: Any, *, phase: Any = ...) -> Any:
    '`dst = a @ b`, where each group of 32 along K has a power of two as its scale.'
def matmul_mx_acc(dst: Any, acc: Any, a: Any, b: Any, scale_a: Any, scale_b: Any, *, phase: Any = ...) -> Any:
    'As `pl.matmul_mx`, but adds to `dst`.'
def max(lhs: Any, rhs: Any) -> Any:
    'The larger of two scalars.'
def maximum(out: Any, a: Any, b: Any, dim: Any = ...) -> Any:
    '`out` = max(a, b).'
def maxs(out: Any, a: Any, b: Any, dim: Any = ...) -> Any:
    '`out` = max(a, b).'
def min(lhs: Any, rhs: Any) -> Any:
    'The smaller of two scalars.'
def minimum(out: Any, a: Any, b: Any, dim: Any = ...) -> Any:
    '`out` = min(a, b).'
def mins(out: Any, a: Any, b: Any, dim: Any = ...) -> Any:
    '`out` = min(a, b).'
def move(dst: Any, src: Any, offset: Any = ..., *, acc_to_vec_mode: Any = ..., relu_pre_mode: Any = ..., scale: Any = ..., phase: Any = ...) -> Any:
    'Copy a tile, within a space or to another. `offset` picks a window of the larger tile.'
def mrgsort(dst: Any, src: Any, *, block_len: Any) -> Any:
    'Merge each four sorted blocks of `block_len` columns.'
def mrgsort2(src0: Any, src1: Any, dst: Any, tmp: Any, *more: Any, exhausted: Any = ...) -> Any:
    'Merge two to four sorted lists, and keep the records that `dst` has room for. With `exhausted`, stop at the end of any list.'
def mul(out: Any, a: Any, b: Any) -> Any:
    '`out` = a * b.'
def mul_add_dst(out: Any, a: Any, b: Any) -> Any:
    '`out` = a * b + out.'
def mul_cast(out: Any, a: Any, b: Any, *, target_type: Any, mode: Any = ...) -> Any:
    '`out` = a * b, converted to the dtype of `out`. By default ties go away from zero.'
def muls(out: Any, a: Any, b: Any) -> Any:
    '`out` = a * b.'
class mutex:
    @staticmethod
    def mutex_lock(*, pipe: Any, mutex_id: Any, mode: Any = ..., max_mutex_id: Any = ..., mutex_ids: Any = ...) -> Any:
        'Make a pipe wait for a mutex, 0 to 31, and take it.'
    @staticmethod
    def mutex_unlock(*, pipe: Any, mutex_id: Any, mode: Any = ..., max_mutex_id: Any = ..., mutex_ids: Any = ...) -> Any:
        "Release a mutex, once the pipe's earlier work is done."
def ne(out: Any, a: Any, b: Any) -> Any:
    '`out` = a != b, as a UINT8 tile with one bit for each element.'
def neg(out: Any, a: Any) -> Any:
    '`out` = -a.'
def not_(out: Any, a: Any) -> Any:
    '`out` = ~a.'
def or_(out: Any, a: Any, b: Any) -> Any:
    '`out` = a | b.'
def ors(out: Any, a: Any, b: Any) -> Any:
    '`out` = a | b.'
def partadd(out: Any, src0: Any, src1: Any) -> Any:
    "`out` = src0 + src1 within the smaller source's valid shape, and the larger source elsewhere."
def partmax(out: Any, src0: Any, src1: Any) -> Any:
    "`out` = max(src0, src1) within the smaller source's valid shape, and the larger source elsewhere."
def partmin(out: Any, src0: Any, src1: Any) -> Any:
    "`out` = min(src0, src1) within the smaller source's valid shape, and the larger source elsewhere."
def partmul(out: Any, src0: Any, src1: Any) -> Any:
    "`out` = src0 * src1 within the smaller source's valid shape, and the larger source elsewhere."
from simtemu.language import pipeline as pipeline
def printf(fmt: Any, *args: Any, loc: Any = ...) -> Any:
    'Print by a C format with %d, %i, %u, %x, %f and %p. `loc=True` puts the file and line first.'
def prod(out: Any, src: Any, tmp: Any, *, dim: Any = ...) -> Any:
    '`row_prod`, or with `dim=1` `col_prod`.'
def pto_assert(cond: Any, fmt: Any = ..., *args: Any, loc: Any = ...) -> Any:
    'Print a message if `cond` is false. As on the device, the kernel goes on and the host sees no error.'
def quant(out: Any, src: Any, scale: Any, *, mode: Any = ..., offset: Any = ...) -> Any:
    '`src * scale.flat[r]`, to the nearest even INT8. `ASYM` adds `offset.flat[r]` first, and gives UINT8.'
def range(*bounds: Any) -> Any:
    '`pl.range(stop)` or `pl.range(start, stop[, step])`: the INT64 values of a `for` loop, going upward.'
def recip(out: Any, a: Any) -> Any:
    '`out` = 1 / a, toward zero for integers.'
def reinterpret(tile: Any, dtype: Any = ..., shape: Any = ..., layout: Any = ...) -> Any:
    'The same bytes with another dtype, shape or layout. A group keeps its cursor.'
def relu(out: Any, a: Any) -> Any:
    '`out` = max(a, 0).'
def rem(out: Any, a: Any, b: Any) -> Any:
    '`out` = a % b, with the sign of a.'
def reset_ctrl_spr(start: Any, end: Any) -> Any:
    'Give bits of CTRL their documented default. That is 0 for bit 48, which turns saturation on.'
def reset_mask() -> Any:
    'Set every bit of the mask register, as it is when a kernel starts.'
def row_argmax(out: Any, src: Any, tmp: Any) -> Any:
    '`out[r, 0]` = the index of the first maximum of row r.'
def row_argmin(out: Any, src: Any, tmp: Any) -> Any:
    '`out[r, 0]` = the index of the first minimum of row r.'
def row_expand(out: Any, src: Any) -> Any:
    '`out[r, c]` = `src[r, 0]`.'
def row_expand_add(out: Any, src: Any, scalar: Any) -> Any:
    '`out[r, c]` = `src[r, c] + scalar[r, 0]`.'
def row_expand_binop(out: Any, src: Any, scalar: Any, op_type: Any) -> Any:
    '`op_type` 0 to 5 is `row_expand_add`, `_sub`, `_mul`, `_div`, `_max` and `_min`.'
def row_expand_div(out: Any, src: Any, scalar: Any) -> Any:
    '`out[r, c]` = `src[r, c] / scalar[r, 0]`.'
def row_expand_expdif(out: Any, src: Any, scalar: Any) -> Any:
    '`out[r, c]` = `exp(src[r, c] - scalar[r, 0])`.'
def row_expand_max(out: Any, src: Any, scalar: Any) -> Any:
    '`out[r, c]` = `max(src[r, c], scalar[r, 0])`.'
def row_expand_min(out: Any, src: Any, scalar: Any) -> Any:
    '`out[r, c]` = `min(src[r, c], scalar[r, 0])`.'
def row_expand_mul(out: Any, src: Any, scalar: Any) -> Any:
    '`out[r, c]` = `src[r, c] * scalar[r, 0]`.'
def row_expand_sub(out: Any, src: Any, scalar: Any) -> Any:
    '`out[r, c]` = `src[r, c] - scalar[r, 0]`.'
def row_max(out: Any, src: Any, tmp: Any) -> Any:
    '`out[r, 0]` = the maximum of row r.'
def row_min(out: Any, src: Any, tmp: Any) -> Any:
    '`out[r, 0]` = the minimum of row r.'
def row_prod(out: Any, src: Any, tmp: Any) -> Any:
    '`out[r, 0]` = the product of row r.'
def row_reduce(out: Any, src: Any, tmp: Any, op_type: Any) -> Any:
    '`op_type` 0 to 3 is `row_sum`, `_max`, `_min` and `_prod`.'
def row_sum(out: Any, src: Any, tmp: Any) -> Any:
    '`out[r, 0]` = the sum of row r.'
def rsqrt(out: Any, a: Any) -> Any:
    '`out` = 1 / sqrt(a).'
def scatter(out: Any, src: Any, idx: Any) -> Any:
    'Zero all of `out`, and then `out.flat[idx[r, c]]` = `src[r, c]`, over the valid shape of `idx`.'
def section_cube() -> Any:
    '`with pl.section_cube():` holds code of the cube core. Beside it, a block has two vector cores.'
def section_vector() -> Any:
    '`with pl.section_vector():` holds code of the vector cores.'
def select(out: Any, mask: Any, a: Any, b: Any, tmp: Any = ...) -> Any:
    '`out` = a where the bit of `mask` is set, and else b.'
def set_ctrl_spr(start: Any, end: Any, value: Any) -> Any:
    'Set bits `start` to `end` of CTRL. Clearing bit 60 lets `saturate=` take effect.'
def set_mask_count() -> Any:
    'Choose whether the mask register holds a count or flags. On the 950 this changes no result.'
def set_mask_norm() -> Any:
    'Choose whether the mask register holds a count or flags. On the 950 this changes no result.'
def set_saturation_flag(*, mode: Any, enable: Any) -> Any:
    'Switch one kind of saturation on or off.'
def set_stride(tensor: Any, stride: Any) -> Any:
    "Set the steps between a tile's rows and columns in later transfers. Their start does not move."
def set_validshape(tile: Any, shape: Any) -> Any:
    'Set the top-left part that transfers and operations use, for a tile or for every slot of a group.'
def set_vec_mask(mask_high: Any, mask_low: Any) -> Any:
    'Set bits 64 to 127 and bits 0 to 63 of the mask register, which `vf.get_mask_spr` reads.'
def setval(container: Any, offset: Any, value: Any) -> Any:
    'Store one element of a tile or a tensor, by its flat offset.'
def shl(out: Any, a: Any, b: Any) -> Any:
    '`out` = a << b.'
def shls(out: Any, a: Any, b: Any) -> Any:
    '`out` = a << b.'
def shr(out: Any, a: Any, b: Any) -> Any:
    '`out` = a >> b.'
def shrs(out: Any, a: Any, b: Any) -> Any:
    '`out` = a >> b.'
from simtemu.language import simt as simt
def sort32(dst: Any, src: Any, idx: Any, tmp: Any = ...) -> Any:
    'Sort each run of 32 values into records. A shorter last run needs `tmp`.'
def sqrt(out: Any, a: Any) -> Any:
    '`out` = sqrt(a).'
def ssbuf_load(struct: Any, offset: Any) -> Any:
    'Fill a struct from a byte offset in SSBUF.'
def ssbuf_store(struct: Any, offset: Any) -> Any:
    "Copy a struct to a byte offset in SSBUF, which a block's three cores share."
def store(tensor: Any, tile: Any, offsets: Any, *, order: Any = ..., atomic: Any = ..., relu_pre_mode: Any = ..., scale: Any = ..., phase: Any = ...) -> Any:
    "Write a tile's valid shape to a tensor, or with `AtomicAdd` add it. From `Acc`, it may convert."
def store_tile(tensor: Any, tile: Any, tile_offsets: Any, *, order: Any = ..., atomic: Any = ..., relu_pre_mode: Any = ..., scale: Any = ..., phase: Any = ...) -> Any:
    'As `pl.store`, with the offsets of the two tile axes counted in whole tiles.'
def struct(*name: Any, **fields: Any) -> Any:
    '`pl.struct("Name", field=value, ...)` is a mutable record. A field is a scalar or a list of them.'
def struct_array(*size_and_name: Any, **fields: Any) -> Any:
    '`pl.struct_array(n, "Name", field=value, ...)` is `n` structs with the same initial values.'
def sub(out: Any, a: Any, b: Any) -> Any:
    '`out` = a - b.'
def sub_relu(out: Any, a: Any, b: Any) -> Any:
    '`out` = max(a - b, 0).'
def sub_relu_cast(out: Any, a: Any, b: Any, *, target_type: Any, mode: Any = ...) -> Any:
    '`out` = max(a - b, 0), converted to the dtype of `out`. By default ties go away from zero.'
def subs(out: Any, a: Any, b: Any) -> Any:
    '`out` = a - b.'
def sum(out: Any, src: Any, tmp: Any, *, dim: Any = ...) -> Any:
    '`row_sum`, or with `dim=1` `col_sum`.'
class system:
    @staticmethod
    def bar_all() -> Any:
        'Finish all earlier work of this core before any later work starts.'
    @staticmethod
    def bar_fix() -> Any:
        'Finish earlier transfers out of Acc before later ones start.'
    @staticmethod
    def bar_m() -> Any:
        'Finish earlier products before later ones start.'
    @staticmethod
    def bar_mte1() -> Any:
        'Finish earlier moves out of Mat before later ones start.'
    @staticmethod
    def bar_mte2() -> Any:
        'Finish earlier loads before later ones start.'
    @staticmethod
    def bar_mte3() -> Any:
        'Finish earlier stores before later ones start.'
    @staticmethod
    def dcci(target: Any, offset: Any = ..., *, cache_line: Any = ..., dst: Any = ...) -> Any:
        'Write back and drop one line of the scalar cache, or by default all. Here memory is always coherent.'
    @staticmethod
    def dsb(*, scope: Any = ...) -> Any:
        "Wait for the scalar code's own memory accesses. It orders no other pipe, so here it does nothing."
    @staticmethod
    def mutex_lock(*, pipe: Any, mutex_id: Any, mode: Any = ..., max_mutex_id: Any = ..., mutex_ids: Any = ...) -> Any:
        'Make a pipe wait for a mutex, 0 to 31, and take it.'
    @staticmethod
    def mutex_unlock(*, pipe: Any, mutex_id: Any, mode: Any = ..., max_mutex_id: Any = ..., mutex_ids: Any = ...) -> Any:
        "Release a mutex, once the pipe's earlier work is done."
    @staticmethod
    def set_cross_core(*, pipe: Any, event_id: Any, sync_mode: Any = ...) -> Any:
        'Signal other cores, once the earlier work of `pipe` is done. It never blocks.'
    @staticmethod
    def set_mm_layout_transform(*, enabled: Any) -> Any:
        'Choose the order in which the device drains `Acc`. It changes no value.'
    @staticmethod
    def sync_all(workspaces: Any = ..., *, core_type: Any = ..., mode: Any = ...) -> Any:
        'Wait for every vector core of the launch, every cube core, or both.'
    @staticmethod
    def sync_dst(*, set_pipe: Any, wait_pipe: Any, event_id: Any) -> Any:
        'Make `wait_pipe` wait for the flag from `set_pipe`, and lower it.'
    @staticmethod
    def sync_src(*, set_pipe: Any, wait_pipe: Any, event_id: Any) -> Any:
        'Raise a flag for `wait_pipe`, once the earlier work of `set_pipe` is done.'
    @staticmethod
    def wait_cross_core(*, pipe: Any, event_id: Any, sync_mode: Any = ...) -> Any:
        'Wait for a signal from each of the other cores that `sync_mode` names.'
def tensor_view(tensor: Any, offset: Any, shape: Any) -> Any:
    'A window of a tensor, with its strides. `offset` has an entry for each axis, or is a flat one.'
def transpose(out: Any, src: Any) -> Any:
    '`out[c, r]` = `src[r, c]`, over the valid shape of `src`.'
def trap() -> Any:
    'Stop the launch with a `KernelFault`.'
from simtemu.language.decorators import vector_function as vector_function
def xor(out: Any, a: Any, b: Any, tmp: Any = ...) -> Any:
    '`out` = a ^ b.'
def xors(out: Any, a: Any, b: Any, tmp: Any = ...) -> Any:
    '`out` = a ^ b.'
