"""The stand-in for `pl`, and the launch."""

import __future__

import ast
import contextlib
import math
from dataclasses import replace
from types import SimpleNamespace

from tests.fuzz.evaluator.machine import run_blocks
from tests.fuzz.evaluator.outer import tiles
from tests.fuzz.evaluator.outer.memory import (
    READ,
    UNDEFINED,
    WRITE,
    Accesses,
    Tensor,
    Tile,
    TileGroup,
    dot,
    encode,
    row_major,
)
from tests.fuzz.evaluator.outer.registers import READS_TARGET, Registers
from tests.fuzz.evaluator.scalars import DTYPES, Unjudgeable, convert, require

UB_BYTES = 216 * 1024


class _Members:
    """An enum, whose members are their own names here."""

    def __getattr__(self, name):
        return name


class _Sync:
    """`pl.system`. The pipes run in program order, so its calls change no result."""

    def __getattr__(self, name):
        return lambda *arguments, **keywords: None


class Core:
    """One block's UB and CTRL. Its public methods that `pl` also has are the kernel's `pl` functions."""

    ND, DN = "ND", "DN"
    min, max, range = min, max, range
    section_vector = contextlib.nullcontext
    TileType = SimpleNamespace
    system = _Sync()

    def __init__(self, launch, index):
        self.launch, self.index = launch, index
        self.ub = [UNDEFINED] * UB_BYTES
        self.has_reduced = False
        """Whether a reduction has had an undefined result."""
        self.ctrl = {59: 0, 60: 1}
        self.vf = Registers(self)
        self.simt = SimpleNamespace(linear_thread_idx=lambda: self._thread)
        self._thread = self._thread_accesses = None
        vars(self).update(tiles.CALLS)

    def __getattr__(self, name):
        require(name[0].isupper(), f"no rule for pl.{name}")
        return DTYPES[name.removeprefix("DT_")] if name.startswith("DT_") else _Members()

    def _note(self, memory, addresses, kind):
        for address in addresses if memory is not self.ub else ():
            self.launch.accesses.note(memory, address, self.index, kind)
        for address in addresses if self._thread is not None else ():
            self._thread_accesses.note(memory, address, self._thread, kind)

    def read(self, memory, addresses, kind=READ):
        self._note(memory, addresses, kind)
        return [memory[address] for address in addresses]

    def write(self, memory, addresses, cells, kind=WRITE):
        self._note(memory, addresses, kind)
        if memory is not self.ub and UNDEFINED in cells:
            self.launch.has_undefined |= self.has_reduced or set(cells) == {UNDEFINED}
        for address, cell in zip(addresses, cells, strict=True):
            memory[address] = cell

    def saturates(self, target, flag=None):
        """Whether a conversion saturates. A tile operation's own flag is unspecified, and so None."""
        return target.is_integer and not self.ctrl[59] if self.ctrl[60] else flag

    def set_ctrl_spr(self, first, last, value):
        require(first == last and first in self.ctrl and value in (0, 1), "another bit of CTRL")
        self.ctrl[first] = value

    def get_block_idx(self):
        return self.index

    def get_block_num(self):
        return self.launch.blocks

    def jit(self):
        return lambda function: function

    def vector_function(self, function=None, *, mode=None, max_threads=None):
        def call(*arguments):
            passed = [argument for argument in arguments if isinstance(argument, Tile)]
            require(len(set(passed)) == len(passed), "one tile under two names, which may share a cursor")
            self.vf.cursors = {}
            function(*arguments)

        def launcher(body):
            return {max_threads: lambda *arguments: self._run_threads(body, max_threads, arguments)}

        return launcher if mode == "simt" else call

    def _run_threads(self, function, count, arguments):
        """One after another, which is enough for threads that do not race and have no barrier."""
        self._thread_accesses = Accesses()
        for thread in range(count):
            self._thread = thread
            function(*arguments)
        self._thread = None

    def make_tile(self, kind, *, addr):
        rows, columns = kind.shape
        require(addr % 32 == 0, "a misaligned tile")
        is_dn = columns == 1 or getattr(kind, "layout", "ND") == "DN"
        valid = getattr(kind, "valid_shape", [-1, -1])
        valid = [extent if given == -1 else given for given, extent in zip(valid, kind.shape, strict=True)]
        pitches = [1, rows] if is_dn else [columns, 1]
        return Tile(
            self, self.ub, addr, kind.dtype, kind.shape, valid, pitches, is_dn, getattr(kind, "pad", "null")
        )

    def make_tile_group(self, *, type, addrs, mutex_ids=None, depth=None):
        depth = depth or len(mutex_ids)
        if isinstance(addrs, int):
            addrs = [addrs + slot * math.prod(type.shape) * type.dtype.size for slot in range(depth)]
        require(len(addrs) == depth, "the wrong number of addresses")
        return TileGroup([self.make_tile(type, addr=address) for address in addrs], [depth - 1])

    def reinterpret(self, source, *, dtype, shape):
        if isinstance(source, TileGroup):
            return replace(
                source, slots=[self.reinterpret(t, dtype=dtype, shape=shape) for t in source.slots]
            )
        require(math.prod(shape) * dtype.size <= math.prod(source.shape) * source.dtype.size, "a larger tile")
        require(not source.is_dn and source.pad == "null", "a layout or pad that may be inherited")
        return self.make_tile(SimpleNamespace(shape=shape, dtype=dtype), addr=source.address)

    def set_validshape(self, target, extent):
        for tile in target.slots if isinstance(target, TileGroup) else [target]:
            require(all(0 < e <= n for e, n in zip(extent, tile.shape, strict=True)), "a bad valid shape")
            tile.valid_shape = list(extent)

    def getval(self, source, position):
        return source.get(position)

    def setval(self, target, position, value):
        target.set(position, value)

    def init_output(self, tensor, *, offset=0, size, value=0):
        require(offset >= 0 and offset + size <= math.prod(tensor.shape), "a range outside its tensor")
        tensor.write(
            range(offset, offset + size), encode([convert(value, tensor.dtype)] * size, tensor.dtype)
        )
        self.ub[:] = [UNDEFINED] * UB_BYTES

    def make_ptr(self, tensor, dtype=None):
        return replace(tensor, dtype=dtype or tensor.dtype)

    def addptr(self, pointer, count):
        require(count >= 0, "a pointer before its tensor")
        return replace(pointer, address=pointer.address + count * pointer.dtype.size)

    def make_tensor(self, source, shape, stride=None, dtype=None):
        strides, dtype = stride or row_major(shape), dtype or source.dtype
        span = dot([extent - 1 for extent in shape], strides) + 1
        require(min(shape) > 0 and source.address + span * dtype.size <= source.end, "a view past its tensor")
        return replace(source, dtype=dtype, shape=shape, strides=strides, row_step=None)

    def set_stride(self, tensor, steps):
        require(steps[0] >= 0 and steps[1] == 1, "a step that is unspecified")
        tensor.row_step = steps[0]


