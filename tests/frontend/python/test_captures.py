"""Where the device's value is not what Python suggests, it is kept, and a warning names the name."""

import doctest
import inspect
import types
import warnings

import numpy as np
import pytest

import simtemu
from simtemu import errors
from tests.support import define, is_marked, run, run_outer

KERNEL = """
@pl.jit(mode="simt", max_threads=1)
def kernel(out: pl.Tensor[[1], pl.DT_INT64]):
    out[0] = {}  # <-
"""
WRAPPER = """
import functools

def doubling(function):
    @functools.wraps(function)
    def wrapper(*args):
        return 2 * function(*args)
    return wrapper
"""


def result(kernel):
    out = np.zeros(1, np.int64)
    kernel[1, 1](out)
    return out[0]


def result_and_warnings(kernel):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        value = result(kernel)
    assert all(each.category is simtemu.PortabilityWarning for each in caught)
    return value, caught


@pytest.mark.parametrize("decorators", ["@doubling", '@pl.vector_function(mode="simt")\n@doubling'])
@pytest.mark.parametrize("argument", ["3", "out[0] + 3"])
def test_a_wrapper_is_dropped(decorators, argument):
    source = (
        f"{WRAPPER}\n{decorators}\ndef helper(x):\n    return x + 1\n{KERNEL.format(f'helper({argument})')}"
    )
    value, (warning,) = result_and_warnings(define(source).kernel)
    assert value == 4 and "`helper`" in str(warning.message) and is_marked(warning.filename, warning.lineno)


def test_a_wrapper_under_the_kernels_own_decorator_is_dropped():
    source = WRAPPER + KERNEL.format("5").replace("\ndef", "\n@doubling\ndef")
    value, (warning,) = result_and_warnings(define(source).kernel)
    assert value == 5 and "`kernel`" in str(warning.message)


@pytest.mark.parametrize(("local", "warns"), [(4, True), (8, False)])
@pytest.mark.parametrize("body", ["make(8)", "plain"])
def test_a_local_of_the_decorating_frame_hides_a_closure_or_a_global(body, local, warns):
    module = define(f"""
        count = 8

        def plain(out: pl.Tensor[[1], pl.DT_INT64]):
            out[0] = count

        def make(count):
            def body(out: pl.Tensor[[1], pl.DT_INT64]):
                out[0] = count
            return body

        def decorate(count):
            return pl.jit(mode="simt", max_threads=1)({body})
    """)
    value, caught = result_and_warnings(module.decorate(local))
    assert value == local
    assert [("`count`" in str(each.message)) for each in caught] == [True] * warns


@pytest.mark.parametrize(
    ("setup", "expression", "change", "named"),
    [
        ("GAIN = 2", "GAIN", "GAIN = 5", "`GAIN`"),
        ("GAIN = 2\ndef helper():\n    return GAIN", "helper()", "GAIN = 5", "`GAIN`"),
        ("def helper():\n    return 2", "helper()", "helper = abs", "`helper`"),
        ("TABLE = [2, 3]", "TABLE[out[0]]", "TABLE[0] = 5", "`TABLE`"),
        ("CONFIG = {'n': 2}", "CONFIG['n']", "CONFIG['n'] = 5", "`CONFIG['n']`"),
        ("class Config:\n    n = 2", "Config.n", "Config.n = 5", "`Config.n`"),
        ("import types\nconfig = types.ModuleType('config')\nconfig.n = 2", "config.n", "config.n = 5", "n`"),
        ("class Config:\n    n = 2\nc = Config()", "c.n", "c.n = 5", "`c.n`"),
        ("class Base:\n    n = 2\nclass Config(Base): pass", "Config.n", "Base.n = 5", "`Config.n`"),
        ("class Config:\n    __slots__ = 'n'\nc = Config()\nc.n = 2", "c.n", "c.n = 5", "`c.n`"),
        ("import numpy\nW = numpy.full((2, 2), 2)", "W[0, 1]", "W[0] = 5", "`W[0, 1]`"),
        ("import numpy\nW = numpy.full((2, 2), 2)", "W[0][1]", "W[0] = 5", "`W[0][1]`"),
        ("import numpy\nW = numpy.full((2, 2), 2)", "W[0][1] + W.shape[0] - 2", "W[1] = 5", None),
        ("GAIN = 2", "GAIN", "GAIN = int('2')", None),
        ("TABLE = [2, 3]", "TABLE[out[0]]", "TABLE = [2, 3]", None),
        ("CONFIG = {'n': 2}", "CONFIG['n']", "CONFIG['other'] = 5", None),
        ("NAN = float('nan')", "2 if NAN != NAN else 0", "NAN = float('nan')", None),
    ],
)
def test_a_python_value_that_changes_after_compilation(setup, expression, change, named):
    module = define(f"{setup}\n{KERNEL.format(expression)}\ndef scope():\n    return globals()")
    assert result(module.kernel) == 2
    exec(change, module.scope())
    value, caught = result_and_warnings(module.kernel)
    assert value == 2
    assert [named in str(each.message) for each in caught] == ([True] if named else [])
    assert result(module.kernel) == 2  # It is said once.


