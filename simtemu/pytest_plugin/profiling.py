"""`--simtemu-profile`."""

from __future__ import annotations

import dataclasses
import html
import json
import os
import re
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

import simtemu
from simtemu.compat.running.watching import in_every_thread
from simtemu.pytest_plugin.workers import as_on_controller, is_worker
from simtemu.pytest_plugin.wrappers import Wrapper

if TYPE_CHECKING:
    from simtemu.tools.profiler.results import Profile

_FLAG = "--simtemu-profile"
_FILES = "simtemu_profile"
_ESCAPES: dict[str, Callable[[str], str]] = {
    ".html": html.escape,
    ".json": lambda text: json.dumps(text)[1:-1],
}


class ProfilerPlugin:
    """A test's profile includes its set-up and teardown. Only the controller writes to the folder."""

    _profile: Profile
    _misleads_pytest = False

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._folder = folder = Path(config.option.simtemu_profile).absolute()
        if is_worker(config):
            return
        # pytest chooses its rootdir before it knows our flags, from every word that is an existing path.
        self._misleads_pytest = (
            _FLAG in config.invocation_params.args
            and os.path.exists(folder)
            and not folder.resolve().is_relative_to(config.invocation_params.dir.resolve())
        )
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise pytest.UsageError(f"{_FLAG}: cannot make {folder}: {error.strerror}") from None

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self, config: pytest.Config) -> None:
        """Joins the folder to its flag, since xdist sends a remote worker no word that is a local path."""
        words = iter(config.invocation_params.args)
        joined = tuple(f"{_FLAG}={next(words)}" if word == _FLAG else word for word in words)
        config.invocation_params = dataclasses.replace(config.invocation_params, args=joined)

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_protocol(self) -> Wrapper[object]:
        with in_every_thread(simtemu.profile()) as self._profile:
            yield

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Wrapper[pytest.TestReport]:
        outcome = yield
        if call.when == "teardown" and self._profile.kernels:
            setattr(outcome.get_result(), _FILES, list(self._texts()))

    def _texts(self) -> Iterator[str]:
        with tempfile.TemporaryDirectory() as scratch:
            for suffix, escape in _ESCAPES.items():
                self._profile.save(path := Path(scratch, f"profile{suffix}"))
                yield as_on_controller(self._config, path.read_text(encoding="utf-8"), escape)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if is_worker(self._config):
            return
        # The checksum keeps apart two tests whose names differ only in what a file name cannot hold.
        words = "-".join(re.findall(r"\w+", report.nodeid, re.ASCII))[-150:].lstrip("-")
        stem = f"{words}-{zlib.crc32(ascii(report.nodeid).encode()):08x}"
        try:
            # pytest keeps every report until the end, so the texts are taken off it.
            for suffix, text in zip(_ESCAPES, vars(report).pop(_FILES, ()), strict=False):
                (self._folder / f"{stem}{suffix}").write_text(text, encoding="utf-8")
        except OSError as error:
            pytest.exit(f"simtemu: cannot write a profile to {self._folder}: {error.strerror}", returncode=1)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.line(f"simtemu: the profiles of tests that launched a kernel are in {self._folder}")
        if self._misleads_pytest:
            terminalreporter.line(
                "simtemu: pytest also took that folder for a test path, which can change its rootdir and "
                f"settings: write {_FLAG}=FOLDER, with the `=`",
                yellow=True,
            )
