"""Printing and faulting. Kernels hand the host raw values, and the host formats them."""

from __future__ import annotations

from simtemu.codegen.code import Pointer, lowest_bit
from simtemu.ir import nodes as n
from simtemu.ir.types import INT64
from simtemu.lowering.function import BlockFunction
from simtemu.lowering.records import DETAIL_WORDS, LaunchRecord


def emit_print(function: BlockFunction, node: n.Print) -> None:
    code = function.code
    fields = [function.lanes(value) for value in node.operands()]
    with code.each_bit(function.mask) as lane:
        record = [
            code.lanes(node.number, INT64),
            function.block,
            *(each[lane].bits.to(INT64) for each in fields),
        ]
        at = function.record[LaunchRecord.output_used].update_shared("add", code.lanes(len(record), INT64))
        with code.when(at + len(record) <= function.launch_word(LaunchRecord.output_size)):
            output = Pointer.at(function.launch_word(LaunchRecord.output)).element(at, INT64)
            for index, item in enumerate(record):
                output.element(index, INT64).store(item)


def emit_fault(function: BlockFunction, node: n.Fault) -> None:
    for index, value in enumerate(list(node.operands())[:DETAIL_WORDS]):
        function.details.element(index, INT64).store(
            function.lanes(value)[lowest_bit(function.mask)].bits.to(INT64)
        )
    function.fault(node, function.mask)
