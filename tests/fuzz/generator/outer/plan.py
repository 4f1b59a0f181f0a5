"""What the statements of one outer kernel share: its tiles, its tensors and its run-time integers."""

import contextlib
import math
from typing import NamedTuple

from tests.fuzz.evaluator.outer.tiles import EVERY
from tests.fuzz.evaluator.scalars import BF16, F16, F32, I16, I32, I64, U32, DType
from tests.fuzz.generator.plan import Choices

FEATURES = ["overlap", "valid", "group", "slice", "dn", "view", "stray", "sync", "ctrl"]


class Kind(NamedTuple):
    """A tile's type."""

    dtype: DType
    shape: list
    layout: str = "ND"
    pad: str = "null"
    valid_shape: list | None = None

    @property
    def span(self):
        return math.prod(self.shape) * self.dtype.size


class Tile(NamedTuple):
    """A tile, or a group if it has a depth."""

    name: str
    kind: Kind
    address: int
    depth: int = 0


class OuterPlan(Choices):
    def __init__(self, random):
        super().__init__(random)
        self.features = {feature for feature in FEATURES if self.chance(45)}
        self.blocks = self.pick(1, 1, 2, 3)
        self.main = self.pick(*EVERY, F32, F32, F32, F16, F16, BF16, I32, I16)
        """The dtype of most tiles, and of the values that UB starts with."""
        self.shape = [self.pick(1, 2, 3, 4, 5), 32 // self.main.size * self.pick(1, 2, 2, 3, 4, 9)]
        self.tiles = []
        self.end = 0
        """Where the last tile ends. The kernel fills UB up to there, and at last stores all of that."""
        self.declarations = []
        self.definitions = []
        self.shapes = {}
        self.integers = ["pl.get_block_idx()", self.scalar(self.pick(I64, I32, U32), self.between(0, 99))]
        """Small run-time integers that are in scope. None is negative."""

    @contextlib.contextmanager
    def scope(self, *integers):
        saved = self.integers, list(self.tiles)
        self.integers = [*self.integers, *integers * 3]
        yield
        declared = {line.split()[0] for line in self.declarations}
        self.integers, self.tiles = saved[0], [t for t in self.tiles if t in saved[1] or t.name in declared]

    def has(self, feature, percent):
        return feature in self.features and self.chance(percent)

    def dtype(self, allowed=EVERY):
        known = [tile.kind.dtype for tile in self.tiles if tile.kind.dtype in allowed]
        if self.main in allowed and self.chance(70):
            return self.main
        return self.pick(*known) if known and self.chance(60) else self.pick(*allowed)

    def scalar(self, dtype, value):
        name = self.name("arg")
        self.parameters[name], self.arguments[name] = dtype.spelling, value
        return name

    def runtime(self, low, high):
        """An integer from `low` to `high` that the compiler cannot know."""
        term = f"{self.pick(*self.integers)} * {self.pick(1, 1, 3, 7)} + {self.between(0, 9)}"
        return f"({low} + ({term}) % {high - low + 1})".replace("(0 + ", "(", 1)

    def integer(self, low, high):
        return self.runtime(low, high) if self.chance(50) else str(self.pick(high, self.between(low, high)))

    def operand(self, dtype, is_count=False):
        """A scalar for an operation on this dtype."""
        if is_count:
            return self.integer(0, self.pick(7, dtype.bits - 1, dtype.bits + 2))
        if dtype.is_float:
            return self.scalar(F32, self.real()) if self.chance(30) else str(self.real())
        edge = self.pick(dtype.low, dtype.high, self.between(dtype.low, dtype.high))
        value = self.pick(edge, self.between(max(dtype.low, -9), 40), self.between(1, 5))
        return self.pick(
            lambda: self.scalar(dtype, value), lambda: self.runtime(1, 9), *[lambda: str(value)] * 2
        )()

    def condition(self):
        return f"{self.runtime(0, 2)} {self.pick('==', '!=', '<', '>=')} 1"

    def declare(self, stem, value):
        self.declarations.append(f"{(name := self.name(stem))} = {value}")
        return name

    def allocate(self, span, may_overlap=True):
        """A new address, or one at or near that of an earlier tile."""
        address = self.end + 32 * self.pick(0, 0, 1)
        if may_overlap and self.tiles and self.has("overlap", 65):
            other = self.pick(*self.tiles, *self.tiles[-2:] * 3)
            shift = self.pick(0, 0, 1, -1, 2, self.between(-span // 32, other.kind.span // 32))
            address = max(other.address + 32 * shift, 0)
        self.end = max(self.end, address + span + -span % 32)
        return address

    def new_tile(self, kind, address=None, may_group=True):
        fields = [f"shape={kind.shape}", f"dtype={kind.dtype.spelling}"]
        fields += ["layout=pl.DN"] * (kind.layout == "DN" and (kind.shape[1] > 1 or self.chance(50)))
        fields += [f"pad=pl.TilePad.{kind.pad}"] * (kind.pad != "null")
        if kind.valid_shape or self.chance(30):
            fields.append(f"valid_shape={kind.valid_shape or [-1, -1]}")
        described, depth = f"pl.TileType({', '.join(fields)})", 0
        if address is None and may_group and kind.span % 32 == 0 and self.has("group", 40):
            depth = self.pick(1, 2, 2, 3)
            address = addresses = self.allocate(kind.span * depth)
            if self.chance(30):
                addresses = [address + kind.span * slot for slot in self.random.sample(range(depth), depth)]
            ids = self.pick(f"mutex_ids={self.random.sample(range(16), depth)}", f"depth={depth}")
            name = self.declare("group", f"pl.make_tile_group(type={described}, addrs={addresses}, {ids})")
        else:
            address = self.allocate(kind.span) if address is None else address
            self.end = max(self.end, address + kind.span + -kind.span % 32)
            name = self.declare("tile", f"pl.make_tile({described}, addr={address})")
        self.tiles.append(Tile(name, kind, address, depth))
        return self.tiles[-1]

    def _reinterpreted(self, kind):
        plain = [t for t in self.tiles if t.kind[2:4] == ("ND", "null") and t.kind.span >= kind.span]
        if not plain or kind.layout == "DN":
            return None
        old = self.pick(*plain)
        call = f"pl.reinterpret({old.name}, dtype={kind.dtype.spelling}, shape={kind.shape})"
        if not any(line.startswith(f"{old.name} ") for line in self.declarations):
            return None
        self.tiles.append(old._replace(name=self.declare("retyped", call), kind=kind))
        return self.tiles[-1]

    def tile(self, kind):
        """A tile or group of this dtype, shape and layout, which is often one that is already in use."""
        known = [tile for tile in self.tiles if tile.kind[:3] == kind[:3]]
        if known and self.chance(35 + 15 * len(known)):
            return self.pick(*known)
        if self.has("overlap", 20) and (retyped := self._reinterpreted(kind)):
            return retyped
        if self.has("valid", 15):
            kind = kind._replace(valid_shape=[self.between(1, extent) for extent in kind.shape])
        return self.new_tile(kind._replace(pad=self.pick(*["null"] * 4, "zero", "max", "min")))

    def slot(self, tile):
        """An expression for the tile, or for one slot of the group."""
        if not tile.depth:
            return tile.name
        method = self.pick("next", "next", "current", "current", "previous", None)
        return f"{tile.name}.{method}()" if method else f"{tile.name}[{self.integer(0, tile.depth - 1)}]"

    def view(self, kind, alignment=1):
        """An expression for a tile of this kind, or for such a slice of a larger one."""
        if kind.shape[1] == 1 or not self.has("slice", 35):
            return self.slot(self.tile(kind))
        steps = [1, max(alignment // kind.dtype.size, 1)][:: -1 if kind.layout == "DN" else 1]
        margins = [2, 32 // kind.dtype.size][:: -1 if kind.layout == "DN" else 1]
        parent = self.tile(kind._replace(shape=[n + m for n, m in zip(kind.shape, margins, strict=True)]))
        starts = [step * self.between(0, margin // step) for step, margin in zip(steps, margins, strict=True)]
        bounds = [f"{start}:{start + extent}" for start, extent in zip(starts, kind.shape, strict=True)]
        return f"{self.slot(parent)}[{', '.join(bounds)}]"

    def kind(self, dtype, may_be_dn=True):
        """Mostly of the kernel's usual shape, so that one statement's result is another's operand."""
        rows, columns = self.shape if self.chance(85) else (self.between(1, 4), self.between(2, 70))
        if may_be_dn and self.has("dn", 35):
            return Kind(dtype, [columns, self.pick(rows, rows, 1)], "DN")
        return Kind(dtype, [rows, columns])

    def argument(self, stem, dtype, shape):
        """A tensor parameter, whose axes may be unknown to the compiler."""
        name = self.tensor(stem, dtype, shape).name
        if self.chance(30):
            axes = ", ".join(self.pick("pl.DYNAMIC", "pl.DYNAMIC", "pl.STATIC", str(n)) for n in shape)
            self.parameters[name], self.shapes[name] = f"pl.Tensor[[{axes}], {dtype.spelling}]", shape
        return name
