"""Emits the checks that look only at values: indices, integer operands, and CTRL."""

from __future__ import annotations

import functools
import itertools
import operator

from simtemu.codegen.code import Code
from simtemu.codegen.lanes import Lanes
from simtemu.ir import control
from simtemu.ir import nodes as n
from simtemu.ir.operations import Operation, Undefined, operation_of
from simtemu.ir.types import BOOL, INT4, INT64, UINT8, UINT32, WARP_SIZE, integer
from simtemu.numerics import casts
from simtemu.numerics import operations as ops
from simtemu.numerics.registers import converting
from simtemu.tools.sanitizer.instrumentation.probe import Probe, lane_bits
from simtemu.tools.sanitizer.layout import Problem


def check_axes(at: Probe, node: n.Access, done: Lanes, needed: Lanes) -> None:
    """Each index must lie within its axis, though the access as a whole has passed its bounds check."""
    if len(node.indices) < 2:
        return
    for axis, (index, extent) in enumerate(zip(node.indices, node.buffer.shape, strict=True)):
        low, high = at.place.bounds(index)
        if low < 0 or high >= at.place.bounds(extent)[0]:
            _check_axis(at, node, axis, done, needed)


def _check_axis(at: Probe, node: n.Access, axis: int, done: Lanes, needed: Lanes) -> None:
    extent, span = at.place.lanes(node.buffer.shape[axis]), at.span(node.indices[axis])
    with at.unless(span and (span[0] >= -span[1]) & (span[0] < extent - span[2])):
        index = at.place.lanes(node.indices[axis])
        past = lane_bits(index.bits >= extent.bits) & done
        at.note(Problem.AXIS_OVERRUN, node, past & needed, lambda: [axis, index, extent])
        if isinstance(node, n.Load) and node.needed:
            at.note(Problem.EAGER_READ, node, past & ~needed, lambda: [at.place.lanes(node.offset)])


def check_window(at: Probe, region: n.Region) -> None:
    """A window that has any elements must end within each axis."""
    for axis in range(len(region.ends)):
        _check_end(at, region, axis)


def _check_end(at: Probe, region: n.Region, axis: int) -> None:
    end, extent, rows, columns = map(
        at.place.lanes, (region.ends[axis], region.buffer.shape[axis], *region.extent)
    )
    past = lane_bits((end > extent) & (rows > 0) & (columns > 0)) & at.place.mask
    at.note(Problem.WINDOW_OVERRUN, region, past, lambda: [axis, end, extent])


def check_operation(at: Probe, node: n.Apply) -> None:
    if node.operation is operation_of(converting.convert):
        _check_saturation(at, node)
    elif node.width > 1 or not node.dtype.is_integer:
        return
    elif node.operation.undefined is Undefined.ON_BAD_SHIFT_COUNT:
        _check_shift(at, node)
    elif node.operation.undefined is Undefined.ON_BAD_DIVISOR:
        _check_division(at, node)
    elif node.operation.undefined is Undefined.ON_SIGNED_OVERFLOW and node.dtype.is_signed:
        _check_overflow(at, node)


def check_step(at: Probe, counter: n.Counter) -> None:
    if at.place.bounds(counter.step)[0] < 1:
        step = at.place.lanes(counter.step)
        at.note(Problem.BAD_STEP, counter, lane_bits(step < 1) & at.place.mask, lambda: [step])


def check_counter(at: Probe, counter: n.Counter) -> None:
    """At the end of an iteration, where each active lane's counter is below the stop."""
    if at.place.bounds(counter.stop)[1] - 1 + at.place.bounds(counter.step)[1] > INT64.highest:
        position, step = at.place.lanes(counter), at.place.lanes(counter.step)
        lanes = lane_bits((step > 0) & (position + step < position)) & at.place.mask
        at.note(Problem.COUNTER_OVERFLOW, counter, lanes, lambda: [position, step])


def _note_undefined(at: Probe, node: n.Apply, lanes: Lanes) -> None:
    at.note(Problem.ARITHMETIC, node, lanes & at.place.mask, lambda: [*map(at.place.lanes, node.inputs)])


