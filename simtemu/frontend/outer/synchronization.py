"""`pl.system`: the calls that order a core's pipes and caches."""

from __future__ import annotations

from typing import Literal

from simtemu.errors import InvalidVal
from simtemu.frontend.builder import Builder
from simtemu.frontend.functions import FunctionTable
from simtemu.frontend.terms import Const, Term, as_constant, as_instance, as_integer
from simtemu.frontend.values.tensors import PointerTerm, TensorTerm
from simtemu.ir import nodes as n
from simtemu.ir.enums import CacheLine, DcciDst, PipeType

FUNCTIONS = FunctionTable()


def _id(b: Builder, term: Term, role: str, count: int) -> n.Value:
    number = as_integer(term, role)
    if isinstance(number, Const):
        as_constant(number, role, 0, count - 1)
    return b.index(number)


def _define_flag(name: str, action: Literal["set", "wait"], doc: str) -> None:
    def rule(b: Builder, *, set_pipe: Term, wait_pipe: Term, event_id: Term) -> None:
        pipes = as_instance(set_pipe, PipeType, "`set_pipe`"), as_instance(wait_pipe, PipeType, "`wait_pipe`")
        if pipes[0] is pipes[1] or PipeType.ALL in pipes:
            raise InvalidVal(
                "a flag goes between two different pipes, and neither can be ALL",
                "to order all pipes, use pl.system.bar_all()",
            )
        b.emit(n.Flag(action, *pipes, _id(b, event_id, "`event_id`", n.EVENTS)))

    FUNCTIONS.define(f"system.{name}", rule, doc)


def _define_mutex(action: Literal["lock", "unlock"], doc: str) -> None:
    def rule(
        b: Builder,
        *,
        pipe: Term,
        mutex_id: Term,
        mode: Term = None,
        max_mutex_id: Term = None,
        mutex_ids: Term = None,
    ) -> None:
        b.emit(
            n.Mutex(action, as_instance(pipe, PipeType, "`pipe`"), _id(b, mutex_id, "`mutex_id`", n.MUTEXES))
        )

    for home in ("system", "mutex"):
        FUNCTIONS.define(f"{home}.mutex_{action}", rule, doc)


def _define_barrier(pipe: PipeType, doc: str) -> None:
    def rule(b: Builder) -> None:
        b.emit(n.PipeBarrier(pipe))

    FUNCTIONS.define(f"system.bar_{pipe.name.lower()}", rule, doc)


_define_flag("sync_src", "set", "Raise a flag for `wait_pipe`, once the earlier work of `set_pipe` is done.")
_define_flag("sync_dst", "wait", "Make `wait_pipe` wait for the flag from `set_pipe`, and lower it.")
_define_mutex("lock", "Make a pipe wait for a mutex, 0 to 31, and take it.")
_define_mutex("unlock", "Release a mutex, once the pipe's earlier work is done.")
_define_barrier(PipeType.MTE2, "Finish earlier loads before later ones start.")
_define_barrier(PipeType.MTE3, "Finish earlier stores before later ones start.")
_define_barrier(PipeType.MTE1, "Finish earlier moves out of Mat before later ones start.")
_define_barrier(PipeType.M, "Finish earlier products before later ones start.")
_define_barrier(PipeType.FIX, "Finish earlier transfers out of Acc before later ones start.")
_define_barrier(PipeType.ALL, "Finish all earlier work of this core before any later work starts.")


@FUNCTIONS.add("system.dsb")
def _dsb(b: Builder, *, scope: Term = None) -> None:
    """Wait for the scalar code's own memory accesses. It orders no other pipe, so here it does nothing."""


@FUNCTIONS.add("system.dcci")
def _dcci(
    b: Builder, target: Term, offset: Term = None, *, cache_line: Term = None, dst: Term = None
) -> None:
    """Write back and drop one line of the scalar cache, or by default all. Here memory is always coherent."""
    in_gm = isinstance(target, TensorTerm | PointerTerm)
    if dst is DcciDst.CACHELINE_UB or not (in_gm or dst in (DcciDst.CACHELINE_OUT, DcciDst.CACHELINE_ALL)):
        return
    if not (isinstance(target, TensorTerm | PointerTerm) and cache_line is CacheLine.SINGLE_CACHE_LINE):
        b.emit(n.CacheFlush(None))
        return
    parts = () if offset is None else offset if isinstance(offset, tuple) else (offset,)
    indices = tuple(b.index(as_integer(each, "an offset")) for each in parts)
    by_axis = isinstance(target, TensorTerm) and len(indices) == len(target.shape)
    element = (
        target.offset(b, indices)
        if isinstance(target, TensorTerm) and by_axis
        else (b.index(0), *indices)[-1]
    )
    b.emit(n.CacheFlush(b.add(target.address, b.multiply(element, target.dtype.size))))
