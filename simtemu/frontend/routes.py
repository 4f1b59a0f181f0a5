"""`pl.load`, `pl.store`, `pl.move` and `pl.insert`. Each picks its route from the spaces and layouts."""

from __future__ import annotations

from simtemu.errors import InvalidOperation, NotSupported
from simtemu.frontend.builder import Builder
from simtemu.frontend.cube import accumulator, moves, tensors
from simtemu.frontend.cube.accumulator import Fixpipe
from simtemu.frontend.functions import FunctionTable
from simtemu.frontend.outer import transfers
from simtemu.frontend.outer.regions import Pair
from simtemu.frontend.terms import Term, as_instance, as_integer, as_tuple
from simtemu.frontend.values.tensors import TensorTerm
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import spaces
from simtemu.ir.enums import AtomicType, TensorLayout
from simtemu.ir.nodes import Effect

FUNCTIONS = FunctionTable()

_OUT_OF_MAT = (spaces.LEFT, spaces.RIGHT, spaces.BIAS, spaces.SCALING, spaces.SCALE_LEFT, spaces.SCALE_RIGHT)


def _are_strided(tile: TileTerm, tensor: TensorTerm) -> bool:
    return not tile.is_blocked and tensor.layout is not TensorLayout.NZ


def _load(b: Builder, destination: Term, source: Term, offsets: Term, order: Term, in_tiles: bool) -> None:
    tile = as_instance(destination, TileTerm, "the destination of a load")
    tensor = as_instance(source, TensorTerm, "the source of a load")
    if tile.space not in (spaces.UB, spaces.MAT):
        raise InvalidOperation(
            f"a load fills a tile in Vec or Mat, but `{tile.name}` is in {tile.space}",
            "load into Mat, and use pl.move",
        )
    emit = transfers.load if _are_strided(tile, tensor) else tensors.load
    emit(b, tile, tensor, offsets, order, in_tiles)


def _store(
    b: Builder,
    destination: Term,
    source: Term,
    offsets: Term,
    order: Term,
    atomic: Term,
    in_tiles: bool,
    fixpipe: Fixpipe,
) -> None:
    tensor = as_instance(destination, TensorTerm, "the destination of a store")
    tile = as_instance(source, TileTerm, "the source of a store")
    adds = as_instance(atomic, AtomicType, "`atomic`") is AtomicType.AtomicAdd
    if adds and not (tensor.dtype.is_integer or tensor.dtype.is_float):
        raise NotSupported(
            f"an atomic store cannot add {tensor.dtype}", "accumulate in FP32 or an integer type"
        )
    effect = Effect.ATOMIC if adds else Effect.WRITE
    if tile.space is spaces.ACC:
        accumulator.store(b, effect, tensor, tile, offsets, order, in_tiles, fixpipe)
        return
    if tile.space is not spaces.UB:
        raise InvalidOperation(
            f"a store reads a tile in Vec or Acc, but `{tile.name}` is in {tile.space}",
            "no route leads from there to GM",
        )
    fixpipe.check_scale()
    fixpipe.refuse("a store from Vec")
    emit = transfers.store if _are_strided(tile, tensor) else tensors.store
    emit(b, effect, tensor, tile, offsets, order, in_tiles)


@FUNCTIONS.add("load")
def load(b: Builder, tile: Term, tensor: Term, offsets: Term, *, order: Term = None) -> None:
    """Fill a tile's valid shape from a tensor, starting at `offsets`. `order` names the tensor's two axes."""
    _load(b, tile, tensor, offsets, order, in_tiles=False)


@FUNCTIONS.add("load_tile")
def load_tile(b: Builder, tile: Term, tensor: Term, tile_offsets: Term, *, order: Term = None) -> None:
    """As `pl.load`, with the offsets of the two tile axes counted in whole tiles."""
    _load(b, tile, tensor, tile_offsets, order, in_tiles=True)


