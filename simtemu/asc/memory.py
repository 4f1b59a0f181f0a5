"""Loads and stores of the C API. A pointer is an array and an offset in its elements."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from simtemu.asc.calls import (
    A_MASK,
    AN_INTEGER,
    Array,
    ArrayKind,
    Call,
    Form,
    Kind,
    Parameter,
    Problem,
    Slot,
    register,
)
from simtemu.asc.registers import TYPES, is_register
from simtemu.ir import types as t
from simtemu.ir.types import DType
from simtemu.numerics import distributions, masks
from simtemu.numerics.code import Code, Pointer
from simtemu.numerics.lanes import Lanes, where


def _locate(array: Array, offset: Lanes, alignment: int) -> tuple[Pointer, Lanes, Lanes]:
    """The address, the bytes from there to the array's end, and a `Problem` or 0."""
    offset = offset.to(t.INT64)
    misaligned = (offset * array.itemsize) & (alignment - 1) != 0
    problem = where(offset < 0, Problem.NEGATIVE, where(misaligned, offset.like(Problem.MISALIGNED), 0))
    offset = offset.clamp(0, array.length)
    return array.start + offset * array.itemsize, (array.length - offset) * array.itemsize, problem


def _load(code: Code, dst: Slot, array: Array, offset: Lanes, kind: str) -> Lanes:
    size = dst.dtype.size
    count = distributions.bytes_read(kind, size)
    source, room, problem = _locate(array, offset, distributions.alignment(kind, size))
    address = code.cell(source.address)
    with code.when(room < count, likely=False):
        padded = code.scratch(count)
        padded.fill(0, count)
        code.call_outlined(_copy, None, padded, source, room)
        address.set(padded.address)
    with code.when(problem == 0, likely=True):
        memory = Pointer.at(address.get()).load(t.integer(8 * size), count // size)
        dst.set(distributions.spread(memory, kind=kind, size=size, dtype=dst.dtype))
    return problem


def _copy(target: Pointer, source: Pointer, count: Lanes) -> None:
    with target.code.count(count) as byte:
        (target + byte).store((source + byte).load(t.UINT8))


def _store(code: Code, array: Array, src: Slot, offset: Lanes, kind: str, mask: Slot | None = None) -> Lanes:
    size = src.dtype.size
    target, room, misplaced = _locate(array, offset, distributions.alignment(kind, size))
    problem = code.cell(misplaced)
    with code.when(misplaced == 0, likely=True):
        values = distributions.gathered(src.get(), kind=kind, size=size)
        flags = masks.units(mask.get(), size) & 1 if mask else values.like(1)
        whole = (flags.reduce("and") != 0) & (room >= values.width * values.dtype.size)
        with code.when(whole, likely=True):
            target.store(values)
        with code.when(~whole, likely=False):
            operands = target, room, code.spill(values), code.spill(flags)
            shape = {"dtype": values.dtype, "lanes": values.width, "flag_step": size}
            problem.set(code.call_outlined(_store_some, (t.INT64, 1), *operands, **shape))
    return problem.get()


def _store_some(
    target: Pointer, room: Lanes, values: Pointer, flags: Pointer, dtype: DType, lanes: int, flag_step: int
) -> Lanes:
    """Store the active lanes one by one, the last first, so an overrun is found before any is written."""
    code = target.code
    with code.count(lanes) as step:
        lane = lanes - 1 - step
        with code.when((flags + lane * flag_step).load(t.BOOL)):
            with code.when((lane + 1) * dtype.size > room):
                code.finish(code.lanes(Problem.OVERRUN, t.INT64))
            target.element(lane, dtype).store(values.element(lane, dtype).load(dtype))
    return code.lanes(0, t.INT64)


def _array_for(name: str, *, written: bool, packing: int = 1) -> Parameter:
    """An array of the elements of the register `name`, or of unsigned integers of their size.

    A packing store also takes any array whose elements are as wide as what it keeps of a lane.
    """

    def unmet(kind: Kind, given: Mapping[str, Kind]) -> str | None:
        lanes = given[name]
        if not is_register(lanes):
            return None
        size = lanes._dtype.size
        elements = list(dict.fromkeys((lanes._storage.name, f"uint{8 * size}")))
        if isinstance(kind, ArrayKind) and (kind.writable or not written):
            is_packed = packing > 1 and kind.itemsize == size // packing
            if kind.element in elements or is_packed or (kind.element, lanes._dtype) == ("hifloat8", t.HF8):
                return None
        elements += [f"any {8 * size // packing}-bit type"] * (packing > 1)
        return f"a {'writable ' * written}contiguous 1-D array of {' or '.join(elements)}"

    return Parameter("NDArray[Any]", unmet)


def _load_call(suffix: str, kind: str, dtypes: Iterable[DType], doc: str) -> Call:
    parameters = {"dst": register(dtypes), "array": _array_for("dst", written=False)}
    forms = [Form(parameters | offset, gives=Problem) for offset in ({}, {"offset": AN_INTEGER})]
    doc += "\nBytes past the end of the array are zero."
    return Call(f"asc_loadalign{suffix}", doc, _load, forms, {"offset": 0}, {"kind": kind})


def _store_call(suffix: str, kind: str, dtypes: Iterable[DType], doc: str) -> Call:
    array = _array_for("src", written=True, packing=distributions.PACKING.get(kind, 1))
    parameters = {"array": array, "src": register(dtypes)}
    mask = {} if kind == "FIRST_ELEMENT" else {"mask": A_MASK}
    forms = [Form(parameters | offset | mask, gives=Problem) for offset in ({}, {"offset": AN_INTEGER})]
    doc += "\nAn inactive lane leaves its place untouched." if mask else ""
    return Call(f"asc_storealign{suffix}", doc, _store, forms, {"offset": 0}, {"kind": kind})


def _sized(*sizes: int) -> list[DType]:
    return [dtype for dtype in TYPES if dtype.size in sizes]


CALLS = [
    _load_call("", "NORM", TYPES, "Load 256 bytes."),
    _load_call(
        "_unpack", "UNPK", _sized(1, 2, 4), "Load 128 bytes. Element i goes to lane 2i, and zero between."
    ),
    _load_call("_unpack4", "UNPK4", _sized(1), "Load 64 bytes. Byte i goes to byte 4i, and zero between."),
    _load_call("_brc_elem", "BRC", TYPES, "Load one element, at any offset, into every lane."),
    _store_call("", "NORM", TYPES, "Store lane i to element `offset + i`."),
    _store_call("_pack", "PACK", _sized(2, 4, 8), "Store the low half of each lane: 128 bytes."),
    _store_call("_pack_quarter", "PACK4", _sized(4), "Store the low byte of each lane: 64 bytes."),
    _store_call("_1st", "FIRST_ELEMENT", TYPES, "Store lane 0 alone, at any offset."),
]
