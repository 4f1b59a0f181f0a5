"""A flat index that is split and joined again is used as it was, and nothing else is taken for that."""

import numpy as np
import pytest

from tests import support
from tests.support.optimizations import expecting, fault_of


@pytest.mark.parametrize(
    ("offset", "is_recombined"),
    [
        ("i // 50 * 50 + i % 50", True),
        ("i // 35 * 35 + i // 7 % 5 * 7 + i % 7", True),
        ("i // 7 // 5 * 35 + i // 7 % 5 * 7 + i % 7 + 3", True),
        ("2 * (i // 9 * 9 + i % 9)", True),
        ("(i - 70) // 9 * 9 + (i - 70) % 9 + 70", True),
        ("i // 50 * 51 + i % 50", False),
        ("i // 50 * 50 + i % 49", False),
        ("i // 36 * 35 + i // 7 % 5 * 7 + i % 7", False),
        ("(i + 1) // 9 * 9 + i % 9", False),
        ("i // -9 * -9 + i % -9", False),
        ("(i - 70) // -3 // -3 * 9 + (i - 70) % 9 + 70", False),
    ],
)
def test_the_element_is_the_one_that_python_computes(offset, is_recombined):
    x, out = np.arange(300, dtype=np.int32), np.zeros(96, np.int32)
    launch = support.simt_kernel(f"i = tid + 0\nout[i] = x[{offset}]", x=x, out=out)[1, 96]
    with expecting("recombined index", is_recombined):
        launch(x, out)
    assert out.tolist() == [eval(offset, {"i": i}) for i in range(96)]


def test_a_product_that_wraps_is_not_the_index():
    x, out = np.arange(300, dtype=np.int32), np.zeros(96, np.int32)
    body = "i = tid + 200\nout[tid] = x[pl.simt.cast(i // 9 * 9, pl.DT_UINT8) + i % 9]"
    support.simt_kernel(body, x=x, out=out)[1, 96](x, out)
    assert out.tolist() == [i // 9 * 9 % 256 + i % 9 for i in range(200, 296)]


def test_the_fault_is_the_same():
    x = np.zeros((9, 10), np.int32)
    launch = support.simt_kernel("x[tid // 10, tid % 10] = 1  # <-", x=x)[1, 96]
    assert fault_of(launch, x).thread == 90
