"""Compile-time constants that a launch picks: tiling keys and `datatype` names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from simtemu.errors import InvalidArgument, InvalidType, InvalidVal, OutOfRange
from simtemu.ir.types import DType

_FIELD_EXAMPLE = "for example Mode = TilingKeyField(bits=1, values=[0, 1])"


class TilingKeyField:
    """One field of a tiling key: a compile-time integer that is one of `values`, and fits `bits` bits."""

    def __init__(self, bits: int, values: Sequence[int]) -> None:
        if not isinstance(values, list | tuple | range) or not all(
            isinstance(each, int) for each in (bits, *values)
        ):
            raise InvalidType("TilingKeyField takes an int and a list of ints", _FIELD_EXAMPLE)
        if not 1 <= bits <= 64 or not 1 <= len(values) <= 1 << bits:
            raise OutOfRange(
                f"a TilingKeyField of {bits} bits cannot have {len(values)} values",
                "it has 1 to 64 bits, and 1 to 2 ** bits values",
            )
        if len(set(values)) < len(values):
            raise InvalidVal(f"the values of a TilingKeyField must differ: {list(values)}", "list each once")
        self.bits = bits
        self.values = list(values)


class TilingKey:
    role = "its tiling key"

    def __init__(self, declared: object) -> None:
        if not isinstance(declared, type):
            raise InvalidType(
                f"`tiling_key` takes a class of TilingKeyField attributes, not {declared!r}",
                "pass the class itself, not an instance",
            )
        self.declared = declared
        members = {name: item for base in reversed(declared.__mro__) for name, item in vars(base).items()}
        self.fields = {name: item for name, item in members.items() if isinstance(item, TilingKeyField)}
        if not self.fields:
            raise InvalidVal(f"the tiling key {declared.__name__} has no TilingKeyField", _FIELD_EXAMPLE)
        if sum(field.bits for field in self.fields.values()) > 64:
            raise OutOfRange(
                f"the fields of the tiling key {declared.__name__} take over 64 bits", "give them fewer bits"
            )

    def constants(self, chosen: object) -> Mapping[str, int | DType]:
        chosen, constants = _checked_names(chosen, self.fields, "the tiling key"), {}
        for name, field in self.fields.items():
            if not isinstance(value := chosen[name], int) or value not in field.values:
                raise InvalidVal(
                    f"the tiling key's `{name}` is one of {field.values}, not {value!r}",
                    "pick one of them, or add it to the field's `values`",
                )
            constants[name] = int(value)
        if hasattr(self.declared, "is_valid") and not self.declared().is_valid(tuple(constants.values())):
            raise InvalidVal(
                f"{self.declared.__name__}.is_valid() rejects {constants}",
                "pick a combination that it accepts",
            )
        return constants


class DataTypes:
    role = "its datatypes"

    def __init__(self, declared: object, parameters: Sequence[str]) -> None:
        if not (isinstance(declared, Mapping) and all(isinstance(name, str) for name in declared.values())):
            raise InvalidType(
                f"`datatype` maps parameters to names, as in {{'x': 'T'}}, not {declared!r}",
                "the dtypes themselves go in the launch's bracket",
            )
        if unknown := [name for name in declared if name not in parameters]:
            raise InvalidArgument(
                f"`datatype` names {unknown[0]!r}, which is not a parameter",
                f"the kernel has {', '.join(parameters) or 'none'}",
            )
        self.names: dict[str, str] = dict(declared)

    def constants(self, chosen: object) -> Mapping[str, int | DType]:
        chosen = _checked_names(chosen, self.names, "the datatype dictionary")
        constants: dict[str, DType] = {}
        for parameter, name in self.names.items():
            dtype = chosen[parameter]
            if not isinstance(dtype, DType):
                raise InvalidType(
                    f"the datatype of `{parameter}` must be a dtype, not {dtype!r}",
                    "use one of pl's, such as pl.DT_FP16",
                )
            if constants.setdefault(name, dtype) is not dtype:
                raise InvalidVal(
                    f"the parameters that share `{name}` disagree: {constants[name]} and {dtype}",
                    "give them one dtype, or different names",
                )
        return constants


def _checked_names(chosen: object, expected: Mapping[str, object], role: str) -> Mapping[str, object]:
    if not isinstance(chosen, Mapping):
        raise InvalidType(f"{role} must be a dict, not {chosen!r}", _template(expected))
    if chosen.keys() != expected.keys():
        raise InvalidArgument(
            f"{role} must have exactly {list(expected)}, not {list(chosen)}", _template(expected)
        )
    return chosen


def _template(names: Mapping[str, object]) -> str:
    return "write {" + ", ".join(f"{name!r}: ..." for name in names) + "}"
