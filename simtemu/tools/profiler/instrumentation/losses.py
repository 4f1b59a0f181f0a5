"""What a conversion lost, lane by lane: in a thread, in a register or in a tile."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from simtemu.codegen.code import Code, Pointer, lowest_bit
from simtemu.codegen.lanes import Lanes
from simtemu.ir.operations import Operation
from simtemu.ir.types import BOOL, FP32, HF8, INT4, INT8, INT64, UINT32, DType
from simtemu.numerics import casts
from simtemu.numerics.formats import FORMATS
from simtemu.numerics.registers import converting
from simtemu.numerics.rounding import Flag, whole, widen
from simtemu.numerics.tiles.views import WIDTH, View, first_lanes
from simtemu.numerics.warp import count_bits
from simtemu.tools.profiler.instrumentation.nonfinite import count_true, is_nonfinite
from simtemu.tools.profiler.instrumentation.slots import Layout, Slots
from simtemu.tools.profiler.instrumentation.threads import WarpRecord, increase


def count_in_warp(
    operand: Lanes,
    result: Lanes,
    mask: Lanes,
    first_thread: Lanes,
    site: Pointer,
    record: Pointer,
    pool: Pointer,
    *,
    mode: str,
    layout: Layout,
    counters: Mapping[str, int],
) -> None:
    for loss, lanes in losses_of(operand, result, mode).items():
        lost = lanes.view(UINT32) & mask
        with Code.of(mask).when(lost != 0):
            Slots(site, layout).note(loss, count_bits(lost), first_thread + lowest_bit(lost).to(INT64))
            WarpRecord(record, pool, len(counters)).add(lost, {counters[loss]: 1})


def count_in_register(
    x: Lanes,
    mask: Lanes,
    part: Lanes,
    saturate: Lanes,
    ctrl: Lanes,
    converted: Lanes,
    thread: Lanes,
    site: Pointer,
    *,
    mode: str,
    layout: Layout,
) -> None:
    """It takes the operands and the result of `converting.convert`. Inactive lanes are zero in both."""
    slots, dtype = Slots(site, layout), converted.dtype
    operand = converting.sources(x, mask, part, dtype)
    ones = x.bits.like(-1).broadcast(x.width).view(x.dtype)
    increase(slots["casts"], count_true(converting.sources(ones, mask, part, dtype).bits != 0))
    # The results lie where a conversion back would read them.
    result = converting.sources(converted, mask.like(1).broadcast(mask.width), part, x.dtype)
    for loss, lanes in losses_of(
        operand, result, mode, casts.integers_clamp(ctrl, saturate.to(BOOL))
    ).items():
        slots.note(loss, count_true(lanes), thread)


def count_in_tile(
    out: View,
    thread: Lanes,
    site: Pointer,
    *operands: View | Lanes,
    converter: Operation,
    options: Mapping[str, object],
    layout: Layout,
) -> Lanes:
    """Run a converting routine without storing. Returns how many finite values it made inf or NaN."""
    made = out.code.scratch(INT64.size)
    made.store(thread.like(0))
    sink = out.code.scratch(WIDTH * INT64.size)
    shape = out.rows, out.columns, out.row_stride, out.column_stride
    counter = _LossCounter(sink, out.dtype, *shape, slots=Slots(site, layout), thread=thread, made=made)
    converter.routine(counter, *operands, **options)
    return made.load(INT64)


@dataclass(frozen=True, kw_only=True)
class _LossCounter(View):
    """Stands in for a routine's output. It counts the losses, and drops what is stored."""

    slots: Slots
    thread: Lanes
    made: Pointer

    def at(self, row: Lanes | int, column: Lanes | int) -> Pointer:
        return self.start

    def store(self, row: Lanes | int, column: Lanes | int, count: Lanes, lanes: Lanes) -> None:
        pass

    def note_conversion(
        self, count: Lanes, operand: Lanes, result: Lanes, mode: str, clamps: Flag = True
    ) -> None:
        active = first_lanes(count, operand.width)
        increase(self.slots["casts"], count.min(operand.width))
        for loss, lanes in losses_of(operand, result, mode, clamps).items():
            self.slots.note(loss, count_true(lanes & active), self.thread)
        if "nonfinite" in self.slots.layout:
            increase(self.made, count_true(is_nonfinite(result) & ~is_nonfinite(operand) & active))


def losses_of(operand: Lanes, result: Lanes, mode: str, clamps: Flag = False) -> dict[str, Lanes]:
    """A BOOL for each kind of loss that this conversion can have."""
    low, high = (-8, 7) if result.dtype is INT4 else (result.dtype.lowest, result.dtype.highest)
    operand, result = (x.view(INT8) << 4 >> 4 if x.dtype is INT4 else x for x in (operand, result))
    source, target = operand.dtype, result.dtype
    if source.is_integer and target.is_integer:
        clamped = (operand.clamp(max(source.lowest, low), min(source.highest, high)) != operand) & clamps
        return {"inexact": clamped, "overflows": clamped}
    if source.is_integer:
        inexact = (casts.convert(result, source) != operand) | _outside(
            widen(result), source.lowest, source.highest
        )
        # The kernel's own result cannot tell of an overflow, since CTRL may have made it saturate.
        return {"inexact": inexact, "overflows": is_nonfinite(casts.scalar_cast(operand, target, mode))}

    value = _decoded(operand)
    nans = value.is_nan()
    if target is FP32 and source is not FP32:
        return {"nans": nans}
    if target.is_integer:
        rounded = whole(value, "TRUNC" if mode == "NONE" else mode)
        overflows = _outside(rounded, low, high)
        inexact = (rounded != value) & ~nans | overflows
    else:
        rounded = _decoded(result)
        inexact = (rounded != value) & ~nans
        overflows = _overflows(operand, target, mode) & inexact
    underflows = inexact & (rounded == 0)
    return {"inexact": inexact, "overflows": overflows, "underflows": underflows, "nans": nans}


def _decoded(x: Lanes) -> Lanes:
    return widen(x) if x.dtype in FORMATS else casts.convert(x, FP32)


def _outside(number: Lanes, low: int, high: int) -> Lanes:
    """Whether a whole FP32 is beyond an integer type's limits."""
    return (number < float(low)) | (number >= float(high + 1))


def _overflows(operand: Lanes, dtype: DType, mode: str) -> Lanes:
    """Whether a float, rounded as if the exponent had no upper limit, is beyond a format's largest value."""
    if dtype is HF8:
        return _decoded(casts.convert(operand, HF8, mode)).is_infinite()
    if dtype not in FORMATS or dtype is operand.dtype:
        return operand.code.lanes(False, BOOL)
    # Counted in steps of the format's top binade, rounding is to a whole number.
    format = FORMATS[dtype]
    exponent, mantissa = divmod(format.largest, 1 << format.mantissa_bits)
    steps = _decoded(operand) * 2.0 ** (format.bias + format.mantissa_bits - exponent)
    rounded = whole(steps, {"NONE": "RINT", "ODD": "TRUNC"}.get(mode, mode))
    return abs(rounded) > float(mantissa + (1 << format.mantissa_bits))
