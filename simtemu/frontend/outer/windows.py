"""The window of a tensor that a transfer touches: its axes, its corner, its checks and its region."""

from __future__ import annotations

import dataclasses

from simtemu.errors import InvalidType, InvalidVal
from simtemu.frontend.builder import Builder
from simtemu.frontend.emitter import Integer
from simtemu.frontend.outer.pointers import room
from simtemu.frontend.outer.regions import Pair, as_bits, check_window, in_bytes, region, tile_operation
from simtemu.frontend.terms import Const, Term, as_constant, as_integer, as_tuple
from simtemu.frontend.values.tensors import Array, TensorTerm
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.enums import PipeType, TensorLayout
from simtemu.ir.nodes import Effect
from simtemu.numerics import operations as ops
from simtemu.numerics.tiles import copies


def check_widths(one: Array, other: Array) -> None:
    if (one.dtype.size, one.dtype.bits == 4) != (other.dtype.size, other.dtype.bits == 4):
        message = (
            f"transfers do not convert, but `{one.name}` is {one.dtype} and `{other.name}` {other.dtype}"
        )
        raise InvalidType(message, "use pl.cast between two tiles")


def axes_of(tensor: TensorTerm, tile: TileTerm, order: Term, storing: bool) -> tuple[int, int]:
    """The tensor's axes for the tile's rows and columns. A tensor with one axis has -1 for the other."""
    rank = len(tensor.shape)
    chosen = [rank - 2, rank - 1]
    if order is not None:
        chosen = [
            as_constant(axis, "an axis in `order`", 0, rank - 1)
            for axis in as_tuple(order, "`order`", min(rank, 2))
        ]
    down, across = [-1, *chosen][-2:]
    if down == across:
        raise InvalidVal(f"`order` cannot be {chosen}", "its axes must differ")
    if storing and down > across:
        raise InvalidVal(f"on a store the order must be ascending, not {chosen}", "only a load can transpose")
    return (0, -1) if rank == 1 and tile.is_column else (down, across)


def corner_of(
    b: Builder, tensor: TensorTerm, tile: TileTerm, offsets: Term, scaled: tuple[int, ...]
) -> tuple[Integer, ...]:
    """The offsets in elements. Those on the `scaled` axes were given in whole tiles.

    For `Mat`, the lower axis is counted in the tile's rows even where the load transposes.
    """
    starts, scaled = [], tuple(sorted(scaled)) if tile.space is spaces.MAT else scaled
    for axis, term in enumerate(as_tuple(offsets, f"the offsets into `{tensor.name}`", len(tensor.shape))):
        number = as_integer(term, "an offset")
        if isinstance(number, Const) and number.value < 0:
            raise InvalidVal(f"the offset {number.value} is negative", "offsets never count from the end")
        starts.append(b.multiply(b.index(number), tile.shape[scaled.index(axis)] if axis in scaled else 1))
    return tuple(starts)


def window(
    b: Builder,
    effect: Effect,
    tensor: TensorTerm,
    tile: TileTerm,
    axes: tuple[int, int],
    corner: tuple[Integer, ...],
    extent: Pair,
) -> n.Region:
    """The tensor's part of a transfer, with the tile's rows as its rows."""
    steps = [tensor.strides[axis] if axis >= 0 else 0 for axis in axes]
    if tensor.dtype.bits == 4:  # Where the last axis counts bytes, its stride is 2.
        steps = [1 if axis == len(tensor.shape) - 1 else step for axis, step in zip(axes, steps, strict=True)]
    row_step, column_step = map(b.get, tensor.transfer_strides)
    is_restrided = b.compute(ops.GREATER_EQUAL, row_step, 0)

    counts_bytes = tensor.dtype.bits == 4 and b.environment.counts_fp4_bytes
    ends: tuple[n.Value, ...] = ()

    # With other steps than the tensor's own, only the flat addresses need lie inside it.
    has_own_steps = b.invert(is_restrided)
    if tile.is_column:
        has_own_steps = b.compute(ops.BIT_AND, has_own_steps, b.compute(ops.EQUAL, steps[0], 1))
    if tile.is_column and isinstance(steps[0], int) and steps[0] != 1:
        b.warn(
            f"`{tile.name}` has one column, so it moves consecutive elements of `{tensor.name}`, "
            "not a column of it",
            "use a tensor of shape [rows, 1], or a tile whose rows are 32 bytes",
        )
    elif tile.space is spaces.MAT and not counts_bytes:
        # Cube kernels pass the end of an axis on purpose, to treat two axes as one. The sanitizer only warns.
        ends = tuple(
            b.select(is_restrided, b.index(0), b.add(start, count))
            for start, count in zip(corner, _lengths(tensor, axes, extent), strict=True)
        )
    elif not counts_bytes:
        with b.when(has_own_steps):
            check_axes(
                b, tensor, tile, axes, corner, extent, "loads" if effect is Effect.READ else "stores to"
            )
    transposes = tile.layout is TensorLayout.DN or (tile.space is spaces.MAT and axes[0] > axes[1])
    given = row_step, column_step if transposes else b.index(1)
    down, across = (b.select(is_restrided, *pair) for pair in zip(given, steps, strict=True))
    buffer = dataclasses.replace(tensor, size=b.select(is_restrided, room(b, tensor), tensor.size)).buffer(b)
    strides = (1, 0) if tile.is_column else (down, across)
    found = region(b, effect, buffer, tensor.offset(b, corner), extent, strides)
    found.ends = ends
    return found


def _lengths(tensor: TensorTerm, axes: tuple[int, int], extent: Pair) -> list[Integer]:
    """A window's length on each axis of its tensor."""
    return [extent[axes.index(axis)] if axis in axes else 1 for axis in range(len(tensor.shape))]


def unbounded(b: Builder, tensor: TensorTerm) -> TensorTerm:
    """The tensor, reaching to the end of the host's argument."""
    return dataclasses.replace(tensor, size=room(b, tensor))


def in_bytes_if_packed(b: Builder, tile: TileTerm, operand: n.Region) -> n.Region:
    return in_bytes(b, operand) if tile.dtype.bits == 4 else operand


def emit_store(b: Builder, there: n.Region, here: n.Region) -> None:
    """A copy from UB to GM, or an atomic sum."""
    b.core.give_way()
    if there.effect is Effect.ATOMIC:
        tile_operation(b, copies.add_atomically, PipeType.MTE3, [there, here])
    else:
        tile_operation(b, copies.copy, PipeType.MTE3, [as_bits(there), as_bits(here)])


def check_axes(
    b: Builder,
    tensor: TensorTerm,
    tile: TileTerm,
    axes: tuple[int, int],
    corner: tuple[Integer, ...],
    extent: Pair,
    verb: str,
) -> None:
    for axis, count in enumerate(_lengths(tensor, axes, extent)):
        check_window(b, tensor.name, axis, corner[axis], count, tensor.shape[axis], verb)
    if axes[0] < 0:
        text = "moves ", b.index(extent[0]), f" rows of `{tile.name}`, but `{tensor.name}` has one axis"
        b.fault_if(b.compute(ops.GREATER, extent[0], 1), "out-of-bounds", *text)
