"""`--simtemu-trace`, `--simtemu-debug` and `--simtemu-watch`."""

from __future__ import annotations

import argparse
import os
import shlex

import pytest

from simtemu.compat.running.following import (
    FollowingFlags,
    FollowingReport,
    block_and_thread,
    following,
    name_and_index,
)
from simtemu.pytest_plugin.workers import as_on_controller
from simtemu.pytest_plugin.wrappers import Wrapper

_FOLLOWED = "simtemu_followed"


class FollowingPlugin:
    """Traces, debugs and watches each test with its set-up and teardown, and reports in the summary."""

    def __init__(self, options: argparse.Namespace) -> None:
        places = options.simtemu_trace, options.simtemu_debug
        try:
            trace, debug = (None if text is None else block_and_thread(text) for text in places)
            self._flags = FollowingFlags(trace, debug, [*map(name_and_index, options.simtemu_watch or ())])
        except argparse.ArgumentTypeError as error:
            raise pytest.UsageError(f"simtemu: {error}") from None
        if debug and getattr(options, "tx", None) and options.dist != "no":
            raise pytest.UsageError(
                "--simtemu-debug needs the terminal, which pytest-xdist's workers lack: add -n0"
            )
        self._reports: list[FollowingReport] = []
        self._texts_by_test: dict[str, list[str]] = {}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Wrapper[object]:
        _, separator, name = item.nodeid.partition("::")
        test = f"{os.path.relpath(item.path, item.config.invocation_params.dir)}{separator}{name}"

        def command(tool: str, place: str, kernel: str) -> str:
            return shlex.join(["pytest", f"--simtemu-{tool}", place, test])

        with following(self._flags, command) as self._reports:
            yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Wrapper[pytest.TestReport]:
        outcome = yield
        if call.when == "teardown" and any(each.launches for each in self._reports):
            texts = [*filter(None, map(str, self._reports))]
            setattr(outcome.get_result(), _FOLLOWED, as_on_controller(item.config, texts))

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
