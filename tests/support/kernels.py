"""Builds kernels from source text, so that a test can be little more than the lines it is about."""

import itertools
import linecache
import textwrap
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

import simtemu
import simtemu.language as pl
from simtemu import errors
from simtemu.passes.pipeline import CompileOptions, run_passes

MARK = "# <-"  # Ends the line that an error, a warning or a fault must point at.

STORAGE = {
    "BOOL": np.bool_,
    "INT8": np.int8,
    "INT16": np.int16,
    "INT32": np.int32,
    "INT64": np.int64,
    "UINT8": np.uint8,
    "UINT16": np.uint16,
    "UINT32": np.uint32,
    "UINT64": np.uint64,
    "FP16": np.float16,
    "BF16": ml_dtypes.bfloat16,
    "FP32": np.float32,
}
TYPE_NAMES = {np.dtype(storage): name for name, storage in STORAGE.items()}
_file_numbers = itertools.count()


def long(*values):
    """A case of a parametrised test that only `pytest -m long` runs."""
    return pytest.param(*values, marks=pytest.mark.long)


def dtype(name):
    return getattr(pl, f"DT_{name}")


def bits_of(array):
    return array.view(f"u{array.itemsize}")


def from_bits(bits, type_name):
    storage = np.dtype(STORAGE[type_name])
    return np.array(bits, f"u{storage.itemsize}").view(storage)


def define(source, **names):
    """Runs `source` as a module that sees `pl` and `names`, and returns what it defines."""
    source = textwrap.dedent(source)
    filename = f"<kernel {next(_file_numbers)}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    scope = {"__name__": "generated", "pl": pl, **names}
    exec(compile(source, filename, "exec"), scope)
    return SimpleNamespace(**scope)


def is_marked(filename, line):
    return MARK in linecache.getline(filename, line)


def indented(text, levels=1):
    return textwrap.indent(textwrap.dedent(text).strip("\n"), "    " * levels)


def signature(arguments):
    """Annotated parameters that take these NumPy arrays and scalars."""

    def annotation(value):
        element = f"pl.DT_{TYPE_NAMES[value.dtype]}"
        return f"pl.Tensor[{list(value.shape)}, {element}]" if value.ndim else element

    return ", ".join(f"{name}: {annotation(value)}" for name, value in arguments.items())


def simt_kernel(body, *, helpers="", **arguments):
    """A standalone kernel for arguments like these. `body` sees `tid`, its linear thread index.

    `helpers` is module-level source: the functions and constants that the body uses.
    """
    return define(
        f"{textwrap.dedent(helpers)}\n"
        '@pl.jit(mode="simt", max_threads=2048)\n'
        f"def kernel({signature(arguments)}):\n"
        "    tid = pl.simt.linear_thread_idx()\n"
        f"{indented(body)}\n"
    ).kernel


def outer_kernel(body, *, helpers="", **arguments):
    """An outer kernel for arguments like these, with `body` as its vector section."""
    return define(
        f"{textwrap.dedent(helpers)}\n"
        "@pl.jit()\n"
        f"def kernel({signature(arguments)}):\n"
        "    with pl.section_vector():\n"
        f"{indented(body, 2)}\n"
    ).kernel


def run(body, grid=1, block=32, *, helpers="", **arguments):
    """Launches `body` as a standalone kernel. A hang becomes a timeout fault."""
    with simtemu.options(timeout=30):
        simt_kernel(body, helpers=helpers, **arguments)[grid, block](**arguments)


def run_outer(body, blocks=1, *, helpers="", **arguments):
    with simtemu.options(timeout=30):
        outer_kernel(body, helpers=helpers, **arguments)[blocks](**arguments)


def tiled_kernel(body, threads, *, helpers="", tile, **arguments):
    """Like `simt_kernel`, but `body` sees a UB copy of the array `tile`, which is stored back afterwards."""
    others = "".join(f", {name}" for name in arguments)
    element = f"pl.DT_{TYPE_NAMES[tile.dtype]}"
    return outer_kernel(
        f"""
        kind = pl.TileType(shape={list(tile.shape)}, dtype={element}, target_memory=pl.MemorySpace.Vec)
        local = pl.make_tile_group(type=kind, addrs=0, mutex_ids="auto", depth=1).current()
        pl.load(local, tile, [0, 0])
        each_thread[{threads}](local{others})
        pl.store(tile, local, [0, 0])
        """,
        helpers=f"{textwrap.dedent(helpers)}\n"
        '@pl.vector_function(mode="simt", max_threads=2048)\n'
        f"def each_thread(tile{others}):\n"
        "    tid = pl.simt.linear_thread_idx()\n"
        f"{indented(body)}\n",
        tile=tile,
        **arguments,
    )


def run_on_tile(body, threads=32, *, helpers="", **arguments):
    with simtemu.options(timeout=30):
        tiled_kernel(body, threads, helpers=helpers, **arguments)[1](**arguments)


def check_only(launch, body, **keywords):
    """Has `launch` (one of the `run` functions) check `body` without paying for code generation.

    Statements are checked in order, so an unknown name at the end is reached only if all before it is legal.
    """
    with pytest.raises(errors.NameNotFound) as caught:
        launch(f"{indented(body, 0)}\nlast = end_of_the_body", **keywords)
    if "end_of_the_body" not in str(caught.value):
        raise caught.value


def assert_points_at_mark(error):
    """A compile error gives the file, the line, its source, a caret and a hint."""
    filename, line, text = error.span["filename"], error.span["line"], str(error)
    assert is_marked(filename, line), text
    assert f"{filename}:{line}" in text
    assert linecache.getline(filename, line).partition(MARK)[0].strip() in text
    assert any(set(row.strip()) == {"^"} for row in text.splitlines()), text
    assert "hint:" in text, text


def assert_fault(caught, kind, block, thread):
    """`caught`, from `pytest.raises`, is this fault on the marked line."""
    fault = caught.value
    assert (fault.kind, fault.block, fault.thread) == (kind, block, thread), str(fault)
    assert is_marked(fault.filename, fault.line), str(fault)


def typed_program(launch, **arguments):
    """The IR that `launch(**arguments)` would run, where `launch` is `kernel[...]`. No code is generated."""
    return launch.func.__self__._prepare(launch.args[0], (), arguments)[0].executable.program


def after_passes(launch, arguments, **options):
    """The IR that would be lowered, under these `CompileOptions`."""
    return run_passes(typed_program(launch, **arguments), CompileOptions(**options), lambda *stage: None)
