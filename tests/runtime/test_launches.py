"""The three ways to launch, grids and blocks, and `simtemu.options`."""

import contextvars
import math
import threading

import numpy as np
import pytest

import simtemu
import simtemu.language as pl
from simtemu import errors
from tests.support import assert_points_at_mark, define, run, run_outer

DESCRIBE = """
def describe(out):
    t, b, size, grid = pl.simt.thread_idx(), pl.simt.block_idx(), pl.simt.block_dim(), pl.simt.grid_dim()
    facts = (t.x, t.y, t.z, b.x, b.y, b.z, size.x, size.y, size.z, grid.x, grid.y, grid.z)
    for k in pl.range(12):
        out[b.x + grid.x * (b.y + grid.y * b.z), pl.simt.linear_thread_idx(), k] += facts[k]
"""


def padded(shape):
    return (*np.atleast_1d(shape).tolist(), 1, 1)[:3]


def description(grid, block):
    grid, block = padded(grid), padded(block)
    return np.array(
        [
            [(*t[::-1], *b[::-1], *block, *grid) for t in np.ndindex(block[::-1])]
            for b in np.ndindex(grid[::-1])
        ]
    )


@pytest.mark.parametrize(
    ("grid", "block"),
    [
        (1, 1),
        (3, 33),
        ((2,), [31]),
        ((2, 3), (8, 4)),
        ([3, 2, 2], (5, 3, 7)),
        ((1, 1, 4), (1, 40)),
        (2, (64, 2)),
        (1, (48, 1, 2)),
    ],
)
def test_a_standalone_kernel_has_up_to_three_dimensions(grid, block):
    wanted = description(grid, block)
    out = np.zeros_like(wanted)
    run("describe(out)", grid, block, helpers=DESCRIBE, out=out)
    np.testing.assert_array_equal(out, wanted)


@pytest.mark.parametrize(
    ("decorator", "launch", "block"),
    [
        ("vector_function(mode='simt', max_threads=64)", "function[40](out)", 40),
        ("vector_function(mode='simt', max_threads=64)", "function[ROWS + 1, 2 * 4](out=out)", (4, 8)),
        ("vector_function(mode='simt', max_threads=30)", "n = 5; function[2, ROWS, n](out)", (2, 3, 5)),
        ("vector_function(mode='simt', max_threads=64)", "function[out.shape[1]](out)", 7),
        ("vector_function(mode='simt', max_threads=64)", "function[SHAPE](out)", (3, 2)),
        ("simt.function(max_threads=64)", "pl.simt.launch(function, threads=64, args=(out,))", 64),
        ("simt.function(max_threads=64)", "pl.simt.launch(function, args=(out,), threads=SHAPE)", (3, 2)),
        (
            "simt.function(max_threads=64)",
            "pl.simt.launch(function, threads=(2, 2, ROWS), args=(out,))",
            (2, 2, 3),
        ),
    ],
)
def test_an_outer_kernel_launches_in_each_of_its_blocks(decorator, launch, block):
    wanted = description(3, block)
    out = np.zeros_like(wanted)
    helpers = f"ROWS, SHAPE = 3, (3, 2)\n{DESCRIBE}\n@pl.{decorator}\ndef function(out):\n    describe(out)"
    run_outer(launch, blocks=3, helpers=helpers, out=out)
    np.testing.assert_array_equal(out, wanted)


def test_launches_in_one_kernel_follow_each_other():
    helpers = """
    @pl.vector_function(mode="simt", max_threads=128)
    def add_mirrored(source, target, by):
        tid = pl.simt.linear_thread_idx()
        target[tid] = source[pl.simt.block_dim().x - 1 - tid] + by

    def there_and_back(a, b, by):
        add_mirrored[100](a, b, by)
        add_mirrored[100](b, a, 0)
    """
    a, b = np.arange(100), np.zeros(100, np.int64)
    body = """
    for step in pl.range(5):
        if step != 2:
            there_and_back(a, b, step)
    add_mirrored[3](a, b, a[0])
    """
    run_outer(body, helpers=helpers, a=a, b=b)
    assert (a.tolist(), b[:4].tolist()) == (list(range(8, 108)), [18, 17, 16, 104])


@pl.jit()
def outer(out: pl.Tensor[[128], pl.DT_INT64]):
    out[pl.get_block_idx()] += pl.get_block_num()


