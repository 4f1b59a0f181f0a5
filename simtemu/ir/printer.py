"""The IR as text. It shows every field that is not at its default, so it also keys the compile cache."""

from __future__ import annotations

import dataclasses
import struct
from collections.abc import Mapping
from enum import Enum
from functools import cache

from simtemu.ir import nodes as n
from simtemu.ir.program import Program

_SHOWN_ELSEWHERE = {"at", "number", "width", "body", "otherwise", "analyses"}


def show(program: Program) -> str:
    printer = _Printer()
    printer.lines.append(printer.record(program))
    printer.body(program.body, 1)
    return "\n".join(printer.lines)


@cache
def _fields(kind: type) -> list[tuple[str, object]]:
    """The name and default of each field that is printed in parentheses. Required ones come first."""
    hidden = _SHOWN_ELSEWHERE | ({"dtype"} if issubclass(kind, n.Value) else set())
    fields = [
        (each.name, each.default_factory() if callable(each.default_factory) else each.default)
        for each in dataclasses.fields(kind)
        if each.repr and each.name not in hidden
    ]
    return sorted(fields, key=lambda each: each[1] is not dataclasses.MISSING)


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.variables: dict[n.Variable, int] = {}
        self.filename = ""

    def body(self, body: n.Body, depth: int) -> None:
        indent = "  " * depth
        for node in body:
            if node.at.filename != self.filename:
                self.filename = node.at.filename
                self.lines.append(f"{indent}# in {self.filename!r}")
            result = f"%{node.number}: {_type(node)} = " if isinstance(node, n.Value) else ""
            label = f" @{node.number}" if isinstance(node, n.Scope) else ""
            self.lines.append(f"{indent}{result}{self.statement(node)}{label}  # line {node.at.line}")
            for position, inner in enumerate(node.bodies()):
                if position and inner:
                    self.lines.append(f"{indent}else")
                self.body(inner, depth + 1)

    def statement(self, node: n.Node) -> str:
        if not isinstance(node, n.Apply):
            return self.record(node)
        options = [f"{name}={self.item(value)}" for name, value in node.options.items()]
        arguments = ", ".join([*map(self.item, node.inputs), *options])
        return f"{node.operation.name}({arguments}){' written' * node.written}"

    def record(self, record: object) -> str:
        values, shown = vars(record), []
        kind: type = type(record)
        for name, default in _fields(kind):
            if default is dataclasses.MISSING:
                shown.append(self.item(values[name]))
            elif values[name] != default:
                shown.append(f"{name}={self.item(values[name])}")
        return f"{kind.__name__}({', '.join(shown)})"

    def item(self, item: object) -> str:
        if isinstance(item, n.Value):
            return f"%{item.number}" if item.number >= 0 else self.given(item)
        match item:
            case n.Buffer() | n.Field():
                return self.record(item)
            case tuple() | list() | frozenset():
                return f"[{', '.join(map(self.item, sorted(item) if isinstance(item, frozenset) else item))}]"
            case n.Scope():
                return f"@{item.number}"
            case n.Variable():
                return f"{item.name}.{self.variables.setdefault(item, len(self.variables))}:{_type(item)}"
            case Mapping():
                return f"{{{', '.join(f'{key}: {self.item(value)}' for key, value in item.items())}}}"
            case Enum():
                return item.name
        return repr(item) if isinstance(item, str) else str(item)

    def given(self, value: n.Value) -> str:
        """The text of a constant, an argument or a position. The commonest dtype, INT64, is omitted."""
        if isinstance(value, n.Constant) and value.is_undefined:
            text = "undefined"
        elif isinstance(value, n.Constant):
            number = value.value
            text = repr(number) if number == number else f"nan({struct.pack('>d', number).hex()})"
        else:
            text = self.record(value)
        return text if _type(value) == "INT64" else f"{text}:{_type(value)}"


def _type(item: n.Value | n.Variable) -> str:
    return f"{item.dtype}x{item.width}" if item.width > 1 else item.dtype.name
