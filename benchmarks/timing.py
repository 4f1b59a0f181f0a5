"""Clocks, and a gauge of peak memory."""

import re
from collections.abc import Callable
from pathlib import Path
from time import perf_counter

from benchmarks.results import Unavailable
from kernels.cases import Case

FEWEST_TURNS = 3
RUNS_PER_TURN = 2
SHORTEST_TURN = 0.02


def time_once(action: Callable[[], object]) -> float:
    start = perf_counter()
    action()
    return perf_counter() - start


def best_times(*actions: Callable[[], object], seconds: float, turns: int = FEWEST_TURNS) -> list[float]:
    """Each action's best time. They take turns, so that a busy moment of the machine hits them alike.

    They go on for at least `turns` turns, and until `seconds` have passed.
    A turn is at least two runs and `SHORTEST_TURN` seconds. By its end the processor's caches are as its own
    side left them, and the other side's threads have stopped spinning.
    """
    best = [float("inf")] * len(actions)
    deadline = perf_counter() + seconds
    while turns > 0 or perf_counter() < deadline:
        for index, action in enumerate(actions):
            times: list[float] = []
            while len(times) < RUNS_PER_TURN or (seconds and sum(times) < SHORTEST_TURN):
                times.append(time_once(action))
            best[index] = min(best[index], *times)
        turns -= 1
    return best


def checked_time(case: Case) -> float:
    """The time of one launch, whose result must be right."""
    case.poison_outputs()
    seconds = time_once(case.launch)
    case.check()
    return seconds


def race(*cases: Case, seconds: float) -> list[float]:
    """Checks each case, which also compiles it, and then finds their best times."""
    for case in cases:
        checked_time(case)
    return best_times(*(case.launch for case in cases), seconds=seconds)


def peak_growth(action: Callable[[], object]) -> int:
    """How many bytes the process's resident memory rises by, at its highest, during the action."""
    try:
        Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark; see proc(5).
    except OSError as error:
        raise Unavailable("Linux, to measure peak memory") from error
    before = _high_water_mark()
    action()
    return _high_water_mark() - before


def _high_water_mark() -> int:
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[1]) * 1024
