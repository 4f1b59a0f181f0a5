"""`pl.tensor_view`, and lists of tensors behind one pointer."""

import numpy as np
import pytest

import simtemu
from simtemu import errors
from simtemu.compat.list_tensor import make_list_tensor_desc
from tests.support import MARK, assert_fault, assert_points_at_mark, define, indented
from tests.support.outer import TILES, assert_faults, assert_refused, counting, run


@pytest.mark.parametrize("offset", ["[1, n, 3]", "6 * 20 + 20 * n + 3"])
def test_a_view_keeps_the_strides_of_its_tensor(offset):
    x, out = counting(3, 6, 20), np.full((3, 6, 20), -1, np.int32)
    body = f"""
        t = tile_at(0, 2, 8)
        window = pl.tensor_view(x, {offset}, [2, 2 + n, 12])
        pl.load(t, pl.tensor_view(window, [1, 1, 0], [1, 3, 9]), [0, 1, 1])
        pl.store(pl.tensor_view(out, {offset}, window.shape), t, [0, 0, 2])
    """
    run(body, x=x, out=out, n=np.int64(2))
    expected = np.full_like(out, -1)
    expected[1:, 2:, 3:][0, :2, 2:10] = x[1:, 2:, 3:][1:, 1:][0, 1:3, 1:9]
    assert (out == expected).all()


@pytest.mark.parametrize(
    "snippet",
    [
        "pl.load(t, pl.tensor_view(x, [0, 0], [4, 8]), [0, n])",
        "pl.store(pl.tensor_view(x, [2 + n, 0], [4, 8]), t, [0, 0])",
        "pl.store(pl.tensor_view(x, -n, [4, 8]), t, [0, 0])",
    ],
)
def test_leaving_a_view_or_its_tensor_faults(snippet):
    assert_faults("out-of-bounds", snippet)


@pytest.mark.parametrize(
    ("error", "snippet"),
    [
        (errors.InvalidType, "v = pl.tensor_view(t, [0, 0], [1, 1])"),
        (errors.InvalidType, "v = pl.tensor_view(x, 0.5, [1, 1])"),
        (errors.InvalidShape, "v = pl.tensor_view(x, [0, 0], [4])"),
        (errors.InvalidShape, "v = pl.tensor_view(x, [0, 0, 0], [4, 4])"),
        (errors.InvalidShape, "v = pl.tensor_view(x, [0, -1], [4, 4])"),
        (errors.InvalidType, "v = pl.dynamic_input_ptr(x, 0)"),
        (errors.OutOfRange, "v = pl.dynamic_input_dim(pl.make_ptr(x), -1, 0)"),
        (errors.NotSupported, "v = pl.dynamic_input_ptr(pl.addptr(pl.make_ptr(x), n), 0)"),
    ],
)
def test_refused(error, snippet):
    assert_refused(error, snippet)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


def list_kernel(body):
    parameters = "xs: pl.Ptr[pl.DT_INT32], ys: pl.Ptr[pl.DT_INT32], n: pl.DT_INT64"
    return define(f"{TILES}\n@pl.jit()\ndef kernel({parameters}):\n{indented(body)}").kernel


def table_of(tensors):
    return make_list_tensor_desc([each.data_ptr() for each in tensors], [each.shape for each in tensors])


def test_the_table(torch):
    assert make_list_tensor_desc([64, 96]).tolist() == [24, 2 << 32, 0, 64, 96]
    header = 2 << 32 | 2
    assert make_list_tensor_desc([64, 96], (3, 4)).tolist() == [56, header, 3, 4, header, 3, 4, 64, 96]
    assert make_list_tensor_desc([64, 96], [[3, 4], [5, 6]]).tolist() == [
        56,
        header,
        3,
        4,
        header,
        5,
        6,
        64,
        96,
    ]
    for shapes in ([[3, 4], [5]], [[1], [2], [3]], "wide"):
        with pytest.raises(errors.InvalidShape):
            make_list_tensor_desc([64, 96], shapes)
    with pytest.raises(errors.InvalidType, match="data_ptr"):
        make_list_tensor_desc([torch.zeros(1)])


