"""Variables. Only those that lanes set at different times are blended: in others, inactive lanes are dead."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from simtemu.codegen.code import Cell, Pointer
from simtemu.codegen.lanes import Lanes
from simtemu.ir import nodes as n
from simtemu.ir.types import UINT32, WARP_SIZE
from simtemu.lowering.function import BlockFunction
from simtemu.numerics.warp import blend
from simtemu.passes.analyses.facts import Facts


def cell_for(function: BlockFunction, facts: Facts, width: int, persistent: bool) -> Cell:
    return function.cell(facts.held_as, width if facts.offsets else WARP_SIZE, persistent)


class Variables:
    def __init__(self, function: BlockFunction) -> None:
        self.function, self.uniformity = function, function.uniformity
        self._cells: dict[n.Variable, Cell] = {}
        self._unmasked: list[n.Variable] = []
        self._rows: dict[n.Variable, tuple[Pointer, Cell]] = {}

    def declare(self, variables: list[n.Variable], persistent: bool) -> None:
        for variable in variables:
            if facts := self.uniformity.variables.get(variable):
                self._cells[variable] = cell_for(self.function, facts, variable.width, persistent)
                if self._is_blended(variable):
                    self._cells[variable].set(0)

    @contextmanager
    def unmasked(self, variables: list[n.Variable]) -> Iterator[None]:
        """For a while, set these variables in all lanes rather than in the active ones."""
        self._unmasked = variables
        yield
        self._unmasked = []

    @contextmanager
    def lane_by_lane(self, variables: list[n.Variable]) -> Iterator[Cell]:
        """For a while, set these variables only in the lane that the cell names, by one small store."""
        lane = Cell(self.function.code, UINT32)
        blended = [each for each in variables if each in self._cells and self._is_blended(each)]
        self._rows = {each: (self.function.code.spill(self.get(each)), lane) for each in blended}
        yield lane
        for variable, (row, _) in self._rows.items():
            self._cells[variable].set(row.load(self._cells[variable].dtype, WARP_SIZE))
        self._rows = {}

    def get(self, variable: n.Variable) -> Lanes:
        return self._cells[variable].get()

    def set(self, variable: n.Variable, value: n.Value) -> None:
        if variable in self._rows:
            (row, lane), dtype = self._rows[variable], self._cells[variable].dtype
            row.element(lane.get(), dtype).store(self.function.lanes(value, dtype))
            return
        cell, new = (
            self._cells[variable],
            self.function.values.like(value, self.uniformity.variables[variable]),
        )
        if self._is_blended(variable) and variable not in self._unmasked:
            new = blend(self.function.mask, new, cell.get())
        cell.set(new)

    def _is_blended(self, variable: n.Variable) -> bool:
        return variable in self.uniformity.blended and not self.uniformity.variables[variable].offsets
