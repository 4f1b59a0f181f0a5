"""Warm launches, beside the quickest OpenCL runtime that is installed."""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import geometric_mean

from benchmarks.catalogue import GROUPS, TUNED, make_case, warm_up
from benchmarks.opencl.peers import Peer, installed_peers, require_expected_peers
from benchmarks.opencl.plans import plans_for
from benchmarks.opencl.twins import aligned_copy, opencl_twin
from benchmarks.results import Row, Settings, duration, faster, speedup
from benchmarks.timing import best_times, race
from kernels.cases import Case

FINALISTS = 3
# Noise seldom slows the best of a few runs by more than this.
FINALIST_MARGIN = 1.5


@dataclass(frozen=True)
class Timing:
    ours: float
    peer: float | None = None
    peer_title: str = ""

    @property
    def ratio(self) -> float:
        return self.peer / self.ours

    def row(self, measure: str) -> Row:
        if self.peer is None:
            return Row(measure, duration(self.ours))
        return faster(f"{measure}, against {self.peer_title}", self.ours, self.peer)


def finalists(name: str, case: Case, peers: list[Peer]) -> dict[str, Case]:
    """The quickest few twins, by title, after a short trial of every plan on every peer."""
    data = aligned_copy(case)
    twins = {
        f"{peer.title} ({plan.title})": opencl_twin(name, data, peer, plan)
        for peer in peers
        for plan in plans_for(name, data, peer)
    }
    trial = best_times(*(twin.launch for twin in twins.values()), seconds=0, turns=2)
    quickest = sorted(zip(trial, twins, strict=True))[:FINALISTS]
    return {title: twins[title] for seconds, title in quickest if seconds <= FINALIST_MARGIN * min(trial)}


def time_kernel(name: str, peers: list[Peer], settings: Settings) -> Timing:
    case = make_case(name, settings.elements)
    if not peers:
        return Timing(*race(case, seconds=settings.seconds))
    twins = finalists(name, case, peers)
    ours, *theirs = race(case, *twins.values(), seconds=settings.seconds)
    return Timing(ours, *min(zip(theirs, twins, strict=True)))


def mean_row(title: str, timings: list[Timing]) -> Row:
    measure = f"{title}, geometric mean of {len(timings)}"
    if timings[0].peer is None:
        return Row(measure, duration(geometric_mean(timing.ours for timing in timings)))
    return speedup(measure, geometric_mean(timing.ratio for timing in timings))


def summary(title: str, timings: dict[str, Timing]) -> Iterator[Row]:
    if len(timings) < 2:
        return
    yield mean_row(title, list(timings.values()))
    if all(timing.peer for timing in timings.values()):
        worst = min(timings, key=lambda name: timings[name].ratio)
        yield timings[worst].row(f"{title}, worst case: {worst}")


def kernels(settings: Settings) -> Iterator[Row]:
    """Kernels against each OpenCL peer"""
    warm_up()
    peers = [] if settings.alone else installed_peers()
    tuned, held_out = {}, {}
    for name in settings.pick(TUNED):
        tuned[name] = time_kernel(name, peers, settings)
        yield tuned[name].row(name)
    for group, names in GROUPS.items():
        if names and set(names) < tuned.keys():
            yield mean_row(f"Group {group}", [tuned[name] for name in names])
    yield from summary("All kernels" if len(tuned) == len(TUNED) else "These kernels", tuned)

    for name in settings.pick(GROUPS["held-out"]):
        held_out[name] = time_kernel(name, peers, settings)
        yield held_out[name].row(f"{name} (held out)")
    yield from summary("Held-out kernels", held_out)
    if not settings.alone:
        require_expected_peers()
