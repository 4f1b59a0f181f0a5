"""How a kernel's error looks in a test's report."""

from __future__ import annotations

import pytest

from simtemu.compat.running.tracebacks import KERNEL_ERRORS, frames_before_ours
from simtemu.pytest_plugin.wrappers import Wrapper


class ShortFailures:
    """Shows a kernel's error as the user's calls that led to the launch, then the kernel's line."""

    @pytest.hookimpl(hookwrapper=True, trylast=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Wrapper[pytest.TestReport]:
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
