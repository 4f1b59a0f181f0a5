"""Interleaved stores are merged only where nothing could see them arrive late."""

import numpy as np
import pytest

from tests import support
from tests.support.optimizations import IF_ACTIVE, MASKS, active, against_guard_page, expecting, fault_of

T = np.arange(32)


@pytest.mark.parametrize(
    ("dtype", "ways", "slots", "is_merged"),
    [
        (np.int32, 2, [0, 1], True),
        (np.uint8, 3, [2, 0, 1], True),
        (np.int64, 4, [3, 2, 1, 0], True),
        (np.int16, 2, [1, 2], True),
        (np.int32, 3, [0, 2], False),
        (np.int32, 2, [0, 2], False),
        (np.int32, 5, [0, 1, 2, 3, 4], False),
    ],
)
def test_stores_under_any_mask_and_up_to_the_ends(dtype, ways, slots, is_merged):
    out = against_guard_page(np.zeros(32 * ways + 4, dtype))
    stores = [f"    out[{ways} * tid + k + {slot}] = tid + {40 * slot}  # <-" for slot in slots]
    launch = support.simt_kernel("\n".join([IF_ACTIVE, *stores]), out=out, k=np.int64(0), mask=np.int64(0))[
        1, 32
    ]
    with expecting("merged stores", is_merged):
        launch(out, 0, 0)
    for k in range(-2, 7):
        for mask in MASKS:
            out[:], expected, lanes = 0, np.zeros_like(out), T[active(mask)]
            places = [ways * lanes + k + slot for slot in slots]
            if np.min(places) < 0 or np.max(places) >= len(out):
                assert fault_of(launch, out, k, mask).kind == "out-of-bounds"
                continue
            for slot, place in zip(slots, places, strict=True):
                expected[place] = lanes + 40 * slot
            launch(out, k, mask)
            assert (out == expected).all(), (k, hex(mask))


@pytest.mark.parametrize(
    ("between", "second"),
    [
        ("v = out[2 * tid]", T + 1),
        ("v = out[2 * (tid ^ 1)]", (T ^ 1) + 1),
        ("v = pl.simt.atomic_add(out[2 * tid], 0)", T + 1),
        ("v = tid\nif tid > 20:\n    return", np.where(T > 20, 0, T)),
    ],
)
def test_nothing_between_the_stores_misses_the_first(between, second):
    out = np.zeros(64, np.int32)
    with expecting("merged stores", is_used=False):
        support.run(f"out[2 * tid] = tid + 1\n{between}\nout[2 * tid + 1] = v", out=out)
    assert (out[0::2] == T + 1).all() and (out[1::2] == second).all()


def test_a_load_between_the_stores_may_be_of_the_same_memory():
    x, out = np.arange(64, dtype=np.int32), np.zeros(64, np.int32)
    launch = support.simt_kernel("out[2 * tid] = 100\nout[2 * tid + 1] = x[2 * tid]", x=x, out=out)[1, 32]
    with expecting("merged stores"):
        launch(x, out)
    assert (out[0::2] == 100).all() and (out[1::2] == x[0::2]).all()
    launch(x, x)
    assert (x == 100).all()
