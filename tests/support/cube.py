"""Shorthand for kernels that use the cube. These check values, so they leave out the flags between pipes."""

from typing import NamedTuple

import numpy as np
import pytest

import simtemu
import simtemu.language as pl
from simtemu.runtime.arrays import numpy_dtype
from tests.oracles import cube, fp8
from tests.support import (
    MARK,
    TYPE_NAMES,
    assert_points_at_mark,
    bits_of,
    define,
    dtype,
    indented,
    is_marked,
    typed_program,
)

_PRELUDE = """
def tile(space, rows, columns, dtype=pl.DT_FP16, at=0, layout=None, compact=None):
    kind = pl.TileType([rows, columns], dtype, space, layout=layout, compact=compact)
    return pl.make_tile(kind, addr=at)

def fetch(operand, staged, tensor):
    pl.load(staged, tensor, [0, 0])
    pl.move(operand, staged)
    return operand

def left_of(a, dtype=pl.DT_FP16):
    m, k = a.shape
    return fetch(tile(Left, m, k, dtype), tile(Mat, m, k, dtype, 0x70000), a)

def right_of(b, dtype=pl.DT_FP16):
    k, n = b.shape
    return fetch(tile(Right, k, n, dtype), tile(Mat, k, n, dtype, 0x60000), b)

def product_of(a, b, dtype=pl.DT_FP16, sums=pl.DT_FP32, compact=None):
    acc = tile(Acc, a.shape[0], b.shape[1], sums, 0, None, compact)
    pl.matmul(acc, left_of(a, dtype), right_of(b, dtype))
    return acc

def signal(flag, mode=pl.CrossCoreSyncMode.INTRA_BLOCK):
    pl.system.set_cross_core(pipe=pl.PipeType.MTE2, event_id=flag, sync_mode=mode)

def wait(flag, mode=pl.CrossCoreSyncMode.INTRA_BLOCK):
    pl.system.wait_cross_core(pipe=pl.PipeType.MTE2, event_id=flag, sync_mode=mode)
"""
_NAMES = {name: dtype(name) for name in (*cube.BITS, "UINT64")} | {
    space.name: space for space in pl.MemorySpace
}


class Typed(NamedTuple):
    """An argument that is given as codes, with its dtype's name. `shape` replaces the array's own."""

    codes: np.ndarray
    name: str
    layout: str = ""
    shape: list | str | None = None


def _argument(value):
    """The annotation, and what the host passes."""
    if isinstance(value, int | float):
        return "pl.DT_INT64" if isinstance(value, int) else "pl.DT_FP32", value
    if isinstance(value, np.generic):
        return f"pl.DT_{TYPE_NAMES[value.dtype]}", value
    if not isinstance(value, Typed):
        value = Typed(value, TYPE_NAMES[value.dtype])
    codes, name, layout, shape = value
    array = cube.nibbles(codes) if name.startswith("FP4") else codes.view(numpy_dtype(dtype(name)))
    return f"pl.Tensor[{shape or list(codes.shape)}, pl.DT_{name}, {layout}]", array


def launcher(body, helpers="", jit="", **examples):
    """A function that launches `body`, on `examples` or on the arguments that it is given in their place.

    Its `check()` runs only the front end.
    """
    parameters = ", ".join(f"{name}: {_argument(value)[0]}" for name, value in examples.items())
    source = (
        f"{_PRELUDE}\n{indented(helpers, 0)}\n@pl.jit({jit})\ndef kernel({parameters}):\n{indented(body)}\n"
    )
    kernel = define(source, **_NAMES).kernel

    def launch(blocks=1, **arguments):
        with simtemu.options(timeout=60):
            kernel[blocks](**{name: _argument(value)[1] for name, value in (examples | arguments).items()})

    launch.check = lambda: typed_program(
        kernel[1], **{name: _argument(each)[1] for name, each in examples.items()}
    )
    return launch


def on_cube(body):
    return f"with pl.section_cube():\n{indented(body)}"


def run(body, blocks=1, helpers="", jit="", **arguments):
    launcher(body, helpers, jit, **arguments)(blocks)


def run_cube(body, blocks=1, helpers="", **arguments):
    run(on_cube(body), blocks, helpers, **arguments)


def operand(name, shape, seed=0):
    """Random codes: any finite one of a narrow format, or normally distributed values of a wide one."""
    random = np.random.default_rng([seed, *shape])
    if cube.BITS[name] > 8:
        return cube.codes(random.normal(0, 2, shape), name)
    every = np.arange(1 << cube.BITS[name], dtype=np.uint8)
    return random.choice(every[np.isfinite(cube.values(every, name))], shape)


def whole(*shape, seed=0, dtype=np.float16):
    """Small integers, whose products are exact in any order."""
    return np.random.default_rng([seed, *shape]).integers(-8, 9, shape).astype(dtype)


def exact(a, b):
    return (a.astype(float) @ b.astype(float)).astype(np.float32)


def poison(name, shape):
    """NaN, or large values where the dtype has none."""
    code = {"FP8E8M0": 255, "INT8": 127}.get(name) or fp8.NAN.get(name, 7)
    return np.full(shape, code, f"u{max(cube.BITS[name] // 8, 1)}")


def blank(*shape, dtype=np.float32):
    return np.full(shape, 77, dtype)


def assert_corner(actual, expected):
    """`actual`, once `blank`, has the bits of `expected` in its top left corner. All NaNs count as one."""
    wanted = blank(*actual.shape, dtype=actual.dtype)
    wanted[tuple(map(slice, expected.shape))] = expected.view(actual.dtype)
    if actual.dtype.kind == "f":
        actual, wanted = (np.where(np.isnan(each), np.nan, each) for each in (actual, wanted))
    np.testing.assert_array_equal(bits_of(actual), bits_of(wanted))


def assert_refused(error, body, match=None, **arguments):
    with pytest.raises(error, match=match) as caught:
        run(body if MARK in body else f"{body.rstrip()}  {MARK}", **arguments)
    assert_points_at_mark(caught.value)


def assert_faults(kind, body, **arguments):
    with pytest.raises(simtemu.KernelFault) as caught:
        run(body if MARK in body else f"{body.rstrip()}  {MARK}", **arguments)
    fault = caught.value
    assert fault.kind == kind and is_marked(fault.filename, fault.line), str(fault)
    return fault
