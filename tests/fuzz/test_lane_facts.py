"""What the compiler claims of an integer holds in every lane.

Nothing is compiled here, so these rules get many more trials than whole kernels could give them.
"""

import operator
from random import Random
from typing import NamedTuple

import pytest

import simtemu.language as pl
from simtemu.ir import nodes, ranges
from simtemu.numerics import operations
from simtemu.passes.analyses import facts
from tests.fuzz.evaluator import scalars
from tests.fuzz.evaluator.scalars import BOOL, I32, I64, INTEGERS, U32, wrap
from tests.fuzz.generator.plan import Plan

WARPS = 4
ARITHMETIC = {
    "add": lambda dtype, a, b: a + b,
    "subtract": lambda dtype, a, b: a - b,
    "multiply": lambda dtype, a, b: a * b,
    "floor_divide": lambda dtype, a, b: scalars.quotient(a, b, I64),
    "modulo": lambda dtype, a, b: scalars.remainder(a, b, I64),
    "shift_left": lambda dtype, a, b: scalars.shift_left(a, b, dtype),
    "shift_right": lambda dtype, a, b: scalars.shift_right(a, b, dtype),
    "bit_and": lambda dtype, a, b: a & b,
    "bit_or": lambda dtype, a, b: a | b,
    "bit_xor": lambda dtype, a, b: a ^ b,
    "minimum": lambda dtype, a, b: min(a, b),
    "maximum": lambda dtype, a, b: max(a, b),
    "negate": lambda dtype, a: -a,
    "invert": lambda dtype, a: ~a,
}
RELATIONS = {
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "equal": operator.eq,
    "not_equal": operator.ne,
}


class Sample(NamedTuple):
    """A value in each lane of a few warps, beside the compiler's facts about it."""

    text: str
    dtype: scalars.DType
    lanes: list
    known: facts.Facts


def _product_type(dtype):
    return getattr(pl, f"DT_{dtype.name}")


def _assert_sound(sample):
    known, wrong = sample.known, f"{sample.text}: {sample.known}"
    for span, values in (
        (known.lane_range, sample.lanes),
        (known.base_range, sample.lanes[:: 32 if known.offsets else 1]),
    ):
        assert span.low <= min(values) and max(values) <= span.high, wrong
        assert all((value - span.residue) % span.modulus == 0 for value in set(values)), wrong
    for start in range(0, len(sample.lanes), 32) if known.offsets else ():
        claimed = [sample.lanes[start] + offset for offset in known.offsets]
        if not known.never_wraps:
            claimed = [wrap(value, sample.dtype) for value in claimed]
        assert claimed == sample.lanes[start : start + 32], wrong


def _applied(name, dtype, compute, *inputs):
    operands = tuple(nodes.Constant(dtype=_product_type(each.dtype), value=0) for each in inputs)
    node = nodes.Apply(
        dtype=_product_type(dtype), operation=getattr(operations, name.upper()), inputs=operands
    )
    lanes = [wrap(compute(*values), dtype) for values in zip(*(each.lanes for each in inputs), strict=True)]
    text = f"{name}[{dtype}]({', '.join(each.text for each in inputs)})"
    sample = Sample(text, dtype, lanes, facts.applied(node, [each.known for each in inputs]))
    _assert_sound(sample)
    return sample


def _resized(sample, dtype):
    return sample if sample.dtype is dtype else _applied("convert", dtype, int, sample)


def _leaf(plan, dtype, kind):
    theirs = _product_type(dtype)
    if kind == "constant":
        number = plan.pick(plan.number(dtype), 1 << plan.between(0, 6), (1 << plan.between(0, 6)) - 1)
        known = facts.make(theirs, ranges.exactly(number), facts.UNIFORM)
        return Sample(str(number), dtype, [number] * 32 * WARPS, known)
    if kind == "uniform":
        numbers = [plan.number(dtype) for _ in range(WARPS)]
        lanes = [number for number in numbers for _ in range(32)]
        return Sample(str(numbers), dtype, lanes, facts.unknown(theirs, uniform=True))
    known = facts.make(_product_type(U32), ranges.Range(0, 32 * (WARPS - 1), 32), facts.CONSECUTIVE)
    return _resized(Sample("tid", U32, list(range(32 * WARPS)), known), dtype)


def _expression(plan, dtype, depth):
    if depth == 0:
        return _leaf(plan, dtype, plan.pick("thread", "thread", "uniform"))
    name = plan.pick(*ARITHMETIC, "add", "subtract", "multiply", "resize", "resize", "select", "select")
    if name == "resize" or dtype.bits < 32:
        return _resized(_expression(plan, plan.pick(I32, U32, I64, *INTEGERS), depth - 1), dtype)
    inputs = [_expression(plan, dtype, depth - 1)]
    if name not in ("negate", "invert"):
        is_constant = plan.chance(60)
        other = _leaf(plan, dtype, "constant") if is_constant else _expression(plan, dtype, depth // 2)
        inputs.insert(plan.pick(0, 1, 1, 1), other)
    if name == "select":
        relation = plan.pick(*RELATIONS)
        flag = _applied(relation, BOOL, RELATIONS[relation], *inputs)
        return _applied("select", dtype, lambda c, a, b: a if c else b, flag, *inputs)
    return _applied(name, dtype, lambda *values: ARITHMETIC[name](dtype, *values), *inputs)


@pytest.mark.parametrize("count", [1_000, pytest.param(100_000, marks=pytest.mark.long)])
def test_ranges_alignments_and_lane_offsets_are_sound(count):
    plan, affine = Plan(Random(count)), 0
    for _ in range(count):
        known = _expression(plan, plan.pick(I32, U32, I64, *INTEGERS), plan.between(1, 6)).known
        affine += bool(known.offsets) and not known.is_uniform
    assert affine > count // 10
