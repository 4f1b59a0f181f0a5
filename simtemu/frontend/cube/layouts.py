"""Which layouts a space takes, and the bytes that a window of a blocked tile covers."""

from __future__ import annotations

from dataclasses import replace

from simtemu.errors import InvalidShape, InvalidTile, InvalidType, NotSupported
from simtemu.frontend import hints
from simtemu.frontend.builder import Builder
from simtemu.frontend.emitter import Integer
from simtemu.frontend.outer.regions import Pair, region
from simtemu.frontend.values.fractals import (
    COLUMN_LAYOUTS,
    FRACTAL_LINES,
    SCALE_LAYOUTS,
    STRIDED_LAYOUTS,
    block_length,
    block_number,
    check_aligned,
)
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.enums import CONVOLUTION_LAYOUTS
from simtemu.ir.enums import TensorLayout as Layout
from simtemu.ir.types import FP8E8M0, FP32, INT32, UINT16, DType
from simtemu.numerics import operations as ops
from simtemu.numerics.cube.blocks import BLOCK_BYTES

_LAYOUTS = {
    spaces.UB: (Layout.ND, Layout.DN, Layout.NZ, Layout.ZN, *SCALE_LAYOUTS),
    spaces.MAT: (Layout.NZ, Layout.ZN),
    spaces.LEFT: (Layout.NZ,),
    spaces.RIGHT: (Layout.ZN,),
    spaces.ACC: (Layout.NZ,),
    spaces.BIAS: (Layout.ND,),
    spaces.SCALING: (Layout.ND,),
    spaces.SCALE_LEFT: (Layout.ZZ,),
    spaces.SCALE_RIGHT: (Layout.NN,),
}
"""The default comes first."""
_DTYPES = {
    spaces.ACC: (FP32, INT32),
    spaces.BIAS: (FP32, INT32),
    spaces.SCALE_LEFT: (FP8E8M0,),
    spaces.SCALE_RIGHT: (FP8E8M0,),
}


def _allowed_layouts(space: spaces.Space, dtype: DType, rows: int) -> tuple[Layout, ...]:
    allowed: tuple[Layout, ...] = _LAYOUTS[space]
    if space is not spaces.MAT:
        return allowed
    if dtype is FP8E8M0:
        allowed = (*SCALE_LAYOUTS, *allowed)
    elif dtype.bits == 64:
        allowed = (Layout.ND,)
    # A single row has the same bytes in ND and in NZ.
    return (*allowed, Layout.ND, Layout.NZ) if rows == 1 else allowed


def checked_layout(space: spaces.Space, given: Layout | None, dtype: DType, shape: tuple[int, ...]) -> Layout:
    """Check a tile's declaration against its space, and return its layout."""
    allowed = _allowed_layouts(space, dtype, shape[0])
    layout = given or allowed[0]
    if layout in CONVOLUTION_LAYOUTS:
        raise NotSupported(
            f"the layout {layout.name} is not supported by simtemu", "it emulates no convolution"
        )
    if layout not in allowed:
        names = " or ".join(dict.fromkeys(each.name for each in allowed))
        raise InvalidTile(
            f"a tile of {dtype} in {space} has the layout {names}, not {layout.name}", "leave `layout` out"
        )
    if dtype not in _DTYPES.get(space, (dtype,)) or (layout in SCALE_LAYOUTS and dtype is not FP8E8M0):
        wanted = hints.listed(_DTYPES.get(space, (FP8E8M0,)))
        raise InvalidType(f"a {layout.name} tile in {space} holds {wanted}, not {dtype}", "change its dtype")
    if space is spaces.BIAS and (shape[0] != 1 or shape[1] % FRACTAL_LINES):
        raise InvalidShape(
            f"a bias has one row of a multiple of 16 columns, not {list(shape)}", "declare it [1, N]"
        )
    if layout is Layout.NZ and shape[0] == 1 and (space is not spaces.ACC or shape[1] % FRACTAL_LINES == 0):
        return layout
    block = block_length(dtype, space, layout)
    lines = 2 if layout in SCALE_LAYOUTS else 1 if space is spaces.UB else FRACTAL_LINES
    fractal = (block, lines) if layout in COLUMN_LAYOUTS else (lines, block)
    if layout not in STRIDED_LAYOUTS and (shape[0] % fractal[0] or shape[1] % fractal[1]):
        raise InvalidShape(
            f"a {layout.name} tile of {dtype} in {space} is made of fractals of {list(fractal)}, "
            f"so it cannot be {list(shape)}",
            "round its shape up, and give it a smaller valid shape",
        )
    return layout


def as_pairs(b: Builder, buffer: n.Buffer) -> n.Buffer:
    return replace(buffer, dtype=UINT16, size=b.compute(ops.FLOOR_DIVIDE, buffer.size, 2), shape=())


def panels(
    b: Builder,
    effect: n.Effect,
    buffer: n.Buffer,
    block: int,
    extent: Pair,
    pitch: Integer,
    corner: Pair = (0, 0),
    start: Integer = 0,
) -> n.Region:
    """A window of a blocked matrix, with a row for each panel. All but `start` count lines and positions."""
    stored = min(block, BLOCK_BYTES)  # FP4 is held as bytes.
    first = b.multiply(block_number(b, corner, pitch, block), stored)
    shape = b.ceil_divide(extent[1], block), b.multiply(extent[0], stored)
    return region(b, effect, buffer, b.add(start, first), shape, (b.multiply(pitch, stored), 1))


def tile_panels(
    b: Builder,
    effect: n.Effect,
    tile: TileTerm,
    extent: Pair,
    pitch: Integer | None = None,
    corner: Pair = (0, 0),
) -> n.Region:
    """A window of a blocked tile, in lines and positions.

    `pitch` is the operation's, and by default the declared one. A slice always has its parent's.
    """
    buffer = as_pairs(b, tile.buffer(b)) if tile.layout in SCALE_LAYOUTS else tile.buffer(b)
    check_aligned(b, tile.name, corner[1], tile.block)
    pitch = tile.parent_pitch or (tile.along_lines(b, tile.shape)[0] if pitch is None else pitch)
    return panels(b, effect, buffer, tile.block, extent, pitch, corner)
