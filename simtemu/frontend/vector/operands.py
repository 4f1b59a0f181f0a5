"""Registers and masks as terms, and how `vf` rules are declared and check their operands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from simtemu.errors import InvalidType, InvalidVal, NotSupported
from simtemu.frontend.builder import Builder, Unassigned
from simtemu.frontend.functions import Builtin, FunctionTable
from simtemu.frontend.hints import Unit
from simtemu.frontend.terms import Const, Term, as_computable, as_instance, as_number, describe
from simtemu.frontend.values.handles import VectorTerm
from simtemu.ir import nodes as n
from simtemu.ir import types as t
from simtemu.ir.operations import Routine
from simtemu.ir.types import DType
from simtemu.ir.vector_enums import CastLayout, MergeMode
from simtemu.numerics import operations as ops
from simtemu.numerics.registers import lanewise
from simtemu.numerics.registers.converting import part_count
from simtemu.numerics.registers.masks import lane_count

FLOATS = (t.FP16, t.FP32)
WIDE_INTEGERS = tuple(dtype for dtype in t.INTEGERS if dtype.bits > 8)
NUMBERS = t.FLOATS + t.INTEGERS


@dataclass(frozen=True)
class RegisterTerm(VectorTerm):
    noun = "a register"
    how_to_make = "vf.full makes a register of a scalar"

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    def describe(self) -> str:
        return f"a register of {self.dtype}"

    def plus(self, b: Builder, other: Term) -> NoReturn:
        raise InvalidType("registers have no operators", "use vf.add or vf.adds")


@dataclass(frozen=True)
class MaskTerm(VectorTerm):
    """A mask: 256 flags, in the form of `numerics.masks`. Its lane size is only a default for its users."""

    noun = "a mask"

    size: int = field(default=4, compare=False)


class VfFunction(Builtin):
    """A `vf.*` function. This class handles the keywords that all or many of them share.

    All accept `mode=pl.MergeMode.ZEROING`, and those that can merge declare `mode` as a parameter. A few
    accept `precision=`, which changes nothing. All accept `dtype=`: unless the rule declares it, it
    reinterprets the result registers.
    """

    def call(self, b: Builder, args: list[Term], kwargs: dict[str, Term], *quoted: str) -> Term:
        own = self.__signature__.parameters
        for keyword in {"mode", "merge_mode"} & kwargs.keys() - own.keys():
            if merges(kwargs.pop(keyword)):
                hint = "compute with the default mode, and then keep the old lanes with vf.select"
                raise NotSupported(f"{self.name}() does not support pl.MergeMode.MERGING", hint)
        if self.__name__ in ("div", "exp", "sqrt", "ln", "log", "log2", "log10"):
            kwargs.pop("precision", None)
        dtype = None if "dtype" in own else kwargs.pop("dtype", None)
        result = super().call(b, args, kwargs)
        return result if dtype is None else _retyped(b, result, as_instance(dtype, DType, "`dtype`"))


def _retyped(b: Builder, result: Term, dtype: DType) -> Term:
    if isinstance(result, tuple):
        return tuple(_retyped(b, each, dtype) for each in result)
    return (
        RegisterTerm(viewed(b, result.value, as_lane_type(dtype)))
        if isinstance(result, RegisterTerm)
        else result
    )


def register_table() -> FunctionTable:
    return FunctionTable("vf", Unit.SIMD, VfFunction)


def merges(mode: Term) -> bool:
    return as_instance(mode, MergeMode, "`mode`") is MergeMode.MERGING


def vector(
    b: Builder, routine: Routine, dtype: DType, /, *inputs: n.Value, written: bool = False, **options: object
) -> n.Value:
    """Apply a routine that gives a whole register."""
    return b.apply(routine, dtype, *inputs, written=written, width=lane_count(dtype), **options)


def viewed(b: Builder, value: n.Value, dtype: DType) -> n.Value:
    if value.dtype is dtype:
        return value
    return b.apply(ops.BITCAST, dtype, value, width=value.width * value.dtype.size // dtype.size, dtype=dtype)


def zeros(dtype: DType) -> n.Value:
    return n.Constant(dtype, 0, width=lane_count(dtype))


def compute(b: Builder, operation: str, preg: Term, *operands: n.Value) -> RegisterTerm:
    inputs = as_mask(preg), b.ctrl(), *operands
    return RegisterTerm(
        vector(b, lanewise.compute, operands[0].dtype, *inputs, written=True, operation=operation)
    )


def same_size(dtype: DType) -> list[DType]:
    """The integer dtypes that are as wide as `dtype`."""
    return [other for other in t.INTEGERS if other.size == dtype.size]


def as_flag(term: Term, role: str) -> bool:
    if isinstance(term, bool):
        return term
    if not isinstance(term, Const):
        raise InvalidType(
            f"{role} must be True or False at compile time, not {describe(term)}", "use a literal"
        )
    return bool(term.value)


def as_part(b: Builder, layout: Term, source: DType, dtype: DType) -> n.Value:
    """The index of a `CastLayout` within a wide lane. It is 0 between types of equal width."""
    parts, layout = part_count(source, dtype), as_instance(layout, CastLayout, "`layout`")
    if 1 < parts <= layout.value:
        hint = f"it has {', '.join(each.name for each in list(CastLayout)[:parts])}"
        raise InvalidVal(f"{source} to {dtype} has no layout {layout.name}", hint)
    return b.index(layout.value % parts)


def as_mask(term: Term, role: str = "`preg`") -> n.Value:
    if not isinstance(term, MaskTerm):
        raise InvalidType(f"{role} must be a mask, not {describe(term)}", "make one with vf.create_mask()")
    return term.value


def as_lane_type(term: Term, dtypes: Sequence[DType] | None = None) -> DType:
    dtype = as_instance(term, DType, "`dtype`")
    if dtype is t.BOOL or (dtypes and dtype not in dtypes):
        hint = f"it can be {', '.join(map(str, dtypes))}" if dtypes else "a mask holds flags"
        raise InvalidType(f"`dtype` cannot be {dtype} here", hint)
    return dtype


def as_register(term: Term, name: str, dtypes: Sequence[DType] | None = None) -> n.Value:
    """Check that an operand of `vf.<name>` is a register of one of these dtypes."""
    register = as_instance(term, RegisterTerm, f"an operand of vf.{name}()")
    if dtypes and register.dtype not in dtypes:
        hint = f"it takes {', '.join(map(str, dtypes))}; vf.astype converts, and vf.bit_cast reinterprets"
        raise InvalidType(f"vf.{name}() does not support {register.dtype}", hint)
    return register.value


def as_alike(terms: Sequence[Term], name: str, dtypes: Sequence[DType] | None = None) -> list[n.Value]:
    """Check that the operands are registers of one dtype."""
    values = [as_register(term, name, dtypes) for term in terms]
    if other := next((value for value in values if value.dtype is not values[0].dtype), None):
        hint = "vf.astype converts, and vf.bit_cast reinterprets"
        raise InvalidType(f"the operands of vf.{name}() differ: {values[0].dtype} and {other.dtype}", hint)
    return values


def as_registers_or_masks(terms: Sequence[Term], name: str) -> list[n.Value]:
    if isinstance(terms[0], MaskTerm):
        return [as_mask(term, f"an operand of vf.{name}(), beside a mask,") for term in terms]
    return as_alike(terms, name)


def with_value(operand: Term, value: n.Value) -> RegisterTerm | MaskTerm:
    """`value` as a mask if `operand` is one, and otherwise as a register."""
    return MaskTerm(value, operand.size) if isinstance(operand, MaskTerm) else RegisterTerm(value)


def as_element(b: Builder, term: Term, name: str, dtype: DType) -> n.Value:
    """A scalar, converted to the dtype of the lanes."""
    number = as_number(term, f"the scalar operand of vf.{name}()")
    if number.dtype is not dtype:
        as_computable(number.dtype, "a converted scalar")
    return b.value(number, dtype)


def old_value(b: Builder, dtype: DType) -> RegisterTerm:
    """The previous value of the assignment's target. With none, it is undefined on the device: zeros here."""
    if isinstance(b.environment.target, Unassigned):
        return RegisterTerm(b.get(b.environment.target.variable(RegisterTerm(zeros(dtype)))))
    if isinstance(b.environment.target, RegisterTerm):
        return b.environment.target
    return RegisterTerm(n.Constant(dtype, 0, is_undefined=True, width=lane_count(dtype)))
