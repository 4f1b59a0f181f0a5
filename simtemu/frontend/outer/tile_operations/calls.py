"""Checks a call of a tile operation against its row, and emits its node."""

from __future__ import annotations

from collections.abc import Mapping
from inspect import Parameter, Signature

from simtemu.errors import InvalidType, NotSupported
from simtemu.frontend import hints
from simtemu.frontend.builder import Builder
from simtemu.frontend.functions import Builtin, signature_of
from simtemu.frontend.hints import Unit
from simtemu.frontend.outer.regions import (
    Pair,
    check_fits,
    scratch_of,
    tile_operation,
    tile_region,
    valid_extent,
)
from simtemu.frontend.outer.tile_operations.operands import TileCall
from simtemu.frontend.outer.tile_operations.rows import (
    REQUIRED,
    ShapedFunction,
    TileFunction,
    TileOperand,
    same_extent,
)
from simtemu.frontend.outer.tile_operations.table import KEYWORD_SPELLINGS, SHAPED_FUNCTIONS, TILE_FUNCTIONS
from simtemu.frontend.terms import Number, Term, as_computable, as_instance, as_number
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import nodes as n
from simtemu.ir.enums import PipeType
from simtemu.ir.operations import Operation
from simtemu.ir.types import DType


class TileBuiltin(Builtin):
    """Also takes the other names that upstream has had for its parameters."""

    def call(self, b: Builder, args: list[Term], kwargs: dict[str, Term], *quoted: str) -> Term:
        spellings = KEYWORD_SPELLINGS.get(self.__name__, {})
        renamed = {spellings.get(key, key): term for key, term in kwargs.items()}
        return super().call(b, args, renamed if len(renamed) == len(kwargs) else kwargs)


def shaped_builtin(name: str, row: ShapedFunction) -> Builtin:
    def rule(b: Builder, /, *args: Term, **kwargs: Term) -> None:
        row.rule(TileCall(b, name, row.dtypes), *args, **kwargs, **row.fixed)

    rule.__doc__ = row.doc
    parameters = [each for each in signature_of(row.rule).parameters.values() if each.name not in row.fixed]
    return TileBuiltin(f"pl.{name}", rule, Unit.OUTER, Signature(parameters))


def builtins_of(row: TileFunction) -> list[Builtin]:
    operands = {each.name: None if each.effect is None else REQUIRED for each in row.operands}
    kind = Parameter.POSITIONAL_OR_KEYWORD if "dim" in row.keywords else Parameter.KEYWORD_ONLY
    signature = Signature(
        [
            Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=default)
            for name, default in operands.items()
        ]
        + [Parameter(name, kind, default=default) for name, default in row.keywords.items()]
    )
    names = row.names.split()
    operation = Operation(f"tile.{names[0]}", row.routine, converts=row.converts)

    def builtin(name: str) -> Builtin:
        def rule(b: Builder, /, *args: Term, **kwargs: Term) -> None:
            bound = signature.bind(*args, **kwargs)
            bound.apply_defaults()
            if row.variant and row.variant.applies(bound.arguments):
                keywords = {each: bound.arguments[each] for each in row.keywords}
                shaped_builtin(name, row.variant.row).rule(b, *bound.args[: len(operands)], **keywords)
            else:
                _emit(b, name, row, operation, bound.arguments)

        rule.__doc__ = row.doc
        return TileBuiltin(f"pl.{name}", rule, Unit.OUTER, signature)

    return [builtin(name) for name in names]


def _emit(b: Builder, name: str, row: TileFunction, operation: Operation, given: Mapping[str, Term]) -> None:
    def tile(parameter: str) -> TileTerm:
        role = f"the destination of pl.{name}()" if parameter == "out" else f"`{parameter}`"
        return TileCall(b, name, ()).any_tile(as_instance(given[parameter], TileTerm, role), parameter)

    lead, dtype = (
        tile(row.extent_from),
        tile(next(each.name for each in row.operands if not each.dtypes)).dtype,
    )
    options = row.options(name, given)
    if dtype not in row.dtypes:
        raise NotSupported(f"pl.{name}() does not support {dtype}", f"it takes {hints.listed(row.dtypes)}")
    extent = valid_extent(b, lead)
    arguments: list[n.Region | n.Value] = []
    for operand in row.operands:
        term = given[operand.name]
        if operand.kind == "scalar" or (operand.kind == "either" and isinstance(term, Number)):
            number = as_number(term, f"`{operand.name}`")
            as_computable(number.dtype, f"`{operand.name}`")
            arguments.append(b.value(number, dtype))
        elif operand.effect:
            _check_tile(b, operand, tile(operand.name), dtype, lead)
            arguments.append(_region(b, operand, operand.effect, tile(operand.name), lead, extent))
    if row.reads_ctrl:
        arguments.append(b.ctrl())
    scratch = tuple(scratch_of(b, tmp) for tmp in [given.get("tmp")] if isinstance(tmp, TileTerm))
    tile_operation(b, operation, PipeType.V, arguments, **options).scratch = scratch


def _check_tile(b: Builder, operand: TileOperand, tile: TileTerm, dtype: DType, lead: TileTerm) -> None:
    if operand.dtypes and tile.dtype not in operand.dtypes:
        raise InvalidType(
            f"`{tile.name}` holds {tile.dtype}, "
            f"but `{operand.name}` must hold {hints.listed(operand.dtypes)}",
            f"declare it with dtype={operand.dtypes[0]!r}",
        )
    if not operand.dtypes and tile.dtype is not dtype:
        raise InvalidType(
            f"`{tile.name}` holds {tile.dtype}, but this operation is on {dtype}", "use pl.cast"
        )
    if operand.footprint is same_extent and tile.shape != lead.shape and not (tile.is_slice or lead.is_slice):
        b.warn(
            f"`{tile.name}` is {list(tile.shape)} and `{lead.name}` is {list(lead.shape)}, "
            "but the device expects the operands of a tile operation to share a shape",
            "nothing is broadcast: declare them alike, and use pl.set_validshape",
        )


def _region(
    b: Builder, operand: TileOperand, effect: n.Effect, tile: TileTerm, lead: TileTerm, extent: Pair
) -> n.Region:
    covered = operand.footprint(b, extent)
    check_fits(b, tile, covered, operand.footprint(b, (lead.shape[0], lead.shape[1])), effect.value)
    region = tile_region(b, effect, tile, covered)
    region.is_elementwise = operand.footprint is same_extent
    return region


FUNCTIONS = [builtin for row in TILE_FUNCTIONS for builtin in builtins_of(row)]
FUNCTIONS += [shaped_builtin(name, row) for row in SHAPED_FUNCTIONS for name in row.names.split()]
