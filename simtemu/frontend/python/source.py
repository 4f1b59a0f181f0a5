"""A Python function's syntax tree, and the names that it can see."""

from __future__ import annotations

import ast
import builtins
import inspect
import linecache
import re
import warnings
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from types import FrameType, FunctionType
from typing import cast

from simtemu.errors import InvalidType, Location, NameNotFound, NotSupported, PyptoProError


class _Closure(Mapping[str, object]):
    """A live view of a function's free variables."""

    def __init__(self, function: FunctionType) -> None:
        self._cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))

    def __getitem__(self, name: str) -> object:
        try:
            return self._cells[name].cell_contents
        except ValueError:  # The variable is not assigned yet.
            raise KeyError(name) from None

    def __iter__(self) -> Iterator[str]:
        return (name for name in self._cells if name in self)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class Source:
    """A function's source, read when it is decorated so that a later edit of its file has no effect."""

    def __init__(self, function: Callable[..., object], decorating_frame: FrameType | None = None) -> None:
        unwrapped = inspect.unwrap(function)
        if not isinstance(unwrapped, FunctionType):
            raise InvalidType(
                f"expected a function written with `def`, not {function!r}",
                "put the decorator directly above a `def`",
            )
        self.function = unwrapped
        self.is_wrapped = unwrapped is not function
        """Whether another decorator wraps the function. The device compiles only the `def`."""
        self.code = unwrapped.__code__
        self.name = unwrapped.__name__
        self.lines = _lines(unwrapped)
        self.closure = _Closure(unwrapped)
        self.captured = self._capture(decorating_frame)
        self.enclosing = ChainMap(self.captured, cast("dict[str, object]", self.closure))
        """The names of the enclosing functions. Nothing writes to the chain, so the cast is safe."""

    def _capture(self, frame: FrameType | None) -> dict[str, object]:
        """Copy the decorating frame's locals that the function mentions. Others could keep tensors alive."""
        if frame is None or frame.f_locals is frame.f_globals:
            return {}
        spelled = " ".join(text for text in self.function.__annotations__.values() if isinstance(text, str))
        mentioned = {*self.code.co_names, *self.code.co_freevars, *re.findall(r"\w+", spelled)}
        return {name: value for name, value in frame.f_locals.items() if name in mentioned}

    def lookup(self, name: str) -> object:
        """Resolve a free name of the function, in the device's order of scopes. Raises KeyError."""
        return ChainMap(self.enclosing, self.function.__globals__, vars(builtins))[name]

    def python_scope(self, name: str) -> Mapping[str, object]:
        """The scope in which Python itself would find a free name, which may differ from `lookup`'s."""
        return self.closure if name in self.code.co_freevars else self.function.__globals__

    def annotation(self, name: str, constants: Mapping[str, object]) -> object:
        """A parameter's annotation, or with "return" the function's, evaluated if it is a string."""
        annotation = self.function.__annotations__.get(name)
        for _ in range(2):  # Quoted, and then quoted again by `from __future__ import annotations`.
            if not isinstance(annotation, str):
                break
            scope = {}
            for word in re.findall(r"\w+", annotation):
                with suppress(KeyError):
                    scope[word] = constants[word] if word in constants else self.lookup(word)
            try:
                annotation = eval(annotation, scope)
            except PyptoProError as error:
                error.location = error.location or self.parameter_location(name)
                raise
            except Exception as error:
                kind = NameNotFound if isinstance(error, NameError) else InvalidType
                message = f"cannot evaluate the annotation of `{name}`: {error}"
                raise kind(
                    message,
                    "it can use module globals, and the locals around the decorator",
                    location=self.parameter_location(name),
                ) from None
        return annotation

    @cached_property
    def definition(self) -> ast.FunctionDef:
        at = Location(self.code.co_filename, self.code.co_firstlineno)
        if not self.lines:
            raise NotSupported(
                f"cannot read the source of `{self.name}`, and kernels are compiled from their source",
                "put it in a .py file or a notebook cell; `exec`, `python -c` and standard input keep none",
                at,
            )
        found = _definitions("".join(self.lines)).get((self.code.co_name, self.code.co_firstlineno))
        if found is not None:
            return found
        if self.code.co_name == "<lambda>" or inspect.iscoroutinefunction(self.function):
            raise NotSupported(
                "a function that a kernel runs must be written with a plain `def`",
                "rewrite it with `def`",
                location=at,
            )
        raise NotSupported(
            f"`{self.name}` is no longer at this line: the file has changed since Python loaded it",
            "reload the module, or start Python again",
            at,
        )

    @cached_property
    def counts_fp4_bytes(self) -> bool:
        """Only older releases of PyPTO Pro have `set_stride`. In those, an FP4 tensor counts bytes."""
        functions, seen = [self.function], {self.function}
        for function in functions:
            if "set_stride" in function.__code__.co_names:
                return True
            scope = ChainMap(dict(_Closure(function)), function.__globals__)
            for name in (*function.__code__.co_names, *function.__code__.co_freevars):
                if isinstance(callee := scope.get(name), FunctionType) and callee not in seen:
                    seen.add(callee)
                    functions.append(callee)
        return False

    def location(self, node: ast.stmt | ast.expr | ast.arg) -> Location:
        text = self.lines[node.lineno - 1].rstrip("\r\n")
        start, end = node.col_offset, node.end_col_offset if node.end_lineno == node.lineno else None
        if not text.isascii():  # `ast` gives columns in UTF-8 bytes.
            encoded = text.encode()
            start, end = (len(encoded[:offset].decode(errors="ignore")) for offset in (start, end))
        return Location(self.code.co_filename, node.lineno, start, end or len(text), text)

    def parameter_location(self, name: str) -> Location:
        parameters = (node for node in ast.walk(self.definition.args) if isinstance(node, ast.arg))
        return self.location(next((node for node in parameters if node.arg == name), self.definition))


def _lines(function: FunctionType) -> list[str]:
    filename = function.__code__.co_filename
    linecache.checkcache(filename)
    if lines := linecache.getlines(filename, function.__globals__):
        return lines
    try:
        return inspect.findsource(function)[0]  # Newer interpreters keep what was typed at their prompt.
    except (OSError, TypeError):
        return []


@lru_cache(maxsize=32)
def _definitions(text: str) -> dict[tuple[str, int], ast.FunctionDef]:
    """A file's functions, by name and by the line of their first decorator."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python issued this file's warnings when it imported it.
        try:
            pending: list[ast.AST] = [ast.parse(text)]
        except (SyntaxError, ValueError):
            return {}
    found = {}
    while pending:
        node = pending.pop()
        if isinstance(node, ast.FunctionDef):
            found[node.name, min([node.lineno, *(part.lineno for part in node.decorator_list)])] = node
        pending.extend(child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.expr))
    return found


def caller_location(frame: FrameType | None) -> Location | None:
    """The line of host code that called into this package."""
    while frame and frame.f_globals.get("__name__", "").startswith("simtemu."):
        frame = frame.f_back
    if frame is None:
        return None
    filename = frame.f_code.co_filename
    text = linecache.getline(filename, frame.f_lineno, frame.f_globals).rstrip()
    return Location(filename, frame.f_lineno, len(text) - len(text.lstrip()), len(text), text)
