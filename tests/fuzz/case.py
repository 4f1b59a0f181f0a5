"""A case is the text of a module: a function named `kernel`, and a dict `LAUNCH` that says how to run it.

    LAUNCH = {
        "grid": (2,),
        "threads": (8, 4),        # only for `mode="simt"`
        "options": {"workers": 2},
        "evaluator": "outer",     # for a kernel with tile operations or registers; or "cube"
        "shapes": {"x": [4, 8]},  # of tensors whose annotation does not say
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
from typing import NamedTuple
from unittest import mock

import ml_dtypes
import numpy as np
from coverage import Coverage

import simtemu
from simtemu.runtime import guesses
from simtemu.tools.coverage import feeding
from tests.fuzz.evaluator import products
from tests.fuzz.evaluator.expressions import dtype_named, items_of
from tests.fuzz.evaluator.machine import Fault, Storage, View
from tests.fuzz.evaluator.outer.core import Launch
from tests.fuzz.evaluator.outer.memory import ANY_NAN, decode
from tests.fuzz.evaluator.scalars import BF16, BOOL, F16, F32, convert, from_bits, is_any_nan, to_bits
from tests.fuzz.evaluator.statements import Program

MARGIN = 64
"""Elements on both sides of each tensor, which no launch may change."""
TIMEOUT = 20
_FLOAT_ARRAYS = {F16: np.float16, BF16: ml_dtypes.bfloat16, F32: np.float32}

MODES = {
    "plain": contextlib.nullcontext,
    "unoptimized": lambda: simtemu.options(optimize=False),
    "specialized": lambda: mock.patch.object(guesses, "LARGE_BYTES", 0),
    "sanitize": simtemu.sanitize,
    "profile": simtemu.profile,
    "trace": lambda: simtemu.trace(block=0, thread=0),
    "coverage": lambda: feeding(Coverage(data_file=None, config_file=False)),
}
"""The ways to launch a case. All must give the evaluator's result."""


