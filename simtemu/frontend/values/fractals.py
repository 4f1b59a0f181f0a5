"""The units of the cube's blocked layouts.

NZ and ZN are cut into lines, blocks and panels, as `numerics.cube.blocks` describes. A fractal is 16 lines of
one panel. The layouts of MX scales fit too, once two neighbouring codes count as one 16-bit element: ZZ is
then ZN, and NN is NZ.
"""

from __future__ import annotations

from simtemu.errors import InvalidShape
from simtemu.frontend.builder import Builder
from simtemu.frontend.emitter import Integer
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.enums import TensorLayout as Layout
from simtemu.ir.types import DType
from simtemu.numerics import operations as ops
from simtemu.numerics.cube.blocks import BLOCK_BYTES

FRACTAL_LINES = 16
STRIDED_LAYOUTS = (Layout.ND, Layout.DN)
SCALE_LAYOUTS = (Layout.ZZ, Layout.NN)
COLUMN_LAYOUTS = (Layout.ZN, Layout.ZZ)
"""The blocked layouts whose lines are columns."""


def block_length(dtype: DType, space: spaces.Space = spaces.GM, layout: Layout = Layout.NZ) -> int:
    """The elements in a block, which the manual calls C0."""
    if space is spaces.ACC or layout in SCALE_LAYOUTS:
        return FRACTAL_LINES
    return BLOCK_BYTES * 2 if dtype.bits == 4 else BLOCK_BYTES // dtype.size


def round_up(b: Builder, count: Integer, unit: int = FRACTAL_LINES) -> n.Value:
    return b.multiply(b.ceil_divide(count, unit), unit)


def block_number(b: Builder, corner: tuple[Integer, Integer], pitch: Integer, block: int) -> n.Value:
    """How many blocks precede a corner, which is a line and a position along it."""
    line, position = corner
    return b.add(b.multiply(b.compute(ops.FLOOR_DIVIDE, position, block), pitch), line)


def check_aligned(b: Builder, name: str, offset: Integer, unit: int) -> None:
    rest = b.compute(ops.MODULO, offset, unit)
    hint = "a window of an NZ or ZN matrix starts at a whole fractal"
    if isinstance(offset := b.index(offset), n.Constant) and offset.value % unit:
        raise InvalidShape(f"the offset {offset.value} into `{name}` must be a multiple of {unit}", hint)
    text = f"starts a window of `{name}` at ", offset, f", which is no multiple of {unit}"
    b.fault_if(b.compute(ops.NOT_EQUAL, rest, 0), "invalid-operand", *text, hint=hint)
