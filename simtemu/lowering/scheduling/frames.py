"""A block's own memory, and the points at which it can be resumed."""

from __future__ import annotations

from collections.abc import Callable

from llvmlite import ir

from simtemu.codegen.code import Cell, Code
from simtemu.codegen.lanes import Lanes
from simtemu.ir.types import INT64, DType
from simtemu.lowering.records import RETIRE, BlockContext, Outcome


class Frames:
    def __init__(self, code: Code, context: BlockContext) -> None:
        self.code = code
        self.context = context
        self.size = BlockContext.SIZE
        self.resumptions: list[ir.Block] = []

    def reserve(self, size: int) -> int:
        """The offset of new bytes in the context."""
        alignment = 64 if size > 8 else 8
        start = -(-self.size // alignment) * alignment
        self.size = start + size
        return start

    def cell(
        self, dtype: DType, width: int = 1, warps: int = 1, warp: Callable[[], Lanes] | None = None
    ) -> Cell:
        """A cell that outlives a suspension: one for the block, or one for each warp."""
        size = dtype.size * width
        start = self.reserve(size * warps)
        if warp is None:
            return Cell(self.code, dtype, width, lambda: self.context + start)
        return Cell(self.code, dtype, width, lambda: self.context + start + warp() * size)

    def suspend_block(self, why: Outcome = Outcome.SUSPENDED) -> None:
        """Let the worker run other blocks, or the driver other cores, and then go on from here."""
        code = self.code
        self.resumptions.append(code.label())
        self.context.resume = code.lanes(len(self.resumptions), INT64)
        code.finish(code.lanes(why, INT64))
        code.place(self.resumptions[-1])

    def dispatch(self, start: ir.Block, retire: ir.Block) -> None:
        """End the function's entry: go to the start, or to where the block was suspended."""
        targets = {RETIRE: retire, **dict(enumerate(self.resumptions, 1))}
        self.code.switch(self.context.resume, targets, start)
