"""One kernel interprets random lists of operations and sync calls, and the checker agrees with the model."""

import linecache
import random
from itertools import permutations

import numpy as np
import pytest

import simtemu
from tests.oracles.pipes import Model, Touched, rectangle
from tests.support import define
from tests.support.pipes import HELPERS

ROWS, COLUMNS = 6, 320
PIPES = ("S", "V", "MTE2", "MTE3")
WINDOW = "t[row : row + rows, column : column + columns]"
# Each has a pipe, its effect on the tile and on `out`, and its code. No two writes store the same bytes.
OPERATIONS = [
    ("MTE2", "write", None, f"pl.load({WINDOW}, x, [step, row, column])"),
    ("MTE3", "read", "atomic", f"pl.store(out, {WINDOW}, [row, column], atomic=pl.AtomicType.AtomicAdd)"),
    ("V", "write", None, f"pl.expands({WINDOW}, -1 - step)"),
    ("V", "read", None, f"pl.move(spare, {WINDOW})"),
    ("MTE2", None, "read", "pl.load(sink[step : step + 1, :], out, [row, column])"),
    ("S", "write", None, "t[row, column] = 100 + step"),
    ("S", "read", None, "last[0, 0] = t[row, column]"),
]
CALLS = [
    *(
        (f"pl.system.sync_src(set_pipe={p}, wait_pipe={q}, event_id=row)", "set", p, q)
        for p, q in permutations(PIPES, 2)
    ),
    *(
        (f"pl.system.sync_dst(set_pipe={p}, wait_pipe={q}, event_id=row)", "wait", p, q)
        for p, q in permutations(PIPES, 2)
    ),
    *(
        (f"pl.system.mutex_{action}(pipe={p}, mutex_id=row)", action, p, p)
        for p in PIPES
        for action in ("lock", "unlock")
    ),
    *((f"pl.system.bar_{p.lower()}()", "barrier", p, p) for p in ("MTE2", "MTE3", "ALL")),
]
CODE = [each[3] for each in OPERATIONS] + [each[0] for each in CALLS]
OPCODES = {each[1:]: len(OPERATIONS) + index for index, each in enumerate(CALLS)}
STEPS, LOAD = 40, 0


@pytest.fixture(scope="module")
def interpreter():
    arms = "".join(f"            if op == {op}:\n                {code}\n" for op, code in enumerate(CODE))
    return define(
        f"""{HELPERS}
@pl.jit()
def kernel(
    program: pl.Tensor[[pl.DYNAMIC, 5], pl.DT_INT64],
    x: pl.Tensor[[{STEPS}, {ROWS}, {COLUMNS}], pl.DT_INT32],
    out: pl.Tensor[[{ROWS}, {COLUMNS}], pl.DT_INT32],
):
    t, spare = tile(32, {ROWS}, {COLUMNS}), tile(8192, {ROWS}, {COLUMNS})
    last, sink = tile(16384), tile(32768, {STEPS}, 8)
    with pl.section_vector():
        pl.expands(t, 1)
        pl.system.bar_all()
        for step in pl.range(program.shape[0]):
            op, row, column = program[step, 0], program[step, 1], program[step, 2]
            rows, columns = program[step, 3], program[step, 4]
{arms}"""
    ).kernel


def generate(rng):
    """A legal program, and the model after it."""
    model, program, raised, holders = Model(), [], set(), {}
    share = rng.uniform(0.1, 0.5)
    while len(program) < STEPS:
        if rng.random() < share:
            op = rng.randrange(len(OPERATIONS))
            pipe, on_tile, on_tensor, _ = OPERATIONS[op]
            row, column = rng.randrange(ROWS), rng.choice([0, 0, 8, 16, 24, 200, 312])
            rows = rng.randint(1, ROWS - row)
            columns = rng.choice([COLUMNS - column, 1, 2, rng.randint(1, COLUMNS - column)])
            if pipe == "S" or not on_tile:
                column, rows, columns = column + rng.randrange(3) * (pipe == "S"), 1, 1 if on_tile else 8
            window = rectangle(4 * (row * COLUMNS + column), rows, 4 * columns, 4 * COLUMNS)
            uses = ("tile", on_tile), ("out", on_tensor)
            model.work(0, pipe, [Touched(memory, window, effect, op) for memory, effect in uses if effect])
            program.append((op, row, column, rows, columns))
            continue
        number, (p, q) = rng.randrange(2), rng.sample(PIPES, 2)
        match rng.choices(["set", "wait", "mutex", "barrier"], [6, 8, 8, 1])[0]:
            case "set" if (p, q, number) not in raised:
                raised.add((p, q, number))
                model.set(0, p, (p, q, number))
                call = "set", p, q
            case "wait" if raised:
                raised.remove(flag := rng.choice(sorted(raised)))
                p, q, number = flag
                model.wait(0, q, flag)
                call = "wait", p, q
            case "mutex":
                action, p = ("unlock", holders.pop(number)) if number in holders else ("lock", p)
                holders |= {number: p} if action == "lock" else {}
                getattr(model, action)(0, p, number)
                call = action, p, p
            case "barrier":
                model.barrier(0, p := rng.choice(["MTE2", "MTE3", "ALL"]))
                call = "barrier", p, p
            case _:
                continue
        program.append((OPCODES[call], number, 0, 0, 0))
    return np.array(program, np.int64), model


@pytest.mark.parametrize("seeds", [range(150), pytest.param(range(150, 20_000), marks=pytest.mark.long)])
def test_the_checker_agrees_with_the_model(interpreter, seeds):
    x = np.arange(1000, 1000 + STEPS * ROWS * COLUMNS, dtype=np.int32).reshape(STEPS, ROWS, COLUMNS)
    verdicts = set()
    for seed in seeds:
        program, model = generate(random.Random(seed))
        with simtemu.sanitize() as report:
            interpreter[1](program, x, np.zeros((ROWS, COLUMNS), np.int32))
        found = {
            frozenset(
                CODE.index(linecache.getline(side.filename, side.line).strip()) for side in (each, each.other)
            )
            for each in report.findings
            if each.kind == "pipe-hazard"
        }
        pairs = {conflict[::2] for conflict in model.conflicts}
        # Two loads that overlap go unreported while a load has a hazard with another pipe.
        if any(
            LOAD in pair and OPERATIONS[pair[0]][0] not in ("S", OPERATIONS[pair[1]][0]) for pair in pairs
        ):
            pairs -= {(LOAD, LOAD)}
        assert found == set(map(frozenset, pairs)), seed
        verdicts.add(bool(found))
    assert verdicts == {True, False}
