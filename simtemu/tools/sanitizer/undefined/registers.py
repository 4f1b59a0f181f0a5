"""Emits the shadows of vectors. Inline code tests for undefined bytes, and shared routines do the rest."""

from __future__ import annotations

import functools
import operator

from simtemu.codegen.code import Code, Pointer, VectorType
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir import nodes as n
from simtemu.ir.operations import Operation
from simtemu.ir.types import BOOL, INT64, UINT8
from simtemu.tools.sanitizer.undefined import origins, register_rules
from simtemu.tools.sanitizer.undefined.origins import DEFINED, UNWRITTEN, unsigned
from simtemu.tools.sanitizer.undefined.register_rules import BITWISE, MIXERS, Shadowed
from simtemu.tools.sanitizer.undefined.shadows import SLOT, Shadows

_RESULT_SLOT, _UNASSIGNED_SLOT = 6, 7


def _size(holder: n.Value | n.Variable) -> int:
    return holder.width * holder.dtype.size


def _operand(at: Shadows, value: n.Value, reader: n.Node | None) -> Lanes:
    """The address of a vector's shadow, or a scalar's origin as an INT64."""
    if value.width == 1:
        return at.origin_of(value).to(INT64)
    if not (isinstance(value, n.Constant) and value.is_undefined):
        return at.vector(value)
    unwritten = at.code.table(bytes([UNWRITTEN]) * SLOT)
    return _read(at, reader, at.slot(_UNASSIGNED_SLOT), unwritten, SLOT) if reader else unwritten.address


def _read(at: Shadows, node: n.Node, home: Pointer, source: Pointer, size: int) -> Lanes:
    at.code.call_shared(_copy_and_blame, None, home, source, *at.reader(node), size=size)
    return home.address


def _copy_and_blame(home: Pointer, source: Pointer, *reader: Pointer | Lanes, size: int) -> None:
    code, shadow = home.code, source.load(UINT8, size)
    home.store(shadow)
    with code.when((shadow == UNWRITTEN).reduce("or")):
        origin = code.call_shared(origins.note_read, (UINT8, 1), *reader, code.lanes(0, INT64))
        home.store(origins.replaced(shadow, UNWRITTEN, origin))


def _define_if(at: Shadows, node: n.Value, is_undefined: Lanes, source: Pointer) -> None:
    with at.code.when(is_undefined, likely=False):
        _read(at, node, at.home(node), source, _size(node))
    at.define(node, where(is_undefined, at.home(node).address, 0))


def get(at: Shadows, node: n.Get) -> None:
    address = at.vector(node.variable)
    _define_if(at, node, address != 0, Pointer.at(address))


def assign(at: Shadows, node: n.Set) -> None:
    address, home = _operand(at, node.value, None), at.home(node.variable)
    with at.code.when(address != 0, likely=False):
        home.copy_from(Pointer.at(address), at.word(_size(node.variable)))
    at.assign(node.variable, where(address != 0, home.address, 0))


def _shadow_memory(at: Shadows, node: n.Access) -> Pointer:
    return at.map_of(node.buffer)[0].element(at.place.lanes(node.offset), node.buffer.dtype)


def load(at: Shadows, node: n.Load) -> None:
    source = _shadow_memory(at, node)
    _define_if(at, node, origins.any_undefined(source.load(UINT8, _size(node))), source)


def store(at: Shadows, node: n.Store) -> None:
    code, value, target = at.code, node.value, _shadow_memory(at, node)
    enabled = node.enabled or n.Constant(BOOL, True, width=value.width)
    addresses = _operand(at, value, node), _operand(at, enabled, node)
    was_undefined = origins.any_undefined(target.load(UINT8, _size(value)))
    with code.when(was_undefined | (addresses[0] | addresses[1] != 0), likely=False):
        flags = at.slot(0, at.place.lanes(enabled).broadcast(value.width))
        code.call_shared(_store, None, target, flags, *addresses, shape=(unsigned(value.dtype), value.width))


def _store(target: Pointer, flags: Pointer, shadow: Lanes, flags_shadow: Lanes, *, shape: VectorType) -> None:
    dtype, width = shape
    kept = where(flags.load(BOOL, width), _shadow_at(shadow, shape), target.load(dtype, width))
    undecided = origins.per_byte(_shadow_at(flags_shadow, (UINT8, width)), dtype)
    target.store(where(undecided != DEFINED, undecided, kept))


def _shadow_at(address: Lanes, shape: VectorType) -> Lanes:
    """The inverse of `_operand`."""
    dtype, width = shape
    if width == 1:
        return origins.per_byte(address.to(UINT8), dtype)
    defined = Code.of(address).table(bytes(SLOT)).address
    return Pointer.at(where(address != 0, address, defined)).load(unsigned(dtype), width)


def apply(at: Shadows, node: n.Apply) -> None:
    """An operation whose result or operand is a vector."""
    code, addresses = at.code, [_operand(at, each, node) for each in node.inputs]
    home, result = at.home(node) if node.width > 1 else at.slot(_RESULT_SLOT), code.cell(code.lanes(0, UINT8))
    # All arithmetic of one dtype shares a routine, and so do all rounding modes and all comparisons.
    options = {key: each for key, each in node.options.items() if key not in ("mode", "relation")}
    is_bitwise = options.get("operation") in BITWISE
    if "operation" in options and not is_bitwise:
        options["operation"] = ""
    with code.when(functools.reduce(operator.or_, addresses) != 0, likely=False):
        for index, each in enumerate(node.inputs):
            if is_bitwise or not each.dtype.is_float:  # No other rule looks at a float.
                at.slot(index, at.place.lanes(each))
        shapes = [(each.dtype, each.width) for each in (node, *node.inputs)]
        result.set(
            code.call_shared(
                _apply,
                (UINT8, 1),
                home,
                at.slot(0),
                *addresses,
                rule=node.operation,
                shapes=shapes,
                **options,
            )
        )
        if node.operation in MIXERS:
            at.note_mixing(result.get(), node)
    at.define(node, where(result.get() != DEFINED, home.address, 0) if node.width > 1 else result.get())


def _apply(
    home: Pointer,
    slots: Pointer,
    *addresses: Lanes,
    rule: Operation,
    shapes: list[VectorType],
    **options: object,
) -> Lanes:
    """Store the result's shadow, and give its highest origin."""
    operands = [
        Shadowed((slots + index * SLOT).load(*shape), _shadow_at(address, shape))
        for index, (address, shape) in enumerate(zip(addresses, shapes[1:], strict=True))
    ]
    shadow = register_rules.shadow_of(rule, *shapes[0], *operands, **options)
    home.store(shadow)
    return shadow.view(UINT8).reduce("max")
