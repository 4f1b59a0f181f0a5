"""The core that runs outer code: its kind, its special registers, and the memory that its tiles take."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

from simtemu.errors import InvalidOperation, InvalidTile, InvalidVal, Location, OutOfRange
from simtemu.frontend.diagnostics import Diagnostics
from simtemu.frontend.emitter import Emitter
from simtemu.ir import control
from simtemu.ir import nodes as n
from simtemu.ir.enums import PipeType
from simtemu.ir.nodes import MUTEXES
from simtemu.ir.spaces import UB, Space
from simtemu.ir.types import INT64, UINT8, UINT32, UINT64


class Squeezed(NamedTuple):
    """Byte counts for `vf.squeeze`: `appended` were stored so far, and `pending` await the next store."""

    appended: n.Variable
    pending: n.Variable


class _Slot(NamedTuple):
    """The byte range of a tile that has mutex ids."""

    space: Space
    start: int
    end: int
    mutexes: int
    is_automatic: bool
    line: int


class HasBothKinds(Exception):
    """A program that was being built for one kind of core alone has code for the other kind too."""


class CoreState:
    def __init__(self, emitter: Emitter, diagnostics: Diagnostics, kind: n.CoreKind, is_mixed: bool) -> None:
        self._emitter, self._diagnostics = emitter, diagnostics
        self.kind, self.is_mixed = kind, is_mixed
        self.is_in_section = False
        self.launches_simt = False
        self.sets_shapes = False
        """Whether any valid shape has been set to a run-time value so far."""
        self.misplaced: InvalidOperation | None = None
        """The first operation in the wrong section. It is raised last, as upstream's parser lets it pass."""
        self._highest_tiles: dict[Space, tuple[int, Location]] = {}
        self._slots: dict[_Slot, None] = {}
        self._workspaces: dict[int, n.Buffer] = {}

    @property
    def has_sibling(self) -> bool:
        """Whether this is one of the two vector cores beside a cube core."""
        return self.is_mixed and self.kind == "vector"

    def has_kind(self, kind: n.CoreKind) -> bool:
        if kind != self.kind and not self.is_mixed:
            raise HasBothKinds
        return kind == self.kind

    def runs(self, kind: n.CoreKind) -> bool:
        """Whether this core runs an operation that only one kind of core can."""
        hint = f"move it under `with pl.section_{kind}():`"
        if kind != self.kind and self.is_in_section:
            message = f"only a {kind} core can do this, but it is in a {self.kind} section"
            self.misplaced = self.misplaced or InvalidOperation(message, hint, self._emitter.at)
            return False
        if not self.has_kind(kind):
            self._diagnostics.warn(
                self._emitter.at, f"this is outside every section, but only a {kind} core can do it", hint
            )
        return kind == self.kind

    def meet(self, cores: int, event: int) -> None:
        """In a block of three cores, wait for the cores in a bit mask, which includes this core."""
        for action in ("set", "wait") if self.is_mixed else ():
            self._emitter.emit(
                n.CoreSignal(action, PipeType.ALL, n.Constant(INT64, event), n.Constant(UINT32, cores))
            )

    def give_way(self) -> None:
        if self.has_sibling:
            self._emitter.emit(n.GiveWay())

    def reach_anywhere(self, space: Space) -> None:
        """Make the whole of a space exist, for an access that may pass the end of the highest tile."""
        self._emitter.sizes[space] = max(self._emitter.sizes.get(space, 0), space.size)

    @cached_property
    def ctrl(self) -> n.Variable:
        return self._emitter.state("ctrl", n.Constant(UINT64, control.AT_LAUNCH))

    @cached_property
    def squeezed(self) -> Squeezed:
        return Squeezed(*(self._emitter.state(name, n.Constant(INT64, 0)) for name in Squeezed._fields))

    @cached_property
    def vector_mask(self) -> list[n.Variable]:
        """The low and the high word of the mask register."""
        return [self._emitter.state("vector_mask", n.Constant(UINT64, UINT64.highest)) for _ in range(2)]

    @cached_property
    def cycle(self) -> n.Variable:
        return self._emitter.state("cycle", n.Constant(INT64, 0))

    def workspace(self, size: int) -> n.Buffer:
        """Private scratch for one call of a routine. Calls that need a similar size share a buffer."""
        size = 1 << (size - 1).bit_length()
        if size not in self._workspaces:
            self._workspaces[size] = self._emitter.private("workspace", UINT8, size)
        return self._workspaces[size]

    def claim(self, space: Space, end: int) -> None:
        """Record that a tile ends at byte `end` of a space, for `check_capacity`."""
        sizes = self._emitter.sizes
        sizes[space] = max(sizes.get(space, 0), end)
        if space not in self._highest_tiles or end > self._highest_tiles[space][0]:
            self._highest_tiles[space] = end, self._emitter.at

    def check_capacity(self) -> None:
        for space, (end, at) in self._highest_tiles.items():
            cache = space.simt_cache * self.launches_simt
            if end > (limit := space.size - space.reserved - cache):
                raise (OutOfRange if space is UB else InvalidTile)(
                    f"this tile ends at byte {end}, but tiles get {limit} bytes of {space.description}",
                    f"a SIMT launch needs {cache >> 10} KiB more as its data cache"
                    if cache
                    else "use smaller tiles",
                    at,
                )

    def mutexes_of(self, space: Space, start: int, end: int, listed: frozenset[int] | None) -> int:
        """The mutex ids of a tile as a bit mask. `listed` is None for `mutex_ids="auto"`.

        Overlapping tiles share an id if either is "auto". Automatic ids use bits 32 to 63, above all listed
        ids.
        """
        bits = sum(1 << each for each in listed or ())
        for other in self._slots:
            if other.space is not space or other.end <= start or end <= other.start:
                continue
            is_nested = (start - other.start) * (end - other.end) <= 0
            if listed is None and other.is_automatic and not is_nested:
                raise InvalidVal(
                    f"bytes {start}:{end} partly overlap bytes {other.start}:{other.end}, "
                    f"from line {other.line}",
                    'with mutex_ids="auto", tiles are equal, nested or disjoint',
                )
            if listed is None or other.is_automatic:
                bits |= other.mutexes
        bits = bits or 1 << MUTEXES + len(self._slots) % MUTEXES
        self._slots[_Slot(space, start, end, bits, listed is None, self._emitter.at.line)] = None
        return bits