@pl.jit(mode="simt", max_threads=64)
def standalone(out: pl.Tensor[[128], pl.DT_INT64]):
    out[pl.simt.block_idx().x * pl.simt.block_dim().x + pl.simt.thread_idx().x] += pl.simt.block_dim().x


def counted(launcher):
    out = np.zeros(128, np.int64)
    assert launcher(out) is None
    return out[out != 0].tolist()


def test_brackets():
    assert counted(outer) == [1]
    assert counted(outer[3]) == counted(outer[None, 3]) == [3] * 3
    assert counted(outer[64]) == [64] * 64
    assert counted(standalone[2, 5]) == counted(standalone[None, 2, 5]) == [5] * 10
    assert counted(standalone[1, 64]) == [64] * 64


def test_a_bracket_can_be_kept_and_leaves_the_kernel_unchanged():
    two, three = outer[2], outer[3]
    assert [counted(launcher) for launcher in (two, three, two, outer)] == [[2, 2], [3, 3, 3], [2, 2], [1]]


@pytest.mark.parametrize(
    ("launcher", "error"),
    [
        ("outer[None, 1, 2, 3, 4]", errors.InvalidArgument),
        ("outer[()]", errors.InvalidArgument),
        ("standalone[4]", errors.InvalidArgument),
        ("standalone[None, 1, 2, 3]", errors.InvalidArgument),
        ("outer[0]", errors.InvalidType),
        ("outer[None, -1]", errors.InvalidType),
        ("outer[2.0]", errors.InvalidType),
        ("outer[True]", errors.InvalidType),
        ("outer[2, 32]", errors.InvalidType),
        ("standalone['stream', 1, 1]", errors.InvalidType),
        ("standalone[0, 1]", errors.InvalidShape),
        ("standalone[1, (1, -1)]", errors.InvalidShape),
        ("standalone[(), 1]", errors.InvalidShape),
        ("standalone[1, (1, 1, 1, 1)]", errors.InvalidShape),
        ("standalone[1.0, 1]", errors.InvalidShape),
        ("standalone[1, True]", errors.InvalidShape),
        ("standalone[None, 1]", errors.InvalidShape),
        ("standalone[65536, 1]", errors.OutOfRange),
        ("standalone[(256, 256), 1]", errors.OutOfRange),
        ("standalone[1, 65]", errors.OutOfRange),
        ("standalone[1, (8, 3, 3)]", errors.OutOfRange),
        ("standalone", errors.InvalidOperation),
        ("outer[65]", errors.RuntimeFailure),
    ],
)
def test_bad_brackets(launcher, error):
    with pytest.raises(error):
        counted(eval(launcher))


def test_specialised_kernels_need_a_bracket():
    module = define(
        """
        @pl.vector_function(mode="simt", max_threads=2)
        def fill(out):
            out[pl.simt.linear_thread_idx()] = pl.simt.cast(2.75, T) if T == pl.DT_INT32 else 0.5

        @pl.jit(datatype={"pointer": "T"})
        def kernel(pointer: pl.Ptr[pl.DT_UINT8]):
            with pl.section_vector():
                fill[2](pl.make_tensor(pointer, [2], dtype=T))
        """
    )
    wholes, halves = np.zeros(2, np.int32), np.zeros(2, np.float16)
    module.kernel[None, 1, {"pointer": pl.DT_INT32}](wholes)
    module.kernel[None, 1, {"pointer": pl.DT_FP16}](halves)
    assert (wholes.tolist(), halves.tolist()) == ([2, 2], [0.5, 0.5])
    with pytest.raises(errors.NotSupported):
        module.kernel(wholes)


FUNCTIONS = """
@pl.vector_function(mode="simt", max_threads=64)
def entry(x):
    pass

@pl.vector_function(mode="simt")
def callee(x):
    pass
"""


@pytest.mark.parametrize(
    ("statement", "error"),
    [
        ("entry[65](x)", errors.OutOfRange),
        ("entry[8, 3, 3](x)", errors.OutOfRange),
        ("pl.simt.launch(entry, threads=128, args=(x,))", errors.OutOfRange),
        ("entry[x[0]](x)", errors.InvalidShape),
        ("entry[1, 1, 1, 1](x)", errors.InvalidShape),
        ("entry[0](x)", errors.PyptoProError),
        ("entry[2.0](x)", errors.PyptoProError),
        ("entry[32]()", errors.PyptoProError),
        ("entry[32](x, x)", errors.PyptoProError),
        ("pl.simt.launch(entry, args=(x,))", errors.PyptoProError),
        ("callee[32](x)", errors.InvalidVal),
        ("entry[32]((1, 2))", errors.InvalidVal),
        ("entry(x)", errors.InvalidOperation),
        ("callee(x)", errors.InvalidOperation),
        ("y = pl.simt.linear_thread_idx()", errors.InvalidOperation),
        ("y = pl.simt.cast(x[0], pl.DT_FP32)", errors.InvalidOperation),
        ("pl.simt.syncthreads()", errors.InvalidOperation),
        ("return x[0]", errors.NotSupported),
    ],
)
def test_bad_outer_code(statement, error):
    with pytest.raises(error) as caught:
        run_outer(f"{statement}  # <-", helpers=FUNCTIONS, x=np.ones(4, np.int64))
    assert_points_at_mark(caught.value)


