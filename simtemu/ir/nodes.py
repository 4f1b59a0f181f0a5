"""The nodes of the typed IR.

A program is a tree of statements. A statement that has a result is itself a `Value`: it is computed once,
never changes, and is used only further down in its own body or in bodies nested there. All that crosses
from one arm or iteration to another goes through a `Variable`, which the construct that merges it lists.

`break`, `continue` and `return` are one thing: they `Leave` a `Scope`. A Python loop is a scope around a
`Loop` around the scope of one iteration, and an inlined call is a scope.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Literal

from simtemu.errors import Location
from simtemu.ir.types import INT64, DType

NOWHERE = Location("", 0)


@dataclass(eq=False, repr=False)
class Node:
    at: Location = field(default=NOWHERE, kw_only=True)
    number: int = field(default=-1, init=False)
    """The node's place in `Program.nodes`. Compiled code names a node by it."""

    def operands(self) -> Iterable[Value]:
        return ()

    def bodies(self) -> Iterable[Body]:
        return ()


Body = list[Node]


@dataclass(eq=False, repr=False)
class Value(Node):
    dtype: DType
    width: int = field(default=1, kw_only=True)
    """Elements that one thread holds: more than 1 only in a vector register."""


@dataclass(eq=False, repr=False)
class Variable:
    name: str
    dtype: DType
    width: int = 1


# Values that exist everywhere, and so stand in no body.


@dataclass(eq=False, repr=False)
class Constant(Value):
    """A number. For a 16-bit or smaller float, its bits. With a width, the same in each element."""

    value: int | float


@dataclass(eq=False, repr=False)
class Argument(Value):
    """One 64-bit word that the host passes."""

    word: int
    parameter: int | None = None
    """The kernel parameter, if this word is its address."""


@dataclass(eq=False, repr=False)
class Position(Value):
    """A linear thread or block index, or an extent of the grid."""

    name: Literal["thread", "block", "grid_x", "grid_y", "grid_z"]


# Computation.


@dataclass(eq=False, repr=False)
class Apply(Value):
    """A pure, total function: `routine(*inputs, **options)`, from `simtemu.numerics`."""

    routine: str
    inputs: tuple[Value, ...]
    options: dict[str, Any] = field(default_factory=dict)
    written: bool = False
    """Whether the author wrote this operation, rather than the compiler."""

    def operands(self) -> Iterable[Value]:
        return self.inputs


@dataclass(eq=False, repr=False)
class Collective(Value):
    """A function of the whole warp: `routine(active, *inputs)`, from `simtemu.numerics.warp`."""

    routine: Literal["ballot", "shuffle", "reduce_add", "reduce_max", "reduce_min"]
    inputs: tuple[Value, ...]

    def operands(self) -> Iterable[Value]:
        return self.inputs


@dataclass(eq=False, repr=False)
class Get(Value):
    variable: Variable


@dataclass(eq=False, repr=False)
class Set(Node):
    variable: Variable
    value: Value

    def operands(self) -> Iterable[Value]:
        return (self.value,)


# Memory.


class Space(Enum):
    GM = "global memory"
    UB = "the block's unified buffer"
    PRIVATE = "the compiler's own bytes in each block"
    ARGUMENTS = "the words that the host passes"
    TABLE = "the program's constant bytes"


@dataclass(frozen=True, eq=False)
class Buffer:
    """A flat run of elements: what an access may touch."""

    name: str
    space: Space
    dtype: DType
    address: Value
    """INT64 bytes: absolute in GM, and from the start of any other space."""
    size: Value
    """INT64 elements."""
    shape: tuple[Value, ...] = ()
    """INT64 extents, for reports."""


@dataclass(eq=False, repr=False, kw_only=True)
class Access(Node):
    """Touches `buffer[offset]`, or faults. A register touches `width` elements from there."""

    buffer: Buffer
    offset: Value
    indices: tuple[Value, ...] = ()
    """The INT64 subscripts that gave the offset, one for each axis of `buffer.shape`, or none."""

    def operands(self) -> Iterable[Value]:
        return self.buffer.address, self.buffer.size, self.offset


@dataclass(eq=False, repr=False)
class Load(Access, Value):
    needed: Value | None = None
    """In an operand of `and` or `or`: whether Python would have read this. If not, an overrun gives 0."""

    def operands(self) -> Iterable[Value]:
        return (*super().operands(), *([self.needed] if self.needed else []))


@dataclass(eq=False, repr=False)
class Store(Access):
    value: Value
    enabled: Value | None = None
    """For a register, a BOOL for each element: the others are neither written nor checked."""

    def operands(self) -> Iterable[Value]:
        return (*super().operands(), self.value, *([self.enabled] if self.enabled else []))


@dataclass(eq=False, repr=False)
class Atomic(Access, Value):
    """Gives the old element, and stores `numerics.atomics.UPDATES[operation](old, *inputs)`."""

    operation: str
    inputs: tuple[Value, ...]

    def operands(self) -> Iterable[Value]:
        return (*super().operands(), *self.inputs)


@dataclass(eq=False, repr=False)
class Fence(Node):
    scope: Literal["block", "grid"]


@dataclass(eq=False, repr=False)
class Barrier(Node):
    """A group lies within a warp, and lock-step has already brought its members together."""

    scope: Literal["group", "block", "grid"]
    members: Value | None = None
    """For a group, the UINT32 bits of its lanes."""

    def operands(self) -> Iterable[Value]:
        return (self.members,) if self.members else ()


# Control.


