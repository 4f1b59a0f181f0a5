"""Strides, gaps, one-column tiles, and tiles that share bytes."""

import numpy as np
import pytest

import simtemu
from simtemu import errors
from tests.support import assert_points_at_mark, define, is_marked
from tests.support.outer import assert_faults, counting, run


@pytest.mark.parametrize(
    ("layout", "stride", "offsets", "start", "steps"),
    [
        ("ND", [24, 1], [2, 1], 17, (24, 1)),
        ("ND", [3, 5], [1, 6], 14, (3, 1)),  # Past the end of the axis, and the column step is ignored.
        ("ND", [0, 1], [39, 0], 312, (0, 1)),
        ("DN", [1, 16], [3, 0], 24, (1, 16)),
    ],
)
def test_set_stride_changes_the_steps_and_not_the_start(layout, stride, offsets, start, steps):
    x, out = counting(40, 8), np.zeros((8, 8), np.int32)
    body = f"""
    t = pl.make_tile(pl.TileType(shape=[8, 8], dtype=pl.DT_INT32, layout=pl.{layout}), addr=0)
    pl.set_stride(x, {stride})
    pl.load(t, x, {offsets})
    pl.store(out, t, [0, 0])
    """
    run(body, x=x, out=out)
    assert (out == start + np.arange(8)[:, None] * steps[0] + np.arange(8) * steps[1]).all()


def test_set_stride_serves_stores_and_tensors_of_one_axis():
    x = np.zeros(40, np.int32)
    run("t = tile_at(0, 2, 8)\npl.expands(t, 1)\npl.set_stride(x, [20, 1])\npl.store(x, t, [3])", x=x)
    assert np.flatnonzero(x).tolist() == [*range(3, 11), *range(23, 31)]


def test_set_stride_must_stay_inside_the_tensor():
    assert_faults("out-of-bounds", "pl.set_stride(x, [30, 1]); pl.store(x, t, [0, 0])")


@pytest.mark.parametrize(("shape", "offsets"), [((20, 1), [3, 0]), ((20,), [3]), ((2, 20, 1), [0, 3, 0])])
def test_a_tile_of_one_column(shape, offsets):
    x, out = counting(*shape), np.zeros(shape, np.int32)
    body = f"t = tile_at(0, 16, 1)\npl.set_validshape(t, [9, 1])\npl.load(t, x, {offsets})\n"
    run(f"{body}pl.store(out, t, {offsets})", x=x, out=out)
    assert out.ravel()[:14].tolist() == [0, 0, 0, *range(3, 12), 0, 0]


def test_a_tile_of_one_column_does_not_reach_a_column_of_a_wider_tensor():
    x, out = counting(8, 4), np.zeros(8, np.int32)
    with pytest.warns(simtemu.PortabilityWarning, match="consecutive") as caught:
        run("t = tile_at(0, 8, 1)\npl.load(t, x, [0, 2])  # <-\npl.store(out, t, [0])", x=x, out=out)
    assert [is_marked(each.filename, each.lineno) for each in caught] == [True]
    assert out.tolist() == list(range(2, 10))


def test_a_tile_of_one_column_stays_inside_the_axes_of_a_dynamic_tensor():
    module = define(
        """
        @pl.jit()
        def copy(x: pl.Tensor[[pl.DYNAMIC, pl.DYNAMIC], pl.DT_INT32], out: pl.Tensor[[8], pl.DT_INT32]):
            t = pl.make_tile(pl.TileType(shape=[8, 1], dtype=pl.DT_INT32), addr=0)
            with pl.section_vector():
                pl.load(t, x, [2, 1])
                pl.store(out, t, [0])
        """
    )
    out = np.zeros(8, np.int32)
    with pytest.raises(simtemu.KernelFault, match="1:2 on axis 1 of `x`, whose length is 1"):
        module.copy[1](counting(20, 1), out)
    module.copy[1](counting(5, 4), out)
    assert out.tolist() == list(range(9, 17))


def test_a_loaded_column_is_a_multiple_of_32_bytes():
    with pytest.raises(errors.InvalidTile, match="column"):
        run("pl.load(tile_at(0, 6, 1), x, [0, 0])", x=counting(8, 1))


def test_a_tile_of_one_column_in_simt_code_warns():
    with pytest.warns(simtemu.PortabilityWarning, match="one column"):
        run("idle[1](tile_at(0, 8, 1))")


