"""SIMT functions that are called, and plain Python functions that are inlined."""

import numpy as np
import pytest

from simtemu import errors
from tests.support import assert_points_at_mark, run_on_tile, run_outer
from tests.support.snippets import assert_accepted, assert_refused, assert_types, assert_values

CALLEE = '@pl.vector_function(mode="simt")\n'
FUNCTIONS = """
@pl.vector_function(mode="simt")
def same(value):
    return value

@pl.simt.function
def difference(left, right):
    return same(left) - right

@pl.vector_function(mode="simt")
def annotated(n: pl.DT_UINT32) -> pl.DT_UINT8:
    return n

@pl.vector_function(mode="simt")
def annotated_real(x: pl.DT_FP16, choice: pl.DT_BOOL) -> pl.DT_FP16:
    return x

@pl.vector_function(mode="simt")
def corner(tensor: pl.Tensor[[100], pl.DT_INT32]):
    return tensor[tensor.shape[0] - 1, 7]

@pl.vector_function(mode="simt")
def overwrite(value):
    value = value + 1

@pl.vector_function(mode="simt")
def shifted(value, by):
    return value << by

@pl.vector_function(mode="simt", max_threads=32)
def entry(value):
    pass

def power(exponent, base=2):
    return base**exponent

def split(value, sizes):
    return value // sizes[0], value % sizes[1]

def converted(value, kind):
    if kind == pl.DT_FP32:
        return value * 1.0
    return pl.simt.cast(value, kind)

def ordered(a, b):
    if a < b:
        return a, b
    return b, a

def shadow(tid):
    n = tid + 1
    return same(n)
"""


def test_parameters_take_the_type_of_the_argument_whatever_the_annotation():
    assert_types(
        {
            "same(3)": "INT64",
            "same(0.5)": "FP32",
            "same(True)": "BOOL",
            "x = same(u8(1)); same(bf16(1))": "BF16",
            "annotated(3)": "INT64",
            "annotated(i16(3))": "INT16",
            "annotated_real(f32(3), True)": "FP32",
            "converted(i32(1), pl.DT_UINT8)": "UINT8",
            "converted(i32(1), pl.DT_FP32)": "FP32",
        },
        FUNCTIONS,
    )


def test_calls():
    assert_values(
        {
            "annotated(-1000)": -1000,
            "annotated_real(f32(2049), False)": 2049.0,
            "difference(i32(5), 3) + difference(0.5, f16(2))": 0.5,
            "difference(right=i32(5), left=3)": -2,
            "difference(difference(9, i32(1)), difference(4, right=i32(1)))": 5,
            "corner(table)": 31,
            "x = i64(1); overwrite(x); x": 1,
            "shifted(1, 40)": 2**40,
            "n = 0\nwhile difference(i32(4), n) > 0:\n    n += 1\nn": 4,
        },
        FUNCTIONS,
    )


def test_inlined_functions():
    assert_values(
        {
            "power(5) + power(2, 3)": 41,
            "2 ** power(2)": 16,
            "rows, columns = split(i32(23), (5, 10)); rows * 10 + columns": 43,
            "low, high = ordered(i32(7), i32(2)); low * 10 + high": 27,
            "ordered(tid, u32(5))[0] == min(tid, 5)": True,
            "n = 5; shadow(i32(1)) + n": 7,
        },
        FUNCTIONS,
    )


def test_an_inlined_function_serves_outer_code_too():
    out = np.zeros(2, np.int64)
    run_outer("a, b = ordered(power(3), out[0])\nout[0] = a - 1\nout[1] = b", helpers=FUNCTIONS, out=out)
    assert out.tolist() == [-1, 8]


