"""Checks the type, value or refusal of a few lines of SIMT code, whose last line may be an expression.

In a snippet, `u32(7)`, `f16(0.5)`, `flag(1)` and their like stand for run-time values of that type. `tid` is
the thread's index, and `table` an INT32 tensor of shape [4, 8] that counts from 0.
"""

import math
import re
import textwrap

import numpy as np
import pytest

from simtemu import errors
from tests.support import MARK, STORAGE, assert_points_at_mark, check_only, indented, run

SHORT_NAMES = {"flag": "BOOL", "f16": "FP16", "bf16": "BF16", "f32": "FP32"}
SHORT_NAMES |= {
    f"{sign}{bits}": f"{name}{bits}"
    for sign, name in (("i", "INT"), ("u", "UINT"))
    for bits in (8, 16, 32, 64)
}
_TYPED_VALUE = re.compile(rf"\b({'|'.join(SHORT_NAMES)})\(([^()]*)\)")

# The returns of a SIMT function must have exactly one type, whatever the types are.
_SAME_TYPE = """
@pl.vector_function(mode="simt")
def same_type(first, second, choice):
    if choice:
        return first
    return second
"""


def sample(type_name):
    """Snippet text for some run-time value of this type."""
    return next(f"{short}(1)" for short, name in SHORT_NAMES.items() if name == type_name)


class _Operands:
    """The tensors that a kernel's typed values are loaded from. Each value fills a row."""

    def __init__(self):
        self._values = {}

    def load(self, text, column="tid"):
        def replace(match):
            values = self._values.setdefault(match[1], [])
            values.append(eval(match[2], {"inf": math.inf, "nan": math.nan}))
            return f"{match[1]}s[{len(values) - 1}, {column}]"

        return _TYPED_VALUE.sub(replace, text)

    def arrays(self):
        rows = {
            f"{short}s": np.array(values, STORAGE[SHORT_NAMES[short]])
            for short, values in self._values.items()
        }
        columns = {name: np.repeat(values[:, None], 32, axis=1) for name, values in rows.items()}
        return {"table": np.arange(32, dtype=np.int32).reshape(4, 8), **columns}


def _using_result(snippet, template):
    *statements, result = indented(snippet, 0).rstrip().replace("; ", "\n").splitlines()
    expression, mark, _ = result.partition(MARK)
    return "\n".join([*statements, template.format(expression.strip()) + mark])


def assert_values(expected, helpers=""):
    """Runs {snippet: value} in one kernel. Integers are read through an INT64 store, floats through FP32.

    Each snippet runs twice: with operands that the warp shares, and with operands loaded lane by lane.
    """
    operands, bodies = _Operands(), []
    for row, (snippet, value) in enumerate(expected.items()):
        output = "reals" if isinstance(value, float) else "wholes"
        for form, column in enumerate(("0", "tid")):
            bodies.append(
                operands.load(_using_result(snippet, f"{output}[{row}, {form}, tid] = {{}}"), column)
            )
    shape = (len(expected), 2, 32)
    arrays = {
        "reals": np.full(shape, 12345, np.float32),
        "wholes": np.full(shape, 12345),
        **operands.arrays(),
    }
    parameters = ", ".join(["tid", *arrays])
    functions = [
        f'@pl.vector_function(mode="simt")\ndef case_{number}({parameters}):\n{indented(body)}\n'
        for number, body in enumerate(bodies)
    ]
    calls = "\n".join(f"case_{number}({parameters})" for number in range(len(bodies)))
    run(calls, helpers="\n".join([textwrap.dedent(helpers), *functions]), **arrays)

    wrong = {}
    for row, (snippet, value) in enumerate(expected.items()):
        if isinstance(value, float):  # The text of a float tells zeros apart, and is the same for all NaNs.
            actual, wanted = set(map(str, arrays["reals"][row].flat)), str(np.float32(value))
        else:
            actual, wanted = set(arrays["wholes"][row].flatten().tolist()), (value + 2**63) % 2**64 - 2**63
        if actual != {wanted}:
            wrong[snippet] = f"gave {actual}, not {wanted}"
    assert not wrong, wrong


def assert_accepted(snippet, helpers=""):
    operands = _Operands()
    check_only(run, operands.load(snippet), helpers=helpers, **operands.arrays())


def assert_types(expected, helpers=""):
    """Checks {snippet: type name} without running anything."""
    for snippet, type_name in expected.items():
        probe = _using_result(snippet, f"probe = same_type({{}}, {sample(type_name)}, tid == 0)")
        try:
            assert_accepted(probe, _SAME_TYPE + textwrap.dedent(helpers))
        except errors.PyptoProError as error:
            pytest.fail(f"{snippet!r} is not {type_name}:\n{error}")


def run_snippet(snippet, helpers=""):
    operands = _Operands()
    run(operands.load(snippet), helpers=helpers, **operands.arrays())


def assert_refused(error, snippet, helpers="", match=None):
    """The snippet raises `error` at the marked line, or else at its last."""
    if MARK not in snippet + helpers:
        snippet = f"{snippet.rstrip()}  {MARK}"
    with pytest.raises(error, match=match) as caught:
        run_snippet(snippet, helpers)
    assert_points_at_mark(caught.value)
