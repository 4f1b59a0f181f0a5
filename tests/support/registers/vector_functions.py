"""Runs lines of a vector function, on tiles or on registers."""

import re

import ml_dtypes
import numpy as np

import simtemu
from tests.support import TYPE_NAMES, define, indented
from tests.support.registers.lanes import assert_same_bits

NAMES = TYPE_NAMES | {np.dtype(ml_dtypes.float8_e4m3fn): "FP8E4M3FN"}


def tiled_kernel(body, *, before="", after="", helpers="", **tiles):
    """Each 2-D array is loaded into a tile that `body` sees by its name, and is stored back afterwards.

    `before` and `after` are lines of the outer kernel, which has the array `name` as the tensor `gm_name`.
    """
    parameters, loads, stores, address = [], [], [], 0
    for name, array in tiles.items():
        shape, dtype = list(array.shape), f"pl.DT_{NAMES[array.dtype]}"
        parameters.append(f"gm_{name}: pl.Tensor[{shape}, {dtype}]")
        kind = f"pl.TileType(shape={shape}, dtype={dtype})"
        loads.append(
            f'{name} = pl.make_tile_group(type={kind}, addrs={address}, mutex_ids="auto", depth=1)[0]'
        )
        loads.append(f"pl.load({name}, gm_{name}, [0, 0])")
        stores.append(f"pl.store(gm_{name}, {name}, [0, 0])")
        address += array.nbytes
    call = f"body({', '.join(tiles)})"
    outer = "\n".join([*loads, indented(before, 0), call, *stores, indented(after, 0)])
    return define(
        f"{indented(helpers, 0)}\n"
        f"@pl.vector_function\ndef {call}:\n"
        "    every = vf.create_mask(dtype=pl.DT_UINT8)\n"
        f"{indented(body)}\n"
        f"@pl.jit()\ndef kernel({', '.join(parameters)}):\n"
        f"    with pl.section_vector():\n{indented(outer, 2)}\n"
    ).kernel


def run_on_tiles(body, *, before="", after="", helpers="", **tiles):
    with simtemu.options(timeout=30):
        tiled_kernel(body, before=before, after=after, helpers=helpers, **tiles)[1](*tiles.values())


def in_turn(steps):
    """Runs each line in an iteration of its own. LLVM is slow on a long run of code with no branch."""
    return f"for step in pl.range({len(steps)}):\n" + "".join(
        f"    if step == {number}: {step}\n" for number, step in enumerate(steps)
    )


def evaluate(snippets, registers, *, before="", masks=(), **tiles):
    """The 256 bytes that each snippet gives, or for those in `masks` the 256 flags.

    A snippet is an expression, or statements that set `r`. It sees the registers by name: an array of bools
    is a mask, and `(dtype name, array)` is a register of a type that NumPy lacks.
    """
    loads, data = {}, np.zeros((len(registers) + 1, 256), np.uint8)
    for row, (name, lanes) in enumerate(registers.items()):
        dtype, lanes = lanes if isinstance(lanes, tuple) else (NAMES[lanes.dtype], lanes)
        if dtype == "BOOL":
            data[row, :32] = np.packbits(lanes, bitorder="little")
            loads[name] = f"{name} = vf.create_mask(); {name} = vf.load_align(data, [{row}, 0])"
        else:
            data[row] = lanes.view(np.uint8)
            loads[name] = f"{name} = vf.load_align(data, [{row}, 0], dtype=pl.DT_{dtype})"
    steps = []
    for row, snippet in enumerate(snippets):
        lines = [load for name, load in loads.items() if name in re.findall(r"\w+", snippet)]
        stored = "r" if snippet in masks else "vf.bit_cast(r, dtype=pl.DT_UINT8), every"
        lines += ["r = None", snippet if " = " in snippet else f"r = {snippet}"]
        steps.append("; ".join([*lines, f"vf.store_align(out, {stored}, [{row}, 0])"]))
    out = np.zeros((len(snippets), 256), np.uint8)
    run_on_tiles(in_turn(steps), before=before, data=data, out=out, **tiles)
    return [
        np.unpackbits(row[:32], bitorder="little") if snippet in masks else row
        for snippet, row in zip(snippets, out, strict=True)
    ]


def check(cases, registers, **options):
    """Runs {snippet: expected lanes} in one kernel, and compares bits."""
    masks = [snippet for snippet, expected in cases.items() if expected.dtype == bool]
    for snippet, actual in zip(cases, evaluate(list(cases), registers, masks=masks, **options), strict=True):
        assert_same_bits(actual, cases[snippet], snippet)


def spread(lanes, size):
    """The 256 flags of a bool for each lane."""
    flags = np.zeros(256, bool)
    flags[::size] = lanes
    return flags
