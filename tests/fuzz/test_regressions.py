"""Each kind of fault that the fuzzer has found."""

import numpy as np
import pytest

from simtemu import errors
from tests.support import MARK, assert_points_at_mark, run
from tests.support.snippets import assert_refused, assert_values


@pytest.mark.parametrize(
    "statement", ["yield", "yield 1", "yield from (1, 2)", "x[0] = yield 1", "x[0] = 1 + (yield tid)"]
)
def test_expression_that_compiles_only_inside_a_function_is_refused(statement):
    with pytest.raises(errors.PyptoProError) as caught:
        run(f"{statement}  {MARK}", x=np.zeros(1, np.int32))
    assert_points_at_mark(caught.value)


def test_a_merge_cuts_a_value_that_every_path_agrees_on():
    helpers = "def either(flag, value):\n    if flag:\n        return value\n    return value"
    wide = "s = u8(1) - u8(2)\n"
    expected = {
        wide + "s if u8(1) else s": 255,
        wide + "if u8(1):\n    t = s\nelse:\n    t = s\nt": 255,
        wide + "if u8(1):\n    s = s\ns": 255,
        wide + "either(u8(1), s)": 255,
        wide + "if u8(1):\n    t = 0\ns": -1,
    }
    assert_values(expected, helpers)


@pytest.mark.parametrize("decorator", ['pl.vector_function(mode="simt", max_threads=1)', "pl.jit()"])
@pytest.mark.parametrize("expression", ["1 in f", "len(list(f))", "sum(1 for _ in f)"])
def test_what_takes_launch_brackets_cannot_be_iterated(decorator, expression):
    assert_refused(errors.InvalidType, expression, f"@{decorator}\ndef f():\n    pass", match="not iterable")


@pytest.mark.parametrize("expression", ["f['x']", "f[1](tid)", "f[tid]()", "f()"])
def test_a_launch_inside_a_kernel_is_refused_at_its_own_line(expression):
    assert_refused(errors.NotSupported, expression, "@pl.jit()\ndef f():\n    pass", match="only the host")
