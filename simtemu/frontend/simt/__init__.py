"""The `pl.simt` functions. Importing this package makes a builtin of each row of the table of operations."""

from simtemu.frontend.simt import atomics, context, conversions, groups, table, warps

__all__ = ["atomics", "context", "conversions", "groups", "warps"]

table.register()
