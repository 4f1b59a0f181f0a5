"""Making records: `pl.struct` and `pl.struct_array`, which are mutable, and `pl.make_tuple`, which is not."""

from __future__ import annotations

from collections.abc import Mapping

from simtemu.errors import (
    InvalidArgument,
    InvalidOperation,
    InvalidType,
    InvalidVal,
    NotSupported,
    OutOfRange,
)
from simtemu.frontend.builder import Builder
from simtemu.frontend.functions import Builtin, FunctionTable
from simtemu.frontend.struct_types import StructType
from simtemu.frontend.terms import Const, NamedTupleTerm, Number, Term, as_computable, describe
from simtemu.frontend.values.structs import StructArray, Structs, StructTerm
from simtemu.ir import nodes as n


class _TakingFields(Builtin):
    unpacking_error = NotSupported


FUNCTIONS = FunctionTable(kind=_TakingFields)

_MOST_BYTES = 1 << 20
_EXAMPLE = 'for example pl.struct("Task", row=0, scale=1.0)'
_CPP_KEYWORDS = """
    alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t char16_t char32_t
    class co_await co_return co_yield compl concept const const_cast consteval constexpr constinit continue
    decltype default delete do double dynamic_cast else enum explicit export extern false float for friend
    goto if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private
    protected public register reinterpret_cast requires return short signed sizeof static static_assert
    static_cast struct switch template this thread_local throw true try typedef typeid typename union unsigned
    using virtual void volatile wchar_t while xor xor_eq
"""


def _check_name(name: str, role: str) -> None:
    if name in _CPP_KEYWORDS.split():
        raise InvalidOperation(
            f"{role} cannot be named `{name}`, which is a C++ keyword",
            f"the device compiles a struct as C++: call it `{name}_`",
        )


def _scalars(field: str, term: Term) -> list[Number]:
    """The initial value of a field: one number, or those of a list."""
    numbers = []
    for item in term if isinstance(term, tuple) and not isinstance(term, NamedTupleTerm) else (term,):
        if isinstance(item, Structs | NamedTupleTerm):
            shown = "a named tuple" if isinstance(item, NamedTupleTerm) else describe(item)
            raise NotSupported(
                f"the field `{field}` cannot hold {shown}: structs do not nest",
                "give this struct those fields, or group the two with pl.make_tuple",
            )
        if not isinstance(item, Number):
            raise InvalidType(
                f"the field `{field}` must be a scalar or a flat list of scalars, but holds {describe(item)}",
                "pl.make_tuple holds anything",
            )
        as_computable(item.dtype, f"the field `{field}`")
        numbers.append(item)
    if not numbers:
        raise InvalidVal(
            f"the field `{field}` is an empty list", "a list keeps its length: fill it with zeros"
        )
    if other := next((each for each in numbers if each.dtype is not numbers[0].dtype), None):
        raise InvalidVal(
            f"the list in the field `{field}` mixes {numbers[0].dtype} and {other.dtype}",
            "give its entries one type, as in [1.0, 2.5]",
        )
    return numbers


def _declared(
    b: Builder, positional: tuple[Term, ...], fields: Mapping[str, Term]
) -> tuple[StructType, list[n.Value]]:
    """The type of a struct, and its initial scalars."""
    name = positional[0] if positional else None
    if not (isinstance(name, str) and name.isidentifier()):
        raise InvalidVal("a struct needs a name: a string that is an identifier, before its fields", _EXAMPLE)
    if len(positional) > 1 or not fields:
        raise InvalidVal(f"the struct {name} needs one or more fields, all given by keyword", _EXAMPLE)
    _check_name(name, "a struct")
    members, values = [], []
    for field, term in fields.items():
        _check_name(field, "a field")
        numbers = _scalars(field, term)
        members.append((field, numbers[0].dtype, len(numbers) if isinstance(term, tuple) else None))
        values += [b.value(number) for number in numbers]
    kind = StructType.of(name, members)
    first, at = b.struct_types.setdefault(name, (kind, b.at))
    if first != kind:
        raise InvalidVal(
            f"this struct is {kind}, but line {at.line} declared {first}",
            "one name stands for one list of fields and types: rename one, or make them alike",
        )
    return kind, values


@FUNCTIONS.add("struct")
def _struct(b: Builder, /, *name: Term, **fields: Term) -> Structs:
    """`pl.struct("Name", field=value, ...)` is a mutable record. A field is a scalar or a list of them."""
    kind, values = _declared(b, name, fields)
    struct = StructTerm.allocate(b, kind, 1)
    struct.store(b, values)
    return struct


@FUNCTIONS.add("struct_array")
def _struct_array(b: Builder, /, *size_and_name: Term, **fields: Term) -> Structs:
    """`pl.struct_array(n, "Name", field=value, ...)` is `n` structs with the same initial values."""
    size = size_and_name[0] if size_and_name else None
    if not (isinstance(size, Const) and size.dtype.is_integer and size.value >= 1):
        raise InvalidType(
            f"the size of a struct array must be an integer constant of at least 1, not {describe(size)}",
            'for example pl.struct_array(4, "Task", row=0)',
        )
    count, (kind, values) = int(size.value), _declared(b, size_and_name[1:], fields)
    if count * kind.size > _MOST_BYTES:
        raise OutOfRange(
            f"{count} structs {kind.name} take {count * kind.size} bytes, over the limit of {_MOST_BYTES}",
            "keep that much data in a tile or a tensor",
        )
    array = StructArray.allocate(b, kind, count)
    with b.repeat(count) as position:
        array.record(b, position).store(b, values)
    return array


@FUNCTIONS.add("make_tuple")
def _make_tuple(b: Builder, /, **fields: Term) -> NamedTupleTerm:
    """An immutable tuple with named fields, which may hold anything."""
    if not fields:
        raise InvalidArgument("pl.make_tuple() needs at least one field", "give each by keyword: name=value")
    return NamedTupleTerm.of(**fields)
