"""What the functions of one kernel share: its geometry, its features and its memory."""

import itertools
import math
from typing import NamedTuple

from tests.fuzz.evaluator.scalars import BOOL, DTYPES, F32, I32, I64, INTEGERS, U32, DType

BLOCKS = [
    *[(count,) for count in (1, 5, 31, 32, 32, 33, 40, 64, 64, 64, 70, 96, 128)],
    *[(8, 4), (16, 4), (4, 16), (32, 2), (64, 2), (5, 7), (3, 11), (1, 40), (2, 33), (48, 2), (33, 2)],
    *[(4, 4, 4), (2, 3, 7), (8, 2, 3), (32, 1, 2), (1, 16, 3)],
]
# A kernel uses a random few of these, since one feature can hide the faults of another.
FEATURES = ["warp", "barrier", "atomic", "call", "tuple", "math", "jump", "alias", "float", "stray", "index"]
SPARE = 3
"""Unused slots of each thread, so that a shifted alias still reaches only that thread's elements."""


class Tensor(NamedTuple):
    name: str
    dtype: DType
    shape: list

    @property
    def size(self):
        return math.prod(self.shape)


class Owned(NamedTuple):
    """A tensor where each thread has its own slots. `pattern` subscripts it, by `{gid}` and `{slot}`."""

    tensor: Tensor
    pattern: str
    names: list

    @property
    def dtype(self):
        return self.tensor.dtype


class Choices:
    """The random choices that every kind of kernel needs, and the kernel's parameters."""

    def __init__(self, random):
        self.random = random
        self._serials = itertools.count()
        self.parameters = {}
        """The annotation of each kernel parameter."""
        self.arguments = {}

    def between(self, low, high):
        return self.random.randint(low, high)

    def pick(self, *options):
        return options[self.between(0, len(options) - 1)]

    def chance(self, percent):
        return self.between(0, 99) >= 100 - percent

    def weighted(self, weights):
        ticket = self.between(1, sum(weights.values()))
        totals = itertools.accumulate(weights.values())
        return next(option for option, total in zip(weights, totals, strict=True) if ticket <= total)

    def name(self, stem):
        return f"{stem}{next(self._serials)}"

    def tensor(self, stem, dtype, shape, fill=None):
        tensor = Tensor(self.name(stem), dtype, shape)
        self.parameters[tensor.name] = f"pl.Tensor[{shape}, {dtype.spelling}]"
        self.arguments[tensor.name] = fill or self.pick("small", "wild")
        return tensor

    def real(self):
        return self.pick(1.0, 0.5, 2.0, -1.5, 0.1, 3.0, -7.25, 100.0, 0.0, 1e-7, 1000.5, 16384.0)

    def options(self):
        return {"workers": self.pick(1, 2, 5), "schedule_seed": self.pick(None, self.between(0, 99))}


