"""pytest-xdist's workers, which may have the suite in another folder, on another machine.

Each tool attaches a test's results to the test's report, and the controller takes them from there. Reports
are sent as tests end, so a worker that dies takes no earlier test's results with it.
"""

from __future__ import annotations

import os
import re
import warnings
from collections.abc import Callable
from typing import Protocol, TypeVar, cast

import pytest

from simtemu.pytest_plugin.wrappers import Wrapper

_Data = TypeVar("_Data")
_ROOT = "simtemu_root"
_STALE = (
    "simtemu: this worker's process has served an earlier run, and would test the modules that it imported "
    "then: restart its server, or use it as a proxy (--px)"
)


class WorkerNode(Protocol):
    """The controller's handle on a worker."""

    workerinput: dict[str, object]


def is_worker(config: pytest.Config) -> bool:
    return hasattr(config, "workerinput")


def as_on_controller(config: pytest.Config, data: _Data, escape: Callable[[str], str] = str) -> _Data:
    """`data`, with each path under this process's rootdir moved to the controller's rootdir.

    `escape` gives the spelling that a path has in the data's format, such as JSON.
    """
    here = os.path.join(config.rootpath, "")
    there = getattr(config, "workerinput", {}).get(_ROOT, here)
    if here == there:
        return data
    # The look-behind keeps a rootdir of /suite from matching inside /opt/suite.
    prefix = re.compile(rf"(?<![\w./-]){re.escape(escape(here))}")

    def moved(part: object) -> object:
        if isinstance(part, str):
            return prefix.sub(lambda _: escape(there), part)
        if isinstance(part, dict):
            return {moved(key): moved(value) for key, value in part.items()}
        return type(part)(map(moved, part)) if isinstance(part, list | tuple) else part

    return cast(_Data, moved(data))


class WorkersPlugin:
    """Tells each worker the controller's rootdir, and moves the paths of its failures and warnings there."""

    _has_served = False
    """Whether this process has been a worker, as a `socket=` server is in every run that it serves."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._is_stale = is_worker(config) and WorkersPlugin._has_served
        WorkersPlugin._has_served |= is_worker(config)

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if self._is_stale:
            item.session.shouldfail = _STALE
            pytest.fail(_STALE, pytrace=False)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: WorkerNode) -> None:
        node.workerinput[_ROOT] = os.path.join(self._config.rootpath, "")

    @pytest.hookimpl(tryfirst=True)
    def pytest_warning_recorded(self, warning_message: warnings.WarningMessage) -> None:
        warning_message.filename = as_on_controller(self._config, warning_message.filename)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_report_to_serializable(self) -> Wrapper[dict[str, object] | None]:
        outcome = yield
        if not outcome.excinfo and (data := outcome.get_result()):
            data["longrepr"] = as_on_controller(self._config, data.get("longrepr"))
