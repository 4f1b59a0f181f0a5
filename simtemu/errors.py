"""Errors and warnings. The compile-time classes carry PyPTO Pro's names, so device tests catch them."""

from __future__ import annotations

import dataclasses
import re
import unicodedata
import warnings

__all__ = [
    "BadFd",
    "CodegenInner",
    "CommonExternal",
    "CommonInner",
    "DynamicShapeUnsupported",
    "InvalidArgument",
    "InvalidFormat",
    "InvalidOperation",
    "InvalidShape",
    "InvalidTile",
    "InvalidType",
    "InvalidVal",
    "KernelFault",
    "KeyNotFound",
    "NameNotFound",
    "NotSupported",
    "OutOfRange",
    "PassInner",
    "PortabilityWarning",
    "PyptoError",
    "PyptoProError",
    "RuntimeFailure",
]


_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that a terminal only displays it."""
    return _CONTROL_CHARACTERS.sub(lambda match: repr(match[0])[1:-1], text)


def _columns(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


@dataclasses.dataclass(frozen=True)
class Location:
    """A stretch of one source line. Columns count characters from 0."""

    filename: str
    line: int
    column: int = 0
    end_column: int = 0
    text: str = ""
    """The whole line, as it was when the kernel was compiled."""

    def __str__(self) -> str:
        return f"{self.filename}:{self.line}"

    def excerpt(self) -> str:
        """The line, indented, with carets under the stretch."""
        start, end = self.column, self.end_column
        before, marked, after = (
            printable(part).replace("\t", " ")
            for part in (self.text[:start].lstrip(), self.text[start:end], self.text[end:].rstrip())
        )
        if not marked:
            return f"    {printable(self.text.strip())}"
        return f"    {before}{marked}{after}\n    {' ' * _columns(before)}{'^' * _columns(marked)}"


def describe(message: str, location: Location | None, hint: str | None = None) -> str:
    """The one layout of everything that points at a user's line."""
    parts = [f"{location}: {message}" if location else message]
    if location and location.text:
        parts.append(location.excerpt())
    if hint:
        parts.append(f"hint: {hint}")
    return printable("\n".join(parts))


class PyptoError(Exception):
    """The root of PyPTO's errors."""


class PyptoProError(PyptoError):
    """A kernel, or a launch of it, that the device's compiler refuses or that simtemu cannot emulate."""

    def __init__(self, message: str = "", hint: str | None = None, location: Location | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.hint = hint
        self.location = location
        self.callers: list[Location] = []

    @property
    def span(self) -> dict[str, str | int] | None:
        """Where the error is: `filename`, `line` and `column`."""
        at = self.location
        return {"filename": at.filename, "line": at.line, "column": at.column} if at else None

    def __str__(self) -> str:
        callers = [printable(f"called from {at}: {at.text.strip()}") for at in self.callers[:8]]
        return "\n".join([describe(self.message, self.location, self.hint), *callers])

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.message,), self.__dict__


class InvalidType(PyptoProError, TypeError):
    """A value of the wrong kind or dtype."""


class InvalidVal(PyptoProError, ValueError):
    """A value that cannot stand where it does."""


class InvalidArgument(PyptoProError, ValueError):
    """A call whose arguments do not match the function."""


class InvalidOperation(PyptoProError, ValueError):
    """An operation in a place that does not allow it."""


class InvalidShape(PyptoProError, ValueError):
    """A wrong shape, rank or number of indices."""


class InvalidFormat(PyptoProError, ValueError):
    """A wrong layout."""


class InvalidTile(PyptoProError, ValueError):
    """A tile that the device cannot hold or move."""


class OutOfRange(PyptoProError, ValueError):
    """A constant outside its legal range."""


class CommonExternal(PyptoProError, ValueError):
    """Bad input of no more specific kind."""


class NotSupported(PyptoProError, NotImplementedError):
    """A feature that the device's compiler lacks, or that simtemu does not emulate."""


class DynamicShapeUnsupported(PyptoProError, NotImplementedError):
    """A run-time shape where a constant one is needed."""


class RuntimeFailure(PyptoProError, RuntimeError):
    """A launch that cannot start."""


class CommonInner(PyptoProError, RuntimeError):
    """Upstream's class for its own faults."""


class PassInner(PyptoProError, RuntimeError):
    """Upstream's class for faults in its passes."""


class CodegenInner(PyptoProError, RuntimeError):
    """Upstream's class for faults in its code generator."""


class NameNotFound(PyptoProError, NameError):
    """A name with no value at this point."""


class KeyNotFound(PyptoProError, KeyError):
    """A missing key."""


class BadFd(PyptoProError, OSError):
    """A file that cannot be read."""


class KernelFault(RuntimeError):
    """A running kernel did something that has no result on the device.

    `kind` is "out-of-bounds", "barrier-divergence", "deadlock", "assertion", "trap", "timeout" or
    "invalid-operand". `block` and `thread` are linear indices; `thread` is None in outer code. In a block of
    three cores, `core` is "cube", "vector0" or "vector1", and otherwise None.
    """

    def __init__(
        self,
        kind: str,
        message: str,
        location: Location,
        block: int,
        thread: int | None,
        hint: str | None = None,
        core: str | None = None,
    ) -> None:
        super().__init__(kind, message, location, block, thread, hint, core)
        self.core = core
        self.kind = kind
        self.message = message
        self.location = location
        self.filename = location.filename
        self.line = location.line
        self.block = block
        self.thread = thread
        self.hint = hint

    def __str__(self) -> str:
        text = describe(f"{self.kind}: {self.message}", self.location, self.hint)
        return text if self.thread is None else f"{text}\n{how_to_trace(self.block, self.thread)}"


def who(block: int, thread: int | None, core: str | None = None) -> str:
    place = f"core {core} of block {block}" if core else f"block {block}"
    return place if thread is None else f"thread {thread} of {place}"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith(('s', 'ch')) else 's'}"


def how_to_trace(block: int, thread: int | None) -> str:
    return (
        f"trace it: `with simtemu.trace(block={block}, thread={thread}) as steps:` "
        f"or `simtemu run --trace {thread_argument(block, thread)}`"
    )


def thread_argument(block: int, thread: int | None) -> str:
    """What `--trace` and `--debug` take."""
    return f"{block}" if thread is None else f"{block}:{thread}"


class PortabilityWarning(UserWarning):
    """The kernel runs here, but PyPTO Pro may refuse it, or gives another value than Python would."""


def warn_portability(message: str, at: Location, hint: str | None = None) -> None:
    warnings.warn_explicit(describe(message, None, hint), PortabilityWarning, at.filename, at.line)
