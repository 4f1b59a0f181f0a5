"""Calls. Every function is inlined, so it is type-checked again with the argument types of each call."""

from __future__ import annotations

import ast
import inspect
import math
from collections.abc import Callable
from dataclasses import replace
from types import FunctionType

from simtemu.errors import (
    InvalidArgument,
    InvalidOperation,
    InvalidShape,
    InvalidType,
    InvalidVal,
    NotSupported,
    OutOfRange,
    PyptoProError,
)
from simtemu.frontend import hints
from simtemu.frontend.builder import Builder, RegisterFrame
from simtemu.frontend.functions import Builtin, DeviceFunction, FunctionTable, bind_arguments, signature_of
from simtemu.frontend.hints import Unit
from simtemu.frontend.python.source import Source
from simtemu.frontend.syntax import boundary
from simtemu.frontend.syntax.expressions import by_python, refuse_kernel
from simtemu.frontend.syntax.statements import Exit, Statements
from simtemu.frontend.terms import Const, Term, as_python, as_tuple, describe, is_static, lift
from simtemu.frontend.values import scalars
from simtemu.frontend.values.debugging import python_breakpoint, python_print, run_time_values
from simtemu.frontend.values.handles import Description, Method
from simtemu.frontend.values.merging import Binding, merge, read_binding
from simtemu.frontend.values.tensors import Array
from simtemu.frontend.values.tiles import TileAddress, TileTerm
from simtemu.ir import nodes as n
from simtemu.ir.types import DType

FUNCTIONS = FunctionTable()

MAX_CALL_DEPTH = 64

Returns = Callable[[Builder, Source, list[Binding]], list[Binding]]
"""Checks what a function returns on each of its paths, and may retype it."""

_PYTHON_BUILTINS: dict[Term, Callable[..., Term]] = {
    min: lambda b, first, second, /: scalars.binary(b, scalars.MIN, first, second),
    max: lambda b, first, second, /: scalars.binary(b, scalars.MAX, first, second),
    abs: lambda b, value, /: scalars.absolute(b, value),
}


class FunctionVisitor(Statements):
    """Translates the body of a function. Each inlined call has its own instance."""

    def visit_Call(self, node: ast.Call) -> Term:
        b = self.b
        if any(isinstance(arg, ast.Starred) for arg in node.args) or any(not k.arg for k in node.keywords):
            callee = self.expression(node.func) if self.is_python(node.func) else None
            if self.is_python(node) and not isinstance(callee, Builtin | DeviceFunction):
                return self.evaluate(node)
            error = callee.unpacking_error if isinstance(callee, Builtin) else InvalidArgument
            raise error("calls in a kernel cannot unpack `*` or `**` arguments", "write each argument out")
        threads = None
        if isinstance(node.func, ast.Subscript):
            owner, index = self.expression(node.func.value), self.expression(node.func.slice)
            launching = isinstance(owner, DeviceFunction)
            callee, threads = (owner, index) if launching else (self.subscript(owner, index, node.func), None)
        else:
            callee = self.expression(node.func)
        if isinstance(callee, Builtin):
            callee.check_unit(b.unit)

        atomic = isinstance(callee, Builtin) and callee.takes_element
        args = [self.argument(arg, atomic and position == 0) for position, arg in enumerate(node.args)]
        kwargs = {str(k.arg): self.argument(k.value, atomic and k.arg == "target") for k in node.keywords}
        if threads is None:
            return self.call(callee, args, kwargs, node)
        launch(b, callee, threads, args, kwargs)
        return None

    def argument(self, node: ast.expr, is_place: bool) -> Term:
        """Evaluate an argument. With `is_place`, as in `atomic_add(x[i], v)`, a subscript is not loaded."""
        if not (is_place and isinstance(node, ast.Subscript)):
            return self.expression(node)
        with self.at(node):
            owner, index = self.expression(node.value), self.expression(node.slice)
            return (
                owner.element(self.b, index)
                if isinstance(owner, Array)
                else self.subscript(owner, index, node)
            )

    def call(self, callee: Term, args: list[Term], kwargs: dict[str, Term], node: ast.Call) -> Term:
        b, name = self.b, ast.unparse(node.func)
        static = is_static((*args, *kwargs.values()))
        if isinstance(callee, Builtin):
            quoted = [ast.unparse(node.args[0]) if node.args else "cond"] if callee.quotes_argument else []
            return callee.call(b, args, kwargs, *quoted)
        if isinstance(callee, DeviceFunction):
            return call_device_function(b, callee, args, kwargs)
        if isinstance(callee, Method):
            return _call_rule(name, getattr(callee.owner, f"call_{callee.name}"), b, args, kwargs)
        if callee is print:
            return _call_rule(name, python_print, b, args, kwargs)
        if callee is breakpoint:
            return _call_rule(name, python_breakpoint, b, args, kwargs)
        if not callable(callee):
            hidden = "check that no variable hides the function's name"
            hint = hints.convert(b.unit) if isinstance(callee, DType) else hidden
            raise InvalidType(f"{describe(callee)} cannot be called", hint)
        refuse_kernel(callee, name)
        if isinstance(callee, FunctionType) and not (static and _is_library(callee)):
            return self.call_python(callee, args, kwargs, static)
        promotes = callee in (min, max) and len(args) == 2 and all(isinstance(each, Const) for each in args)
        if static and not (promotes and not kwargs):
            result = _by_python(callee, args, kwargs)
            if isinstance(result, Description):
                result.check_portability(b)
            return result
        if callee is len and len(args) == 1 and isinstance(args[0], tuple):
            return lift(len(args[0]))
        for python, rule in _PYTHON_BUILTINS.items():
            if callee is python:
                return _call_rule(name, rule, b, args, kwargs)
        raise NotSupported(f"{name}() works on constants only", hints.instead_of(callee, b.unit))

    def call_python(
        self, callee: FunctionType, args: list[Term], kwargs: dict[str, Term], static: bool
    ) -> Term:
        """Inline an undecorated function. If that fails and its arguments are constants, Python runs it."""
        b = self.b
        source = b.sources.get(callee) or b.sources.setdefault(callee, Source(callee))
        bound = bind_arguments(source.name, inspect.signature(callee), args, kwargs)
        bound.apply_defaults()
        for name, parameter in bound.signature.parameters.items():
            if parameter.kind is parameter.VAR_KEYWORD:
                bound.arguments[name] = _python_dict(bound.arguments[name], f"`**{name}` of `{source.name}`")
        emitted, warnings = len(b.body), dict(b.diagnostics.warnings)
        try:
            return inline(b, source, {name: lift(term) for name, term in bound.arguments.items()})
        except PyptoProError as error:
            if (
                not static
                or source in b.environment.calls
                or not isinstance(error, NotSupported | InvalidType)
            ):
                raise
            del b.body[emitted:]
            b.diagnostics.warnings = warnings
            try:
                return _by_python(callee, args, kwargs)
            except PyptoProError:
                raise error from None


