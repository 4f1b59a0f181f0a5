"""Kernels' lines, for coverage.py and pytest-cov."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

import pytest

from simtemu.compat.running.watching import kernel_coverage
from simtemu.pytest_plugin.workers import as_on_controller, is_worker
from simtemu.pytest_plugin.wrappers import Wrapper

if TYPE_CHECKING:
    from simtemu.tools.coverage import CoverageTool

_REACHED = "simtemu_reached"
_PYTEST_COV_DATA = "cov_worker_data"


class KernelCoveragePlugin:
    """Starts after pytest-cov does, and hands over the kernels' lines before it stops.

    pytest-cov's data leaves a worker only at the end of the run, and dies with it. So a worker also sends
    the kernel lines that each test was the first to reach.
    """

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._measuring = contextlib.ExitStack()
        self._tool: CoverageTool | None = None

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        self._tool = self._measuring.enter_context(kernel_coverage())

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtestloop(self) -> Wrapper[object]:
        with self._measuring:
            yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Wrapper[pytest.TestReport]:
        outcome = yield
        if self._tool and call.when == "teardown" and is_worker(self._config):
            setattr(
                outcome.get_result(), _REACHED, as_on_controller(self._config, self._tool.newly_reached())
            )

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if self._tool and not is_worker(self._config):
            self._tool.add(vars(report).pop(_REACHED, {}))

    def pytest_sessionfinish(self) -> None:
        """pytest-cov 7 would leave a remote worker's data under the worker's paths, as files of their own."""
        output = getattr(self._config, "workeroutput", {})
        if _PYTEST_COV_DATA in output:
            from coverage import CoverageData

            measured, moved = CoverageData(no_disk=True), CoverageData(no_disk=True)
            measured.loads(output[_PYTEST_COV_DATA])
            moved.update(measured, map_path=lambda path: as_on_controller(self._config, path))
            output[_PYTEST_COV_DATA] = moved.dumps()
