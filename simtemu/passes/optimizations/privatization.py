"""Privatises reductions: counters in GM that a kernel only adds to, such as a histogram's bins.

Each worker adds to a private copy, with no locked instruction and no cache line to fight over, and adds that
copy to the tensor when it has finished.

Legality. Every access to the tensor is an integer `atomic_add` or `atomic_sub` whose result is unused, so the
order of the sums cannot be seen. No other argument overlaps the tensor, which the host checks at each launch.
"""

from __future__ import annotations

from dataclasses import replace

from simtemu.ir import nodes as n
from simtemu.ir import spaces
from simtemu.ir.program import Program, private_buffer, same_value
from simtemu.numerics import operations as ops
from simtemu.passes.analyses.addresses import parameters_behind
from simtemu.passes.analyses.structure import structure

_MOST_ELEMENTS = 1 << 14


def privatize_reductions(program: Program) -> Program:
    if not program.all_of(n.Atomic):
        return program
    accesses: dict[int, list[n.Access]] = {}
    for node in program.all_of(n.Access):
        for parameter in parameters_behind(program, node.buffer) if node.buffer.space is spaces.GM else ():
            accesses.setdefault(parameter, []).append(node)
    for parameter, nodes in accesses.items():
        tensor = nodes[0].buffer
        is_small = isinstance(tensor.size, n.Constant) and tensor.size.value <= _MOST_ELEMENTS
        if is_small and all(
            _only_adds(node, tensor) and node not in structure(program).used for node in nodes
        ):
            assert isinstance(tensor.size, n.Constant)
            private = private_buffer(program.sizes, tensor.name, tensor.dtype, int(tensor.size.value))
            for node in nodes:
                node.buffer = replace(node.buffer, space=private.space, address=private.address)
            program.reductions += ((private, replace(tensor, shape=())),)
            program.no_alias |= {(parameter, other) for other in accesses if other != parameter}
    return program


def _only_adds(node: n.Access, tensor: n.Buffer) -> bool:
    buffer = node.buffer
    adds = (
        isinstance(node, n.Atomic) and node.operation in (ops.ADD, ops.SUBTRACT) and buffer.dtype.is_integer
    )
    is_whole = isinstance(buffer.address, n.Argument) and same_value(buffer.size, tensor.size)
    return adds and is_whole and buffer.dtype is tensor.dtype
