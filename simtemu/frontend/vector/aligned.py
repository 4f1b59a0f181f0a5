"""`load_align` and `store_align`, with their distributions."""

from __future__ import annotations

from simtemu.errors import InvalidArgument, InvalidVal
from simtemu.frontend.builder import Builder, Unassigned
from simtemu.frontend.terms import Term, as_instance, as_integer
from simtemu.frontend.vector import indexed
from simtemu.frontend.vector.addresses import TileByte
from simtemu.frontend.vector.operands import (
    MaskTerm,
    RegisterTerm,
    as_alike,
    as_flag,
    as_mask,
    as_register,
    register_table,
    vector,
    viewed,
)
from simtemu.ir import nodes as n
from simtemu.ir.types import BOOL, UINT8, DType, integer
from simtemu.ir.vector_enums import DataCopyMode, LoadDist, MemBarMode, StoreDist
from simtemu.numerics.registers import distributions, masks, rearranging
from simtemu.numerics.registers.masks import BLOCK_BYTES, REGISTER_BYTES

FUNCTIONS = register_table()

_MASK_BYTES = {"NORM": 32, "US": 16, "DS": 64, "PACK": 16}


def _split(dist: LoadDist | StoreDist, dtype: DType) -> tuple[str, int]:
    """The kind of a distribution, and its unit in bytes: from its suffix, or else from the register."""
    kind, _, bits = dist.name.partition("_B")
    implied = {"UNPK4": 1, "PACK4": 4, "PACK": max(dtype.size, 2)}.get(kind, dtype.size)
    return kind, int(bits) // 8 if bits else implied


def _mask_bytes(dist: LoadDist | StoreDist) -> int:
    kind, _ = _split(dist, UINT8)
    if kind not in _MASK_BYTES:
        hint = "a mask is loaded by NORM, US or DS, and stored by NORM or PACK"
        raise InvalidVal(f"a mask cannot be moved by {dist!r}", hint)
    return _MASK_BYTES[kind]


def _strided(
    b: Builder, place: TileByte, block_stride: Term, repeat_stride: Term, post_update: bool
) -> indexed.Blocks:
    """The address of each 32-byte block of a strided access."""

    def in_bytes(blocks: Term, default: int) -> n.Value:
        return b.multiply(default if blocks is None else b.index(as_integer(blocks, "a stride")), BLOCK_BYTES)

    stride, step = in_bytes(block_stride, default=1), in_bytes(repeat_stride, default=0)
    start = place.moved(b, step, post_update) if post_update else place
    return lambda block: start.plus(b, b.multiply(block, stride))


@FUNCTIONS.add("load_align")
def _load_align(
    b: Builder,
    tile: Term,
    offset: Term = None,
    dist: Term = LoadDist.NORM,
    *,
    dtype: Term = None,
    post_update: Term = False,
    data_copy_mode: Term = DataCopyMode.NORM,
    block_stride: Term = None,
    repeat_stride: Term = None,
) -> Term:
    """Load a register, spread as `dist` says. If the variable that is assigned holds a mask, load a mask.

    With `post_update`, the load is at a cursor, which then moves on by `offset`.
    A load of strided blocks takes a mask in the place of `offset`.
    """
    place, post_update = TileByte.of(b, tile, "load_align"), as_flag(post_update, "`post_update`")
    dtype, dist = place.lane_type(dtype), as_instance(dist, LoadDist, "`dist`")
    if indexed.by_blocks(data_copy_mode):
        mask = as_mask(offset, "the second argument of a load of blocks")
        return indexed.load_blocks(
            b, _strided(b, place, block_stride, repeat_stride, post_update), mask, dtype
        )
    place = place.moved(b, place.bytes_in(b, offset), post_update)
    target = b.environment.target
    if isinstance(target := target.earlier if isinstance(target, Unassigned) else target, MaskTerm):
        count = _mask_bytes(dist)
        flags = vector(b, masks.from_bits, UINT8, place.load(b, 1, count, min(count, BLOCK_BYTES)))
        return MaskTerm(flags, target.size)

    kind, size = _split(dist, dtype)
    memory = place.load(
        b, size, distributions.bytes_read(kind, size) // size, distributions.alignment(kind, size)
    )
    registers = tuple(
        RegisterTerm(
            vector(b, distributions.spread, dtype, memory, kind=kind, size=size, dtype=dtype, phase=phase)
        )
        for phase in range(2 if kind == "DINTLV" else 1)
    )
    return registers if kind == "DINTLV" else registers[0]


