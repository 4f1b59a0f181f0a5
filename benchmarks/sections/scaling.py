"""More workers, and more elements."""

import os
from dataclasses import replace

import numpy as np

import simtemu
from benchmarks.catalogue import make_case, warm_up
from benchmarks.processes import in_new_process
from benchmarks.results import Row, Unavailable, count, faster, figure, slower
from benchmarks.timing import best_times, peak_growth, race
from kernels.cases import uniform

PERIOD = 625
MEBIBYTE = 1 << 20


def with_workers(case, workers):
    def launch():
        with simtemu.options(workers=workers):
            case.launch()

    return replace(case, launch=launch, reference=lambda: case.expected)


def workers(settings):
    """Two workers against one"""
    if (os.cpu_count() or 1) < 2:
        raise Unavailable("two cores")
    case = make_case("mandelbrot", settings.elements)
    two, one = race(with_workers(case, 2), with_workers(case, 1), seconds=2 * settings.seconds)
    yield faster("mandelbrot, 2 workers against 1", two, one)


def saxpy_time_and_memory(elements):
    """Uses two arrays and periodic data, so that neither the inputs nor the check need more memory."""
    warm_up()
    from benchmarks.variants.streaming import FACTOR, launch_saxpy  # Needs simtemu.install().

    period = uniform(PERIOD, -1, 1)
    x = np.tile(period, elements // PERIOD)
    out = np.full_like(x, np.nan)
    memory = peak_growth(lambda: launch_saxpy(x, x, out))
    periods = out.reshape(-1, PERIOD)
    for extreme in (periods.min(axis=0), periods.max(axis=0)):
        np.testing.assert_array_equal(extreme, FACTOR * period + period)
    (seconds,) = best_times(lambda: launch_saxpy(x, x, out), seconds=0)
    return seconds, memory


def elements(settings):
    """Ten times the elements: time and memory (needs 3.2 GB)"""
    few, many = settings.size(40_000_000), settings.size(400_000_000)
    results = {size: in_new_process(saxpy_time_and_memory, size) for size in (few, many)}
    yield slower(f"saxpy, {count(many)} elements against {count(few)}", results[many][0], results[few][0])
    # The compiler's own memory falls inside the measurement, since each shape is compiled afresh.
    for size, (_, memory) in results.items():
        measure = f"saxpy, {count(size)} elements, memory beyond the arguments"
        yield Row(measure, f"{figure(memory / MEBIBYTE)} MiB")
