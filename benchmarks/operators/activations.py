"""Activations in FP32, one for each of `erf`, `tanh` and `exp`."""

import math

import numpy as np
import pypto_pro.language as pl
from scipy.special import expit, ndtr

from kernels.cases import Case, ceil_div, uniform

THREADS = 512
# `1 + erf` and `1 + tanh` cancel for negative arguments.
TOLERANCES = {"tolerance": 1e-5, "absolute_tolerance": 2e-6}


@pl.jit(mode="simt", max_threads=THREADS)
def gelu(x: pl.Tensor[[pl.STATIC], pl.DT_FP32], out: pl.Tensor[[pl.STATIC], pl.DT_FP32]):
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i < x.shape[0]:
        value = x[i]
        out[i] = 0.5 * value * (1.0 + pl.simt.erf(value * math.sqrt(0.5)))


def gelu_case(elements: int) -> Case:
    x = uniform(elements, -4, 4)
    out = np.empty_like(x)
    launch = gelu[ceil_div(elements, THREADS), THREADS]
    return Case(lambda: launch(x, out), (x,), (out,), lambda: (x * ndtr(x.astype(np.float64)),), **TOLERANCES)


@pl.jit(mode="simt", max_threads=THREADS)
def gelu_tanh(x: pl.Tensor[[pl.STATIC], pl.DT_FP32], out: pl.Tensor[[pl.STATIC], pl.DT_FP32]):
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i < x.shape[0]:
        value = x[i]
        inner = math.sqrt(2 / math.pi) * (value + 0.044715 * value * value * value)
        out[i] = 0.5 * value * (1.0 + pl.simt.tanh(inner))


def gelu_tanh_case(elements: int) -> Case:
    x = uniform(elements, -4, 4)
    out = np.empty_like(x)
    launch = gelu_tanh[ceil_div(elements, THREADS), THREADS]

    def reference() -> tuple[np.ndarray]:
        wide = x.astype(np.float64)
        return (wide / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * wide * (1 + 0.044715 * wide**2))),)

    return Case(lambda: launch(x, out), (x,), (out,), reference, **TOLERANCES)


@pl.jit(mode="simt", max_threads=THREADS)
def swiglu(
    gate: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    up: pl.Tensor[[pl.STATIC], pl.DT_FP32],
    out: pl.Tensor[[pl.STATIC], pl.DT_FP32],
):
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    if i < gate.shape[0]:
        value = gate[i]
        out[i] = value / (1.0 + pl.simt.exp(-value)) * up[i]


def swiglu_case(elements: int) -> Case:
    gate, up = uniform(elements, -8, 8), uniform(elements, -1, 1, seed=1)
    out = np.empty_like(gate)
    launch = swiglu[ceil_div(elements, THREADS), THREADS]

    def reference() -> tuple[np.ndarray]:
        return (expit(gate.astype(np.float64)) * gate * up,)

    return Case(lambda: launch(gate, up, out), (gate, up), (out,), reference, tolerance=1e-5)
