"""Builds and launches the OpenCL programs through pyopencl."""

import mmap
import re
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.opencl.peers import Peer
from benchmarks.opencl.plans import Plan
from benchmarks.results import require
from kernels.cases import Case

PROGRAMS = Path(__file__).with_name("programs")
# For sums of values near 1, which a fused multiply-add rounds otherwise than the reference does.
FUSED_TOLERANCE = 2e-5


def page_aligned(array: np.ndarray) -> np.ndarray:
    """A copy that a runtime can use in place."""
    memory = np.empty(array.nbytes + mmap.PAGESIZE, np.uint8)
    start = -memory.ctypes.data % mmap.PAGESIZE
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def aligned_copy(case: Case) -> Case:
    """The case's data and reference, for its twins to share."""
    inputs, outputs = (tuple(map(page_aligned, arrays)) for arrays in (case.inputs, case.outputs))
    return replace(case, inputs=inputs, outputs=outputs, reference=lambda: case.expected)


def source_of(name: str) -> str:
    """Headers are pasted in, since the runtimes disagree on how to quote a folder for `-I`."""
    (path,) = PROGRAMS.rglob(name)
    source = path.read_text(encoding="utf-8")
    return re.sub(r'#include "(.*)"', lambda include: source_of(include[1]), source)


def opencl_twin(name: str, data: Case, peer: Peer, plan: Plan) -> Case:
    """The case, computed by the peer. `data` comes from `aligned_copy`."""
    cl = require("pyopencl")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)  # Intel's compiler also reports success.
        kernel = cl.Program(peer.context, source_of(f"{name}.cl")).build(plan.build_options).run

    def wrap(arrays: tuple[np.ndarray, ...], access: int) -> list:
        return [cl.Buffer(peer.context, access | cl.mem_flags.USE_HOST_PTR, hostbuf=a) for a in arrays]

    arguments = [
        *wrap(data.inputs, cl.mem_flags.READ_ONLY),
        *wrap(data.outputs, cl.mem_flags.READ_WRITE),
        *plan.scalars,
    ]
    global_size = plan.global_size

    def launch() -> None:
        # The devices are CPUs that work in the host's memory, so the outputs need no mapping.
        if plan.accumulates:
            for output in data.outputs:
                output.fill(0)
        kernel(peer.queue, global_size, plan.group, *arguments).wait()

    twin = replace(data, launch=launch)
    return (
        replace(twin, tolerance=FUSED_TOLERANCE, absolute_tolerance=FUSED_TOLERANCE) if plan.fuses else twin
    )