def _by_python(callee: Callable[..., Term], args: list[Term], kwargs: dict[str, Term]) -> Term:
    return by_python(
        callee, *as_python(tuple(args)), **{key: as_python(term) for key, term in kwargs.items()}
    )


def _python_dict(terms: dict[str, Term], role: str) -> dict[str, Term]:
    """Unwrap the terms of a dict. Dicts exist only at compile time, so every term must be static."""
    for key, term in terms.items():
        if not is_static(term):
            raise NotSupported(f"{role} cannot take a run-time value", f"make `{key}` a parameter of its own")
    return {key: as_python(term) for key, term in terms.items()}


def _is_library(function: FunctionType) -> bool:
    return (function.__module__ or "").partition(".")[0] in ("simtemu", "numpy", "torch")


def _call_rule(
    name: str, rule: Callable[..., Term], b: Builder, args: list[Term], kwargs: dict[str, Term]
) -> Term:
    bind_arguments(name, signature_of(rule), args, kwargs)
    return rule(b, *args, **kwargs)


def inline(b: Builder, source: Source, arguments: dict[str, Term], returns: Returns | None = None) -> Term:
    """Emit a function's body at the insertion point, and return the term of its result."""
    stack = b.environment.calls
    if any(each.function is source.function for each in stack):
        raise (NotSupported if returns else InvalidOperation)(f"`{source.name}` calls itself", "use a loop")
    if len(stack) >= MAX_CALL_DEPTH:
        raise NotSupported(
            f"calls are nested over {MAX_CALL_DEPTH} deep", "flatten the innermost helpers into one"
        )
    if source.is_wrapped:
        b.warn(
            f"the decorator that wraps `{source.name}` has no effect: the device compiles only the `def`",
            "move what the wrapper does into the function",
        )
    function, caller = FunctionVisitor(b, source, {}), b.at
    end = function.exits["return"] = Exit(b.emit(n.Scope("return")))
    environment = replace(b.environment, calls=(*stack, source), target=None)
    try:
        with function.at(source.definition), b.inside(end.scope.body), b.entering(environment):
            captured = source.enclosing.new_child(dict(environment.constants))
            b.emit(n.Enter(source.name, source.function, captured, caller))
            for name, term in arguments.items():
                function.bind(name, term)
            function.block(source.definition.body)
            if function.reachable:
                function.leave("return", Binding(None, b.at))
            results = [path.result for path in end.paths if path.result]
            results = returns(b, source, results) if returns else results
    except PyptoProError as error:
        if stack:
            error.callers.append(caller)
        raise

    if end.is_straight():
        b.body[-1:] = end.scope.body
        return _returned(b, results[0].term)
    ways = [(path.body, result) for path, result in zip(end.paths, results, strict=True)]
    name = f"the result of `{source.name}`"
    result = read_binding(b, merge(b, end.scope, name, ways, copies=len(ways) > 1)) if ways else None
    end.close(b)
    return _returned(b, result)


