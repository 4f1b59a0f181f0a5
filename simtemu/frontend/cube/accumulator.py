"""The routes out of `Acc`: to GM, to a vector core's UB, and to `Mat`. Each goes through the fixpipe."""

from __future__ import annotations

import struct
from dataclasses import dataclass, replace

from simtemu.errors import (
    InvalidArgument,
    InvalidOperation,
    InvalidShape,
    InvalidTile,
    InvalidType,
    NotSupported,
)
from simtemu.frontend.builder import Builder
from simtemu.frontend.cube import moves, tensors
from simtemu.frontend.cube.layouts import tile_panels
from simtemu.frontend.emitter import Integer
from simtemu.frontend.outer import windows
from simtemu.frontend.outer.regions import (
    Pair,
    check_fits,
    check_inside,
    is_larger,
    region,
    tile_operation,
    tile_region,
    valid_extent,
)
from simtemu.frontend.terms import Const, ScalarTerm, Term, as_instance, describe
from simtemu.frontend.values.fractals import (
    FRACTAL_LINES,
    round_up,
)
from simtemu.frontend.values.tensors import TensorTerm, known, row_major
from simtemu.frontend.values.tiles import TileTerm
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir import types as t
from simtemu.ir.enums import AccToVecMode, PipeType, ReluPreMode, STPhase
from simtemu.ir.enums import TensorLayout as Layout
from simtemu.ir.nodes import Effect
from simtemu.numerics import operations as ops
from simtemu.numerics.cube import fixpipe

_MOST_SCALES = 512
_DUAL = (AccToVecMode.DualModeSplitM, AccToVecMode.DualModeSplitN)
_SCALED = (t.FP16, t.BF16, t.INT8, t.UINT8)
# The results of each kind of accumulator: without a scale, and with one.
_RESULTS = {
    t.FP32: ((t.FP32, t.FP16, t.BF16), (t.FP32, *_SCALED, t.HF8, t.FP8E4M3FN)),
    t.INT32: ((t.INT32,), _SCALED),
}


@dataclass(frozen=True)
class Fixpipe:
    """The keywords of a transfer out of `Acc`, as the kernel gave them."""

    relu_pre_mode: Term = None
    scale: Term = None
    phase: Term = None
    acc_to_vec_mode: Term = None

    def refuse(self, route: str, hint: str = "only a transfer out of Acc takes it") -> None:
        for keyword, value in vars(self).items():
            if value is not None and value is not STPhase.Unspecified:
                raise NotSupported(f"`{keyword}` is not supported on {route}", hint)

    @property
    def has_phase(self) -> bool:
        return as_instance(self.phase or STPhase.Unspecified, STPhase, "`phase`") is not STPhase.Unspecified

    @property
    def has_relu(self) -> bool:
        return self.relu_pre_mode is not None and bool(
            as_instance(self.relu_pre_mode, ReluPreMode, "`relu_pre_mode`")
        )

    def check_scale(self) -> None:
        scale = self.scale
        if isinstance(scale, dict):
            raise InvalidType(
                "Unsupported closure variable type: dict", "`scale` is a number or a Scaling tile"
            )
        if isinstance(scale, TensorTerm):
            raise InvalidType(
                "a scale Tensor is not supported for per-channel quantization",
                "load it to Mat, and move it to a Scaling tile",
            )
        if isinstance(scale, TileTerm):
            _check_scale_tile(scale)
        elif isinstance(scale, ScalarTerm) and scale.dtype not in (t.FP32, t.INT32, t.INT64):
            raise InvalidType(
                f"the scale runtime scalar dtype {scale.dtype.name.lower()} is not supported",
                "pass FP32, or the scale's word as INT32 or INT64",
            )
        elif not (scale is None or (isinstance(scale, Const | ScalarTerm) and scale.dtype is not t.BOOL)):
            raise InvalidType(
                f"the scale must be a number or a Scaling tile, not {describe(scale)}",
                "for example scale=0.5",
            )

    def check_dtype(self, b: Builder, source: TileTerm, dtype: t.DType) -> None:
        plain, scaled = _RESULTS[source.dtype]
        if dtype not in (plain if self.scale is None else scaled):
            how, hint = ("without", "give a `scale`") if self.scale is None else ("with", "leave `scale` out")
            raise InvalidType(
                f"{source.dtype} in Acc cannot become {dtype} {how} a scale",
                hint
                if dtype in plain + scaled
                else f"it becomes {', '.join(map(str, dict.fromkeys(plain + scaled)))}",
            )
        if self.scale is not None and dtype in (t.UINT8, t.BF16):
            b.warn(
                f"a scaled result in {dtype} is not supported by older releases of PyPTO Pro",
                "they take INT8 or FP16",
            )

    def _word(self, b: Builder, dtype: t.DType) -> n.Value:
        if isinstance(self.scale, Const):
            word = b.index(struct.unpack("<I", struct.pack("<f", self.scale.value))[0])
        else:
            value = b.value(as_instance(self.scale, ScalarTerm, "`scale`"))
            word = b.index(
                b.apply(ops.BITCAST, t.UINT32, value, dtype=t.UINT32) if value.dtype is t.FP32 else value
            )
        return b.compute(ops.BIT_OR, word, (dtype is t.INT8) << fixpipe.SIGNED_BIT)

    def emit(
        self,
        b: Builder,
        out: n.Region,
        source: TileTerm,
        extent: Pair,
        pitch: Integer,
        corner: Pair = (0, 0),
        is_blocked: bool = False,
    ) -> None:
        read = tile_panels(
            b, Effect.READ, unlocked(source) if self.has_phase else source, extent, pitch, corner
        )
        arguments: list[n.Region | n.Value] = [out, read, *map(b.index, extent)]
        if isinstance(self.scale, TileTerm):
            check_fits(b, self.scale, (1, extent[1]), (1, source.shape[1]), "reads")
            arguments.append(tile_region(b, Effect.READ, self.scale, (1, extent[1])))
        elif self.scale is not None:
            arguments.append(self._word(b, out.dtype))
        flags = {
            "has_relu": self.has_relu,
            "is_blocked": is_blocked,
            "is_atomic": out.effect is Effect.ATOMIC,
        }
        tile_operation(b, fixpipe.drain, PipeType.FIX, arguments, **flags).has_phase = self.has_phase


