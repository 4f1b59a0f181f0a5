"""A result depends neither on how a call is compiled nor on the CPU."""

import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

from simtemu.frontend.simt.catalogue import SIMT_FUNCTIONS
from tests.support import STORAGE, run
from tests.support.numerics.calls import accepts, arity, assert_same, call_all
from tests.support.processes import ROOT


def seeded_calls(names, type_name):
    rng = np.random.default_rng(0)

    def operand(kind):
        storage = np.dtype(STORAGE[kind])
        usual = abs(rng.normal(0, 1 if "INT" not in kind else 30, 128)).astype(storage)
        return np.concatenate([usual, np.frombuffer(rng.bytes(128 * storage.itemsize), storage)])

    def kinds(operation):
        parameters = operation.parameters.split(", ")
        return [operation.fixed[p][0].name if p in operation.fixed else type_name for p in parameters]

    return {name: [operand(kind) for kind in kinds(SIMT_FUNCTIONS[name])] for name in names}


@pytest.mark.parametrize("type_name", ["FP32", "BF16", "UINT32", "INT64"])
@pytest.mark.parametrize("every", [3, pytest.param(1, marks=pytest.mark.long)])
def test_shared_operands(every, type_name):
    names = [
        name for name, operation in SIMT_FUNCTIONS.items() if operation.routine and accepts(name, type_name)
    ]
    # A quick run has every function that can mix shared and varying operands, and a sample of the others.
    names = [name for number, name in enumerate(names) if arity(name) > 1 or number % every == 0]
    calls = seeded_calls(names, type_name)
    varying = call_all(calls)
    several = {name: operands for name, operands in calls.items() if arity(name) > 1}
    for chosen, shared in ((calls, (0, 1, 2, 3)), (several, (0,)), (several, (1, 2))):
        for name, actual in call_all(chosen, shared).items():
            assert_same(name, calls[name], actual, varying[name])


def test_repeated_calls():
    """These come to share one copy, which must not be taken for the library function of the same name."""
    calls = seeded_calls(["sin", "erfc", "erfinv", "j0"], "FP32")
    x = np.stack([operand for (operand,) in calls.values()])
    out = np.zeros((4, *x.shape), np.float32)
    lines = [
        f"out[{copy}, {row}, tid] = pl.simt.{name}(x[{row}, tid])"
        for copy in range(len(out))
        for row, name in enumerate(calls)
    ]
    run("\n".join(lines), block=x.shape[1], x=x, out=out)
    for row, (name, expected) in enumerate(call_all(calls).items()):
        for copy in out:
            assert_same(name, calls[name], copy[row], expected)


def test_a_cpu_without_vector_extensions(tmp_path):
    groups = [seeded_calls(["exp", "log", "rsqrt", "fma", "floor"], "FP32"), seeded_calls(["sin"], "FP16")]
    file = tmp_path / "calls"
    file.write_bytes(pickle.dumps(groups))
    script = (
        "import pathlib, pickle, sys\n"
        "from tests.support.numerics.calls import call_all\n"
        "file = pathlib.Path(sys.argv[1])\n"
        "file.write_bytes(pickle.dumps([call_all(calls) for calls in pickle.loads(file.read_bytes())]))"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic"}
    subprocess.run([sys.executable, "-c", script, file], env=environment, cwd=ROOT, check=True, timeout=120)
    for calls, generic in zip(groups, pickle.loads(file.read_bytes()), strict=True):
        for name, actual in call_all(calls).items():
            assert_same(name, calls[name], generic[name], actual)
