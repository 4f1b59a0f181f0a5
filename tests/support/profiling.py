"""Helpers of the profiler's and the tracer's tests. A comment such as `# @name` labels a line."""

import dataclasses
import linecache
import re

import numpy as np

import simtemu


def label(record):
    found = re.search(r"# @(\w+)", linecache.getline(record.filename, record.line))
    return found and found[1]


def labelled(launch):
    return {label(line): line for line in launch.lines if label(line)}


def profile_of(function, *arguments, **keywords):
    with simtemu.profile() as profile:
        function(*arguments, **keywords)
    return profile


def launch_of(function, *arguments, **keywords):
    (launch,) = profile_of(function, *arguments, **keywords).launches
    return launch


def kernel_of(function, *arguments, **keywords):
    """Its counts and findings, which must be the same on one worker and on two."""
    kernels = []
    for workers in (1, 2):
        copies = {
            name: each.copy() if isinstance(each, np.ndarray) else each for name, each in keywords.items()
        }
        with simtemu.options(workers=workers):
            kernels += profile_of(function, *arguments, **copies).kernels
    first, second = (
        (
            [dataclasses.astuple(line)[1:] for line in each.lines],
            [finding.message for finding in each.findings],
        )
        for each in kernels
    )
    assert first == second
    return kernels[0]


def counted(kernel, counter):
    return {label(line): getattr(line, counter) for line in kernel.lines if getattr(line, counter)}