def unlocked(tile: TileTerm) -> TileTerm:
    """With a phase, the hardware orders the uses of an `Acc` tile, and `auto_mutex` leaves it alone."""
    return replace(tile, mutexes=n.Constant(t.UINT64, 0))


def _check_scale_tile(scale: TileTerm) -> None:
    rows, columns = scale.shape
    if scale.space is not spaces.SCALING:
        raise InvalidTile(
            f"a scale tile must be in MemorySpace.Scaling, but `{scale.name}` is in {scale.space}",
            "move it there from Mat",
        )
    if rows != 1:
        raise InvalidShape(
            f"a scale tile must have the shape [1, N], with row == 1, not {list(scale.shape)}",
            "it has one word for each column",
        )
    if isinstance(columns, int) and (columns % FRACTAL_LINES or columns > _MOST_SCALES):
        raise InvalidShape(
            f"a scale tile's N must be a multiple of 16 and at most {_MOST_SCALES}, not {columns}",
            "round it up, or split the transfer",
        )
    hint = "make its INT64 words on the host, with torch_npu.npu_trans_quant_param"
    if scale.dtype is t.FP32:
        raise InvalidType(
            "the scale tile dtype FP32 is not supported: it holds the words of npu_trans_quant_param", hint
        )
    if scale.dtype is not t.INT64:
        raise InvalidType(f"the scale tile dtype must be INT64, not {scale.dtype}", hint)


def store(
    b: Builder,
    effect: Effect,
    tensor: TensorTerm,
    source: TileTerm,
    offsets: Term,
    order: Term,
    in_tiles: bool,
    options: Fixpipe,
) -> None:
    axes = windows.axes_of(tensor, source, order, storing=True)
    options.check_scale()
    if isinstance(options.scale, TileTerm):
        if effect is Effect.ATOMIC:
            raise InvalidOperation("a scale tile cannot be combined with atomic", "use a scalar scale")
        for is_given, words in (
            (options.has_relu, "used together with relu_pre_mode"),
            (options.has_phase, "combined with phase"),
        ):
            if is_given:
                b.warn(
                    f"in older releases of PyPTO Pro, a scale tile cannot be {words}",
                    "use a scalar scale there",
                )
    options.check_dtype(b, source, tensor.dtype)
    extent = valid_extent(b, source)
    if tensor.layout is Layout.NZ:
        out = tensors.nz_window(b, effect, tensor, source, offsets, order, in_tiles, extent)
    else:
        corner = windows.corner_of(b, tensor, source, offsets, axes if in_tiles else ())
        out = windows.window(b, effect, tensor, source, axes, corner, extent)
    options.emit(b, out, source, extent, source.pitch(b), is_blocked=tensor.layout is Layout.NZ)


