"""Twins for the pipe checker: outer code with short names for its pipes, flags and tiles."""

from dataclasses import dataclass

import numpy as np

import simtemu
from tests.support import define, indented, signature
from tests.support.twins import lines_of, marked_lines

HELPERS = """
from simtemu.language import Vf as vf

S, V, MTE2, MTE3 = pl.PipeType.S, pl.PipeType.V, pl.PipeType.MTE2, pl.PipeType.MTE3
MTE1, M, FIX = pl.PipeType.MTE1, pl.PipeType.M, pl.PipeType.FIX
AIV = pl.SyncCoreType.AIV_ONLY

def flag(source, target, event=0):
    pl.system.sync_src(set_pipe=source, wait_pipe=target, event_id=event)
    pl.system.sync_dst(set_pipe=source, wait_pipe=target, event_id=event)

def kind(rows=1, columns=64):
    return pl.TileType(shape=[rows, columns], dtype=pl.DT_INT32)

def tile(address, rows=1, columns=64):
    return pl.make_tile(kind(rows, columns), addr=address)

def group(address, ids, rows=1, columns=64):
    return pl.make_tile_group(type=kind(rows, columns), addrs=address, mutex_ids=ids)
"""


def tensors():
    return {"x": np.arange(1, 1025, dtype=np.int32).reshape(16, 64), "out": np.zeros((16, 64), np.int32)}


@dataclass
class PipeTwins:
    """`body` is outer code that sees `tensors()`, and is correct only if `fixed` is 1.

    It has a vector section around it, unless it has sections of its own. Marks show the lines of its finding.
    """

    body: str
    severity: str = "error"
    says: str = ""
    blocks: int = 1
    helpers: str = ""
    options: str = ""

    def arguments(self):
        return tensors()

    def kernel(self):
        body = (
            self.body if "pl.section_" in self.body else f"with pl.section_vector():\n{indented(self.body)}"
        )
        return define(
            f"{HELPERS}\n{indented(self.helpers, 0)}\n@pl.jit({self.options})\n"
            f"def kernel({signature(self.arguments())}, fixed: pl.DT_INT64):\n{indented(body)}\n"
        ).kernel[self.blocks]

    def reports(self, kernel, fixed):
        for seed in (None, 1, 2) if self.blocks > 1 else (None,):
            with simtemu.options(timeout=30, schedule_seed=seed), simtemu.sanitize() as report:
                kernel(**self.arguments(), fixed=fixed)
            yield report

    def check(self, kind):
        kernel = self.kernel()
        for report in self.reports(kernel, 0):
            found = report.findings
            assert [(each.kind, each.severity) for each in found] == [(kind, self.severity)], str(report)
            assert lines_of(found[0]) == marked_lines(found[0].filename), str(report)
            assert self.says in str(report)
        self.check_clean(kernel)

    def check_clean(self, kernel=None):
        for report in self.reports(kernel or self.kernel(), 1):
            assert report.findings == [], str(report)
