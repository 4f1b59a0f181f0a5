"""On random kernels, the debugging tools see what the fuzzer's evaluator computes, and change no result."""

import ast
from itertools import groupby
from operator import itemgetter
from random import Random

import numpy as np
import pytest

import simtemu
from simtemu.tools.debugger.watcher import watch_name
from tests.fuzz.case import Case, Result, _matches, _values, array_type
from tests.fuzz.evaluator import machine, statements
from tests.fuzz.evaluator.outer.registers import Register
from tests.fuzz.evaluator.scalars import convert
from tests.fuzz.evaluator.values import Scalar
from tests.fuzz.generator.kernels import generate
from tests.support.stepping import lines_seen, tracing

pytestmark = pytest.mark.filterwarnings("ignore::simtemu.PortabilityWarning")


def seeds(subjects, quick, count):
    """All but the first few of the first subject are for the long run."""
    cases = [(subject, seed) for subject in subjects for seed in range(count)]
    return [pytest.param(*case, marks=[pytest.mark.long] * (at >= quick)) for at, case in enumerate(cases)]


def finishing_case(random, subject):
    while not isinstance((found := generate(random, subject))[1], Result):
        pass
    return found[0]


def assert_same_outputs(case, tool):
    plain = case.run(case.source)
    with tool as result:
        observed = case.run(case.source, timeout=None)
    assert all((observed[name] == plain[name]).all() for name in plain)
    return result


def evaluated_lines(source, monkeypatch):
    """For each thread, each statement that the evaluator runs, but for loops, with the scalars before it."""
    threads, known = {}, []

    class Noting(statements.Statements):
        def suite(self, body):
            lines = []
            for node in body:
                if (
                    self.names is not None
                    and hasattr(node, "lineno")
                    and not isinstance(node, ast.For | ast.While)
                ):
                    scalars = {name: each for name, each in self.names.items() if isinstance(each, Scalar)}
                    known.append((node.lineno, scalars))
                    values = ", ".join(each.code for each in scalars.values())
                    lines.append(f"thread.note({len(known) - 1}, [{values}])")
                lines += super().suite([node])
            return lines

    def note(thread, number, values):
        line, scalars = known[number]
        steps = threads.setdefault((thread.block.index, thread.index), [])
        steps.append(
            (line, {name: pair for name, *pair in zip(scalars, scalars.values(), values, strict=True)})
        )

    monkeypatch.setattr(statements, "Statements", Noting)
    monkeypatch.setattr(machine.Thread, "note", note, raising=False)
    Case(source).evaluate()
    return threads


@pytest.mark.parametrize(("subject", "seed"), seeds(["threads", "groups"], 1, 100))
def test_a_thread_s_variables_are_the_evaluator_s(subject, seed, monkeypatch):
    random = Random(seed)
    case = finishing_case(random, subject)
    functions = case.program.functions
    outer = [] if "threads" in case.launch else list(ast.walk(functions["kernel"]))
    loops = [
        node
        for each in functions.values()
        for node in ast.walk(each)
        if isinstance(node, ast.For | ast.While)
    ]
    skipped = {node.lineno for node in (*outer, *loops) if isinstance(node, ast.stmt)}
    threads = {
        place: own
        for place, steps in evaluated_lines(case.source, monkeypatch).items()
        if (own := [step for step in steps if step[0] not in skipped])
    }
    for block, thread in random.sample(sorted(threads), min(2, len(threads))):
        with lines_seen("case_") as seen:
            assert_same_outputs(case, simtemu.debug(block=block, thread=thread))
        # Python itself runs the module's own lines, which have `__name__` among their variables.
        seen = [(line, names) for line, names in seen if line not in skipped and "__name__" not in names]
        assert [line for line, _ in seen] == [line for line, _ in threads[block, thread]], case.source
        for (line, shown), (_, expected) in zip(seen, threads[block, thread], strict=True):
            for name, (scalar, value) in expected.items():
                is_uncut = scalar.constant is None and scalar.carrier.bits > scalar.dtype.bits
                dtype, where = (
                    scalar.carrier if is_uncut else scalar.dtype,
                    f"{name} at {line} of\n{case.source}",
                )
                assert shown[name].dtype == array_type(dtype), where
                (got,) = _values(np.array([shown[name]]).view(f"uint{max(dtype.bits, 8)}"), dtype)
                assert _matches(value if scalar.constant is None else convert(value, dtype), got, dtype), (
                    where
                )


