"""Appends nodes to the IR. It knows nothing of Python's syntax, or of the device's typing rules."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import TypeVar

from simtemu.errors import Location, NotSupported
from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.operations import Operation, Routine, Undefined, operation_of
from simtemu.ir.program import Program, private_buffer, same_value
from simtemu.ir.types import BOOL, HALVES, INT64, DType
from simtemu.numerics import operations as ops

MAX_NODES = 100_000
MAX_NESTING = 300

N = TypeVar("N", bound=n.Node)
Integer = n.Value | int
_NEUTRAL = {ops.ADD: 0, ops.MULTIPLY: 1}


class Emitter:
    def __init__(self, at: Location, kind: n.CoreKind = "vector", sibling: Emitter | None = None) -> None:
        self.at = at
        """The source location of new nodes and of errors."""
        self.body: n.Body = []
        """The insertion point: new nodes are appended to this list."""
        self.sizes: dict[spaces.Space, int] = sibling.sizes if sibling else {spaces.PRIVATE: 0}
        self._core, self._sibling = n.Core(kind, at=at), sibling
        self._constants: dict[bytes, int] = sibling._constants if sibling else {}
        self._count = self._depth = 0

    def program(self, name: str, auto_mutex: bool = False) -> Program:
        cores = []
        for each in (self._sibling, self) if self._sibling else (self,):
            each._core.body += each.body
            cores.append(each._core)
        return Program(name, self._core.at, [*cores], self.sizes, b"".join(self._constants), auto_mutex)

    # Statements.

    def emit(self, node: N) -> N:
        # Until `Program` renumbers the nodes, `number` is their creation order, which `merging` compares.
        node.at, node.number = self.at, self._count
        self._count += 1
        if self._count > MAX_NODES:
            raise NotSupported(
                f"the kernel is too large: over {MAX_NODES:,} operations once its calls are inlined",
                "turn repeated code into a loop, or split the kernel",
            )
        self.body.append(node)
        return node

    @contextmanager
    def into(self, body: n.Body, nesting: int = 0) -> Iterator[None]:
        """Move the insertion point to another body for the duration of a `with` block."""
        saved = self.body, self._depth
        self.body, self._depth = body, self._depth + nesting
        try:
            yield
        finally:
            self.body, self._depth = saved

    def inside(self, body: n.Body) -> AbstractContextManager[None]:
        """Like `into`, for the body of a construct that was just emitted. It enforces `MAX_NESTING`."""
        if self._depth >= MAX_NESTING:
            raise NotSupported(
                f"control flow is nested over {MAX_NESTING} deep, counting each `elif` and each inlined call",
                "a lookup table can replace a long chain of `elif`",
            )
        return self.into(body, 1)

    @contextmanager
    def located(self, at: Location) -> Iterator[None]:
        outer, self.at = self.at, at
        try:
            yield
        finally:
            self.at = outer

    # Values.

    def apply(
        self,
        operation: Operation | Routine,
        dtype: DType,
        /,
        *inputs: n.Value,
        written: bool = False,
        width: int = 1,
        **options: object,
    ) -> n.Value:
        return self.emit(n.Apply(dtype, operation_of(operation), inputs, options, written, width=width))

    def compute(self, operation: Operation, left: Integer, right: Integer) -> n.Value:
        """Compiler-generated arithmetic on operands of one dtype, with constant folding.

        A Python int takes the dtype of the other operand, or INT64.
        """
        dtype = next((side.dtype for side in (left, right) if isinstance(side, n.Value)), INT64)
        a, b = (side if isinstance(side, n.Value) else n.Constant(dtype, side) for side in (left, right))
        result = BOOL if operation in ops.COMPARISONS else dtype
        if dtype.is_integer and operation.exact:
            divides = operation.undefined is Undefined.ON_BAD_DIVISOR
            if isinstance(a, n.Constant) and isinstance(b, n.Constant) and (b.value or not divides):
                return n.Constant(result, result.wrap(operation.exact(a.value, b.value)))
            for known, other in ((a, b), (b, a)):
                if isinstance(known, n.Constant) and known.value == _NEUTRAL.get(operation):
                    return other
        return self.apply(operation, result, a, b)

    def add(self, left: Integer, right: Integer) -> n.Value:
        return self.compute(ops.ADD, left, right)

    def subtract(self, left: Integer, right: Integer) -> n.Value:
        return self.compute(ops.SUBTRACT, left, right)

    def multiply(self, left: Integer, right: Integer) -> n.Value:
        return self.compute(ops.MULTIPLY, left, right)

    def ceil_divide(self, count: Integer, unit: int) -> n.Value:
        return self.compute(ops.FLOOR_DIVIDE, self.add(count, unit - 1), unit)

    def invert(self, flag: n.Value) -> n.Value:
        return self.apply(ops.INVERT, BOOL, flag)

    def select(self, condition: n.Value, chosen: n.Value, otherwise: Integer) -> n.Value:
        otherwise = otherwise if isinstance(otherwise, n.Value) else n.Constant(chosen.dtype, otherwise)
        if isinstance(condition, n.Constant):
            return chosen if condition.value else otherwise
        if isinstance(chosen, n.Constant) and same_value(chosen, otherwise):
            return chosen
        return self.apply(ops.SELECT, chosen.dtype, condition, chosen, otherwise, width=chosen.width)

    def convert(self, value: n.Value, dtype: DType) -> n.Value:
        """Convert a value to `dtype` by C's rules."""
        if value.dtype is dtype:
            return value
        if isinstance(value, n.Constant) and dtype.is_integer and not value.dtype.is_float:
            return n.Constant(dtype, dtype.wrap(int(value.value)))
        operation = ops.TO_BOOL if dtype is BOOL else ops.CONVERT
        # Tools must see a conversion that can overflow to inf, though the author only implied it.
        return self.apply(operation, dtype, value, written=dtype in HALVES, dtype=dtype)

    def index(self, number: Integer) -> n.Value:
        return n.Constant(INT64, number) if isinstance(number, int) else self.convert(number, INT64)

    # Compiler-generated control flow.

    def when(self, condition: n.Value) -> AbstractContextManager[None]:
        return self.inside(self.emit(n.If(condition)).body)

    @contextmanager
    def repeat(self, stop: Integer, vectorized: bool = False) -> Iterator[n.Value]:
        """A loop over `range(stop)` with no loop-carried variables. Yields its counter."""
        stop = self.index(stop)
        scope = self.emit(n.Scope("break"))
        with self.inside(scope.body), self.inside(self.emit(n.Loop()).body):
            counter = self.emit(n.Counter(self.index(0), stop, self.index(1), vectorized))
            with self.when(self.compute(ops.GREATER_EQUAL, counter, counter.stop)):
                self.emit(n.Leave(scope))
            yield counter

    def fault(self, kind: str, *text: str | n.Value, hint: str | None = None) -> None:
        self.emit(
            n.Fault(tuple(part if isinstance(part, str) else n.Field(part) for part in text), kind, hint)
        )

    def fault_if(self, condition: n.Value, kind: str, *text: str | n.Value, hint: str | None = None) -> None:
        if not (isinstance(condition, n.Constant) and not condition.value):
            with self.when(condition):
                self.fault(kind, *text, hint=hint)

    # Variables and memory.

    def state(self, name: str, initial: n.Value) -> n.Variable:
        """Declare a variable that is live for the whole core, so outer code may set it anywhere."""
        variable = n.Variable(name, initial.dtype, initial.width)
        self._core.variables.append(variable)
        self._core.body.append(n.Set(variable, initial, at=self.at))
        return variable

    def get(self, variable: n.Variable) -> n.Value:
        return self.emit(n.Get(variable.dtype, variable, width=variable.width))

    def set(self, variable: n.Variable, value: n.Value) -> None:
        self.emit(n.Set(variable, value))

    def private(self, name: str, dtype: DType, count: int) -> n.Buffer:
        """Allocate scratch memory in the PRIVATE space, which kernels cannot address."""
        return private_buffer(self.sizes, name, dtype, count)

    def constant_table(self, name: str, dtype: DType, data: bytes) -> n.Buffer:
        start = self._constants.setdefault(data, sum(map(len, self._constants)))
        size = self.index(len(data) // dtype.size)
        return n.Buffer(name, spaces.CONSTANTS, dtype, self.index(start), size, (size,))

    def load(
        self,
        buffer: n.Buffer,
        offset: Integer,
        indices: tuple[n.Value, ...] = (),
        needed: n.Value | None = None,
    ) -> n.Value:
        return self.emit(
            n.Load(buffer.dtype, needed, buffer=buffer, offset=self.index(offset), indices=indices)
        )

    def store(
        self, buffer: n.Buffer, offset: Integer, value: n.Value, indices: tuple[n.Value, ...] = ()
    ) -> None:
        self.emit(n.Store(value, buffer=buffer, offset=self.index(offset), indices=indices))
