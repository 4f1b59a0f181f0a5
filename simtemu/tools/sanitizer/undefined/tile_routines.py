"""Shared routines over the shadows of regions. A *plane* is a view of one origin for each element."""

from __future__ import annotations

from typing import NamedTuple

from simtemu.codegen.lanes import Lanes, where
from simtemu.ir.types import INT64, UINT8
from simtemu.numerics.arithmetic import tree
from simtemu.numerics.tiles import copies
from simtemu.numerics.tiles.views import WIDTH, View, first_lanes, in_memory_order
from simtemu.tools.sanitizer.undefined import origins
from simtemu.tools.sanitizer.undefined.origins import DEFINED, UNWRITTEN, per_byte, per_element

_SCAN_BYTES = 64


class Summary(NamedTuple):
    """Of the origins of a view's bytes. If it is empty, `lowest` is 255 and `highest` is DEFINED."""

    lowest: Lanes
    highest: Lanes
    has_unwritten: Lanes

    @staticmethod
    def of(word: Lanes) -> Summary:
        return Summary(word.to(UINT8), (word >> 8).to(UINT8), word >> 16 != 0)


def summarize(shadow: View) -> Lanes:
    """A `Summary` as one word."""
    (shadow,) = in_memory_order([shadow])
    code, width = shadow.code, _SCAN_BYTES // shadow.dtype.size
    lowest, highest, below = (
        code.cell(code.lanes(each, UINT8).broadcast(_SCAN_BYTES)) for each in (255, 0, 255)
    )
    with shadow.each_vector(width) as (row, column, count):
        found = shadow.load_padded(row, column, count, shadow.get(row, column).broadcast(width)).view(UINT8)
        lowest.set(lowest.get().min(found))
        highest.set(highest.get().max(found))
        below.set(below.get().min(found - UNWRITTEN))
    has_unwritten = (below.get().reduce("min") == 0).to(INT64)
    return (
        lowest.get().reduce("min").to(INT64)
        | highest.get().reduce("max").to(INT64) << 8
        | has_unwritten << 16
    )


def replace_origin(shadow: View, old: Lanes, new: Lanes) -> None:
    (shadow,) = in_memory_order([shadow])
    with shadow.each_vector() as at:
        shadow.store(*at, origins.replaced(shadow.load(*at), old, new))


def join(plane: View, shadow: View, *, packing: int, repeats: bool) -> None:
    """Give each element of the plane the origin of the same element of an input, if that is higher."""
    code, columns = plane.code, shadow.columns * packing
    if not repeats:
        plane = plane.part(0, 0, plane.rows.min(shadow.rows), plane.columns.min(columns))
    with code.when((shadow.rows > 0) & (columns > 0)), plane.each_vector() as (row, column, count):
        found, own_row = code.scratch(WIDTH), row % shadow.rows
        with code.when(columns >= plane.columns):
            run = per_element(shadow.load(own_row, column / packing, (count + packing - 1) / packing))
            found.store(run.shuffle([lane // packing for lane in range(WIDTH)]))
        with code.when(columns < plane.columns), code.count(WIDTH) as lane:
            (found + lane).store(per_element(shadow.get(own_row, (column + lane) % columns / packing)))
        plane.store(row, column, count, plane.load(row, column, count).max(found.load(UINT8, WIDTH)))


def write_plane(out: View, plane: View, *, packing: int) -> None:
    """A byte of several elements is undefined only if all are. Bytes beyond the plane are defined."""
    with plane.each_vector() as (row, column, count):
        found = where(first_lanes(count, WIDTH), plane.load(row, column, count), 0xFF)
        shadow = per_byte(tree(found, Lanes.min, WIDTH // packing), out.dtype)
        out.store(row, column / packing, (count + packing - 1) / packing, shadow)


def join_plane(out: View, plane: View) -> None:
    with out.each_vector() as at:
        found = per_byte(plane.load(*at), out.dtype)
        out.store(*at, where(found != DEFINED, found, out.load(*at)))


def fold(highest: View, lowest: View, shadow: View, run: Lanes, *, can_mix: bool) -> None:
    """Fold each run of each row of an input into two planes, which have a column for each run."""
    code = shadow.code
    with code.when(shadow.rows > 0), code.count(highest.rows) as row, code.count(highest.columns) as index:
        first = index * run
        part = shadow.part(row % shadow.rows, first, run.like(1), run.min(shadow.columns - first))
        found = Summary.of(summarize(part))
        highest.at(row, index).store(highest.get(row, index).max(found.highest))
        if can_mix:
            lowest.at(row, index).store(lowest.get(row, index).min(found.lowest))


def flag_mixed(highest: View, lowest: View) -> None:
    with highest.each_vector() as at:
        highest.store(*at, origins.mixed(highest.load(*at), lowest.load(*at) == DEFINED))


def write_runs(out: View, plane: View, run: Lanes) -> None:
    """Give each run of each row of an output the origin that the plane has for it."""
    code = out.code
    with code.count(out.rows.min(plane.rows)) as row, code.count(plane.columns) as index:
        part = out.part(row, index * run, run.like(1), run.min(out.columns - index * run))
        copies.fill(part, per_byte(plane.get(row, index), out.dtype))


def adds_to_unwritten(written: View, source: View) -> Lanes:
    """Whether a defined element is about to be added to one of GM that nothing has written."""
    code = written.code
    with code.count(written.rows) as row, code.count(written.columns) as column:
        is_garbage = (written.get(row, column) == 0) & (source.get(row, column) == DEFINED)
        with code.when(is_garbage):
            code.finish(row.like(1))
    return written.rows.like(0)
