"""Votes, shuffles and reductions, built from the few collectives of `numerics.warp`."""

from __future__ import annotations

from simtemu.errors import InvalidArgument, InvalidType, OutOfRange
from simtemu.frontend.builder import Builder
from simtemu.frontend.simt.catalogue import SimtFunction
from simtemu.frontend.simt.context import thread
from simtemu.frontend.simt.table import check_dtype, mistyped, operand, simt_table
from simtemu.frontend.terms import Const, Number, ScalarTerm, Term, as_number, describe, scalar
from simtemu.ir import nodes as n
from simtemu.ir.operations import operation_of
from simtemu.ir.types import ALL_LANES, BOOL, INT32, UINT32, WARP_SIZE
from simtemu.numerics import operations as ops
from simtemu.numerics import warp

FUNCTIONS = simt_table()

_REDUCTIONS = {
    "warp_reduce_add": warp.reduce_add,
    "warp_reduce_max": warp.reduce_max,
    "warp_reduce_min": warp.reduce_min,
}
WIDTHS = (1, 2, 4, 8, 16, 32)


def lane(b: Builder) -> n.Value:
    return b.compute(ops.BIT_AND, thread(b), WARP_SIZE - 1)


def lanes_below(b: Builder) -> n.Value:
    return b.subtract(b.compute(ops.SHIFT_LEFT, 1, lane(b)), 1)


def ballot(b: Builder, predicate: n.Value | None = None) -> n.Value:
    """The bits of the active lanes for which the predicate, if there is one, is not zero."""
    votes = b.convert(predicate, BOOL) if predicate else n.Constant(BOOL, True)
    return b.emit(n.Collective(UINT32, ops.BALLOT, (votes,)))


def shuffle(b: Builder, value: n.Value, source: n.Value) -> ScalarTerm:
    return scalar(b.emit(n.Collective(value.dtype, ops.SHUFFLE, (value, source))))


def check_width(b: Builder, width: n.Value, role: str) -> None:
    """Fault unless an integer is a power of two up to 32."""
    wide = b.index(width)
    uneven = b.compute(ops.NOT_EQUAL, b.compute(ops.BIT_AND, wide, b.add(wide, -1)), 0)
    outside = b.compute(ops.BIT_OR, b.compute(ops.LESS, wide, 1), b.compute(ops.GREATER, wide, WARP_SIZE))
    text = f"gives {role} ", width, ", which is not 1, 2, 4, 8, 16 or 32"
    b.fault_if(b.compute(ops.BIT_OR, uneven, outside), "invalid-operand", *text)


def source_lane(b: Builder, kind: str, control: n.Value, width: n.Value) -> n.Value:
    """The lane that a shuffle reads, within segments of `width` lanes. All are UINT32."""
    own = lane(b)
    last_rank = b.subtract(width, 1)
    rank = b.compute(ops.BIT_AND, own, last_rank)
    first = b.subtract(own, rank)
    if kind == "up":
        return b.select(b.compute(ops.LESS_EQUAL, control, rank), b.subtract(own, control), own)
    if kind == "down":
        room = b.subtract(last_rank, rank)
        return b.select(b.compute(ops.LESS_EQUAL, control, room), b.add(own, control), own)
    if kind == "xor":
        partner = b.compute(ops.BIT_XOR, own, control)
        return b.select(b.compute(ops.LESS_EQUAL, partner, b.add(first, last_rank)), partner, own)
    return b.add(first, b.compute(ops.BIT_AND, control, last_rank))


@FUNCTIONS.add("lane_id")
def _lane_id(b: Builder, _: SimtFunction) -> ScalarTerm:
    return scalar(b.convert(lane(b), INT32))


@FUNCTIONS.add("lanemask_eq", "lanemask_lt", "lanemask_le", "lanemask_gt", "lanemask_ge")
def _lanemask(b: Builder, operation: SimtFunction) -> ScalarTerm:
    relation = operation.name.removeprefix("lanemask_")
    own, below = b.compute(ops.SHIFT_LEFT, 1, lane(b)), lanes_below(b)
    mask = (
        own if relation == "eq" else below if relation in ("lt", "ge") else b.compute(ops.BIT_OR, below, own)
    )
    if relation in ("gt", "ge"):
        mask = b.compute(ops.BIT_XOR, mask, ALL_LANES)
    return scalar(b.convert(mask, INT32))


@FUNCTIONS.add("warp_active_mask")
def _active_mask(b: Builder, _: SimtFunction) -> ScalarTerm:
    return scalar(ballot(b))


@FUNCTIONS.add("warp_ballot", "warp_any", "warp_all")
def _vote(b: Builder, operation: SimtFunction, predicate: Term) -> ScalarTerm:
    number = as_number(predicate, f"the predicate of pl.simt.{operation.name}()")
    if isinstance(number, Const) and number.dtype.is_integer:
        number = Const(number.value, INT32)
    check_dtype(operation, number.dtype, operation.dtypes)
    votes = ballot(b, b.value(number))
    if operation.name == "warp_ballot":
        return scalar(votes)
    passed = (
        b.compute(ops.NOT_EQUAL, votes, 0)
        if operation.name == "warp_any"
        else b.compute(ops.EQUAL, votes, ballot(b))
    )
    return scalar(b.convert(passed, INT32))


def _lane_operand(operation: SimtFunction, name: str, term: Term) -> Number:
    number = as_number(term, f"`{name}` of pl.simt.{operation.name}()")
    if isinstance(number, Const) and not number.dtype.is_integer:
        raise InvalidType(f"`{name}` must be an integer, not {describe(number)}", "write an integer constant")
    if isinstance(number, ScalarTerm) and number.dtype not in operation.fixed[name]:
        raise mistyped(operation, name, number, operation.fixed[name])
    return number


@FUNCTIONS.add("warp_shfl", "warp_shfl_up", "warp_shfl_down", "warp_shfl_xor")
def _shuffle(b: Builder, operation: SimtFunction, value: Term, control: Term, width: Term) -> ScalarTerm:
    x, kind = operand(b, operation, value), operation.name.rpartition("_")[2]
    control_name, _ = operation.fixed
    control, width = _lane_operand(operation, control_name, control), _lane_operand(operation, "width", width)
    if not isinstance(width, Const):
        check_width(b, b.value(width), "the shuffle width")
    elif width.value not in WIDTHS:
        raise InvalidArgument(
            f"`width` must be 1, 2, 4, 8, 16 or 32, not {width.value}",
            "it cuts the warp's 32 lanes into equal segments",
        )
    limit = width.value if kind == "xor" and isinstance(width, Const) else WARP_SIZE
    if isinstance(control, Const) and not 0 <= control.value < limit:
        raise OutOfRange(
            f"`{control_name}` must be in 0..{limit - 1}, not {control.value}",
            "a shuffle stays within its segment of the warp",
        )
    return shuffle(b, x, source_lane(b, kind, b.value(control, UINT32), b.value(width, UINT32)))


@FUNCTIONS.add(*_REDUCTIONS)
def _reduce(b: Builder, operation: SimtFunction, value: Term) -> ScalarTerm:
    x = operand(b, operation, value)
    return scalar(b.emit(n.Collective(x.dtype, operation_of(_REDUCTIONS[operation.name]), (x,))))
