"""Finds out which optimisations a compilation uses, and compares a kernel with and without them."""

import contextlib
import ctypes
import functools
import mmap
from unittest import mock

import numpy as np
import pytest

import simtemu
from simtemu.codegen import avx512, target
from simtemu.ir import nodes as n
from simtemu.lowering import statements, values
from simtemu.lowering.memory import accesses, atomics, permutations
from simtemu.numerics import arithmetic
from simtemu.passes import pipeline
from simtemu.passes.analyses import facts, suspension, uniformity
from simtemu.passes.optimizations import recombination, short_rows
from tests.support import kernels

PERMUTING = {"windows", "small table", "exchange load", "exchange store"}
"""These need AVX2."""
MASKING = {"gather instruction", "scatter instruction", "short rows"}
"""These need AVX-512."""
MASKS = [2**32 - 1, 1, 2**31, 0x7F0, 0xFF00, 0x1FF8, 2**32 - 2, 2**31 - 1, 0xAAAAAAAA, 0x00FF00FF, 0x9E3779B8]
"""A whole warp, single lanes, runs of 7, 8, 10 and 31, and lanes that are not adjacent."""
IF_ACTIVE = "if (mask >> (tid & 31)) & 1 == 1:"


def _always(*_):
    return True


def _gave(result, *_):
    return result is not None


def _is_widened_to_30_bits(_, analysis, variable, new):
    return analysis.variables[variable].base_range.high == 2**30 - 1


def _saturates(found, *_):
    return not found.offsets and found.base_range.high == 2**31 - 1


def _leaves_frame(kept, analysis, node, is_divergent):
    return node.variables and analysis.within(node) and not kept


def _reuses(kind):
    return lambda after, before: len(after.all_of(kind)) < len(before.all_of(kind))


# For each optimisation, a function of the compiler, and a test of its result and its arguments.
SIGNS = {
    "specialization": (pipeline, "specialize", _always),
    "reused load": (pipeline, "number_values", _reuses(n.Load)),
    "recombined index": (recombination, "_sum", _always),
    "narrowing": (uniformity.Uniformity, "_assume", lambda _, analysis, *rest: analysis._narrowed),
    "widening": (uniformity.Uniformity, "_set", _is_widened_to_30_bits),
    "saturating counter": (uniformity.Uniformity, "_counter", _saturates),
    "FP64 division": (arithmetic, "_rounded_quotient", _always),
    "wide division": (arithmetic, "_wide_divmod", _always),
    "windows": (permutations, "_split", _gave),
    "small table": (permutations, "from_small_table", _gave),
    "exchange load": (permutations, "if_exchange", lambda _, f, node, *rest: isinstance(node, n.Load)),
    "exchange store": (permutations, "if_exchange", lambda _, f, node, *rest: isinstance(node, n.Store)),
    "gather": (accesses.AccessEmitter, "general", lambda _, a, data, stores: not (a.facts.offsets or stores)),
    "gather instruction": (avx512, "gather", _always),
    "scatter instruction": (avx512, "scatter", _always),
    "short rows": (short_rows, "_both_versions", _always),
    "scatter": (accesses.AccessEmitter, "general", lambda _, a, data, stores: stores and not a.facts.offsets),
    "partial run": (accesses.AccessEmitter, "general", lambda _, a, *r: a.facts.offsets == facts.CONSECUTIVE),
    "repeated stores": (accesses.AccessEmitter, "may_repeat_store", lambda result, _: result),
    "merged stores": (accesses, "_store_interleaved", _always),
    "byte comparison": (values.Values, "_compare_with_bound", _gave),
    "paired atomics": (atomics, "_update_in_pairs", _always),
    "lane groups": (statements.StatementEmitter, "lane_by_lane", lambda _, e, scope, mask: scope.group > 1),
    "unframed variables": (suspension.Suspension, "keeps_variables", _leaves_frame),
}
AVAILABLE = SIGNS.keys() - (set() if target.has("avx2") else PERMUTING)
AVAILABLE -= set() if target.has_mask_registers() else MASKING
AVAILABLE -= {"scatter instruction"} if target.is_amd() else set()


@contextlib.contextmanager
def optimizations_used():
    """A set that gains the name of each one that is used. A kernel from the cache uses none."""
    used = set()

    def spy(name, original, is_sign):
        @functools.wraps(original)
        def spying(*arguments):
            result = original(*arguments)
            if is_sign(result, *arguments):
                used.add(name)
            return result

        return spying

    with contextlib.ExitStack() as stack:
        for name, (owner, function, is_sign) in SIGNS.items():
            stack.enter_context(
                mock.patch.object(owner, function, spy(name, getattr(owner, function), is_sign))
            )
        yield used


@contextlib.contextmanager
def expecting(name, is_used=True):
    with optimizations_used() as used:
        yield
    assert (name in used) == (is_used and name in AVAILABLE), used


def fault_of(launch, *arguments, **keywords):
    """The fault of a launch, which must read the same with and without optimisation."""
    faults = []
    for optimize in (False, True):
        with simtemu.options(optimize=optimize), pytest.raises(simtemu.KernelFault) as caught:
            launch(*arguments, **keywords)
        faults.append(caught.value)
    assert str(faults[0]) == str(faults[1])
    assert kernels.is_marked(caught.value.filename, caught.value.line), str(caught.value)
    return caught.value


def active(mask, threads=32):
    """Which threads pass `IF_ACTIVE`."""
    return np.array([mask >> thread % 32 & 1 for thread in range(threads)], bool)


def against_guard_page(array, at_end=True):
    """A copy with an unreadable page right after it, or right before it, so that any stray read crashes."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for start in (0, page + room):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), page, 0) == 0
    start = page + (room - array.nbytes) * at_end
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
