"""Thread and block indices, barriers and fences."""

from __future__ import annotations

from functools import cache

from simtemu.errors import InvalidType, InvalidVal
from simtemu.frontend.builder import Builder
from simtemu.frontend.emitter import Integer
from simtemu.frontend.simt.catalogue import SimtFunction
from simtemu.frontend.simt.table import simt_table
from simtemu.frontend.terms import Const, NamedTupleTerm, ScalarTerm, Term, describe, scalar
from simtemu.ir import nodes as n
from simtemu.ir.types import INT32, UINT32, WARP_SIZE
from simtemu.numerics import operations as ops

FUNCTIONS = simt_table()


def launch_of(b: Builder) -> n.Launch:
    assert b.environment.launch, "SIMT functions are checked to be in SIMT code"
    return b.environment.launch


def thread(b: Builder) -> n.Value:
    return _thread_among(launch_of(b).threads)


@cache
def _thread_among(threads: int) -> n.Value:
    return n.Position(UINT32, "thread", threads)


def _dim3(values: list[Integer], padding: int) -> NamedTupleTerm:
    padded = [*values, padding, padding][:3]
    x, y, z = (scalar(n.Constant(UINT32, each) if isinstance(each, int) else each) for each in padded)
    return NamedTupleTerm.of(x=x, y=y, z=z)


def _unravel(b: Builder, linear: n.Value, extents: list[Integer]) -> NamedTupleTerm:
    """The coordinates of a linear index, x running fastest."""
    while extents[1:] and extents[-1] == 1:
        extents = extents[:-1]
    coordinates: list[Integer] = []
    for extent in extents[:-1]:
        coordinates.append(b.compute(ops.MODULO, linear, extent))
        linear = b.compute(ops.FLOOR_DIVIDE, linear, extent)
    return _dim3([*coordinates, linear], 0)


def block_shape(b: Builder) -> list[Integer]:
    return list(launch_of(b).shape)


def grid_shape(b: Builder) -> list[Integer]:
    return list(n.GRID[: b.environment.grid_rank or 1])


@FUNCTIONS.add("thread_idx")
def thread_idx(b: Builder, _: SimtFunction | None = None) -> NamedTupleTerm:
    return _unravel(b, thread(b), block_shape(b))


@FUNCTIONS.add("block_dim")
def block_dim(b: Builder, _: SimtFunction | None = None) -> NamedTupleTerm:
    return _dim3(block_shape(b), 1)


@FUNCTIONS.add("block_idx")
def block_idx(b: Builder, _: SimtFunction | None = None) -> NamedTupleTerm:
    return _unravel(b, n.BLOCK, grid_shape(b))


@FUNCTIONS.add("grid_dim")
def grid_dim(b: Builder, _: SimtFunction | None = None) -> NamedTupleTerm:
    return _dim3(grid_shape(b), 1)


@FUNCTIONS.add("linear_thread_idx")
def _linear_thread_idx(b: Builder, _: SimtFunction) -> ScalarTerm:
    return scalar(thread(b))


@FUNCTIONS.add("warp_size")
def _warp_size(b: Builder, _: SimtFunction) -> ScalarTerm:
    return scalar(n.Constant(INT32, WARP_SIZE))


@FUNCTIONS.add("syncthreads")
def _syncthreads(b: Builder, _: SimtFunction) -> None:
    b.emit(n.Barrier("block"))


@FUNCTIONS.add("threadfence", "threadfence_block")
def _fence(b: Builder, operation: SimtFunction) -> None:
    b.emit(n.Fence("grid" if operation.name == "threadfence" else "block"))


@FUNCTIONS.add("nop")
def _nop(b: Builder, _: SimtFunction, cycles: Term) -> None:
    if not (isinstance(cycles, Const) and cycles.dtype.is_integer):
        raise InvalidType(
            f"pl.simt.nop() takes an integer known at compile time, not {describe(cycles)}", "write a literal"
        )
    if not 0 <= cycles.value <= INT32.highest:
        raise InvalidVal(
            f"pl.simt.nop() takes 0 to {INT32.highest} cycles, not {cycles.value}",
            "it has no effect on results, so any small number serves",
        )
