"""Runs a script in a new interpreter, for conditions that would spoil this one."""

import os
import subprocess
import sys
import textwrap

PRELUDE = """
import numpy as np
import simtemu
import simtemu.language as pl

@pl.jit(mode="simt", max_threads=256)
def double(x: pl.Tensor[[pl.STATIC], pl.DT_FP32], out: pl.Tensor[[pl.STATIC], pl.DT_FP32]):
    i = pl.simt.block_idx().x * 256 + pl.simt.thread_idx().x
    out[i] = x[i] * 2.0

def check():
    x = np.arange(256 * 64, dtype=np.float32)
    out = np.zeros_like(x)
    with simtemu.options(workers=2):
        double[64, 256](x, out)
    assert (out == 2 * x).all()
"""


def start(folder, body, **environment):
    script = folder / "script.py"
    script.write_text(PRELUDE + textwrap.dedent(body), encoding="utf-8")
    return subprocess.Popen(
        [sys.executable, str(script)],
        env={**os.environ, "NUMBA_NUM_THREADS": "2", **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process):
    try:
        return process.communicate(timeout=200)[0]
    finally:
        process.kill()


def run(folder, body, **environment):
    """What the script printed. It must succeed."""
    process = start(folder, body, **environment)
    output = finish(process)
    assert process.returncode == 0, output
    return output