@dataclass(eq=False, repr=False)
class If(Node):
    condition: Value
    then: Body = field(default_factory=list)
    otherwise: Body = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)
    written: bool = False
    """Whether the author wrote this test: an `if`, a conditional expression or a loop header."""

    def operands(self) -> Iterable[Value]:
        return (self.condition,)

    def bodies(self) -> Iterable[Body]:
        return self.then, self.otherwise


@dataclass(eq=False, repr=False)
class Scope(Node):
    """Lanes that leave it wait at its end for the others."""

    exit: Literal["break", "continue", "return"]
    body: Body = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)

    def bodies(self) -> Iterable[Body]:
        return (self.body,)


@dataclass(eq=False, repr=False)
class Leave(Node):
    scope: Scope


@dataclass(eq=False, repr=False)
class Counter(Value):
    """`start + step * iteration`. It stands first in its loop, whose body leaves once it reaches `stop`."""

    dtype: DType = field(default=INT64, init=False)
    start: Value
    stop: Value
    step: Value
    independent: bool = False
    """A promise that iterations may run 32 at a time. Such a loop carries no variable."""

    def operands(self) -> Iterable[Value]:
        return self.start, self.stop, self.step


@dataclass(eq=False, repr=False)
class Loop(Node):
    """Repeats until every lane has left. It stands last in its "break" scope."""

    body: Body = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)

    @property
    def counter(self) -> Counter | None:
        return self.body[0] if self.body and isinstance(self.body[0], Counter) else None

    def bodies(self) -> Iterable[Body]:
        return (self.body,)


@dataclass(eq=False, repr=False)
class Launch(Node):
    """Runs a SIMT function on each thread of the block. All code outside a launch is one thread's."""

    name: str
    shape: tuple[int, int, int]
    body: Body = field(default_factory=list)

    @property
    def threads(self) -> int:
        return self.shape[0] * self.shape[1] * self.shape[2]

    def bodies(self) -> Iterable[Body]:
        return (self.body,)


# Talking to the user.


@dataclass(frozen=True)
class Field:
    """A value within a text. The format is Python's, or C's if it begins with "%"."""

    value: Value
    format: str = ""


Text = tuple[str | Field, ...]


@dataclass(eq=False, repr=False)
class Message(Node):
    text: Text

    def operands(self) -> Iterable[Value]:
        return [part.value for part in self.text if isinstance(part, Field)]


class Print(Message):
    """Each active thread writes the text to standard output."""


@dataclass(eq=False, repr=False)
class Fault(Message):
    """Stops the launch with a `KernelFault` for the lowest active thread."""

    kind: str
    hint: str | None = None


# Marks, which only tools read.


class Mark(Node):
    pass


class Statement(Mark):
    """A source statement begins. A loop's header has one for each test."""


@dataclass(eq=False, repr=False)
class Assigned(Mark):
    """The current statement gave `name`, a variable or an element as it is spelled, this value."""

    name: str
    value: Value

    def operands(self) -> Iterable[Value]:
        return (self.value,)


def walk(body: Iterable[Node]) -> Iterator[Node]:
    """Every statement, in source order."""
    pending = [iter(body)]
    while pending:
        for node in pending[-1]:
            yield node
            if bodies := node.bodies():
                pending.append(child for inner in bodies for child in inner)
                break
        else:
            pending.pop()


@dataclass(eq=False)
class Program:
    """What one block runs. Nothing changes it once it is made."""

    name: str
    at: Location
    body: Body
    variables: list[Variable] = field(default_factory=list)
    """State that no construct merges: outer code may set it anywhere."""
    sizes: dict[Space, int] = field(default_factory=dict)
    """Bytes of UB and of PRIVATE."""
    table: bytes = b""

    def __post_init__(self) -> None:
        self.nodes = list(walk(self.body))
        self._sources: dict[Variable, list[Value]] = {}
        for number, node in enumerate(self.nodes):
            node.number = number
            if isinstance(node, Set):
                self._sources.setdefault(node.variable, []).append(node.value)

    def inputs_of(self, value: Value) -> Iterable[Value]:
        """What a value is made from, looking through variables."""
        return self._sources.get(value.variable, ()) if isinstance(value, Get) else value.operands()

    def origins(self, values: Iterable[Value]) -> set[Value]:
        """These values, and all that they are computed from."""
        found, pending = set(), list(values)
        while pending:
            if (value := pending.pop()) not in found:
                found.add(value)
                pending.extend(self.inputs_of(value))
        return found

    def parameters_behind(self, buffer: Buffer) -> set[int]:
        """The kernel parameters whose memory a buffer in GM may be."""
        found, seen, pending = set(), set(), [buffer.address]
        while pending:
            value = pending.pop()
            if isinstance(value, Argument) and value.parameter is not None:
                found.add(value.parameter)
            elif value not in seen and not isinstance(value, Access):
                seen.add(value)
                pending.extend(self.inputs_of(value))
        return found

    def written_parameters(self) -> set[int]:
        buffers = {node.buffer for node in self.nodes if isinstance(node, Store | Atomic)}
        return {p for buffer in buffers if buffer.space is Space.GM for p in self.parameters_behind(buffer)}


def same_value(one: Value, other: Value, depth: int = 12) -> bool:
    """Whether two values are computed in one way from the same things."""
    if isinstance(one, Constant) and isinstance(other, Constant):
        return (one.dtype, one.value) == (other.dtype, other.value)
    if one is other or not (depth and isinstance(one, Apply) and isinstance(other, Apply)):
        return one is other
    alike = (one.routine, one.dtype, one.options) == (other.routine, other.dtype, other.options)
    return alike and all(same_value(a, b, depth - 1) for a, b in zip(one.inputs, other.inputs, strict=True))
