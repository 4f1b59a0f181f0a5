"""Printing and faulting. Kernels hand the host raw values, and the host formats them."""

from __future__ import annotations

from simtemu.ir import nodes as n
from simtemu.ir.types import INT64
from simtemu.lowering.frames import word
from simtemu.lowering.layout import DETAIL_WORDS, Launch
from simtemu.lowering.place import Place
from simtemu.numerics.code import Pointer, lowest_bit


def emit_print(place: Place, node: n.Print) -> None:
    code = place.code
    fields = [place.lanes(value) for value in node.operands()]
    with code.each_bit(place.mask) as lane:
        record = [
            code.lanes(node.number, INT64),
            place.block,
            *(each[lane].bits.to(INT64) for each in fields),
        ]
        at = word(place.record, Launch.OUTPUT_USED).update_shared("add", code.lanes(len(record), INT64))
        with code.when(at + len(record) <= place.launch_word(Launch.OUTPUT_SIZE)):
            output = Pointer.at(place.launch_word(Launch.OUTPUT)).element(at, INT64)
            for index, item in enumerate(record):
                word(output, index).store(item)


def emit_fault(place: Place, node: n.Fault) -> None:
    for index, value in enumerate(list(node.operands())[:DETAIL_WORDS]):
        word(place.details, index).store(place.lanes(value)[lowest_bit(place.mask)].bits.to(INT64))
    place.fault(node, place.mask)
