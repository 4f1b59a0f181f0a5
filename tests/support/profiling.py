"""Helpers of the profiler's and the tracer's tests. A comment such as `# @name` labels a line."""

import linecache
import re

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
