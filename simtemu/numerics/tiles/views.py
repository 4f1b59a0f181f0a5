"""`View`: a strided rectangle of elements as a tile routine sees it, and how such a routine is called."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

from simtemu.codegen.code import Code, Pointer
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir.operations import Operation, Routine, operation_of
from simtemu.ir.types import INT16, INT64, DType

WIDTH = 32
"""The elements that a routine handles at a time."""
SLACK = 512
"""Spare bytes after a block's own memories, so that a vector at the end of a row may run past it."""


@dataclass(frozen=True)
class View:
    """Strides count elements. Code is specialised for a stride that is the constant 1."""

    start: Pointer
    dtype: DType
    rows: Lanes
    columns: Lanes
    row_stride: Lanes
    column_stride: Lanes
    is_shared: bool = False
    """Whether other CPU threads own the bytes around it, which then must not be read or written."""

    @property
    def code(self) -> Code:
        return self.start.code

    @property
    def has_dense_rows(self) -> bool:
        return self.column_stride.known == 1

    @property
    def is_column_major(self) -> bool:
        return self.row_stride.known == 1 and not self.has_dense_rows

    def transposed(self) -> View:
        rows, columns, down, across = self.columns, self.rows, self.column_stride, self.row_stride
        return replace(self, rows=rows, columns=columns, row_stride=down, column_stride=across)

    def part(self, row: Lanes | int, column: Lanes | int, rows: Lanes, columns: Lanes) -> View:
        """The rectangle of this size whose top left element is [row, column]."""
        return replace(self, start=self.at(row, column), rows=rows, columns=columns)

    def at(self, row: Lanes | int, column: Lanes | int) -> Pointer:
        return self.start.element(self.row_stride * row + self.column_stride * column, self.dtype)

    def get(self, row: Lanes | int, column: Lanes | int) -> Lanes:
        return self.at(row, column).load(self.dtype)

    def load(self, row: Lanes | int, column: Lanes | int, count: Lanes, width: int = WIDTH) -> Lanes:
        """A vector whose first `count` lanes are elements of a row. The other lanes are junk."""
        if self.has_dense_rows and not self.is_shared:
            return self.at(row, column).load(self.dtype, width)
        gathered = self.code.spill(self.code.lanes(0, self.dtype).broadcast(width))
        with self.code.count(count.min(width)) as lane:
            gathered.element(lane, self.dtype).store(self.at(row, lane + column).load(self.dtype))
        return gathered.load(self.dtype, width)

    def load_padded(self, row: Lanes | int, column: Lanes | int, count: Lanes, padding: Lanes) -> Lanes:
        """As `load`, with the width of `padding`, whose lanes replace the junk."""
        lanes = self.code.cell(self.load(row, column, count, padding.width))
        with self.code.when(count < padding.width, likely=False):
            lanes.set(where(first_lanes(count, padding.width), lanes.get(), padding))
        return lanes.get()

    def store(self, row: Lanes | int, column: Lanes | int, count: Lanes, lanes: Lanes) -> None:
        """Store the first `count` lanes, or all if there are fewer, along a row."""
        code, target, end = self.code, self.at(row, column), self.code.label()
        if self.has_dense_rows:
            with code.when(count >= lanes.width, likely=True):
                target.store(lanes)
                code.jump(end)
        if self.has_dense_rows and not self.is_shared:
            target.store(where(first_lanes(count, lanes.width), lanes, target.load(self.dtype, lanes.width)))
        else:
            spilled = code.spill(lanes)
            with code.count(count.min(lanes.width)) as lane:
                self.at(row, lane + column).store(spilled.element(lane, self.dtype).load(self.dtype))
        code.place(end)

    def note_conversion(
        self, count: Lanes, operand: Lanes, result: Lanes, mode: str, clamps: Lanes | bool = True
    ) -> None:
        """For tools, which override this: the first `count` lanes were converted, on their way to this view.

        `clamps` says whether an integer that does not fit another is clamped, rather than wrapped.
        """

    @contextmanager
    def each_vector(self, width: int = WIDTH) -> Iterator[tuple[Lanes, Lanes, Lanes]]:
        """Yields a row, a column, and the number of elements from there to the end of the row."""
        with self.code.count(self.rows) as row, self.code.count(self.columns, width) as column:
            yield row, column, self.columns - column


def fail_if(condition: Lanes, culprit: Lanes) -> None:
    """Return from the routine with a status that makes its caller fault: one more than `culprit`."""
    code = Code.of(condition)
    with code.when(condition, likely=False):
        code.finish(culprit.to(INT64) + 1)


def first_lanes(count: Lanes, width: int) -> Lanes:
    """A BOOL that holds in each of the first `count` lanes."""
    return count.code.lanes(range(width), INT16) < count.min(width).to(INT16)


def in_memory_order(views: list[View]) -> list[View]:
    """Views of one extent, arranged for an operation that may take their elements in any order.

    They are transposed if the first is column-major, and made one long row if none has gaps between rows.
    """
    if views[0].is_column_major:
        views = [view.transposed() for view in views]
    if not all(view.has_dense_rows for view in views):
        return views
    rows, columns = views[0].rows, views[0].columns
    has_no_gaps = rows > 0
    for view in views:
        has_no_gaps &= view.row_stride == columns
    rows, columns = where(has_no_gaps, 1, rows), where(has_no_gaps, rows * columns, columns)
    return [replace(view, rows=rows, columns=columns) for view in views]


class _ViewType(NamedTuple):
    """What a compiled routine assumes of a view. The strides that are 1 are not passed."""

    dtype: DType
    is_unit: tuple[bool, bool]
    is_shared: bool


def call(routine: Operation | Routine, *arguments: View | Lanes | Pointer, **options: object) -> Lanes:
    """Call a routine that all kernels share, with a view first. It gives an INT64, which is 0 by default."""
    flat: list[Lanes | Pointer] = []
    types: list[_ViewType | None] = []
    for each in arguments:
        if isinstance(each, View):
            strides = each.row_stride, each.column_stride
            flat += each.start, each.rows, each.columns, *(step for step in strides if step.known != 1)
            types.append(
                _ViewType(each.dtype, (strides[0].known == 1, strides[1].known == 1), each.is_shared)
            )
        else:
            flat.append(each)
            types.append(None)
    code = Code.of(flat[0])
    return code.call_shared(
        _entry, (INT64, 1), *flat, operation=operation_of(routine), types=types, **options
    )


def _entry(
    *flat: Lanes | Pointer, operation: Operation, types: list[_ViewType | None], **options: object
) -> Lanes:
    pending, one = list(flat), flat[0].code.lanes(1, INT64)

    def word() -> Lanes:
        taken = pending.pop(0)
        assert isinstance(taken, Lanes)
        return taken

    arguments: list[View | Lanes | Pointer] = []
    for kind in types:
        first = pending.pop(0)
        if kind and isinstance(first, Pointer):
            rows, columns = word(), word()
            down, across = (one if is_unit else word() for is_unit in kind.is_unit)
            arguments.append(View(first, kind.dtype, rows, columns, down, across, kind.is_shared))
        else:
            arguments.append(first)
    result: Lanes | None = operation.routine(*arguments, **options)
    return one.like(0) if result is None else result.to(INT64)
