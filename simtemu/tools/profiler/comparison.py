"""`simtemu compare`: the totals of two saved profiles side by side, and a gate on their cost counters."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from pathlib import Path
from typing import TypeVar

from simtemu.errors import plural
from simtemu.tools.profiler.counters import COSTS, PER_LINE
from simtemu.tools.profiler.reports.document import VERSION
from simtemu.tools.profiler.reports.text import table

_T = TypeVar("_T")


class UnreadableProfile(Exception):
    """Its message names the file and the cause."""


@dataclass
class _Totals:
    """The sum of all the launches of one name. It has only the counters that the file has."""

    launches: int = 0
    faults: int = 0
    counters: Counter[str] = field(default_factory=Counter)


@dataclass(frozen=True)
class _SavedProfile:
    name: str
    kernels: dict[str, _Totals] | None
    """None in a file from before outer code was counted."""
    functions: dict[str, _Totals]


def compare(before: Path, after: Path, limit: Fraction | None) -> tuple[str, bool]:
    """The report, and whether a cost counter rose by more than `limit` percent."""
    old, new = _read(before), _read(after)
    matches = list(_matches(old, new))
    parts, rises = [], []
    for title, was, now in matches:
        if was is None or now is None:
            parts.append(f"{title}: only in {new.name if now else old.name}")
            continue
        parts.append(_side_by_side(title, was, now))
        for counter in COSTS:
            if limit is not None and counter in was.counters and counter in now.counters:
                first, second = was.counters[counter], now.counters[counter]
                if 100 * (second - first) > limit * first:
                    rises.append(f"  {title}: {counter}, {first:,} to {second:,} ({_change(first, second)})")
    parts = parts or ["Neither file has a launch."]
    if (old.kernels is None) != (new.kernels is None):
        lacking = old if old.kernels is None else new
        parts.append(f"{lacking.name} counts only SIMT functions, so outer code is not compared.")
    if limit is not None and not any(was and now for _, was, now in matches):
        parts.append("No name is in both files, so no cost was compared.")
    elif limit is not None:
        verdict = f"by more than {float(limit):g}%"
        parts.append("\n".join([f"Costs rose {verdict}:", *rises]) if rises else f"No cost rose {verdict}.")
    return "\n\n".join(parts), bool(rises)


def _matches(old: _SavedProfile, new: _SavedProfile) -> Iterator[tuple[str, _Totals | None, _Totals | None]]:
    """Whole kernels, if both files have them, and then SIMT functions that do not just repeat a kernel."""
    kernels = {}
    if old.kernels is not None and new.kernels is not None:
        kernels = {name: (old.kernels.get(name), new.kernels.get(name)) for name in old.kernels | new.kernels}
    for name, pair in kernels.items():
        yield f"Kernel {_shown(name)}", *pair
    for name in old.functions | new.functions:
        pair = old.functions.get(name), new.functions.get(name)
        if _counters(pair) != _counters(kernels.get(name, ())):
            yield f"SIMT function {_shown(name)}", *pair


def _counters(pair: Iterable[_Totals | None]) -> list[Counter[str] | None]:
    return [each.counters if each else None for each in pair]


def _side_by_side(title: str, was: _Totals, now: _Totals) -> str:
    rows = []
    for counter in PER_LINE:
        first, second = was.counters.get(counter), now.counters.get(counter)
        if first is not None and second is not None and (first or second):
            rows.append([counter, f"{first:,}", f"{second:,}", _change(first, second)])
        elif first or second:
            rows.append(
                [counter, *(f"{each:,}" if each else "-" for each in (first, second)), "not compared"]
            )
    heading = f"{title}: {_launches(was)} before, {_launches(now)} after"
    return f"{heading}\n{table(['counter', 'before', 'after', 'change'], rows, text_column=0)}"


def _launches(totals: _Totals) -> str:
    return plural(totals.launches, "launch") + (f" ({totals.faults:,} faulted)" if totals.faults else "")


def _change(first: int, second: int) -> str:
    if first == second or not first:
        return "" if first == second else "from zero"
    percent = 100 * (second - first) / first
    return f"{percent:+,.1f}%" if abs(percent) >= 0.1 else f"{percent:+.1g}%"


def _shown(name: str) -> str:
    return name if name.isprintable() else ascii(name)


def _read(path: Path) -> _SavedProfile:
    name = _shown(str(path))
    try:
        document = json.loads(path.read_bytes())
    except OSError as error:
        raise UnreadableProfile(f"cannot read {name}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        hint = "; save the profile as .json" if path.suffix.lower() == ".html" else ""
        raise UnreadableProfile(f"{name} is damaged or is not a profile: bad JSON ({error}){hint}") from None
    try:
        version = _member(document, "version", int)
        if version > VERSION:
            raise UnreadableProfile(
                f"{name} is a profile of version {version}, but this simtemu reads only version {VERSION}"
            )
        if version < 1:
            raise ValueError(f"there is no version {version}")
        kernels = _by_name(document, "kernels") if "kernels" in document else None
        return _SavedProfile(name, kernels, _by_name(document, "launches"))
    except ValueError as error:
        raise UnreadableProfile(f"{name} is damaged or is not a profile: {error}") from None


def _by_name(document: object, level: str) -> dict[str, _Totals]:
    found: dict[str, _Totals] = {}
    launches = _member(document, level, list)
    lines = [line for launch in launches for line in _member(launch, "lines", list)]
    counters = [name for name in PER_LINE if any(isinstance(line, dict) and name in line for line in lines)]
    if lines and not counters:
        raise ValueError("its lines have no counters")
    for launch in launches:
        totals = found.setdefault(_member(launch, "name", str), _Totals())
        totals.launches += 1
        totals.faults += bool(launch.get("fault"))
        for counter in counters:
            counts = [_member(line, counter, int) for line in launch["lines"]]
            if not all(0 <= count < 1 << 63 for count in counts):
                raise ValueError(f"a count of `{counter}` is out of range")
            totals.counters[counter] += sum(counts)
    return found


def _member(record: object, key: str, kind: type[_T]) -> _T:
    if not isinstance(record, dict) or key not in record:
        raise ValueError(f"`{key}` is missing")
    value = record[key]
    if not isinstance(value, kind) or isinstance(value, bool):
        raise ValueError(f"`{key}` must be of type {kind.__name__}, not {type(value).__name__}")
    return value
