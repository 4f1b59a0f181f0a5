"""What a watch costs, and how soon a breakpoint is reached."""

import sys
import warnings
from dataclasses import replace
from time import perf_counter

import numpy as np

import kernels
import simtemu
import simtemu.language as pl
from benchmarks.catalogue import make_case, warm_up
from benchmarks.processes import in_new_process
from benchmarks.results import Row, count, duration, slower
from benchmarks.sections.tools import overhead
from benchmarks.timing import race

THREADS = 1024


def watched(case):
    output = case.outputs[0]
    index = tuple(length // 2 for length in output.shape)

    def launch():
        with simtemu.watch(output, index) as watch:
            case.launch()
        if watch.accesses[-1].new.tobytes() != output[index].tobytes():
            raise AssertionError(f"the watch missed the last write:\n{watch}")

    return replace(case, launch=launch, reference=lambda: case.expected)


def watch(settings):
    """A watch against a plain launch"""
    if not settings.only:
        case = make_case("cast", settings.elements)
        yield slower(
            "Watch, cast, against a plain launch", *race(watched(case), case, seconds=settings.seconds)
        )
    yield from overhead("Watch", watched, kernels.NAMES, settings)


@pl.jit(mode="simt", max_threads=THREADS)
def stops_at_the_end(x: pl.Tensor[[pl.STATIC], pl.DT_FP32], out: pl.Tensor[[pl.STATIC], pl.DT_FP32]):
    i = pl.simt.block_idx().x * THREADS + pl.simt.thread_idx().x
    value = x[i] * 2.0
    if i == x.shape[0] - 1:
        breakpoint()
    out[i] = value


def times_to_breakpoint(elements):
    """From the launch to the debugger's hook: the first time, which compiles the kernel, and the second."""
    warm_up()
    warnings.simplefilter("ignore", simtemu.PortabilityWarning)
    x, stops, times = np.arange(elements, dtype=np.float32), [], []
    sys.breakpointhook = lambda: stops.append((perf_counter(), sys._getframe(1).f_locals["value"]))
    for _ in range(2):
        out, start = np.zeros_like(x), perf_counter()
        stops_at_the_end[elements // THREADS, THREADS](x, out)
        reached, value = stops.pop()
        if stops or value != 2 * x[-1] or (out != 2 * x).any():
            raise AssertionError("the breakpoint showed a wrong value, or changed the result")
        times.append(reached - start)
    return times


def last_breakpoint(settings):
    """Reaching a breakpoint in the last block"""
    first, again = in_new_process(times_to_breakpoint, settings.elements)
    measure = f"Reaching a breakpoint in the last block of {count(settings.elements)} threads"
    yield Row(f"{measure}, with compilation", duration(first))
    yield Row(f"{measure}, once compiled", duration(again))