def _returned(b: Builder, result: Term) -> Term:
    b.emit(n.Return("result", run_time_values(result), result))
    return result


def _arguments(
    b: Builder, function: DeviceFunction, args: list[Term], kwargs: dict[str, Term]
) -> dict[str, Term]:
    signature = inspect.signature(function.source.function)
    if function.unit is Unit.SIMT:
        boundary.check_plain_parameters(function.source, signature)
    bound = bind_arguments(function.__name__, signature, args, kwargs)
    bound.apply_defaults()
    if function.unit is Unit.SIMD:
        return {name: lift(term) for name, term in bound.arguments.items()}
    return {name: boundary.passed(b, function.source, name, term) for name, term in bound.arguments.items()}


def _tiles_among(b: Builder, arguments: dict[str, Term]) -> tuple[n.Buffer, ...]:
    terms = (each.tile if isinstance(each, TileAddress) else each for each in arguments.values())
    tiles = [each for each in terms if isinstance(each, TileTerm)]
    for tile in tiles:
        tile.check_in_ub("passed to a vector function")
    return tuple(tile.buffer(b) for tile in tiles)


def call_device_function(
    b: Builder, function: DeviceFunction, args: list[Term], kwargs: dict[str, Term]
) -> Term:
    name = function.__name__
    if function.unit is Unit.SIMD:
        if b.unit is Unit.SIMT:
            raise NotSupported(
                f"SIMT code cannot call the vector function `{name}`",
                "call it from the outer kernel, before or after the launch",
            )
        arguments = _arguments(b, function, args, kwargs)
        if b.unit is Unit.SIMD:
            return inline(b, function.source, arguments)
        if not b.core.runs("vector"):
            return None
        call = b.emit(n.RegisterCall(name=name, tiles=_tiles_among(b, arguments)))
        with b.into(call.body), b.entering(replace(b.environment, registers=RegisterFrame(call))):
            return inline(b, function.source, arguments)
    if b.unit is not Unit.SIMT:
        hint = (
            f"launch it: {name}[threads](...)" if function.max_threads else "call it from a launched function"
        )
        raise InvalidOperation(f"the SIMT function `{name}` cannot be called plainly from outer code", hint)
    if function.max_threads:
        raise InvalidVal(f"`{name}` has max_threads, so it is launched, not called", "leave max_threads out")
    return boundary.returned(
        b, inline(b, function.source, _arguments(b, function, args, kwargs), boundary.one_scalar)
    )


def launch(b: Builder, function: Term, threads: Term, args: list[Term], kwargs: dict[str, Term]) -> None:
    if b.unit is not Unit.OUTER:
        raise NotSupported(
            "launches do not nest: only an outer kernel can launch a SIMT function",
            "call a SIMT function that has no max_threads",
        )
    if not (isinstance(function, DeviceFunction) and function.max_threads):
        shown = f"`{function.__name__}`" if isinstance(function, DeviceFunction) else describe(function)
        hint = 'declare it with @pl.vector_function(mode="simt", max_threads=...)'
        raise InvalidVal(f"{shown} cannot be launched", hint)
    axes = threads if isinstance(threads, tuple) else (threads,)
    lengths = [int(axis.value) for axis in axes if isinstance(axis, Const) and axis.dtype.is_integer]
    if not 1 <= len(lengths) == len(axes) <= 3:
        raise InvalidShape(
            "a block's shape is 1 to 3 integers that are known at compile time",
            "write it as f[256](...) or f[16, 16](...), from constants",
        )
    x, y, z = shape = (*lengths, 1, 1)[:3]
    if min(shape) < 1 or math.prod(shape) > function.max_threads:
        raise OutOfRange(
            f"`{function.__name__}` takes 1 to {function.max_threads} threads, not {x} x {y} x {z}",
            "raise its max_threads, up to 2048",
        )
    if b.core.runs("vector"):
        run_threads(b, function.source, (x, y, z), _arguments(b, function, args, kwargs))


def run_threads(b: Builder, source: Source, shape: tuple[int, int, int], arguments: dict[str, Term]) -> None:
    node = b.emit(n.Launch(name=source.name, tiles=_tiles_among(b, arguments), shape=shape))
    b.core.launches_simt = True
    with b.inside(node.body), b.entering(replace(b.environment, launch=node, needed=None)):
        inline(b, source, arguments, boundary.nothing)


@FUNCTIONS.add("simt.launch")
def _launch(b: Builder, func: Term, *, threads: Term, args: Term = ()) -> None:
    """The older spelling of `func[threads](*args)`."""
    launch(b, func, threads, list(as_tuple(args, "`args`")), {})
