"""Writes the pages that list functions, from their tables. Run it as `python docs/generate.py`."""

from collections.abc import Mapping
from pathlib import Path

import simtemu.language as pl
from simtemu.frontend.outer.tile_operations.counting import SEARCHED
from simtemu.frontend.outer.tile_operations.table import SHAPED_GROUPS, TILE_FUNCTIONS
from simtemu.frontend.simt.catalogue import GROUPS
from simtemu.ir.types import FLOATS, HALVES, INTEGERS, PUBLIC

PAGE = Path(__file__).with_name("functions.md")
TILE_PAGE = PAGE.with_name("tile-operations.md")

INTRODUCTION = """\
<!-- Written by `python docs/generate.py`. Edit that file, or simtemu/ir/operations.py. -->

# `pl.simt` functions

These {count} functions can be called in SIMT code. Their rules come from the vendor's documentation, source
and tests. None was measured on a device. † marks a rule that is inferred, or our choice where the device's
result is undefined.

- **Operands are never promoted.** They share one of the listed dtypes, except those listed by name. Convert
  with [`pl.simt.cast`](casts.md). "Floats" are FP16, BF16 and FP32, and "integers" are all eight.
- **A float literal is FP32 and an integer literal INT64**, except in atomics, votes and shuffle controls. The
  device's compiler therefore refuses `pl.simt.max(i32, 0)`†. Here it runs, with a `PortabilityWarning`.
- **Math never raises.** It gives NaN or inf as C does, unless a row says otherwise.
  See [accuracy](accuracy.md).
"""

NOTES = {
    "Execution context": "A dim3 has the UINT32 fields `x`, `y` and `z`.",
    "Barriers and fences": """\
A barrier may stand in a loop, a branch or a called function, if all threads reach it equally often. Otherwise
the launch stops with a `barrier-divergence` fault. A fence never waits.""",
    "Warps": """\
Thread `t` is lane `t % 32` of warp `t // 32`. The active lanes are those that run a call together. Lanes
rejoin after each `if`, iteration, loop and call†. `width` is a power of two up to 32, and cuts the warp into
segments. A shuffle that reads an inactive lane gives a value with every bit set†.""",
    "Atomics": """\
Write `atomic_add(hist, [0, b], 1)`, or in the older spelling `atomic_add(hist[0, b], 1)`. The dtypes are a
tensor's; a tile takes the same except the 64-bit ones. Lanes take turns in ascending order†, and a
float is rounded at every update†.""",
    "Cooperative groups": """\
A group can be kept in a variable, but not passed to or returned from a function. Its methods take their
arguments by position, and every member must take part in a sync, partition, vote or shuffle.

| Class | Methods |
|---|---|
| `ThreadBlock` | `sync()`, `thread_rank()`, `size()`, `thread_index()`, `group_index()`, `group_dim()` |
| `GridGroup` | `sync()`, `thread_rank()`, `size()`, `block_rank()`, `num_blocks()`, `block_index()`, \
`group_dim()`, `is_valid()` |
| `CoalescedGroup` | `sync()`, `thread_rank()`, `size()`, `meta_group_rank()`, `meta_group_size()`, \
`shfl(value, src_rank)`, `shfl_up(value, delta)`, `shfl_down(value, delta)`, `ballot(predicate)`, \
`any(predicate)`, `all(predicate)` |
| `ThreadBlockTile` | Those of `CoalescedGroup`, and `shfl_xor(value, lane_mask)` |

Ranks and sizes are UINT32, or UINT64 in a `GridGroup`. Shuffles and ballots count in ranks, not lanes. Only a
standalone kernel has a `GridGroup`, and its `sync()` allows no more blocks than there are vector cores.""",
    "Conversions": "[Casts](casts.md) lists the pairs of dtypes and their rounding modes.",
    "Rounding": "The result is a float. Inf and NaN pass through, and a zero keeps the operand's sign†.",
    "Integers and bits": "Signedness is strict: `ffs(warp_ballot(p))` needs a cast to INT32.",
}


def dtype_list(dtypes):
    words, left = [], list(dtypes)
    for word, family in (("floats", FLOATS), ("integers", INTEGERS)):
        if set(family) <= set(left):
            words.append(word)
            left = [dtype for dtype in left if dtype not in family]
    return ", ".join([*words, *map(str, left)])


def row(operation):
    operands = [dtype_list(operation.dtypes)]
    operands += [f"`{name}`: {dtype_list(dtypes)}" for name, dtypes in operation.fixed.items()]
    result = operation.result
    if isinstance(result, Mapping):
        result = ", ".join(f"{wide} for {narrow}" for narrow, wide in result.items())
    if operation.tile_dtypes and set(HALVES) <= set(operation.dtypes):
        result = f"{result}; none for {dtype_list(HALVES)}"
    return (
        f"| `{operation.name}({operation.parameters})` | {'; '.join(operands)} | {result} | {operation.doc} |"
    )


def section(title, operations):
    table = ["| Function | Dtypes | Result | Meaning |", "|---|---|---|---|", *map(row, operations)]
    return "\n\n".join(filter(None, [f"## {title}", "\n".join(table), NOTES.get(title)])) + "\n"


def render():
    count = sum(map(len, GROUPS.values()))
    return "\n".join([INTRODUCTION.format(count=count), *(section(*group) for group in GROUPS.items())])


