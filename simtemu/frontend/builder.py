"""`Builder`, the first argument of every rule: an `Emitter` with the context of the code being translated."""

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
    """The state of one call of a register function, which the functions that it calls share."""

    call: n.RegisterCall
    cursors: dict[Hashable, tuple[n.Variable, n.Variable]] = field(default_factory=dict)
    """For each address expression used with `post_update`: its base address, and the bytes advanced."""
    spills: dict[str, n.Buffer] = field(default_factory=dict)
    """Spill slots by purpose. A register is spilled so that a run-time index can address its lanes."""


@dataclass(frozen=True)
class Unassigned:
    """An assignment target, in a branch or a loop, with no definition on entry.

    An earlier iteration may still have assigned it, so a rule that reads its target reads a variable.
    """

    variable: Callable[..., n.Variable]
    """Given a `VectorTerm` of the target's type, returns the variable that holds the target."""
    earlier: Term = None
    """The register or mask that an earlier branch or loop gave the name. Only its type is of use."""


@dataclass(frozen=True)
class Environment:
    """The context of the expression that is being translated."""

    constants: Mapping[str, int | DType]
    """Tiling keys and `datatype` names."""
    grid_rank: int | None
    """The number of grid axes if the kernel's body is SIMT code, or None for an outer kernel."""
    counts_fp4_bytes: bool = False
    """Whether the last axis of an FP4 tensor counts bytes, as in older releases of PyPTO Pro."""
    is_pipelined: bool = False
    """Whether the compiler adds the flags between the stages of `pl.pipeline`."""
    calls: tuple[Source, ...] = ()
    """The functions that are being inlined, outermost first."""
    launch: n.Launch | None = None
    registers: RegisterFrame | None = None
    needed: n.Value | None = None
    """In an operand of `and` or `or`: a BOOL that is false where Python would short-circuit past it."""
    target: Term | Unassigned = None
    """The previous value of the assignment's target. Rules such as `vf.move` merge into it."""


class Builder(Emitter):
    def __init__(
        self,
        at: Location,
        environment: Environment,
        kind: n.CoreKind = "vector",
        is_mixed: bool = False,
        sibling: Builder | None = None,
    ) -> None:
        """A builder emits the code of one kind of core. `sibling` is the builder of the other kind."""
        super().__init__(at, kind, sibling)
        self.environment = environment
        self.diagnostics: Diagnostics = sibling.diagnostics if sibling else Diagnostics()
        self.core = CoreState(self, self.diagnostics, kind, is_mixed)
        self.sources: dict[object, Source] = {}
        """The parsed source of each undecorated function that the kernel calls."""
        self.struct_types: dict[str, tuple[StructType, Location]] = {}
        """The struct types by name, each with the location of its first declaration."""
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
        """The IR value of a number in its carrier type. As in C++, a small 64-bit literal is an `int`."""
        if not isinstance(number, Const):
            return number.value
        small = number.dtype.bits == 64 and abs(number.value) < 1 << 31
        return n.Constant(INT32 if small else number.dtype, number.value)

    def value(self, number: Number, dtype: DType | None = None) -> n.Value:
        """The IR value of a number, converted from its carrier to `dtype` or else to its own type."""
        return self.convert(self.carried(number), dtype or number.dtype)

    def index(self, number: Number | Integer) -> n.Value:
        return self.value(number, INT64) if isinstance(number, Number) else super().index(number)
