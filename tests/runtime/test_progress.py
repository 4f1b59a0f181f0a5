"""Where the progress bar shows. A test of the debugging flags sees it on a real terminal."""

import io
from array import array
from types import SimpleNamespace

import pytest

from simtemu.lowering.records import LaunchRecord
from simtemu.runtime.native import progress


def shown_after(seconds, monkeypatch, is_terminal=True, is_test=False):
    stream, now = io.StringIO(), [10.0]
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: now[0]))
    if not is_test:
        monkeypatch.delenv("PYTEST_CURRENT_TEST")
    record = array("q", [0] * LaunchRecord.WORDS)
    record[LaunchRecord.blocks], record[LaunchRecord.finished] = 4000, 1000
    launch = record, "[bold]kernel"
    bar = progress.ProgressBar([launch])
    for now[0] in (10.0, 10.0 + seconds):
        bar.tick(launch)
    bar.erase()
    return stream.getvalue()


def test_a_long_launch_shows_blocks_and_time_left(monkeypatch):
    shown = shown_after(30, monkeypatch)
    assert "[bold]kernel" in shown and "1,000 of 4,000 blocks, 0:01:30 left" in shown


@pytest.mark.parametrize(
    ("seconds", "where"), [(1.9, {}), (30, {"is_terminal": False}), (30, {"is_test": True})]
)
def test_nothing_shows_early_in_a_pipe_or_under_pytest(seconds, where, monkeypatch):
    assert shown_after(seconds, monkeypatch, **where) == ""