@pytest.mark.parametrize(("subject", "seed"), seeds(["registers", "transfers", "operations"], 0, 40))
def test_outer_code_s_counters_and_registers_are_the_evaluator_s(subject, seed):
    case, expected = finishing_case(Random(seed), subject), []

    def note(frame, event):
        is_first_block = frame.f_code.co_filename == "<kernel>" and frame.f_globals["pl"].get_block_idx() == 0
        if event == "line" and is_first_block:
            expected.append((frame.f_lineno, dict(frame.f_locals)))

    with tracing(note):
        case.evaluate()
    with lines_seen("case_") as seen:
        assert_same_outputs(case, simtemu.debug(thread=None))
    trace = assert_same_outputs(case, simtemu.trace(thread=None))
    assert any(step.accesses for step in trace.steps) and str(trace)

    lines = {step.line for step in trace.steps}
    lines -= {
        node.lineno for node in ast.walk(ast.parse(case.source)) if isinstance(node, ast.With | ast.For)
    }
    # The evaluator rewrites some statements, which then have more than one line event, or none.
    lines -= {at for at, text in enumerate(case.source.splitlines(), 1) if "sync_all" in text}
    seen, expected = (
        [next(run) for _, run in groupby((step for step in steps if step[0] in lines), itemgetter(0))]
        for steps in (seen, expected)
    )
    assert [line for line, _ in seen] == [line for line, _ in expected] != [], case.source
    for (line, shown), (_, names) in zip(seen, expected, strict=True):
        for name, value in names.items():
            if isinstance(value, Register):  # A negative cell is a byte that the device leaves undefined.
                pairs = zip(value.cells, shown[name].tobytes(), strict=True)
                assert all(cell < 0 or cell == byte for cell, byte in pairs), (name, line, case.source)
            elif type(value) is int:
                assert shown[name] == value, (name, line, case.source)


@pytest.mark.parametrize(("subject", "seed"), seeds(["threads", "overlaps"], 1, 60))
def test_a_watch_sees_the_evaluator_s_accesses(subject, seed, monkeypatch):
    random, made, original = Random(seed), {}, machine.Storage.note
    case = finishing_case(random, subject)
    views = []

    def note(storage, index, kind, thread, place):
        original(storage, index, kind, thread, place)
        if kind != machine.READ:
            word = "store" if isinstance(kind, str) else "atomic"
            made.setdefault((storage, index), []).append((word, thread.block.index, thread.index))

    monkeypatch.setattr(machine.Storage, "note", note)
    monkeypatch.setattr(
        case.program, "run", lambda *given, run=case.program.run: (views.extend(given[0]), run(*given))
    )
    case.evaluate()
    written = [
        (name, view, index)
        for name, view in zip(case.names, views, strict=True)
        for storage, index in made
        if storage is getattr(view, "storage", None) and 0 <= index - view.start < np.prod(view.shape)
    ]
    for name, view, index in random.sample(written, min(3, len(written))):
        element = tuple(map(int, np.unravel_index(index - view.start, view.shape)))
        watch = assert_same_outputs(case, watch_name(name, element, "{}".format))
        writes = [(each.kind, each.block, each.thread) for each in watch.accesses if each.kind != "load"]
        assert sorted(writes) == sorted(made[view.storage, index]), case.source
        last, dtype = watch.accesses[-1].new, view.storage.dtype
        (got,) = _values(np.array([last]).view(f"u{last.itemsize}"), dtype)
        assert _matches(view.storage.values[index], got, dtype), case.source