@pytest.mark.parametrize("shift", [-32, 0, 32, 96])
@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("pl.add(out, a, a)", lambda x: x + x),
        ("pl.axpy(a, a, 2.0); pl.neg(out, a)", lambda x: -3 * x),
        ("pl.move(out, a)", lambda x: x),
        ("pl.fillpad(out, a)", lambda x: x),
        ("pl.gt(apart, a, 0.0); pl.select(out, apart, a, 0.0)", lambda x: np.maximum(x, 0)),
        (
            "pl.move(b, a); pl.gt(mask, a, 0.0); pl.select(out, mask, b, 0.0)",
            lambda x: np.maximum(x, 0),
        ),
        ("pl.cast(halves, a); pl.cast(out, halves)", lambda x: x),
    ],
)
def test_an_output_that_overlaps_an_input(call, expected, shift):
    x = np.random.default_rng(0).integers(-99, 99, (4, 256)).astype(np.float32)
    result = np.zeros_like(x)
    body = f"""
    a, out = tile_at(1024, 4, 256, pl.DT_FP32), tile_at({1024 + shift}, 4, 256, pl.DT_FP32)
    b, halves = tile_at(8192, 4, 256, pl.DT_FP32), tile_at({1024 + 2 * shift}, 4, 256, pl.DT_FP16)
    mask, apart = tile_at({1056 + shift}, 4, 32, pl.DT_UINT8), tile_at(0, 4, 32, pl.DT_UINT8)
    pl.load(a, x, [0, 0])
    {call}
    pl.store(result, out, [0, 0])
    """
    run(body, x=x, result=result)
    assert (result == expected(x)).all()


PAGES = """
@pl.jit()
def kernel(pages: {}, at: pl.DT_INT64):
    with pl.section_vector():
        {}  # <-
"""


@pytest.mark.parametrize("annotation", ["pl.Ptr[pl.DT_INT32]", "pl.Tensor[[3, 4], pl.DT_INT32]"])
@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_a_view_with_gaps_gives_its_address_and_is_bounded_by_its_span(annotation, library):
    pool = np.zeros((4, 6), np.int32)
    view = (pool if library == "numpy" else pytest.importorskip("torch").from_numpy(pool))[:3, 1:5]
    kernel = define(PAGES.format(annotation, "pl.make_tensor(pages, [100])[at] = 7")).kernel
    kernel(view, 15)
    with pytest.raises(simtemu.KernelFault, match="out-of-bounds"):
        kernel(view, 16)
    assert np.argwhere(pool).tolist() == [[2, 4]]


@pytest.mark.parametrize(
    "use",
    [
        "pages[0, at] = 1",
        "pl.setval(pages, at, 1)",
        "pl.store(pages, pl.make_tile(pl.TileType(shape=[1, 4], dtype=pl.DT_INT32), addr=0), [0, 0])",
        "pl.init_output(pages, size=4)",
    ],
)
def test_a_view_with_gaps_cannot_be_indexed(use):
    kernel = define(PAGES.format("pl.Tensor[[3, 4], pl.DT_INT32]", use)).kernel
    kernel(np.zeros((3, 4), np.int32), 0)
    with pytest.raises(errors.InvalidVal, match="`pages` is not contiguous") as caught:
        kernel(np.zeros((3, 6), np.int32)[:, :4], 0)
    assert_points_at_mark(caught.value)


@pytest.mark.parametrize(
    ("options", "ids", "named"),
    [
        ("fractal=7", "", "fractal=7"),
        ("fractal='512'", "", "fractal='512'"),
        ("compact=3", "", "compact=3"),
        ("", "fwd_ids='ab'", "fwd_ids"),
        ("", "bwd_ids=[1, 2.5]", "bwd_ids"),
    ],
)
def test_options_that_mean_nothing_draw_a_warning(options, ids, named):
    kind = f"pl.TileType(shape=[1, 8], dtype=pl.DT_INT32, {options})"
    with pytest.warns(simtemu.PortabilityWarning, match=named) as caught:
        run(f"pl.make_tile_group(type={kind}, addrs=0, mutex_ids=[0, 1], {ids})")
    assert len(caught) == 1


def test_options_that_mean_something_draw_none():
    x = np.zeros((1, 8), np.int32)
    body = """
    kind = pl.TileType(shape=[1, 8], dtype=pl.DT_INT32, fractal=512, compact=2)
    t = pl.make_tile_group(type=kind, addrs=0, mutex_ids=[0, 1], fwd_ids=[0, 1], bwd_ids=2).next()
    pl.expands(t, 1)
    pl.store(x, t, [0, 0])
    """
    run(body, x=x)
    assert x.all()
