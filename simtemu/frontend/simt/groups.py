"""Cooperative groups. A group within a warp is a mask of lanes, so its methods are votes and shuffles."""

from __future__ import annotations

from dataclasses import dataclass

from simtemu.errors import InvalidOperation, InvalidType, InvalidVal, NotSupported
from simtemu.frontend.builder import Builder
from simtemu.frontend.simt import context, warps
from simtemu.frontend.simt.catalogue import SIMT_FUNCTIONS, SimtFunction
from simtemu.frontend.simt.table import operand, simt_table
from simtemu.frontend.terms import (
    Const,
    NamedTupleTerm,
    ScalarTerm,
    Term,
    as_integer,
    as_number,
    describe,
    scalar,
)
from simtemu.frontend.values.handles import Handle
from simtemu.ir import nodes as n
from simtemu.ir.operations import operation_of
from simtemu.ir.types import ALL_LANES, BOOL, INT32, UINT32, UINT64
from simtemu.numerics import operations as ops
from simtemu.numerics import warp

FUNCTIONS = simt_table()


@dataclass(frozen=True)
class Group(Handle):
    def describe(self) -> str:
        return f"a {type(self).__name__}"

    def attribute(self, b: Builder, name: str) -> Term:
        if not hasattr(self, f"call_{name}"):
            methods = ", ".join(each.removeprefix("call_") for each in dir(self) if each.startswith("call_"))
            raise NotSupported(f"{self.describe()} has no method `{name}`", f"it has {methods}")
        return super().attribute(b, name)


@dataclass(frozen=True)
class ThreadBlock(Group):
    """All the threads of a block."""

    def call_sync(self, b: Builder) -> None:
        b.emit(n.Barrier("block"))

    def call_thread_rank(self, b: Builder) -> ScalarTerm:
        return scalar(context.thread(b))

    def call_size(self, b: Builder) -> ScalarTerm:
        return scalar(n.Constant(UINT32, context.launch_of(b).threads))

    def call_thread_index(self, b: Builder) -> NamedTupleTerm:
        return context.thread_idx(b)

    def call_group_index(self, b: Builder) -> NamedTupleTerm:
        return context.block_idx(b)

    def call_group_dim(self, b: Builder) -> NamedTupleTerm:
        return context.block_dim(b)


@dataclass(frozen=True)
class GridGroup(Group):
    """All the threads of a launch."""

    def call_is_valid(self, b: Builder) -> ScalarTerm:
        return scalar(n.Constant(BOOL, True))

    def call_sync(self, b: Builder) -> None:
        b.emit(n.Barrier("grid"))

    def call_block_rank(self, b: Builder) -> ScalarTerm:
        return scalar(b.convert(n.BLOCK, UINT64))

    def call_thread_rank(self, b: Builder) -> ScalarTerm:
        first = b.multiply(self.call_block_rank(b).value, context.launch_of(b).threads)
        return scalar(b.add(first, b.convert(context.thread(b), UINT64)))

    def call_num_blocks(self, b: Builder) -> ScalarTerm:
        x, y, z = n.GRID
        return scalar(b.convert(b.multiply(b.multiply(x, y), z), UINT64))

    def call_size(self, b: Builder) -> ScalarTerm:
        return scalar(b.multiply(self.call_num_blocks(b).value, context.launch_of(b).threads))

    def call_block_index(self, b: Builder) -> NamedTupleTerm:
        return context.block_idx(b)

    def call_group_dim(self, b: Builder) -> NamedTupleTerm:
        return context.grid_dim(b)


