"""Reference kernels in plain PyPTO Pro, one to a module, each beside its NumPy reference.

The modules import `pypto_pro.language`, so call `simtemu.install()` first, or use `simtemu run`:

    case = kernels.make_case("softmax", 100_000)
    case.launch()
    case.check()

To add a kernel, give its module a `case(elements)` function and list it in `NAMES`.
"""

from importlib import import_module

from kernels.cases import Case

NAMES = (
    "cast",
    "scale",
    "gather",
    "softmax",
    "rmsnorm",
    "histogram",
    "reduction",
    "scan",
    "transpose",
    "spmv",
    "mandelbrot",
    "mxfp8",
    "mixed",
    "layernorm",
    "topk",
    "matmul",
    "mx_linear",
    "attention",
    "router",
)


def make_case(name: str, elements: int) -> Case:
    """Sets up the named kernel on seeded data of about `elements` elements."""
    return import_module(f"kernels.{name}").case(elements)
