"""What the sanitizer and the profiler cost."""

import shutil
import warnings
from dataclasses import replace
from statistics import geometric_mean

import kernels
import simtemu
from benchmarks import synchronization
from benchmarks.catalogue import make_case, warm_up
from benchmarks.opencl.peers import OCLGRIND, open_peer
from benchmarks.opencl.plans import plans_for
from benchmarks.opencl.twins import aligned_copy, opencl_twin
from benchmarks.processes import in_new_process
from benchmarks.results import Row, Unavailable, count, faster, figure, slowdown, slower
from benchmarks.timing import checked_time, peak_growth, race


def sanitized(case):
    def launch():
        with warnings.catch_warnings(), simtemu.sanitize() as report:
            warnings.simplefilter("error", RuntimeWarning)  # Giving up would pass for speed.
            case.launch()
        if report.findings:
            raise AssertionError(f"a correct kernel drew findings: {report.findings}")

    return replace(case, launch=launch, reference=lambda: case.expected)


def profiled(case):
    def launch():
        with simtemu.profile() as profile:
            case.launch()
        # Reading the counts is part of the cost.
        per_thread = [launch.per_thread["statements"] for launch in profile.launches[:1]]
        return [kernel.lines for kernel in profile.kernels], per_thread

    return replace(case, launch=launch, reference=lambda: case.expected)


def overhead(tool, observed, names, settings):
    """The mean over the kernels and the worst of them, or else each kernel that was asked for."""
    times = {}
    for name in settings.pick(names):
        case = make_case(name, settings.elements)
        times[name] = race(observed(case), case, seconds=settings.seconds / 4)
        if settings.only:
            yield slower(f"{tool}, {name}, against a plain launch", *times[name])
    if settings.only:
        return
    ratios = {name: with_tool / plain for name, (with_tool, plain) in times.items()}
    worst = max(ratios, key=ratios.get)
    mean = geometric_mean(ratios.values())
    yield slowdown(f"{tool} against a plain launch, geometric mean of {len(ratios)} kernels", mean)
    yield slower(f"{tool}, worst kernel ({worst})", *times[worst])


def sanitizer(settings):
    """The sanitizer against a plain launch"""
    return overhead("Sanitizer", sanitized, kernels.NAMES, settings)


def sanitizer_on_shared_tiles(settings):
    """The sanitizer on a tiled SIMT product"""
    for buffers, kind in ((1, "tiled"), (2, "double-buffered")):
        if settings.pick(["tiled_matmul"]):
            case = synchronization.tiled_matmul_case(settings.elements, buffers)
            times = race(sanitized(case), case, seconds=settings.seconds / 4)
            yield slower(f"Sanitizer, {kind} SIMT matmul, against a plain launch", *times)


def sanitizer_scaling(settings):
    """The sanitizer on ten times the synchronisation"""
    few, many = settings.size(100_000), settings.size(1_000_000)
    for name, things in (("tickets", "fenced threads"), ("locks", "locks taken"), ("flags", "fenced flags")):
        if settings.pick([name]):
            cases = (sanitized(getattr(synchronization, f"{name}_case")(size)) for size in (many, few))
            times = race(*cases, seconds=settings.seconds / 4)
            yield slower(f"Sanitizer, {count(many)} {things} against {count(few)}", *times)


def profiler(settings):
    """The profiler against a plain launch"""
    return overhead("Profiler", profiled, kernels.NAMES, settings)


def oclgrind_time(name, elements):
    data, peer = aligned_copy(make_case(name, elements)), open_peer(OCLGRIND)
    twin = opencl_twin(name, data, peer, plans_for(name, data, peer)[0])
    return min(checked_time(twin) for _ in range(2))


def against_oclgrind(settings):
    """The sanitizer against oclgrind --data-races"""
    if settings.alone:
        return
    if shutil.which("oclgrind") is None:
        raise Unavailable("apt install oclgrind")
    elements = settings.size(1 << 18)  # Oclgrind takes about a second for this many.
    for name in settings.pick(("cast", "reduction")):
        peer = in_new_process(oclgrind_time, name, elements, wrapper=["oclgrind", "--data-races"])
        (ours,) = race(sanitized(make_case(name, elements)), seconds=settings.seconds / 4)
        yield faster(f"Sanitizer, {name} of {count(elements)}, against Oclgrind", ours, peer)


def sanitizer_bytes(elements):
    with simtemu.sanitize():
        warm_up()
    case = sanitized(make_case("cast", elements))
    case.poison_outputs()
    growth = peak_growth(case.launch)
    case.check()
    return growth


def sparse_bytes(elements):
    case = sanitized(synchronization.sparse_case(elements))
    case.launch()  # Compiles it, and makes the tensor's own pages resident.
    growth = peak_growth(case.launch)
    case.check()
    return growth


def sanitizer_memory(settings):
    """The sanitizer's memory"""
    for elements in (settings.elements, settings.size(40_000_000)):
        each = in_new_process(sanitizer_bytes, elements) / elements
        measure = f"Sanitizer, cast of {count(elements)}, memory for each element written"
        yield Row(measure, f"{figure(each)} B")
    elements = settings.size(1 << 28)
    measure = f"Sanitizer, {synchronization.THREADS} stores spread over {count(elements)} elements, memory"
    yield Row(measure, f"{figure(in_new_process(sparse_bytes, elements) / 2**20)} MiB")
