"""A whole program, and the ways to walk, compare and rewrite its nodes."""

from __future__ import annotations

import copy
import math
import struct
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import wraps
from typing import TypeVar, cast

from simtemu.errors import Location
from simtemu.ir import nodes as n
from simtemu.ir.spaces import PRIVATE, Space
from simtemu.ir.types import INT64, DType

_T = TypeVar("_T")
_Node = TypeVar("_Node", bound=n.Node)


@dataclass(eq=False)
class Program:
    """The code that one block runs. A pass that changes the nodes must return `revised()`."""

    name: str
    at: Location
    body: n.Body
    sizes: dict[Space, int]
    """The bytes that the program uses of each per-block memory space."""
    constants: bytes = b""
    auto_mutex: bool = False
    no_alias: frozenset[tuple[int, int]] = frozenset()
    """Pairs of parameters that passes assumed not to alias. The host checks them at each launch."""
    reductions: tuple[tuple[n.Buffer, n.Buffer], ...] = ()
    """Privatised reductions: a worker's partial sums, and the GM buffer that it finally adds them to."""
    analyses: dict[Callable[[Program], object], object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.nodes = list(walk(self.body))
        for number, node in enumerate(self.nodes):
            node.number = number

    def revised(self, *preserved: Callable[[Program], object]) -> Program:
        """The program with its nodes renumbered, and all cached analyses dropped except `preserved`."""
        return replace(self, analyses={key: self.analyses[key] for key in preserved if key in self.analyses})

    @property
    def cores(self) -> tuple[str, ...]:
        """The names of a block's cores, by number."""
        kinds = tuple(node.kind for node in self.body if isinstance(node, n.Core))
        return kinds if len(kinds) == 1 else ("cube", "vector0", "vector1")

    def core_name(self, number: int) -> str | None:
        """What faults and tools call a core. None in a block of one core."""
        return self.cores[number] if len(self.cores) > 1 else None

    def count_cores(self, among: str) -> int:
        """How many of a block's cores are of a kind, which may be "all"."""
        return sum(among == "all" or name.startswith(among) for name in self.cores)

    def all_of(self, kind: type[_T]) -> list[_T]:
        return [node for node in self.nodes if isinstance(node, kind)]

    def clone(self) -> Program:
        """A copy that shares no statement with the original, for passes to change."""
        copies: dict[object, object] = {}
        body = [cloned(node, copies) for node in self.body]
        return replace(self, body=body, sizes=dict(self.sizes), analyses={})

    def replace_uses(self, replacements: dict[n.Value, n.Value]) -> None:
        """Make every user of a key use its replacement, which must not be a key itself."""
        known = cast(dict[object, object], dict(replacements))
        for node in walk(self.body):
            vars(node).update({name: _substituted(item, known) for name, item in vars(node).items()})

    def splice(self, replacements: dict[n.Node, n.Body]) -> None:
        """Replace each key with a list of statements, which may be empty or hold further keys."""

        def spliced(body: n.Body) -> Iterator[n.Node]:
            for node in body:
                if node in replacements:
                    for each in replacements[node]:
                        yield from (each,) if each is node else spliced([each])
                else:
                    yield node

        for body in [self.body, *(inner for node in self.nodes for inner in node.bodies())]:
            body[:] = list(spliced(body))


def cloned(node: _Node, copies: dict[object, object]) -> _Node:
    """A copy of a statement and of all that it holds. `copies` gains each of them."""
    new = copies[node] = copy.copy(node)
    for name, item in vars(node).items():
        is_body = name in ("body", "otherwise")
        vars(new)[name] = [cloned(each, copies) for each in item] if is_body else _substituted(item, copies)
    return new


def _substituted(item: object, known: dict[object, object]) -> object:
    """A node's field with its nodes replaced by `known`. Rebuilt buffers are memoised in `known`."""
    if isinstance(item, n.Node):
        return known.get(item, item)
    if type(item) is tuple:
        return tuple([_substituted(each, known) for each in item])
    if isinstance(item, n.Buffer | n.Field):
        if item not in known:
            remake: Callable[..., object] = type(item)
            known[item] = remake(*[_substituted(each, known) for each in vars(item).values()])
        return known[item]
    return item


def analysis(compute: Callable[[Program], _T]) -> Callable[[Program], _T]:
    """A decorator that caches a pure function of a program until the program is revised."""

    @wraps(compute)
    def remembered(program: Program) -> _T:
        if remembered not in program.analyses:
            program.analyses[remembered] = compute(program)
        return cast(_T, program.analyses[remembered])

    return remembered


def walk(body: Iterable[n.Node]) -> Iterator[n.Node]:
    """Every statement, in source order."""
    pending = [iter(body)]
    while pending:
        for node in pending[-1]:
            yield node
            if bodies := node.bodies():
                pending.append(child for inner in bodies for child in inner)
                break
        else:
            pending.pop()


def expression_key(value: n.Value, depth: int = 8) -> Hashable:
    """A structural key, as in value numbering: two values with equal keys are equal at run time."""
    if isinstance(value, n.Constant):
        number = value.value  # All NaNs have one `repr`, though their signs and payloads differ.
        spelled = struct.pack("d", number) if math.isnan(number) else repr(number)
        return value.dtype, value.width, spelled, value.is_undefined
    if isinstance(value, n.Apply) and depth:
        inputs = [expression_key(each, depth - 1) for each in value.inputs]
        return value.operation, value.dtype, repr(value.options), *inputs
    return value


def same_value(one: n.Value, other: n.Value) -> bool:
    return one is other or expression_key(one) == expression_key(other)


def private_buffer(sizes: dict[Space, int], name: str, dtype: DType, count: int) -> n.Buffer:
    """Allocate a buffer in the PRIVATE space. It is zero when a worker first uses it."""
    start = sizes[PRIVATE]
    sizes[PRIVATE] += -(-count * dtype.size // 32) * 32
    return n.Buffer(name, PRIVATE, dtype, n.Constant(INT64, start), n.Constant(INT64, count))
