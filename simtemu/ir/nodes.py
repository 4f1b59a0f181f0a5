"""The nodes of the typed IR.

A program is a tree of statements. A statement that has a result is itself a `Value`, in SSA form: it is
computed once, and is used only further down in its own body or in bodies nested there. A value that crosses
from one arm or iteration to another goes through a `Variable`, which the construct that merges it declares.

`break`, `continue` and `return` are one thing: they `Leave` a `Scope`. A Python loop is a scope around a
`Loop` around the scope of one iteration, and an inlined call is a scope.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from types import FunctionType
from typing import ClassVar, Literal

from simtemu.errors import Location
from simtemu.ir.enums import PipeType
from simtemu.ir.operations import Operation
from simtemu.ir.spaces import Space
from simtemu.ir.types import INT64, MAX_BLOCKS, UINT32, DType
from simtemu.ir.vector_enums import MemBarMode

NOWHERE = Location("", 0)


@dataclass(eq=False, repr=False)
class Node:
    is_pure: ClassVar[bool] = False
    """Whether it has no effect but its result, and cannot fault."""

    at: Location = field(default=NOWHERE, kw_only=True)
    number: int = field(default=-1, init=False)
    """The node's index in `Program.nodes`. Compiled code names a node by it."""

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
    count: int = MAX_BLOCKS
    """The threads of the block, or the most blocks that a grid can have."""


BLOCK = Position(UINT32, "block")
GRID = Position(UINT32, "grid_x"), Position(UINT32, "grid_y"), Position(UINT32, "grid_z")


# Computation.


@dataclass(eq=False, repr=False)
class Apply(Value):
    """`operation.routine(*inputs, **options)`, in each lane on its own. Every operation is total."""

    is_pure = True

    operation: Operation
    inputs: tuple[Value, ...]
    options: Mapping[str, object] = field(default_factory=dict)
    written: bool = False
    """Whether the author wrote this operation, rather than the compiler."""

    def operands(self) -> Iterable[Value]:
        return self.inputs


@dataclass(eq=False, repr=False)
class Collective(Value):
    """A function of all the active lanes of a warp: `operation.routine(active, *inputs)`."""

    is_pure = True

    operation: Operation
    inputs: tuple[Value, ...]

    def operands(self) -> Iterable[Value]:
        return self.inputs


@dataclass(eq=False, repr=False)
class Get(Value):
    is_pure = True

    variable: Variable


@dataclass(eq=False, repr=False)
class Set(Node):
    variable: Variable
    value: Value

    def operands(self) -> Iterable[Value]:
        return (self.value,)


# Memory.


@dataclass(frozen=True, eq=False)
class Buffer:
    """A flat run of elements: all that an access may touch."""

    name: str
    space: Space
    dtype: DType
    address: Value
    """INT64 bytes: absolute in GM, and from the start of any other space."""
    size: Value
    """INT64 elements."""
    shape: tuple[Value, ...] = ()
    """INT64 extents, for reports. A register function sees a tile as an address, with no shape."""
    mutexes: Value | None = None
    """For a tile, a UINT64 with a bit for each mutex that `auto_mutex` takes to use it."""


class Effect(Enum):
    READ = "reads"
    WRITE = "writes"
    ATOMIC = "updates"


@dataclass(eq=False, repr=False, kw_only=True)
class Access(Node):
    """Touches `buffer[offset]`, or faults. A register touches `width` elements from there."""

    effect: Effect
    buffer: Buffer
    offset: Value
    indices: tuple[Value, ...] = ()
    """For tools, the INT64 subscripts that gave the offset: one for each axis of `buffer.shape`, or none."""

    def operands(self) -> Iterable[Value]:
        axes = (*self.indices, *self.buffer.shape) if self.indices else ()
        return self.buffer.address, self.buffer.size, self.offset, *axes


@dataclass(eq=False, repr=False)
class Load(Access, Value):
    effect: Effect = field(default=Effect.READ, kw_only=True)
    needed: Value | None = None
    """In an operand of `and` or `or`: whether Python would have read this. If not, an overrun gives 0."""

    def operands(self) -> Iterable[Value]:
        return (*super().operands(), *([self.needed] if self.needed else []))


