"""The kernels that the benchmark knows."""

from importlib import import_module

import kernels
import simtemu
from benchmarks import held_out, operators, variants
from kernels.cases import Case

TEN = (
    "cast",
    "gather",
    "softmax",
    "rmsnorm",
    "histogram",
    "reduction",
    "scan",
    "transpose",
    "spmv",
    "mandelbrot",
)
# Every kernel of a group has an OpenCL twin.
GROUPS = {
    "reference": TEN,
    "variants": ("scale", *variants.NAMES),
    "operators": operators.NAMES,
    "held-out": held_out.NAMES,
}
TWINNED = tuple(name for names in GROUPS.values() for name in names)
TUNED = tuple(name for name in TWINNED if name not in held_out.NAMES)

MODULES = {
    name: f"{package.__name__}.{home}"
    for package in (variants, operators, held_out)
    for name, home in package.HOMES.items()
}
NAMES = (*kernels.NAMES, *MODULES)

# Still more than one block, since a launch of one block does not load the parallel launcher.
SMALL = 4096


def make_case(name: str, elements: int) -> Case:
    simtemu.install()
    if name in MODULES:
        return getattr(import_module(MODULES[name]), f"{name}_case")(elements)
    return kernels.make_case(name, elements)


def warm_up() -> None:
    """Loads the compiler and the launcher, with a shape that is not one of those being measured."""
    case = make_case("scale", SMALL)
    with simtemu.options(workers=2):  # So small a launch would otherwise do without the parallel grid.
        case.launch()
