"""Warm launches, beside other ways of doing the same work."""

from dataclasses import replace

import numpy as np

from benchmarks.catalogue import make_case
from benchmarks.processes import in_new_process
from benchmarks.results import Unavailable, count, figure, slower, speedup
from benchmarks.timing import best_times, checked_time, race

SIMULATED_BLOCKS = 8
SIMULATED_THREADS = 256


def copy_of(case):
    (source,), (output,) = case.inputs, case.outputs
    destination = output.view(source.dtype)
    return lambda: np.copyto(destination, source)


def streaming(settings):
    """Streaming kernels against np.copyto"""
    for name in settings.pick(("cast", "scale")):
        case = make_case(name, settings.elements)
        checked_time(case)
        ours, copy = best_times(case.launch, copy_of(case), seconds=settings.seconds)
        yield slower(f"{name}, against np.copyto", ours, copy)


def simulated_threads_per_second():
    try:
        from benchmarks.cuda_cast import floor_to_int
    except ImportError as error:
        raise Unavailable("pip install numba-cuda") from error

    threads = SIMULATED_BLOCKS * SIMULATED_THREADS
    case = make_case("cast", threads)
    launch = floor_to_int[SIMULATED_BLOCKS, SIMULATED_THREADS]
    case = replace(case, launch=lambda: launch(*case.inputs, *case.outputs))
    return threads / min(checked_time(case) for _ in range(3))


def cuda_simulator(settings):
    """The cast against Numba's CUDA simulator"""
    peer = in_new_process(simulated_threads_per_second, NUMBA_ENABLE_CUDASIM="1")
    (seconds,) = race(make_case("cast", settings.elements), seconds=settings.seconds)
    ours = settings.elements / seconds
    measure = "cast, threads a second, against Numba's CUDA simulator"
    yield speedup(measure, ours / peer, f"{figure(ours / 1e6)}M", count(round(peer)))
