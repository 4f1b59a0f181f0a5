"""The CPU that Numba compiles for, which NUMBA_CPU_NAME can change."""

from functools import cache

import numba
from llvmlite import binding
from numba.core.registry import cpu_target


@cache
def description() -> tuple[str, str, str]:
    """Its triple, its name and its features."""
    triple, name, features = cpu_target.target_context.codegen().magic_tuple()
    return triple, name, features


@cache
def has(feature: str) -> bool:
    return f"+{feature}" in description()[2].split(",")


def has_mask_registers() -> bool:
    """AVX-512, with which a load or a store of some lanes is one instruction, at any element size."""
    return has("avx512bw") and has("avx512vl")


def is_amd() -> bool:
    return description()[1].startswith("znver")


@cache
def machine() -> binding.TargetMachine:
    """Numba's own target machine. It is private to Numba, so only tested releases are accepted."""
    return cpu_target.target_context.codegen()._tm


def new_engine() -> binding.ExecutionEngine:
    """An empty JIT engine, which only loads object files. It takes a target machine for itself."""
    unused = binding.Target.from_triple(description()[0]).create_target_machine(jit=True)
    return binding.create_mcjit_compiler(
        binding.parse_assembly(""), unused, use_lmm=numba.config.USE_LLVMLITE_MEMORY_MANAGER
    )