def _check_shift(at: Probe, node: n.Apply) -> None:
    count = node.inputs[1]
    low, high = at.place.bounds(count)
    if low < 0 or high >= node.dtype.bits:
        _note_undefined(at, node, lane_bits(at.place.lanes(count).bits >= node.dtype.bits))


def _check_division(at: Probe, node: n.Apply) -> None:
    low, high = at.place.bounds(node.inputs[1])
    if low > 0 or high < -1:
        return
    dividend, divisor = map(at.place.lanes, node.inputs)
    undefined = divisor == 0
    if node.dtype.is_signed:
        undefined |= (divisor == -1) & (dividend == node.dtype.lowest)
    _note_undefined(at, node, lane_bits(undefined))


def _check_overflow(at: Probe, node: n.Apply) -> None:
    corners = itertools.product(*map(at.place.bounds, node.inputs))
    exact = node.operation.exact
    if exact and all(node.dtype.holds(exact(*corner)) for corner in corners):
        return
    with at.unless(_all_small(at, node)):
        operands = [at.place.lanes(value) for value in node.inputs]
        _note_undefined(at, node, _overflowing(node.operation, *operands))


def _all_small(at: Probe, node: n.Apply) -> Lanes | None:
    """A scalar test that no operand with a affine is large enough to overflow, if all have one."""
    limit = 1 << (node.dtype.bits // 2 if node.operation is ops.MULTIPLY else node.dtype.bits - 1) - 2
    spans = [span for value in node.inputs if (span := at.span(value)) and max(-span[1], span[2]) < limit]
    if len(spans) < len(node.inputs) or not any(low or high for _, low, high in spans):
        return None
    return functools.reduce(operator.and_, [(first + limit).bits < 2 * limit for first, _, _ in spans])


def _overflowing(operation: Operation, a: Lanes, b: Lanes | None = None) -> Lanes:
    if b is None:
        return lane_bits(a == a.dtype.lowest)
    if operation is ops.ADD:
        return lane_bits(((a + b) ^ a) & ((a + b) ^ b) < 0)
    if operation is ops.SUBTRACT:
        return lane_bits(((a - b) ^ a) & (a ^ b) < 0)
    if a.dtype.bits < 64 or a.width == b.width == 1:
        return lane_bits(_product_overflows(a, b))
    return Code.of(a).call_outlined(
        _overflowing_products, (UINT32, 1), *(x.broadcast(WARP_SIZE) for x in (a, b))
    )


def _product_overflows(a: Lanes, b: Lanes) -> Lanes:
    wide = integer(2 * a.dtype.bits, signed=True)
    return a.to(wide) * b.to(wide) != (a * b).to(wide)


def _overflowing_products(a: Lanes, b: Lanes) -> Lanes:
    """No CPU has vectors of 128-bit products, so only lanes with a large factor are multiplied."""
    code, half = Code.of(a), 1 << 31
    lanes = code.cell(code.lanes(0, UINT32))
    with code.each_bit(lane_bits(((a + half) | (b + half)) >> 32 != 0)) as lane:
        first, second = (code.spill(x).element(lane, INT64).load(INT64) for x in (a, b))
        lanes.set(lanes.get() | _product_overflows(first, second).to(UINT32) << lane)
    return lanes.get()


def _check_saturation(at: Probe, node: n.Apply) -> None:
    """An overridden flag, written or ON by default, matters only if it would have changed some lane."""
    *operands, flag, ctrl = map(at.place.lanes, node.inputs)
    requested = flag.to(BOOL)
    wraps = control.CASTS_WRAP if node.dtype.is_integer or node.dtype is INT4 else control.FLOATS_OVERFLOW
    ignored = casts.ctrl_bit(ctrl, control.OVERRIDE) & (casts.ctrl_bit(ctrl, wraps) == requested)
    with at.code.when(ignored if flag.dtype is not BOOL else ignored & requested):
        meant = at.code.call_outlined(
            node.operation.routine,
            (node.dtype, node.width),
            *operands,
            flag,
            ctrl & ~(1 << control.OVERRIDE),
            **node.options,
        )
        matters = (meant.view(UINT8) != at.place.lanes(node).view(UINT8)).reduce("or")
        at.note(Problem.SATURATION, node, matters.to(UINT32), lambda: [requested])
