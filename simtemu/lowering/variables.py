"""Variables. Only those that lanes set at different times are blended: in others, inactive lanes are dead."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from simtemu.ir import nodes as n
from simtemu.ir.types import BOOL, UINT32, WARP_SIZE
from simtemu.lowering.facts import Facts
from simtemu.lowering.place import Place
from simtemu.numerics.code import Cell, Pointer
from simtemu.numerics.lanes import Lanes, where


def cell_for(place: Place, facts: Facts, width: int, lasting: bool) -> Cell:
    return place.cell(facts.held_as, width if facts.offsets else WARP_SIZE, lasting)


class Variables:
    def __init__(self, place: Place) -> None:
        self.place, self.analysis = place, place.plan.analysis
        self._cells: dict[n.Variable, Cell] = {}
        self._lanes: dict[n.Variable, Lanes | bool] = {}
        self._rows: dict[n.Variable, tuple[Pointer, Cell]] = {}

    def declare(self, variables: list[n.Variable], lasting: bool) -> None:
        for variable in variables:
            if facts := self.analysis.variables.get(variable):
                self._cells[variable] = cell_for(self.place, facts, variable.width, lasting)
                if self._is_blended(variable):
                    self._cells[variable].set(0)

    @contextmanager
    def set_in(self, lanes: Lanes | bool, variables: list[n.Variable]) -> Iterator[None]:
        """For a while, set these variables in these lanes rather than in the active ones."""
        self._lanes.update(dict.fromkeys(variables, lanes))
        yield
        for variable in variables:
            del self._lanes[variable]

    @contextmanager
    def lane_by_lane(self, variables: list[n.Variable]) -> Iterator[Cell]:
        """For a while, set these variables only in the lane that the cell names, by one small store."""
        lane = Cell(self.place.code, UINT32)
        blended = [each for each in variables if each in self._cells and self._is_blended(each)]
        self._rows = {each: (self.place.code.spill(self.get(each)), lane) for each in blended}
        yield lane
        for variable, (row, _) in self._rows.items():
            self._cells[variable].set(row.load(self._cells[variable].dtype, WARP_SIZE))
        self._rows = {}

    def get(self, variable: n.Variable) -> Lanes:
        return self._cells[variable].get()

    def set(self, variable: n.Variable, value: n.Value) -> None:
        if variable in self._rows:
            (row, lane), dtype = self._rows[variable], self._cells[variable].dtype
            row.element(lane.get(), dtype).store(self.place.lanes(value, dtype))
            return
        cell, new = self._cells[variable], self.place.values.like(value, self.analysis.variables[variable])
        if self._is_blended(variable):
            lanes = self._lanes[variable] if variable in self._lanes else self.place.mask.view(BOOL)
            new = where(lanes, new, cell.get())
        cell.set(new)

    def _is_blended(self, variable: n.Variable) -> bool:
        return variable in self.analysis.blended and not self.analysis.variables[variable].offsets
