"""Where a thread is, and how it waits for others."""

from __future__ import annotations

from typing import Any

from simtemu.errors import InvalidType, InvalidVal
from simtemu.frontend.builder import Builder, Integer
from simtemu.frontend.simt.table import rule
from simtemu.frontend.terms import Const, Record, Scalar, describe, scalar
from simtemu.ir import nodes as n
from simtemu.ir.operations import Operation
from simtemu.ir.types import INT32, UINT32, WARP_SIZE

THREAD = n.Position(UINT32, "thread")
BLOCK = n.Position(UINT32, "block")
GRID = n.Position(UINT32, "grid_x"), n.Position(UINT32, "grid_y"), n.Position(UINT32, "grid_z")


def _dim3(values: list[Integer], padding: int) -> Record:
    padded = [*values, padding, padding][:3]
    x, y, z = (scalar(n.Constant(UINT32, each) if isinstance(each, int) else each) for each in padded)
    return Record.of(x=x, y=y, z=z)


def _unravel(b: Builder, linear: n.Value, extents: list[Integer]) -> Record:
    """The coordinates of a linear index, x running fastest."""
    while extents[1:] and extents[-1] == 1:
        extents = extents[:-1]
    coordinates: list[Integer] = []
    for extent in extents[:-1]:
        coordinates.append(b.compute("modulo", linear, extent))
        linear = b.compute("floor_divide", linear, extent)
    return _dim3([*coordinates, linear], 0)


def block_shape(b: Builder) -> list[Integer]:
    assert b.launch, "SIMT functions are checked to be in SIMT code"
    return list(b.launch.shape)


def grid_shape(b: Builder) -> list[Integer]:
    return list(GRID[: b.grid_rank or 1])


@rule("thread_idx")
def thread_idx(b: Builder, _: Operation | None = None) -> Record:
    return _unravel(b, THREAD, block_shape(b))


@rule("block_dim")
def block_dim(b: Builder, _: Operation | None = None) -> Record:
    return _dim3(block_shape(b), 1)


@rule("block_idx")
def block_idx(b: Builder, _: Operation | None = None) -> Record:
    return _unravel(b, BLOCK, grid_shape(b))


@rule("grid_dim")
def grid_dim(b: Builder, _: Operation | None = None) -> Record:
    return _dim3(grid_shape(b), 1)


@rule("linear_thread_idx")
def _linear_thread_idx(b: Builder, _: Operation) -> Scalar:
    return scalar(THREAD)


@rule("warp_size")
def _warp_size(b: Builder, _: Operation) -> Scalar:
    return scalar(n.Constant(INT32, WARP_SIZE))


@rule("syncthreads")
def _syncthreads(b: Builder, _: Operation) -> None:
    b.emit(n.Barrier("block"))


@rule("threadfence", "threadfence_block")
def _fence(b: Builder, operation: Operation) -> None:
    b.emit(n.Fence("grid" if operation.name == "threadfence" else "block"))


@rule("nop")
def _nop(b: Builder, _: Operation, cycles: Any) -> None:
    if not (isinstance(cycles, Const) and cycles.dtype.is_integer):
        raise InvalidType(
            f"pl.simt.nop() takes an integer known at compile time, not {describe(cycles)}", "write a literal"
        )
    if not 0 <= cycles.value <= INT32.highest:
        raise InvalidVal(
            f"pl.simt.nop() takes 0 to {INT32.highest} cycles, not {cycles.value}",
            "it has no effect on results, so any small number serves",
        )
