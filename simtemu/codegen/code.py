"""`Code`: a function being emitted. It adds memory, control flow and calls to `Lanes`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from llvmlite import ir

from simtemu.codegen.lanes import Assembler, Lanes, Operand, llvm_type
from simtemu.ir import types
from simtemu.ir.types import BOOL, INT64, UINT8, DType

POINTER = ir.PointerType()
EXTERNAL_PREFIX = "simtemu.external:"
SHARED_PREFIX = "simtemu.shared:"
VectorType = tuple[DType, int]
Parameters = tuple[VectorType | None, ...]
"""None stands for a pointer."""
Routine = Callable[..., Lanes | None]


class Pointer:
    """An address. Adding to it counts bytes. A BOOL in memory is one byte."""

    def __init__(self, code: Code, value: ir.Value) -> None:
        self.code = code
        self.value = value

    @staticmethod
    def at(address: Lanes) -> Pointer:
        return Pointer(Code.of(address), address.code.builder.inttoptr(address.value, POINTER))

    @property
    def address(self) -> Lanes:
        return Lanes(self.code, self.code.builder.ptrtoint(self.value, llvm_type(INT64)), INT64)

    def __add__(self, offset: Lanes | int) -> Pointer:
        return self.element(offset, UINT8)

    def element(self, index: Lanes | int, dtype: DType) -> Pointer:
        position = self.code.lanes(index, INT64).to(INT64)
        if position.known == 0:
            return self
        step = ir.IntType(8 * dtype.size)
        return Pointer(self.code, self.code.builder.gep(self.value, [position.value], source_etype=step))

    def load(self, dtype: DType, width: int = 1) -> Lanes:
        if dtype is BOOL:
            return self.load(UINT8, width) != 0
        return Lanes(
            self.code, self.code.builder.load(self.value, align=1, typ=llvm_type(dtype, width)), dtype
        )

    def load_enabled(self, dtype: DType, enabled: Lanes) -> Lanes:
        """Integer lanes. Those that are not enabled are not touched, and give 0."""
        zeros, name = self.code.lanes(0, dtype).broadcast(enabled.width), f"v{enabled.width}i{dtype.bits}"
        operands = [self.value, ir.Constant(ir.IntType(32), 1), enabled.value, zeros.value]
        loaded = self.code.call_declared(f"llvm.masked.load.{name}.p0", zeros.value.type, operands)
        return Lanes(self.code, loaded, dtype)

    def store(self, lanes: Lanes, enabled: Lanes | None = None) -> None:
        """Lanes that are not enabled are not touched, even in another thread's eyes."""
        lanes = lanes.bits if lanes.dtype is BOOL else lanes
        if enabled is None:
            self.code.builder.store(lanes.value, self.value, align=1)
        else:
            lanes = lanes.bits
            name = f"llvm.masked.store.v{lanes.width}i{lanes.dtype.bits}.p0"
            alignment = ir.Constant(ir.IntType(32), 1)
            self.code.call_declared(name, ir.VoidType(), [lanes.value, self.value, alignment, enabled.value])

    def fill(self, byte: int, size: Lanes | int) -> None:
        operands = [self.code.lanes(*item).value for item in ((byte, UINT8), (size, INT64), (False, BOOL))]
        self.code.call_declared("llvm.memset.p0.i64", ir.VoidType(), [self.value, *operands])

    def copy_from(self, source: Pointer, size: Lanes) -> None:
        """The two may overlap."""
        operands = [self.value, source.value, size.value, self.code.lanes(False, BOOL).value]
        self.code.call_declared("llvm.memmove.p0.p0.i64", ir.VoidType(), operands)

    def prefetch(self, for_writing: bool = False) -> None:
        """A hint, which is harmless at any address."""
        use, keep, as_data = (self.code.lanes(flag, types.INT32).value for flag in (for_writing, 3, 1))
        self.code.call_declared("llvm.prefetch.p0", ir.VoidType(), [self.value, use, keep, as_data])

    def load_shared(self, dtype: DType, ordering: str = "monotonic") -> Lanes:
        """An integer that another thread may be writing."""
        value = self.code.builder.load_atomic(self.value, ordering, dtype.size, typ=llvm_type(dtype))
        return Lanes(self.code, value, dtype)

    def update_shared(self, operation: str, operand: Lanes, ordering: str = "seq_cst") -> Lanes:
        """LLVM's `atomicrmw`. It gives the old value."""
        old = self.code.builder.atomic_rmw(operation, self.value, operand.value, ordering)
        return Lanes(self.code, old, operand.dtype)

    def swap_shared(self, expected: Lanes, new: Lanes) -> Lanes:
        """Store `new` if the integer there is `expected`. It gives the old value."""
        outcome = self.code.builder.cmpxchg(self.value, expected.value, new.value, "seq_cst")
        return Lanes(self.code, self.code.builder.extract_value(outcome, 0), new.dtype)