@pytest.mark.parametrize("annotation", ["", ": pl.Tile[[2, 8], pl.DT_INT32]"])
def test_a_tile_is_passed_by_reference(annotation):
    tile = np.arange(16, dtype=np.int32).reshape(2, 8)
    helpers = f"{CALLEE}def double(target{annotation}, i):\n    target[i // 8, i % 8] *= 2"
    run_on_tile("double(tile, tid)", 16, helpers=helpers, tile=tile)
    assert tile.flatten().tolist() == list(range(0, 32, 2))


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("annotated(0.5)", errors.InvalidVal),
        ("annotated(flag(1))", errors.InvalidVal),
        ("annotated(table)", errors.InvalidVal),
        ("annotated_real(1, True)", errors.InvalidVal),
        ("annotated_real(1.0, 1)", errors.InvalidVal),
        ("corner(1)", errors.InvalidVal),
        ("same((1, 2))", errors.InvalidVal),
        ("same(pl.DT_FP32)", errors.NotSupported),
        ("entry(1)", errors.InvalidVal),
        ("entry[32](1)", errors.NotSupported),
        ("pl.simt.launch(entry, threads=32, args=(1,))", errors.NotSupported),
        ("same()", errors.PyptoProError),
        ("same(1, 2)", errors.PyptoProError),
        ("same(other=1)", errors.PyptoProError),
        ("difference(*(tid, tid))", errors.PyptoProError),
        ("x = overwrite(1) + 1", errors.PyptoProError),
        ("split(tid)", errors.PyptoProError),
    ],
)
def test_bad_calls(call, error):
    assert_refused(error, call, FUNCTIONS)


@pytest.mark.parametrize(
    ("definition", "error"),
    [
        (CALLEE + "def f(n):\n    return 2 ** n  # <-", errors.NotSupported),
        (CALLEE + "def f(n):\n    return f(n)  # <-", errors.NotSupported),
        (
            CALLEE + "def f(n):\n    return g(n)\n" + CALLEE + "def g(n):\n    return f(n)  # <-",
            errors.NotSupported,
        ),
        (CALLEE + "def f(n):\n    return n, n  # <-", errors.InvalidVal),
        (CALLEE + "def f(n):\n    if n:\n        return n\n    return 0.5  # <-", errors.InvalidType),
        (
            CALLEE + "def f(n):\n    if n:\n        return pl.simt.lane_id()\n    return 0  # <-",
            errors.InvalidType,
        ),
        (CALLEE + "def f(n) -> pl.DT_FP32:\n    return n  # <-", errors.InvalidVal),
        (CALLEE + "def f(n):\n    return tid  # <-", errors.NameNotFound),
        ("def f(n):\n    return tid  # <-", errors.NameNotFound),
        ("def f(n):\n    return f(pl.simt.lane_id())  # <-", errors.InvalidOperation),
        ("def f(n):\n    return pl.get_block_idx()  # <-", errors.NotSupported),
    ],
)
def test_errors_inside_a_function_point_there(definition, error):
    assert_refused(error, "x = f(3)", definition)


@pytest.mark.parametrize(
    "definition",
    [
        CALLEE + "def f(n, m=1):\n    return n",
        CALLEE + "def f(*n):\n    return 1",
        CALLEE + "def f(n, **m):\n    return n",
        CALLEE + "def f(n):\n    if n:\n        return n",
        "def f(n):\n    if n:\n        return n\n    return 0.5",
    ],
)
def test_bad_definitions(definition):
    with pytest.raises(errors.PyptoProError) as caught:
        assert_accepted("table[0, 0] = f(tid)", definition)
    assert "end_of_the_body" not in caught.value.message


def test_a_launched_function_returns_nothing():
    helpers = '@pl.vector_function(mode="simt", max_threads=1)\ndef entry(x):\n    return x[0]  # <-'
    with pytest.raises(errors.NotSupported) as caught:
        run_outer("entry[1](x)", helpers=helpers, x=np.zeros(1, np.int32))
    assert_points_at_mark(caught.value)


def test_a_helper_sees_its_keyword_dict_as_python_does():
    helpers = """
    def zeros(**sizes):
        return sum(1 for size in sizes.values() if size == 0)

    def scaled(x, **options):
        return x * options.get("by", (1, 1))[1]
    """
    assert_values({"zeros(a=0, b=0, c=1)": 2, "scaled(i32(3), by=(2, 5))": 15, "scaled(i32(3))": 3}, helpers)
    assert_refused(errors.NotSupported, "zeros(a=i32(0))", helpers, match=r"`\*\*sizes` of `zeros`")