class Plan(Choices):
    def __init__(self, random, subject="threads"):
        super().__init__(random)
        self.subject = subject
        self.features = {feature for feature in FEATURES if self.chance(40)}
        self.walks_rows = self.chance({"threads": 25, "overlaps": 70, "groups": 0, "idioms": 0}[subject])
        """Whether to favour loops that can run one lane at a time: each thread streams through its row."""
        if self.walks_rows:
            self.features -= {"warp", "atomic", "index"}
        self.is_large = self.chance(10)
        """Compiling is most of a trial's time, and most faults show in a few lines."""
        self.spelling = self.pick("direct", "direct", "bracket", "launch")
        self.threads = self.pick(*BLOCKS)
        if subject != "threads" and self.chance(50):
            self.threads = self.pick((32,), (32,), (64,), (96,), (128,), (16, 4))
        grids = [(1,), (1,), (2,), (3,)] + [(2, 2), (1, 1, 3), (1, 2, 2)] * (self.spelling == "direct")
        self.block_size = math.prod(self.threads)
        self.grid = self.pick(*(grid for grid in grids if math.prod(grid) * self.block_size <= 200))
        self.total = self.block_size * math.prod(self.grid)
        self.slots = self.pick(5, 8, 13, 16) if self.total > 70 else self.pick(4, 8, 13, 32, 37, 37, 70)
        dtypes = [dtype for dtype in DTYPES.values() if "float" in self.features or not dtype.is_float]
        self.dtypes = [I64, self.pick(I32, U32), self.pick(*dtypes), self.pick(*dtypes)]
        self.dtypes += [F32] * ("float" in self.features)
        self.tiles = []
        self.definitions = []
        self.inputs = []
        self.outputs = []
        self.scalars = {}

    def dtype(self):
        return self.pick(*self.dtypes)

    def integer_dtype(self):
        return self.pick(*(dtype for dtype in self.dtypes if dtype.is_integer))

    def alias(self, tensor, shift):
        return self.tensor("alias", tensor.dtype, tensor.shape, (tensor.name, shift)).name

    def input(self, dtype):
        """A tensor that nothing writes."""
        known = [tensor for tensor in self.inputs if tensor.dtype is dtype]
        if known and self.chance(75):
            return self.pick(*known)
        total, slots = self.total, self.slots
        shapes = [[total], [total + 7], [total, slots], [slots, total], [total * slots], [total * 4]]
        shapes += [[37], [64], [256], [3, 5, 16]] + [[total, slots]] * 30 * self.walks_rows
        shapes += (
            [[total, 512]] * 8 * (self.walks_rows and total <= 70)
        )  # A pitch that crowds the CPU's cache.
        self.inputs.append(self.tensor("src", dtype, self.pick(*shapes)))
        return self.inputs[-1]

    def output(self, dtype):
        known = [output for output in self.outputs if output.dtype is dtype]
        if known and self.chance(40 if self.walks_rows else 85):
            return self.pick(*known)
        rows, owner = self._ownership()
        width = self.slots + SPARE * ("alias" in self.features)
        layouts = [
            ([rows, width], f"{owner}, {{slot}}", 1),
            ([rows * width], f"{owner} * {width} + {{slot}}", 1),
            ([width, rows], f"{{slot}}, {owner}", rows),
            ([width * rows], f"{{slot}} * {rows} + {owner}", rows),
        ]
        shape, pattern, slot_stride = self.pick(*layouts[: 2 if self.walks_rows else 4])
        tensor = self.tensor("out", dtype, shape)
        names = [tensor.name]
        if "alias" in self.features:
            names.append(self.alias(tensor, self.between(0, SPARE) * slot_stride))
        self.outputs.append(Owned(tensor, pattern, names))
        return self.outputs[-1]

    def scratch(self):
        """Like `output`, in a tile."""
        columns = max(self.block_size, 2)  # SIMT code warns of a tile that is one column.
        shape, pattern = self.pick(
            ([self.block_size, self.slots], "tid, {slot}"), ([self.slots, columns], "{slot}, tid")
        )
        self.tiles.append(Tensor(self.name("tile"), self.dtype(), shape))
        return Owned(self.tiles[-1], pattern, [self.tiles[-1].name])

    def _ownership(self):
        """A number of rows, and a one-to-one map from threads to them."""
        total = self.total
        kind = self.weighted({"same": 8, "reversed": 2, "rotated": 1, "xor": 1, "spread": 1, "scattered": 1})
        if kind == "scattered":
            return (
                total,
                f"{self.tensor('order', self.pick(I32, U32, I64), [total], 'permutation').name}[{{gid}}]",
            )
        return {
            "same": (total, "{gid}"),
            "reversed": (total, f"({total - 1} - {{gid}})"),
            "rotated": (total, f"(({{gid}} + {self.between(1, 40)}) % {total})"),
            "xor": (total + -total % 64, f"({{gid}} ^ {self.pick(1, 7, 16, 31, 32, 45)})"),
            "spread": (total * 2, "({gid} * 2 + 1)"),
        }[kind]

    def shared(self, dtype):
        """An element for each thread, which all of its block may read. Gives a name and the first index."""
        if self.spelling != "direct" and self.chance(75):
            self.tiles.append(Tensor(self.name("tile"), dtype, [1, self.block_size]))
            return self.tiles[-1].name, "0"
        return self.tensor("shared", dtype, [math.prod(self.grid), self.block_size]).name, "bid"

    def scalar(self, dtype):
        """A scalar parameter of the kernel."""
        known = [name for name, other in self.scalars.items() if other is dtype]
        if known and self.chance(60):
            return self.pick(*known)
        name = self.name("arg")
        self.scalars[name], self.parameters[name] = dtype, dtype.spelling
        if dtype in INTEGERS:
            self.arguments[name] = self.number(dtype)
        else:
            self.arguments[name] = self.chance(50) if dtype is BOOL else self.real()
        return name

    def number(self, dtype=I64):
        """Mostly small; otherwise so near a limit of some type that adding a thread index crosses it."""
        if self.chance(70):
            number = self.pick(self.between(0, 8), self.between(-40, 70), 1 << self.between(0, 7), self.total)
        else:
            limit = self.pick(2**31, 2**32, 2**31, 2**32, 2**7, 2**8, 2**15, 2**16, 2**24, 2**40, 2**63)
            number = self.pick(limit, limit, -limit) + self.pick(0, -1, -32, -16, self.between(-70, 8))
        return (number - dtype.low) % 2**dtype.bits + dtype.low
