"""Statements, and control flow in which the threads of a warp part ways."""

from types import SimpleNamespace

import numpy as np
import pytest

from simtemu import errors
from tests.support import define, indented, run, run_outer
from tests.support.snippets import assert_accepted, assert_refused, assert_values

# Bodies that mean the same in Python, for a thread `t` and its datum `n`.
FLOWS = {
    "elif": """
        if t % 3 == 0:
            return 1
        elif n > 20:
            r = 2
        elif n > 10:
            if t > 40:
                return 3
            r = 4
        else:
            r = 5
        return r * 10
    """,
    "collatz": """
        steps = 0
        while n > 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        return steps
    """,
    "ranges that differ": """
        r = 0
        for i in pl.range(t - 40, n, t % 4 + 1):
            r = r * 3 % 1009 + i
        return r
    """,
    "break and continue": """
        r, i = 0, -1
        for i in pl.range(30):
            if (i + t) % 3 == 0:
                continue
            if i > n:
                break
            r += i
        return r * 100 + i
    """,
    "nested loops": """
        r = 0
        for i in pl.range(n % 7):
            j = 0
            while True:
                j += 1
                if j == i:
                    continue
                if j * 9 > t:
                    break
                if r > 150:
                    return -r
                r += i * j
            r += j
        return r
    """,
    "a shared counter read after a divergent exit": """
        k = 0
        while k < 25:
            if k == n:
                break
            k += 1
        return k
    """,
    "a shared value set by some": """
        r, step = 7, 1
        for i in pl.range(6):
            if n % 6 == i:
                r = i
                step = step + 2
            r += step
        return r
    """,
    "a shared exit under a divergent branch": """
        r = 0
        for i in pl.range(8):
            if t % 2 == 0:
                if i == 3:
                    break
                if i == 1:
                    continue
            r += 1 + i
        return r
    """,
    "assigning to the variable and the bound": """
        r = 0
        for i in pl.range(n):
            i += 5
            n -= 1
            r += i
        return r + n
    """,
    "swaps": """
        a, b, c = t, n, 1
        for _ in pl.range(n % 5):
            a, b, c = b, c, a
        return a * 10000 + b * 100 + c
    """,
}


@pytest.mark.parametrize("flow", FLOWS)
def test_divergent_control_flow_matches_python(flow):
    body = indented(FLOWS[flow])
    helpers = f'def inlined(t, n):\n{body}\n@pl.vector_function(mode="simt")\ndef called(t, n):\n{body}'
    data, out = np.random.default_rng(0).integers(0, 32, 70), np.zeros((70, 2), np.int64)
    calls = "out[tid, 0] = inlined(tid + 0, data[tid])\nout[tid, 1] = called(tid + 0, data[tid])"
    run(calls, block=70, helpers=helpers, data=data, out=out)
    in_python = define(f"def flow(t, n):\n{body}", pl=SimpleNamespace(range=range)).flow
    assert out.tolist() == [[in_python(t, n)] * 2 for t, n in enumerate(data.tolist())]


def test_a_thread_that_returns_does_nothing_more():
    out = np.zeros(40, np.int32)
    body = """
    for i in pl.range(5):
        if tid % 8 == i:
            return
        out[tid] += 1
    out[tid] += 10
    """
    run(body, block=40, out=out)
    assert out.tolist() == [0, 1, 2, 3, 4, 15, 15, 15] * 5


def test_an_outer_kernel_has_the_same_control_flow():
    out = np.zeros((3, 2), np.int64)
    body = """
    block = pl.get_block_idx()
    if block == 1:
        return
    for i in pl.range(100):
        if i > block + 1:
            break
        out[block, 0] += pl.get_block_num()
    out[block, 1] = pl.min(block, 1) + pl.max(block, 1) + pl.ceildiv(block, 3)
    out[block, 1] += pl.astype(pl.const(2.5, pl.DT_FP32), pl.DT_INT32)
    """
    run_outer(body, blocks=3, out=out)
    assert out.tolist() == [[6, 3], [0, 0], [12, 6]]


@pytest.mark.parametrize(
    "snippet",
    [
        "if False:\n    x = missing",
        "if 2 - 2:\n    import os\nelif KIND == pl.DT_FP16:\n    x = 1\nelse:\n    x = missing\ny = x",
        "if KIND != pl.DT_FP16:\n    x = missing",
        "if pl.constexpr(KIND == pl.DT_FP32):\n    x = missing",
        "if table.shape[0] > 4:\n    x = table[4, 0]",
        "if True:\n    x = 1\nelse:\n    x = 1.0\ny = x",
        "if flag(1):\n    return\n    x = missing",
        "for i in pl.range(2):\n    break\n    x = missing",
        "for i in pl.range(2):\n    if True:\n        continue\n    x = missing",
        "'A docstring.'\npass",
        "if flag(1):\n    return None",
    ],
)
def test_code_that_cannot_run_is_not_checked(snippet):
    assert_accepted(snippet, helpers="KIND = pl.DT_FP16")