@FUNCTIONS.add("store")
def store(
    b: Builder,
    tensor: Term,
    tile: Term,
    offsets: Term,
    *,
    order: Term = None,
    atomic: Term = AtomicType.AtomicNone,
    relu_pre_mode: Term = None,
    scale: Term = None,
    phase: Term = None,
) -> None:
    """Write a tile's valid shape to a tensor, or with `AtomicAdd` add it. From `Acc`, it may convert."""
    _store(b, tensor, tile, offsets, order, atomic, False, Fixpipe(relu_pre_mode, scale, phase))


@FUNCTIONS.add("store_tile")
def store_tile(
    b: Builder,
    tensor: Term,
    tile: Term,
    tile_offsets: Term,
    *,
    order: Term = None,
    atomic: Term = AtomicType.AtomicNone,
    relu_pre_mode: Term = None,
    scale: Term = None,
    phase: Term = None,
) -> None:
    """As `pl.store`, with the offsets of the two tile axes counted in whole tiles."""
    _store(b, tensor, tile, tile_offsets, order, atomic, True, Fixpipe(relu_pre_mode, scale, phase))


def _corner(b: Builder, offset: Term) -> Pair:
    row, column = (b.index(as_integer(each, "an offset")) for each in as_tuple(offset, "`offset`", 2))
    return row, column


def _no_route(out: TileTerm, source: TileTerm) -> NotSupported:
    return NotSupported(
        f"unsupported data path from {source.space} to {out.space}",
        "data goes from Mat to the operands of a product, from Acc to Vec or Mat, and from Vec to Mat",
    )


@FUNCTIONS.add("move")
def move(
    b: Builder,
    dst: Term,
    src: Term,
    offset: Term = None,
    *,
    acc_to_vec_mode: Term = None,
    relu_pre_mode: Term = None,
    scale: Term = None,
    phase: Term = None,
) -> None:
    """Copy a tile, within a space or to another. `offset` picks a window of the larger tile."""
    out = as_instance(dst, TileTerm, "the destination of pl.move()")
    source = as_instance(src, TileTerm, "the source of pl.move()")
    corner, fixpipe = (
        None if offset is None else _corner(b, offset),
        Fixpipe(relu_pre_mode, scale, phase, acc_to_vec_mode),
    )
    if source.space is spaces.ACC and out.space in (spaces.UB, spaces.MAT):
        accumulator.move(b, out, source, corner, fixpipe)
        return
    if out.space not in {spaces.MAT: _OUT_OF_MAT, spaces.UB: (spaces.UB, spaces.MAT)}.get(source.space, ()):
        raise _no_route(out, source)
    fixpipe.refuse(f"a move from {source.space} to {out.space}")
    is_mismatched = out.dtype.size != source.dtype.size or (corner is None and out.shape != source.shape)
    if out.space is spaces.SCALING and is_mismatched:
        Fixpipe(scale=out).check_scale()  # If the scale tile is the wrong one, say so in upstream's words.
    if source.space is spaces.MAT:
        moves.from_mat(b, out, source, corner)
    elif out.space is spaces.MAT:
        moves.to_mat(b, out, source, corner)
    elif out.is_blocked or source.is_blocked:
        moves.within_ub(b, out, source, corner)
    else:
        transfers.move(b, out, source, corner)


@FUNCTIONS.add("insert")
def insert(
    b: Builder,
    dst_tile: Term,
    src_tile: Term,
    offset: Term,
    *,
    relu_pre_mode: Term = None,
    scale: Term = None,
    phase: Term = None,
) -> None:
    """Copy the valid shape of a tile into a larger one, at `offset`."""
    out = as_instance(dst_tile, TileTerm, "the destination of pl.insert()")
    source = as_instance(src_tile, TileTerm, "the source of pl.insert()")
    corner, fixpipe = _corner(b, offset), Fixpipe(relu_pre_mode, scale, phase)
    if source.space not in (spaces.UB, spaces.ACC) or out.space not in (spaces.UB, spaces.MAT):
        raise _no_route(out, source)
    if source.space is spaces.ACC:
        accumulator.move(b, out, source, corner, fixpipe, inserts=True)
        return
    fixpipe.refuse("an insert from Vec")
    if out.space is spaces.MAT or out.is_blocked or source.is_blocked:
        moves.insert(b, out, source, corner)
    else:
        transfers.insert(b, out, source, corner)
