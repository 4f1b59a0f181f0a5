"""Writes docs/functions.md from the table of operations. Run it as `python docs/generate.py`."""

from collections.abc import Mapping
from pathlib import Path

from simtemu.frontend.simt.catalogue import GROUPS
from simtemu.ir.types import FLOATS, HALVES, INTEGERS

PAGE = Path(__file__).with_name("functions.md")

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


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
