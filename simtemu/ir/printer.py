"""The IR as text. It prints every field of every node, so the text also keys the compile cache."""

from __future__ import annotations

import struct
from typing import Any

from simtemu.ir import nodes as n

_UNPRINTED = {"at", "number", "dtype", "width", "body", "then", "otherwise"}


def show(program: n.Program) -> str:
    return _Printer().program(program)


class _Printer:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.variables: dict[n.Variable, int] = {}
        self.filename = ""

    def program(self, program: n.Program) -> str:
        sizes = {space.name: size for space, size in program.sizes.items()}
        self.lines.append(
            f"kernel {program.name} {self.item(program.variables)} {sizes} {program.table.hex()}"
        )
        self.body(program.body, 1)
        return "\n".join(self.lines)

    def body(self, body: n.Body, depth: int) -> None:
        indent = "  " * depth
        for node in body:
            if node.at.filename != self.filename:
                self.filename = node.at.filename
                self.lines.append(f"{indent}# in {self.filename!r}")
            result = f"%{node.number}: {_type(node)} = " if isinstance(node, n.Value) else ""
            label = f" @{node.number}" if isinstance(node, n.Scope) else ""
            self.lines.append(f"{indent}{result}{self.fields(node)}{label}  # line {node.at.line}")
            for position, inner in enumerate(node.bodies()):
                if position:
                    self.lines.append(f"{indent}else")
                self.body(inner, depth + 1)

    def fields(self, record: object) -> str:
        shown = (f"{name}={self.item(item)}" for name, item in vars(record).items() if name not in _UNPRINTED)
        return f"{type(record).__name__.lower()}({', '.join(shown)})"

    def item(self, item: Any) -> str:
        match item:
            case n.Constant(value=float() as value) if value != value:
                return f"nan({struct.pack('>d', value).hex()}):{_type(item)}"
            case n.Constant():
                return f"{item.value!r}:{_type(item)}"
            case n.Argument() | n.Position() | n.Buffer():
                return f"{self.fields(item)}:{item.dtype}"
            case n.Value():
                return f"%{item.number}"
            case n.Scope():
                return f"{item.exit} @{item.number}"
            case n.Variable():
                return f"{item.name}.{self.variables.setdefault(item, len(self.variables))}:{_type(item)}"
            case n.Field():
                return self.fields(item)
            case tuple() | list():
                return f"[{', '.join(map(self.item, item))}]"
        return repr(item)


def _type(item: n.Value | n.Variable) -> str:
    return f"{item.dtype}x{item.width}" if item.width > 1 else str(item.dtype)
