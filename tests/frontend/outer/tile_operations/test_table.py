"""Every tile operation that upstream has can be called, is in the manual, and is seen by the tools."""

import runpy

import numpy as np
import pytest

import simtemu
import simtemu.language as pl
from tests.support import MARK, is_marked
from tests.support.outer import assert_accepted, run
from tests.support.processes import ROOT

TILES = """
f, g = tile_at(256, 4, 32, pl.DT_FP32), tile_at(1024, 1, 256, pl.DT_FP32)
column, bins = tile_at(2048, 8, 1, pl.DT_FP32), tile_at(4096, 4, 256, pl.DT_UINT32)
q, b = tile_at(8192, 4, 32, pl.DT_INT8), tile_at(8192, 3, 256, pl.DT_UINT8)
"""
REDUCTIONS = {"sum": "f", "prod": "f", "argmax": "t", "argmin": "t"}
EXPANSIONS = [f"expand_{kind}" for kind in ["add", "sub", "mul", "div", "max", "min", "expdif"]]
CALLS = {
    **{axis + name: f"{out}, f, f" for name, out in REDUCTIONS.items() for axis in ("", "row_", "col_")},
    **dict.fromkeys(["row_max", "row_min", "col_max", "col_min"], "f, f, f"),
    **dict.fromkeys(["maximum", "minimum"], "f, f, f, dim=1"),
    **dict.fromkeys(["row_reduce", "col_reduce", "col_expand_binop"], "f, f, f, op_type=1"),
    **{axis + name: "f, f, column" for name in EXPANSIONS for axis in ("", "row_")},
    **{f"col_{name}": "f, f, g" for name in EXPANSIONS},
    **dict.fromkeys(["row_expand", "col_expand"], "f, f"),
    **dict.fromkeys(["partadd", "partmul", "partmax", "partmin"], "f, f, f"),
    **dict.fromkeys(["gather", "scatter", "gatherb", "sort32"], "f, f, bins"),
    **dict.fromkeys(["reset_mask", "set_mask_count", "set_mask_norm", "get_cycle"], ""),
    "row_expand_binop": "f, f, column, op_type=1",
    "fill_index": "t[:1, :], n",
    "transpose": "f, f",
    "insert": "dst_tile=f, src_tile=f, offset=[0, 0]",
    "gathermask": "f, f, pattern_mode=1",
    "mrgsort": "dst=g, src=g, block_len=64",
    "mrgsort2": "src0=g, src1=g, dst=g, tmp=g",
    "histogram": "bins, bins, b, is_msb=False",
    "quant": "q, f, column",
    "dequant": "f, q, column, column",
    "set_vec_mask": "mask_high=0, mask_low=n",
}


def test_every_name_is_accepted():
    assert_accepted(TILES + "\n".join(f"pl.{name}({arguments})" for name, arguments in CALLS.items()))
    assert [name for name in CALLS if getattr(pl, name).is_refused] == []


def test_the_manual_is_current_and_lists_every_operation():
    page = (ROOT / "docs" / "tile-operations.md").read_text(encoding="utf-8")
    generator = runpy.run_path(str(ROOT / "docs" / "generate.py"))
    assert page == generator["render_tile_page"](), "run `python docs/generate.py`"
    scalar = {"reset_mask", "set_mask_count", "set_mask_norm", "set_vec_mask", "get_cycle"}
    assert {name for name in CALLS if f"`{name}(" not in page} == scalar


def test_the_cycle_counter_rises_and_repeats():
    cycles = np.zeros((2, 3), np.int64)
    run("for k in pl.range(3):\n    cycles[pl.get_block_idx(), k] = pl.get_cycle()", 2, cycles=cycles)
    assert (np.diff(cycles) > 0).all() and (cycles[0] == cycles[1]).all()


SORT_AND_SUM = f"""
values, records = tile_at(0, 1, 32, pl.DT_FP32), tile_at(256, 1, 64, pl.DT_FP32)
indices, merged = tile_at(512, 1, 32, pl.DT_UINT32), tile_at(1024, 1, 128, pl.DT_FP32)
pl.expands(values, 2.0)
pl.fill_index(indices, 0)
pl.sort32(records, values, indices)
pl.mrgsort2(records, records, merged, merged)  {MARK}
pl.gather(values, merged, indices)
pl.row_max(values, values, values)
pl.system.bar_all()
pl.store(out, values, [0, 0])
"""


@pytest.mark.parametrize("is_sorted", [True, False])
def test_the_sanitizer_follows_what_they_read_and_write(is_sorted):
    body = SORT_AND_SUM if is_sorted else SORT_AND_SUM.replace("pl.sort32(records, values, indices)", "")
    with simtemu.sanitize() as report:
        run(body, out=np.zeros((1, 32), np.float32))
    found = {(each.kind, is_marked(each.filename, each.line)) for each in report.findings}
    assert found == (set() if is_sorted else {("uninitialized-read", True)})