@dataclass(frozen=True)
class WarpGroup(Group):
    """Some lanes of a warp. Every field is a UINT32."""

    members: n.Value
    rank: n.Value
    size: n.Value
    meta_rank: n.Value
    meta_size: n.Value

    def lane_of(self, b: Builder, rank: n.Value) -> n.Value:
        return b.apply(warp.nth_set_bit, UINT32, self.members, rank)

    def by_rank(self, b: Builder, votes: n.Value) -> n.Value:
        return b.apply(warp.squeeze_bits, UINT32, votes, self.members)

    def votes(self, b: Builder, predicate: Term) -> n.Value:
        flag = operand(b, SIMT_FUNCTIONS["binary_partition"], predicate)
        return b.compute(ops.BIT_AND, warps.ballot(b, flag), self.members)

    def read(self, b: Builder, value: Term, rank: n.Value) -> ScalarTerm:
        return warps.shuffle(b, operand(b, SIMT_FUNCTIONS["warp_shfl"], value), self.lane_of(b, rank))

    def call_sync(self, b: Builder) -> None:
        b.emit(n.Barrier("group", self.members))

    def call_thread_rank(self, b: Builder) -> ScalarTerm:
        return scalar(self.rank)

    def call_size(self, b: Builder) -> ScalarTerm:
        return scalar(self.size)

    def call_meta_group_rank(self, b: Builder) -> ScalarTerm:
        return scalar(self.meta_rank)

    def call_meta_group_size(self, b: Builder) -> ScalarTerm:
        return scalar(self.meta_size)

    def call_shfl(self, b: Builder, value: Term, src_rank: Term, /) -> ScalarTerm:
        return self.read(b, value, b.compute(ops.MODULO, _unsigned(b, src_rank, "a rank"), self.size))

    def call_shfl_up(self, b: Builder, value: Term, delta: Term, /) -> ScalarTerm:
        step = _unsigned(b, delta, "a delta")
        inside = b.compute(ops.LESS_EQUAL, step, self.rank)
        return self.read(b, value, b.select(inside, b.subtract(self.rank, step), self.rank))

    def call_shfl_down(self, b: Builder, value: Term, delta: Term, /) -> ScalarTerm:
        step = _unsigned(b, delta, "a delta")
        inside = b.compute(ops.LESS, step, b.subtract(self.size, self.rank))
        return self.read(b, value, b.select(inside, b.add(self.rank, step), self.rank))

    def call_ballot(self, b: Builder, predicate: Term, /) -> ScalarTerm:
        return scalar(self.by_rank(b, self.votes(b, predicate)))

    def call_any(self, b: Builder, predicate: Term, /) -> ScalarTerm:
        return scalar(b.convert(b.compute(ops.NOT_EQUAL, self.votes(b, predicate), 0), INT32))

    def call_all(self, b: Builder, predicate: Term, /) -> ScalarTerm:
        return scalar(b.convert(b.compute(ops.EQUAL, self.votes(b, predicate), self.members), INT32))


@dataclass(frozen=True)
class CoalescedGroup(WarpGroup):
    """Any lanes of a warp, ranked in lane order."""


@dataclass(frozen=True)
class ThreadBlockTile(WarpGroup):
    """An aligned run of lanes."""

    def first_lane(self, b: Builder) -> n.Value:
        return b.subtract(warps.lane(b), self.rank)

    def lane_of(self, b: Builder, rank: n.Value) -> n.Value:
        return b.add(self.first_lane(b), rank)

    def by_rank(self, b: Builder, votes: n.Value) -> n.Value:
        return b.compute(ops.SHIFT_RIGHT, votes, self.first_lane(b))

    def call_shfl_xor(self, b: Builder, value: Term, lane_mask: Term, /) -> ScalarTerm:
        source = warps.source_lane(b, "xor", _unsigned(b, lane_mask, "a lane mask"), self.size)
        return warps.shuffle(b, operand(b, SIMT_FUNCTIONS["warp_shfl"], value), source)


def _unsigned(b: Builder, term: Term, role: str) -> n.Value:
    return b.convert(b.value(as_integer(term, role)), UINT32)


def _coalesced(b: Builder, members: n.Value, meta_rank: n.Value, meta_size: n.Value) -> CoalescedGroup:
    rank = b.apply(warp.count_bits, UINT32, b.compute(ops.BIT_AND, members, warps.lanes_below(b)))
    return CoalescedGroup(members, rank, b.apply(warp.count_bits, UINT32, members), meta_rank, meta_size)