TILE_INTRODUCTION = """\
<!-- Written by `python docs/generate.py`. Edit that file, or frontend/outer/tile_operations/table.py. -->

# Tile operations

[Outer code](outer-kernel.md) calls these as `pl.name(...)`, on tiles in UB. They run on the `V` pipe and
return nothing. None was measured on a device. † marks a rule that is inferred, or our choice.

- **One tile's valid shape is the extent**: that of `out`, unless a row or a note says otherwise. The other
  tiles' bytes are used as they lie, and bytes outside the extent keep their values.
- **Tiles share one of the listed dtypes**, except indices, masks and the results of conversions. "Floats" are
  FP16, BF16 and FP32, and "integers" are all eight.
- **A result may overlap any input**: all inputs are read first†. A `tmp` is never read or written.
- **Tiles are ND**, except in elementwise operations. A tile with one column is always DN, and serves only to
  hold one value for each row.
- A wrong dtype, layout or shape is a compile error. An extent or an index that leaves its tile is an
  `out-of-bounds` fault, though the device would not check it.
"""

TILE_NOTES = {
    "Elementwise": """\
`b` is a tile or a scalar, and `s` a scalar, which is converted to the tile's dtype†. The extent of a
comparison is that of `a`. Integer `div` truncates†, and `maximum` and `minimum` pass a NaN on†.
A `cast` from FP32 to FP32 rounds to a whole number.""",
    "Reductions": """\
The extent is the source's. Nothing is widened: `out` has the source's dtype, or for an index INT32 or UINT32.
Every step rounds to that dtype, in the device's order. A *chunk* is 256 bytes of a row.

| Reduction | Order |
|---|---|
| Row sum | Each chunk as a tree of neighbours, FP16 in FP32; then the chunks from left to right |
| Row product | The chunks lane by lane; then the upper half of the lanes onto the lower, repeatedly |
| Column sum, product | Row 0, then rows 1 and 2 as a pair, then rows 3 and 4, and so on |
| Maximum, minimum | Any. A NaN gives NaN†, and -0 is below +0. |
| Index | Along a row, a chunk that holds a NaN is skipped†. Down a column, a NaN wins only in row 0. |""",
    "Broadcasts": """\
Along rows, `scalar` is a tile with one column, or with rows of 32 bytes, which then repeat. As on the device,
**if the valid shape of `src` is not that of `out`, `src` is the operand that is broadcast**. If neither
operand has it, the launch stops with an `invalid-operand` fault†.""",
    "Partial operations": """\
One source has the valid shape of `out`, and the other's is no larger. Anything else is an `invalid-operand`
fault†.""",
    "Rearranging": f"""\
These copy bits. Indices are unsigned, and count elements over the physical shape. They are 16 bits wide for
data of 8 or 16 bits, and 32 for wider data; `gather` also takes 32 for 16. Of equal indices in a `scatter`,
the last wins†. The extent of `gathermask` is the source's.

`gather(out, src, k, count, tmp, cmp_mode=, offset=0)` **searches** each row r of `src` for elements above
(`cmp_mode=4`) or equal to `k.flat[r]`. It lists them in row r of `out` as `offset + r * P + c`, where P is
the valid width rounded up to 64, or to 128 for bytes. `count.flat[r]` gets four times their number. `src`
holds {dtype_list(SEARCHED)}. Integers compare as unsigned,
FP32 is rounded to one first, and UINT16 is only tested for equality.

`insert(dst_tile, src_tile, offset)` copies the valid shape of `src_tile` into `dst_tile`, at `offset`.""",
    "Sorting": """\
The order is descending. A *record* is 8 bytes, a value and then a UINT32 index, so it takes 2 columns of FP32
or 4 of FP16; `gathermask` separates the fields. On a tie `sort32` puts the lower index first, and a merge the
earlier list†. Zeros tie, and a NaN is first or last by its sign†. `sort32` covers the valid rows of `dst` and
the valid columns of `src`, and a merge the valid columns of its sources.
[`kernels/topk.py`](../kernels/topk.py) shows them together.""",
    "Histograms and quantisation": "The extent of `histogram` and `quant` is the source's.",
}


def tile_row(function):
    first, *others = function.names.split()
    call = f"`{first}{getattr(pl, first).__signature__}`" + "".join(f", `{name}`" for name in others)
    left_out = set(PUBLIC) - set(function.dtypes)
    if left_out == {dtype for dtype in PUBLIC if dtype.bits == 4}:
        dtypes = "any of 8 bits or more"
    else:
        dtypes = dtype_list(function.dtypes) if left_out else "any"
    meaning = function.doc.replace("|", "\\|")
    return f"| {call} | {dtypes} | {meaning} |"


def render_tile_page():
    elementwise = [each for row in TILE_FUNCTIONS for each in (row, row.variant and row.variant.row) if each]
    parts = [TILE_INTRODUCTION.rstrip()]
    for title, functions in {"Elementwise": elementwise, **SHAPED_GROUPS}.items():
        table = ["| Function | Dtypes | Meaning |", "|---|---|---|", *map(tile_row, functions)]
        parts += f"## {title}", "\n".join(table), TILE_NOTES[title]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
    TILE_PAGE.write_text(render_tile_page(), encoding="utf-8")
