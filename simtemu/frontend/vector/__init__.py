"""The `vf.*` functions of a bare `@pl.vector_function`, which work on 256-byte registers.

`operands` has the terms and the checks that all rules share, and `addresses` finds the bytes of an access.
The other files are rules. What they compute is in `numerics.registers`, and is shared with `simtemu.asc`.
"""