def test_two_warnings_on_one_line_both_show():
    _, caught = result_and_warnings(define(KERNEL.format("1; print(end=''); assert out[0] == 1")).kernel)
    assert sorted(str(each.message).split()[0] for each in caught) == ["`assert`", "print()"]


@pytest.mark.parametrize(("quotient", "warns"), [("n / 2", True), ("n // 2", False), ("5 / 2", False)])
def test_a_run_time_division_in_a_vector_function(quotient, warns):
    helpers = f"@pl.vector_function\ndef halve(n):\n    half = {quotient}"
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        run_outer("halve(n)", helpers=helpers, n=np.int64(5))
    assert ["`/`" in str(each.message) for each in caught] == [True] * warns


@pytest.mark.parametrize(
    "name", ["b", "self", "span", "names", "count", "index", "fields", "function", "args"]
)
def test_any_field_name(name):
    out = np.zeros(2, np.int64)
    helpers = f"def pick(**given):\n    return given['{name}']"
    body = f"out[0] = pl.make_tuple(a=1, {name}=out[1] + 2).{name}\nout[1] = pick({name}=3)"
    run_outer(body, helpers=helpers, out=out)
    assert out.tolist() == [2, 3]


def test_host_side_names_that_files_use_at_import():
    module = define("""
        @pl.pipeline.stage
        def first(out, n):
            out[0] = n

        @pl.inline
        def second(n):
            return n + 1

        @pl.jit(pipeline=pl.pipeline.PipelineConfig(preload=2, sync_only=False), sk_cap=pl.SkCap.ANY)
        def kernel(out: pl.Tensor[[1], pl.DT_INT64], n: pl.Scalar[pl.DT_INT64]):
            with pl.section_vector():
                first(out, second(n))
    """)
    out = np.zeros(1, np.int64)
    module.kernel(out, 6)
    assert out[0] == 7


DOCUMENTED = '''
@pl.jit()
def test_kernel(out: pl.Tensor[[1], pl.DT_INT64]):
    """>>> 1 + 1
    2"""

@pl.vector_function
def test_function(tile):
    """>>> 2 + 2
    4"""
'''


def test_doctest_finds_docstrings_where_pytest_finds_no_test():
    module = types.ModuleType("generated")
    vars(module).update(vars(define(DOCUMENTED)))
    found = doctest.DocTestFinder().find(module, module=False)
    assert [each.name for each in found if each.examples] == [
        "generated.test_function",
        "generated.test_kernel",
    ]
    for decorated in (module.test_kernel, module.test_function):
        assert not inspect.isfunction(inspect.unwrap(decorated))  # What pytest asks before it collects.
    assert list(inspect.signature(module.test_kernel).parameters) == ["out"]


def test_the_hint_for_a_dynamic_axis_gives_both_ways_out():
    kernel = define(KERNEL.format("1").replace("[1]", "[pl.DYNAMIC]")).kernel
    with pytest.raises(errors.InvalidType, match=r"STATIC.*once for each shape.*outer kernel"):
        result(kernel)


def test_a_subscript_warns_only_of_strides_that_differ():
    body = "x[0] = pl.make_tensor(x, [2, n], [n, 1])[1, 0] + pl.make_tensor(x, [1, 4], [9, 1])[0, 1]"
    x = np.arange(8)
    run_outer(body, x=x, n=np.int64(4))
    assert x[0] == 5
    helpers = '@pl.vector_function(mode="simt", max_threads=1)\ndef read(view):\n    view[0, 0] = view[1, 0]'
    with pytest.warns(simtemu.PortabilityWarning, match="strides of `view`"):
        run_outer("read[1](pl.make_tensor(x, [2, 2], [4, 1]))", helpers=helpers, x=x)
    assert x[0] == 2


def test_simt_code_may_divide():
    out = np.zeros(1, np.float32)
    run("out[0] = n / 2", block=1, out=out, n=np.int64(5))
    assert out[0] == 2.5
