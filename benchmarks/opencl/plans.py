"""The ways in which each OpenCL program may be launched. The first of them needs no extension."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module

import numpy as np

from benchmarks.opencl.peers import Peer
from kernels.cases import Case, ceil_div

LINES = ((256,), (32,), (1024,), (4096,))
RECTANGLES = ((256, 1), (16, 16), (32, 8), (1024, 1), (256, 16))
SQUARES = ((16, 16), (8, 8), (32, 32), (64, 64))

# Each feature is a macro in the programs, and needs these extensions.
FEATURES = {
    "SUB_GROUPS": {"cl_intel_subgroups", "cl_intel_required_subgroup_size"},
    "FLOAT_ATOMICS": {"cl_ext_float_atomics"},
}


@dataclass(frozen=True)
class Plan:
    items: tuple[int, ...]
    """Work-items along each axis, before rounding up to whole groups."""
    group: tuple[int, ...]
    constants: dict[str, float]
    scalars: tuple[np.generic, ...] = ()
    """The arguments that our kernel, too, gets only at run time."""
    feature: str | None = None
    accumulates: bool = False
    """Whether the outputs must be cleared before each launch."""
    fuses: bool = False
    """Whether fused multiply-adds may change a result that is exact on our side."""

    @property
    def global_size(self) -> tuple[int, ...]:
        return tuple(ceil_div(items, size) * size for items, size in zip(self.items, self.group, strict=True))

    @property
    def build_options(self) -> list[str]:
        options = [
            f"-D{name}={value!r}" for name, value in {"GROUP": self.group[0], **self.constants}.items()
        ]
        if self.feature:
            options += [f"-D{self.feature}", "-cl-std=CL3.0", "-cl-uniform-work-group-size"]
        return options

    @property
    def title(self) -> str:
        sizes = "\N{MULTIPLICATION SIGN}".join(map(str, self.group))
        return f"{sizes}, {self.feature.lower().replace('_', ' ')}" if self.feature else sizes

    def suits(self, peer: Peer) -> bool:
        has_extensions = FEATURES.get(self.feature, set()) <= set(peer.device.extensions.split())
        return has_extensions and math.prod(self.group) <= peer.device.max_work_group_size


Groups = tuple[tuple[int, ...], ...]


def grid(items: tuple[int, ...], groups: Groups, **constants: float) -> list[Plan]:
    """Leaves out a group that is wider than the work, unless all are."""
    fitting = [group for group in groups if group[0] <= items[0]] or [min(groups)]
    return [Plan(items, group, constants) for group in fitting]


def amended(plans: list[Plan], **changes: object) -> list[Plan]:
    return [replace(plan, **changes) for plan in plans]


def fused(plans: list[Plan]) -> list[Plan]:
    return amended(plans, fuses=True)


def with_integers(plans: list[Plan], *scalars: int) -> list[Plan]:
    return amended(plans, scalars=tuple(map(np.int32, scalars)))


def with_float_atomics(plans: list[Plan]) -> list[Plan]:
    return amended(plans + amended(plans, feature="FLOAT_ATOMICS"), accumulates=True)


def sides(matrix: np.ndarray) -> dict[str, int]:
    return {"ROWS": matrix.shape[0], "WIDTH": matrix.shape[1]}


def item_per_element(array: np.ndarray, **constants: float) -> list[Plan]:
    return grid((array.size,), LINES, N=array.size, **constants)


def item_per_cell(matrix: np.ndarray, groups: Groups = RECTANGLES, **constants: float) -> list[Plan]:
    return grid(matrix.shape[::-1], groups, **sides(matrix), **constants)


def item_per_row(matrix: np.ndarray) -> list[Plan]:
    return grid((len(matrix),), LINES, **sides(matrix))


def group_per_row(matrix: np.ndarray, group: int) -> list[Plan]:
    return [Plan((len(matrix) * group,), (group,), sides(matrix))]


def warp_per_row(rows: int, rows_per_group: int = 1, **constants: float) -> list[Plan]:
    """Only sub-groups let several rows share a work-group."""
    plain = [Plan((lanes, rows), (lanes, 1), constants) for lanes in (32, 8, 128)]
    return plain + [
        Plan((lanes, rows), (lanes, rows_per_group), constants, feature="SUB_GROUPS") for lanes in (8, 16, 32)
    ]


def constant(module: str, name: str) -> float:
    return getattr(import_module(module), name)


def histogram(values: np.ndarray, counts: np.ndarray, share: int = 1 << 14) -> list[Plan]:
    constants = {"N": values.size, "BINS": counts.size, "SHARE": share}
    shares = ceil_div(values.size, share)
    return [Plan((shares * group,), (group,), constants, accumulates=True) for group in (32, 8, 256, 1024)]


def saxpy(x: np.ndarray, y: np.ndarray, out: np.ndarray) -> list[Plan]:
    ours = import_module("benchmarks.variants.streaming")
    return grid((ours.saxpy_blocks(x.size) * ours.THREADS,), LINES, N=x.size, FACTOR=ours.FACTOR)


def resize(x: np.ndarray, out: np.ndarray) -> list[Plan]:
    source_side, side = x.shape[-1], out.shape[-1]
    groups = tuple((*group, 1) for group in RECTANGLES)
    plans = grid(out.shape[::-1], groups, SIDE=side, SOURCE_SIDE=source_side)
    return amended(plans, scalars=(np.float32(source_side / side),), fuses=True)


def im2col(x: np.ndarray, out: np.ndarray) -> list[Plan]:
    ours = import_module("benchmarks.operators.windows")
    return with_integers(item_per_element(out), *x.shape[1:], ours.WINDOW, ours.PADDING)


def max_pool(x: np.ndarray, out: np.ndarray) -> list[Plan]:
    ours = import_module("benchmarks.operators.windows")
    return with_integers(item_per_element(out), *x.shape[1:], ours.WINDOW, ours.POOL_STRIDE, ours.PADDING)


def rope(x: np.ndarray, cosines: np.ndarray, sines: np.ndarray, out: np.ndarray) -> list[Plan]:
    tokens, heads, pairs = *x.shape[:2], cosines.shape[1]
    groups = ((pairs, heads, 1), (pairs, 1, 1), (pairs, heads, 8))
    return fused(grid((pairs, heads, tokens), groups, TOKENS=tokens, HEADS=heads, PAIRS=pairs))


def conv1d(x: np.ndarray, weights: np.ndarray, out: np.ndarray) -> list[Plan]:
    return fused(item_per_cell(x, tuple((*line, 1) for line in LINES), TAPS=weights.shape[1]))


def pixel_shuffle(x: np.ndarray, out: np.ndarray) -> list[Plan]:
    ours = import_module("benchmarks.operators.windows")
    return with_integers(item_per_element(out), ours.SIDE, ours.SIDE, ours.UPSCALE)


def batch_norm_moments(x: np.ndarray, moments: np.ndarray) -> list[Plan]:
    plans = group_per_row(x, constant("benchmarks.operators.exchanges", "THREADS"))
    return with_float_atomics(amended(plans, constants={**sides(x), "CHANNELS": len(moments)}))


def discounted_returns(rewards: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> list[Plan]:
    discount = np.float32(constant("benchmarks.held_out.indexing", "DISCOUNT"))
    return amended(item_per_element(offsets[1:]), scalars=(discount,), fuses=True)


def window_partition(x: np.ndarray, out: np.ndarray) -> list[Plan]:
    ours = import_module("benchmarks.held_out.indexing")
    plans = item_per_element(out, CHANNELS=ours.CHANNELS)
    return with_integers(plans, ours.SIDE, ours.SIDE, ours.WINDOW, ours.SHIFT)


def elementwise(*arrays: np.ndarray) -> list[Plan]:
    return item_per_element(arrays[-1])


# Each takes the case's inputs and then its outputs.
PLANS: dict[str, Callable[..., list[Plan]]] = {
    "cast": elementwise,
    "gather": lambda table, indices, out: item_per_cell(out),
    "softmax": lambda x, out: warp_per_row(len(x), **sides(x)),
    "rmsnorm": lambda x, weights, out: warp_per_row(
        len(x), **sides(x), EPSILON=constant("kernels.rmsnorm", "EPSILON")
    ),
    "histogram": histogram,
    "reduction": lambda x, out: group_per_row(x, constant("kernels.reduction", "THREADS")),
    "scan": lambda x, out: group_per_row(x, constant("kernels.scan", "THREADS")),
    "transpose": lambda x, out: item_per_cell(x, SQUARES),
    "spmv": elementwise,
    "mandelbrot": lambda reals, imaginaries, out: item_per_cell(
        out, MAX_STEPS=constant("kernels.mandelbrot", "MAX_STEPS")
    ),
    "scale": lambda x, out: item_per_element(out, FACTOR=constant("kernels.scale", "FACTOR")),
    "row_copy": lambda x, out: item_per_row(x),
    "row_sum": lambda x, out: item_per_row(x),
    "stencil": lambda x, out: item_per_cell(out),
    "bias_add": lambda x, bias, out: item_per_element(x, **sides(x)),
    "saxpy": saxpy,
    "half_multiply_add": elementwise,
    "collatz": elementwise,
    "gm_histogram": lambda values, counts: amended(item_per_element(values), accumulates=True),
    "table_lookup": elementwise,
    "resize": resize,
    "grid_sample": lambda image, ys, xs, out: fused(item_per_element(out, **sides(image))),
    "bucketize": lambda x, boundaries, out: item_per_element(out, BOUNDARIES=boundaries.size),
    "take_along_axis": lambda x, indices, out: item_per_cell(out, SOURCE_WIDTH=x.shape[1]),
    "segment_sum": elementwise,
    "embedding_bag": lambda table, indices, offsets, out: item_per_cell(out, ((16, 16), (16, 2), (16, 256))),
    "segment_softmax": lambda scores, offsets, out: warp_per_row(len(offsets) - 1, 8, ROWS=len(offsets) - 1),
    "repeat_interleave": lambda values, offsets, out: item_per_element(values),
    "im2col": im2col,
    "max_pool": max_pool,
    "permute": lambda x, sizes, strides, out: item_per_element(out, RANK=sizes.size),
    "pixel_shuffle": pixel_shuffle,
    "bitonic_sort": lambda x, out: group_per_row(x, x.shape[1]),
    "hadamard": lambda x, out: group_per_row(x, x.shape[1]),
    "argmax": lambda x, out: group_per_row(x, constant("benchmarks.operators.exchanges", "THREADS")),
    "batch_norm_moments": batch_norm_moments,
    "rope": rope,
    "complex_multiply": lambda a, b, out: fused(item_per_element(out[::2])),
    "rgb_to_yuv": lambda rgb, yuv: fused(item_per_row(rgb)),
    "conv1d": conv1d,
    "horner": lambda x, coefficients, out: fused(with_integers(item_per_element(out), coefficients.size)),
    "gaussian_mixture": lambda x, components, out: item_per_element(out, COMPONENTS=len(components)),
    "gelu": elementwise,
    "gelu_tanh": elementwise,
    "swiglu": elementwise,
    "scatter_add": lambda values, indices, out: with_float_atomics(item_per_element(values)),
    "index_add": lambda values, indices, out: with_float_atomics(item_per_cell(values, ((64, 4), (64, 64)))),
    "moe_combine": lambda rows, slots, weights, out: fused(item_per_cell(out, CHOICES=slots.shape[1])),
    "discounted_returns": discounted_returns,
    "window_partition": window_partition,
    "fft": lambda x, twiddles, out: group_per_row(x, len(twiddles)),
    "dequantize_int4": lambda packed, scales, zeros, out: item_per_cell(packed, SCALES=scales.shape[1]),
    "lstm_cell": lambda gates, cell, new_hidden, new_cell: item_per_cell(cell),
}


def plans_for(name: str, case: Case, peer: Peer) -> list[Plan]:
    return [plan for plan in PLANS[name](*case.inputs, *case.outputs) if plan.suits(peer)]
