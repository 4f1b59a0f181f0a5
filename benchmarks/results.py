"""What a section of the benchmark is given, and the rows that it gives back."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType

FAILED = "failed"


@dataclass(frozen=True)
class Settings:
    quick: bool = False
    """Tiny sizes and few repeats: shows that everything runs, and says nothing of speed."""
    only: frozenset[str] = frozenset()
    """The kernels to measure. Empty means all."""
    alone: bool = False
    """Whether to leave out the OpenCL peers."""
    seconds: float = 1.0
    """How long to keep repeating one comparison."""

    def size(self, elements: int) -> int:
        return elements // 256 if self.quick else elements

    @property
    def elements(self) -> int:
        return self.size(1 << 22)

    def pick(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if not self.only or name in self.only]


@dataclass(frozen=True)
class Row:
    measure: str
    ours: str = ""
    peer: str = ""
    ratio: str = ""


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


def speedup(measure: str, ratio: float, ours: str = "", peer: str = "") -> Row:
    return Row(measure, ours, peer, f"{times(figure(ratio))} the speed")


def slowdown(measure: str, ratio: float, ours: str = "", peer: str = "") -> Row:
    return Row(measure, ours, peer, f"{times(figure(ratio))} the time")


def faster(measure: str, ours: float, peer: float) -> Row:
    """Compares two times, where ours should be the shorter."""
    return speedup(measure, peer / ours, duration(ours), duration(peer))


def slower(measure: str, ours: float, peer: float) -> Row:
    """Compares two times, where the peer's is a floor."""
    return slowdown(measure, ours / peer, duration(ours), duration(peer))
