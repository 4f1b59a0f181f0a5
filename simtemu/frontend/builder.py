"""The builder collects the IR of one kernel, and holds what rules need to know about where they are."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from types import ModuleType
from typing import Any, TypeVar

from simtemu.errors import Location, NotSupported
from simtemu.frontend.captures import Capture, snapshot
from simtemu.frontend.functions import Unit
from simtemu.frontend.source import Source
from simtemu.frontend.terms import Const, Number
from simtemu.ir import control
from simtemu.ir import nodes as n
from simtemu.ir.types import BOOL, INT32, INT64, UINT64, DType

MAX_NODES = 100_000
MAX_NESTING = 300

N = TypeVar("N", bound=n.Node)
Integer = n.Value | int

_FOLDED: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "minimum": min,
    "maximum": max,
}
_RELATIONS = ("equal", "not_equal", "less", "less_equal", "greater", "greater_equal")


class Builder:
    def __init__(self, at: Location, constants: Mapping[str, Any], grid_rank: int | None) -> None:
        self.at = at
        """The position that new nodes and errors get."""
        self.constants = constants
        """Tiling keys and `datatype` names."""
        self.grid_rank = grid_rank
        """The grid's axes, in a kernel whose body is SIMT code. None under an outer kernel."""
        self.unit = Unit.OUTER
        self.launch: n.Launch | None = None
        self.needed: n.Value | None = None
        """Within `and` and `or`: whether Python would evaluate this operand."""
        self.target: Any = None
        """What the name that is being assigned held before, for rules that read it."""
        self.vector_caller: n.Body = []
        """In a vector function: the outer code that made the outermost call. Its last node is that call."""
        self.argument_texts: list[str] = []
        """The source of the positional arguments of the rule that is being called."""
        self.calls: list[Source] = []
        """The functions that are being inlined, outermost first."""
        self.has_launch = False
        self.highest_tile: tuple[int, Location] = 0, at
        """The byte at which it ends, and where it was made."""
        self.notes: dict[Any, Any] = {}
        """For rules that keep something between calls, each under keys of its own."""

        self.prologue: n.Body = []
        self.body: n.Body = []
        self.variables: list[n.Variable] = []
        self.sizes = {n.Space.UB: 0, n.Space.PRIVATE: 0}
        self.table = bytearray()
        self.warnings: dict[tuple[str, int, str], tuple[str, Location, str | None]] = {}
        self.captures: dict[tuple[int, Hashable], Capture] = {}
        self.count = 0
        self.depth = 0
        self._ctrl = self.state("ctrl", n.Constant(UINT64, control.AT_LAUNCH))

    # Nodes.

    def emit(self, node: N) -> N:
        # Until the program numbers its nodes, the number says which were made first.
        node.at, node.number = self.at, self.count
        self.count += 1
        if self.count > MAX_NODES:
            raise NotSupported(
                f"the kernel is too large: over {MAX_NODES:,} operations once its calls are inlined",
                "turn repeated code into a loop, or split the kernel",
            )
        self.body.append(node)
        return node

    @contextmanager
    def using(self, **settings: Any) -> Iterator[None]:
        """Change attributes of the builder for a while."""
        saved = {name: getattr(self, name) for name in settings}
        vars(self).update(settings)
        try:
            yield
        finally:
            vars(self).update(saved)

    def inside(self, body: n.Body) -> Any:
        """Emit into `body` for a while."""
        if self.depth >= MAX_NESTING:
            raise NotSupported(
                f"control flow is nested over {MAX_NESTING} deep, counting each `elif` and each inlined call",
                "a lookup table can replace a long chain of `elif`",
            )
        return self.using(body=body, depth=self.depth + 1)

    def warn(self, message: str, hint: str | None = None, at: Location | None = None) -> None:
        at = at or self.at
        self.warnings.setdefault((at.filename, at.line, message), (message, at, hint))

    def capture(self, scope: Mapping[Any, object], key: Hashable, spelled: str) -> None:
        """Note that the Python value `scope[key]`, if there is one, is being compiled in."""
        if key in scope and not isinstance(scope[key], ModuleType):
            value = snapshot(scope[key])
            self.captures.setdefault((id(scope), key), Capture(scope, key, value, spelled, self.at))

    # Values.

    def apply(
        self,
        routine: str,
        dtype: DType,
        *inputs: n.Value,
        written: bool = False,
        width: int = 1,
        **options: Any,
    ) -> n.Value:
        """`routine(*inputs, **options)`. An option that is itself called `dtype` is spelled `dtype_`."""
        options = {name.rstrip("_"): value for name, value in options.items()}
        return self.emit(n.Apply(dtype, routine, inputs, options, written, width=width))

    def compute(self, operation: str, left: Integer, right: Integer) -> n.Value:
        """The compiler's own arithmetic, on values of one dtype. A Python int takes the other's, or INT64."""
        dtype = next((side.dtype for side in (left, right) if isinstance(side, n.Value)), INT64)
        a, b = (side if isinstance(side, n.Value) else n.Constant(dtype, side) for side in (left, right))
        if dtype.is_integer and operation in _FOLDED:
            if isinstance(a, n.Constant) and isinstance(b, n.Constant):
                return n.Constant(dtype, dtype.wrap(_FOLDED[operation](a.value, b.value)))
            neutral = {"add": 0, "multiply": 1}.get(operation)
            for known, other in ((a, b), (b, a)):
                if isinstance(known, n.Constant) and known.value == neutral:
                    return other
        return self.apply(f"arithmetic.{operation}", BOOL if operation in _RELATIONS else dtype, a, b)

    def add(self, left: Integer, right: Integer) -> n.Value:
        return self.compute("add", left, right)

    def multiply(self, left: Integer, right: Integer) -> n.Value:
        return self.compute("multiply", left, right)

    def select(self, condition: n.Value, chosen: n.Value, otherwise: Integer) -> n.Value:
        otherwise = otherwise if isinstance(otherwise, n.Value) else n.Constant(chosen.dtype, otherwise)
        return self.apply("arithmetic.select", chosen.dtype, condition, chosen, otherwise, width=chosen.width)

    def convert(self, value: n.Value, dtype: DType) -> n.Value:
        """As C converts."""
        if value.dtype is dtype:
            return value
        if isinstance(value, n.Constant) and dtype.is_integer and not value.dtype.is_float:
            return n.Constant(dtype, dtype.wrap(int(value.value)))
        return self.apply("casts.convert", dtype, value, dtype_=dtype)

    def carried(self, number: Number) -> n.Value:
        """A number in the type that the device's C++ gives it."""
        if not isinstance(number, Const):
            return number.value
        small = number.dtype.bits == 64 and abs(number.value) < 1 << 31
        return n.Constant(INT32 if small else number.dtype, number.value)

    def value(self, number: Number, dtype: DType | None = None) -> n.Value:
        """A number cut back to its own type, or converted from its carrier to `dtype`."""
        return self.convert(self.carried(number), dtype or number.dtype)

    def index(self, number: Number | Integer) -> n.Value:
        if isinstance(number, int):
            return n.Constant(INT64, number)
        return self.convert(number, INT64) if isinstance(number, n.Value) else self.value(number, INT64)

    # Control flow that the author did not write.

    @contextmanager
    def when(self, condition: n.Value) -> Iterator[None]:
        with self.inside(self.emit(n.If(condition)).then):
            yield

    @contextmanager
    def repeat(self, stop: Integer, independent: bool = False) -> Iterator[n.Value]:
        """A loop over `range(stop)` that carries nothing."""
        stop = self.index(stop)
        scope = self.emit(n.Scope("break"))
        with self.inside(scope.body), self.inside(self.emit(n.Loop()).body):
            counter = self.emit(n.Counter(self.index(0), stop, self.index(1), independent))
            with self.when(self.compute("greater_equal", counter, counter.stop)):
                self.emit(n.Leave(scope))
            yield counter

    def fault_if(self, condition: n.Value, kind: str, *text: str | n.Value, hint: str | None = None) -> None:
        with self.when(condition):
            self.emit(
                n.Fault(tuple(part if isinstance(part, str) else n.Field(part) for part in text), kind, hint)
            )

    # State that lasts for the block.

    def state(self, name: str, initial: n.Value) -> n.Variable:
        """A variable that outer code may set anywhere."""
        variable = n.Variable(name, initial.dtype, initial.width)
        self.variables.append(variable)
        self.prologue.append(n.Set(variable, initial, at=self.at))
        return variable

    def get(self, variable: n.Variable) -> n.Value:
        return self.emit(n.Get(variable.dtype, variable, width=variable.width))

    def set(self, variable: n.Variable, value: n.Value) -> None:
        self.emit(n.Set(variable, value))

    def ctrl(self) -> n.Value:
        return self.get(self._ctrl)

    def set_ctrl(self, value: n.Value) -> None:
        self.set(self._ctrl, value)

    def private(self, name: str, dtype: DType, count: int) -> n.Buffer:
        """New memory that only the compiler's own code uses."""
        start = self.sizes[n.Space.PRIVATE]
        self.sizes[n.Space.PRIVATE] += -(-count * dtype.size // 32) * 32
        return n.Buffer(name, n.Space.PRIVATE, dtype, self.index(start), self.index(count))

    def load(self, buffer: n.Buffer, offset: Integer, indices: tuple[n.Value, ...] = ()) -> n.Value:
        at = self.index(offset)
        return self.emit(n.Load(buffer.dtype, self.needed, buffer=buffer, offset=at, indices=indices))

    def store(
        self, buffer: n.Buffer, offset: Integer, value: n.Value, indices: tuple[n.Value, ...] = ()
    ) -> None:
        self.emit(n.Store(value, buffer=buffer, offset=self.index(offset), indices=indices))
