"""The kernels that the benchmark knows."""

import kernels
import simtemu
from benchmarks import variants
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
NAMES = (*kernels.NAMES, *variants.NAMES)

# Still more than one block, since a launch of one block does not load the parallel launcher.
SMALL = 4096


def make_case(name: str, elements: int) -> Case:
    simtemu.install()
    return (variants if name in variants.NAMES else kernels).make_case(name, elements)


def warm_up() -> None:
    """Loads the compiler and the launcher, with a kernel that is not one of those being measured."""
    case = make_case("scale", SMALL)
    with simtemu.options(workers=2):  # So small a launch would otherwise do without the parallel grid.
        case.launch()