@dataclass(eq=False, repr=False)
class Store(Access):
    effect: Effect = field(default=Effect.WRITE, kw_only=True)
    value: Value
    enabled: Value | None = None
    """For a register, a BOOL for each element. Disabled elements are neither written nor checked."""

    def operands(self) -> Iterable[Value]:
        return (*super().operands(), self.value, *([self.enabled] if self.enabled else []))


@dataclass(eq=False, repr=False)
class Atomic(Access, Value):
    """Gives the old element, and stores `operation.routine(old, *inputs)`."""

    effect: Effect = field(default=Effect.ATOMIC, kw_only=True)
    operation: Operation
    inputs: tuple[Value, ...]

    def operands(self) -> Iterable[Value]:
        return (*super().operands(), *self.inputs)


@dataclass(eq=False, repr=False)
class Region(Access):
    """An operand of a `TileOperation`. Element [r, c] is at `offset + r * strides[0] + c * strides[1]`."""

    dtype: DType
    """How the routine sees the elements. It is as wide as the buffer's own dtype."""
    extent: tuple[Value, Value]
    strides: tuple[Value, Value]
    is_elementwise: bool = False
    """Whether element [r, c] of an input serves only element [r, c] of the output, so both may coincide."""
    staging: Buffer | None = None
    """Where to copy an input first, if it turns out to overlap the output."""

    def operands(self) -> Iterable[Value]:
        return (*super().operands(), *self.extent, *self.strides)


@dataclass(eq=False, repr=False)
class TileOperation(Node):
    """A transfer or a tile operation: one call of `operation.routine`, which reads all before it writes."""

    operation: Operation
    pipe: PipeType
    order: str
    """The routine's arguments: "r" for the next region, and "s" for the next scalar."""
    scalars: tuple[Value, ...] = ()
    options: Mapping[str, object] = field(default_factory=dict)
    body: Body = field(default_factory=list)
    """The regions. They are statements, so that a fault or a finding can name one."""

    @property
    def regions(self) -> list[Region]:
        return [node for node in self.body if isinstance(node, Region)]

    def operands(self) -> Iterable[Value]:
        return self.scalars

    def bodies(self) -> Iterable[Body]:
        return (self.body,)


@dataclass(eq=False, repr=False)
class Fence(Node):
    scope: Literal["block", "grid"]


@dataclass(eq=False, repr=False)
class Barrier(Node):
    """Waits for all members. A group lies within one warp, so its barrier only checks that all are active."""

    scope: Literal["group", "block", "grid"]
    members: Value | None = None
    """For a group, the UINT32 bits of its lanes."""

    def operands(self) -> Iterable[Value]:
        return (self.members,) if self.members else ()


# Control.


@dataclass(eq=False, repr=False, kw_only=True)
class Construct(Node):
    """A node with a body, and the variables that last as long as it runs."""

    body: Body = field(default_factory=list)
    variables: list[Variable] = field(default_factory=list)

    def bodies(self) -> Iterable[Body]:
        return (self.body,)


@dataclass(eq=False, repr=False)
class If(Construct):
    condition: Value
    otherwise: Body = field(default_factory=list)
    written: bool = False
    """Whether the author wrote this test: an `if`, a conditional expression or a loop header."""

    def operands(self) -> Iterable[Value]:
        return (self.condition,)

    def bodies(self) -> Iterable[Body]:
        return self.body, self.otherwise


@dataclass(eq=False, repr=False)
class Scope(Construct):
    """Lanes that leave it wait at its end for the others."""

    exit: Literal["break", "continue", "return"]
    by_lane: bool = False
    """Whether each lane runs the whole scope alone, in turn, rather than in lock-step."""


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
    is_vectorized: bool = False
    """Whether 32 iterations of one thread run at a time, as the lanes. Such a loop carries no variable."""

    def operands(self) -> Iterable[Value]:
        return self.start, self.stop, self.step


