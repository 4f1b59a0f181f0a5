"""What each atomic stores, given the old element and its operands, and how the CPU does that atomically."""

from __future__ import annotations

from collections.abc import Callable

from simtemu.codegen.code import Pointer
from simtemu.codegen.lanes import Lanes, where
from simtemu.ir.operations import Operation
from simtemu.ir.types import DType, integer
from simtemu.numerics import operations as ops

EXCHANGE = Operation("exchange", lambda old, value: value)
COMPARE_AND_SWAP = Operation("compare_and_swap", lambda old, key, new: where(old.bits == key.bits, new, old))
INCREMENT = Operation("increment", lambda old, limit: where(old >= limit, 0, old + 1))
DECREMENT = Operation("decrement", lambda old, limit: where((old == 0) | (old > limit), limit, old - 1))

_INSTRUCTIONS = {
    ops.ADD: "add",
    ops.SUBTRACT: "sub",
    ops.BIT_AND: "and",
    ops.BIT_OR: "or",
    ops.BIT_XOR: "xor",
}


def update_shared(operation: Operation, target: Pointer, *operands: Lanes) -> Lanes:
    """Update an element that other CPU threads may touch, and give its old value."""
    dtype = operands[0].dtype
    if operation is EXCHANGE or (dtype.is_integer and operation in _INSTRUCTIONS):
        return target.update_shared(_INSTRUCTIONS.get(operation, "xchg"), operands[0].bits).view(dtype)
    return compare_and_swap_loop(target, dtype, lambda old: operation.routine(old, *operands))


def compare_and_swap_loop(target: Pointer, dtype: DType, update: Callable[[Lanes], Lanes]) -> Lanes:
    """Retry `update` until no other thread has changed the element meanwhile, and give its old value."""
    code = target.code
    seen = code.cell(target.load_shared(integer(dtype.bits), "seq_cst"))
    with code.forever() as done:
        expected = seen.get()
        new = update(expected.view(dtype)).bits
        code.jump_if(new == expected, done)
        seen.set(target.swap_shared(expected, new))
        code.jump_if(seen.get() == expected, done)
    return seen.get().view(dtype)