class Cell:
    """A mutable value. Unless it is given a home in memory, LLVM keeps it in registers."""

    def __init__(self, code: Code, dtype: DType, width: int = 1, home: Callable[[], Pointer] | None = None):
        self.code, self.dtype, self.width, self.home = code, dtype, width, home
        self.slot = None if home else code.allocate(llvm_type(dtype, width))

    def get(self) -> Lanes:
        if self.home:
            return self.home().load(self.dtype, self.width)
        value = self.code.builder.load(self.slot, typ=llvm_type(self.dtype, self.width))
        return Lanes(self.code, value, self.dtype)

    def set(self, value: Operand) -> None:
        lanes = self.code.lanes(value, self.dtype).broadcast(self.width)
        if lanes.dtype is not self.dtype:
            raise TypeError(f"a cell of {self.dtype} cannot hold {lanes.dtype}")
        if self.home:
            self.home().store(lanes)
        else:
            self.code.builder.store(lanes.value, self.slot)


class Code(Assembler):
    @staticmethod
    def of(value: Lanes | Pointer) -> Code:
        """The code that a value belongs to."""
        return Code(value.code.builder, owns_float_mode=value.code.owns_float_mode)

    @staticmethod
    def define(module: ir.Module, name: str, result: ir.Type, parameters: Sequence[ir.Type]) -> Code:
        function = ir.Function(module, ir.FunctionType(result, parameters), name)
        function.attributes.add("nounwind")
        return Code(ir.IRBuilder(function.append_basic_block()))

    # Values and memory.

    def cell(self, initial: Lanes) -> Cell:
        cell = Cell(self, initial.dtype, initial.width)
        cell.set(initial)
        return cell

    def allocate(self, llvm: ir.Type) -> ir.Value:
        # In the entry block, so that a loop does not grow the stack.
        entry = self.builder.function.entry_basic_block
        slot = ir.AllocaInstr(entry, llvm, None, "")
        slot.type = POINTER
        entry.instructions.insert(0, slot)
        if self.builder.block is entry:
            self.builder.position_at_end(entry)
        return slot

    def scratch(self, size: int) -> Pointer:
        """Bytes on the stack."""
        slot = self.allocate(ir.ArrayType(llvm_type(UINT8), size))
        slot.align = 32
        return Pointer(self, slot)

    def spill(self, lanes: Lanes) -> Pointer:
        """A copy in memory, where lanes can be picked by a run-time index."""
        copy = self.scratch(lanes.dtype.size * lanes.width)
        copy.store(lanes)
        return copy

    def table(self, data: bytes) -> Pointer:
        """Constant bytes."""
        module = self.builder.module
        tables = module.__dict__.setdefault("tables", {})
        if data not in tables:
            array = ir.Constant(ir.ArrayType(llvm_type(UINT8), len(data)), bytearray(data))
            table = tables[data] = ir.GlobalVariable(module, array.type, module.get_unique_name("table"))
            table.initializer, table.global_constant, table.linkage, table.align = array, True, "private", 32
            table.type = POINTER
        return Pointer(self, tables[data])

    # Control flow. Conditions have width 1.

    def label(self) -> ir.Block:
        return self.builder.append_basic_block()

    def jump(self, target: ir.Block) -> None:
        """Go to `target`, unless this point is never reached."""
        if not self.builder.block.is_terminated:
            self.builder.branch(target)

    def place(self, label: ir.Block) -> None:
        """Fall into `label`, and go on from there."""
        self.jump(label)
        self.builder.position_at_end(label)

    def jump_if(self, condition: Lanes, target: ir.Block, likely: bool | None = None) -> None:
        onward = self.label()
        branch = self.builder.cbranch(condition.value, target, onward)
        if likely is not None:
            branch.set_weights([999, 1] if likely else [1, 999])
        self.builder.position_at_end(onward)

    def switch(self, value: Lanes, targets: dict[int, ir.Block], default: ir.Block) -> None:
        switch = self.builder.switch(value.value, default)
        for case, target in targets.items():
            switch.add_case(ir.Constant(value.value.type, case), target)

    @contextmanager
    def when(self, condition: Lanes, likely: bool | None = None) -> Iterator[None]:
        end = self.label()
        self.jump_if(~condition, end, None if likely is None else not likely)
        yield
        self.place(end)

    @contextmanager
    def forever(self) -> Iterator[ir.Block]:
        """Repeats its body. It yields the label that follows the loop."""
        head, end = self.label(), self.label()
        self.place(head)
        yield end
        self.jump(head)
        self.place(end)

    @contextmanager
    def count(self, stop: Lanes | int, step: int = 1) -> Iterator[Lanes]:
        """Repeats its body for each INT64 in `range(0, stop, step)`."""
        counter = self.cell(self.lanes(0, INT64))
        with self.forever() as end:
            index = counter.get()
            self.jump_if(index >= stop, end)
            counter.set(index + step)
            yield index

    @contextmanager
    def each_bit(self, mask: Lanes) -> Iterator[Lanes]:
        """Repeats its body for the position of each set bit, lowest first."""
        left = self.cell(mask)
        with self.forever() as end:
            bits = left.get()
            self.jump_if(bits == 0, end)
            left.set(bits & (bits - 1))
            yield lowest_bit(bits)

    def finish(self, result: Lanes | None = None) -> None:
        """Return from the function."""
        if result is None:
            self.builder.ret_void()
        else:
            self.builder.ret(result.value)

    # Calls.

    def call_external(self, home: str, name: str, result: DType | None, *arguments: Lanes | Pointer) -> Lanes:
        """Call the C function whose address is `address(name)` of the Python module `home`.

        The address is looked up when the code is loaded, so the code can be cached.
        """
        returned = llvm_type(result) if result else ir.VoidType()
        values = [argument.value for argument in arguments]
        return Lanes(
            self, self.call_declared(f"{EXTERNAL_PREFIX}{home}:{name}", returned, values), result or BOOL
        )

    def call_outlined(
        self, body: Routine, result: VectorType | None, *arguments: Lanes | Pointer, **options: object
    ) -> Lanes:
        """`body(*arguments, **options)`, as a function that the module has once for each signature."""
        module = self.builder.module
        outlined = module.__dict__.setdefault("outlined", {})
        key = body, _shapes(arguments), repr(options)
        if key not in outlined:
            # The prefix keeps a routine such as `exp` from hiding libm's function of that name.
            name = module.get_unique_name(f"simtemu.{body.__name__}")
            function = define_routine(module, name, body, result, key[1], options, self.owns_float_mode)
            function.linkage, function.calling_convention = "internal", "fastcc"
            function.attributes.add("noinline")
            outlined[key] = function
        value = self.builder.call(outlined[key], [argument.value for argument in arguments])
        return Lanes(self, value, result[0] if result else BOOL)

    def call_shared(
        self, body: Routine, result: VectorType | None, *arguments: Lanes | Pointer, **options: object
    ) -> Lanes:
        """As `call_outlined`, but compiled and cached on its own, once for all kernels.

        `body` is a module-level function of scalars and pointers. Each option's `repr` must identify it.
        """
        routine = SharedRoutine(body, result, _shapes(arguments), options)
        symbol = routine.symbol
        shared_routines(self.builder.module)[symbol] = routine
        returned = llvm_type(*result) if result else ir.VoidType()
        value = self.call_declared(symbol, returned, [argument.value for argument in arguments])
        return Lanes(self, value, result[0] if result else BOOL)


