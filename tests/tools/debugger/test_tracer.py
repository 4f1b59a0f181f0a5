import ml_dtypes
import numpy as np
import pytest

import simtemu
import simtemu.language as pl
from simtemu import errors
from simtemu.tools.debugger import tracer
from tests.support import long, run, run_outer
from tests.support.profiling import label
from tests.support.schedules import FEW_SCHEDULES
from tests.tools.debugger.sources import DOUBLE, TRANSFERS


@pl.vector_function(mode="simt")
def doubled(value):
    twice = value + value  # @twice
    return twice  # @return


@pl.jit(mode="simt", max_threads=40)
def walk(x: pl.Tensor[[3, 40], pl.DT_FP32], out: pl.Tensor[[3, 40], pl.DT_FP16]):
    block, thread = pl.simt.block_idx().x, pl.simt.linear_thread_idx()  # @indices
    value = x[block, thread]  # @load
    for step in pl.range(thread % 5):  # @loop
        value = doubled(value)  # @call
    pl.simt.syncthreads()  # @barrier
    if thread % 2 == 1:  # @test
        out[block, thread] = value  # @store


def walked(block, thread, launches=1):
    x = np.arange(120, dtype=np.float32).reshape(3, 40) + np.float32(0.1)
    with simtemu.trace(block=block, thread=thread) as trace:
        for _ in range(launches):
            walk[3, 40](x, np.zeros((3, 40), np.float16))
    return trace


def typed(step):
    return {name: (type(value), value) for name, value in step.values.items()}


@pytest.mark.parametrize("schedule", FEW_SCHEDULES, ids=str)
def test_steps_and_values(schedule):
    with simtemu.options(**schedule):
        trace = walked(2, 37)
    value = np.float32(117) + np.float32(0.1)
    expected = [("indices", {"block": np.uint32(2), "thread": np.uint32(37)}), ("load", {"value": value})]
    for step in range(2):
        value = value + value
        expected += [("loop", {"step": np.int64(step)}), ("call", {"value": value})]
        expected += [("twice", {"twice": value}), ("return", {})]
    expected += [
        ("loop", {}),
        ("barrier", {}),
        ("test", {}),
        ("store", {"out[block, thread]": np.float16(value)}),
    ]
    assert [(label(step), typed(step)) for step in trace.steps] == [
        (name, {key: (type(item), item) for key, item in values.items()}) for name, values in expected
    ]
    assert {step.filename for step in trace.steps} == {__file__}
    assert not trace.truncated


def test_a_thread_has_only_its_own_path_in_each_launch():
    labels = [label(step) for step in walked(0, 10, launches=2).steps]
    assert labels == ["indices", "load", "loop", "barrier", "test"] * 2


def test_the_listing_has_values_beside_the_source():
    lines = [" ".join(line.split()[1:]) for line in str(walked(0, 1)).splitlines()]
    assert "1 of block 0 in walk:" in lines
    assert "value = x[block, thread] # @load | value = 1.1 (float32)" in lines
    call = lines.index("value = doubled(value) # @call | value = 2.2 (float32)")
    assert lines[call + 1 : call + 4] == [
        "def doubled(value): | value = 1.1 (float32)",
        "twice = value + value # @twice | twice = 2.2 (float32)",
        "return twice # @return",
    ]


def test_values_keep_their_device_type_and_bits():
    arrays = {
        "flag": np.array([False, True]),
        "byte": np.array([0, -100], np.int8),
        "big": np.array([0, 2**64 - 1], np.uint64),
        "brain": np.array([0, 1.5], ml_dtypes.bfloat16),
        "signalling": np.array([0, 0x7C01], np.uint16).view(np.float16),
    }
    with simtemu.trace(thread=1) as trace:
        run("\n".join(f"value = {name}[tid]" for name in arrays), 1, 2, **arrays)
    values = [step.values["value"] for step in trace.steps[1:]]
    assert [(value.dtype, value.tobytes()) for value in values] == [
        (a.dtype, a[1:].tobytes()) for a in arrays.values()
    ]


def test_steps_before_a_fault_are_kept_and_the_fault_says_how_to_get_them():
    with simtemu.trace(block=1, thread=7) as trace, pytest.raises(simtemu.KernelFault) as caught:
        run(
            "i = pl.simt.block_idx().x * 32 + tid\nx[i] = 1  # @faults\ndone = 1", 2, x=np.zeros(39, np.int32)
        )
    assert "trace(block=1, thread=7)" in str(caught.value)
    assert trace.steps[1].values == {"i": 39}
    assert [(label(step), step.values) for step in trace.steps[2:]] == [("faults", {})]


