"""`--pdb`. This file is loaded without `--simtemu` too, so it imports nothing heavy until a kernel exists."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

import pytest

import simtemu
from simtemu.pytest_plugin.wrappers import Wrapper

if TYPE_CHECKING:
    from simtemu.tools.debugger.post_mortem import PostMortem


class PostMortemPlugin:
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
