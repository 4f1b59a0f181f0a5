"""The pytest plugin: `pytest --simtemu` runs a suite written for the device.

pytest loads this file in every run, so without its flags it changes nothing and imports nothing heavy.
For the same reason its wrappers are of the old style, `hookwrapper=True`, which every pluggy accepts.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import sys
import zlib
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import pytest

import simtemu

if TYPE_CHECKING:
    from pluggy import Result

    from simtemu.tools.sanitizer.report import Finding

_Outcome = TypeVar("_Outcome")
Wrapper = Generator[None, "Result[_Outcome]", None]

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
    group.addoption(
        "--simtemu-profile",
        metavar="FOLDER",
        help="as --simtemu, and save a profile of each test that launches a kernel, as .html and .json",
    )


@pytest.hookimpl(hookwrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Wrapper[object]:
    # Device suites import torch_npu in conftest files, and again at exit: so early, and never undone.
    _install_if_asked(early_config.known_args_namespace)
    outcome = yield
    # pytest stops at a conftest file that fails, before there is a summary to add to.
    if outcome.excinfo and _NO_STAND_IN.search(str(outcome.excinfo[1])):
        print(_ADD_THE_FLAG, file=sys.stderr)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = (report for outcome in ("error", "failed") for report in terminalreporter.getreports(outcome))
    if any(_NO_STAND_IN.search(getattr(report, "longreprtext", "")) for report in reports):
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
        config.pluginmanager.register(_SanitizerPlugin(), "simtemu-sanitizer")
    if (folder := config.option.simtemu_profile) is not None:
        config.pluginmanager.register(_ProfilerPlugin(Path(folder).absolute()), "simtemu-profiler")


def _install_if_asked(flags: argparse.Namespace) -> bool:
    if not (flags.simtemu or flags.simtemu_sanitize or flags.simtemu_profile is not None):
        return False
    # pytest-xdist's workers inherit this. With spinning OpenMP threads they slow each other a thousandfold.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    simtemu.install()
    return True


class _ShortFailures:
    """Shows a kernel's error as the user's calls that led to the launch, then the kernel's line."""

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Wrapper[pytest.TestReport]:
        from simtemu.compat.running.tracebacks import KERNEL_ERRORS, frames_before_ours

        outcome = yield
        # The terminal plugin defines these options, and `-p no:terminal` turns it off.
        raised, in_full = call.excinfo, item.config.getoption("fulltrace", False)
        style = item.config.getoption("tbstyle", "auto")
        if (
            outcome.excinfo
            or in_full
            or raised is None
            or not isinstance(error := raised.value, KERNEL_ERRORS)
        ):
            return
        report = outcome.get_result()
        frames = frames_before_ours(raised.tb) or raised.tb
        shorter = pytest.ExceptionInfo.from_exc_info((type(error), error, frames))
        # The base class's method, since that of a test function takes no style.
        report.longrepr = pytest.Item.repr_failure(item, shorter, "short" if style == "auto" else style)
        crash = getattr(report.longrepr, "reprcrash", None)
        if crash and error.location:
            crash.path, crash.lineno = error.location.filename, error.location.line


class _KernelCoverage:
    """Starts after pytest-cov does, and hands over the kernels' lines before it stops."""

    def __init__(self) -> None:
        self._measuring = contextlib.ExitStack()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        from simtemu.compat.running.watching import kernel_coverage

        self._measuring.enter_context(kernel_coverage())

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Wrapper[object]:
        with self._measuring:
            yield


class _ProfilerPlugin:
    """A test's profile includes its set-up and teardown."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise pytest.UsageError(f"--simtemu-profile: cannot make {folder}: {error.strerror}") from None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Wrapper[object]:
        from simtemu.compat.running.watching import in_every_thread

        with in_every_thread(simtemu.profile()) as profile:
            yield
        # The checksum keeps apart two tests whose names differ only in what a file name cannot hold.
        words = "-".join(re.findall(r"\w+", item.nodeid, re.ASCII))[-150:].lstrip("-")
        stem = f"{words}-{zlib.crc32(ascii(item.nodeid).encode()):08x}"
        try:
            for suffix in (".html", ".json") if profile.kernels else ():
                profile.save(self._folder / f"{stem}{suffix}")
        except OSError as error:
            item.session.shouldfail = f"simtemu: cannot write a profile to {self._folder}: {error.strerror}"

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.line(f"simtemu: the profiles of tests that launched a kernel are in {self._folder}")


class _SanitizerPlugin:
    """An error fails the phase that launched the kernel: set-up, the test itself, or teardown."""

    def __init__(self) -> None:
        self._phase_findings: list[Finding] = []
        self._tests_by_warning: dict[str, tuple[str, list[str]]] = {}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Wrapper[object]:
        from simtemu.compat.running.watching import in_every_thread

        with in_every_thread(simtemu.sanitize()) as report:
            yield
        self._phase_findings = list(report.findings)

    pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call

    # Not a wrapper, so that it runs after the unittest plugin has put its outcome in `call`.
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> pytest.TestReport:
        findings, self._phase_findings = self._phase_findings, []
        if errors := "\n\n".join(str(finding) for finding in findings if finding.severity == "error"):
            if call.excinfo is None or call.excinfo.errisinstance(
                (pytest.skip.Exception, pytest.xfail.Exception)
            ):
                call.excinfo = call.from_call(lambda: pytest.fail(errors, pytrace=False), call.when).excinfo
            else:
                item.add_report_section(call.when, "simtemu sanitizer", errors)
        report = pytest.TestReport.from_item_and_call(item, call)
        warnings = [
            [f"{finding.filename}:{finding.line}: {finding.kind}", str(finding)]
            for finding in findings
            if finding.severity == "warning"
        ]
        setattr(report, _WARNINGS, warnings)
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        for place, text in getattr(report, _WARNINGS, ()):
            self._tests_by_warning.setdefault(place, (text, []))[1].append(report.nodeid)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._tests_by_warning:
            terminalreporter.section("simtemu sanitizer warnings", yellow=True)
        for text, tests in self._tests_by_warning.values():
            first, *others = dict.fromkeys(tests)
            terminalreporter.line(f"{first} and {len(others)} more" if others else first, bold=True)
            terminalreporter.line(text + "\n")
