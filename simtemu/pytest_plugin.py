"""The pytest plugin: `pytest --simtemu` runs a suite written for the device.

pytest loads this file in every run, so without its flags it changes no test and imports nothing heavy.
For the same reason its wrappers are of the old style, `hookwrapper=True`, which every pluggy accepts.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import re
import shlex
import sys
import zlib
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import pytest

import simtemu

if TYPE_CHECKING:
    from pluggy import Result

    from simtemu.compat.running.following import FollowingReport
    from simtemu.tools.debugger.post_mortem import PostMortem
    from simtemu.tools.sanitizer.report import Finding

_Outcome = TypeVar("_Outcome")
Wrapper = Generator[None, "Result[_Outcome]", None]

# The attribute of a test's report that carries warnings, also from pytest-xdist's workers.
_WARNINGS = "simtemu_warnings"
_FOLLOWED = "simtemu_followed"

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
        config.pluginmanager.register(_PostMortemPlugin(), "simtemu-post-mortem")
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
    if _follows(config.option):
        config.pluginmanager.register(_FollowingPlugin(config.option), "simtemu-following")


def _follows(flags: argparse.Namespace) -> bool:
    return (flags.simtemu_trace, flags.simtemu_debug, flags.simtemu_watch) != (None, None, None)


def _install_if_asked(flags: argparse.Namespace) -> bool:
    if not (flags.simtemu or flags.simtemu_sanitize or flags.simtemu_profile is not None or _follows(flags)):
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


class _FollowingPlugin:
    """Traces, debugs and watches each test with its set-up and teardown, and reports in the summary."""

    def __init__(self, options: argparse.Namespace) -> None:
        from simtemu.compat.running.following import FollowingFlags, block_and_thread, name_and_index

        places = options.simtemu_trace, options.simtemu_debug
        try:
            trace, debug = (None if text is None else block_and_thread(text) for text in places)
            self._flags = FollowingFlags(trace, debug, [*map(name_and_index, options.simtemu_watch or ())])
        except argparse.ArgumentTypeError as error:
            raise pytest.UsageError(f"simtemu: {error}") from None
        if debug and getattr(options, "numprocesses", None):
            raise pytest.UsageError(
                "--simtemu-debug needs the terminal, which pytest-xdist's workers lack: add -n0"
            )
        self._reports: list[FollowingReport] = []
        self._texts_by_test: dict[str, list[str]] = {}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Wrapper[object]:
        from simtemu.compat.running.following import following

        _, separator, name = item.nodeid.partition("::")
        test = f"{os.path.relpath(item.path, item.config.invocation_params.dir)}{separator}{name}"

        def command(tool: str, place: str, kernel: str) -> str:
            return shlex.join(["pytest", f"--simtemu-{tool}", place, test])

        with following(self._flags, command) as self._reports:
            yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Wrapper[pytest.TestReport]:
        outcome = yield
        if call.when == "teardown" and any(each.launches for each in self._reports):
            setattr(outcome.get_result(), _FOLLOWED, [*filter(None, map(str, self._reports))])

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if hasattr(report, _FOLLOWED):
            self._texts_by_test[report.nodeid] = getattr(report, _FOLLOWED)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self._texts_by_test:
            terminalreporter.line(
                "simtemu: no test launched a kernel, so there was nothing to follow", yellow=True
            )
        for test, texts in self._texts_by_test.items():
            if texts:
                terminalreporter.section(f"simtemu: {test}", "-")
                terminalreporter.line("\n\n".join(texts))


class _PostMortemPlugin:
    """Makes `--pdb` open in the frames of the thread that faulted, below those of the test."""

    def __init__(self) -> None:
        self._keeper: PostMortem | None = None

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Wrapper[object]:
        if not (item.config.option.simtemu or "simtemu.language" in sys.modules):
            yield
            return
        from simtemu.runtime.options import using_everywhere
        from simtemu.tools.debugger.post_mortem import PostMortem

        self._keeper = PostMortem()
        with using_everywhere(self._keeper):
            yield

    @pytest.hookimpl(tryfirst=True)
    def pytest_exception_interact(self, call: pytest.CallInfo[None]) -> None:
        if self._keeper and call.excinfo and isinstance(fault := call.excinfo.value, simtemu.KernelFault):
            from simtemu.compat.running.tracebacks import frames_before_ours

            if frames := frames_before_ours(call.excinfo.tb, self._keeper.frames(fault)):
                call.excinfo = pytest.ExceptionInfo.from_exception(fault.with_traceback(frames))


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
