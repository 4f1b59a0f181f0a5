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


def make_case(name: str, elements: int) -> Case:
    simtemu.install()
    return (variants if name in variants.NAMES else kernels).make_case(name, elements)