def test_ranges():
    count = "n = 0\nfor i in pl.range({}):\n    n += 1\n    if n == 50:\n        break\nn"
    expected = {
        "5": 5,
        "0": 0,
        "-3": 0,
        "5, 2": 0,
        "-3, 4, 2": 4,
        "u8(250), u16(260), i8(3)": 4,
        "u32(2**32 - 2), 2**32 + 1": 3,
        "5, 0, i32(-1)": 0,
        "0, 5, i32(-1)": 50,
        "0, 5, i32(0)": 50,
    }
    assert_values({count.format(arguments): times for arguments, times in expected.items()})


@pytest.mark.parametrize(
    ("iterable", "error"),
    [
        ("pl.range(4.0)", errors.InvalidVal),
        ("pl.range(0, f32(4))", errors.InvalidVal),
        ("pl.range(flag(1))", errors.InvalidVal),
        ("pl.range(4, 0, -1)", errors.OutOfRange),
        ("pl.range(0, 4, 0)", errors.OutOfRange),
        ("range(4)", errors.NotSupported),
        ("pl.range()", errors.PyptoProError),
        ("pl.range(0, 4, 1, 1)", errors.PyptoProError),
        ("pl.range(0, 4, step=2)", errors.PyptoProError),
        ("[1, 2]", errors.PyptoProError),
        ("table", errors.PyptoProError),
    ],
)
def test_bad_loops(iterable, error):
    assert_refused(error, f"for i in {iterable}:  # <-\n    pass")


@pytest.mark.parametrize("header", ["for i in pl.range(2)", "while flag(0)"])
def test_a_loop_has_no_else(header):
    with pytest.raises(errors.NotSupported, match="else"):
        assert_accepted(f"{header}:\n    pass\nelse:\n    pass")


def test_tuples():
    assert_values(
        {
            "a, b = i32(1), i32(2); a, b = b, a; a * 10 + b": 21,
            "a, b = [i32(1), 2.5]; a + b": 3.5,
            "(i32(1), 2.5, table)[1]": 2.5,
            "mixed = (i32(1), table); mixed[1][0, 3]": 3,
            "nested = ((1, 2), (3, 4)); nested[1][0]": 3,
            "WEIGHTS[u8(2)]": 0.125,
            "SQUARES[tid] == tid * tid": True,
            "[i32(5), i32(6), i32(7)][i64(2)]": 7,
            "GRID[1][i32(1)]": 4,
            "GRID[i32(1)][i32(0)]": 3,
            "x, y, z = pl.simt.block_dim(); x + y + z": 34,
        },
        helpers="""
        WEIGHTS = [0.5, 0.25, 0.125]
        SQUARES = tuple(k * k for k in range(32))
        GRID = [[1, 2], [3, 4]]
        """,
    )


@pytest.mark.parametrize(
    ("snippet", "error"),
    [
        ("a, b = 1, 2, 3", errors.InvalidShape),
        ("a, b, c = table.shape", errors.InvalidShape),
        ("x = pl.simt.thread_idx().w", errors.InvalidShape),
        ("x = table.strides", errors.InvalidShape),
        ("a, (b, c) = 1, (2, 3)", errors.PyptoProError),
        ("a, *b = 1, 2, 3", errors.PyptoProError),
        ("table[0, 0], b = 1, 2", errors.PyptoProError),
        ("a, b = tid", errors.PyptoProError),
        ("x = (1, 2.0)[tid]", errors.PyptoProError),
        ("x = (i32(1), u32(1))[tid]", errors.PyptoProError),
        ("x = (tid, tid)[-1]", errors.PyptoProError),
        ("x = (tid, tid)[2]", errors.PyptoProError),
        ("private = [0, 0]\nprivate[0] = 1", errors.PyptoProError),
        ("a = b = 1", errors.PyptoProError),
        ("x = missing", errors.NameNotFound),
        ("missing += 1", errors.NameNotFound),
        ("x = missing(tid)", errors.NameNotFound),
        ("return 1", errors.NotSupported),
        ("try:  # <-\n    pass\nfinally:\n    pass", errors.InvalidType),
        ("raise ValueError", errors.InvalidType),
        ("del tid", errors.InvalidType),
        ("global other", errors.InvalidType),
        ("import math", errors.InvalidType),
        ("def inner():  # <-\n    pass", errors.InvalidType),
    ],
)
def test_refused_statements(snippet, error):
    assert_refused(error, snippet)


@pytest.mark.parametrize(
    "call",
    [
        "pl.min(tid, 1)",
        "pl.max(1, 2)",
        "pl.const(1, pl.DT_INT32)",
        "pl.astype(tid, pl.DT_FP32)",
        "pl.ceildiv(tid, 2)",
        "pl.get_block_idx()",
        "pl.get_block_num()",
        "pl.system.bar_all()",
    ],
)
def test_simt_code_cannot_call_the_outer_kernels_functions(call):
    assert_refused(errors.NotSupported, call)
