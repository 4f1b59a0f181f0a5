"""Kernels that have a bug unless their argument `fixed` is 1, so that one compilation serves both twins."""

import linecache
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

import simtemu
from simtemu.runtime.options import using
from simtemu.tools.sanitizer.tool import _Sanitizer
from tests.support import MARK, indented, outer_kernel, simt_kernel

SCHEDULES = [{"workers": 1}, {"workers": 2}, *({"schedule_seed": seed} for seed in range(4))]

# Declares, in an outer kernel, a tile and two more names for its bytes.
TILES = """
tile = pl.make_tile(pl.TileType(shape=[2, 128], dtype=pl.DT_INT32), addr=0)
octets = pl.make_tile(pl.TileType(shape=[1, 1024], dtype=pl.DT_UINT8), addr=0)
second_row = pl.make_tile(pl.TileType(shape=[1, 128], dtype=pl.DT_INT32), addr=512)
"""
_PARAMETERS = "x, out, grid, flags, fixed, tile, octets, second_row"


@contextmanager
def sanitize_without_pipes():
    """For tests of the other checks, whose kernels leave out flags and `dcci` to stay short."""
    sanitizer = _Sanitizer()
    with using(sanitizer):
        yield sanitizer.report


def tensors():
    return {
        "x": np.arange(1, 1025, dtype=np.int32),
        "out": np.zeros(1024, np.int32),
        "grid": np.zeros((4, 128), np.int32),
        "flags": np.zeros(64, np.int32),
    }


@dataclass
class Twins:
    """`body` is SIMT code that sees `tid`, `block` and `tensors()`. Marks show the lines of its one finding.

    With `outer`, the kernel is that outer code, in which `LAUNCH` runs the body and `TILES` are declared.
    """

    body: str = "pass"
    blocks: int = 1
    threads: int = 64
    outer: str = ""
    helpers: str = ""
    severity: str = "error"
    arguments: dict = field(default_factory=dict)
    checks_pipes: bool = False

    def kernel(self):
        body = f"block = pl.simt.block_idx().x\n{indented(self.body, 0)}"
        arguments = {**tensors(), **self.arguments, "fixed": np.int32(0)}
        if not self.outer:
            return simt_kernel(body, helpers=self.helpers, **arguments)[self.blocks, self.threads]
        function = (
            f'{indented(self.helpers, 0)}\n@pl.vector_function(mode="simt", max_threads=2048)\n'
            f"def each_thread({_PARAMETERS}):\n    tid = pl.simt.linear_thread_idx()\n{indented(body)}\n"
        )
        outer = indented(self.outer, 0).replace("LAUNCH", f"each_thread[{self.threads}]({_PARAMETERS})")
        return outer_kernel(TILES + outer, helpers=function, **arguments)[self.blocks]

    def reports(self, *twins, schedules=SCHEDULES):
        """For each value of `fixed`, a report for each schedule."""
        kernel = self.kernel()
        return [[self._sanitized(kernel, fixed, schedule) for schedule in schedules] for fixed in twins]

    def finding(self):
        """The faulty twin's only finding, in the default schedule."""
        ((report,),) = self.reports(0, schedules=[{}])
        (finding,) = report.findings
        return finding

    def _sanitized(self, kernel, fixed, schedule):
        sanitize = simtemu.sanitize if self.checks_pipes else sanitize_without_pipes
        with simtemu.options(timeout=30, **schedule), sanitize() as report:
            kernel(**{**tensors(), **self.arguments}, fixed=fixed)
        return report

    def check(self, kind):
        """In every schedule, the faulty twin draws one finding, at the marks, and the other draws none."""
        faulty, correct = self.reports(0, 1)
        for report in faulty:
            assert [(each.kind, each.severity) for each in report.findings] == [(kind, self.severity)], report
            assert lines_of(report.findings[0]) == marked_lines(report.findings[0].filename), str(report)
        assert_silent(correct)

    def check_clean(self):
        assert_silent(*self.reports(1))


def assert_silent(reports):
    for report in reports:
        assert report.findings == [], str(report)


def lines_of(finding):
    return {party.line for party in (finding, finding.other) if party}


def marked_lines(filename):
    return {number for number, text in enumerate(linecache.getlines(filename), 1) if MARK in text}
