"""The sanitizer's rule for each tile and register operation, against the operation's own results.

An output element depends on a hole in the input if some filling of the hole changes it. With the hole left
unwritten, storing that element to GM must draw a finding, and storing any other must not.
"""

import numpy as np
import pytest

import simtemu
from tests.support import indented, outer_kernel

ROWS, COLUMNS = 8, 64
_DECLARATIONS = """
def tile(slot, rows=8, columns=64, dtype=pl.DT_FP32):
    return pl.make_tile(pl.TileType(shape=[rows, columns], dtype=dtype), addr=4096 * slot)

@pl.vector_function
def registers(a, b, result, indices):
    everything, some = vf.create_mask(), vf.update_mask(50)
    x, y, order = vf.load_align(a, 64), vf.load_align(b, 0), vf.load_align(indices, 0)
{}
    vf.store_align(result, r, everything)
"""
_KERNEL = """
a, b, result, tmp, indices = tile(0), tile(1), tile(2), tile(3), tile(4, dtype=pl.DT_UINT32)
pl.load(b, others, [0, 0])
pl.load(indices, order, [0, 0])
pl.expands(result, 0.0)
for k in pl.range(512):
    if given[k] == 1:
        pl.setval(a, k, data[k])
{}
for k in pl.range(512):
    if wanted[k] == 1:
        out[k] = pl.getval(result, k)
"""
TILES = {
    "elementwise": "pl.sub(result, b, a)",
    "in place": "pl.muls(a, a, 3.0)\npl.move(result, a)",
    "cast": "half = tile(5, dtype=pl.DT_FP16)\npl.cast(half, a)\npl.cast(result, half)",
    "transpose": "tall = tile(2, 64, 8)\npl.transpose(tall, a)",
    "gather": "pl.gather(result, a, indices)",
    "scatter": "pl.scatter(result, a, indices)",
    "select": "bits = tile(5, 8, 32, pl.DT_UINT8)\npl.gt(bits, b, 0.0)\npl.select(result, bits, a, b, tmp)",
    "row sums": "pl.row_sum(result, a, tmp)",
    "column sums": "pl.col_sum(result, a, tmp)",
    "a column that is broadcast": "pl.row_expand_add(result, b, tile(0, 8, 8))",
    "a row that is broadcast": "pl.col_expand_add(result, b, tile(0, 1))",
    "a partial operation": "pl.partadd(result, b, tile(0, 2))",
}
REGISTERS = {
    "masked arithmetic": "r = vf.mul(x, y, some)",
    "select": "r = vf.select(x, y, vf.gt(y, 0.0, everything))",
    "an undefined mask": "r = vf.select(y, vf.neg(y, everything), vf.gt(x, 0.0, some))",
    "conversions": "h = vf.astype(x, some, dtype=pl.DT_FP16)\nr = vf.astype(h, everything, dtype=pl.DT_FP32)",
    "interleave": "low, r = vf.interleave(x, y)",
    "gather": "r = vf.gather(x, order)",
    "gather from a tile": "r = vf.gather(a, order, some)",
    "squeeze": "r = vf.squeeze(x, vf.gt(y, 0.0, everything))",
    "sums of blocks": "r = vf.reduce_sum(x, some, datablock=True)",
    "a loop": "r = y\nfor i in pl.range(2):\n    r = vf.add(r, vf.load_align(a, 64 * i), some)",
}
CASES = {name: (text, "r = y") for name, text in TILES.items()}
CASES |= {f"vf {name}": ("registers(a, b, result, indices)", text) for name, text in REGISTERS.items()}


@pytest.mark.parametrize("name", CASES)
def test_an_element_is_undefined_just_if_it_depends_on_a_hole(name):
    random, size = np.random.default_rng(0), ROWS * COLUMNS
    given = np.ones(size, np.int32)
    given[[3, 9, 70, 71, 100, 113, 114, 127, 300, 511]] = 0
    arguments = {
        "data": random.standard_normal(size, np.float32),
        "others": random.standard_normal((ROWS, COLUMNS), np.float32),
        "order": random.permutation(size).astype(np.uint32).reshape(ROWS, COLUMNS),
        "given": np.ones(size, np.int32),
        "wanted": np.ones(size, np.int32),
        "out": np.zeros(size, np.float32),
    }
    if "vf gather" in name:
        arguments["order"] %= 128
    outer, inner = CASES[name]
    kernel = outer_kernel(_KERNEL.format(outer), helpers=_DECLARATIONS.format(indented(inner)), **arguments)[
        1
    ]

    def launch(**changes):
        with simtemu.sanitize() as report:
            kernel(**arguments | changes)
        return [finding.kind for finding in report.findings if finding.kind == "uninitialized-read"]

    results = []
    for filling in (-9.0, 7.0):
        assert launch(data=np.where(given, arguments["data"], np.float32(filling))) == []
        results.append(arguments["out"].copy())
    depends = results[0] != results[1]
    assert depends.any()
    assert launch(given=given, wanted=(~depends).astype(np.int32)) == []
    for k in np.flatnonzero(depends)[:: 1 + depends.sum() // 16]:
        assert launch(given=given, wanted=(np.arange(size) == k).astype(np.int32)), k
