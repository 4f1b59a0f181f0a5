"""What every check needs while it is emitted: the shared records, lane bits, and a way to note a problem."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from simtemu.codegen.code import Pointer, lowest_bit
from simtemu.codegen.lanes import Lanes, Operand, where
from simtemu.codegen.records import WORD
from simtemu.ir import nodes as n
from simtemu.ir.spaces import UB
from simtemu.ir.types import INT64, UINT32, WARP_SIZE
from simtemu.lowering.events import Observer, Place
from simtemu.numerics.warp import count_bits
from simtemu.tools.sanitizer import layout
from simtemu.tools.sanitizer.native import jit
from simtemu.tools.sanitizer.plan import SanitizerPlan


def lane_bits(flag: Lanes) -> Lanes:
    """A bit for each lane of a warp in which the flag holds."""
    return flag.view(UINT32) if flag.width > 1 else where(flag, flag.code.lanes(-1, UINT32), 0)


class ScratchLayout:
    """The offset of each part of a block's scratch bytes. The block's `BlockClock` is at offset 0."""

    def __init__(self, plan: SanitizerPlan) -> None:
        self.size = 0
        self._take(layout.BlockClock.SIZE)
        self.shadows = {space: self._take(layout.Shadow.SIZE) for space in plan.on_chip}
        self.access = self._take(layout.WarpAccess.SIZE)
        self.offsets, self.values = (self._take(WARP_SIZE * WORD) for _ in range(2))
        self.threads = self._take(plan.threads * layout.THREAD_SIZE * plan.has_clocks)
        self.flag_counts = self._take(layout.FlagCounts.SIZE * plan.has_flags)
        self.lines = {
            space: self._take(use.lines * layout.ShadowLine.SIZE) for space, use in plan.on_chip.items()
        }
        self.read_marks = self._take(plan.on_chip[UB].lines * WORD if plan.deferrable else 0)
        self.zeroed = self.size
        """The bytes that a block clears when it starts. Later parts pass from block to block."""
        self.slots = {
            (space, array): self._take(use.lines * size)
            for array, size in layout.SLOT_BYTES.items()
            for space, use in plan.on_chip.items()
        }
        self.read_log = self._take(layout.LOG_LENGTH * layout.LoggedRead.SIZE * bool(plan.deferrable))
        self.old_bytes = self._take(plan.largest_store)

    def _take(self, size: int, margin: int = 0) -> int:
        start = self.size + margin * (size > 0)
        self.size = (start + size + margin * (size > 0) + 63) // 64 * 64
        return start


class Probe:
    """A `Place`, as the sanitizer sees it. It is good for one event."""

    def __init__(self, place: Place, observer: Observer, plan: SanitizerPlan, parts: ScratchLayout) -> None:
        self.place, self.code, self.plan, self.parts = place, place.code, plan, parts
        self.scratch = place.tool_scratch(observer)
        self.state = layout.SanitizerState.of(place.tool_state(observer))
        self.block = layout.BlockClock.of(self.scratch)

    @property
    def first_thread(self) -> Lanes:
        return self.place.warp * WARP_SIZE

    @property
    def core_number(self) -> Lanes:
        """Among all the cores of the launch. Epochs and notes have it in place of the block."""
        return self.place.block * len(self.plan.cores) + self.place.core

    def spill(self, part: int, lanes: Lanes) -> Pointer:
        """Put an element for each lane in a part of the scratch bytes."""
        (self.scratch + part).store(lanes.broadcast(WARP_SIZE))
        return self.scratch + part

    def call(self, routine: str, *arguments: Operand | Pointer) -> None:
        """Call "module.function" of this package."""
        words = [
            each.address if isinstance(each, Pointer) else self.code.lanes(each, INT64).to(INT64)
            for each in arguments
        ]
        self.code.call_external(jit.__name__, routine, None, *words)

    def note(
        self,
        problem: layout.Problem,
        node: n.Node,
        lanes: Lanes,
        details: Callable[[], Sequence[Operand]] = tuple,
    ) -> None:
        """Note the problem, if there are any lanes. `details` gives up to three numbers for each lane."""
        with self.code.when(lanes != 0, likely=False):
            lane = lowest_bit(lanes)
            numbers = [each[lane] if isinstance(each, Lanes) else each for each in details()]
            thread, count = self.first_thread + lane.to(INT64), count_bits(lanes)
            self.add_note(problem, self.plan.site_of[node], thread, count, *numbers)

    def add_note(self, problem: layout.Problem, site: Operand, *numbers: Operand) -> None:
        """The numbers are the thread, the count and the details."""
        padded = [*numbers, 0, 0, 0][:5]
        self.call("notes.add", self.state, int(problem), site, self.core_number, *padded)

    def span(self, value: n.Value) -> tuple[Lanes, int, int] | None:
        """If an integer has a affine: lane 0's value, and the lowest and highest distance from it."""
        affine = self.place.affine(value)
        return affine and (affine[0], min(affine[1]), max(affine[1]))

    @contextmanager
    def unless(self, surely_fine: Lanes | None) -> Iterator[None]:
        """Skips a check of each lane when one scalar test, if there is one, shows that it would pass."""
        if surely_fine is None:
            yield
        else:
            with self.code.when(~surely_fine):
                yield