class _Explicit(ast.NodeTransformer):
    """Spells out the two things that are not Python: a barrier, and a call that reads its own target."""

    def visit_Expr(self, node):
        is_barrier = ast.unparse(node).startswith("pl.system.sync_all(")
        return ast.Expr(ast.Yield(ast.Constant(node.lineno))) if is_barrier else node

    def visit_Assign(self, node):
        (target,), call = node.targets, node.value
        name = ast.unparse(call.func) if isinstance(call, ast.Call) and isinstance(target, ast.Name) else ""
        if name.removeprefix("vf.") in READS_TARGET:
            call.func.attr += "_acc"
            call.args.insert(0, ast.Name(target.id, ast.Load()))
        elif name == "vf.load_align":
            old = ast.parse(f"locals().get({target.id!r})", mode="eval").body
            call.keywords.append(ast.keyword("into", old))
        return node


class Launch:
    def __init__(self, source, blocks):
        tree = ast.fix_missing_locations(_Explicit().visit(ast.parse(source)))
        tree.body = [node for node in tree.body if isinstance(node, ast.FunctionDef)]
        self._code = compile(tree, "<kernel>", "exec", __future__.annotations.compiler_flag)
        self.blocks = blocks
        self.accesses = Accesses()
        self.has_undefined = False
        """Whether the kernel has written undefined bytes to GM that may be more than padding."""

    def _block(self, index, arguments):
        core = Core(self, index)
        module = {"pl": core, "vf": core.vf}
        exec(self._code, module)

        def bound(memory, address, dtype, shape):
            end = address + math.prod(shape) * dtype.size
            return Tensor(core, memory, address, dtype, shape, row_major(shape), end)

        try:
            yield from module["kernel"](*(bound(*x) if isinstance(x, tuple) else x for x in arguments)) or ()
        except UnboundLocalError:
            raise Unjudgeable("a register that was never assigned") from None

    def run(self, arguments):
        """A tensor argument is its memory, its address there, its dtype and its shape."""
        for _ in run_blocks([self._block(index, arguments) for index in range(self.blocks)]):
            self.accesses = Accesses()