def test_simt_functions_do_not_run_as_python():
    module = define(FUNCTIONS)
    for call in (pl.simt.linear_thread_idx, pl.simt.syncthreads, lambda: pl.simt.cast(1.0, pl.DT_INT32)):
        with pytest.raises(RuntimeError):
            call()
    for call in (lambda: module.callee(1), lambda: module.entry[32](1)):
        with pytest.raises((RuntimeError, errors.PyptoProError)):
            call()


def test_options_nest_and_end_with_their_block():
    with simtemu.options(vector_cores=56, default_blocks=2):
        with simtemu.options(default_blocks=3):
            assert counted(outer) == [3] * 3
            with pytest.raises(errors.RuntimeFailure):
                counted(outer[57])
            assert counted(standalone[100, 1]) == [1] * 100
        assert counted(outer) == [2] * 2
    assert counted(outer) == [1]
    with simtemu.options(vector_cores=72, workers=500):
        assert counted(outer[72]) == [72] * 72


def test_options_belong_to_the_calling_thread():
    results = []
    with simtemu.options(default_blocks=2):
        other = threading.Thread(
            target=contextvars.Context().run, args=[lambda: results.append(counted(outer))]
        )
        other.start()
        other.join()
    assert results == [[1]]


@pytest.mark.parametrize(
    "options",
    [
        {"workers": 0},
        {"workers": 1.5},
        {"vector_cores": 0},
        {"default_blocks": -1},
        {"timeout": -1},
        {"timeout": math.nan},
        {"schedule_seed": "a"},
        {"cores": 2},
    ],
    ids=str,
)
def test_bad_options_are_refused_by_name(options):
    with pytest.raises((TypeError, ValueError), match=next(iter(options))), simtemu.options(**options):
        counted(outer)


def test_a_seed_shuffles_blocks_and_warps_repeatably():
    @pl.jit(mode="simt", max_threads=256)
    def take_tickets(counter: pl.Tensor[[1], pl.DT_INT32], tickets: pl.Tensor[[8, 256], pl.DT_INT32]):
        tickets[pl.simt.block_idx().x, pl.simt.linear_thread_idx()] = pl.simt.atomic_add(counter, [0], 1)

    def order(seed):
        tickets = np.zeros((8, 256), np.int32)
        with simtemu.options(workers=1, schedule_seed=seed):
            take_tickets[8, 256](np.zeros(1, np.int32), tickets)
        assert sorted(tickets.flat) == list(range(2048))
        return tuple(tickets.min(axis=1).argsort()), tuple(tickets[0, ::32].argsort())

    orders = [order(seed) for seed in range(6)]
    assert order(3) == orders[3]
    assert all(len(set(each)) > 2 for each in zip(*orders, strict=True))


def test_several_threads_may_launch_at_once():
    outputs = np.zeros((4, 128), np.int64)

    def launch_often(out):
        for _ in range(50):
            standalone[64, 2](out)

    threads = [threading.Thread(target=launch_often, args=[out]) for out in outputs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set(outputs.flat) == {100}


def test_upstream_counts_compilations_in_a_private_dictionary():
    kernel = define("""
        @pl.jit()
        def kernel(x: pl.Tensor[[pl.STATIC, pl.DYNAMIC], pl.DT_INT32]):
            x[0, 0] = x.shape[0]
    """).kernel
    counts = []
    for rounds in ([(2, 1), (2, 5), (3, 1)], [(3, 1), (3, 2)]):
        kernel._compiled_by_signature.clear()
        kernel._kernel_def_by_static_signature.clear()
        for shape in rounds:
            kernel[1](np.zeros(shape, np.int32))
            counts.append(len(kernel._compiled_by_signature))
    assert counts == [1, 1, 2, 1, 1]
