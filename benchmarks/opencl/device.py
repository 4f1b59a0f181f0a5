"""Builds and launches the OpenCL programs through pyopencl."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks.opencl.plans import plan_for
from benchmarks.results import Unavailable, require
from kernels.cases import Case

POCL = "Portable Computing Language"
OCLGRIND = "Oclgrind"
PACKAGES = {POCL: "pocl-opencl-icd", OCLGRIND: "oclgrind"}


@cache
def open_queue(platform_name: str):
    cl = require("pyopencl")
    try:
        platforms = cl.get_platforms()
    except cl.LogicError:  # No OpenCL driver at all.
        platforms = []
    for platform in platforms:
        if platform.name == platform_name:
            return cl.CommandQueue(cl.Context(platform.get_devices(cl.device_type.CPU)[:1]))
    raise Unavailable(f"apt install {PACKAGES[platform_name]}")


def opencl_twin(name: str, case: Case, platform_name: str = POCL) -> Case:
    """The same case, computed by OpenCL. It shares the arrays and the reference."""
    cl = require("pyopencl")
    queue = open_queue(platform_name)
    plan = plan_for(name, case)
    source = Path(__file__).with_name(f"{name}.cl").read_text(encoding="utf-8")
    kernel = cl.Program(queue.context, source).build(plan.build_options).run

    def wrap(arrays, access):
        return [cl.Buffer(queue.context, access | cl.mem_flags.USE_HOST_PTR, hostbuf=a) for a in arrays]

    inputs = wrap(case.inputs, cl.mem_flags.READ_ONLY)
    outputs = wrap(case.outputs, cl.mem_flags.READ_WRITE)

    def launch():
        if plan.accumulates:
            for output in outputs:
                cl.enqueue_fill_buffer(queue, output, np.int32(0), 0, output.size)
        # The devices are CPUs that work in the host's memory, so the results need no mapping.
        kernel(queue, plan.global_size, plan.group, *inputs, *outputs).wait()

    return replace(case, launch=launch, reference=lambda: case.expected)
