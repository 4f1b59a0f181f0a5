"""The builder, which every rule gets: an emitter that also knows where in the kernel it stands."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from simtemu.errors import Location
from simtemu.frontend.core import CoreState
from simtemu.frontend.diagnostics import Diagnostics
from simtemu.frontend.emitter import Emitter, Integer
from simtemu.frontend.hints import Unit
from simtemu.frontend.python.source import Source
from simtemu.frontend.struct_types import StructType
from simtemu.frontend.terms import Const, Number, Term
from simtemu.ir import nodes as n
from simtemu.ir.types import INT32, INT64, DType


@dataclass
class RegisterFrame:
    """What lasts for one outermost call of a register function."""

    call: n.RegisterCall
    cursors: dict[Hashable, tuple[n.Variable, n.Variable]] = field(default_factory=dict)
    """For each address expression that `post_update` moves: where it started, and how far it has gone."""
    spills: dict[str, n.Buffer] = field(default_factory=dict)
    """By role, the memory through which a run-time index reaches a register's lanes."""


@dataclass(frozen=True)
class Unassigned:
    """The target of an assignment in a branch or a loop, which at most an earlier iteration has assigned."""

    variable: Callable[..., n.Variable]
    """Takes a `VectorTerm` of the target's type, and gives the variable that holds the target."""


@dataclass(frozen=True)
class Environment:
    """What surrounds the expression that is being read."""

    constants: Mapping[str, int | DType]
    """Tiling keys and `datatype` names."""
    grid_rank: int | None
    """The grid's axes, in a kernel whose body is SIMT code. None under an outer kernel."""
    calls: tuple[Source, ...] = ()
    """The functions that are being inlined, outermost first."""
    launch: n.Launch | None = None
    registers: RegisterFrame | None = None
    needed: n.Value | None = None
    """Within `and` and `or`: whether Python would evaluate this operand."""
    target: Term | Unassigned = None
    """What the name that is being assigned held before, for rules that read it."""


class Builder(Emitter):
    def __init__(self, at: Location, environment: Environment) -> None:
        super().__init__(at)
        self.environment = environment
        self.core = CoreState(self)
        self.diagnostics = Diagnostics()
        self.sources: dict[object, Source] = {}
        """The undecorated functions that the kernel calls."""
        self.struct_types: dict[str, tuple[StructType, Location]] = {}
        """By name, with where each was first declared."""
        self.tensor_lists: dict[int, list[tuple[n.Value, n.Value]]] = {}
        """For each parameter that is a tensor list, the address and the bytes of each tensor in it."""

    @property
    def unit(self) -> Unit:
        return (
            Unit.SIMT if self.environment.launch else Unit.SIMD if self.environment.registers else Unit.OUTER
        )

    @contextmanager
    def entering(self, environment: Environment) -> Iterator[None]:
        outer, self.environment = self.environment, environment
        try:
            yield
        finally:
            self.environment = outer

    def warn(self, message: str, hint: str | None = None, at: Location | None = None) -> None:
        self.diagnostics.warn(at or self.at, message, hint)

    def ctrl(self) -> n.Value:
        return self.get(self.core.ctrl)

    def carried(self, number: Number) -> n.Value:
        """A number in its carrier: the type that the device's C++ gives it."""
        if not isinstance(number, Const):
            return number.value
        small = number.dtype.bits == 64 and abs(number.value) < 1 << 31
        return n.Constant(INT32 if small else number.dtype, number.value)

    def value(self, number: Number, dtype: DType | None = None) -> n.Value:
        """A number cut back to its own type, or converted from its carrier to `dtype`."""
        return self.convert(self.carried(number), dtype or number.dtype)

    def index(self, number: Number | Integer) -> n.Value:
        return self.value(number, INT64) if isinstance(number, Number) else super().index(number)
