"""Operators that find their elements by indices from data, in rows of uneven length, and by `//` and `%`."""

import numpy as np
import pypto_pro.language as pl

from benchmarks.operators.ragged import row_offsets
from kernels.cases import Case, ceil_div, integers, uniform

THREADS = 256
EXPERTS = 16
CHOICES = 2
HIDDEN = 768
DISCOUNT = 0.99
SIDE = 28
CHANNELS = 96
WINDOW = 7
SHIFT = WINDOW // 2


@pl.jit(mode="simt", max_threads=THREADS)
def moe_combine(
    rows: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
    slots: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_INT32],
    weights: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC, pl.STATIC], pl.DT_FP32],
):
    """The weighted sum of the rows that its experts made for each token. A dropped choice has slot -1."""
    token = pl.simt.block_idx().x
    for column in pl.range(pl.simt.thread_idx().x, out.shape[1], THREADS):
        total = 0.0
        for choice in pl.range(slots.shape[1]):
            slot = slots[token, choice]
            if slot >= 0:
                total += weights[token, choice] * rows[slot, column]
        out[token, column] = total


def moe_combine_case(elements: int) -> Case:
    """The rows are sorted by expert, and about one choice in twenty is dropped."""
    tokens = ceil_div(elements, CHOICES * HIDDEN)
    experts = integers(tokens * CHOICES, 0, EXPERTS)
    slots = experts.argsort(kind="stable").argsort().astype(np.int32).reshape(tokens, CHOICES)
    slots[uniform(slots.shape, 0, 1, seed=2) < 0.05] = -1
    rows, weights = uniform((slots.size, HIDDEN), -1, 1), uniform(slots.shape, 0, 1, seed=1)
    out = np.empty((tokens, HIDDEN), np.float32)
    launch = moe_combine[tokens, THREADS]
    inputs = (rows, slots, weights)

    def reference() -> tuple[np.ndarray]:
        kept = np.where(slots >= 0, weights, 0)
        return (sum(kept[:, [choice]] * rows[slots[:, choice]] for choice in range(CHOICES)),)

    return Case(lambda: launch(*inputs, out), inputs, (out,), reference)


@pl.jit(mode="simt", max_threads=THREADS)
def discounted_returns(
    rewards: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    offsets: pl.Tensor[[pl.STATIC], pl.DT_INT32],
    out: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    discount: pl.DT_FP32,
):
    """The discounted sum of the rewards from each step on. A thread walks one episode from its end."""
    episode = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if episode < offsets.shape[0] - 1:
        start = offsets[episode]
        step = offsets[episode + 1] - 1
        total = 0.0
        while step >= start:
            total = rewards[step] + discount * total
            out[step] = total
            step -= 1


def discounted_returns_case(elements: int) -> Case:
    offsets = row_offsets(elements, 2, 30)
    rewards = uniform(offsets[-1], -1, 1)
    out = np.empty_like(rewards)
    launch = discounted_returns[ceil_div(len(offsets) - 1, THREADS), THREADS]
    inputs = (rewards, offsets)

    def reference() -> tuple[np.ndarray]:
        lengths, returns = np.diff(offsets), rewards.copy()
        for later_steps in range(1, lengths.max()):
            steps = offsets[1:][lengths > later_steps] - 1 - later_steps
            returns[steps] += np.float32(DISCOUNT) * returns[steps + 1]
        return (returns,)

    return Case(lambda: launch(*inputs, out, DISCOUNT), inputs, (out,), reference)


@pl.jit(mode="simt", max_threads=THREADS)
def window_partition(
    x: pl.Tensor[[pl.STATIC, CHANNELS], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC, CHANNELS], pl.DT_FP32],
    height: pl.DT_INT32,
    width: pl.DT_INT32,
    window: pl.DT_INT32,
    shift: pl.DT_INT32,
):
    """Swin's shifted windows: rolls each image up and left, and cuts it into squares. A row is a pixel."""
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i < out.shape[0] * CHANNELS:
        pixel = i // CHANNELS
        channel = i % CHANNELS
        across = width // window
        down = height // window
        square = pixel // (window * window)
        column = (square % across * window + pixel % window + shift) % width
        row = (square // across % down * window + pixel // window % window + shift) % height
        image = square // (across * down)
        out[pixel, channel] = x[(image * height + row) * width + column, channel]


def window_partition_case(elements: int) -> Case:
    images = uniform((ceil_div(elements, SIDE * SIDE * CHANNELS), SIDE, SIDE, CHANNELS), -1, 1)
    x = images.reshape(-1, CHANNELS)
    out = np.empty_like(x)
    launch = window_partition[ceil_div(out.size, THREADS), THREADS]

    def reference() -> tuple[np.ndarray]:
        rolled = np.roll(images, (-SHIFT, -SHIFT), (1, 2))
        squares = rolled.reshape(-1, WINDOW, SIDE // WINDOW, WINDOW, CHANNELS).swapaxes(1, 2)
        return (squares.reshape(x.shape),)

    return Case(lambda: launch(x, out, SIDE, SIDE, WINDOW, SHIFT), (x,), (out,), reference)