class Result(NamedTuple):
    """What the evaluator expects of a launch that does not fault."""

    differences: object
    """A function that takes a storage's name and bits, and describes each wrong part."""
    false_findings: list
    """The kinds of sanitizer error for which the kernel gives no cause."""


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
        self.is_outer = "evaluator" in self.launch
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
        *axes, dtype = items_of(annotation.slice)
        shape, dtype = self.launch.get("shapes", {}).get(name) or ast.literal_eval(*axes), dtype_named(dtype)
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
        """A Result, or the Fault that ends the launch. Raises Unjudgeable."""
        if self.launch.get("evaluator") == "cube":
            return self._evaluate_cube()
        try:
            return self._evaluate_outer() if self.is_outer else self._evaluate_threads()
        except Fault as fault:
            return fault

    def _evaluate_threads(self):
        storages = {}
        for home, bits in self._memory().items():
            dtype = self.initial[home][0]
            storages[home] = Storage(dtype, _values(bits, dtype))
        arguments = {name: (repr(convert(*scalar)), scalar[1]) for name, scalar in self.scalars.items()}
        for name, (home, start, shape) in self.tensors.items():
            arguments[name] = View(storages[home], shape, start)
        ordered = [arguments[name] for name in self.names]
        self.program.run(ordered, self.launch["grid"], self.launch.get("threads"))
        races = [] if self.program.relies_on_lock_step else ["race"]
        undefined = [] if self.program.reads_inactive_lane else ["uninitialized-read"]
        return Result(lambda home, bits: _wrong_elements(home, storages[home], bits), [*undefined, *races])

    def _evaluate_outer(self):
        memory = {home: bits.view(np.uint8).tolist() for home, bits in self._memory().items()}
        arguments = {name: convert(*scalar) for name, scalar in self.scalars.items()}
        for name, (home, start, shape) in self.tensors.items():
            dtype = self.initial[home][0]
            arguments[name] = memory[home], start * dtype.size, dtype, shape
        launch = Launch(self.source, *self.launch["grid"])
        launch.run([arguments[name] for name in self.names])
        undefined = [] if launch.has_undefined else ["uninitialized-read"]
        return Result(lambda home, bits: _wrong_bytes(home, memory[home], bits), ["race", *undefined])

    def _evaluate_cube(self):
        memory = self._memory()
        nans = {home: np.zeros(len(bits), bool) for home, bits in memory.items()}
        arguments = {name: convert(*scalar) for name, scalar in self.scalars.items()}
        for name, (home, start, shape) in self.tensors.items():
            codes, any_nan = (
                each[home][start : start + math.prod(shape)].reshape(shape) for each in (memory, nans)
            )
            dtype = self.initial[home][0].spelling.removeprefix("pl.DT_")
            arguments[name] = products.Tensor(codes, dtype, any_nan)
        products.run(self.source, *self.launch["grid"], [arguments[name] for name in self.names])

        def differences(home, bits):
            with np.errstate(invalid="ignore"):
                is_right = np.where(
                    nans[home], np.isnan(bits.view(array_type(self.initial[home][0]))), bits == memory[home]
                )
            return [
                f"{home}[{at - MARGIN}] is {bits[at]:#x}, not {memory[home][at]:#x}"
                for at in np.flatnonzero(~is_right)
            ]

        return Result(differences, ["race", "uninitialized-read", "pipe-hazard", "sync-misuse"])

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

    def disagreement(self, expected, modes=MODES):
        """How simtemu first differs from what `evaluate` gave, or None. The text is `kind (mode): detail`."""
        for mode in modes:
            if complaint := self._complaint(expected, mode):
                return complaint.replace(":", f" ({mode}):", 1)
        return None

    def _complaint(self, expected, mode):
        try:
            with warnings.catch_warnings():
                # Only the evaluator of threads knows which kernels deserve a warning.
                action = "error" if self.program.is_portable and not self.is_outer else "ignore"
                warnings.simplefilter(action, simtemu.PortabilityWarning)
                with MODES[mode]() as report:
                    memory = self.run(self.source)
        except simtemu.KernelFault as fault:
            if not isinstance(expected, Fault):
                return f"false {fault.kind}: {fault}"
            is_right = (fault.kind, fault.block) == (expected.kind, expected.block)
            return None if is_right else f"wrong fault: expected {expected}, got {fault}"
        except Exception as error:
            return describe(error)
        if isinstance(expected, Fault):
            return f"missed fault: {expected}"
        for finding in report.findings if mode == "sanitize" else ():
            if finding.severity == "error" and finding.kind in expected.false_findings:
                return f"false {finding.kind}: {finding}"
        wrong = [text for home, bits in memory.items() for text in expected.differences(home, bits)]
        return f"wrong result: in {len(wrong)} places: {'; '.join(wrong[:4])}" if wrong else None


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


def _wrong_elements(name, storage, bits):
    pairs = zip(storage.values, _values(bits, storage.dtype), strict=True)
    return [
        f"{name}[{index - MARGIN}] is {got!r}, not {wanted!r}"
        for index, (wanted, got) in enumerate(pairs)
        if (wanted != got or wanted == 0) and not _matches(wanted, got, storage.dtype)
    ]


def _wrong_bytes(name, cells, bits):
    got = bits.view(np.uint8).tolist()
    nans = {markers[0]: dtype for dtype, markers in ANY_NAN.items()}
    for address, cell in enumerate(cells):
        where = f"byte {address - MARGIN * bits.itemsize} of {name}"
        if cell >= 0 and cell != got[address]:
            yield f"{where} is {got[address]:#04x}, not {cell:#04x}"
        elif (dtype := nans.get(cell)) and cells[address : address + dtype.size] == ANY_NAN[dtype]:
            if not math.isnan(*decode(got[address : address + dtype.size], dtype)):
                yield f"{where} does not start a NaN of {dtype}"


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


def disagreement(source, modes=MODES):
    case = Case(source)
    return case.disagreement(case.evaluate(), modes)
