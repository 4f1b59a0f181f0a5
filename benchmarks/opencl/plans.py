"""How each OpenCL program is launched."""

from dataclasses import dataclass
from importlib import import_module

from kernels.cases import Case, ceil_div


@dataclass(frozen=True)
class Plan:
    items: tuple[int, ...]
    """Work-items along each axis, before rounding up to whole groups."""
    group: tuple[int, ...]
    constants: dict[str, float]
    accumulates: bool = False
    """Whether the outputs must be cleared before each launch."""

    @property
    def global_size(self) -> tuple[int, ...]:
        return tuple(ceil_div(items, size) * size for items, size in zip(self.items, self.group, strict=True))

    @property
    def build_options(self) -> list[str]:
        return [f"-D{name}={value!r}" for name, value in {"GROUP": self.group[0], **self.constants}.items()]


def item_per_element(array, group, accumulates=False, **constants):
    return Plan((array.size,), (group,), {"N": array.size, **constants}, accumulates)


def on_matrix(matrix, items, group, **constants):
    return Plan(items, group, {"ROWS": matrix.shape[0], "WIDTH": matrix.shape[1], **constants})


def item_per_cell(matrix, group, **constants):
    return on_matrix(matrix, matrix.shape[::-1], group, **constants)


def item_per_row(matrix, group):
    return on_matrix(matrix, (len(matrix),), (group,))


def group_per_row(matrix, group, **constants):
    return on_matrix(matrix, (len(matrix) * group,), (group,), **constants)


def histogram(values, counts, group, share=1 << 14):
    constants = {"N": values.size, "BINS": counts.size, "SHARE": share}
    return Plan((ceil_div(values.size, share) * group,), (group,), constants, accumulates=True)


def saxpy(x):
    ours = import_module("benchmarks.variants.streaming")
    items = ours.saxpy_blocks(x.size) * ours.THREADS
    return Plan((items,), (ours.THREADS,), {"N": x.size, "FACTOR": ours.FACTOR})


def constant(kernel, name):
    return getattr(import_module(f"kernels.{kernel}"), name)


# Each takes the case's first input and its output.
PLANS = {
    "cast": lambda x, out: item_per_element(out, 1024),
    "scale": lambda x, out: item_per_element(out, 1024, FACTOR=constant("scale", "FACTOR")),
    "gather": lambda x, out: item_per_cell(out, (256, 1)),
    "softmax": lambda x, out: group_per_row(x, 32),
    "rmsnorm": lambda x, out: group_per_row(x, 32, EPSILON=constant("rmsnorm", "EPSILON")),
    "histogram": lambda x, out: histogram(x, out, 32),
    "reduction": lambda x, out: group_per_row(x, constant("reduction", "THREADS")),
    "scan": lambda x, out: group_per_row(x, constant("scan", "THREADS")),
    "transpose": lambda x, out: item_per_cell(x, (16, 16)),
    "spmv": lambda x, out: item_per_element(out, 256),
    "mandelbrot": lambda x, out: item_per_cell(out, (32, 8), MAX_STEPS=constant("mandelbrot", "MAX_STEPS")),
    "row_copy": lambda x, out: item_per_row(x, 256),
    "row_sum": lambda x, out: item_per_row(x, 256),
    "stencil": lambda x, out: item_per_cell(out, (16, 16)),
    "bias_add": lambda x, out: on_matrix(x, (x.size,), (256,)),
    "saxpy": lambda x, out: saxpy(x),
    "half_multiply_add": lambda x, out: item_per_element(out, 512),
    "collatz": lambda x, out: item_per_element(out, 256),
    "gm_histogram": lambda x, out: item_per_element(x, 256, accumulates=True),
}


def plan_for(name: str, case: Case) -> Plan:
    return PLANS[name](case.inputs[0], case.outputs[0])