def _shapes(arguments: Sequence[Lanes | Pointer]) -> Parameters:
    return tuple((each.dtype, each.width) if isinstance(each, Lanes) else None for each in arguments)


def define_routine(
    module: ir.Module,
    name: str,
    body: Routine,
    result: VectorType | None,
    parameters: Parameters,
    options: dict[str, object],
    owns_float_mode: bool = True,
) -> ir.Function:
    returned = llvm_type(*result) if result else ir.VoidType()
    code = Code.define(module, name, returned, [llvm_type(*each) if each else POINTER for each in parameters])
    code.owns_float_mode = owns_float_mode
    pairs = zip(code.builder.function.args, parameters, strict=True)
    outcome = body(
        *(Lanes(code, value, like[0]) if like else Pointer(code, value) for value, like in pairs), **options
    )
    code.finish(outcome.broadcast(result[1]) if outcome is not None and result else None)
    return code.builder.function


@dataclass(frozen=True)
class SharedRoutine:
    body: Routine
    result: VectorType | None
    parameters: Parameters
    options: dict[str, object]

    @property
    def symbol(self) -> str:
        """Names the machine code, both for the linker and in the compile cache."""
        name = f"{self.body.__module__}.{self.body.__name__}"
        return f"{SHARED_PREFIX}{name}{self.parameters}{self.options}{self.result}"

    def define(self, name: str) -> ir.Module:
        module = ir.Module(name)
        define_routine(module, name, self.body, self.result, self.parameters, self.options)
        return module


def shared_routines(module: ir.Module) -> dict[str, SharedRoutine]:
    """The shared routines that a module calls, by symbol."""
    routines: dict[str, SharedRoutine] = module.__dict__.setdefault("shared", {})
    return routines


def lowest_bit(mask: Lanes) -> Lanes:
    """The position of the lowest set bit. There must be one."""
    return mask.intrinsic("cttz", flags=[True])
