"""The exception classes, and what a message shows."""

import linecache
import pickle

import numpy as np
import pytest

import simtemu
from simtemu import errors
from tests.support import simt_kernel
from tests.support.snippets import run_snippet

BUILTIN_BASES = {
    TypeError: "InvalidType",
    ValueError: "InvalidVal InvalidArgument InvalidOperation InvalidShape "
    "InvalidFormat InvalidTile OutOfRange CommonExternal",
    NotImplementedError: "NotSupported DynamicShapeUnsupported",
    RuntimeError: "RuntimeFailure CommonInner PassInner CodegenInner",
    NameError: "NameNotFound",
    KeyError: "KeyNotFound",
    OSError: "BadFd",
}


@pytest.mark.parametrize(
    ("name", "base"), [(name, base) for base, names in BUILTIN_BASES.items() for name in names.split()]
)
def test_each_class_is_also_a_builtin_error(name, base):
    error = getattr(errors, name)("the cause")
    assert isinstance(error, base) and isinstance(error, errors.PyptoProError)
    assert (error.message, error.span) == ("the cause", None)
    assert "the cause" in str(error)


def failure(snippet):
    with pytest.raises((errors.PyptoProError, simtemu.KernelFault)) as caught:
        run_snippet(snippet)
    return caught.value


def test_the_caret_underlines_the_culprit():
    error = failure("x = 1 + missing * 2")
    rows = str(error).splitlines()
    source = next(number for number, row in enumerate(rows) if "x = 1 + missing * 2" in row)
    assert rows[source + 1] == " " * rows[source].index("missing") + "^" * len("missing")
    line = linecache.getline(error.span["filename"], error.span["line"])
    assert line.index("missing") in (error.span["column"], error.span["column"] - 1)


def test_an_error_in_a_long_statement_names_its_own_line():
    error = failure("x = (\n    tid\n    + missing\n)")
    assert linecache.getline(error.span["filename"], error.span["line"]).strip() == "+ missing"


def test_control_characters_in_the_source_are_not_echoed():
    assert "\x1b" not in str(failure("x = missing  # \x1b[2J"))


@pytest.mark.parametrize("snippet", ["x = missing", "table[0, 0] = table[tid, 0]"])
def test_errors_survive_a_trip_between_processes(snippet):
    error = failure(snippet)
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy)) == (type(error), str(error))


def test_a_refused_kernel_writes_nothing_and_is_refused_again():
    out = np.zeros(1, np.int32)
    kernel = simt_kernel("out[0] = 1\nx = missing", out=out)
    for _ in range(2):
        with pytest.raises(errors.NameNotFound):
            kernel[1, 1](out)
    assert out[0] == 0
