"""`TileCall`: one call of a tile operation, with the checks and regions that all rules need."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from simtemu.errors import InvalidShape, InvalidTile, InvalidType
from simtemu.frontend import hints
from simtemu.frontend.builder import Builder
from simtemu.frontend.emitter import Integer
from simtemu.frontend.outer.regions import Pair, check_fits, region, scratch_of, tile_operation, tile_region
from simtemu.frontend.terms import Const, Term, as_constant, as_instance, lift
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.enums import PipeType, TensorLayout
from simtemu.ir.operations import Operation, Routine
from simtemu.ir.types import INT32, INT64, UINT32, DType, integer
from simtemu.numerics import operations as ops

WORDS = (INT32, UINT32)


@dataclass(frozen=True)
class TileCall:
    b: Builder
    name: str
    dtypes: Sequence[DType]
    """Those that the operation's row lists."""
    scratch: list[n.Buffer] = field(default_factory=list)

    def tmp(self, term: Term) -> None:
        self.scratch.append(scratch_of(self.b, self.any_tile(term, "tmp")))

    def any_tile(self, term: Term, role: str, dtypes: Sequence[DType] = ()) -> TileTerm:
        """A tile in UB, in any layout. It holds one of `dtypes`, unless there are none."""
        tile = as_instance(term, TileTerm, f"`{role}` of pl.{self.name}()")
        if tile.space is not spaces.UB:
            raise InvalidTile(
                f"pl.{self.name}() works in {spaces.UB.description}, but `{tile.name}` is in {tile.space}",
                "move it to a tile with target_memory=pl.MemorySpace.Vec",
            )
        if dtypes and tile.dtype not in dtypes:
            raise InvalidType(
                f"`{tile.name}` holds {tile.dtype}, "
                f"but `{role}` of pl.{self.name}() must hold {hints.listed(dtypes)}",
                "declare it so, or use pl.cast or pl.reinterpret",
            )
        return tile

    def tile(self, term: Term, role: str, dtypes: Sequence[DType] = ()) -> TileTerm:
        """A row-major tile. By default it holds one of the row's dtypes."""
        tile = self.any_tile(term, role, dtypes or self.dtypes)
        self.require(is_row_major(tile), tile, "be ND, with more than one column")
        return tile

    def row(self, term: Term, role: str, dtypes: Sequence[DType] = ()) -> TileTerm:
        tile = self.tile(term, role, dtypes)
        self.require(tile.shape[0] == 1 or not isinstance(tile.shape[0], int), tile, "have one row")
        return tile

    def require(self, holds: bool, tile: TileTerm, requirement: str) -> None:
        if not holds:
            layout = "ND" if is_row_major(tile) else "DN"
            raise InvalidTile(
                f"pl.{self.name}() needs `{tile.name}` to {requirement}, "
                f"but it is {tile.describe()} in {layout}",
                "declare it so, or view it so with pl.reinterpret",
            )

    def require_whole_bytes(self, tile: TileTerm) -> None:
        """For a tile of 4-bit elements."""
        pitch = tile.strides[0]
        self.require(isinstance(pitch, int) and pitch % 2 == 0, tile, "have rows of whole bytes")

    def flag(self, term: Term, role: str) -> bool:
        constant = lift(term)
        if not isinstance(constant, Const):
            raise InvalidType(f"`{role}` must be known at compile time", "write True or False")
        return bool(constant.value)

    def dim(self, term: Term) -> int:
        dim = as_constant(lift(term), "`dim`")
        if dim not in (0, 1):
            raise InvalidShape(
                f"`dim` is 0 or 1, not {dim}", "0 works along each row, and 1 down each column"
            )
        return dim

    def reads(self, tile: TileTerm, extent: Pair) -> n.Region:
        return self._region(n.Effect.READ, tile, extent)

    def writes(self, tile: TileTerm, extent: Pair) -> n.Region:
        return self._region(n.Effect.WRITE, tile, extent)

    def _region(self, effect: n.Effect, tile: TileTerm, extent: Pair) -> n.Region:
        check_fits(self.b, tile, extent, extent, effect.value)
        return tile_region(self.b, effect, tile, extent)

    def flat(self, effect: n.Effect, tile: TileTerm, extent: Pair, pitch: Integer) -> n.Region:
        """Rows that are `pitch` elements apart, whatever the tile's own shape."""
        return region(self.b, effect, tile.buffer(self.b), 0, extent, (pitch, 1))

    def whole(self, effect: n.Effect, tile: TileTerm) -> n.Region:
        """The tile's physical shape, as one row."""
        b, (rows, columns) = self.b, tile.shape
        length = b.add(tile.offset(b, (b.subtract(rows, 1), b.subtract(columns, 1))), 1)
        return self.flat(effect, tile, (1, length), 0)

    def emit(
        self, routine: Operation | Routine, *arguments: n.Region | n.Value, **options: object
    ) -> n.TileOperation:
        node = tile_operation(self.b, routine, PipeType.V, arguments, **options)
        node.scratch = tuple(self.scratch)
        return node

    def culprit(self, node: n.TileOperation) -> tuple[n.Value, n.Value]:
        """Whether the routine of the node that was just emitted failed, and the number that it blamed."""
        b = self.b
        node.status = b.private("status", INT64, 1)
        status = b.load(node.status, 0)
        return b.compute(ops.GREATER, status, 0), b.subtract(status, 1)


def is_row_major(tile: TileTerm) -> bool:
    return tile.layout is TensorLayout.ND and not tile.is_column


def unsigned(operand: n.Region) -> n.Region:
    """For indices, and for elements that are only moved: all dtypes of a width then share one routine."""
    operand.dtype = integer(8 * operand.dtype.size)
    return operand


def elementwise(operand: n.Region) -> n.Region:
    operand.is_elementwise = True
    return operand
