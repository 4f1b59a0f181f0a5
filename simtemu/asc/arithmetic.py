"""Masks, fills, arithmetic, comparisons and reductions of the C API."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext

from simtemu.asc.calls import (
    A_MASK,
    A_NUMBER,
    AN_INTEGER,
    Intrinsic,
    Kind,
    Overload,
    Parameter,
    RegisterOperand,
    described,
    like,
    register,
    tag,
)
from simtemu.asc.ctrl import read_ctrl
from simtemu.asc.registers import MASK, TYPES, Register, is_register
from simtemu.asc.tags import Pat
from simtemu.codegen.code import Code
from simtemu.codegen.float_mode import default_float_mode
from simtemu.codegen.lanes import Lanes
from simtemu.ir import types as t
from simtemu.ir.types import DType
from simtemu.ir.vector_enums import MaskPattern
from simtemu.numerics import casts
from simtemu.numerics.registers import converting, lanewise, masks, reductions
from simtemu.numerics.registers.masks import REGISTER_BYTES

_FLOATS = (t.FP16, t.FP32)
_INTEGERS = (t.INT16, t.UINT16, t.INT32, t.UINT32, t.INT8, t.UINT8)
_USUAL = (*_FLOATS, t.INT16, t.UINT16, t.INT32, t.UINT32)
_SIGNED = (*_FLOATS, t.INT8, t.INT16, t.INT32)
_NUMBERS = (*_FLOATS, t.BF16, *_INTEGERS)
_WITH_FP8 = (*_NUMBERS, t.FP8E4M3FN, t.FP8E5M2)
_ZEROING = "\nInactive lanes of `dst` become zero."


def element(number: Lanes, dtype: DType) -> Lanes:
    """A scalar argument converted to the dtype of a lane.

    Numba has no floats under 32 bits, so an unsigned integer of such a float's size is taken as its bits.
    """
    if dtype.size < 4 and number.dtype is t.integer(8 * dtype.size):
        return number.view(dtype)
    return casts.convert(number, dtype)


def _create_mask(code: Code, dst: RegisterOperand, pattern: Lanes, size: int) -> None:
    table = bytearray(len(MaskPattern) * REGISTER_BYTES)
    for each in MaskPattern:
        for lane in masks.pattern_lanes(each, size):
            table[each.value * REGISTER_BYTES + lane * size] = 1
    dst.set((code.table(bytes(table)) + pattern * REGISTER_BYTES).load(t.UINT8, REGISTER_BYTES))


def _update_mask(code: Code, dst: RegisterOperand, count: Lanes, size: int) -> Lanes:
    dst.set(masks.first(count, size=size))
    return (count.to(t.UINT32).to(t.INT64) - REGISTER_BYTES // size).max(0)


def _mask_calls(size: int) -> Iterator[Intrinsic]:
    lanes = REGISTER_BYTES // size
    yield Intrinsic(
        f"asc_create_mask_b{8 * size}",
        f"A mask for {lanes} lanes, from a pattern such as PAT_ALL.",
        _create_mask,
        [Overload({"pattern": tag(Pat)}, new_register=MASK)],
        options={"size": size},
    )
    yield Intrinsic(
        f"asc_update_mask_b{8 * size}",
        f"A mask of the first `count` of {lanes} lanes, and the remaining count: `max(count - {lanes}, 0)`.",
        _update_mask,
        [Overload({"count": AN_INTEGER}, new_register=MASK, result=t.INT64)],
        options={"size": size},
    )


def _ieee_mode(code: Code, dtype: DType) -> AbstractContextManager[None]:
    """Keep subnormals even if the caller's thread flushes them, as after `torch.set_flush_denormal(True)`."""
    return default_float_mode(code) if dtype in (t.FP32, t.BF16) else nullcontext()


def _lanes(operand: RegisterOperand | Lanes, dtype: DType) -> Lanes:
    return operand.get() if isinstance(operand, RegisterOperand) else element(operand, dtype)


def _fill(code: Code, dst: RegisterOperand, value: Lanes, mask: RegisterOperand | None = None) -> None:
    value = element(value, dst.dtype)
    dst.set(masks.zeroing(value, mask.get()) if mask else value)


def _duplicate(code: Code, dst: RegisterOperand, src: RegisterOperand, mask: RegisterOperand) -> None:
    dst.set(masks.zeroing(src.get()[0], mask.get()))


def _compute(
    code: Code,
    dst: RegisterOperand,
    mask: RegisterOperand,
    operation: str,
    **operands: RegisterOperand | Lanes,
) -> None:
    with _ieee_mode(code, dst.dtype):
        values = [_lanes(operand, dst.dtype) for operand in operands.values()]
        result = lanewise.compute(mask.get(), read_ctrl(code), *values, operation=operation)
        dst.set(result & 1 if dst.kind is MASK else result)  # A mask holds each flag as a byte, 0 or 1.


def _shift(
    code: Code,
    dst: RegisterOperand,
    a: RegisterOperand,
    shift: RegisterOperand | Lanes,
    mask: RegisterOperand,
    operation: str,
) -> None:
    count = _lanes(shift, t.INT16)
    dst.set(lanewise.compute(mask.get(), read_ctrl(code), a.get(), count, operation=operation))


