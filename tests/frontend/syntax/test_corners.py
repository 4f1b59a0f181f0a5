"""Legal but unusual programs, each of a kind that is easy to compile wrongly."""

import numpy as np
import pytest

import simtemu
from simtemu import errors
from tests import support

CONSTANTS = """
import collections, enum
import numpy as np

class Mode(enum.IntEnum):
    A = 3

class Pair(collections.namedtuple("Pair", "a b")):
    total = property(sum)

PAIR, TABLE = Pair(2, 5), [1, 2, 3]
"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("out[0] = Mode.A.value + PAIR.total", 10),
        ("out[0] = int(np.float32(2.0).view(np.int32)) >> 23", 128),
        (
            "n = 4\nfor i in pl.range(2):\n    out[0] = [n * i for n in range(3) for i in [2]][2] + n",
            8,
        ),
        ("acc = max(1, 0.5)\nfor i in pl.range(2):\n    acc += 0.25\nout[0] = acc", 1.5),
        ("out[0] = 7\nfor i in pl.range(64, 16, tid + 1):\n    out[0] = i", 7),
        ("if tid < 4:\n    size = pl.simt.coalesced_threads().size\nelse:\n    return\nout[0] = size()", 4),
    ],
)
def test_value(body, expected):
    out = np.zeros(1, np.float32)
    support.run(body, helpers=CONSTANTS, out=out)
    assert out[0] == expected


@pytest.mark.filterwarnings("ignore::simtemu.PortabilityWarning")
@pytest.mark.parametrize(
    "statement", ["x = TABLE[0 : 3 / 2]", "x = TABLE[::0]", 'print(f"{tid:c}")', "yield 1"]
)
def test_refusal(statement):
    with pytest.raises(errors.PyptoProError) as caught:
        support.run(f"{statement}  # <-", helpers=CONSTANTS)
    support.assert_points_at_mark(caught.value)


@pytest.mark.filterwarnings("ignore::simtemu.PortabilityWarning")
def test_an_f_string_leaves_its_arm(capsys):
    support.run('if tid == 3:\n    text = f"{tid * 2:03d}"\nelse:\n    return\nprint(text)')
    assert capsys.readouterr().out == "006\n"


def test_an_atomic_converts_a_constant_of_the_other_sign():
    unsigned, signed = np.full(1, 7, np.uint32), np.ones(1, np.int32)
    support.run("pl.simt.atomic_and(u[0], ~1)\npl.simt.atomic_or(i[0], 0x80000000)", u=unsigned, i=signed)
    assert (unsigned[0], signed[0]) == (6, -(2**31) + 1)


def test_a_spin_whose_break_follows_a_continue_gives_way():
    flag = np.zeros(2, np.int32)
    body = """
        if tid == 32:
            pl.simt.atomic_add(flag, [0], 1)
        if tid == 0:
            while True:
                if pl.simt.atomic_add(flag, [0], 0) == 0:
                    continue
                break
            flag[1] = 5
    """
    support.run(body, block=64, flag=flag)
    assert flag.tolist() == [1, 5]


TILE = "t = pl.make_tile(pl.TileType(shape=[2, 8], dtype=pl.DT_INT32), addr=0)\n"


def test_an_outer_spin_through_a_tile_gives_way():
    flag = np.zeros((2, 8), np.int32)
    body = (
        f"{TILE}if pl.get_block_idx() == 1:\n    flag[0, 0] = 1\n    return\n"
        "while True:\n    pl.load(t, flag, [0, 0])\n    if t[0, 0] != 0:\n        break\nflag[1, 0] = 5"
    )
    with simtemu.options(workers=1):
        support.run_outer(body, blocks=2, flag=flag)
    assert flag[:, 0].tolist() == [1, 5]


def test_a_stride_belongs_to_one_view_and_to_one_making_of_it():
    x, out = np.arange(64, dtype=np.int32), np.zeros(4, np.int32)
    body = TILE + (
        "for i in pl.range(2):\n"
        "    a, b = pl.make_tensor(x, [2, 8]), pl.make_tensor(x, [2, 8])\n"
        "    if i == 0:\n        pl.set_stride(a, [16, 1])\n"
        "    pl.load(t, a, [0, 0])\n    out[2 * i] = t[1, 0]\n"
        "    pl.load(t, b, [0, 0])\n    out[2 * i + 1] = t[1, 0]\n"
    )
    support.run_outer(body, x=x, out=out)
    assert out.tolist() == [16, 8, 8, 8]


def test_a_slice_keeps_its_valid_shape_when_its_line_runs_again():
    out = np.zeros(3, np.int32)
    body = TILE + (
        "n = pl.get_block_idx()\nprevious = t[0:1, 0 : n + 1]\n"
        "for i in pl.range(3):\n"
        "    current = t[0:1, 0 : 2 * i + 2]\n    out[i] = previous.valid_shape[1]\n    previous = current\n"
    )
    support.run_outer(body, out=out)
    assert out.tolist() == [1, 2, 4]


def test_a_tensor_merges_with_a_view_and_with_an_absent_one():
    x, out = np.arange(4, dtype=np.int32), np.zeros(2, np.int32)
    body = "d = x if c > 0 else y\ne = y if c < 0 else pl.make_tensor(x, [4])\nout[0] = d[3]\nout[1] = e[2]"
    support.outer_kernel(body, x=x, y=x, c=np.int32(0), out=out)[1](x, None, 1, out)
    assert out.tolist() == [3, 2]


def test_the_lowest_block_is_reported_even_if_it_faults_much_later():
    count = np.zeros(1, np.int32)
    body = """
        if pl.simt.block_idx().x == 0:
            while count[0] < 300000:
                count[0] += 1
        count[tid + 1] = 0  # <-
    """
    with pytest.raises(simtemu.KernelFault) as caught:
        support.run(body, grid=2, block=1, count=count)
    support.assert_fault(caught, "out-of-bounds", block=0, thread=0)


def test_a_fault_releases_the_blocks_at_a_grid_barrier():
    body = "out[pl.simt.block_idx().x] = 1  # <-\npl.simt.this_grid().sync()"
    with pytest.raises(simtemu.KernelFault) as caught:
        support.run(body, grid=4, out=np.zeros(3, np.int32))
    support.assert_fault(caught, "out-of-bounds", block=3, thread=0)


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_dividing_consecutive_lanes_by_one_number(dtype):
    out = np.zeros((2, 3, 64), np.int64)
    body = """
        at = pl.simt.block_idx().x
        i = pl.simt.cast(at * 1000003 + tid - BELOW, T)
        out[0, at, tid] = i // by
        out[1, at, tid] = i % by
    """
    below = 1500000 if np.iinfo(dtype).min else 0
    helpers = f"T, BELOW = pl.DT_{np.dtype(dtype).name.upper()}, {below}"
    kernel = support.simt_kernel(body, helpers=helpers, out=out, by=dtype(1))
    values = np.arange(3)[:, None] * 1000003 + np.arange(64) - below
    for by in [1, 7, 31, 32, 33, 1000, 2**31 - 1, *([-33, -1000] if below else [2**31, 2**32 - 1])]:
        kernel[3, 64](out, by)
        assert (out == np.divmod(values, by)).all(), by
