"""Which layouts a space takes, and the bytes that a window of a blocked tile covers.

NZ and ZN are cut into lines, blocks and panels, as `numerics.cube.blocks` describes. So are the layouts of MX
scales, once two neighbouring codes count as one 16-bit element: ZZ is then ZN, and NN is NZ.
"""

from __future__ import annotations

from dataclasses import replace

from simtemu.errors import InvalidShape, InvalidTile, InvalidType, NotSupported
from simtemu.frontend import hints
from simtemu.frontend.builder import Builder
from simtemu.frontend.emitter import Integer
from simtemu.frontend.outer.regions import Pair, region
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.enums import CONVOLUTION_LAYOUTS
from simtemu.ir.enums import TensorLayout as Layout
from simtemu.ir.types import FP8E8M0, FP32, INT32, UINT16, DType
from simtemu.numerics import operations as ops
from simtemu.numerics.cube.blocks import BLOCK_BYTES

FRACTAL_LINES = 16
SCALE_LAYOUTS = (Layout.ZZ, Layout.NN)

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


def checked_layout(space: spaces.Space, given: Layout | None, dtype: DType, shape: tuple[int, ...]) -> Layout:
    """The layout of a tile that is declared so, once its dtype and shape are known to suit its space."""
    allowed: tuple[Layout, ...] = _LAYOUTS[space]
    if space is spaces.MAT:
        allowed = (
            (*SCALE_LAYOUTS, *allowed) if dtype is FP8E8M0 else (Layout.ND,) if dtype.bits == 64 else allowed
        )
        allowed += (Layout.ND, Layout.NZ) * (shape[0] == 1)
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
    block = _block(space, layout, dtype)
    lines = 2 if layout in SCALE_LAYOUTS else 1 if space is spaces.UB else FRACTAL_LINES
    fractal = (block, lines) if layout in (Layout.ZN, Layout.ZZ) else (lines, block)
    if layout not in (Layout.ND, Layout.DN) and (shape[0] % fractal[0] or shape[1] % fractal[1]):
        raise InvalidShape(
            f"a {layout.name} tile of {dtype} in {space} is made of fractals of {list(fractal)}, "
            f"so it cannot be {list(shape)}",
            "round its shape up, and give it a smaller valid shape",
        )
    return layout


def _block(space: spaces.Space, layout: Layout, dtype: DType) -> int:
    if space is spaces.ACC or layout in SCALE_LAYOUTS:
        return FRACTAL_LINES
    return block_length(dtype)


def block_length(dtype: DType) -> int:
    """C0: the elements in 32 bytes."""
    return BLOCK_BYTES * 2 if dtype.bits == 4 else BLOCK_BYTES // dtype.size


def is_blocked(tile: TileTerm) -> bool:
    """An NZ tile with one row is simply contiguous."""
    return tile.layout not in (Layout.ND, Layout.DN) and not (tile.layout is Layout.NZ and tile.shape[0] == 1)


def block_of(tile: TileTerm) -> int:
    return _block(tile.space, tile.layout, tile.dtype)


def round_up(b: Builder, count: Integer, unit: int) -> n.Value:
    return b.multiply(b.ceil_divide(count, unit), unit)


def along_lines(b: Builder, tile: TileTerm, pair: tuple[Integer, ...]) -> Pair:
    """A shape or a corner, as lines and positions along a line."""
    lines, positions = reversed(pair) if tile.layout in (Layout.ZN, Layout.ZZ) else pair
    return b.ceil_divide(lines, 2) if tile.layout in SCALE_LAYOUTS else lines, positions


def declared_pitch(b: Builder, tile: TileTerm) -> Integer:
    return along_lines(b, tile, tile.shape)[0]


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
    first = b.add(b.multiply(b.compute(ops.FLOOR_DIVIDE, corner[1], block), pitch), corner[0])
    shape = b.ceil_divide(extent[1], block), b.multiply(extent[0], stored)
    return region(
        b, effect, buffer, b.add(start, b.multiply(first, stored)), shape, (b.multiply(pitch, stored), 1)
    )


def tile_panels(
    b: Builder,
    effect: n.Effect,
    tile: TileTerm,
    extent: Pair,
    pitch: Integer | None = None,
    corner: Pair = (0, 0),
) -> n.Region:
    """A window of a blocked tile, in lines and positions. By default the pitch is the declared one."""
    buffer = as_pairs(b, tile.buffer(b)) if tile.layout in SCALE_LAYOUTS else tile.buffer(b)
    check_aligned(b, tile.name, corner[1], block_of(tile))
    return panels(
        b, effect, buffer, block_of(tile), extent, declared_pitch(b, tile) if pitch is None else pitch, corner
    )


def check_aligned(b: Builder, name: str, offset: Integer, unit: int) -> None:
    rest = b.compute(ops.MODULO, offset, unit)
    if isinstance(offset := b.index(offset), n.Constant) and offset.value % unit:
        raise InvalidShape(
            f"the offset {offset.value} into `{name}` must be a multiple of {unit}",
            "the device moves whole blocks of 32 bytes",
        )
    text = f"starts a window of `{name}` at ", offset, f", which is no multiple of {unit}"
    b.fault_if(b.compute(ops.NOT_EQUAL, rest, 0), "invalid-operand", *text)
