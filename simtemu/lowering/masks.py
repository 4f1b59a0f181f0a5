"""Divergence. This class alone knows which lanes are active, and where the others wait."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir

from simtemu.codegen.code import Cell, Code
from simtemu.codegen.lanes import Lanes, Operand
from simtemu.ir import nodes as n
from simtemu.ir.types import UINT32


class Mask:
    """The active lanes, as 32 bits. Code runs only while there is at least one."""

    def __init__(self, code: Code) -> None:
        self.code = code
        self._bits = Cell(code, UINT32)
        self._when_empty: list[ir.Block] = []
        self._ends: dict[n.Scope, ir.Block] = {}
        self._waiting: dict[n.Scope, Cell] = {}

    @property
    def bits(self) -> Lanes:
        return self._bits.get()

    def set(self, bits: Operand) -> None:
        self._bits.set(bits)

    @contextmanager
    def only(self, lanes: Lanes, survivors: Cell | None) -> Iterator[None]:
        """Run one arm, unless it has no lanes. Those that reach its end are added to `survivors`."""
        end = self.code.label()
        self.code.jump_if(lanes == 0, end)
        self.set(lanes)
        with self._region(end, survivors):
            yield

    @contextmanager
    def scope(self, node: n.Scope, waiting: Cell | None) -> Iterator[None]:
        """Run a scope. If its lanes may leave at different times, they gather in `waiting`."""
        end = self._ends[node] = self.code.label()
        if waiting is None:
            yield
            self.code.place(end)
            return
        self._waiting[node] = waiting
        waiting.set(0)
        with self._region(end, waiting):
            yield

    def leave(self, scope: n.Scope) -> None:
        """The active lanes go to the end of a scope, and so none is left here."""
        if waiting := self._waiting.get(scope):
            waiting.set(waiting.get() | self.bits)
            self.code.jump(self._when_empty[-1])
        else:
            self.code.jump(self._ends[scope])
        self.code.place(self.code.label())

    def waiting_at(self, scope: n.Node) -> Lanes | None:
        """The lanes that have left a scope, if they may leave it at different times."""
        return self._waiting[scope].get() if isinstance(scope, n.Scope) and scope in self._waiting else None

    def reconverge(self, lanes: Lanes, some_left: bool) -> None:
        """Go on with these lanes. If all have left for an outer scope, skip to where others wait."""
        self.set(lanes)
        if some_left:
            self.code.jump_if(lanes == 0, self._when_empty[-1])

    @contextmanager
    def _region(self, end: ir.Block, survivors: Cell | None) -> Iterator[None]:
        self._when_empty.append(end)
        yield
        self._when_empty.pop()
        if survivors:
            survivors.set(survivors.get() | self.bits)
        self.code.place(end)
