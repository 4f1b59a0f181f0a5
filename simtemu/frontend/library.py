"""Every `pl.*` function, gathered from the modules that hold the rules. `vector.library` has `vf.*`."""

from simtemu.frontend import routes
from simtemu.frontend.cube import products, shorthands, signals, ssbuf
from simtemu.frontend.outer import (
    allocation,
    cores,
    elements,
    mask_register,
    numbers,
    pointers,
    records,
    refusals,
    synchronization,
    tensor_lists,
    transfers,
)
from simtemu.frontend.outer.tile_operations import calls as tile_calls
from simtemu.frontend.simt import atomics, context, conversions, groups, table, warps
from simtemu.frontend.syntax import calls
from simtemu.frontend.values import debugging, ranges

_MODULES = (
    *(calls, debugging, ranges),
    *(atomics, context, conversions, groups, table, warps),
    *(products, routes, shorthands, signals, ssbuf),
    *(mask_register, records, tensor_lists),
    *(allocation, cores, elements, numbers, pointers, refusals, synchronization, tile_calls, transfers),
)
FUNCTIONS = [function for module in _MODULES for function in module.FUNCTIONS]