def test_each_block_takes_one_tensor_of_a_ragged_list(torch):
    kernel = list_kernel("""
        i, t = pl.get_block_idx(), pl.make_tile_group(type=kind(8, 16), addrs=0, mutex_ids=[0]).current()
        shape = [pl.dynamic_input_dim(xs, i, 0), pl.dynamic_input_dim(xs, i, 1)]
        pl.set_validshape(t, shape)
        pl.load(t, pl.make_tensor(pl.dynamic_input_ptr(xs, i), shape), [0, 0])
        pl.adds(t, t, n + i)
        pl.store(pl.make_tensor(pl.dynamic_input_ptr(ys, i), shape), t, [0, 0])
    """)
    for shapes in ([(3, 5), (8, 16), (1, 1)], [(2, 2), (7, 9), (4, 3)], [(2, 9)]):
        xs = [torch.from_numpy(counting(*shape)) for shape in shapes]
        ys = [torch.zeros_like(x) for x in xs]
        with simtemu.sanitize() as report:
            kernel[len(xs)](table_of(xs), make_list_tensor_desc([y.data_ptr() for y in ys]), 10)
        assert not report.findings
        assert [y.tolist() for y in ys] == [(x + 10 + i).tolist() for i, x in enumerate(xs)]
    assert len(kernel._compiled_by_signature) == 2


def test_a_race_through_a_list_is_found_and_views_outlive_their_objects(torch):
    kernel = list_kernel("v = pl.make_tensor(pl.dynamic_input_ptr(xs, pl.get_block_idx()), [2])\nv[1] += n")
    x = torch.zeros(4, dtype=torch.int32)
    # Two views that do not overlap still share a line of the scalar cache.
    for second, kinds, expected in ((2, ["stale-read"], [0, 5, 0, 5]), (0, ["race"], [0, 15, 0, 5])):
        with simtemu.sanitize() as report:
            kernel[2](make_list_tensor_desc([x.data_ptr(), x[second:].data_ptr()]), None, 5)
        assert (sorted({each.kind for each in report.findings}), x.tolist()) == (kinds, expected)


@pytest.mark.parametrize(
    ("kind", "line"),
    [
        ("out-of-bounds", "p = pl.dynamic_input_ptr(xs, n + 2)"),
        ("out-of-bounds", "p = pl.dynamic_input_ptr(ys, 0)"),
        ("out-of-bounds", "p = pl.dynamic_input_dim(xs, -n, 0)"),
        ("out-of-bounds", "p = pl.dynamic_input_dim(xs, 0, n)"),
        ("out-of-bounds", "pl.setval(pl.make_tensor(pl.dynamic_input_ptr(xs, 0), [9]), 3 + n, 1)"),
        ("out-of-bounds", "pl.setval(pl.make_tensor(pl.dynamic_input_ptr(xs, 2), [4]), 0, 1)"),
        ("invalid-operand", "p = pl.dynamic_input_ptr(xs, n)"),
    ],
)
def test_faults(torch, kind, line):
    x = torch.zeros(4, dtype=torch.int32)
    with pytest.raises(simtemu.KernelFault) as caught:
        list_kernel(f"{line}  {MARK}")[1](make_list_tensor_desc([x.data_ptr(), 4096, 0], [4]), None, 1)
    assert_fault(caught, kind, block=0, thread=None)


@pytest.mark.parametrize("words", [[7], [16, 2 << 32, 0], [-8, 1 << 32, 0], [17, 1 << 32, 0, 0], [16, -1, 0]])
def test_a_table_that_is_none(words):
    with pytest.raises(errors.InvalidVal, match="`xs` as a tensor list") as caught:
        list_kernel("p = pl.dynamic_input_ptr(xs, 0)")[1](np.array(words), None, 0)  # <-
    assert_points_at_mark(caught.value)
