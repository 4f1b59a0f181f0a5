"""The pytest plugin: `pytest --simtemu` runs a suite written for the device.

pytest loads this file in every run, so without its flags it changes nothing and imports nothing heavy.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import sys
from collections.abc import Generator
from typing import Any

import pytest

import simtemu

# The attribute of a test's report that carries warnings, also from pytest-xdist's workers.
_WARNINGS = "simtemu_warnings"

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


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Device suites import torch_npu in conftest files, and again at exit: so early, and never undone."""
    _install_if_asked(early_config.known_args_namespace)


@pytest.hookimpl(wrapper=True, specname="pytest_load_initial_conftests")
def pytest_explain_failed_conftest() -> Generator[None, object, object]:
    """pytest stops at such a file, before there is a summary to add to."""
    try:
        return (yield)
    except Exception as error:
        if _NO_STAND_IN.search(str(error)):
            print(_ADD_THE_FLAG, file=sys.stderr)
        raise


def pytest_terminal_summary(terminalreporter: Any) -> None:
    reports = (report for outcome in ("error", "failed") for report in terminalreporter.getreports(outcome))
    if any(_NO_STAND_IN.search(report.longreprtext) for report in reports):
        terminalreporter.line(_ADD_THE_FLAG, yellow=True)


def pytest_configure(config: pytest.Config) -> None:
    if not _install_if_asked(config.option):
        return
    config.option.simtemu = True  # For conftest files that ask, whichever flag was given.
    config.addinivalue_line("markers", "soc(*names): the chips that a device test is written for")
    config.addinivalue_line("markers", "world_size(*sizes): how many devices a test needs")
    config.pluginmanager.register(_ShortFailures(), "simtemu-failures")
    config.pluginmanager.register(_KernelCoverage(), "simtemu-coverage")
    if config.option.simtemu_sanitize:
        config.pluginmanager.register(_Sanitizer(), "simtemu-sanitizer")


def _install_if_asked(flags: argparse.Namespace) -> bool:
    if not (flags.simtemu or flags.simtemu_sanitize):
        return False
    # pytest-xdist's workers inherit this. With spinning OpenMP threads they slow each other a thousandfold.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    simtemu.install()
    return True


class _ShortFailures:
    """Shows a kernel's error as the user's calls that led to the launch, then the kernel's line."""

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        from simtemu.compat.tracebacks import KERNEL_ERRORS, frames_before_ours

        report = yield
        raised, option = call.excinfo, item.config.option
        if option.fulltrace or raised is None or not isinstance(error := raised.value, KERNEL_ERRORS):
            return report
        frames = frames_before_ours(raised.tb, passing=__file__) or raised.tb
        shorter = pytest.ExceptionInfo.from_exc_info((type(error), error, frames))
        # The base class's method, since that of a test function takes no style.
        style: Any = "short" if option.tbstyle == "auto" else option.tbstyle
        report.longrepr = pytest.Item.repr_failure(item, shorter, style)
        crash = getattr(report.longrepr, "reprcrash", None)
        if crash and error.location:
            crash.path, crash.lineno = error.location.filename, error.location.line
        return report


class _KernelCoverage:
    """Starts after pytest-cov does, and hands over the kernels' lines before it stops."""

    def __init__(self) -> None:
        self._measuring = contextlib.ExitStack()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        from simtemu.compat.watching import kernel_coverage

        self._measuring.enter_context(kernel_coverage())

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Generator[None, object, object]:
        with self._measuring:
            return (yield)


class _Sanitizer:
    """An error fails the phase that launched the kernel: set-up, the test itself, or teardown."""

    def __init__(self) -> None:
        self._phase_warnings: list[list[str]] = []
        self._tests_by_warning: dict[str, tuple[str, list[str]]] = {}

    def _sanitized(self, item: pytest.Item, phase: str) -> Generator[None, object, object]:
        from simtemu.compat.watching import in_every_thread

        __tracebackhide__ = True
        with in_every_thread(simtemu.sanitize()) as report:
            try:
                result = yield
            except BaseException:
                if errors := self._take(report):
                    item.add_report_section(phase, "simtemu sanitizer", errors)
                raise
        if errors := self._take(report):
            pytest.fail(errors, pytrace=False)
        return result

    def _take(self, report: Any) -> str:
        """Keeps the warnings for this phase's test report, and gives the text of the errors."""
        self._phase_warnings = [
            [f"{finding.filename}:{finding.line}: {finding.kind}", str(finding)]
            for finding in report.findings
            if finding.severity == "warning"
        ]
        return "\n\n".join(str(finding) for finding in report.findings if finding.severity == "error")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, object, object]:
        return (yield from self._sanitized(item, "setup"))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, object, object]:
        return (yield from self._sanitized(item, "call"))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, object, object]:
        return (yield from self._sanitized(item, "teardown"))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        setattr(report, _WARNINGS, self._phase_warnings)
        self._phase_warnings = []
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for place, text in getattr(report, _WARNINGS, ()):
            self._tests_by_warning.setdefault(place, (text, []))[1].append(report.nodeid)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._tests_by_warning:
            terminalreporter.section("simtemu sanitizer warnings", yellow=True)
        for text, tests in self._tests_by_warning.values():
            first, *others = dict.fromkeys(tests)
            terminalreporter.line(f"{first} and {len(others)} more" if others else first, bold=True)
            terminalreporter.line(text + "\n")
