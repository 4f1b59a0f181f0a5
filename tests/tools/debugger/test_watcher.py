import ml_dtypes
import numpy as np
import pytest

import simtemu
from simtemu import errors
from simtemu.tools.debugger.watcher import watch_name
from tests.support import after_passes, run, run_outer, simt_kernel
from tests.support.profiling import label
from tests.tools.debugger.sources import DOUBLE, TRANSFERS


def summary(watch):
    return [(each.kind, label(each), each.block, each.thread, each.old, each.new) for each in watch.accesses]


MIXED = """
    block = pl.simt.block_idx().x
    seen = x[block, tid]  # @read
    if tid >= 38:
        x[1, 5] = tid + 100 * block  # @race
    if block == 2 and tid % 16 == 1:
        pl.simt.atomic_add(x[order[tid] % 2, 5], seen)  # @add
"""


def test_each_load_store_and_atomic_in_order():
    x, order = np.arange(120, dtype=np.int32).reshape(3, 40), np.arange(40, dtype=np.int32)
    with simtemu.options(workers=2), simtemu.watch(x, (1, 5)) as watch:
        run(MIXED, 3, 40, x=x, order=order)
    assert summary(watch) == [
        ("store", "race", 0, 38, 45, 38),
        ("store", "race", 0, 39, 38, 39),
        ("load", "read", 1, 5, 39, 39),
        ("store", "race", 1, 38, 39, 138),
        ("store", "race", 1, 39, 138, 139),
        ("atomic", "add", 2, 1, 139, 220),
        ("atomic", "add", 2, 17, 220, 317),
        ("store", "race", 2, 38, 317, 238),
        ("store", "race", 2, 39, 238, 239),
        ("atomic", "add", 2, 33, 239, 352),
    ]
    assert x[1, 5] == 352
    assert {(each.kernel, type(each.new)) for each in watch.accesses} == {("kernel", np.int32)}
    *lines, writer, trace, debug = str(watch).splitlines()
    assert "      store by thread 38 of block 0: 45 -> 38" in lines
    assert writer.startswith("Last written by thread 33 of block 2, as 352, at <kernel")
    assert trace == "trace it: simtemu run --trace 2:33 --kernel kernel script.py"
    assert debug == "debug it: simtemu run --debug 2:33 --kernel kernel script.py"


def test_memory_is_followed_through_views_of_other_widths():
    words = np.zeros(8, np.uint32)
    with simtemu.watch(words[::-1], -6) as word, simtemu.watch(words.view(np.uint8), 21) as byte:
        run("narrow[tid] = tid  # @bytes", 1, 24, narrow=words.view(np.uint8)[4:])
        run("wide[tid] += 0x0102_0304_0000_0000  # @longs", 1, 4, wide=words.view(np.uint64))
    values = [0, 0x10, 0x1110, 0x121110, 0x13121110]
    assert summary(word) == [
        *(("store", "bytes", 0, 16 + at, *values[at : at + 2]) for at in range(4)),
        ("load", "longs", 0, 2, 0x13121110, 0x13121110),
        ("store", "longs", 0, 2, 0x13121110, 0x14141414),
    ]
    assert [(each.thread, each.new) for each in byte.accesses] == [(17, 0x11), (2, 0x11), (2, 0x14)]


def test_transfers_and_register_stores():
    x = np.arange(320, dtype=np.float32).reshape(4, 80)
    with (
        simtemu.watch(x, np.argwhere(x == 250)[0]) as inside,
        simtemu.watch(x, (2, 72)) as between_rows,
        watch_name("local", (1, 2), "{}".format) as enabled,
        watch_name("tile", (1, 3), "{}".format) as masked,
    ):
        run_outer(TRANSFERS, 2, helpers=DOUBLE, x=x)
    assert summary(inside) == [("load", "in", 1, None, 250, 250), ("store", "out", 1, None, 250, 500)]
    assert "--trace 1 --kernel" in str(inside)
    assert str(between_rows) == "Nothing wrote or read element [2, 72]."
    assert summary(enabled)[4:] == [
        ("store", "in", 1, None, 0, 250),
        ("load", "register_in", 1, None, 250, 250),
        ("store", "register_out", 1, None, 250, 500),
        ("load", "out", 1, None, 500, 500),
    ]
    assert [label(each) for each in masked.accesses] == ["register_in", "out"] * 2


def test_a_name_gives_memory_that_later_launches_reach_under_any_name():
    first, second = np.zeros(4, np.int32), np.zeros(4, np.int32)
    with watch_name("out", (2,), "{}".format) as watch:
        run("out[tid] = 7", 1, 4, out=first)
        run("y[tid] = x[3 - tid]", 1, 4, x=first, y=second)
    assert [(each.kind, each.thread, each.new) for each in watch.accesses] == [
        ("store", 2, 7),
        ("load", 1, 7),
    ]


