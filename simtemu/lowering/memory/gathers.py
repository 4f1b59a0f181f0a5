"""Loads and stores whose offsets are known only at run time. They are shared routines, as in `general_paths`.

They use no gather instruction, which is slower than scalar loads on most CPUs that have only AVX2. But
neighbouring lanes often read neighbouring elements, which two vector loads and a permutation then serve.
"""

from __future__ import annotations

from llvmlite import ir

from simtemu.codegen.code import Pointer, lowest_bit
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir.types import ALL_LANES, INT32, INT64, UINT32, WARP_SIZE, DType
from simtemu.lowering.memory import general_paths
from simtemu.lowering.memory.permutations import GROUP, WINDOW
from simtemu.numerics import warp

_FEW_LANES = 6


def gather(
    start: Pointer,
    size: Lanes,
    places: Pointer,
    mask: Lanes,
    data: Pointer,
    details: Pointer,
    *,
    dtype: DType,
    index: DType,
    is_checked: bool,
    is_loaded: bool,
) -> Lanes:
    """Load each active lane's element: from windows of memory if the offsets look close, or one by one.

    Offsets that were loaded are seldom close, so for those both sampled groups of lanes must look close.
    """
    code, careful, scalar = start.code, start.code.label(), start.code.label()
    with code.when(warp.count_bits(mask) <= _FEW_LANES):
        _gather_few(start, size, places, mask, data, dtype, index, careful)
    if warp.can_permute(dtype):
        one, other = (_looks_close(places.element(lane, index), index) for lane in (0, WARP_SIZE - GROUP))
        code.jump_if(~(one & other if is_loaded else one | other) | (size < WINDOW), scalar)
        _gather_windows(start, size, places, mask, data, dtype, index, scalar)
    code.place(scalar)
    offsets = places.load(index, WARP_SIZE)
    with code.when(mask != ALL_LANES):
        # Inactive lanes read what an active one reads.
        places.store(warp.blend(mask, offsets, places.element(lowest_bit(mask), index).load(index)))
    if is_checked:
        code.jump_if(general_paths.any_outside(places.load(index, WARP_SIZE), size), careful, likely=False)
    general_paths.load_each(_elements(start, places, dtype, index), data, dtype)
    code.finish(mask.like(0))
    code.place(careful)
    return _walk(start, size, places, mask, data, details, dtype=dtype, index=index, storing=False)


def _gather_few(
    start: Pointer,
    size: Lanes,
    places: Pointer,
    mask: Lanes,
    data: Pointer,
    dtype: DType,
    index: DType,
    otherwise: ir.Block,
) -> None:
    """Blend each element into a vector, since the caller's vector load would stall on small stores."""
    code = start.code
    found = code.cell(code.lanes(0, dtype).broadcast(WARP_SIZE))
    with code.each_bit(mask) as lane:
        offset = places.element(lane, index).load(index).to(INT64)
        code.jump_if(offset.bits >= size.bits, otherwise, likely=False)
        is_own = code.lanes(range(WARP_SIZE), dtype) == lane.to(dtype)
        found.set(where(is_own, start.element(offset, dtype).load(dtype), found.get()))
    data.store(found.get())
    code.finish(mask.like(0))


def _looks_close(group: Pointer, index: DType) -> Lanes:
    return (group.element(GROUP - 1, index).load(index) - group.load(index)).bits < WINDOW


def _gather_windows(
    start: Pointer,
    size: Lanes,
    places: Pointer,
    mask: Lanes,
    data: Pointer,
    dtype: DType,
    index: DType,
    otherwise: ir.Block,
) -> None:
    """Load group by group, from a window that starts at the group's first offset, or else lane by lane."""
    code = start.code
    with code.count(WARP_SIZE, GROUP) as first:
        own, result, done = places.element(first, index), data.element(first, dtype), code.label()
        active = warp.lanes_of(mask >> first.to(UINT32), index, GROUP)
        # The buffer's last window serves the offsets near its end.
        low = own.load(index).to(INT64).clamp(0, (size - WINDOW).min(index.highest - WINDOW))
        within = where(active, own.load(index, GROUP) - low.to(index), 0)
        with code.when(~(within & -WINDOW != 0).reduce("or"), likely=True):
            halves = [start.element(low + half, dtype).load(dtype, GROUP) for half in (0, GROUP)]
            result.store(warp.permute(halves, within.to(INT32)))
            code.jump(done)
        own.store(own.load(index, GROUP) & -active.to(index))
        code.jump_if(general_paths.any_outside(own.load(index, GROUP), size), otherwise, likely=False)
        general_paths.load_each(_elements(start, own, dtype, index, GROUP), result, dtype)
        code.place(done)
    code.finish(mask.like(0))


def scatter(
    start: Pointer,
    size: Lanes,
    places: Pointer,
    mask: Lanes,
    data: Pointer,
    details: Pointer,
    *,
    dtype: DType,
    index: DType,
) -> Lanes:
    code, offsets, careful = start.code, places.load(index, WARP_SIZE), start.code.label()
    code.jump_if(mask != ALL_LANES, careful)
    code.jump_if(general_paths.any_outside(offsets, size), careful, likely=False)
    first = places.load(index)
    begins_so = places.element(1, index).load(index) - first == 1
    with code.when(begins_so), code.when(general_paths.in_a_row(offsets, size, mask)):
        start.element(first, dtype).store(data.load(dtype, WARP_SIZE))
        code.finish(mask.like(0))
    general_paths.store_each(_elements(start, places, dtype, index), data, dtype)
    code.finish(mask.like(0))
    code.place(careful)
    return _walk(start, size, places, mask, data, details, dtype=dtype, index=index, storing=True)


def _elements(
    start: Pointer, places: Pointer, dtype: DType, index: DType, count: int = WARP_SIZE
) -> list[Pointer]:
    # Without the fence, LLVM takes the offsets out of the vector, which is slower than loading them.
    start.code.builder.fence("acquire")
    if index is INT64:
        return [start.element(places.element(lane, index).load(index), dtype) for lane in range(count)]
    # Loads are what limits a gather, so each fetches two offsets. Offsets in range are not negative.
    pairs = [places.element(pair, INT64).load(INT64).bits for pair in range(count // 2)]
    return [start.element(half, dtype) for pair in pairs for half in (pair.to(UINT32), pair >> 32)]


def _walk(start: Pointer, size: Lanes, *rest: Pointer | Lanes, **options: object) -> Lanes:
    return start.code.call_shared(
        general_paths.walk, (UINT32, 1), start, size, size.like(0), *rest, **options
    )
