"""A case is the text of a module: a function named `kernel`, and a dict `LAUNCH` that says how to run it.

    LAUNCH = {
        "grid": (2,),
        "threads": (8, 4),        # only for `mode="simt"`
        "options": {"workers": 2},
        "tool": "sanitize",       # optional; no tool may change the result
        "arguments": {
            "n": 7,               # a scalar
            "x": "small",         # a tensor, and how to fill it
            "y": ("x", 3),        # a tensor that starts 3 elements into `x`
        },
    }

A tensor that `arguments` leaves out is filled with "wild" values.
"""

import ast
import contextlib
import linecache
import math
import traceback
import warnings
import zlib

import ml_dtypes
import numpy as np

import simtemu
from tests.fuzz.evaluator.expressions import dtype_named
from tests.fuzz.evaluator.machine import OutOfBounds, Storage, View
from tests.fuzz.evaluator.scalars import BF16, BOOL, F16, F32, convert, from_bits, is_any_nan, to_bits
from tests.fuzz.evaluator.statements import Program

MARGIN = 64
"""Elements on both sides of each tensor, which no launch may change."""
TIMEOUT = 20
_FLOAT_ARRAYS = {F16: np.float16, BF16: ml_dtypes.bfloat16, F32: np.float32}

_TOOLS = {
    None: contextlib.nullcontext,
    "sanitize": simtemu.sanitize,
    "profile": simtemu.profile,
    "trace": lambda: simtemu.trace(block=0, thread=0),
}


def array_type(dtype):
    return np.dtype(_FLOAT_ARRAYS.get(dtype, dtype.name.lower()))


def _fill(kind, dtype, count, random):
    """Bit patterns."""
    unsigned = np.dtype(f"uint{dtype.bits}")
    if kind == "permutation":
        return random.permutation(count).astype(unsigned)
    if kind == "offsets":
        return np.cumsum(random.choice([0, 0, 1, 1, 2, 3, 5, 9, 37], count)).astype(unsigned)
    if dtype is BOOL:
        return random.integers(0, 2, count, unsigned)
    small = random.integers(-4 if dtype.low else 0, 13, count)
    edges = np.array([0, 1, -1, -2, 2 ** (dtype.bits - 1) - 1, -(2 ** (dtype.bits - 1)), 2**31, 2**32 - 1])
    if dtype.is_float:
        small = random.integers(-40, 40, count) / random.choice([1, 2, 3, 8], count)
        edges = np.array([0.0, -0.0, math.inf, -math.inf, math.nan, 65504.0, 2.0**-24, 0.5])
    small, edges = (values.astype(array_type(dtype)).view(unsigned) for values in (small, edges))
    if kind == "small":
        return small
    anything = random.integers(0, 2**dtype.bits, count, unsigned)
    return np.choose(random.integers(0, 3, count), [small, random.choice(edges, count), anything])


