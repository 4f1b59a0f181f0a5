"""The table of `pl.simt` functions. Checking, lowering, editor stubs and the reference page all read it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

from simtemu.ir.types import (
    BF16,
    BOOL,
    FLOATS,
    FP16,
    FP32,
    INT16,
    INT32,
    INT64,
    INTEGERS,
    UINT16,
    UINT32,
    UINT64,
    DType,
)


@dataclass(frozen=True)
class Operation:
    name: str
    parameters: str
    """As they would stand in a `def`."""
    dtypes: tuple[DType, ...]
    """What the operands may be. They share one dtype, except those in `fixed`."""
    doc: str
    routine: str = ""
    """The function in `simtemu.numerics` that computes it, as "module.function". It gets one `Lanes` for
    each parameter. Without one, the front end has a rule of this name."""
    result: DType | Mapping[DType, DType] | str = "same"
    """A dtype, a dtype for each operand dtype, "same", or a word for the reference page."""
    fixed: Mapping[str, tuple[DType, ...]] = field(default_factory=dict)
    """Parameters with dtypes of their own."""
    tile_dtypes: tuple[DType, ...] = ()
    """For an atomic, what a tile may hold. `dtypes` is then what a tensor may hold."""


WORDS = (INT32, UINT32)
LONGS = (INT64, UINT64)
_VOTES = (BOOL, INT32)
_SHUFFLED = FLOATS + WORDS + LONGS
_REDUCED = (*WORDS, FP16, FP32)


def _query(name: str, result: DType | str, doc: str) -> Operation:
    return Operation(name, "", (), doc, result=result)


def _shuffle(name: str, control: str, dtype: DType, doc: str) -> Operation:
    fixed = {control: (dtype,), "width": (INT32,)}
    return Operation(name, f"value, {control}, width=32", _SHUFFLED, doc, fixed=fixed)


def _atomic(name: str, operands: str, dtypes: tuple[DType, ...], new: str) -> Operation:
    doc = f"Atomically replace the element by {new}, and return the old value."
    in_tiles = tuple(dtype for dtype in dtypes if dtype.bits < 64)
    return Operation(f"atomic_{name}", f"target, offset, {operands}", dtypes, doc, tile_dtypes=in_tiles)


# fmt: off
GROUPS: dict[str, list[Operation]] = {
    "Execution context": [
        _query("thread_idx", "dim3", "The thread's position in its block."),
        _query("block_dim", "dim3", "The block's size."),
        _query("block_idx", "dim3", "The block's position in the grid."),
        _query("grid_dim", "dim3", "The grid's size."),
        _query("linear_thread_idx", UINT32, "The thread's number in its block, x running fastest."),
        _query("warp_size", INT32, "32, as a run-time value."),
    ],
    "Barriers and fences": [
        _query("syncthreads", "none", "Wait for every thread of the block."),
        _query("threadfence_block", "none", "Order this thread's accesses as its block sees them."),
        _query("threadfence", "none", "Order this thread's accesses as every block sees them."),
        Operation("nop", "n", (), "Idle for about `n` cycles, a constant. It has no effect.", result="none"),
    ],
    "Warps": [
        _query("lane_id", INT32, "The thread's number in its warp."),
        _query("lanemask_eq", INT32, "The bit of this lane."),
        _query("lanemask_le", INT32, "The bits of this lane and those below."),
        _query("lanemask_lt", INT32, "The bits of the lanes below this one."),
        _query("lanemask_ge", INT32, "The bits of this lane and those above."),
        _query("lanemask_gt", INT32, "The bits of the lanes above this one."),
        _query("warp_active_mask", UINT32, "The bits of the lanes that run this call."),
        Operation("warp_all", "predicate", _VOTES, "1 if every active lane votes yes.", result=INT32),
        Operation("warp_any", "predicate", _VOTES, "1 if some active lane votes yes.", result=INT32),
        Operation("warp_ballot", "predicate", _VOTES, "The bits of the lanes voting yes.", result=UINT32),
        _shuffle("warp_shfl", "src_lane", INT32, "The value in lane `src_lane` of this segment."),
        _shuffle("warp_shfl_up", "delta", UINT32, "The value `delta` lanes below, or else the lane's own."),
        _shuffle("warp_shfl_down", "delta", UINT32, "The value `delta` lanes above, or else the lane's own."),
        _shuffle("warp_shfl_xor", "lane_mask", INT32, "The value in lane `lane_id() ^ lane_mask`."),
        Operation("warp_reduce_add", "value", _REDUCED, "The sum over active lanes, added as a tree."),
        Operation("warp_reduce_max", "value", _REDUCED, "The largest value of the active lanes."),
        Operation("warp_reduce_min", "value", _REDUCED, "The smallest value of the active lanes."),
    ],
    "Atomics": [
        _atomic("add", "value", WORDS + FLOATS + LONGS, "`old + value`"),
        _atomic("max", "value", WORDS + FLOATS + LONGS, "`max(old, value)`"),
        _atomic("min", "value", WORDS + FLOATS + LONGS, "`min(old, value)`"),
        _atomic("sub", "value", (*WORDS, FP32, *LONGS), "`old - value`"),
        _atomic("exch", "value", (*WORDS, FP32, *LONGS), "`value`"),
        _atomic("cas", "compare, value", (*WORDS, FP32, *LONGS), "`value` if it has the bits of `compare`"),
        _atomic("and", "value", WORDS + LONGS, "the AND of `old` and `value`"),
        _atomic("or", "value", WORDS + LONGS, "the OR of `old` and `value`"),
        _atomic("xor", "value", WORDS + LONGS, "the XOR of `old` and `value`"),
        _atomic("inc", "limit", (UINT32, UINT64), "`0 if old >= limit else old + 1`"),
        _atomic("dec", "limit", (UINT32, UINT64), "`limit if old == 0 or old > limit else old - 1`"),
    ],
    "Cooperative groups": [
        _query("this_thread_block", "ThreadBlock", "The group of the whole block."),
        _query("this_grid", "GridGroup", "The group of the whole launch."),
        _query("coalesced_threads", "CoalescedGroup", "The group of the lanes that are active now."),
        Operation("tiled_partition", "parent, size, /", INTEGERS,
                  "The aligned run of `size` lanes that holds this thread.", result="ThreadBlockTile"),
        Operation("binary_partition", "group, predicate, /", (BOOL, *WORDS, *LONGS),
                  "The members whose predicate agrees with this thread's.", result="CoalescedGroup"),
    ],
    "Conversions": [
        Operation("cast", "value, dtype, *, mode=RoundMode.CAST_NONE", FLOATS + INTEGERS,
                  "Convert a value, rounding by `mode`.", result="dtype"),
        Operation("bitcast", "value, dtype", (FP16, BF16, FP32, INT16, UINT16, *WORDS),
                  "Read a float's bits as an integer of its width, or the reverse.", result="dtype"),
    ],
    "Rounding": [
        Operation("rint", "value, *, dtype=None", FLOATS,
                  "The nearest whole number, ties to even. FP32 may ask for `dtype=pl.DT_INT64`."),
        Operation("round", "value, *, dtype=None", FLOATS,
                  "The nearest whole number, ties away from zero. FP32 may ask for `dtype=pl.DT_INT64`."),
    ],
}
# fmt: on

OPERATIONS = {operation.name: operation for group in GROUPS.values() for operation in group}
