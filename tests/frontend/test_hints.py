"""A beginner's mistakes: each message names the cause, and each hint can be followed where it is given."""

import numpy as np
import pytest

import simtemu.language as pl
from simtemu import KernelFault, PortabilityWarning, errors
from simtemu.runtime.arguments.selectors import TilingKeyField
from tests.support import check_only, define, indented, run, run_outer

IMPORTS = "import math\nimport numpy as np\n"
TILES = """
group = pl.make_tile_group(type=pl.TileType(shape=[1, 64], dtype=pl.DT_FP32), addrs=0, mutex_ids=[0, 1])
tile = group.current()
"""
THREADS = '@pl.vector_function(mode="simt", max_threads=32)\ndef threads(tile):\n    pass\n'


def simt(body):
    run(body, helpers=IMPORTS, x=np.ones(32, np.float32))


def outer(body, helpers=""):
    run_outer(TILES + body, helpers=IMPORTS + THREADS + helpers, x=np.ones((4, 96), np.float32))


def vector(body):
    start = "mask = vf.create_mask()\nr = vf.load_align(tile, 0)\n"
    outer("registers(tile)", f"@pl.vector_function\ndef registers(tile):\n{indented(start + body)}\n")


def host(body):
    source = """
    class Key:
        Mode = TilingKeyField(bits=1, values=[0, 1])
    @pl.jit(mode="simt", max_threads=32)
    def threads(y: pl.Tensor[[4], pl.DT_FP32]): pass
    @pl.jit()
    def blocks(y: pl.Tensor[[4], pl.DT_HF8]): pass
    @pl.jit(tiling_key=Key)
    def keyed(): pass
    @pl.jit()
    def bare(y: pl.Tensor): pass
    x = np.ones(4, np.float32)
    """
    define(f"{indented(source, 0)}\n{body}", np=np, TilingKeyField=TilingKeyField)


