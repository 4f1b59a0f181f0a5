"""Registers and masks as terms, and how `vf` rules are declared and check their operands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from simtemu.errors import InvalidType, InvalidVal, NotSupported
from simtemu.frontend.builder import Builder, Unassigned
from simtemu.frontend.functions import Builtin, FunctionTable
from simtemu.frontend.hints import Unit
from simtemu.frontend.terms import Const, as_computable, as_instance, as_number, describe
from simtemu.frontend.values.handles import Handle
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
class Register(Handle):
    noun = "a register"
    how_to_make = "vf.full makes a register of a scalar"
    must_be_kept = outlives_block = True

    value: n.Value

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    def describe(self) -> str:
        return f"a register of {self.dtype}"

    def plus(self, b: Builder, other: Any) -> Any:
        raise InvalidType("registers have no operators", "use vf.add or vf.adds")


@dataclass(frozen=True)
class Mask(Handle):
    """256 flags, as `numerics.masks` holds them. The lane size that it was made for is only a default."""

    noun = "a mask"
    must_be_kept = outlives_block = True

    value: n.Value
    size: int = field(default=4, compare=False)


class VfFunction(Builtin):
    """Every function takes `mode=pl.MergeMode.ZEROING`. Those that can merge have a parameter for it.

    A few take `precision=`, which changes nothing, since they are always as precise as they can be.
    All take `dtype=`. Where it is not a parameter, it reinterprets the registers that the call gives.
    """

    def call(self, b: Builder, args: list[Any], kwargs: dict[str, Any], *quoted: str) -> Any:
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


def _retyped(b: Builder, result: Any, dtype: DType) -> Any:
    if isinstance(result, tuple):
        return tuple(_retyped(b, each, dtype) for each in result)
    return Register(viewed(b, result.value, as_lane_type(dtype))) if isinstance(result, Register) else result


def register_table() -> FunctionTable:
    return FunctionTable("vf", Unit.SIMD, VfFunction)


def merges(mode: Any) -> bool:
    return as_instance(mode, MergeMode, "`mode`") is MergeMode.MERGING


def vector(b: Builder, routine: Routine, dtype: DType, /, *inputs: n.Value, **options: Any) -> n.Value:
    """Apply a routine that gives a whole register."""
    return b.apply(routine, dtype, *inputs, width=lane_count(dtype), **options)


def viewed(b: Builder, value: n.Value, dtype: DType) -> n.Value:
    if value.dtype is dtype:
        return value
    return b.apply(ops.BITCAST, dtype, value, width=value.width * value.dtype.size // dtype.size, dtype=dtype)


def zeros(dtype: DType) -> n.Value:
    return n.Constant(dtype, 0, width=lane_count(dtype))


def compute(b: Builder, operation: str, preg: Any, *operands: n.Value) -> Register:
    inputs = as_mask(preg), b.ctrl(), *operands
    return Register(vector(b, lanewise.compute, operands[0].dtype, *inputs, operation=operation))


def same_size(dtype: DType) -> list[DType]:
    """The integers that are as wide as `dtype`."""
    return [other for other in t.INTEGERS if other.size == dtype.size]


def as_flag(term: Any, role: str) -> bool:
    if isinstance(term, bool):
        return term
    if not isinstance(term, Const):
        raise InvalidType(
            f"{role} must be True or False at compile time, not {describe(term)}", "use a literal"
        )
    return bool(term.value)


def as_part(b: Builder, layout: Any, source: DType, dtype: DType) -> n.Value:
    """The number of a layout. Between types of one width it means nothing."""
    parts, part = part_count(source, dtype), as_instance(layout, CastLayout, "`layout`").value
    if 1 < parts <= part:
        hint = f"it has {', '.join(each.name for each in list(CastLayout)[:parts])}"
        raise InvalidVal(f"{source} to {dtype} has no layout {layout.name}", hint)
    return b.index(part % parts)


def as_mask(term: Any, role: str = "`preg`") -> n.Value:
    if not isinstance(term, Mask):
        raise InvalidType(f"{role} must be a mask, not {describe(term)}", "make one with vf.create_mask()")
    return term.value


def as_lane_type(term: Any, dtypes: Sequence[DType] | None = None) -> DType:
    dtype: DType = as_instance(term, DType, "`dtype`")
    if dtype is t.BOOL or (dtypes and dtype not in dtypes):
        hint = f"it can be {', '.join(map(str, dtypes))}" if dtypes else "a mask holds flags"
        raise InvalidType(f"`dtype` cannot be {dtype} here", hint)
    return dtype


def as_register(term: Any, name: str, dtypes: Sequence[DType] | None = None) -> n.Value:
    """An operand of `vf.<name>`, which works on these dtypes."""
    register: Register = as_instance(term, Register, f"an operand of vf.{name}()")
    if dtypes and register.dtype not in dtypes:
        hint = f"it takes {', '.join(map(str, dtypes))}; vf.astype converts, and vf.bit_cast reinterprets"
        raise InvalidType(f"vf.{name}() does not support {register.dtype}", hint)
    return register.value


def as_alike(terms: Sequence[Any], name: str, dtypes: Sequence[DType] | None = None) -> list[n.Value]:
    """Registers of one dtype."""
    values = [as_register(term, name, dtypes) for term in terms]
    if other := next((value for value in values if value.dtype is not values[0].dtype), None):
        hint = "vf.astype converts, and vf.bit_cast reinterprets"
        raise InvalidType(f"the operands of vf.{name}() differ: {values[0].dtype} and {other.dtype}", hint)
    return values


def as_registers_or_masks(terms: Sequence[Any], name: str) -> list[n.Value]:
    if isinstance(terms[0], Mask):
        return [as_mask(term, f"an operand of vf.{name}(), beside a mask,") for term in terms]
    return as_alike(terms, name)


def as_element(b: Builder, term: Any, name: str, dtype: DType) -> n.Value:
    """A scalar, converted to the dtype of the lanes."""
    number = as_number(term, f"the scalar operand of vf.{name}()")
    if number.dtype is not dtype:
        as_computable(number.dtype, "a converted scalar")
    return b.value(number, dtype)


def old_value(b: Builder, dtype: DType) -> Register:
    """What the variable that is being assigned holds. If nothing yet, that is undefined: zeros here."""
    if isinstance(b.environment.target, Unassigned):
        return Register(b.get(b.environment.target.variable(Register(zeros(dtype)))))
    return b.environment.target if isinstance(b.environment.target, Register) else Register(zeros(dtype))