@FUNCTIONS.add("this_thread_block")
def _this_thread_block(b: Builder, _: SimtFunction) -> ThreadBlock:
    return ThreadBlock()


@FUNCTIONS.add("this_grid")
def _this_grid(b: Builder, _: SimtFunction) -> GridGroup:
    if b.environment.grid_rank is None:
        hint = "under an outer kernel, use pl.system.sync_all() between two launches"
        raise InvalidOperation('pl.simt.this_grid() needs a @pl.jit(mode="simt") kernel', hint)
    return GridGroup()


@FUNCTIONS.add("coalesced_threads")
def _coalesced_threads(b: Builder, _: SimtFunction) -> CoalescedGroup:
    return _coalesced(b, warps.ballot(b), n.Constant(UINT32, 0), n.Constant(UINT32, 1))


@FUNCTIONS.add("binary_partition")
def _binary_partition(b: Builder, _: SimtFunction, group: Term, predicate: Term) -> CoalescedGroup:
    if not isinstance(group, WarpGroup):
        raise InvalidType(
            f"binary_partition() splits a ThreadBlockTile or a CoalescedGroup, not {describe(group)}",
            "start from pl.simt.coalesced_threads() or pl.simt.tiled_partition()",
        )
    yes = group.votes(b, predicate)
    no = b.compute(ops.BIT_XOR, group.members, yes)
    side = b.convert(b.value(as_number(predicate, "the predicate")), BOOL)
    split = b.compute(ops.BIT_AND, b.convert(yes, BOOL), b.convert(no, BOOL))
    meta_rank = b.convert(b.compute(ops.BIT_AND, split, side), UINT32)
    return _coalesced(b, b.select(side, yes, no), meta_rank, b.add(b.convert(split, UINT32), 1))


@FUNCTIONS.add("tiled_partition")
def _tiled_partition(b: Builder, _: SimtFunction, parent: Term, size: Term) -> ThreadBlockTile:
    if not isinstance(parent, ThreadBlock | ThreadBlockTile):
        raise InvalidType(
            f"tiled_partition() splits a ThreadBlock or a ThreadBlockTile, not {describe(parent)}",
            "start from pl.simt.this_thread_block()",
        )
    number = as_integer(size, "the size of a partition")
    if isinstance(number, Const) and number.value not in warps.WIDTHS:
        raise InvalidVal(
            f"the size of a partition must be 1, 2, 4, 8, 16 or 32, not {number.value}",
            "a partition lies within one warp",
        )
    width = _unsigned(b, number, "")
    if isinstance(number, ScalarTerm):
        warps.check_width(b, b.value(number), "the partition size")
        widest = b.emit(n.Collective(UINT32, operation_of(warp.reduce_max), (width,)))
        if isinstance(parent, ThreadBlock):
            differing = "gives the partition size ", width, ", but another thread gives ", widest
            b.fault_if(b.compute(ops.NOT_EQUAL, width, widest), "invalid-operand", *differing)
    parent_rank, parent_size = parent.call_thread_rank(b).value, parent.call_size(b).value
    text = "partitions ", parent_size, " threads into groups of ", width
    uneven = b.convert(b.compute(ops.MODULO, parent_size, width), BOOL)
    b.fault_if(uneven, "invalid-operand", *text, hint="the size must divide the parent group's")

    rank = b.compute(ops.BIT_AND, context.thread(b), b.subtract(width, 1))
    run = b.compute(ops.SHIFT_RIGHT, ALL_LANES, b.subtract(32, width))
    members = b.compute(ops.SHIFT_LEFT, run, b.subtract(warps.lane(b), rank))
    meta = (b.compute(ops.FLOOR_DIVIDE, whole, width) for whole in (parent_rank, parent_size))
    return ThreadBlockTile(members, rank, width, *meta)
