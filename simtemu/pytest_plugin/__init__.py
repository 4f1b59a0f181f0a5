"""The pytest plugin: `pytest --simtemu` runs a suite written for the device.

pytest loads this file in every run, so without its flags it changes no test and imports nothing heavy.
It defines the flags and installs the stand-ins. Each tool is a plugin of its own, in this folder.
"""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Iterator

import pytest

import simtemu
from simtemu.pytest_plugin.post_mortem import PostMortemPlugin
from simtemu.pytest_plugin.wrappers import Wrapper

_NO_STAND_IN = re.compile(r"No module named '(pypto|pypto_pro|torch_npu)'")
_ADD_THE_FLAG = "simtemu: add --simtemu to run these on the CPU"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("simtemu", "Ascend 950 kernels on the CPU")
    group.addoption(
        "--simtemu", action="store_true", help="stand in for pypto_pro, torch_npu and the npu device"
    )
    group.addoption(
        "--simtemu-sanitize",
        action="store_true",
        help="as --simtemu, and fail tests whose kernels race or use undefined values",
    )
    group.addoption(
        "--simtemu-profile",
        metavar="FOLDER",
        help="as --simtemu, and save a profile of each test that launches a kernel, as .html and .json",
    )
    group.addoption(
        "--simtemu-trace", metavar="BLOCK:THREAD", help="as --simtemu, and print each step of one thread"
    )
    group.addoption(
        "--simtemu-debug", metavar="BLOCK:THREAD", help="as --simtemu, and start one thread in the debugger"
    )
    group.addoption(
        "--simtemu-watch",
        action="append",
        metavar="ELEMENT",
        help="as --simtemu, and list who touched an element, such as 'out[12, 203]'",
    )


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Wrapper[object]:
    # Device suites import torch_npu in conftest files, and again at exit: so early, and never undone.
    _install_if_asked(early_config.known_args_namespace)
    outcome = yield
    # pytest stops at a conftest file that fails, before there is a summary to add to.
    if outcome.excinfo and _NO_STAND_IN.search(str(outcome.excinfo[1])):
        print(_ADD_THE_FLAG, file=sys.stderr)


@pytest.hookimpl(tryfirst=True)
def pytest_pycollect_makeitem(obj: object) -> list[pytest.Item] | None:
    """A kernel named `test_*` is no test. pytest would warn of it, which fails a run with `-W error`."""
    if "simtemu.language" not in sys.modules:
        return None
    from simtemu.frontend.functions import Decorated

    return [] if issubclass(type(obj), Decorated) else None  # `isinstance` would wake a lazy proxy.


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = (report for outcome in ("error", "failed") for report in terminalreporter.getreports(outcome))
    if any(_NO_STAND_IN.search(getattr(report, "longreprtext", "")) for report in reports):
        terminalreporter.line(_ADD_THE_FLAG, yellow=True)


def pytest_configure(config: pytest.Config) -> None:
    if config.getoption("usepdb", False):
        config.pluginmanager.register(PostMortemPlugin(), "simtemu-post-mortem")
    if not _install_if_asked(config.option):
        return
    config.option.simtemu = True  # For conftest files that ask, whichever flag was given.
    config.addinivalue_line("markers", "soc(*names): the chips that a device test is written for")
    config.addinivalue_line("markers", "world_size(*sizes): how many devices a test needs")
    for plugin in _plugins(config):
        config.pluginmanager.register(plugin, f"simtemu-{type(plugin).__name__}")


def _plugins(config: pytest.Config) -> Iterator[object]:
    from simtemu.pytest_plugin import failures, following, kernel_coverage, profiling, sanitizing, workers

    yield failures.ShortFailures()
    yield workers.WorkersPlugin(config)
    yield kernel_coverage.KernelCoveragePlugin(config)
    if config.option.simtemu_sanitize:
        yield sanitizing.SanitizerPlugin()
    if config.option.simtemu_profile is not None:
        yield profiling.ProfilerPlugin(config)
    if _follows(config.option):
        yield following.FollowingPlugin(config.option)


def _follows(flags: argparse.Namespace) -> bool:
    return (flags.simtemu_trace, flags.simtemu_debug, flags.simtemu_watch) != (None, None, None)


def _install_if_asked(flags: argparse.Namespace) -> bool:
    if not (flags.simtemu or flags.simtemu_sanitize or flags.simtemu_profile is not None or _follows(flags)):
        return False
    # pytest-xdist's workers inherit this. With spinning OpenMP threads they slow each other a thousandfold.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    simtemu.install()
    return True