MISTAKES = [
    (simt, "pl.simt.syncthreads", "`pl.simt.syncthreads` is not called", "add ()"),
    (simt, "pl.simt.this_thread_block().sync", "sync` is not called", "add ()"),
    (simt, "x[0] = pl.simt.linear_thread_idx", "not the function pl.simt.linear_thread_idx", "add ()"),
    (simt, "a = pl.simt.thread_idx.x", "no attribute `x`", "call it first: pl.simt.thread_idx().x"),
    (simt, "x[pl.simt.thread_idx()] = 1.0", "takes 1 index, not 3", "add .x"),
    (simt, "a = pl.simt.cast(x[0], pl.DT_INT32, mode='floor')", "pl.RoundMode", "CAST_FLOOR"),
    (simt, "a = pl.simt.cast(x[0], np.int32)", "not the Python type int32", "such as pl.DT_INT32"),
    (simt, "a = len(x)", "constants only", ".shape[0]"),
    (simt, "a = math.sqrt(x[0])", "constants only", "use pl.simt.sqrt"),
    (simt, "a = round(x[0])", "constants only", "use pl.simt.rint"),
    (simt, "a = np.float16(x[0])", "constants only", "pl.simt.cast(value, dtype)"),
    (simt, "a = x[0] ** 2", "constants only", "or use pl.simt.pow"),
    (simt, "a = pl.exp(x[0])", "not supported in SIMT code", "use pl.simt.exp"),
    (simt, "a = x[0].to(pl.DT_INT32)", "no attribute `to`", "pl.simt.cast(value, dtype)"),
    (simt, "a = pl.DT_FP32(1)", "cannot be called", "pl.simt.cast(value, dtype)"),
    (simt, "a = x[0] if tid < 3 else 0", "FP32 on one path, but INT64 on another", "write 0.0"),
    (simt, "a = 0\nfor i in pl.range(4):\n    a += x[i]", "enters the loop as INT64", "write 0.0"),
    (outer, "a = float(pl.get_block_idx())", "constants only", "pl.astype(value, dtype)"),
    (outer, "a = pl.simt.cast(x[0, 0], pl.DT_FP16)", "only be used in SIMT", "pl.astype(value, dtype)"),
    (outer, "a = math.exp(x[0, 0])", "constants only", "into a SIMT function, which has pl.simt.exp"),
    (outer, "a = x[0, 0] ** 2", "constants only", "into a SIMT function"),
    (outer, "a = x[0, 0] & 1", "needs integers", "pl.astype"),
    (outer, "a = x[0, 0] if x[0, 1] else pl.get_block_idx()", "on one path", "with pl.astype"),
    (outer, "pl.load(group, x, [0, 0])", "not a tile group", ".current() or .next()"),
    (outer, "threads[32](group)", "cannot be a tile group", ".current() or .next()"),
    (outer, "pl.load(group.next, x, [0, 0])", "not a method", "add ()"),
    (outer, "a = tile + tile", "tiles have no operators", "pl.add(out, a, b)"),
    (outer, "pl.system.bar_v()", "does not exist", "`bar_all`"),
    (outer, "pl.load(tile, x, [pl.get_block_idx() + 4, 0])", "4:5 on axis 0", "check the offset"),
    (outer, "pl.load(tile, x, [0, pl.get_block_idx() + 64])", "64:128 on axis 1", "pl.set_validshape"),
    (vector, "r = vf.add(r, 1.0, mask)", "must be a register", "vf.full"),
    (vector, "q = vf.astype(r, mask, dtype=pl.DT_FP16, saturate=True)", "pl.SaturateMode", "OFF, ON"),
    (vector, "vf.store_align(tile, r, mask, 64)", "writes", "vf.update_mask"),
    (vector, "r = vf.load_align(tile, 3)", "block 0 makes a misaligned register access", "vf.load"),
    (host, "blocks[1, 4](x)", "its bracket has no thread count", 'add mode="simt"'),
    (host, "threads[32](x)", "needs a grid and a block", "threads[grid, block]"),
    (host, "keyed[1, {'Mode': 1}]()", "needs its tiling key, after a stream", "keyed[stream, blocks, {...}]"),
    (host, "keyed[None, 1, {'mode': 1}]()", "must have exactly", "write {'Mode': ...}"),
    (host, "bare(x)", "cannot be annotated `Tensor`", "pl.Tensor[[rows, columns], dtype]"),
    (host, "threads[1, 4](x[::-1])", "`y` is not contiguous", "np.ascontiguousarray(y)"),
    (host, "threads[1, 4](x[:2])", "declared with shape [4]", "pl.STATIC"),
    (host, "blocks(x)", "declared as HF8", "simtemu.cast(y, pl.DT_HF8)"),
    (host, "pl.jit(max_thread=4)", "no keyword `max_thread`", "`max_threads`"),
]


@pytest.mark.parametrize(("launch", "body", "message", "hint"), MISTAKES, ids=[row[1] for row in MISTAKES])
def test_a_mistake_is_explained(launch, body, message, hint):
    with pytest.raises((errors.PyptoProError, KernelFault)) as caught:
        launch(body)
    assert message in caught.value.message
    assert hint in caught.value.hint


def test_a_function_may_be_named_and_called_later():
    check_only(simt, "wait = pl.simt.syncthreads\nwait()")


@pytest.mark.parametrize(("name", "hint"), [("FP32", "use %f"), ("FP16", "use %f, after a cast to FP32")])
def test_printf_asks_for_a_cast_only_where_one_is_needed(name, hint):
    with pytest.raises(errors.InvalidType) as caught:
        outer(f"pl.printf('%d', pl.astype(x[0, 0], pl.DT_{name}))")
    assert caught.value.hint == hint


def test_printing_a_tile_names_what_shows_its_elements():
    with pytest.warns(PortabilityWarning, match="pl.dump_data"):
        outer("print(tile)")


def test_the_module_suggests_and_lists_only_its_public_names():
    with pytest.raises(AttributeError, match="did you mean `DT_FP32`"):
        _ = pl.FP32
    assert "decorators" not in dir(pl)