def test_one_kernel_is_watched_through_whichever_parameters_hold_the_element():
    x, y = np.zeros(4, np.int32), np.zeros(4, np.int32)
    launch = simt_kernel("out[tid] = source[tid] + 1", source=x, out=y)[1, 4]
    with simtemu.watch(x, 2) as watch:
        for source, out in ((x, y), (y, x), (y, y), (x, x)):
            launch(source=source, out=out)
    assert [(each.kind, each.new) for each in watch.accesses] == [
        ("load", 0),
        ("store", 2),
        ("load", 2),
        ("store", 3),
    ]


def test_an_element_of_a_torch_tensor():
    torch = pytest.importorskip("torch")
    x = torch.zeros(4, 8, dtype=torch.bfloat16)
    kernel = simt_kernel("x[tid // 8, tid % 8] = 1.5", x=np.zeros((4, 8), ml_dtypes.bfloat16))
    with simtemu.watch(x.t(), torch.tensor([5, 2])) as watch:
        kernel[1, 32](x)
    assert [(each.thread, type(each.new), each.new) for each in watch.accesses] == [
        (21, ml_dtypes.bfloat16, 1.5)
    ]


def test_a_store_beside_a_fault_is_seen():
    x = np.zeros(20, np.int32)
    with simtemu.watch(x, 4) as watch, pytest.raises(simtemu.KernelFault):
        run("x[tid] = 9", x=x)
    assert [each.new for each in watch.accesses] == [x[4]] == [9]


def test_the_last_writer_is_named_beyond_the_limit():
    x = np.zeros(1, np.int32)
    with simtemu.watch(x, 0) as watch:
        run("seen = x[0]\nif tid == 7:\n    x[0] = seen + 1", 120, 1024, x=x)
    assert (len(watch.accesses), watch.truncated) == (100_000, True)
    assert f"{120 * 1025:,} accesses" in str(watch)
    assert "Last written by thread 7 of block 119, as 120" in str(watch)


def test_an_element_that_nothing_wrote():
    x, copy = np.zeros(4, np.int32), np.zeros(4, np.int32)
    with simtemu.watch(x, 1) as read, simtemu.watch(copy, 1) as elsewhere:
        run("value = x[tid]", 1, 4, x=x)
    with simtemu.watch(x, 1) as idle:
        pass
    assert str(read).endswith("load by thread 1 of block 0: 0\nNothing wrote element [1].")
    assert "no launch was given its memory" in str(elsewhere)
    assert "no kernel was launched" in str(idle)


@pytest.mark.parametrize(
    ("name", "index", "reason"),
    [
        ("out", (1, 1), "no launch had a tensor or a tile named `out`, so choose from `x`"),
        ("x", (1, 8), "`x` has the shape [2, 8], so the index of axis 1 is from 0 to 7, not 8"),
        ("x", (1,), "`x` has the shape [2, 8], so it takes an index for each axis"),
    ],
)
def test_a_name_or_an_index_that_no_launch_has(name, index, reason):
    with watch_name(name, index, "{}".format) as watch:
        run("x[0, 0] = 1", x=np.zeros((2, 8), np.int32))
    assert reason in str(watch)


@pytest.mark.parametrize(
    ("array", "index", "error", "words"),
    [
        (np.zeros((2, 3)), (0, 3), errors.OutOfRange, "from 0 to 2, not 3"),
        (np.zeros((2, 3)), 1, errors.InvalidShape, "an index for each axis"),
        (np.zeros(3), slice(1), errors.InvalidType, "an integer for each axis"),
        ([1, 2], 0, errors.InvalidType, "is a list"),
        (np.zeros(3, complex), 0, errors.InvalidType, "up to 8 bytes"),
    ],
)
def test_bad_arguments_are_refused(array, index, error, words):
    with pytest.raises(error, match=words):
        simtemu.watch(array, index)


@pytest.mark.parametrize("body", ["total += x[i]", "x[i] += 1"], ids=["one lane", "vectorised"])
def test_a_loop_that_runs_lane_by_lane_names_the_right_thread(body):
    arrays = {"x": np.zeros(64 * 100, np.int64), "ends": np.arange(65, dtype=np.int64) * 100}
    bounds = "ends[tid], ends[tid + 1]" if "total" in body else "100"
    index = "j" if "total" in body else "tid * 100 + j"
    source = f"total = 0\nfor j in pl.range({bounds}):\n    i = {index}\n    {body}\nends[tid] += 0 * total"
    launch = simt_kernel(source, **arrays)[1, 64]
    program = after_passes(launch, arrays, tools=("watch",), tools_allow_lane_loops=True)
    assert any(getattr(node, "by_lane", False) for node in program.nodes)
    with simtemu.watch(arrays["x"], 3745) as watch:
        launch(**arrays)
    assert [each.thread for each in watch.accesses] == [37] * (1 if "total" in body else 2)
