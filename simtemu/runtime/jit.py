"""Compiles a module with Numba's target machine and loads it into Numba's JIT, through the compile cache.

The modules are vector code already, so they skip the typing, wrappers and loop vectoriser of Numba's Python
pipeline, which would take most of the time.
"""

from __future__ import annotations

import gc
import hashlib
import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple
from zipimport import zipimporter

import llvmlite
import numba
from llvmlite import binding, ir
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

import simtemu
from simtemu.errors import RuntimeFailure
from simtemu.numerics import target
from simtemu.numerics.code import EXTERNAL_PREFIX, SHARED_PREFIX, define_shared
from simtemu.runtime import cache as disk


class Native(NamedTuple):
    address: int
    notes: Any
    """What the builder gave beside the module, after a trip through JSON."""


Build = Callable[[str], tuple[ir.Module, Any]]
_PASSES = ("sroa", "simplify_cfg", "instruction_combine", "jump_threading", "simplify_cfg", "aggressive_dce")
_loaded: dict[str, Native] = {}


@contextmanager
def compiling() -> Iterator[None]:
    """Room to recurse as deep as a kernel may nest, and a pause from collecting the many small objects."""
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


def load(description: str, build: Build) -> Native:
    """The function that `build(name)` defines under that name. Equal descriptions must mean equal code."""
    key = hashlib.sha256(f"{_versions()}\n{description}".encode(errors="backslashreplace")).hexdigest()[:40]
    with global_compiler_lock:
        if key not in _loaded:
            _loaded[key] = _load(key, build)
        return _loaded[key]


@cache
def shared(symbol: str) -> int:
    """The address of a routine that all kernels share."""
    return load(symbol, lambda name: (define_shared(symbol, name), None)).address


def _load(key: str, build: Build) -> Native:
    name, codegen = f"simtemu_{key}", cpu_target.target_context.codegen()
    if not (internals := _internals(codegen)):
        return _load_uncached(codegen, name, build)
    machine, engine = internals
    entry = disk.read(key)
    if entry is None:
        module, notes = build(name)
        header = json.dumps({"externals": _externals(module), "notes": notes}).encode()
        entry = header + b"\n" + machine.emit_object(optimized(module, machine))
        disk.write(key, entry)
    header, _, code = entry.partition(b"\n")
    fields = json.loads(header)
    _resolve(fields["externals"])
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return Native(engine.get_function_address(name), fields["notes"])


def _internals(codegen: Any) -> tuple[binding.TargetMachine, binding.ExecutionEngine] | None:
    try:
        return codegen._tm, codegen._engine._ee
    except AttributeError:
        return None


def _load_uncached(codegen: Any, name: str, build: Build) -> Native:
    """The slow way round, for a Numba whose internals have moved."""
    module, notes = build(name)
    _resolve(_externals(module))
    library = codegen.create_library(name)
    library.add_ir_module(module)
    return Native(library.get_pointer_to_function(name), json.loads(json.dumps(notes)))


def optimized(module: ir.Module, machine: binding.TargetMachine) -> binding.ModuleRef:
    module.triple, module.data_layout = target.description()[0], str(machine.target_data)
    parsed = binding.parse_assembly(str(module))
    parsed.verify()
    builder = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(speed_level=1))
    passes = binding.create_new_module_pass_manager()
    for name in _PASSES:
        getattr(passes, f"add_{name}_pass")()
    passes.run(parsed, builder)
    return parsed


def _externals(module: ir.Module) -> list[str]:
    return [
        each.name for each in module.functions if each.is_declaration and not each.name.startswith("llvm.")
    ]


def _resolve(symbols: list[str]) -> None:
    for symbol in symbols:
        if symbol.startswith(SHARED_PREFIX):
            binding.add_symbol(symbol, shared(symbol))
        elif symbol.startswith(EXTERNAL_PREFIX):
            home, name = symbol.removeprefix(EXTERNAL_PREFIX).split(":", 1)
            binding.add_symbol(symbol, import_module(home).address(name))
        # The JIT engine would link a missing function to address 0, and the first call would crash.
        if not binding.address_of_symbol(symbol):
            name = symbol.removeprefix(EXTERNAL_PREFIX)
            raise RuntimeFailure(f"this kernel needs the C function `{name}`, which this system lacks")


@cache
def _versions() -> str:
    """All that decides the machine code besides a description, down to an edit of this package."""
    root = os.path.dirname(simtemu.__file__)
    stamps = []
    if isinstance(loader := simtemu.__spec__.loader, zipimporter):  # A zip file has no folder to walk.
        status = os.stat(loader.archive)
        stamps.append((loader.archive, status.st_size, status.st_mtime_ns))
    for folder, subfolders, files in os.walk(root):
        subfolders[:] = sorted(each for each in subfolders if each != "__pycache__")
        for file in sorted(files):
            if file.endswith(".py"):
                status = os.stat(os.path.join(folder, file))
                stamps.append((file, status.st_size, status.st_mtime_ns))
    releases = simtemu.__version__, numba.__version__, llvmlite.__version__
    return repr((releases, numba.config.OPT, target.description(), stamps))
