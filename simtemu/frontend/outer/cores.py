"""The core that runs an outer kernel: its number, its pipes and its CTRL register.

Pipes run in program order, so the calls that order them only have their arguments checked.
"""

from __future__ import annotations

from typing import Any

from simtemu.errors import InvalidVal, NotSupported, OutOfRange
from simtemu.frontend.builder import Builder
from simtemu.frontend.functions import Builtin, Unit, builtin
from simtemu.frontend.scalars import truth
from simtemu.frontend.simt.context import BLOCK, GRID
from simtemu.frontend.statements import Section
from simtemu.frontend.terms import Const, Scalar, as_constant, as_instance, as_integer, as_number, scalar
from simtemu.ir import control
from simtemu.ir import nodes as n
from simtemu.ir.enums import PipeType, SaturationFlagMode, SyncCoreType
from simtemu.ir.types import INT64, UINT64

_WRITABLE_BITS = {*range(6, 11), 45, 48, 50, 53, 59, 60}
# Each flag's bit, and the value of that bit that enables it.
_FLAGS = {
    SaturationFlagMode.FLOAT: (control.FLOATS_OVERFLOW, 0),
    SaturationFlagMode.FLOAT8: (control.KEEP_NAN, 0),
    SaturationFlagMode.INT: (control.INTEGERS_SATURATE, 1),
    SaturationFlagMode.CAST: (control.CASTS_WRAP, 0),
}


@builtin("pl.section_vector")
def _section_vector(b: Builder) -> Section:
    """`with pl.section_vector():` holds the code of the vector core."""
    return Section()


@builtin("pl.get_block_idx")
def _get_block_idx(b: Builder) -> Scalar:
    """The number of this block's core."""
    return scalar(b.index(BLOCK))


@builtin("pl.get_block_num")
def _get_block_num(b: Builder) -> Scalar:
    """The number of blocks in the launch."""
    return scalar(b.index(GRID[0]))


@builtin("pl.get_subblock_idx")
def _get_subblock_idx(b: Builder) -> Scalar:
    """0, in a kernel with no cube section."""
    return scalar(b.index(0))


@builtin("pl.get_subblock_num")
def _get_subblock_num(b: Builder) -> Scalar:
    """1, in a kernel with no cube section."""
    return scalar(b.index(1))


def _check_id(term: Any, role: str, highest: int) -> None:
    if isinstance(as_integer(term, role), Const):
        as_constant(term, role, 0, highest)


def _flag(b: Builder, *, set_pipe: Any, wait_pipe: Any, event_id: Any) -> None:
    """Order `wait_pipe` after `set_pipe`: `sync_src` raises a flag, and `sync_dst` waits for it."""
    pipes = {as_instance(set_pipe, PipeType, "`set_pipe`"), as_instance(wait_pipe, PipeType, "`wait_pipe`")}
    if len(pipes) == 1 or PipeType.ALL in pipes:
        raise InvalidVal(
            "a flag goes between two different pipes, and neither can be ALL",
            "to order all pipes, use pl.system.bar_all()",
        )
    _check_id(event_id, "`event_id`", 15)


def _mutex(
    b: Builder, *, pipe: Any, mutex_id: Any, mode: Any = None, max_mutex_id: Any = None, mutex_ids: Any = None
) -> None:
    """Take or release a mutex, 0 to 31, for a pipe."""
    as_instance(pipe, PipeType, "`pipe`")
    _check_id(mutex_id, "`mutex_id`", 31)


def _pipe_barrier(b: Builder) -> None:
    """Finish earlier work on a pipe, or on all of them, before later work starts."""


for _name in ("sync_src", "sync_dst"):
    Builtin(f"pl.system.{_name}", _flag, Unit.OUTER)
for _name in ("mutex_lock", "mutex_unlock"):
    Builtin(f"pl.system.{_name}", _mutex, Unit.OUTER)
    Builtin(f"pl.mutex.{_name}", _mutex, Unit.OUTER)
for _name in ("bar_mte2", "bar_mte3", "bar_all"):
    Builtin(f"pl.system.{_name}", _pipe_barrier, Unit.OUTER)


@builtin("pl.system.sync_all")
def _sync_all(
    b: Builder, workspaces: Any = None, *, core_type: Any = SyncCoreType.MIX, mode: Any = None
) -> None:
    """Wait for every block of the launch."""
    if as_instance(core_type, SyncCoreType, "`core_type`") is SyncCoreType.AIC_ONLY:
        raise NotSupported(
            "a barrier of the cube cores (AIC_ONLY) is not supported by simtemu", "it emulates no cube"
        )
    b.emit(n.Barrier("grid"))


@builtin("pl.system.dcci")
def _dcci(b: Builder, target: Any, offset: Any = None, *, cache_line: Any = None, dst: Any = None) -> None:
    """Flush the data cache. Here memory is always coherent, so it does nothing."""


def _bits(start: Any, end: Any, writing: bool) -> tuple[int, int]:
    """The first bit of an inclusive range of CTRL, and the range's mask."""
    first = as_constant(start, "the first bit", 0, 63)
    last = as_constant(end, "the last bit", first, 63)
    if writing and not _WRITABLE_BITS.issuperset(range(first, last + 1)):
        raise OutOfRange(
            f"bits {first} to {last} of CTRL cannot be written", "6-10, 45, 48, 50, 53, 59 and 60 can"
        )
    return first, (2 << last) - (1 << first)


def _write(b: Builder, mask: int, bits: n.Value) -> None:
    kept = b.compute("bit_and", b.ctrl(), UINT64.wrap(~mask))
    b.set_ctrl(b.compute("bit_or", kept, b.compute("bit_and", bits, mask)))


@builtin("pl.get_ctrl_spr")
def _get_ctrl_spr(b: Builder, start: Any, end: Any) -> Scalar:
    """Bits `start` to `end` of CTRL, both included."""
    first, mask = _bits(start, end, writing=False)
    return scalar(b.convert(b.compute("shift_right", b.compute("bit_and", b.ctrl(), mask), first), INT64))


@builtin("pl.set_ctrl_spr")
def _set_ctrl_spr(b: Builder, start: Any, end: Any, value: Any) -> None:
    """Set bits `start` to `end` of CTRL. Clearing bit 60 lets `saturate=` take effect."""
    first, mask = _bits(start, end, writing=True)
    _write(b, mask, b.compute("shift_left", b.value(as_number(value, "the value"), UINT64), first))


@builtin("pl.reset_ctrl_spr")
def _reset_ctrl_spr(b: Builder, start: Any, end: Any) -> None:
    """Give bits of CTRL their documented default. That is 0 for bit 48, which turns saturation on."""
    _write(b, _bits(start, end, writing=True)[1], n.Constant(UINT64, control.RESET))


@builtin("pl.set_saturation_flag")
def _set_saturation_flag(b: Builder, *, mode: Any, enable: Any) -> None:
    """Switch one kind of saturation on or off."""
    bit, enabled = _FLAGS[as_instance(mode, SaturationFlagMode, "`mode`")]
    on, off = (n.Constant(UINT64, value << bit) for value in (enabled, 1 - enabled))
    _write(b, 1 << bit, b.select(b.value(truth(b, enable)), on, off))


@builtin("pl.get_saturation_flag")
def _get_saturation_flag(b: Builder, *, mode: Any) -> Scalar:
    """Whether one kind of saturation is on."""
    bit, enabled = _FLAGS[as_instance(mode, SaturationFlagMode, "`mode`")]
    return scalar(b.compute("equal", b.compute("bit_and", b.ctrl(), 1 << bit), enabled << bit))
