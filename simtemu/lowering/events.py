"""What tools see of the lowering. An observer's methods run at compile time, and emit code at each event."""

from __future__ import annotations

from collections.abc import Callable
from typing import Protocol

from simtemu.codegen.code import Cell, Code, Pointer
from simtemu.codegen.lanes import Lanes
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.types import DType
from simtemu.numerics.tiles.views import View


class Place(Protocol):
    """The point that is being emitted.

    A block may be suspended and resumed between two events, so `Lanes` and pointers from one event must
    not be used in another: ask again, or keep the value in the scratch bytes.
    """

    code: Code

    @property
    def launch(self) -> n.Launch | None:
        """The SIMT function that is running, or None in outer code."""

    @property
    def block(self) -> Lanes:
        """The linear block index, INT64."""

    @property
    def core(self) -> Lanes:
        """The INT64 number of the running core in `Program.cores`. Each begins and ends as a block does."""

    @property
    def worker(self) -> Lanes:
        """The INT64 number of the CPU thread that runs the block, from start to end."""

    @property
    def warp(self) -> Lanes:
        """The INT64 number of the warp in its block. Lane i is thread `32 * warp + i`. 0 in outer code."""

    @property
    def mask(self) -> Lanes:
        """A UINT32 with a bit for each active lane, never 0. Outer code is lane 0."""

    def thread_of(self, lane: Lanes) -> Lanes:
        """The INT64 linear index of the thread that a lane is working for."""

    def lanes(self, value: n.Value, dtype: DType | None = None) -> Lanes:
        """A value: 1 wide if it is uniform, 32 if it varies, and its own width if it is a register.

        An integer may be asked for as another integer dtype, which is cheaper than converting it.
        """

    def affine(self, value: n.Value) -> tuple[Lanes, tuple[int, ...]] | None:
        """An integer as lane 0's value and each lane's constant distance from it, if it is affine."""

    def bounds(self, value: n.Value) -> tuple[int, int]:
        """The lowest and highest that an integer can be in an active lane."""

    def space(self, space: spaces.Space, core: Lanes | int | None = None) -> Pointer:
        """The start of a space, as the running core has it, or another core of its block."""

    def start_of(self, buffer: n.Buffer) -> Pointer:
        """The address of a buffer's first element."""

    def view(self, region: n.Region) -> View:
        """An operand of a tile operation, in memory."""

    def cell_beside(self, owner: n.Value | n.Variable, dtype: DType, width: int = 1) -> Cell:
        """A new cell that keeps its contents while a value or a variable is live, across suspensions too."""

    def stop_if_asked(self, node: n.Node) -> None:
        """End the block here if the host has stopped the launch."""

    def tool_state(self, observer: Observer) -> Pointer:
        """The memory that the observer's tool passed to this launch. All blocks share it."""

    def tool_scratch(self, observer: Observer, core: Lanes | int | None = None) -> Pointer:
        """`observer.scratch_size` bytes of the running core, or of another, 64-byte aligned.

        They are zero when a worker first uses them, and then pass from block to block unchanged.
        """


class Observer:
    """Override the events you need. Code that is observed runs in lock-step, exactly as it is written.

    The compiled code is cached, so what an observer emits may depend only on the program and on `key`, and
    the host must be able to read the results without these methods having run.
    """

    key = ""
    scratch_size = 0

    def begin_block(self, place: Place) -> None:
        pass

    def end_block(self, place: Place) -> None:
        """The block has run to its end, or has faulted. Only `block`, `worker` and the memories are valid."""

    def on_fault(self, place: Place) -> None:
        """The block has faulted, or was told to stop. `end_block` follows, and has the same limits."""

    def begin_launch(self, place: Place, node: n.Launch) -> None:
        """In outer code, before any thread starts."""

    def end_launch(self, place: Place, node: n.Launch) -> None:
        """In outer code, after every thread has returned."""

    def begin_register_call(self, place: Place, node: n.RegisterCall) -> None:
        pass

    def before_node(self, place: Place, node: n.Node) -> None:
        """Any statement but a `Counter` or a `Region` is about to run, and has not been checked."""

    def after_node(self, place: Place, node: n.Node) -> None:
        """That statement has run, with its bodies."""

    def end_register_call(self, place: Place, node: n.RegisterCall) -> None:
        pass

    def on_statement(self, place: Place, node: n.Statement) -> None:
        pass

    def on_assign(self, place: Place, node: n.Assigned) -> None:
        pass

    def on_debug_mark(self, place: Place, node: n.Enter | n.Bound | n.Breakpoint) -> None:
        pass

    def on_branch(self, place: Place, node: n.If, taken: Lanes) -> None:
        """A test that the author wrote. `taken` has the bits of the active lanes for which it holds."""

    def on_apply(self, place: Place, node: n.Apply) -> None:
        """An operator, cast or function that the author wrote has been computed."""

    def on_collective(self, place: Place, node: n.Collective) -> None:
        """A vote, a shuffle or a reduction has been computed."""

    def on_access(self, place: Place, node: n.Access, done: Lanes) -> None:
        """An access to GM or UB has passed its bounds check. `done` has the bits of the lanes that made it.

        That is the mask, less the lanes of an eager load that were out of range; it may be 0.
        """

    def before_store(self, place: Place, node: n.Store, inside: Callable[[], Lanes]) -> None:
        """A store to GM or UB is about to be checked and made, so the old bytes are still there.

        `inside()` emits a test, and gives the bits of the active lanes that are in range.
        """

    def before_atomic(self, place: Place, node: n.Atomic, inside: Callable[[], Lanes]) -> None:
        """As `before_store`. If a lane is out of range, no lane makes its update."""

    def before_tile_operation(self, place: Place, node: n.TileOperation) -> None:
        """Its regions have passed their bounds checks, and the old bytes are still there."""

    def on_tile_operation(self, place: Place, node: n.TileOperation) -> None:
        pass

    def on_sync(self, place: Place, node: n.Sync) -> None:
        pass

    def on_signal(self, place: Place, node: n.Signal) -> None:
        """A flag between cores has been set, or a wait for one is over."""

    def on_fence(self, place: Place, node: n.Fence) -> None:
        pass

    def on_barrier(self, place: Place, node: n.Barrier) -> None:
        """A warp, or the outer thread, arrives."""

    def on_release(self, place: Place, scope: str) -> None:
        """Once for the block, as in outer code: all have arrived at a "block" or a "grid" barrier.

        At a grid barrier inside a SIMT function, "block" comes first, and "grid" when the wait is over.
        """
