"""What a kernel can call besides plain Python functions: its own decorated functions, and `pl.*`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import NoReturn, TypeVar

from simtemu.errors import InvalidArgument, InvalidOperation, NotSupported, PyptoProError
from simtemu.frontend import hints
from simtemu.frontend.builder import Builder
from simtemu.frontend.hints import Unit
from simtemu.frontend.python.source import Source
from simtemu.frontend.terms import Described, Term

Rule = Callable[..., Term]
"""Checks a call and emits its IR. It gets the builder, and then the call's arguments as terms."""
_R = TypeVar("_R", bound=Rule)


class Decorated:
    """The base class of kernels and device functions. To `help` and doctest it looks like the function.

    It has no `__wrapped__`, which pytest would follow to collect a kernel named `test_*` as a test.
    """

    __name__: str

    def __init__(self, source: Source) -> None:
        for name in functools.WRAPPER_ASSIGNMENTS:
            if hasattr(source.function, name):
                setattr(self, name, getattr(source.function, name))
        vars(self).update(vars(source.function))
        self.__signature__ = inspect.signature(source.function)

    def __get__(self, instance: object, owner: type | None = None) -> Decorated:
        return self  # `inspect.isroutine` accepts any descriptor, and doctest searches routines.

    __iter__ = None  # Otherwise Python would iterate through `__getitem__`, which never raises IndexError.


class DeviceFunction(Decorated):
    """A SIMT or SIMD function. It can be launched if it has `max_threads`."""

    def __init__(self, source: Source, unit: Unit, max_threads: int | None = None) -> None:
        super().__init__(source)
        self.source = source
        self.unit = unit
        self.max_threads = max_threads

    def __repr__(self) -> str:
        return f"<{self.unit.name} function {self.__name__}>"

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise RuntimeError(
            f"`{self.__name__}` is device code: call it from a @pl.jit kernel, and launch that"
        )

    def __getitem__(self, threads: object) -> DeviceFunction:
        return self


class Builtin(Described):
    """A `pl.*` or `vf.*` function. By default it has its rule's signature and docstring."""

    how_to_use = hints.CALL_IT
    takes_element = False
    """Whether a subscript in the first argument is an lvalue: it is passed as an `Element`, not loaded."""
    quotes_argument = False
    """Whether its rule gets the source text of the first argument, before the arguments themselves."""
    unpacking_error: type[PyptoProError] = InvalidArgument
    """What a call with `*` or `**` arguments raises."""
    is_refused = False

    def __init__(
        self, name: str, rule: Rule, units: Unit, signature: inspect.Signature | None = None
    ) -> None:
        self.name = name
        self.rule = rule
        self.units = units
        self._signature = signature
        self.__name__ = name.rpartition(".")[2]
        self.__doc__ = rule.__doc__

    @functools.cached_property
    def __signature__(self) -> inspect.Signature:
        return self._signature or signature_of(self.rule, 1 + self.quotes_argument)

    def __repr__(self) -> str:
        return f"{self.name}{self.__signature__}"

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise RuntimeError(f"{self.name}() works only inside a kernel: it is compiled, never run by Python")

    def describe(self) -> str:
        return f"the function {self.name}"

    def call(self, b: Builder, args: list[Term], kwargs: dict[str, Term], *quoted: str) -> Term:
        bind_arguments(self.name, self.__signature__, args, kwargs)
        return self.rule(b, *quoted, *args, **kwargs)

    def check_unit(self, unit: Unit) -> None:
        if unit in self.units:
            return
        if self.units is Unit.SIMT:
            hint = 'move it into a @pl.vector_function(mode="simt") function, and launch that'
            raise InvalidOperation(
                f"{self.name}() can only be used in SIMT code", _OUTSIDE_SIMT_CODE.get(self.__name__, hint)
            )
        if self.units is Unit.SIMD:
            raise InvalidOperation(
                f"{self.name}() can only be used in a bare @pl.vector_function",
                "move it into such a function, and call that from the kernel",
            )
        if unit is Unit.SIMT:
            twin = hints.simt_twin(self.__name__)
            hint = f"use {twin}" if twin else "only pl.simt.* and pl.range are allowed here"
            raise NotSupported(
                f"{self.name}() is not supported in SIMT code", _IN_SIMT_CODE.get(self.__name__, hint)
            )
        raise NotSupported(f"{self.name}() is not supported in a vector function", "call it in the kernel")


_OUTSIDE_SIMT_CODE = {"cast": "use pl.astype(value, dtype)"}
_IN_SIMT_CODE = {
    "min": "use the builtin min(), or pl.simt.min()",
    "max": "use the builtin max(), or pl.simt.max()",
    "const": "use pl.simt.cast(value, dtype)",
    "astype": "use pl.simt.cast(value, dtype)",
    "ceildiv": "write (a + b - 1) // b",
    "get_block_idx": "use pl.simt.block_idx().x",
    "get_block_num": "use pl.simt.grid_dim().x",
    "launch": "launches do not nest",
}


class FunctionTable(list[Builtin]):
    """The functions that one module defines. `library` joins the tables of all modules."""

    def __init__(self, prefix: str = "pl", units: Unit = Unit.OUTER, kind: type[Builtin] = Builtin) -> None:
        self._prefix, self._units, self._kind = prefix, units, kind

    def add(self, *names: str, units: Unit | None = None) -> Callable[[_R], _R]:
        """A decorator that registers a rule under each of these names."""

        def decorate(rule: _R) -> _R:
            for name in names:
                self.append(self._kind(f"{self._prefix}.{name}", rule, units or self._units))
            return rule

        return decorate

    def define(self, name: str, rule: Rule, doc: str) -> None:
        """Like `add`, for a generated rule, which has no docstring of its own."""
        rule.__doc__ = doc
        self.add(name)(rule)


def refused(name: str, reason: str) -> Builtin:
    """A part of PyPTO Pro that is not emulated. It can be imported, and fails where it is used."""

    def rule(b: Builder, /, *args: Term, **kwargs: Term) -> NoReturn:
        raise NotSupported(f"{name} is not supported by simtemu", reason)

    rule.__doc__ = f"Not emulated: {reason}."
    function = Builtin(name, rule, Unit.ANY)
    function.is_refused = True
    return function


def namespace(functions: Iterable[Builtin], prefix: str) -> dict[str, Builtin]:
    """The functions directly under a name such as "pl.system"."""
    return {each.__name__: each for each in functions if each.name == f"{prefix}.{each.__name__}"}


def bind_arguments(
    name: str, signature: inspect.Signature, args: list[Term], kwargs: dict[str, Term]
) -> inspect.BoundArguments:
    try:
        return signature.bind(*args, **kwargs)
    except TypeError as error:
        shown = inspect.Signature(
            [each.replace(annotation=each.empty) for each in signature.parameters.values()]
        )
        # Programs match these words. Python has others if an argument is missing or positional-only.
        unknown = [key for key in kwargs if not _takes_keyword(signature, key)]
        problem = f"got an unexpected keyword argument {unknown[0]!r}" if unknown else error
        raise InvalidArgument(f"{name}(): {problem}", f"it is called as {name}{shown}") from None


def _takes_keyword(signature: inspect.Signature, keyword: str) -> bool:
    return any(
        each.kind is each.VAR_KEYWORD
        or (each.name == keyword and each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY))
        for each in signature.parameters.values()
    )


def signature_of(rule: Rule, hidden: int = 1) -> inspect.Signature:
    """A rule's signature as a kernel calls it: without the builder."""
    parameters = list(inspect.signature(rule).parameters.values())[hidden:]
    return inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
