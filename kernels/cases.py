"""The shape that every reference kernel is offered in, and helpers for making its data."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

# An outer kernel may have one block for each vector core, and the smaller Ascend 950 models have 56.
VECTOR_CORES = 56
CUBE_CORES = VECTOR_CORES // 2

# Repeated, this byte makes a tiny negative float or a huge integer, which no kernel here computes.
POISON = 0xA5


@dataclass(frozen=True)
class Case:
    """A kernel with its data. `launch` may be repeated, and fills `outputs` afresh each time."""

    launch: Callable[[], None]
    inputs: tuple[np.ndarray, ...]
    outputs: tuple[np.ndarray, ...]
    reference: Callable[[], tuple[np.ndarray, ...]]
    tolerance: float = 0.0
    """Largest relative difference from the reference. With 0, the bits must be the same."""
    absolute_tolerance: float = 0.0
    """Added to a nonzero `tolerance`, for results that cancel to nearly zero."""

    @cached_property
    def expected(self) -> tuple[np.ndarray, ...]:
        return self.reference()

    def poison_outputs(self) -> None:
        """Overwrites the outputs, so that an earlier launch cannot pass for the next one."""
        for output in self.outputs:
            output.view(np.uint8).fill(POISON)

    def check(self) -> None:
        """Raises AssertionError unless the outputs hold what the reference computes."""
        for output, expected in zip(self.outputs, self.expected, strict=True):
            if self.tolerance:
                np.testing.assert_allclose(
                    output, expected, self.tolerance, self.absolute_tolerance, equal_nan=False
                )
            else:
                np.testing.assert_array_equal(bits(output), bits(expected), strict=True)


def bits(array: np.ndarray) -> np.ndarray:
    return array.view(f"u{array.itemsize}")


def ceil_div(count: int, size: int) -> int:
    return -(-count // size)


def matrix_shape(elements: int, widest: int) -> tuple[int, int]:
    """Rows and width for about `elements` elements. Small ones get an odd width, to exercise the guards."""
    width = min(widest, 2 * math.isqrt(elements) + 1)
    return ceil_div(elements, width), width


def uniform(shape: int | tuple[int, ...], low: float, high: float, seed: int = 0) -> np.ndarray:
    return np.random.default_rng(seed).random(shape, np.float32) * (high - low) + low


def integers(shape: int | tuple[int, ...], low: int, high: int) -> np.ndarray:
    return np.random.default_rng(0).integers(low, high, shape, np.int32)
