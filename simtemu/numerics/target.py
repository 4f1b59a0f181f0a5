"""The CPU that Numba compiles for, which NUMBA_CPU_NAME can change."""

from functools import cache

from numba.core.registry import cpu_target


@cache
def description() -> tuple[str, str, str]:
    """Its triple, its name and its features."""
    triple, name, features = cpu_target.target_context.codegen().magic_tuple()
    return triple, name, features


@cache
def has(feature: str) -> bool:
    return f"+{feature}" in description()[2].split(",")
