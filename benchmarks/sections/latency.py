"""The waits that a user sits through: start-up, the disk cache, and the fixed cost of a launch."""

import shutil
import sys
import sysconfig
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.catalogue import SMALL, TEN, make_case, warm_up
from benchmarks.processes import ROOT, cache_variables, in_new_process, run
from benchmarks.results import Row, Unavailable, duration, slower
from benchmarks.timing import best_times, checked_time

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
    yield Row("Warm launch of one block", duration(seconds / LAUNCHES_PER_RUN))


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
    yield Row(f"First launch from the disk cache, slowest kernel ({name})", duration(seconds))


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
    yield slower("`simtemu run examples/smallest.py`, against one cached @njit", ours, peer)
