"""Compile times. Each side is measured in new processes, with empty caches."""

import gc
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from time import perf_counter

import simtemu
from benchmarks.catalogue import SMALL, TWINNED, make_case, warm_up
from benchmarks.long_kernels import CASES
from benchmarks.opencl.peers import Peer, installed_peers, open_peer
from benchmarks.opencl.plans import plans_for
from benchmarks.opencl.twins import aligned_copy, opencl_twin
from benchmarks.processes import in_new_process
from benchmarks.results import Row, Settings, duration, faster, slower, speedup
from benchmarks.timing import checked_time, time_once
from kernels.cases import Case

ROUNDS = 2
# pyopencl would otherwise fetch and store each binary, which is no part of compiling.
PEER_ENVIRONMENT = {"PYOPENCL_NO_CACHE": "1"}


def peers_of(settings: Settings) -> list[Peer]:
    return [] if settings.alone else installed_peers()


def our_compile_time(case: Case) -> float:
    """How much longer the first launch takes than the second."""
    gc.collect()  # A full collection that falls due takes longer than most compilations.
    return checked_time(case) - time_once(case.launch)


def peer_first_launch(name: str, elements: int, peer_name: str) -> tuple[float, Case]:
    """The time to open the peer if need be, build the program and launch it once. Also gives the twin."""
    data = aligned_copy(make_case(name, elements))
    gc.collect()
    start = perf_counter()
    peer = open_peer(peer_name)
    twin = opencl_twin(name, data, peer, plans_for(name, data, peer)[0])
    build_time = perf_counter() - start
    return build_time + checked_time(twin), twin


def our_compile_times(names: list[str], elements: int) -> list[float]:
    warm_up()
    return [our_compile_time(make_case(name, elements)) for name in names]


def peer_compile_times(names: list[str], elements: int, peer_name: str) -> list[float]:
    peer_first_launch("scale", SMALL, peer_name)
    launches = (peer_first_launch(name, elements, peer_name) for name in names)
    return [seconds - time_once(twin.launch) for seconds, twin in launches]


def best_of_rounds(
    settings: Settings, function: Callable[..., list[float]], *arguments: object
) -> list[float]:
    rounds = range(1 if settings.quick else ROUNDS)
    results = [in_new_process(function, *arguments, **PEER_ENVIRONMENT) for _ in rounds]
    return [min(times) for times in zip(*results, strict=True)]


def kernels(settings: Settings) -> Iterator[Row]:
    """Compile times of the kernels, once each compiler is loaded"""
    names = settings.pick(TWINNED)
    if not names:
        return
    ours = dict(
        zip(names, best_of_rounds(settings, our_compile_times, names, settings.elements), strict=True)
    )
    peers = {
        peer.title: best_of_rounds(settings, peer_compile_times, names, settings.elements, peer.name)
        for peer in peers_of(settings)
    }
    quickest = {
        name: min((times[index], title) for title, times in peers.items())
        for index, name in enumerate(names)
        if peers
    }

    def row(measure: str, name: str) -> Row:
        if not peers:
            return Row(measure, duration(ours[name]))
        seconds, title = quickest[name]
        return faster(f"{measure}, against {title}", ours[name], seconds)

    if settings.only:
        yield from (row(f"Compiling {name}", name) for name in names)
        return
    slowest = max(ours, key=ours.get)
    yield Row(f"Compiling a kernel, median of {len(names)}", duration(median(ours.values())))
    yield row(f"Compiling a kernel, slowest: {slowest}", slowest)
    if peers:
        ratios = {name: quickest[name][0] / ours[name] for name in names}
        worst = min(ratios, key=ratios.get)
        yield speedup("Compiling a kernel, geometric mean", geometric_mean(ratios.values()))
        yield row(f"Compiling a kernel, worst case: {worst}", worst)


def long_compile_times(kind: str, lengths: list[int]) -> list[float]:
    warm_up()
    with TemporaryDirectory() as folder:
        checked_time(CASES[kind](5, Path(folder)))  # Compiles any routines that such kernels share.
        return [our_compile_time(CASES[kind](length, Path(folder))) for length in lengths]


def long_kernels(settings: Settings) -> Iterator[Row]:
    """Compile times of long kernels"""
    few, many, operations = (12, 120, 20) if settings.quick else (100, 1000, 200)
    short, long = best_of_rounds(settings, long_compile_times, "branches", [few, many])
    yield slower(f"Compiling {many:,} statements, against {few}", long, short)
    (seconds,) = best_of_rounds(settings, long_compile_times, "gathers", [many])
    yield Row(f"Compiling {many:,} statements that each gather", duration(seconds))
    (seconds,) = best_of_rounds(settings, long_compile_times, "tiles", [operations])
    yield Row(f"Compiling {operations} tile operations, with routines cached", duration(seconds))


def our_start_up(elements: int) -> float:
    def load() -> None:
        simtemu.install()
        import_module("kernels.cast")

    return time_once(load) + checked_time(make_case("cast", elements))


def peer_start_up(elements: int, peer_name: str) -> float:
    return peer_first_launch("cast", elements, peer_name)[0]


def first_launch(settings: Settings) -> Iterator[Row]:
    """The first launch of a process, with empty caches"""
    measure = "cast, first launch with start-up"
    ours = in_new_process(our_start_up, settings.elements)
    peers = [
        (in_new_process(peer_start_up, settings.elements, peer.name, **PEER_ENVIRONMENT), peer.title)
        for peer in peers_of(settings)
    ]
    if peers:
        seconds, title = min(peers)
        yield faster(f"{measure}, against {title}", ours, seconds)
    else:
        yield Row(measure, duration(ours))