class Case:
    def __init__(self, source):
        self.source = source
        self.program = Program(ast.parse(source))
        self.launch = self.program.constants["LAUNCH"]
        self.scalars = {}
        self.tensors = {}
        """For each tensor: the tensor whose storage it lies in, its start there, and its shape."""
        self.initial = {}
        """For each storage: its dtype and its bits."""
        self.names = [parameter.arg for parameter in self.program.functions["kernel"].args.args]
        for parameter in self.program.functions["kernel"].args.args:
            self._declare(parameter.arg, parameter.annotation)

    def _declare(self, name, annotation):
        given = self.launch.get("arguments", {}).get(name, "wild")
        if not isinstance(annotation, ast.Subscript):
            self.scalars[name] = given, dtype_named(annotation)
            return
        shape, dtype = ast.literal_eval(annotation.slice.elts[0]), dtype_named(annotation.slice.elts[1])
        home, start = given if isinstance(given, tuple) else (name, 0)
        self.tensors[name] = home, MARGIN + start, shape
        if home not in self.initial:
            random = np.random.default_rng(zlib.crc32(home.encode()))
            self.initial[home] = dtype, _fill(given, dtype, math.prod(shape), random)
        bits = self.initial[home][1]
        self.initial[home] = dtype, np.resize(bits, max(len(bits), start + math.prod(shape)))

    def _memory(self):
        return {home: np.pad(bits, MARGIN, constant_values=1) for home, (_, bits) in self.initial.items()}

    def evaluate(self):
        """The storage after the launch, or the fault that ends it. Raises Unjudgeable."""
        storages = {}
        for home, bits in self._memory().items():
            dtype = self.initial[home][0]
            storages[home] = Storage(dtype, _values(bits, dtype))
        arguments = {name: (repr(convert(*scalar)), scalar[1]) for name, scalar in self.scalars.items()}
        for name, (home, start, shape) in self.tensors.items():
            arguments[name] = View(storages[home], shape, start)
        try:
            ordered = [arguments[name] for name in self.names]
            self.program.run(ordered, self.launch["grid"], self.launch.get("threads"))
        except OutOfBounds as fault:
            return fault
        return storages

    def run(self, source, timeout=TIMEOUT):
        """Launches a source's `kernel` in simtemu, on this case's arguments. Gives the storage's bits."""
        memory = self._memory()
        arguments = {name: value for name, (value, _) in self.scalars.items()}
        for name, (home, start, shape) in self.tensors.items():
            elements = memory[home][start : start + math.prod(shape)]
            arguments[name] = elements.view(array_type(self.initial[home][0])).reshape(shape)
        grid, threads = self.launch["grid"], self.launch.get("threads")
        with imported(source) as module, simtemu.options(timeout=timeout, **self.launch.get("options", {})):
            module["kernel"][(grid, threads) if threads else grid[0]](*map(arguments.get, self.names))
        return memory

    def disagreement(self, expected):
        """How simtemu differs from what `evaluate` gave, or None. The text starts with a kind and `:`."""
        faulting_block = expected.block if isinstance(expected, OutOfBounds) else None
        try:
            with warnings.catch_warnings():
                action = "error" if self.program.is_portable else "ignore"
                warnings.simplefilter(action, simtemu.PortabilityWarning)
                with _TOOLS[self.launch.get("tool")]() as report:
                    memory = self.run(self.source)
        except simtemu.KernelFault as fault:
            if (fault.kind, fault.block) == ("out-of-bounds", faulting_block):
                return None
            return f"false {fault.kind}: expected a fault in block {faulting_block}, got {fault}"
        except Exception as error:
            return describe(error)
        if faulting_block is not None:
            return f"missed fault: {expected}"
        for finding in getattr(report, "findings", ()):
            if finding.severity == "error" and finding.kind in ("race", "uninitialized-read"):
                return f"false {finding.kind}: {finding}"
        differences = (_difference(home, expected[home], bits) for home, bits in memory.items())
        return next(filter(None, differences), None)


def describe(error):
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__} in {frame.name}: {''.join(traceback.format_exception(error)[-5:])}"


def _values(bits, dtype):
    with np.errstate(invalid="ignore"):
        array = bits.view(array_type(dtype))
        if not dtype.is_float:
            return (bits if dtype is BOOL else array).tolist()
        array = array.astype(np.float64)
    values = array.tolist()
    for index in np.flatnonzero(np.isnan(array)):
        values[index] = from_bits(int(bits[index]), dtype)
    return values


def _difference(name, storage, bits):
    pairs = zip(storage.values, _values(bits, storage.dtype), strict=True)
    wrong = [
        f"{name}[{index - MARGIN}] is {got!r}, not {wanted!r}"
        for index, (wanted, got) in enumerate(pairs)
        if (wanted != got or wanted == 0) and not _matches(wanted, got, storage.dtype)
    ]
    return f"wrong result: {len(wrong)} elements, by flat index: {'; '.join(wrong[:4])}" if wrong else None


def _matches(wanted, got, dtype):
    return math.isnan(got) if is_any_nan(wanted) else to_bits(wanted, dtype) == to_bits(got, dtype)


@contextlib.contextmanager
def imported(source):
    """The globals of a module with this source, which `inspect` can read meanwhile."""
    filename = f"case_{zlib.crc32(source.encode()):08x}.py"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    try:
        module = {"__name__": "case"}
        exec(compile(source, filename, "exec"), module)
        yield module
    finally:
        linecache.cache.pop(filename, None)


def disagreement(source):
    case = Case(source)
    return case.disagreement(case.evaluate())
