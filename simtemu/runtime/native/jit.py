"""Compiles a module with Numba's target machine and loads it, through the compile cache.

The modules are vector code already, so they skip the typing, wrappers and loop vectoriser of Numba's Python
pipeline, which would take most of the time. Each gets an MCJIT engine of its own rather than a place in
Numba's, because an engine can free its code only as a whole.
"""

from __future__ import annotations

import gc
import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any, TypeAlias, TypedDict  # noqa: TID251
from weakref import WeakValueDictionary
from zipimport import zipimporter

import llvmlite
import numba
from llvmlite import binding, ir
from numba.core.compiler_lock import global_compiler_lock

from simtemu import _package
from simtemu.codegen import target
from simtemu.codegen.code import EXTERNAL_PREFIX, SHARED_PREFIX, SharedRoutine, shared_routines
from simtemu.errors import RuntimeFailure
from simtemu.runtime.native import cache as disk

Notes: TypeAlias = Sequence[Any]
"""The caller's facts about a function, which are cached with its code. `Any`, since they go through JSON."""
Build = Callable[[str], tuple[ir.Module, Notes]]
"""Takes a symbol, and returns a module that defines a function with that name."""

_PASSES = ("sroa", "simplify_cfg", "instruction_combine", "jump_threading", "simplify_cfg", "aggressive_dce")


class _Header(TypedDict):
    """The line of JSON that precedes the object code in a cache entry."""

    imports: list[str]
    notes: Notes


@dataclass(frozen=True, eq=False)
class NativeCode:
    """A loaded function. Its machine code is freed with this object."""

    address: int
    notes: Notes
    engine: binding.ExecutionEngine


_loaded: WeakValueDictionary[str, NativeCode] = WeakValueDictionary()
_shared: dict[str, NativeCode] = {}
"""Shared routines are never freed. Their number is bounded: one for each routine and its dtypes."""


@contextmanager
def compiling() -> Iterator[None]:
    """Hold Numba's compiler lock, and set the interpreter up for compiling.

    The recursion limit is raised to cover a kernel's deepest nesting. The garbage collector is paused, since
    it would scan the compiler's many small objects again and again.
    """
    with global_compiler_lock:
        limit, collecting = sys.getrecursionlimit(), gc.isenabled()
        sys.setrecursionlimit(limit + 8000)
        gc.disable()
        try:
            yield
        finally:
            sys.setrecursionlimit(limit)
            if collecting:
                gc.enable()


def load(description: str, build: Build, dump: Path | None = None) -> NativeCode:
    """Load the function that `build` defines. `description` is the cache key, so it must determine the code.

    With `dump`, the cache is not read, and the LLVM IR and assembly are written to files with that stem.
    """
    key = _key(description)
    with global_compiler_lock:
        found = None if dump else _loaded.get(key) or _from_disk(key)
        code = _loaded[key] = found or _compile(key, build, dump)
        return code


def load_shared(routine: SharedRoutine) -> NativeCode:
    if routine.symbol not in _shared:
        _shared[routine.symbol] = load(routine.symbol, lambda name: (routine.define(name), ()))
    return _shared[routine.symbol]


def _key(description: str) -> str:
    return hashlib.sha256(f"{_versions()}\n{description}".encode(errors="backslashreplace")).hexdigest()[:40]


def _compile(key: str, build: Build, dump: Path | None) -> NativeCode:
    module, notes = build(f"simtemu_{key}")
    for routine in shared_routines(module).values():
        load_shared(routine)
    declared = [each.name for each in module.functions if each.is_declaration]
    header = json.dumps(
        {"imports": [name for name in declared if not name.startswith("llvm.")], "notes": notes}
    )
    parsed = optimized(module)
    if dump:
        dump.with_name(f"{dump.name}.ll").write_text(str(parsed), encoding="utf-8")
        dump.with_name(f"{dump.name}.s").write_text(
            target.machine().emit_assembly(parsed.clone()), encoding="utf-8"
        )
    code = target.machine().emit_object(parsed)
    disk.write(key, header.encode() + b"\n" + code)
    return _link(key, json.loads(header), code)


def _from_disk(key: str) -> NativeCode | None:
    """A cached function, if the cache also still has every shared routine that it calls."""
    if (entry := disk.read(key)) is None:
        return None
    text, _, code = entry.partition(b"\n")
    header = json.loads(text)
    for symbol in header["imports"]:
        if symbol.startswith(SHARED_PREFIX) and symbol not in _shared:
            if (routine := _from_disk(_key(symbol))) is None:
                return None
            _shared[symbol] = routine
    return _link(key, header, code)


def _link(key: str, header: _Header, code: bytes) -> NativeCode:
    for symbol in header["imports"]:
        if symbol.startswith(SHARED_PREFIX):
            binding.add_symbol(symbol, _shared[symbol].address)
        elif symbol.startswith(EXTERNAL_PREFIX):
            home, name = symbol.removeprefix(EXTERNAL_PREFIX).split(":", 1)
            binding.add_symbol(symbol, import_module(home).address(name))
    engine = target.new_engine()
    for symbol in header["imports"]:
        # The engine would link a missing function to address 0, and the first call would crash.
        if not binding.address_of_symbol(symbol):
            name = symbol.removeprefix(EXTERNAL_PREFIX)
            raise RuntimeFailure(f"this kernel needs the C function `{name}`, which this system lacks")
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return NativeCode(engine.get_function_address(f"simtemu_{key}"), header["notes"], engine)


def optimized(module: ir.Module) -> binding.ModuleRef:
    machine = target.machine()
    module.triple, module.data_layout = target.description()[0], str(machine.target_data)
    # LLVM keeps the constants and types of a module until its context is freed.
    parsed = binding.parse_assembly(str(module), binding.create_context())
    parsed.verify()
    builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=1))
    passes = binding.create_new_module_pass_manager()
    for name in _PASSES:
        getattr(passes, f"add_{name}_pass")()
    passes.run(parsed, builder)
    return parsed


@cache
def _versions() -> str:
    """The part of the cache key that all functions share: versions, the target, and our source's mtimes."""
    root = os.path.dirname(_package.__file__)
    stamps = []
    if isinstance(loader := _package.__spec__.loader, zipimporter):  # A zip file has no folder to walk.
        status = os.stat(loader.archive)
        stamps.append((loader.archive, status.st_size, status.st_mtime_ns))
    for folder, subfolders, files in os.walk(root):
        subfolders[:] = sorted(each for each in subfolders if each != "__pycache__")
        for file in sorted(files):
            if file.endswith(".py"):
                status = os.stat(os.path.join(folder, file))
                stamps.append((file, status.st_size, status.st_mtime_ns))
    releases = _package.VERSION, numba.__version__, llvmlite.__version__
    return repr((releases, numba.config.OPT, target.description(), stamps))