def _compare(
    code: Code,
    dst: RegisterOperand,
    a: RegisterOperand,
    mask: RegisterOperand,
    relation: str,
    **other: RegisterOperand | Lanes,
) -> None:
    (b,) = other.values()
    with _ieee_mode(code, a.dtype):
        dst.set(lanewise.compare(a.get(), _lanes(b, a.dtype), mask.get(), relation=relation))


def _select(
    code: Code, dst: RegisterOperand, a: RegisterOperand, b: RegisterOperand, mask: RegisterOperand
) -> None:
    dst.set(masks.select(a.get(), b.get(), mask.get()))


def _extreme(
    code: Code, dst: RegisterOperand, src: RegisterOperand, mask: RegisterOperand, which: str, by_block: bool
) -> None:
    dst.set(reductions.extreme(src.get(), mask.get(), which=which, by_block=by_block))


def _sum(
    code: Code, dst: RegisterOperand, src: RegisterOperand, mask: RegisterOperand, results: int | None
) -> None:
    """Sum each of `results` equal runs of lanes. With None, sum each pair."""
    with _ieee_mode(code, src.dtype):
        terms, flags = src.get(), mask.get()
        if dst.dtype is not src.dtype:
            # 16-bit integers are summed in 32 bits. Widening and adding each pair leaves one 32-bit register.
            active = masks.zeroing(terms, flags)
            even, odd = (converting.picked(active, code.lanes(part, t.INT64), 4) for part in (0, 1))
            terms, flags = even.to(dst.dtype) + odd.to(dst.dtype), flags.like(1).broadcast(flags.width)
        dst.set(reductions.total(terms, flags, read_ctrl(code), results=results or terms.width // 2))


def _shift_counts(name: str) -> Parameter:
    """A register of signed integers that are as wide as the lanes of the argument `name`."""

    def unmet(kind: Kind, given: Mapping[str, Kind]) -> str | None:
        shifted = given[name]
        if not is_register(shifted):
            return None
        wanted = TYPES[t.integer(8 * shifted._dtype.size, signed=True)]
        return None if kind is wanted else described(wanted)

    return Parameter(register(t.SIGNED[:3]).annotation, unmet)


def _operands(names: str, first: Parameter) -> dict[str, Parameter]:
    """The parameters with these names, then the mask. The first is `first`, and other registers match it.

    "value" is a number, "shift" a register of shift counts, and "count" a `shift` that is one integer.
    """
    leader, *others = names.split(", ")
    special = {"value": A_NUMBER, "shift": _shift_counts(leader), "count": AN_INTEGER}
    rest = {"shift" if name == "count" else name: special.get(name) or like(leader, first) for name in others}
    return {leader: first, **rest, "mask": A_MASK}


def _same_type(names: str, accepted: Parameter, returned: Parameter | None) -> list[Overload]:
    """The overload that writes `dst`, and one that returns it, for the types in `returned`."""
    writing = Overload(_operands(f"dst, {names}", accepted))
    if returned is None:
        return [writing]
    return [writing, Overload(_operands(names, returned), new_register=names.partition(",")[0])]


def _other_type(names: str, accepted: Parameter, kind: type[Register]) -> list[Overload]:
    """Both overloads of an intrinsic whose `dst` is always of type `kind`."""
    operands, dst = _operands(names, accepted), A_MASK if kind is MASK else register([kind._dtype])
    return [Overload({"dst": dst} | operands), Overload(operands, new_register=kind)]


def _intrinsic(
    name: str, names: str, accepted: Parameter, doc: str, emit: Callable[..., None], **options: Hashable
) -> Intrinsic:
    return Intrinsic(f"asc_{name}", doc, emit, _same_type(names, accepted, accepted), options=options)


def _lanewise(name: str, names: str, dtypes: Sequence[DType], doc: str) -> Intrinsic:
    operation = name.removesuffix("_scalar")
    return _intrinsic(name, names, register(dtypes), doc + _ZEROING, _compute, operation=operation)


def _bitwise(
    name: str, names: str, dtypes: Sequence[DType], returned: Sequence[DType] = _INTEGERS
) -> Intrinsic:
    overloads = _same_type(names, register(dtypes, or_mask=True), register(returned, or_mask=True))
    doc = f"Bitwise {name.upper()} of registers or of masks. View other types as vector_uint8_t.{_ZEROING}"
    return Intrinsic(f"asc_{name}", doc, _compute, overloads, options={"operation": name})


def _logarithm(name: str) -> Intrinsic:
    overloads = _same_type("a", register(_FLOATS), returned=None)
    doc = f"The natural logarithm of `a`.{_ZEROING}"
    return Intrinsic(f"asc_{name}", doc, _compute, overloads, options={"operation": "log"})


def _shifts(direction: str, doc: str) -> Iterator[Intrinsic]:
    doc += f" A count of the lane's width or more shifts every bit out.{_ZEROING}"
    for suffix, names in (("", "a, shift"), ("_scalar", "a, count")):
        name = f"shift{direction}{suffix}"
        yield _intrinsic(name, names, register(_INTEGERS), doc, _shift, operation=f"shift_{direction}")


def _comparisons(name: str, relation: str, symbol: str) -> Iterator[Intrinsic]:
    for suffix, other in (("", "b"), ("_scalar", "value")):
        doc = f"The mask of the active lanes where `a {symbol} {other}`."
        overloads = _other_type(f"a, {other}", register(_NUMBERS), MASK)
        yield Intrinsic(f"asc_{name}{suffix}", doc, _compare, overloads, options={"relation": relation})


def _extremes(which: str, adjective: str) -> Iterator[Intrinsic]:
    whole = (
        f"The {adjective} active lane goes to lane 0, and its first index, as raw bits, to lane 1. NaN wins."
    )
    blocks = f"The {adjective} active lane of each 32-byte block goes to one of lanes 0 to 7."
    for suffix, doc in (("", whole), ("_datablock", blocks)):
        name = f"reduce_{which}{suffix}"
        yield _intrinsic(name, "src", register(_USUAL), doc, _extreme, which=which, by_block=bool(suffix))


def _sums(suffix: str, results: int, doc: str) -> Intrinsic:
    overloads = []
    for dtype in _USUAL:
        total = t.integer(32, dtype.is_signed) if dtype.is_integer else dtype
        overloads += _other_type("src", register([dtype]), TYPES[total])
    doc += "\n16-bit integers are summed into a 32-bit `dst`. FP16 is summed in FP32, and rounded once."
    return Intrinsic(f"asc_reduce_sum{suffix}", doc, _sum, overloads, options={"results": results})


INTRINSICS = [
    *(call for size in (1, 2, 4) for call in _mask_calls(size)),
    Intrinsic(
        "asc_duplicate_scalar",
        "`value` in each active lane, or in every lane if there is no mask.",
        _fill,
        [
            Overload({"dst": register(_WITH_FP8), "value": A_NUMBER}),
            *_same_type("value", register(_WITH_FP8), None),
        ],
    ),
    Intrinsic(
        "asc_duplicate",
        "Lane 0 of `src` in each active lane.",
        _duplicate,
        _same_type("src", register(_WITH_FP8), None),
    ),
    _lanewise("add", "a, b", _NUMBERS, "`a + b`."),
    _lanewise("add_scalar", "a, value", _NUMBERS, "`a + value`."),
    _lanewise("sub", "a, b", _NUMBERS, "`a - b`."),
    _lanewise("mul", "a, b", (*_USUAL, t.BF16), "`a * b`."),
    _lanewise("mul_scalar", "a, value", _USUAL, "`a * value`."),
    _lanewise("div", "a, b", _USUAL, "`a / b`, correctly rounded. A device may differ by 1 ulp."),
    _lanewise("abs", "a", _SIGNED, "The magnitude of `a`."),
    _lanewise("neg", "a", _SIGNED, "`-a`."),
    _lanewise("exp", "a", _FLOATS, "e to the power `a`."),
    _lanewise("sqrt", "a", _FLOATS, "The square root of `a`."),
    _logarithm("ln"),
    _logarithm("log"),
    _lanewise("max", "a, b", _NUMBERS, "The larger of `a` and `b`, or NaN if either is."),
    _lanewise("min", "a, b", _NUMBERS, "The smaller of `a` and `b`, or NaN if either is."),
    _lanewise("max_scalar", "a, value", _NUMBERS, "The larger of `a` and `value`, or NaN if either is."),
    _lanewise("min_scalar", "a, value", _NUMBERS, "The smaller of `a` and `value`, or NaN if either is."),
    _bitwise("and", "a, b", _WITH_FP8),
    _bitwise("or", "a, b", _FLOATS + _INTEGERS),
    _bitwise("xor", "a, b", _INTEGERS),
    _bitwise("not", "a", _FLOATS + _INTEGERS, returned=_FLOATS + _INTEGERS),
    *_shifts("left", "`a << shift`."),
    *_shifts("right", "`a >> shift`, which is arithmetic if `a` is signed."),
    *_comparisons("eq", "equal", "=="),
    *_comparisons("ne", "not_equal", "!="),
    *_comparisons("lt", "less", "<"),
    *_comparisons("le", "less_equal", "<="),
    *_comparisons("gt", "greater", ">"),
    *_comparisons("ge", "greater_equal", ">="),
    _intrinsic(
        "select",
        "a, b",
        register((*_WITH_FP8, t.HF8), or_mask=True),
        "`a` in the active lanes, and `b` in the others.",
        _select,
    ),
    *_extremes("max", "largest"),
    *_extremes("min", "smallest"),
    _sums("", 1, "The sum of the active lanes goes to lane 0."),
    _sums(
        "_datablock",
        masks.BLOCKS,
        "The sum of the active lanes of each 32-byte block goes to one of lanes 0 to 7.",
    ),
    _intrinsic(
        "pair_reduce_sum",
        "src",
        register(_FLOATS),
        "The sum of lanes 2i and 2i + 1 goes to lane i. An inactive lane counts as 0.",
        _sum,
        results=None,
    ),
]
