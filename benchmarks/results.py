"""What a section of the benchmark is given, and the rows that it gives back."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from importlib import import_module
from types import ModuleType


@dataclass(frozen=True)
class Settings:
    quick: bool = False
    """Tiny sizes and few repeats: shows that everything runs, and says nothing of speed."""
    only: frozenset[str] = frozenset()
    """The kernels to measure. Empty means all."""

    def size(self, elements: int) -> int:
        return elements // 256 if self.quick else elements

    @property
    def elements(self) -> int:
        return self.size(1 << 22)

    @property
    def seconds(self) -> float:
        """How long to keep repeating one comparison."""
        return 0.0 if self.quick else 1.0

    def pick(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self.only or name in self.only]


@dataclass(frozen=True)
class Row:
    measure: str
    ours: str = ""
    peer: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None


class Unavailable(Exception):
    """A comparison cannot be made on this machine. The message says what it needs."""


def require(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise Unavailable(f"pip install {module}") from error


def duration(seconds: float) -> str:
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{figure(seconds / size)} {unit}"
    return f"{figure(seconds / 1e-6)} µs"


def figure(value: float) -> str:
    """About three significant digits, without an exponent."""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def count(elements: int) -> str:
    return f"{elements / 1e6:.0f}M" if elements >= 1e6 else f"{elements:,}"


def times(factor: str) -> str:
    return f"{factor}\N{MULTIPLICATION SIGN}"


def speedup(measure: str, ratio: float, at_least: float | None, ours: str = "", peer: str = "") -> Row:
    row = Row(measure, ours, peer, f"{times(figure(ratio))} the speed")
    return replace(row, target=times(f"≥ {at_least:,}"), met=ratio >= at_least) if at_least else row


def slowdown(measure: str, ratio: float, at_most: float | None, ours: str = "", peer: str = "") -> Row:
    row = Row(measure, ours, peer, f"{times(figure(ratio))} the time")
    return replace(row, target=times(f"≤ {at_most:,}"), met=ratio <= at_most) if at_most else row


def faster(measure: str, ours: float, peer: float, at_least: float | None = None) -> Row:
    """Compares two times, where ours should be the shorter."""
    return speedup(measure, peer / ours, at_least, duration(ours), duration(peer))


def slower(measure: str, ours: float, peer: float, at_most: float | None = None) -> Row:
    """Compares two times, where the peer's is a floor."""
    return slowdown(measure, ours / peer, at_most, duration(ours), duration(peer))


def within(measure: str, seconds: float, at_most: float) -> Row:
    return Row(measure, duration(seconds), target=f"≤ {duration(at_most)}", met=seconds <= at_most)