def copy_for_dump(b: Builder, source: TileTerm, workspace: Term) -> TensorTerm:
    """Scalar code cannot read `Acc`, so `pl.dump_data` reads a copy at the start of a tensor."""
    strides, size = row_major(b, source.shape)
    room = known(b.index(workspace.size)) if isinstance(workspace, TensorTerm) else 0
    is_short = isinstance(room, int) and isinstance(needed := known(b.index(size)), int) and room < needed
    if not isinstance(workspace, TensorTerm) or workspace.dtype is not source.dtype or is_short:
        raise InvalidArgument(
            f"pl.dump_data() needs a workspace that holds `{source.name}`, {source.describe()} in Acc",
            f"pass a tensor of {source.dtype} as `workspace`; it is overwritten",
        )
    copy, extent = replace(workspace, shape=source.shape, strides=strides), valid_extent(b, source)
    b.emit(n.PipeBarrier(PipeType.ALL))
    out = region(b, Effect.WRITE, copy.buffer(b), 0, extent, (source.shape[1], 1))
    Fixpipe().emit(b, out, source, extent, source.pitch(b))
    return copy


def move(
    b: Builder, out: TileTerm, source: TileTerm, corner: Pair | None, options: Fixpipe, inserts: bool = False
) -> None:
    mode = as_instance(
        options.acc_to_vec_mode or AccToVecMode.SingleModeVec0, AccToVecMode, "`acc_to_vec_mode`"
    )
    _check_move(b, out, source, mode, options)
    inserts = inserts or (corner is not None and is_larger(out.shape, source.shape) and mode not in _DUAL)
    if corner is None and options.acc_to_vec_mode is None:
        moves.check_same_shape(out, source)
    elif corner is not None and not inserts and out.space is spaces.UB:
        Fixpipe(scale=options.scale, phase=options.phase).refuse(
            "a move from a corner of Acc", "leave `offset` out"
        )
    extent = valid_extent(b, source)
    pitch = source.pitch(b)
    if corner is None:  # This form of the device's move ignores `compact`.
        pitch = source.shape[0] if source.has_fixed_tail else round_up(b, extent[0])
    elif not inserts and mode not in _DUAL:
        extent = valid_extent(b, out)
    # The offset is into the larger tile.
    read_at, write_at = ((0, 0), corner or (0, 0)) if inserts else (corner or (0, 0), (0, 0))

    def deliver(subblock: int, start: Pair, part: Pair) -> None:
        check_inside(b, source, start, part, "moves")
        check_inside(b, out, write_at, part, "writes")
        target = (
            tile_panels(b, Effect.WRITE, out, part, corner=write_at)
            if out.is_blocked
            else tile_region(b, Effect.WRITE, out, part, write_at)
        )
        if out.space is spaces.UB and b.core.is_mixed:
            target.buffer = replace(target.buffer, core=1 + subblock)
        options.emit(b, target, source, part, pitch, start, out.is_blocked)

    if mode in _DUAL:
        for subblock, half in enumerate(_split(b, source, _DUAL.index(mode), read_at, extent)):
            deliver(subblock, *half)
    else:
        deliver(int(mode is AccToVecMode.SingleModeVec1), read_at, extent)


def _split(b: Builder, source: TileTerm, axis: int, corner: Pair, extent: Pair) -> list[tuple[Pair, Pair]]:
    """The corner and the extent of each vector core's half. Like the device, it rounds the valid shape up."""

    def with_axis(pair: Pair, value: Integer) -> Pair:
        return (pair[0], value) if axis else (value, pair[1])

    # A half is whole rows, or whole fractals of columns.
    rounded = round_up(b, extent[axis], 2 * FRACTAL_LINES if axis else 2)
    source.set_valid_shape(b, *with_axis(extent, b.compute(ops.MINIMUM, rounded, source.shape[axis])))
    half = b.compute(ops.FLOOR_DIVIDE, rounded, 2)
    middle = b.add(corner[axis], half)
    rest = b.compute(ops.MINIMUM, half, b.subtract(source.shape[axis], middle))
    return [(corner, with_axis(extent, half)), (with_axis(corner, middle), with_axis(extent, rest))]


def _check_move(b: Builder, out: TileTerm, source: TileTerm, mode: AccToVecMode, options: Fixpipe) -> None:
    options.check_scale()
    if out.space is not spaces.UB and options.acc_to_vec_mode is not None:
        raise NotSupported(f"`acc_to_vec_mode` is not supported on a move to {out.space}", "leave it out")
    if mode in _DUAL and options.scale is not None:
        raise NotSupported(
            "a scale only supports single-mode moves: it cannot be combined with dual-mode ones",
            "use pl.AccToVecMode.SingleModeVec0, or scale on the vector cores",
        )
    options.check_dtype(b, source, out.dtype)
    if mode in _DUAL and (out.dtype is not source.dtype or out.layout is Layout.DN):
        raise InvalidType(
            f"a dual-mode move keeps the dtype and cannot transpose, "
            f"but `{out.name}` is {out.describe()} in {out.layout.name}",
            "use a single mode",
        )
    if out.is_blocked and out.layout is not Layout.NZ:
        raise InvalidTile(
            f"a move out of Acc cannot write the layout {out.layout.name}", "declare the tile NZ"
        )
