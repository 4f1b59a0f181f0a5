"""Moves elements into, out of and between the cube's blocked layouts.

A blocked matrix is cut into *lines*: rows in NZ, and columns in ZN. Each line is cut into blocks of 32 bytes,
and a *panel* holds one block of every line, end to end. As a `View`, it has one row for each panel.
"""

from __future__ import annotations

from collections.abc import Sequence

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes
from simtemu.ir.dataflow import ELEMENTWISE, MOVE, with_dataflow
from simtemu.ir.types import DType
from simtemu.numerics.rounding import widen
from simtemu.numerics.tiles import copies
from simtemu.numerics.tiles.views import View

BLOCK_BYTES = 32


def panel(blocked: View, index: Lanes, block: int, lines: Lanes, count: Lanes) -> View:
    """The first `count` elements of each line's block in one panel, as a strided rectangle."""
    one = lines.like(1)
    start = blocked.at(index, 0)
    return View(start, blocked.dtype, lines, count.min(block), one.like(block), one, blocked.is_shared)


@with_dataflow(MOVE)
def pack(out: View, source: View) -> None:
    """The rows of `source` become the lines of `out`. The rest of each last block becomes 0."""
    code, block = out.code, BLOCK_BYTES // out.dtype.size
    whole = source.columns & -block
    if source.has_dense_rows:
        with code.count(source.rows) as line, code.count(whole, block) as position:
            elements = source.at(line, position).load(out.dtype, block)
            out.at(position / block, line * block).store(elements)
    first = whole if source.has_dense_rows else whole.like(0)
    with code.count(source.columns - first, block) as skipped:
        position = first + skipped
        target = panel(out, position / block, block, source.rows, whole.like(block))
        part = source.part(0, position, source.rows, (source.columns - position).min(block))
        copies.copy_and_pad(target, part, code.lanes(0, out.dtype))


@with_dataflow(MOVE)
def unpack(out: View, source: View) -> None:
    """The lines of `source` become the rows of `out`."""
    block = BLOCK_BYTES // out.dtype.size
    with out.code.count(out.columns, block) as position:
        part = panel(source, position / block, block, out.rows, out.columns - position)
        copies.copy(out.part(0, position, part.rows, part.columns), part)


def transposed(vectors: Sequence[Lanes]) -> Sequence[Lanes]:
    """Given the rows of a matrix, the elements of its transpose, in as many vectors. Sizes are powers of two.

    Each round of interleaving rotates the bits of an element's index by one.
    """
    half, width = len(vectors) // 2, vectors[0].width
    zipped = [lane + side for lane in range(width) for side in (0, width)]
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [a.shuffle(zipped[start : start + width], b) for a, b in pairs for start in (0, width)]
    return vectors


@with_dataflow(MOVE)
def transpose(out: View, source: View) -> None:
    _transpose(out, source, is_nibbles=False)


def transpose_nibbles(out: View, source: View) -> None:
    _transpose(out, source, is_nibbles=True)


def _transpose(out: View, source: View, *, is_nibbles: bool) -> None:
    """Between NZ and ZN: the lines of one run across the other's. It goes one square of blocks at a time."""
    code, dtype, block = out.code, out.dtype, BLOCK_BYTES // out.dtype.size
    square = block * block * (2 if is_nibbles else 1)
    # A square at a ragged edge goes through scratch memory, so that no access passes its view.
    padded_source, padded_out = (code.scratch(square * dtype.size) for _ in range(2))
    with code.count(out.rows) as across, code.count(source.rows) as down:
        given, wanted = source.columns - across * square, out.columns - down * square
        with code.when((given > 0) & (wanted > 0)):
            origin, target = source.at(down, across * square), out.at(across, down * square)
            read_at, write_at = code.cell(origin.address), code.cell(target.address)
            with code.when(given < square, likely=False):
                padded_source.fill(0, square * dtype.size)
                padded_source.copy_from(origin, given * dtype.size)
                read_at.set(padded_source.address)
            with code.when(wanted < square, likely=False):
                write_at.set(padded_out.address)
            _transpose_square(Pointer.at(write_at.get()), Pointer.at(read_at.get()), dtype, is_nibbles)
            with code.when(wanted < square, likely=False):
                target.copy_from(padded_out, wanted * dtype.size)


def _transpose_square(target: Pointer, origin: Pointer, dtype: DType, is_nibbles: bool) -> None:
    block = BLOCK_BYTES // dtype.size

    def line(index: int) -> Lanes:
        return (origin + index * BLOCK_BYTES).load(dtype, block)

    if not is_nibbles:
        for index, each in enumerate(transposed([line(index) for index in range(block)])):
            (target + index * BLOCK_BYTES).store(each)
        return
    # A byte of the result joins one nibble from each of two lines: the low ones, or else the high ones.
    with origin.code.count(2) as parity:
        shift = (parity * 4).to(dtype)
        joined = [
            line(index) >> shift & 15 | line(index + 1) >> shift << 4 for index in range(0, 2 * block, 2)
        ]
        for index, each in enumerate(transposed(joined)):
            (target + (parity + 2 * index) * BLOCK_BYTES).store(each)


@with_dataflow(ELEMENTWISE)
def widen_row(out: View, source: View) -> None:
    with out.each_vector() as (row, column, count):
        out.store(row, column, count, widen(source.load(row, column, count)))