@dataclass(eq=False, repr=False)
class Loop(Construct):
    """Repeats until every lane has left. It stands last in its "break" scope. Passes set its fields."""

    polls: bool = False
    """Whether it may be waiting for another thread's store, and so must yield now and then."""
    spins: bool = False
    """Whether it polls one address again and again."""
    turn: int = 0
    """If not 0, the iterations after which a warp yields to the next one."""
    is_interruptible: bool = False
    """Whether its back edge checks for a timeout, a signal or another block's fault."""

    @property
    def counter(self) -> Counter | None:
        return self.body[0] if self.body and isinstance(self.body[0], Counter) else None


@dataclass(eq=False, repr=False)
class Core(Construct):
    """The code of one core of a block. It is one thread, and may set its variables anywhere."""

    kind: Literal["vector"]


@dataclass(eq=False, repr=False, kw_only=True)
class Call(Construct):
    """An inlined call that the core queues on a pipe as one operation."""

    pipe: ClassVar[PipeType] = PipeType.V

    name: str
    tiles: tuple[Buffer, ...] = ()
    """The tiles among its arguments."""


@dataclass(eq=False, repr=False, kw_only=True)
class Launch(Call):
    """Runs a SIMT function on each thread of the block."""

    shape: tuple[int, int, int]

    @property
    def threads(self) -> int:
        return self.shape[0] * self.shape[1] * self.shape[2]


class RegisterCall(Call):
    """Runs a register function. It has no control flow of its own, so its values remain in scope after it."""


# Talking to the user.


@dataclass(frozen=True, eq=False)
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
    """The current statement gave this value to `name`: a variable, or an element as the source spells it."""

    name: str
    value: Value

    def operands(self) -> Iterable[Value]:
        return (self.value,)


@dataclass(eq=False, repr=False)
class Bound(Mark):
    """`name` now holds what no `Assigned` tells: a tensor, a register, a tuple, or a converted scalar."""

    name: str
    values: tuple[Value, ...]
    """The term's `run_time_values`."""
    term: object = field(repr=False)
    """The front end's term, from which a debugger rebuilds the object."""

    def operands(self) -> Iterable[Value]:
        return self.values


@dataclass(eq=False, repr=False)
class Enter(Mark):
    """An inlined function begins. Its parameters are bound next."""

    name: str
    function: FunctionType = field(repr=False)
    captured: Mapping[str, object] = field(repr=False)
    """The names that it sees besides its own and its module's."""
    caller: Location = field(repr=False)


class Return(Bound):
    """The function of the matching `Enter` has ended, with this result."""


class Breakpoint(Mark):
    """A call of `breakpoint()`."""


class Sync(Mark):
    """Orders a core's pipes or caches. Pipes run in program order here, so it changes no value."""


@dataclass(eq=False, repr=False)
class Flag(Sync):
    action: Literal["set", "wait"]
    source: PipeType
    target: PipeType
    event: Value

    def operands(self) -> Iterable[Value]:
        return (self.event,)


@dataclass(eq=False, repr=False)
class Mutex(Sync):
    action: Literal["lock", "unlock"]
    pipe: PipeType
    ids: Value
    """An INT64 id that the author gave, or else a UINT64 with a bit for each id."""
    is_automatic: bool = False

    def operands(self) -> Iterable[Value]:
        return (self.ids,)


@dataclass(eq=False, repr=False)
class PipeBarrier(Sync):
    """Earlier work on the pipe, which may be ALL, finishes before its later work starts."""

    pipe: PipeType


@dataclass(eq=False, repr=False)
class CacheFlush(Sync):
    """`dcci`: writes back and drops the scalar cache's line that holds a GM address, or with None all."""

    address: Value | None

    def operands(self) -> Iterable[Value]:
        return (self.address,) if self.address else ()


@dataclass(eq=False, repr=False)
class MemoryBarrier(Sync):
    """`vf.mem_bar`: orders accesses within one call of a register function."""

    mode: MemBarMode
