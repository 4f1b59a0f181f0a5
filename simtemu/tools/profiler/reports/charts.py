"""The data of the page's maps and histograms, within a budget of bytes whatever was launched.

A map has the least count and the busiest thread of every block. It also has each distinct row of per-thread
counts, as far as the budget allows. Most blocks are alike, so that is usually all of them.
"""

from __future__ import annotations

import base64
import zlib
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from simtemu.tools.profiler.counters import PER_THREAD
from simtemu.tools.profiler.counts import KernelMeasurement, Measurement, Summaries, highest_in_each_warp
from simtemu.tools.profiler.instrumentation.threads import Counts

MAP_BYTES = 3_500_000
"""For all the maps of a page, as base64."""
HISTOGRAM_BINS = 24
_BUSIEST_FIRST = 8

_Packed = dict[str, str]


def charts(kernels: Sequence[KernelMeasurement]) -> list[list[dict[str, object]]]:
    """By kernel and function."""
    functions = [function for kernel in kernels for function in kernel.functions]
    spreads = [each.spread(name) for each in functions for name in each.function.thread_counters]
    budget = MAP_BYTES // max(sum(spread.least < spread.most for spread in spreads), 1)
    return [[_function(function, budget) for function in kernel.functions] for kernel in kernels]


def counters_of(measurement: Measurement) -> list[str]:
    return [name for name in PER_THREAD if name == "statements" or measurement.spread(name).most]


def _function(measurement: Measurement, budget: int) -> dict[str, object]:
    return {
        "blocks": measurement.blocks,
        "threads": measurement.function.threads,
        "isSimt": measurement.function.is_simt,
        "counters": {name: _counter(measurement, name, budget) for name in counters_of(measurement)},
    }


def _counter(measurement: Measurement, name: str, budget: int) -> dict[str, object]:
    spread = measurement.spread(name)
    chart: dict[str, object] = asdict(spread)
    if spread.least == spread.most:
        return chart
    counts, summaries = measurement.per_thread(name), measurement.by_block(name)
    if counts.size:
        chart["ofThreads"] = _histogram(counts)
        chart["ofWarps"] = _histogram(highest_in_each_warp(counts))
    band, shown, packed = _bands(summaries, budget // 2)
    rows = _rows(counts, measurement.covered, summaries, shown, budget - _size(packed))
    return chart | {"band": band, "packed": packed | rows}


def _bands(summaries: Summaries, budget: int) -> tuple[int, Counts, _Packed]:
    """If the summaries are too many, each band of blocks is shown by its busiest one."""
    band = 1
    while True:
        starts = np.arange(0, len(summaries), band)
        padded = np.pad(summaries["most"], (0, -len(summaries) % band))
        offsets = padded.reshape(-1, band).argmax(axis=1)
        packed = {name: _pack(summaries[name][starts + offsets]) for name in ("least", "most", "thread")}
        packed["offset"] = _pack(offsets)
        if _size(packed) <= budget or len(starts) == 1:
            return band, starts + offsets, packed
        band *= 2


def _rows(counts: Counts, covered: Counts, summaries: Summaries, shown: Counts, budget: int) -> _Packed:
    """`cells` holds distinct rows, and `row` numbers each shown block's from 1. It is 0 if there is none."""
    row_of_block = np.full(len(summaries), -1)
    row_of_block[covered] = np.arange(len(covered))
    least, most = summaries["least"][shown], summaries["most"][shown]
    # The busiest blocks are the last to be dropped, and the others are dropped evenly.
    wanted = np.random.default_rng(0).permutation(np.flatnonzero((least < most) & (row_of_block[shown] >= 0)))
    wanted = np.concatenate([wanted[np.argsort(-most[wanted])[:_BUSIEST_FIRST]], wanted])
    narrow = counts.astype(np.min_scalar_type(most.max()))
    distinct: dict[bytes, int] = {}
    numbers = np.zeros(len(shown), np.int64)
    numbers[wanted] = [
        distinct.setdefault(narrow[row].tobytes(), len(distinct) + 1) for row in row_of_block[shown[wanted]]
    ]
    cells, kept = np.frombuffer(b"".join(distinct), narrow.dtype), len(distinct)
    while True:
        packed = {
            "row": _pack(np.where(numbers <= kept, numbers, 0)),
            "cells": _pack(cells[: kept * counts.shape[1]]),
        }
        if _size(packed) <= budget or not kept:
            return packed
        kept = int(0.9 * kept * max(budget, 0) / _size(packed))


def _histogram(counts: Counts) -> dict[str, object]:
    least, most = int(counts.min()), int(counts.max())
    step = (most - least) // HISTOGRAM_BINS + 1
    bins = np.bincount(((counts - least) // step).ravel()).tolist()
    return {"least": least, "most": most, "step": step, "bins": bins}


def _pack(counts: Counts) -> str:
    """The element size of the narrowest of JavaScript's typed arrays, and then its deflated bytes."""
    size = np.min_scalar_type(counts.max(initial=0)).itemsize
    data = counts.astype("<f8" if size == 8 else f"<u{size}").tobytes()
    return f"{size}{base64.b64encode(zlib.compress(data, level=2)).decode()}"


def _size(packed: _Packed) -> int:
    return sum(map(len, packed.values()))