@FUNCTIONS.add("store_align")
def _store_align(
    b: Builder,
    tile: Term,
    src: Term,
    *more: Term,
    preg: Term = None,
    offset: Term = None,
    dist: Term = StoreDist.NORM,
    post_update: Term = False,
    data_copy_mode: Term = DataCopyMode.NORM,
    block_stride: Term = None,
    repeat_stride: Term = None,
) -> None:
    """`store_align(tile, src, preg, offset)` stores the active lanes, gathered as `dist` says.

    Other forms: `(tile, a, b, preg, offset)` for INTLV, `(tile, mask, offset)` for a mask, and
    `(tile, src, preg, block_stride, repeat_stride)` for strided blocks.
    """
    place, post_update = TileByte.of(b, tile, "store_align"), as_flag(post_update, "`post_update`")
    dist, rest = as_instance(dist, StoreDist, "`dist`"), list(more)
    sources = [src, *_take(rest, None)] if dist.name.startswith("INTLV") else [src]
    if not isinstance(src, MaskTerm) or (rest and isinstance(rest[0], MaskTerm)):
        (preg,) = _take(rest, preg)
    if indexed.by_blocks(data_copy_mode):
        block_stride, repeat_stride = _take(rest, block_stride, repeat_stride)
        blocks = _strided(b, place, block_stride, repeat_stride, post_update)
        indexed.store_blocks(b, blocks, as_register(src, "store_align"), as_mask(preg))
    else:
        place = place.moved(b, place.bytes_in(b, *_take(rest, offset)), post_update)
        if isinstance(src, MaskTerm):
            _store_mask(b, place, src.value, _mask_bytes(dist))
        else:
            _store_lanes(b, place, as_alike(sources, "store_align"), preg, dist)
    if rest:
        raise InvalidArgument("vf.store_align() has too many arguments", "it takes (tile, src, preg, offset)")


def _take(positional: list[Term], *keywords: Term) -> list[Term]:
    """The next positional arguments, for those parameters that were not passed by keyword."""
    return [positional.pop(0) if keyword is None and positional else keyword for keyword in keywords]


def _store_mask(b: Builder, place: TileByte, mask: n.Value, count: int) -> None:
    place.store(b, b.apply(masks.to_bits, UINT8, mask, width=count, step=BLOCK_BYTES // count), count)


def _store_lanes(b: Builder, place: TileByte, sources: list[n.Value], preg: Term, dist: StoreDist) -> None:
    kind, size = _split(dist, sources[0].dtype)
    alignment, unit = distributions.alignment(kind, size), integer(8 * size)
    if kind == "INTLV":
        units = [viewed(b, source, unit) for source in sources]
        for half in (0, 1):
            woven = vector(b, rearranging.interleave, unit, *units, size=size, half=half)
            place.plus(b, half * REGISTER_BYTES).store(b, woven, alignment)
    elif kind == "FIRST_ELEMENT":
        place.store(b, b.apply(distributions.gathered, unit, sources[0], kind=kind, size=size), alignment)
    else:
        lanes, kept = REGISTER_BYTES // size, integer(8 * size // distributions.PACKING[kind])
        gathered = b.apply(distributions.gathered, kept, sources[0], width=lanes, kind=kind, size=size)
        place.store(
            b, gathered, alignment, b.apply(masks.active, BOOL, as_mask(preg), width=lanes, size=size)
        )


@FUNCTIONS.add("mem_bar")
def _mem_bar(b: Builder, mode: Term = MemBarMode.VST_VLD) -> None:
    """Order accesses to UB. Here they always happen in program order."""
    b.emit(n.MemoryBarrier(as_instance(mode, MemBarMode, "`mode`")))
