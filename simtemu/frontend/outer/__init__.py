"""The `pl.*` functions of outer kernels. Importing this package makes the builtins."""

from simtemu.frontend.outer import (
    allocation,
    cores,
    elementwise,
    numbers,
    pointers,
    refusals,
    squeezed,
    transfers,
)

__all__ = ["allocation", "cores", "elementwise", "numbers", "pointers", "refusals", "squeezed", "transfers"]
