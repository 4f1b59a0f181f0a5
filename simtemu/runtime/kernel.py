"""What `@pl.jit` makes: `kernel[...](arguments)` checks, compiles once for each signature, and launches."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Callable, Hashable
from numbers import Integral
from typing import NamedTuple, SupportsInt, TypeGuard

import numpy as np

from simtemu.errors import (
    InvalidArgument,
    InvalidOperation,
    InvalidShape,
    InvalidType,
    InvalidVal,
    NotSupported,
    OutOfRange,
    PyptoProError,
    RuntimeFailure,
)
from simtemu.frontend.builder import Environment
from simtemu.frontend.functions import Decorated
from simtemu.frontend.kernel import Annotation, KernelParameter, check, listed_tensors
from simtemu.frontend.outer.tensor_lists import UnreadTensorList
from simtemu.frontend.python.captures import Capture, warn_of_changes
from simtemu.frontend.python.source import Source, caller_location
from simtemu.ir import nodes as n
from simtemu.ir.enums import NpuArch
from simtemu.ir.types import MAX_BLOCKS, DType
from simtemu.passes.analyses.addresses import written_parameters
from simtemu.runtime import options
from simtemu.runtime.arguments import nz_tensors
from simtemu.runtime.arguments.binding import Binder, MemoryBinder, TilingBinder, binder_for
from simtemu.runtime.arguments.selectors import DataTypes, TilingKey
from simtemu.runtime.arguments.tensor_lists import ListBinder
from simtemu.runtime.launcher import Executable
from simtemu.runtime.native import jit
from simtemu.runtime.tooling import Tool

Dim3 = tuple[int, int, int]
Constants = tuple[tuple[str, int | DType], ...]
"""The values that a launch gives to tiling key fields and `datatype` names."""


class MissingSpecialization(NotSupported, ValueError):
    """A specialised kernel was called with no bracket. Upstream has raised each of the two bases for it."""


class Bracket(NamedTuple):
    """The launch configuration: the checked contents of the brackets in `kernel[...](arguments)`."""

    grid: Dim3
    block: Dim3 | None = None
    constants: Constants = ()


class _Compiled(NamedTuple):
    executable: Executable
    written: list[int]
    needs_a_core_per_block: bool
    captures: list[Capture]


class Kernel(Decorated):
    is_kernel = True

    def __init__(
        self,
        source: Source,
        max_threads: int | None,
        arch: NpuArch,
        tiling_key: TilingKey | None,
        datatype: DataTypes | None,
        auto_mutex: bool,
        is_pipelined: bool,
        debugger: Callable[[], Tool],
    ) -> None:
        super().__init__(source)
        self._source = source
        self._max_threads = max_threads
        """None for an outer kernel, and set if the kernel's own body is SIMT code."""
        self._arch = arch
        self._auto_mutex, self._is_pipelined = auto_mutex, is_pipelined
        self._debugger = debugger
        """Makes the tool that serves `breakpoint()`."""
        self._selectors = [each for each in (tiling_key, datatype) if each]
        self._datatype = datatype
        self._last_bracket: tuple[tuple[object, ...], Bracket | None] = (), None
        self._binders: dict[Constants, list[Binder[Annotation]]] = {}
        # Upstream's tests clear these two private dictionaries, and count compilations in the first.
        self._compiled_by_signature: dict[Hashable, _Compiled] = {}
        self._kernel_def_by_static_signature = self._compiled_by_signature

    def __repr__(self) -> str:
        return f"<kernel {self._source.name}>"

    def __getitem__(self, items: object) -> Callable[..., None]:
        parts = items if type(items) is tuple else (items,)
        # A bracket of ints is mostly the last one again. 1.0 and True are equal to 1, but are refused.
        is_plain = len(parts) in (1, 2) and type(parts[0]) is type(parts[-1]) is int
        last, bracket = self._last_bracket
        if not (is_plain and bracket and parts == last):
            try:
                bracket = self._bracket(parts)
            except PyptoProError as error:
                raise _at_caller(error) from None
            self._last_bracket = parts if is_plain else (), bracket
        return functools.partial(self._launch, bracket)

    def __call__(self, /, *args: object, **kwargs: object) -> None:
        name = self._source.name
        if self._max_threads:
            raise _at_caller(
                InvalidOperation(f"`{name}` needs a grid and a block", f"{name}[grid, block](...)")
            )
        if self._selectors:
            raise _at_caller(
                MissingSpecialization(f"`{name}` is specialised, so it needs a bracket", self._usage())
            )
        self._launch(Bracket((options.current().default_blocks, 1, 1)), *args, **kwargs)

    # The launch configuration.

    def _usage(self) -> str:
        name = self._source.name
        if self._max_threads:
            return f"write {name}[grid, block](...) or {name}[stream, grid, block](...)"
        if self._selectors:
            return f"write {name}[stream, blocks{', {...}' * len(self._selectors)}](...)"
        return f"write {name}[blocks](...) or {name}[stream, blocks](...)"

    def _needs(self) -> str:
        if self._selectors:
            roles = " and ".join(selector.role for selector in self._selectors)
            return f"{roles}, after a stream (None will do) and the blocks"
        return "a grid and a block" if self._max_threads else "a number of blocks"

    def _not_a_stream(self, first: object) -> InvalidType:
        name = self._source.name
        if isinstance(first, Integral | tuple) and not (self._max_threads or self._selectors):
            return InvalidType(
                f"`{name}` is an outer kernel, so its bracket has no thread count",
                f'write {name}[blocks](...), or add mode="simt" and max_threads if its body is one thread',
            )
        return InvalidType(f"a stream is None or a torch.npu.Stream, not {first!r}", self._usage())

    def _bracket(self, items: tuple[object, ...]) -> Bracket:
        after_stream = 2 if self._max_threads else 1 + len(self._selectors)
        if len(items) == after_stream + 1:
            stream, items = items[0], items[1:]
            if stream is not None and not isinstance(stream, options.LaunchStream):
                raise self._not_a_stream(stream)
        elif len(items) != after_stream or self._selectors:
            raise InvalidArgument(
                f"the bracket of `{self._source.name}` needs {self._needs()}", self._usage()
            )
        if self._max_threads:
            return Bracket(_dim3(items[0], "grid", MAX_BLOCKS), _dim3(items[1], "block", self._max_threads))
        if not _is_count(items[0]):
            raise InvalidType(f"the number of blocks must be a positive int, not {items[0]!r}", self._usage())
        chosen = zip(self._selectors, items[1:], strict=True)
        constants = tuple(item for selector, choice in chosen for item in selector.constants(choice).items())
        return Bracket((int(items[0]), 1, 1), None, constants)

    # The launch.

    def _launch(self, bracket: Bracket, /, *args: object, **kwargs: object) -> None:
        try:
            compiled, words, args = self._prepare(bracket, args, kwargs)
            if nz_tensors.storages:
                with nz_tensors.packed_arguments(args, compiled.executable.addresses, words):
                    compiled.executable.launch(bracket.grid, words, args)
            else:
                compiled.executable.launch(bracket.grid, words, args)
        except PyptoProError as error:
            raise _at_caller(error) from None
        for listener in options.launch_listeners:
            listener(self._source.name, math.prod(bracket.grid))

    def _prepare(
        self, bracket: Bracket, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> tuple[_Compiled, list[int], tuple[object, ...]]:
        """Bind and check the arguments, and run the front end if this signature is new."""
        grid, block, constants = bracket
        binders = self._binders.get(constants) or self._make_binders(constants)
        if kwargs or len(args) != len(binders):
            args = self._in_order(args, kwargs)
        words: list[int] = []
        parameters = [binder.bind(value, words) for binder, value in zip(binders, args, strict=True)]
        rank = 3 if grid[2] > 1 else 2 if grid[1] > 1 else 1
        key = (block, rank, constants, *parameters)
        compiled = self._compiled_by_signature.get(key)
        if compiled is None:
            try:
                compiled = self._compiled_by_signature[key] = self._check(binders, parameters, bracket, rank)
            except UnreadTensorList as unread:
                table = unread.parameter
            if compiled is None:
                binders[table] = ListBinder(binders[table])
                return self._prepare(bracket, args, {})
        if compiled.captures:
            warn_of_changes(compiled.captures)
        for index in compiled.written:
            if isinstance(written := args[index], np.ndarray) and not written.flags.writeable:
                raise InvalidVal(
                    f"`{binders[index].name}` is read-only, but the kernel writes to it",
                    "pass a copy that can be written",
                )
        if compiled.needs_a_core_per_block:
            has_cube = compiled.executable.has_cube
            cores = min(options.current().vector_cores // (1 + has_cube), MAX_BLOCKS)
            if math.prod(grid) > cores:
                raise RuntimeFailure(
                    f"`{self._source.name}` needs a {'cube' if has_cube else 'vector'} core for each of its "
                    f"{math.prod(grid)} blocks, and the chip has {cores}",
                    "launch fewer blocks and loop in each, or set simtemu.options(vector_cores=...)",
                )
        return compiled, words, args

    def _in_order(self, args: tuple[object, ...], kwargs: dict[str, object]) -> tuple[object, ...]:
        try:
            bound = self.__signature__.bind(*args, **kwargs)
        except TypeError as error:
            parameters = ", ".join(self.__signature__.parameters)
            raise InvalidType(
                f"{self._source.name}({parameters}): {error}", "pass one argument for each parameter"
            ) from None
        bound.apply_defaults()
        return tuple(bound.arguments.values())

    def _make_binders(self, constants: Constants) -> list[Binder[Annotation]]:
        source, named, binders = self._source, dict(constants), []
        if self._arch is not NpuArch.DAV_3510:
            raise NotSupported(
                f"`{source.name}` is for {self._arch.name}, and simtemu emulates only the Ascend 950",
                'leave `arch` out, or make it "3510"',
            )
        for position, (name, parameter) in enumerate(self.__signature__.parameters.items(), 1):
            datatype = named.get(self._datatype.names.get(name, "")) if self._datatype else None
            try:
                if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                    raise InvalidType(
                        "a kernel cannot take `*` or `**` parameters", "name and annotate each one"
                    )
                binders.append(binder_for(source, name, named, datatype, bool(self._max_threads)))
                if isinstance(binders[-1], TilingBinder) and position < len(self.__signature__.parameters):
                    raise InvalidType(
                        f"the tiling data `{name}` must be the last parameter", "move it to the end"
                    )
            except PyptoProError as error:
                error.location = error.location or source.parameter_location(name)
                raise
        return self._binders.setdefault(constants, binders)

    def _check(
        self,
        binders: list[Binder[Annotation]],
        parameters: list[KernelParameter],
        bracket: Bracket,
        rank: int,
    ) -> _Compiled:
        with jit.compiling():
            environment = Environment(
                dict(bracket.constants),
                rank if bracket.block else None,
                self._source.counts_fp4_bytes,
                self._is_pipelined,
            )
            program, first_words, captures = check(
                self._source, parameters, environment, bracket.block, self._auto_mutex
            )
        addresses = {
            index: first_words[index]
            for index, binder in enumerate(binders)
            if isinstance(binder, MemoryBinder | ListBinder)
        }
        written = sorted(written_parameters(program) & addresses.keys())
        for hidden in listed_tensors(parameters).values():
            addresses |= hidden
        tools = (self._debugger(),) if program.all_of(n.Breakpoint) else ()
        executable = Executable(program, addresses, [binder.name for binder in binders], tools)
        has_grid_barrier = any(isinstance(node, n.Barrier) and node.scope == "grid" for node in program.nodes)
        return _Compiled(executable, written, has_grid_barrier or not bracket.block, captures)


def _is_count(value: object) -> TypeGuard[SupportsInt]:
    if type(value) is not int and (isinstance(value, bool) or not isinstance(value, Integral)):
        return False
    return int(value) > 0


def _dim3(value: object, role: str, limit: int) -> Dim3:
    if type(value) is int and 0 < value <= limit:
        return value, 1, 1
    axes = value if isinstance(value, tuple | list) else [value]
    counts = [int(axis) for axis in axes if _is_count(axis)]
    if not 1 <= len(counts) == len(axes) <= 3:
        raise InvalidShape(
            f"a {role} is a positive int, or a tuple of 1 to 3 of them, not {value!r}",
            "for example 32 or (8, 4); divide with `//`, and round up",
        )
    x, y, z = (*counts, 1, 1)[:3]
    if x * y * z > limit:
        unit, hint = ("blocks", "loop in each block") if role == "grid" else ("threads", "raise max_threads")
        raise OutOfRange(f"a {role} of {x * y * z} {unit} is over the limit of {limit}", hint)
    return x, y, z


def _at_caller(error: PyptoProError) -> PyptoProError:
    """Point an error at the host's line, unless it has one. Our own frames would tell the user nothing."""
    error.location = error.location or caller_location(sys._getframe(1))
    return error.with_traceback(None)
