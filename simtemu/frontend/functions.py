"""What a kernel can call besides plain Python functions: its own decorated functions, and `pl.*`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from enum import Flag, auto
from functools import cached_property
from typing import Any, NoReturn

from simtemu.errors import InvalidArgument, InvalidOperation, NotSupported
from simtemu.frontend.source import Source


class Unit(Flag):
    """Kinds of device code."""

    OUTER = auto()
    SIMT = auto()
    SIMD = auto()
    ANY = OUTER | SIMT | SIMD


class Decorated:
    """What a decorator makes of a function. It looks like the function to `help` and doctest.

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
        return self  # Being a descriptor makes it a routine to `inspect`, and so to doctest.

    __iter__ = None  # Or Python would iterate by index, and never reach an end.


class DeviceFunction(Decorated):
    """A SIMT or SIMD function. It can be launched if it has `max_threads`."""

    def __init__(self, source: Source, unit: Unit, max_threads: int | None = None) -> None:
        super().__init__(source)
        self.source = source
        self.unit = unit
        self.max_threads = max_threads

    def __repr__(self) -> str:
        return f"<{self.unit.name} function {self.__name__}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(
            f"`{self.__name__}` is device code: call it from a @pl.jit kernel, and launch that"
        )

    def __getitem__(self, threads: Any) -> DeviceFunction:
        return self


BUILTINS: dict[str, Builtin] = {}


class Builtin:
    """A `pl.*` function. While a kernel is compiled, its rule gets the builder and then the arguments."""

    takes_element = False
    """Whether a subscript as its first argument names an element, and does not load it."""

    def __init__(
        self, name: str, rule: Callable[..., Any], units: Unit, signature: inspect.Signature | None = None
    ) -> None:
        self.name = name
        self.rule = rule
        self.units = units
        self._signature = signature
        self.__name__ = name.rpartition(".")[2]
        self.__doc__ = rule.__doc__
        BUILTINS[name] = self

    @cached_property
    def __signature__(self) -> inspect.Signature:
        return self._signature or signature_of(self.rule)

    def __repr__(self) -> str:
        return f"{self.name}{self.__signature__}"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError(f"{self.name}() works only inside a kernel: it is compiled, never run by Python")

    def bind(self, args: list[Any], kwargs: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
        """The arguments as the signature takes them, for a function with more than one spelling."""
        return args, kwargs

    def call(self, b: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
        args, kwargs = self.bind(args, kwargs)
        bind_arguments(self.name, self.__signature__, args, kwargs)
        return self.rule(b, *args, **kwargs)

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
            twin = simt_twin(self.__name__)
            hint = f"use {twin}" if twin else "only pl.simt.* and pl.range are allowed here"
            raise NotSupported(
                f"{self.name}() is not supported in SIMT code", _IN_SIMT_CODE.get(self.__name__, hint)
            )
        raise NotSupported(f"{self.name}() is not supported in a vector function", "call it in the kernel")


class Refused(Builtin):
    """A function that only fails, and so is never suggested."""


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


def simt_twin(name: str) -> str | None:
    """The full name of the `pl.simt` function that is called this, if there is one."""
    return twin if (twin := f"pl.simt.{name}") in BUILTINS else None


def bind_arguments(
    name: str, signature: inspect.Signature, args: list[Any], kwargs: dict[str, Any]
) -> inspect.BoundArguments:
    try:
        return signature.bind(*args, **kwargs)
    except TypeError as error:
        shown = inspect.Signature(
            [each.replace(annotation=each.empty) for each in signature.parameters.values()]
        )
        raise InvalidArgument(f"{name}(): {error}", f"it is called as {name}{shown}") from None


def signature_of(rule: Callable[..., Any]) -> inspect.Signature:
    """A rule's signature as a kernel calls it: without the builder."""
    _builder, *parameters = inspect.signature(rule).parameters.values()
    return inspect.Signature([each.replace(annotation=each.empty) for each in parameters])


def builtin(name: str, units: Unit = Unit.OUTER) -> Callable[[Callable[..., Any]], Builtin]:
    """Make a rule the function `name`, such as "pl.load", with its signature and docstring."""
    return lambda rule: Builtin(name, rule, units)


def refused(name: str, reason: str) -> Builtin:
    """A part of PyPTO Pro that is not emulated. It can be imported, and fails where it is used."""

    def rule(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotSupported(f"{name} is not supported by simtemu", reason)

    rule.__doc__ = f"Not emulated: {reason}."
    return Refused(name, rule, Unit.ANY, inspect.signature(lambda *args, **kwargs: None))


def namespace(prefix: str) -> dict[str, Builtin]:
    """The builtins directly under a name such as "pl.system"."""
    return {each.__name__: each for name, each in BUILTINS.items() if name.rpartition(".")[0] == prefix}
