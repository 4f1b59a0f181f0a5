"""`--simtemu-sanitize`."""

from __future__ import annotations

import pytest

import simtemu
from simtemu.compat.running.watching import in_every_thread
from simtemu.pytest_plugin.workers import as_on_controller
from simtemu.pytest_plugin.wrappers import Wrapper
from simtemu.tools.sanitizer.report import Finding

_WARNINGS = "simtemu_warnings"


class SanitizerPlugin:
    """An error fails the phase that launched the kernel: set-up, the test itself, or teardown."""

    def __init__(self) -> None:
        self._phase_findings: list[Finding] = []
        self._tests_by_warning: dict[str, tuple[str, list[str]]] = {}

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_call(self) -> Wrapper[object]:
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
                item.add_report_section(call.when, "simtemu sanitizer", as_on_controller(item.config, errors))
        report = pytest.TestReport.from_item_and_call(item, call)
        warnings = [
            [f"{finding.filename}:{finding.line}: {finding.kind}", str(finding)]
            for finding in findings
            if finding.severity == "warning"
        ]
        setattr(report, _WARNINGS, as_on_controller(item.config, warnings))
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
