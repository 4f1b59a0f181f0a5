"""The tables of one launch, and the findings that they hold afterwards."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from simtemu.ir import nodes as n
from simtemu.ir.spaces import GM
from simtemu.runtime.arguments import empty_tensors
from simtemu.runtime.tooling import Run
from simtemu.tools.sanitizer import messages
from simtemu.tools.sanitizer.plan import SanitizerPlan
from simtemu.tools.sanitizer.report import Finding
from simtemu.tools.sanitizer.undefined.origins import LAST_ORIGIN, Origin, OriginTable, TensorShadow, Use

_USES = {
    Use.BRANCH: "the value decides a branch",
    Use.LOOP_BOUND: "the value decides the bounds of a loop",
    Use.ADDRESS: "the value decides an address, a size or an id",
    Use.ATOMIC: "the value meets an atomic",
    Use.STORE: "the value is stored to GM",
    Use.WHOLE_TRANSFER: "nothing but undefined bytes is stored to GM",
    Use.MIXED_TRANSFER: "the result is stored to GM",
}


class OriginTables:
    def __init__(self, plan: SanitizerPlan, run: Run) -> None:
        self._plan, threads = plan, plan.threads
        self._program, count = run.program, LAST_ORIGIN + 1
        self._table = np.zeros(OriginTable.SIZE + count * Origin.SIZE, np.uint8)
        self.address: int = self._table.ctypes.data
        self._numbers, self._reads = (
            np.zeros(len(run.program.nodes), np.uint8),
            np.zeros(count * threads, np.int64),
        )
        parameters = 1 + max((memory.parameter for memory in run.memories), default=0)
        self._tensors = np.zeros(parameters, TensorShadow.numpy_dtype())
        self._maps: list[NDArray[np.uint8]] = []
        arguments = list(run.arguments.values())
        for memory in run.memories:
            # The tensors of a list have no argument. They gave their addresses away, so they have no map.
            empty = (
                empty_tensors.find(arguments[memory.parameter]) if memory.parameter < len(arguments) else None
            )
            if empty and empty.start <= memory.address < empty.start + empty.size:
                self._maps.append(empty.written)
                distance = empty.written.ctypes.data - empty.start
                self._tensors[memory.parameter] = memory.address, memory.address + memory.size, distance
        self._table[: OriginTable.SIZE].view(OriginTable.numpy_dtype())[0] = (
            0,
            self._numbers.ctypes.data,
            self._reads.ctypes.data,
            threads,
            self._tensors.ctypes.data,
            parameters,
        )

    def findings(self, others: list[Finding]) -> Iterator[Finding]:
        """Whether a racing read precedes the write depends on the schedule, so only the race is reported."""
        races = (each for each in others if (each.kind, each.severity) == ("race", "error"))
        racing = {party._at for race in races for party in (race, race.other) if party}
        records = self._table[OriginTable.SIZE :].view(Origin.numpy_dtype())
        for number in np.flatnonzero(records["count"]).tolist():
            fields = messages.fields_of(records[number])
            if self._program.nodes[fields["reader"]].at not in racing:
                yield self._finding(fields, is_exact=number < LAST_ORIGIN)

    def _finding(self, origin: messages.NoteFields, is_exact: bool) -> Finding:
        reader, user, mixer = (self._program.nodes[origin[role]] for role in ("reader", "user", "mixer"))
        read = messages.party_of(self._plan, reader, origin["read_core"], origin["read_thread"])
        use = messages.party_of(self._plan, user, origin["core"], origin["thread"])
        what, hint = _read(reader, origin["read_offset"])
        outcome = _USES[Use(origin["use"])]
        if user.at.line != reader.at.line or use.filename != read.filename:
            outcome += f" at {messages.line_of(user.at, reader.at)}"
        if origin["use"] == Use.MIXED_TRANSFER:
            mixing = messages.line_of(mixer.at, reader.at) if origin["mixer"] else "a reduction"
            outcome = f"{mixing} mixes them with defined values, and {outcome}"
            hint = "leave the tail out with pl.set_validshape or a mask, or fill it first, as with pl.fillpad"
        message = f"{messages.who(read)} {what}; {outcome}"
        if not is_exact:
            message += ". So many lines read undefined bytes that the value may have come from another"
        return messages.finding_of(read, "uninitialized-read", "error", (message, hint), origin, use)


def _read(node: n.Node, offset: int) -> messages.Explanation:
    if isinstance(node, n.Collective):
        return (
            f"shuffles from lane {offset}, which is inactive",
            "make the shuffle where all its source lanes are active, or drop what comes from the others",
        )
    if not isinstance(node, n.Access):
        return "reads a register that was never assigned", "assign it first, as with vf.full"
    is_element = isinstance(node, n.Value) and node.width == 1 and node.buffer.shape
    what = messages.element_of(node.buffer, offset) if is_element and not isinstance(node, n.Region) else None
    what = what or f"bytes of `{node.buffer.name}`"
    if node.buffer.space is GM:
        return (
            f"reads {what}, which nothing has written",
            "torch.empty and its like leave a tensor undefined: use torch.zeros, or write it first",
        )
    return (
        f"reads {what}, which its block has not written",
        f"{node.buffer.space} is undefined at the start of each block: load or fill the tile first, "
        "and check its address and valid shape",
    )
