"""The waits that a user sits through: start-up, compilation, and the fixed cost of a launch."""

import shutil
import sys
import sysconfig
from functools import partial
from importlib import import_module
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import simtemu
from benchmarks.catalogue import SMALL, TEN, make_case, warm_up
from benchmarks.long_kernel import long_kernel_case
from benchmarks.opencl.device import opencl_twin
from benchmarks.processes import ROOT, cache_variables, in_new_process, run
from benchmarks.results import Row, Unavailable, faster, slower, within
from benchmarks.timing import best_times, checked_time, time_once

LAUNCHES_PER_RUN = 200

CACHED_NJIT_SCRIPT = """
import numba
import numpy as np

@numba.njit(cache=True)
def double(x):
    for i in range(len(x)):
        x[i] *= 2

x = np.arange(8, dtype=np.float32)
double(x)
print(x)
"""


def warm_launch(settings):
    """The fixed cost of a launch"""
    case = make_case("cast", 1024)
    checked_time(case)

    def launches():
        for _ in range(LAUNCHES_PER_RUN):
            case.launch()

    (seconds,) = best_times(launches, seconds=settings.seconds)
    yield within("Warm launch of one block", seconds / LAUNCHES_PER_RUN, at_most=15e-6)


def cast_compile_time(elements):
    warm_up()
    # A kernel is compiled again for each static shape.
    return median(checked_time(make_case("cast", elements + extra)) for extra in range(1, 6))


def long_kernel_compile_times(lengths):
    warm_up()
    with TemporaryDirectory() as folder:
        return [checked_time(long_kernel_case(statements, Path(folder))) for statements in lengths]


def compilation(settings):
    """Compile times, once Numba is warm"""
    seconds = in_new_process(cast_compile_time, settings.elements)
    yield within("cast, compilation and first launch", seconds, at_most=0.2)

    few = 12 if settings.quick else 100
    short, long = in_new_process(long_kernel_compile_times, [few, 10 * few])
    yield slower(f"Compiling {10 * few:,} statements, against {few}", long, short, at_most=12)


def our_first_launch(name, elements):
    def load():
        simtemu.install()
        import_module(f"kernels.{name}")

    return time_once(load) + checked_time(make_case(name, elements))


def pocl_first_launch(name, elements):
    case = make_case(name, elements)
    case.poison_outputs()
    seconds = time_once(lambda: opencl_twin(name, case).launch())
    case.check()
    return seconds


def our_first_launches(names, elements):
    return [our_first_launch(name, elements) for name in names]


def pocl_first_launches(names, elements):
    return [pocl_first_launch(name, elements) for name in names]


def first_launch(settings):
    """First launches with empty caches, against PoCL's build and first launch"""
    # Each side runs the kernels in turn in one process, so the first also pays for that side's start-up.
    names = settings.pick(TEN)
    if not names:
        return
    peers = in_new_process(pocl_first_launches, names, settings.elements)
    ours = in_new_process(our_first_launches, names, settings.elements)
    for name, our_time, peer_time in zip(names, ours, peers, strict=True):
        note = " with start-up" if name == names[0] else ""
        yield faster(f"{name}, first launch{note}, against PoCL", our_time, peer_time)
    if len(names) == len(TEN):
        wins = sum(our_time < peer_time for our_time, peer_time in zip(ours, peers, strict=True))
        yield Row("First launches quicker than PoCL's", f"{wins} of {len(TEN)}", target="≥ 8", met=wins >= 8)


def small_first_launches(names):
    warm_up()
    return [checked_time(make_case(name, SMALL)) for name in names]


def disk_cache(settings):
    """First launches from the disk cache"""
    names = settings.pick(TEN)
    if not names:
        return
    with TemporaryDirectory() as folder:
        # The data is small, so that the time is the loading and not the work.
        launch_all = partial(in_new_process, small_first_launches, names, **cache_variables(folder))
        launch_all()
        runs = [launch_all() for _ in range(1 if settings.quick else 3)]
    seconds, name = max(zip(map(min, zip(*runs, strict=True)), names, strict=True))
    yield within(f"First launch from the disk cache, slowest kernel ({name})", seconds, at_most=0.02)


def start_up(settings):
    """`simtemu run` against a script with one cached @njit function"""
    command = shutil.which("simtemu", path=sysconfig.get_path("scripts")) or shutil.which("simtemu")
    if command is None:
        raise Unavailable("pip install -e .")
    with TemporaryDirectory() as folder:
        script = Path(folder) / "cached_njit.py"
        script.write_text(CACHED_NJIT_SCRIPT, encoding="utf-8")
        caches = cache_variables(folder)
        # The first run of each fills its cache, and so is never the best.
        ours, peer = best_times(
            lambda: run([command, "run", ROOT / "examples" / "smallest.py"], caches),
            lambda: run([sys.executable, script], caches),
            seconds=settings.seconds,
        )
    yield slower("`simtemu run examples/smallest.py`, against one cached @njit", ours, peer, at_most=2)
