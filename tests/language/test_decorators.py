"""The decorators' keywords, and annotations."""

import numpy as np
import pytest

import simtemu.language as pl
from simtemu import errors
from tests.support import assert_points_at_mark, define

ONE = "pl.Tensor[[1], pl.DT_INT64]"


def body(out: pl.Tensor[[1], pl.DT_INT64]):
    out[0] += 1


@pytest.mark.parametrize(
    "decorator",
    [
        pl.jit,
        pl.jit(),
        pl.jit(mode="simd", arch="3510", auto_mutex=False, name="other", compile_timeout=600),
        pl.jit(mode=None, max_threads=None, arch=None, tiling_key=None, datatype=None, pipeline=None),
        pl.jit(sk_cap=None, sanitizer=True, schedmode=1),
    ],
)
def test_keywords_that_do_not_change_results(decorator):
    out = np.zeros(1, np.int64)
    assert decorator(body)(out) is None
    assert out[0] == 1


def test_the_old_name_of_the_chip_is_deprecated():
    out = np.zeros(1, np.int64)
    with pytest.warns(DeprecationWarning, match="a5"):
        kernel = pl.jit(arch="a5")(body)
    kernel(out)
    assert out[0] == 1


@pytest.mark.parametrize("arch", ["9201", "a6", "2201", "a2", "a3"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_other_chips_are_not_supported(arch):
    kernel = pl.jit(arch=arch)(body)
    with pytest.raises(errors.NotSupported):
        kernel(np.zeros(1, np.int64))
    with pytest.raises(errors.NotSupported):
        pl.jit(mode="simt", max_threads=32, arch=arch)(body)


class NoFields:
    pass


@pytest.mark.parametrize(
    ("decorator", "error"),
    [
        ("jit(mode='simt', max_threads=0)", errors.OutOfRange),
        ("jit(mode='simt', max_threads=2049)", errors.OutOfRange),
        ("vector_function(mode='simt', max_threads=0)", errors.OutOfRange),
        ("vector_function(mode='simt', max_threads=2049)", errors.OutOfRange),
        ("simt.function(max_threads=-1)", errors.OutOfRange),
        ("jit(mode='simt', max_threads=32.0)", errors.InvalidType),
        ("jit(mode='simt', max_threads=True)", errors.InvalidType),
        ("vector_function(mode='simt', max_threads='32')", errors.InvalidVal),
        ("vector_function(mode='simt', max_threads=True)", errors.InvalidVal),
        ("jit(fast=True)", errors.InvalidArgument),
        ("jit(mode='warp')", errors.InvalidArgument),
        ("jit(mode='simt')", errors.InvalidArgument),
        ("jit(arch='9999')", errors.InvalidVal),
        ("vector_function(mode='warp')", errors.InvalidVal),
        ("vector_function(max_threads=32)", errors.InvalidVal),
        ("vector_function(mode='simd', max_threads=32)", errors.InvalidVal),
        ("jit(max_threads=32)", errors.NotSupported),
        ("jit(mode='aicpu_kernel')", errors.NotSupported),
        ("jit(mode='simt', max_threads=32, tiling_key=NoFields)", errors.NotSupported),
        ("jit(mode='simt', max_threads=32, datatype={'out': 'T'})", errors.NotSupported),
        ("jit(mode='simt', max_threads=32, pipeline=object())", errors.NotSupported),
        ("jit(mode='simt', max_threads=32, sanitizer=True)", errors.NotSupported),
        ("vector_function()", errors.NotSupported),
    ],
)
def test_bad_decorators(decorator, error):
    with pytest.raises(error):
        define(f"@pl.{decorator}\ndef kernel(out: {ONE}):\n    pass", NoFields=NoFields)


@pytest.mark.parametrize("future", ["", "from __future__ import annotations"])
@pytest.mark.parametrize("dimensions", ["[0]", "[4, -2]", "[2.0]", "[True]", "['n']", "[..., 4]"])
def test_bad_dimensions_are_refused_at_decoration(future, dimensions):
    with pytest.raises(errors.InvalidShape):
        define(f"{future}\n@pl.jit()\ndef kernel(x: pl.Tensor[{dimensions}, pl.DT_FP32]):\n    pass")


def test_bodies_are_checked_only_when_they_are_reached():
    module = define(
        f"""
        @pl.vector_function(mode="simt", max_threads=32)
        def never_launched(x):
            import missing

        @pl.jit()
        def never_called(out: {ONE}):
            out[0] = missing

        @pl.jit()
        def kernel(out: {ONE}):
            out[0] = DEFINED_LATER

        DEFINED_LATER = 5
        """
    )
    out = np.zeros(1, np.int64)
    module.kernel(out)
    assert out[0] == 5


def test_layouts_and_directions_change_nothing():
    @pl.jit(mode="simt", max_threads=4)
    def kernel(
        a: pl.Tensor[[2, 2], pl.DT_INT32, pl.ND],
        b: pl.Tensor[[1, 2, 1, 2], pl.DT_INT32, pl.NCHW, pl.Input],
        c: pl.Tensor[[1, 2, 1, 1, 2], pl.DT_INT32, pl.NCDHW],
        out: pl.Tensor[[2, 2], pl.DT_INT32, pl.Output],
    ):
        i, j = pl.simt.thread_idx().x, pl.simt.thread_idx().y
        out[i, j] = out[i, j] + a[i, j] + b[0, i, 0, j] + c[0, i, 0, 0, j]

    x, out = np.int32([[1, 2], [3, 4]]), np.ones((2, 2), np.int32)
    kernel[1, (2, 2)](x, x.reshape(1, 2, 1, 2), x.reshape(1, 2, 1, 1, 2), out)
    np.testing.assert_array_equal(out, 3 * x + 1)


def test_static_axes_are_constants_taken_from_the_argument():
    @pl.jit(mode="simt", max_threads=1)
    def kernel(x: pl.Tensor[[pl.STATIC, 2, ...], pl.DT_INT8], out: pl.Tensor[[3], pl.DT_INT64]):
        out[0] = 2 ** x.shape[0]
        out[1] = x.shape[-1]
        out[2] = len(x.shape)

    out = np.zeros(3, np.int64)
    for shape in [(3, 2, 5), (4, 2, 1, 7), (3, 2, 5)]:
        kernel[1, 1](np.zeros(shape, np.int8), out)
        assert out.tolist() == [2 ** shape[0], shape[-1], len(shape)]


def test_dynamic_axes_are_run_time_values_of_an_outer_kernel():
    @pl.jit()
    def kernel(x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_INT64]):
        rows, columns = x.shape
        x[rows - 1, 1] = rows * 10 + columns

    for shape in [(2, 3), (5, 4)]:
        x = np.zeros(shape, np.int64)
        kernel(x)
        assert x[-1, 1] == x.sum() == shape[0] * 10 + shape[1]


@pytest.mark.parametrize(
    ("parameter", "error"),
    [
        ("x", errors.InvalidType),
        ("x: pl.Tensor[[pl.DYNAMIC], pl.DT_INT64]", errors.InvalidType),
        ("x: pl.Ptr[pl.DT_INT64]", errors.PyptoProError),
        ("x: list", errors.PyptoProError),
    ],
)
def test_bad_parameters_of_a_standalone_kernel(parameter, error):
    kernel = define(f"@pl.jit(mode='simt', max_threads=32)\ndef kernel({parameter}):  # <-\n    pass").kernel
    with pytest.raises(error) as caught:
        kernel[1, 1](np.zeros(1, np.int64))
    assert_points_at_mark(caught.value)


@pytest.mark.parametrize(
    ("annotation", "error"),
    [
        ("pl.Tensor[[pl.DYNAMIC], pl.DT_UINT8]", errors.PyptoProError),
        ("pl.Tensor[[8], pl.DT_FP4E2M1]", errors.PyptoProError),
        ("pl.Ptr[pl.DT_UINT8]", errors.InvalidVal),
    ],
)
def test_what_cannot_reach_simt_code(annotation, error):
    module = define(
        f"""
        @pl.vector_function(mode="simt", max_threads=32)
        def function(x):
            pass

        @pl.jit()
        def kernel(x: {annotation}):
            with pl.section_vector():
                function[32](x)  # <-
        """
    )
    with pytest.raises(error) as caught:
        module.kernel(np.zeros(4, np.uint8))
    assert_points_at_mark(caught.value)


def test_a_view_with_a_constant_shape_can():
    @pl.vector_function(mode="simt", max_threads=6)
    def number(view):
        view[pl.simt.thread_idx().y, pl.simt.thread_idx().x] = pl.simt.linear_thread_idx()

    @pl.jit()
    def kernel(pointer: pl.Ptr[pl.DT_INT32]):
        with pl.section_vector():
            number[3, 2](pl.make_tensor(pointer, [2, 3]))

    storage = np.zeros(6, np.float32)
    kernel(storage)
    assert storage.view(np.int32).tolist() == [0, 1, 2, 3, 4, 5]


FACTORY = """
def make_helper(scale, kind):
    @pl.vector_function(mode="simt")
    def helper(value: kind) -> kind:
        return value * pl.simt.cast(scale, kind)

    return helper

def make_kernel(rows, kind):
    scale = 100
    helper = make_helper(3, kind)
    unused_in_the_body = rows * 2

    @pl.jit(mode="simt", max_threads=rows * 2)
    def kernel(out: pl.Tensor[[unused_in_the_body // 2, max(1, 2)], kind]):
        i = pl.simt.linear_thread_idx()
        out[i // 2, i % 2] = helper(pl.simt.cast(i, kind)) + scale + OFFSET

    scale = 200
    return kernel

scale, OFFSET = -1, 0
kernels = [make_kernel(2, pl.DT_INT32), make_kernel(1, pl.DT_FP32)]
OFFSET = 1000
"""


@pytest.mark.parametrize("future", ["", "from __future__ import annotations"])
def test_each_function_sees_its_own_locals_as_decorated_and_globals_as_compiled(future):
    first, second = define(future + FACTORY).kernels
    wholes, reals = np.zeros((2, 2), np.int32), np.zeros((1, 2), np.float32)
    with pytest.warns(errors.PortabilityWarning, match="`scale` is 100 here, not 200"):
        first[1, 4](wholes)
        second[1, 2](reals)
    assert (wholes.tolist(), reals.tolist()) == ([[1100, 1103], [1106, 1109]], [[1100, 1103]])


def test_source_with_strings_and_comments_at_the_margin():
    module = define(
        "def make():\n"
        "    @pl.jit(\n"
        "        mode='simt', max_threads=1\n"
        "    )\n"
        f"    def kernel(输出: {ONE}) -> None:\n"
        "        '''A docstring\nthat reaches the margin.'''\n"
        "# 注释\n"
        "        输出[0] = (1 +\n2)\n"
        "    return kernel\n"
    )
    out = np.zeros(1, np.int64)
    module.make()[1, 1](out)
    assert out[0] == 3


def test_a_kernel_without_source_is_refused():
    scope = {"pl": pl}
    with pytest.raises(errors.PyptoProError, match="source"):
        exec(f"@pl.jit()\ndef kernel(out: {ONE}):\n    pass", scope)
        scope["kernel"](np.zeros(1, np.int64))


def test_there_are_22_dtypes():
    names = "BOOL INT4 INT8 INT16 INT32 INT64 UINT4 UINT8 UINT16 UINT32 UINT64 FP16 BF16 FP32"
    names += " FP8E4M3FN FP8E5M2 FP8E8M0 HF8 FP4 FP4E2M1 FP4E1M2 HF4"
    assert {name for name in dir(pl) if name.startswith("DT_")} == {f"DT_{name}" for name in names.split()}
    assert len({getattr(pl, f"DT_{name}") for name in names.split()}) == 22
