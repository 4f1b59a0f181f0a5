"""Runs a kernel that uses the cube as Python, one core after another, with the oracle's products.

A tile here is a plain matrix of codes, with no address and no layout. So the evaluator declines a kernel that
uses a tile at another valid shape than it was written with, where the pitch would matter.
"""

import re
from dataclasses import dataclass, field

import numpy as np

from tests.fuzz.evaluator.scalars import Unjudgeable
from tests.oracles import cube


class _Names:
    """Any attribute is its own name, and calls have no effect: for enumerations and synchronisation."""

    def __getattr__(self, name):
        return name if name[0].isupper() else lambda *arguments, **keywords: None


@dataclass
class Tensor:
    codes: np.ndarray
    dtype: str
    any_nan: np.ndarray | None = None
    """Where a float result is NaN, whose bits are not specified."""


@dataclass
class _Tile:
    shape: list
    dtype: str
    target_memory: str
    compact: int
    layout: str | None = None
    valid: list = field(default_factory=list)
    codes: np.ndarray | None = None

    def read(self, rows=None, columns=None):
        if self.codes is None or self.codes.shape != (rows or self.valid[0], columns or self.valid[1]):
            raise Unjudgeable("a tile is used at another shape than it was written with")
        return self.codes

    def values(self, *shape):
        return cube.values(self.read(*shape), self.dtype)


def _window(matrix, corner, shape):
    window = matrix[corner[0] : corner[0] + shape[0], corner[1] : corner[1] + shape[1]]
    if min(corner) < 0 or list(window.shape) != list(shape):
        raise Unjudgeable("a window leaves its matrix")
    return window


class _Core:
    """Stands in for `pl`. `sub` is None on the cube, and `ubs` holds what the cube has sent to each UB."""

    MemorySpace = AccToVecMode = ReluPreMode = PipeType = system = _Names()
    TileType, range, min, max = _Tile, range, min, max

    def __init__(self, block, sub, ubs):
        self.block, self.sub, self.ubs = block, sub, ubs

    def __getattr__(self, name):
        return name.removeprefix("DT_")

    def get_block_idx(self):
        return self.block if self.sub is None else 2 * self.block + self.sub

    def get_subblock_idx(self):
        return self.sub or 0

    def get_subblock_num(self):
        return 1 if self.sub is None else 2

    def make_tensor(self, tensor, shape, dtype):
        return Tensor(tensor.codes.reshape(shape), dtype)

    def make_tile(self, tile, addr):
        tile.valid, tile.address = tile.shape, addr
        return tile

    def set_validshape(self, tile, shape):
        tile.valid = shape

    def load(self, tile, tensor, offsets, order=(0, 1)):
        matrix = tensor.codes if order[0] == 0 else tensor.codes.swapaxes(0, 1)
        if tile.layout in ("ZZ", "NN"):
            matrix = (
                np.hstack(list(matrix.swapaxes(0, 1)))
                if tile.layout == "ZZ"
                else np.vstack(matrix.swapaxes(1, 2))
            )
        tile.codes = _window(matrix, [offsets[axis] for axis in order], tile.valid).copy()

    def move(self, dst, src, offset=None, acc_to_vec_mode=None, **options):
        if src.target_memory == "Mat":
            dst.codes = _window(src.read(), offset or [0, 0], dst.valid)
            if dst.dtype != src.dtype:
                dst.codes = cube.codes(cube.values(dst.codes, src.dtype), dst.dtype)
            return
        codes = self._leaving(src, dst.dtype, **options)
        parts = {
            "SingleModeVec0": [codes, codes[:0]],
            "SingleModeVec1": [codes[:0], codes],
            "DualModeSplitM": np.vsplit(codes, [cube.up(len(codes), 2) // 2]),
            "DualModeSplitN": np.hsplit(codes, [cube.up(codes.shape[1], 32) // 2]),
        }
        self.ubs[dst.address] = parts[acc_to_vec_mode]

    def _leaving(self, acc, dtype, relu_pre_mode=None, scale=None):
        if isinstance(scale, _Tile):
            scale = scale.read().view(np.int64)[:, : acc.valid[1]]
        elif scale is not None:
            scale = cube.scale_word(scale, signed=dtype == "INT8")
        sums = acc.read().view(np.int32 if acc.dtype == "INT32" else np.float32)
        return cube.fixpipe(sums, dtype, scale, bool(relu_pre_mode))

    def store(self, tensor, tile, offsets, **options):
        if tile.target_memory == "Acc":
            codes = self._leaving(tile, tensor.dtype, **options)
        else:
            codes = _window(self.ubs[tile.address][self.sub], [0, 0], tile.valid)
        matrix, corner = tuple(offsets[:2]), offsets[2:]
        _window(tensor.codes[matrix], corner, codes.shape)[...] = codes
        _window(tensor.any_nan[matrix], corner, codes.shape)[...] = np.isnan(cube.values(codes, tensor.dtype))

    def _multiply(self, dst, a, b, start, *scales):
        (m, k), n = a.valid, b.valid[1]
        if scales:
            groups = cube.up(k, 64) // 32
            sums = cube.mx_product(
                a.values(), b.values(k), scales[0].read(m, groups), scales[1].read(groups, n), start
            )
        elif dst.dtype == "INT32":
            sums = cube.integer_product(a.values(), b.values(k), np.int64(start))
        else:
            sums = cube.product(a.values(), b.values(k), start)
        dst.codes = sums.view(np.uint32)

    def matmul(self, dst, a, b, bias=None):
        self._multiply(dst, a, b, bias.values()[:, : b.valid[1]] if bias else 0)

    def matmul_mx(self, dst, a, b, scale_a, scale_b):
        self._multiply(dst, a, b, 0, scale_a, scale_b)

    def matmul_acc(self, dst, acc, a, b, *scales):
        self._multiply(dst, a, b, dst.values(a.valid[0], b.valid[1]), *scales)

    matmul_mx_acc = matmul_acc


def run(source, blocks, arguments):
    """Changes the `Tensor`s among the arguments as a launch would."""
    text = re.sub(r"^(import|@).*", "", source, flags=re.MULTILINE)
    text = text.replace("with pl.section_cube()", "if pl.sub is None")
    text = text.replace("with pl.section_vector()", "if pl.sub is not None")
    module = {}
    exec(f"from __future__ import annotations\n{text}", module)
    for block in range(blocks):
        ubs = {}
        for sub in (None, 0, 1) if "section_vector" in source else (None,):
            module["pl"] = _Core(block, sub, ubs)
            module["kernel"](*arguments)