@pytest.mark.parametrize("limit", [1000, long(100_000)])
def test_the_limit_is_stated(limit, monkeypatch):
    assert tracer.MAX_STEPS == 100_000
    monkeypatch.setattr(tracer, "MAX_STEPS", limit)
    x = np.zeros(1, np.int64)
    with simtemu.trace() as trace:
        for _ in range(2):
            run(f"for i in pl.range({limit}):\n    x[0] += 1", 1, 1, x=x)
    assert (len(trace.steps), trace.truncated, x[0]) == (limit, True, 2 * limit)
    assert trace.steps[-2].values == {"x[0]": limit // 2 - 1}
    assert f"limit of {limit:,} steps" in str(trace)


def test_outer_code_is_not_the_thread_s():
    helpers = '@pl.vector_function(mode="simt", max_threads=32)\ndef inner(x):\n    value = x[0]  # @inner'
    with simtemu.trace() as trace:
        run_outer(
            "for turn in pl.range(2):\n    x[0] = turn\n    inner[32](x)",
            helpers=helpers,
            x=np.zeros(1, np.int32),
        )
    assert [(label(step), step.values) for step in trace.steps] == [
        ("inner", {"value": turn}) for turn in range(2)
    ]


@pytest.mark.parametrize(
    ("block", "thread", "launches", "reason"),
    [
        (3, 0, 1, "the highest block of any launch was 2"),
        (0, 40, 1, "the highest thread of any block was 39"),
        (0, 2**70, 1, "the highest thread of any block was 39"),
        (0, 0, 0, "no SIMT function was launched"),
    ],
)
def test_a_thread_that_never_ran(block, thread, launches, reason):
    trace = walked(block, thread, launches)
    assert trace.steps == []
    assert f"Thread {thread} of block {block} never ran: {reason}" in str(trace)


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"block": -1}, errors.InvalidVal),
        ({"thread": (1, 2)}, errors.InvalidType),
        ({"thread": 1.0}, errors.InvalidType),
        ({"kernel": walk}, errors.InvalidType),
    ],
)
def test_bad_indices_are_refused(arguments, error):
    with pytest.raises(error, match=next(iter(arguments))):
        simtemu.trace(**arguments)


def accesses(trace):
    return [
        (label(step), each.kind, each.name, each.index, each.value.tolist())
        for step in trace.steps
        for each in step.accesses
    ]


def test_each_step_has_its_own_accesses():
    helpers = "def peek(table):\n    return table[0, 1]  # @callee"
    body = """
        total = peek(x) + x[1, tid]  # @after_call
        for i in pl.range(x[0, 0], x[0, 1]):  # @bounds
            pl.simt.atomic_add(x[0, tid % 2 + 2], total)  # @atomic
        x[1, tid] = total  # @store
    """
    with simtemu.trace(thread=3) as trace:
        run(body, 1, 4, helpers=helpers, x=np.arange(8, dtype=np.int32).reshape(2, 4))
    assert accesses(trace) == [
        ("after_call", "load", "x", (1, 3), 7),
        ("callee", "load", "table", (0, 1), 1),
        ("bounds", "load", "x", (0, 0), 0),
        ("bounds", "load", "x", (0, 1), 1),
        ("atomic", "atomic", "x", (0, 3), 3 + 6 + 8),
        ("store", "store", "x", (1, 3), 8),
    ]
    assert "| load x[1, 3] = 7\n" in str(trace)


def test_outer_code_with_its_transfers_and_registers():
    x = np.arange(320, dtype=np.float32).reshape(4, 80)
    window = x[2:, 8:72].copy()
    with simtemu.trace(block=1, thread=None) as trace:
        run_outer(TRANSFERS, 2, helpers=DOUBLE, x=x)
    assert accesses(trace) == [
        ("in", "load", "x", (2, 8), window.tolist()),
        ("in", "store", "local", (0, 0), window.tolist()),
        ("register_in", "load", "tile", (1, 0), window[1].tolist()),
        ("register_out", "store", "tile", (1, 0), [496, 498, 500]),
        ("out", "load", "local", (0, 0), x[2:, 8:72].tolist()),
        ("out", "store", "x", (2, 8), x[2:, 8:72].tolist()),
    ]
    (step,) = [step for step in trace.steps if label(step) == "register_in"]
    assert step.values["row"].tolist() == window[1].tolist()
    assert "Outer code of block 1 in kernel" in str(trace)
    assert "| load 2 x 64 at x[2, 8]: [168.0 169.0 170.0 171.0 ... 311.0]" in str(trace)


def test_a_reduction_and_a_broadcast_show_their_operands():
    x = np.arange(16, dtype=np.float32).reshape(2, 8)
    body = """
    rows = pl.make_tile(pl.TileType([2, 8], pl.DT_FP32), addr=0)
    sums = pl.make_tile(pl.TileType([2, 1], pl.DT_FP32), addr=64)
    pl.load(rows, x, [0, 0])
    pl.sum(sums, rows, rows)  # @sum
    pl.expand_sub(rows, rows, sums)  # @sub
    """
    with simtemu.trace(thread=None) as trace:
        run_outer(body, x=x)
    sums = x.sum(axis=1, keepdims=True)
    assert [each for each in accesses(trace) if each[0]] == [
        ("sum", "load", "rows", (0, 0), x.tolist()),
        ("sum", "store", "sums", (0, 0), sums.tolist()),
        ("sub", "load", "rows", (0, 0), x.tolist()),
        ("sub", "load", "sums", (0, 0), sums.tolist()),
        ("sub", "store", "rows", (0, 0), (x - sums).tolist()),
    ]


def test_one_kernel_of_many():
    with (
        simtemu.trace(kernel="walk") as chosen,
        simtemu.trace() as every,
        simtemu.trace(kernel="run") as none,
    ):
        run("x[0] = 1", x=np.zeros(1, np.int32))
        walk[3, 40](np.zeros((3, 40), np.float32), np.zeros((3, 40), np.float16))
    assert [step.kernel for step in every.steps] == ["kernel"] * 2 + ["walk"] * 5
    assert [step.line for step in chosen.steps] == [step.line for step in every.steps[2:]]
    assert "the host launched no kernel named `run`, so choose from `kernel`, `walk`" in str(none)


def test_a_trace_keeps_only_so_many_bytes(monkeypatch):
    monkeypatch.setattr("simtemu.tools.debugger.tracer.MAX_BYTES", 1000)
    with simtemu.trace(thread=None) as trace:
        run_outer(TRANSFERS, helpers=DOUBLE, x=np.zeros((4, 80), np.float32))
    assert trace.truncated and [each[:3] for each in accesses(trace)] == [("in", "load", "x")]
