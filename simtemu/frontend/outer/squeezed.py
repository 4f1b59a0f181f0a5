"""The count of the bytes that `vf.squeeze` has kept. Vector functions change it, and the kernel reads it."""

from __future__ import annotations

from typing import NamedTuple

from simtemu.frontend.builder import Builder
from simtemu.frontend.functions import builtin
from simtemu.frontend.terms import Scalar, scalar
from simtemu.ir import nodes as n
from simtemu.ir.types import INT64


class Squeezed(NamedTuple):
    """`vf.squeeze` leaves a number of bytes pending, and a store appends them to those before."""

    appended: n.Variable
    pending: n.Variable


def squeezed(b: Builder) -> Squeezed:
    if Squeezed not in b.notes:
        b.notes[Squeezed] = Squeezed(*(b.state(name, n.Constant(INT64, 0)) for name in Squeezed._fields))
    counts: Squeezed = b.notes[Squeezed]
    return counts


@builtin("pl.get_spr")
def _get_spr(b: Builder) -> Scalar:
    """The number of bytes that `vf.squeeze` has kept since `vf.clear_spr`."""
    return scalar(b.add(*map(b.get, squeezed(b))))
