"""Accesses at any element's address. A device buffers them in a helper register; here they happen at once."""

from __future__ import annotations

from dataclasses import dataclass, field

from simtemu.errors import Location
from simtemu.frontend.builder import Builder
from simtemu.frontend.terms import Term, as_instance, as_integer
from simtemu.frontend.values.handles import Handle
from simtemu.frontend.vector.addresses import TileByte
from simtemu.frontend.vector.fills import first_lanes
from simtemu.frontend.vector.operands import RegisterTerm, as_flag, as_register, register_table, viewed
from simtemu.ir import nodes as n
from simtemu.ir.types import BOOL, integer
from simtemu.numerics import operations as ops
from simtemu.numerics.registers import masks
from simtemu.numerics.registers.masks import lane_count

FUNCTIONS = register_table()

_UNFLUSHED = "this unaligned store is never flushed, so a device would lose its last bytes"


@dataclass(frozen=True)
class UnalignedRegister(Handle):
    """An unaligned-access register. `unflushed` has the stores whose tails a device would still buffer."""

    noun = "a register for unaligned access"

    unflushed: list[Location] = field(default_factory=list, compare=False)


@FUNCTIONS.add("load_unalign_init", "unalign_reg_for_store")
def _helper(b: Builder) -> UnalignedRegister:
    """The helper register of a run of unaligned loads, or of stores."""
    return UnalignedRegister()


def _whole_register(b: Builder, place: TileByte, dtype: Term) -> RegisterTerm:
    dtype = place.lane_type(dtype)
    return RegisterTerm(viewed(b, place.load(b, dtype.size, lane_count(dtype), dtype.size), dtype))


@FUNCTIONS.add("load")
def _load(
    b: Builder, tile: Term, stride: Term = None, post_update: Term = None, *, dtype: Term = None
) -> RegisterTerm:
    """Load a register from any element's address. With a stride, at a cursor that then moves on."""
    place = TileByte.of(b, tile, "load")
    advances = stride is not None if post_update is None else as_flag(post_update, "`post_update`")
    return _whole_register(b, place.moved(b, place.bytes_in(b, stride), advances), dtype)


def _source(b: Builder, name: str, ureg: Term, tile: Term) -> TileByte:
    """Pick the address from two arguments. The vendor's manual and its kernels disagree on their order."""
    ureg, tile = (tile, ureg) if isinstance(tile, UnalignedRegister) else (ureg, tile)
    as_instance(ureg, UnalignedRegister, "`ureg`")
    return TileByte.of(b, tile, name)


@FUNCTIONS.add("load_unalign_pre")
def _load_unalign_pre(b: Builder, ureg: Term, tile: Term) -> None:
    """Prepare for `vf.load_unalign`."""
    _source(b, "load_unalign_pre", ureg, tile)


@FUNCTIONS.add("load_unalign")
def _load_unalign(
    b: Builder, ureg: Term, tile: Term, stride: Term = None, post_update: Term = True, *, dtype: Term = None
) -> RegisterTerm:
    """Load a register from any element's address. With a stride, at a cursor that then moves on."""
    place = _source(b, "load_unalign", ureg, tile)
    if stride is not None:
        place = place.moved(b, place.bytes_in(b, stride), as_flag(post_update, "`post_update`"))
    return _whole_register(b, place, dtype)


def _store_first(b: Builder, place: TileByte, x: n.Value, count: n.Value) -> None:
    size = x.dtype.size
    enabled = b.apply(masks.active, BOOL, first_lanes(b, count, size).value, width=x.width, size=size)
    place.store(b, viewed(b, x, integer(8 * size)), size, enabled)


@FUNCTIONS.add("store")
def _store(b: Builder, tile: Term, src: Term, count: Term = None, post_update: Term = False) -> None:
    """Store the first `count` lanes at any element's address, or with `post_update` append them."""
    place, x = TileByte.of(b, tile, "store"), as_register(src, "store")
    lanes = b.index(x.width if count is None else as_integer(count, "`count`"))
    if as_flag(post_update, "`post_update`"):
        place = place.moved(b, b.multiply(lanes, x.dtype.size), post_update=True)
    _store_first(b, place, x, lanes)


def _expect_flush(b: Builder, ureg: Term) -> None:
    as_instance(ureg, UnalignedRegister, "`ureg`").unflushed.append(b.at)
    hint = "end the run of stores with vf.store_unalign_post or vf.squeeze_store_unalign_post"
    b.warn(_UNFLUSHED, hint)


@FUNCTIONS.add("store_unalign")
def _store_unalign(
    b: Builder, tile: Term, src: Term, ureg: Term, count: Term = None, post_update: Term = True
) -> None:
    """Append the first `count` lanes. With no count, this is `vf.squeeze_store_unalign`."""
    if count is None:
        _squeeze_store_unalign(b, tile, src, ureg)
    else:
        _expect_flush(b, ureg)
        _store(b, tile, src, count, post_update)


@FUNCTIONS.add("store_unalign_post", "squeeze_store_unalign_post")
def _store_unalign_post(
    b: Builder, tile: Term, ureg: Term, stride: Term = None, post_update: Term = True
) -> None:
    """End a run of unaligned stores. A stride moves their cursor on."""
    place = TileByte.of(b, tile, "store_unalign_post")
    for at in as_instance(ureg, UnalignedRegister, "`ureg`").unflushed:
        b.diagnostics.withdraw(at, _UNFLUSHED)
    if stride is not None:
        place.moved(b, place.bytes_in(b, stride), as_flag(post_update, "`post_update`"))


@FUNCTIONS.add("squeeze_store_unalign")
def _squeeze_store_unalign(b: Builder, tile: Term, src: Term, ureg: Term, post_update: Term = True) -> None:
    """Append the lanes that the last `vf.squeeze` kept, at the offset that `vf.clear_spr` resets."""
    _expect_flush(b, ureg)
    place, x = TileByte.of(b, tile, "squeeze_store_unalign"), as_register(src, "squeeze_store_unalign")
    offset, size = map(b.get, b.core.squeezed)
    _store_first(b, place.plus(b, offset), x, b.compute(ops.FLOOR_DIVIDE, size, x.dtype.size))
    b.set(b.core.squeezed.appended, b.add(offset, size))
    b.set(b.core.squeezed.pending, b.index(0))


@FUNCTIONS.add("clear_spr")
def _clear_spr(b: Builder) -> None:
    """Start appending squeezed lanes from offset 0 again."""
    b.set(b.core.squeezed.appended, b.index(0))
