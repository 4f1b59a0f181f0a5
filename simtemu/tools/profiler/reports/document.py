"""The profile as JSON. docs/counters.md gives the layout."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import cache

import numpy as np

from simtemu.tools.profiler.counters import PER_THREAD
from simtemu.tools.profiler.counts import KernelMeasurement, Measurement
from simtemu.tools.profiler.findings import findings
from simtemu.tools.profiler.instrumentation.threads import Counts

VERSION = 1
"""Goes up when a field changes its meaning or is taken away, not when one is added."""

_encode = json.JSONEncoder(separators=(",", ":")).encode


def render(kernels: Sequence[KernelMeasurement]) -> str:
    launches = [each for kernel in kernels for each in kernel.functions if each.function.is_simt]
    text = _object(
        version=_encode(VERSION),
        launches=_array(map(_launch, launches)),
        kernels=_encode([*map(_kernel, kernels)]),
    )
    return text + "\n"


def _kernel(kernel: KernelMeasurement) -> dict[str, object]:
    def record(source: object, *more: str) -> dict[str, object]:
        return {
            name: getattr(source, name) for name in ("kind", "filename", "line", "message", "core", *more)
        }

    return {
        "name": kernel.plan.name,
        "blocks": kernel.blocks,
        "lines": [asdict(line) for line in kernel.lines],
        "totals": kernel.totals,
        "findings": [record(finding) for finding in findings(kernel)],
        "fault": kernel.fault and record(kernel.fault, "block", "thread"),
    }


def _launch(measurement: Measurement) -> str:
    return _object(
        name=_encode(measurement.function.name),
        blocks=_encode(measurement.blocks),
        threads=_encode(measurement.function.threads),
        lines=_encode([asdict(line) for line in measurement.lines]),
        covered_blocks=_encode(measurement.covered.tolist()),
        truncated=_encode(measurement.truncated),
        per_thread=_object(**{counter: _rows(measurement.per_thread(counter)) for counter in PER_THREAD}),
    )


def _rows(counts: Counts) -> str:
    """There are millions of counts, but most blocks are alike: each distinct row is encoded once."""
    encoded = cache(lambda row: _encode(np.frombuffer(row, counts.dtype).tolist()))
    return _array(encoded(row.tobytes()) for row in counts)


def _array(items: Iterable[str]) -> str:
    return f"[{','.join(items)}]"


def _object(**members: str) -> str:
    return "{" + ",".join(f'"{name}":{text}' for name, text in members.items()) + "}"
