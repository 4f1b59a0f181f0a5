"""The profile as JSON. docs/profiling.md gives the layout."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from simtemu.tools.profiler.counters import PER_THREAD
from simtemu.tools.profiler.counts import Measurement

VERSION = 1
"""Goes up when a field changes its meaning or is taken away, not when one is added."""


def render(measurements: Sequence[Measurement]) -> str:
    document = {"version": VERSION, "launches": [_launch(measurement) for measurement in measurements]}
    # The arrays are large, so each is made only when the encoder comes to it.
    return json.dumps(document, separators=(",", ":"), default=lambda make: make().tolist()) + "\n"


def _launch(measurement: Measurement) -> dict[str, Any]:
    return {
        "name": measurement.function.name,
        "blocks": measurement.blocks,
        "threads": measurement.function.threads,
        "lines": [asdict(line) for line in measurement.lines],
        "covered_blocks": measurement.covered.tolist(),
        "truncated": measurement.truncated,
        "per_thread": {counter: partial(measurement.per_thread, counter) for counter in PER_THREAD},
    }
