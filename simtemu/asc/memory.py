"""Loads and stores of the C API. A pointer is an array and an offset in its elements."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping

from simtemu.asc.calls import (
    A_MASK,
    AN_INTEGER,
    AccessFault,
    ArrayKind,
    ArrayOperand,
    Intrinsic,
    Kind,
    Overload,
    Parameter,
    RegisterOperand,
    register,
)
from simtemu.asc.registers import TYPES, is_register
from simtemu.codegen.code import Code, Pointer
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir import types as t
from simtemu.ir.types import DType
from simtemu.numerics.registers import distributions, masks


def _locate(array: ArrayOperand, offset: Lanes, alignment: int) -> tuple[Pointer, Lanes, Lanes]:
    """The address of the access, the bytes from there to the array's end, and an `AccessFault` or 0."""
    offset = offset.to(t.INT64)
    misaligned = (offset * array.itemsize) & (alignment - 1) != 0
    fault = where(offset < 0, AccessFault.NEGATIVE, where(misaligned, offset.like(AccessFault.MISALIGNED), 0))
    offset = offset.clamp(0, array.length)
    return array.start + offset * array.itemsize, (array.length - offset) * array.itemsize, fault


def _load(
    code: Code, dst: RegisterOperand, array: ArrayOperand, offset: Lanes, step: Lanes, kind: str
) -> Lanes:
    """A post-update changes nothing about the access, so here and in `_store`, `step` is not used."""
    size = dst.dtype.size
    count = distributions.bytes_read(kind, size)
    source, room, fault = _locate(array, offset, distributions.alignment(kind, size))
    address = code.cell(source.address)
    with code.when(room < count, likely=False):
        padded = code.scratch(count)
        padded.fill(0, count)
        code.call_outlined(_copy, None, padded, source, room)
        address.set(padded.address)
    with code.when(fault == 0, likely=True):
        memory = Pointer.at(address.get()).load(t.integer(8 * size), count // size)
        dst.set(distributions.spread(memory, kind=kind, size=size, dtype=dst.dtype))
    return fault


def _copy(target: Pointer, source: Pointer, count: Lanes) -> None:
    with target.code.count(count) as byte:
        (target + byte).store((source + byte).load(t.UINT8))


def _store(
    code: Code,
    array: ArrayOperand,
    src: RegisterOperand,
    offset: Lanes,
    step: Lanes,
    kind: str,
    mask: RegisterOperand | None = None,
) -> Lanes:
    size = src.dtype.size
    target, room, misplaced = _locate(array, offset, distributions.alignment(kind, size))
    fault = code.cell(misplaced)
    with code.when(misplaced == 0, likely=True):
        values = distributions.gathered(src.get(), kind=kind, size=size)
        flags = masks.units(mask.get(), size) & 1 if mask else values.like(1)
        whole = (flags.reduce("and") != 0) & (room >= values.width * values.dtype.size)
        with code.when(whole, likely=True):
            target.store(values)
        with code.when(~whole, likely=False):
            operands = target, room, code.spill(values), code.spill(flags)
            shape = {"dtype": values.dtype, "lanes": values.width, "flag_step": size}
            fault.set(code.call_outlined(_store_some, (t.INT64, 1), *operands, **shape))
    return fault.get()


def _store_some(
    target: Pointer, room: Lanes, values: Pointer, flags: Pointer, dtype: DType, lanes: int, flag_step: int
) -> Lanes:
    """Store the active lanes one by one, the last first, so an overrun is found before any is written."""
    code = target.code
    with code.count(lanes) as done:
        lane = lanes - 1 - done
        with code.when((flags + lane * flag_step).load(t.BOOL)):
            with code.when((lane + 1) * dtype.size > room):
                code.finish(code.lanes(AccessFault.OVERRUN, t.INT64))
            target.element(lane, dtype).store(values.element(lane, dtype).load(dtype))
    return code.lanes(0, t.INT64)


def _array_for(name: str, *, written: bool, packing: int = 1) -> Parameter:
    """An array of the elements of the register `name`, or of unsigned integers of their size.

    A packing store keeps 1/`packing` of each lane, and also takes any array with elements of that width.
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


def _accesses(
    name: str,
    doc: str,
    emit: Callable[..., Lanes],
    kind: str,
    operands: dict[str, Parameter],
    mask: dict[str, Parameter],
) -> Iterator[Intrinsic]:
    """A load or a store, and its `_postupdate` form."""

    def overload(*integers: str) -> Overload:
        return Overload(operands | dict.fromkeys(integers, AN_INTEGER) | mask, result=AccessFault)

    defaults, options = {"offset": 0, "step": 0}, {"kind": kind}
    yield Intrinsic(name, doc, emit, [overload(), overload("offset")], defaults, options)
    doc += "\nAccesses `offset`, and returns the advanced offset: `offset + step`."
    yield Intrinsic(f"{name}_postupdate", doc, emit, [overload("offset", "step")], defaults, options)


def _loads(suffix: str, kind: str, dtypes: Iterable[DType], doc: str) -> Iterator[Intrinsic]:
    operands = {"dst": register(dtypes), "array": _array_for("dst", written=False)}
    doc += "\nBytes past the end of the array are zero."
    return _accesses(f"asc_loadalign{suffix}", doc, _load, kind, operands, {})


def _stores(suffix: str, kind: str, dtypes: Iterable[DType], doc: str) -> Iterator[Intrinsic]:
    array = _array_for("src", written=True, packing=distributions.PACKING.get(kind, 1))
    mask = {} if kind == "FIRST_ELEMENT" else {"mask": A_MASK}
    doc += "\nAn inactive lane leaves its element of the array untouched." if mask else ""
    operands = {"array": array, "src": register(dtypes)}
    return _accesses(f"asc_storealign{suffix}", doc, _store, kind, operands, mask)


def _sized(*sizes: int) -> list[DType]:
    return [dtype for dtype in TYPES if dtype.size in sizes]


INTRINSICS = [
    *_loads("", "NORM", TYPES, "Load 256 bytes."),
    *_loads(
        "_unpack", "UNPK", _sized(1, 2, 4), "Load 128 bytes. Element i goes to lane 2i, and zero between."
    ),
    *_loads("_unpack4", "UNPK4", _sized(1), "Load 64 bytes. Byte i goes to byte 4i, and zero between."),
    *_loads("_brc_elem", "BRC", TYPES, "Load one element, at any offset, into every lane."),
    *_stores("", "NORM", TYPES, "Store lane i to element `offset + i`."),
    *_stores("_pack", "PACK", _sized(2, 4, 8), "Store the low half of each lane: 128 bytes."),
    *_stores("_pack_quarter", "PACK4", _sized(4), "Store the low byte of each lane: 64 bytes."),
    *_stores("_1st", "FIRST_ELEMENT", TYPES, "Store lane 0 alone, at any offset."),
]
