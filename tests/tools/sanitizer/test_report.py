import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import numpy as np
import pytest

import simtemu
from tests.support import run, run_outer, simt_kernel
from tests.support.twins import Twins

_BODY = """
if tid == 4:
    grid[1, 7] = 1
if tid == 35:
    out[0] = grid[1, 7]  # \x1b[2J
out[1 + where] = 0
"""


@pytest.fixture(scope="module")
def racy():
    def arrays():
        return {"grid": np.zeros((2, 8), np.int32), "out": np.zeros(2, np.int32)}

    kernel = simt_kernel(_BODY, **arrays(), where=np.int32(0))
    return lambda threads=64, where=0: kernel[1, threads](**arrays(), where=where)


def test_a_race_names_both_lines_both_threads_the_element_and_a_remedy(racy):
    with simtemu.sanitize() as report:
        racy()
    (finding,) = report.findings
    name, line, other = finding.filename, finding.line, finding.other
    assert (finding.block, finding.thread, finding.count) == (0, 35, 1)
    assert (other.filename, other.line, other.block, other.thread) == (name, line - 2, 0, 4)
    assert str(report).splitlines() == [
        f"{name}:{line}: error: race: on grid[1, 7], thread 35 of block 0 reads it, "
        f"and thread 4 of block 0 writes it at line {line - 2}",
        "    out[0] = grid[1, 7]  # \\x1b[2J",
        "             ^^^^^^^^^^",
        f"{name}:{line - 2}: the other access",
        "    grid[1, 7] = 1",
        "    ^^^^^^^^^^",
        "hint: put pl.simt.syncthreads() between the two accesses; in a loop, also before the next iteration",
        simtemu.errors.how_to_trace(0, 35),
        "",
        "simtemu sanitizer: 1 error",
    ]


def test_a_clean_report_says_so(racy):
    with simtemu.sanitize() as report:
        racy(threads=32)
    racy()
    assert (report.findings, str(report)) == ([], "simtemu sanitizer: no findings")


def test_a_report_of_no_launch_does_not_pass_for_a_clean_one():
    with simtemu.sanitize() as report:
        pass
    assert str(report) == "simtemu sanitizer: no kernel was launched"


def test_outer_code_has_no_thread():
    finding = Twins(outer="out[3] = pl.get_block_idx() + 1", blocks=2).finding()
    assert {(each.block, each.thread) for each in (finding, finding.other)} == {(0, None), (1, None)}
    assert "on out[3], the outer code of block 1 writes it" in finding.message
    assert "trace" not in str(finding)


@pytest.mark.parametrize(
    ("body", "message", "count"),
    [
        ("out[tid] = grid[1, tid + 70]", "thread 58 of block 0 reads `grid` at index 128 of axis 1", 6),
        ("out[tid] = -x[tid] * x[1023] * x[1023] * x[32]", "thread 62 of block 0 computes -66060288 * 33", 2),
    ],
)
def test_a_finding_shows_its_first_case_and_counts_them_all(body, message, count):
    finding = Twins(body).finding()
    assert finding.message.startswith(message)
    assert (finding.count, finding.other) == (count, None)


def test_launches_add_up_and_sanitizers_nest(racy):
    with simtemu.sanitize() as outer:
        racy()
        with simtemu.sanitize() as inner:
            racy()
        racy()
    assert [[each.count for each in report.findings] for report in (outer, inner)] == [[3], [1]]


def test_findings_outlive_a_fault():
    out = np.zeros(64, np.int32)
    kernel = simt_kernel("out[0] = tid\nout[tid + 40] = 1", out=out)
    with pytest.raises(simtemu.KernelFault), simtemu.sanitize() as report:
        kernel[1, 64](out)
    assert [each.kind for each in report.findings] == ["race"]


def test_a_wild_store_is_only_a_fault(racy):
    with pytest.raises(simtemu.KernelFault), simtemu.sanitize() as report:
        racy(threads=32, where=-(2**30))
    assert report.findings == []


def test_a_sanitizer_belongs_to_its_context(racy):
    with simtemu.sanitize() as report, ThreadPoolExecutor(3) as pool:
        stranger = threading.Thread(target=racy)
        stranger.start()
        stranger.join()
        assert report.findings == []
        for launch in [pool.submit(copy_context().run, racy) for _ in range(30)]:
            launch.result()
    assert [each.count for each in report.findings] == [30]


def test_the_routines_compile_without_a_cache_folder():
    # With this locator alone, Numba finds no folder, as when the package and the home folder are read-only.
    environment = {**os.environ, "NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    script = "from simtemu.tools.sanitizer.native import jit; print(jit.address('notes.add') != 0)"
    run = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert run.stdout == "True\n", run.stderr


def test_a_race_between_blocks_gets_advice_that_its_code_can_follow():
    x = np.zeros(32, np.int32)
    with simtemu.sanitize() as report:
        run_outer("x[0] = pl.get_block_idx()", blocks=2, x=x)
        run("x[tid] += 1", grid=2, x=x)
    hints = {finding.thread is None: str(finding) for finding in report.findings}
    assert "sync_all(core_type=pl.SyncCoreType.AIV_ONLY)" in hints[True] and "pl.simt" not in hints[True]
    assert "dcci(x)" in hints[True]
    assert "block_idx()" in hints[False]
