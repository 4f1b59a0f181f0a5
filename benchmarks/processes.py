"""Runs a function of the benchmark in a new interpreter, for measures that a warm process would flatter."""

import json
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.results import Unavailable

ROOT = Path(__file__).parent.parent


def cache_variables(folder: str) -> dict[str, str]:
    """Points every compile cache of both sides into the folder."""
    names = ("SIMTEMU_CACHE_DIR", "NUMBA_CACHE_DIR", "POCL_CACHE_DIR", "XDG_CACHE_HOME")
    return {name: os.path.join(folder, name.lower()) for name in names}


def run(command: Sequence[object], environment: dict[str, str]) -> str:
    """The command's standard output."""
    words = [str(word) for word in command]
    env = os.environ | environment
    return subprocess.run(words, cwd=ROOT, env=env, check=True, text=True, stdout=subprocess.PIPE).stdout


def in_new_process(function: Callable, *arguments, wrapper: Sequence[str] = (), **environment: str):
    """Calls the function with empty caches, unless `environment` names others. Values travel as JSON."""
    call = json.dumps([function.__module__, function.__name__, arguments])
    with TemporaryDirectory() as folder:
        output = run([*wrapper, sys.executable, "-m", __name__, call], cache_variables(folder) | environment)
    reply = json.loads(output.splitlines()[-1])
    if "needs" in reply:
        raise Unavailable(reply["needs"])
    return reply["value"]


def _answer(call: str) -> dict:
    module, function, arguments = json.loads(call)
    try:
        return {"value": getattr(import_module(module), function)(*arguments)}
    except Unavailable as error:
        return {"needs": str(error)}


if __name__ == "__main__":
    print(json.dumps(_answer(sys.argv[1])))
