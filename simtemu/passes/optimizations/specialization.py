"""Compiles in the grid and the integer arguments of a launch, as constants.

Range analysis can then keep indices in 32 bits and prove bounds checks, and `//` needs no division.

Legality. The host runs this code only for launches that have exactly these values.
"""

from __future__ import annotations

from collections.abc import Mapping

from simtemu.ir import nodes as n
from simtemu.ir.program import Program
from simtemu.ir.types import INT64, UINT32

GRID_WORDS = (-3, -2, -1)
"""The grid's extents are numbered as if they followed the arguments' words, counting from the end."""


def specializable_words(program: Program) -> list[int]:
    """The words that are worth knowing: none unless the program has SIMT code."""
    if not program.all_of(n.Launch):
        return []
    return sorted({*GRID_WORDS, *(each.word for each in _integer_arguments(program))})


def specialize(program: Program, known: Mapping[int, int]) -> Program:
    replacements: dict[n.Value, n.Value] = {
        each: n.Constant(INT64, known[each.word])
        for each in _integer_arguments(program)
        if each.word in known
    }
    for word, extent in zip(GRID_WORDS, n.GRID, strict=True):
        if word in known:
            replacements[extent] = n.Constant(UINT32, known[word])
    if known.keys() >= set(GRID_WORDS):
        x, y, z = (known[word] for word in GRID_WORDS)
        replacements[n.BLOCK] = n.Position(UINT32, "block", x * y * z)
    program.replace_uses(replacements)
    return program.revised()


def _integer_arguments(program: Program) -> set[n.Argument]:
    return {
        value
        for node in program.nodes
        for value in node.operands()
        if isinstance(value, n.Argument) and value.dtype is INT64 and value.parameter is None
    }
