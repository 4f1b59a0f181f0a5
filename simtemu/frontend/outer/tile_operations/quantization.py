"""Quantisation with one scale for each row, and casts to and from 4-bit floats."""

from __future__ import annotations

from simtemu.errors import InvalidArgument, InvalidShape
from simtemu.frontend.outer.regions import in_bytes, valid_extent
from simtemu.frontend.outer.tile_operations.operands import TileCall
from simtemu.frontend.terms import Term, as_instance
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir.conversions import SMALL_FLOAT_CASTS, mode_name
from simtemu.ir.enums import QuantMode, RoundMode
from simtemu.ir.nodes import Effect
from simtemu.ir.operations import Operation
from simtemu.ir.types import FP32, INT8, UINT8
from simtemu.numerics.tiles import quantization

_QUANTIZE, _PACK, _UNPACK = (
    Operation(f"quantization.{routine.__name__}", routine, converts=True)
    for routine in (quantization.quantize, quantization.pack_nibbles, quantization.unpack_nibbles)
)


def quantize(
    call: TileCall, out: Term, src: Term, scale: Term, *, mode: Term = QuantMode.SYM, offset: Term = None
) -> None:
    is_symmetric = as_instance(mode, QuantMode, "`mode`") is QuantMode.SYM
    if not is_symmetric and offset is None:
        raise InvalidArgument("pl.QuantMode.ASYM needs `offset`", "pass an FP32 tile with one for each row")
    source, target = call.tile(src, "src"), call.tile(out, "out", [INT8 if is_symmetric else UINT8])
    factors = [call.any_tile(scale, "scale", [FP32])] if is_symmetric else _factors(call, scale, offset)
    extent = valid_extent(call.b, source)
    per_row = [call.flat(Effect.READ, tile, (extent[0], 1), 1) for tile in factors]
    call.emit(_QUANTIZE, call.writes(target, extent), call.reads(source, extent), *per_row)


def dequantize(call: TileCall, out: Term, src: Term, scale: Term, offset: Term) -> None:
    source, target = call.tile(src, "src"), call.tile(out, "out", [FP32])
    extent = valid_extent(call.b, target)
    per_row = [call.reads(tile, (extent[0], 1)) for tile in _factors(call, scale, offset)]
    call.emit(quantization.dequantize, call.writes(target, extent), call.reads(source, extent), *per_row)


def _factors(call: TileCall, scale: Term, offset: Term) -> list[TileTerm]:
    scales, offsets = call.any_tile(scale, "scale", [FP32]), call.any_tile(offset, "offset", [FP32])
    if scales.describe() != offsets.describe():
        raise InvalidShape(
            f"`{scales.name}` is {scales.describe()}, but `{offsets.name}` is {offsets.describe()}",
            "give the scales and the offsets one shape",
        )
    return [scales, offsets]


def cast_nibbles(call: TileCall, out: Term, a: Term, *, mode: Term) -> None:
    """One of the two tiles holds 4-bit floats, and the pair is one that the device has."""
    b, target, source = call.b, call.tile(out, "out"), call.tile(a, "a")
    modes, name = (
        SMALL_FLOAT_CASTS[source.dtype, target.dtype],
        mode_name(as_instance(mode, RoundMode, "`mode`")),
    )
    packed = target if target.dtype.bits == 4 else source
    call.require_whole_bytes(packed)
    options = {"dtype": packed.dtype, "mode": name if name in modes else modes[0]}
    extent = valid_extent(b, target)
    read = call.reads(source, extent)
    if packed is target:
        whole_rows = in_bytes(b, call.writes(target, (extent[0], target.shape[1])))
        call.emit(_PACK, whole_rows, read, b.ctrl(), **options)
    else:
        call.emit(_UNPACK, call.writes(target, extent), in_bytes(b, read), b.ctrl(), **options)
