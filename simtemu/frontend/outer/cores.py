"""The core that runs an outer kernel: its number, and its special registers."""

from __future__ import annotations

from simtemu.errors import OutOfRange
from simtemu.frontend.builder import Builder
from simtemu.frontend.functions import FunctionTable
from simtemu.frontend.terms import ScalarTerm, Term, as_constant, as_instance, as_number, scalar
from simtemu.frontend.values.handles import Section
from simtemu.frontend.values.scalars import truth
from simtemu.ir import control
from simtemu.ir import nodes as n
from simtemu.ir.enums import SaturationFlagMode
from simtemu.ir.types import INT64, UINT64
from simtemu.numerics import operations as ops

FUNCTIONS = FunctionTable()

_CYCLES_PER_READ = 1000
"""A microsecond, so that a difference stays positive when a kernel converts it to that unit."""
_WRITABLE_BITS = {*range(6, 11), 45, 48, 50, 53, 59, 60}
# Each flag's bit, and the value of that bit that enables it.
_FLAGS = {
    SaturationFlagMode.FLOAT: (control.FLOATS_OVERFLOW, 0),
    SaturationFlagMode.FLOAT8: (control.KEEP_NAN, 0),
    SaturationFlagMode.INT: (control.INTEGERS_SATURATE, 1),
    SaturationFlagMode.CAST: (control.CASTS_WRAP, 0),
}


@FUNCTIONS.add("section_vector")
def _section_vector(b: Builder) -> Section:
    """`with pl.section_vector():` holds code of the vector cores."""
    return Section("vector")


@FUNCTIONS.add("section_cube")
def _section_cube(b: Builder) -> Section:
    """`with pl.section_cube():` holds code of the cube core. Beside it, a block has two vector cores."""
    return Section("cube")


@FUNCTIONS.add("get_block_idx")
def _get_block_idx(b: Builder) -> ScalarTerm:
    """The number of this core among those of its kind."""
    block = b.index(n.BLOCK)
    return scalar(b.add(b.multiply(block, 2), b.index(n.SUBBLOCK)) if b.core.has_sibling else block)


@FUNCTIONS.add("get_block_num")
def _get_block_num(b: Builder) -> ScalarTerm:
    """The number of blocks in the launch."""
    return scalar(b.index(n.GRID[0]))


@FUNCTIONS.add("get_subblock_idx")
def _get_subblock_idx(b: Builder) -> ScalarTerm:
    """Which of its block's two vector cores this is, or else 0."""
    return scalar(b.index(n.SUBBLOCK if b.core.has_sibling else 0))


@FUNCTIONS.add("get_subblock_num")
def _get_subblock_num(b: Builder) -> ScalarTerm:
    """2 on a vector core of a kernel that has a cube section, or else 1."""
    return scalar(b.index(1 + b.core.has_sibling))


@FUNCTIONS.add("get_spr")
def _get_spr(b: Builder) -> ScalarTerm:
    """The number of bytes that `vf.squeeze` has kept since `vf.clear_spr`."""
    return scalar(b.add(*map(b.get, b.core.squeezed)))


@FUNCTIONS.add("get_cycle")
def _get_cycle(b: Builder) -> ScalarTerm:
    """A count that rises with every read, and repeats from run to run. It is not the device's time."""
    cycle = b.add(b.get(b.core.cycle), _CYCLES_PER_READ)
    b.set(b.core.cycle, cycle)
    return scalar(cycle)


def _bits(start: Term, end: Term, writing: bool) -> tuple[int, int]:
    """The first bit of an inclusive range of CTRL, and the range's mask."""
    first = as_constant(start, "the first bit", 0, 63)
    last = as_constant(end, "the last bit", first, 63)
    if writing and not _WRITABLE_BITS.issuperset(range(first, last + 1)):
        raise OutOfRange(
            f"bits {first} to {last} of CTRL cannot be written", "6-10, 45, 48, 50, 53, 59 and 60 can"
        )
    return first, (2 << last) - (1 << first)


def _write(b: Builder, mask: int, bits: n.Value) -> None:
    kept = b.compute(ops.BIT_AND, b.ctrl(), UINT64.wrap(~mask))
    b.set(b.core.ctrl, b.compute(ops.BIT_OR, kept, b.compute(ops.BIT_AND, bits, mask)))


@FUNCTIONS.add("get_ctrl_spr")
def _get_ctrl_spr(b: Builder, start: Term, end: Term) -> ScalarTerm:
    """Bits `start` to `end` of CTRL, both included."""
    first, mask = _bits(start, end, writing=False)
    return scalar(b.convert(b.compute(ops.SHIFT_RIGHT, b.compute(ops.BIT_AND, b.ctrl(), mask), first), INT64))


@FUNCTIONS.add("set_ctrl_spr")
def _set_ctrl_spr(b: Builder, start: Term, end: Term, value: Term) -> None:
    """Set bits `start` to `end` of CTRL. Clearing bit 60 lets `saturate=` take effect."""
    first, mask = _bits(start, end, writing=True)
    _write(b, mask, b.compute(ops.SHIFT_LEFT, b.value(as_number(value, "the value"), UINT64), first))


@FUNCTIONS.add("reset_ctrl_spr")
def _reset_ctrl_spr(b: Builder, start: Term, end: Term) -> None:
    """Give bits of CTRL their documented default. That is 0 for bit 48, which turns saturation on."""
    _write(b, _bits(start, end, writing=True)[1], n.Constant(UINT64, control.RESET))


@FUNCTIONS.add("set_saturation_flag")
def _set_saturation_flag(b: Builder, *, mode: Term, enable: Term) -> None:
    """Switch one kind of saturation on or off."""
    bit, enabled = _FLAGS[as_instance(mode, SaturationFlagMode, "`mode`")]
    on, off = (n.Constant(UINT64, value << bit) for value in (enabled, 1 - enabled))
    _write(b, 1 << bit, b.select(b.value(truth(b, enable)), on, off))


@FUNCTIONS.add("get_saturation_flag")
def _get_saturation_flag(b: Builder, *, mode: Term) -> ScalarTerm:
    """Whether one kind of saturation is on."""
    bit, enabled = _FLAGS[as_instance(mode, SaturationFlagMode, "`mode`")]
    return scalar(b.compute(ops.EQUAL, b.compute(ops.BIT_AND, b.ctrl(), 1 << bit), enabled << bit))
