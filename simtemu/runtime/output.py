"""What kernels print. Workers append raw values to one buffer, and the host formats them afterwards."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from operator import itemgetter
from typing import SupportsFloat

import numpy as np

from simtemu.ir import nodes as n
from simtemu.ir.program import Program
from simtemu.ir.types import BOOL, DType
from simtemu.lowering.records import LaunchRecord
from simtemu.runtime.arrays import numpy_dtype

MAX_WORDS = 1 << 21
"""The size of the buffer. A message takes a word for its node, one for its block, and one for each value."""


def _decoded(bits: int, dtype: DType) -> int | SupportsFloat:
    if dtype is BOOL:
        return bool(bits)
    if dtype.is_integer:
        return dtype.wrap(bits)
    value: SupportsFloat = np.array(bits, f"u{dtype.size}").view(numpy_dtype(dtype))[()]
    return value


def formatted(text: n.Text, words: Iterable[int]) -> str:
    values, parts = iter(words), []
    for part in text:
        if isinstance(part, str):
            parts.append(part)
            continue
        value = _decoded(next(values), part.value.dtype)
        number = value if isinstance(value, int) else float(value)
        if part.format.startswith("%"):
            parts.append(part.format % number)
        else:
            parts.append(format(number, part.format) if part.format else str(value))
    return "".join(parts)


@contextmanager
def collected(program: Program, record: array[int]) -> Iterator[None]:
    """Give a launch its buffer, and then write what it printed, in block order."""
    buffer = np.zeros(MAX_WORDS, np.int64)
    record[LaunchRecord.output], record[LaunchRecord.output_size] = buffer.ctypes.data, MAX_WORDS
    yield
    words, messages, at = buffer[: record[LaunchRecord.output_used]].tolist(), [], 0
    # Blocks after a faulting one may or may not have run, so their output is dropped to stay deterministic.
    last_block = (
        record[LaunchRecord.fault_block] if record[LaunchRecord.faulted] else record[LaunchRecord.blocks]
    )
    while at < len(words) and isinstance(node := program.nodes[words[at]], n.Print):
        end = at + 2 + len(list(node.operands()))
        if words[at + 1] <= last_block:
            messages.append((words[at + 1], formatted(node.text, words[at + 2 : end])))
        at = end
    messages.sort(key=itemgetter(0))
    sys.stdout.write("".join(text for _, text in messages))
    if record[LaunchRecord.output_used] > MAX_WORDS:
        sys.stdout.write(
            f"\n[simtemu: output cut after {len(messages):,} messages; print from fewer threads]\n"
        )
