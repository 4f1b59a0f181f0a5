"""`Lanes`: a typed value of any width, whose Python operators emit LLVM instructions.

Operators are the machine's, not the device's: integers wrap, a shift count must be below the width, and
only FP32 and FP64 have float arithmetic. Narrower floats are carried as their bits, because LLVM's `half`
is unreliable and because a NaN's payload must survive a move. Python numbers take the dtype of the other
operand, and a width of 1 is broadcast.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import TypeAlias

from llvmlite import ir

from simtemu.codegen import target
from simtemu.ir.types import BOOL, FP32, FP64, INT32, UINT8, DType, integer

Operand: TypeAlias = "Lanes | int | float"
_NATIVE_FLOATS = {FP32: ir.FloatType(), FP64: ir.DoubleType()}


@cache
def llvm_type(dtype: DType, width: int = 1) -> ir.Type:
    element = _NATIVE_FLOATS.get(dtype) or ir.IntType(1 if dtype is BOOL else 8 * dtype.size)
    return element if width == 1 else ir.VectorType(element, width)


def float_bits(value: float, dtype: DType) -> int:
    """The bits of the nearest FP32 or FP64, whether or not the host flushes subnormals."""
    double: int = struct.unpack("<Q", struct.pack("<d", value))[0]
    if dtype is FP64:
        return double
    sign = double >> 63 << 31
    if abs(value) < 2.0**-126:
        return sign | round(abs(value) * 2.0**149)
    if abs(value) >= 2.0**128 - 2.0**103:
        return sign | 0x7F800000
    return int(struct.unpack("<I", struct.pack("<f", value))[0])


def _encoded(value: int | float, dtype: DType) -> int:
    if dtype in _NATIVE_FLOATS:
        return float_bits(value, dtype)
    if isinstance(value, float):
        raise TypeError(f"{value} is not a constant of {dtype}, which takes an integer or its bits")
    return int(value) % (2 if dtype is BOOL else 1 << 8 * dtype.size)


class _Literal(ir.Constant):
    """A constant that is spelled already. llvmlite's own builds an object for each lane."""

    def __init__(self, llvm: ir.Type, text: str) -> None:
        self.type, self.constant = llvm, text

    def _get_reference(self) -> str:
        return str(self.constant)


@lru_cache(maxsize=4096)
def _literal(bits: int | tuple[int, ...], dtype: DType, width: int) -> ir.Constant:
    element = llvm_type(dtype)

    def spelled(pattern: int) -> str:
        return f"bitcast (i{dtype.bits} {pattern} to {element})" if dtype in _NATIVE_FLOATS else str(pattern)

    if isinstance(bits, tuple):
        text = f"<{', '.join(f'{element} {spelled(pattern)}' for pattern in bits)}>"
    else:
        text = spelled(bits) if width == 1 else f"splat ({element} {spelled(bits)})"
    return _Literal(llvm_type(dtype, width), text)


@lru_cache(maxsize=512)
def _shuffle_mask(indices: tuple[int, ...]) -> ir.Constant:
    return ir.Constant(ir.VectorType(llvm_type(INT32), len(indices)), list(indices))


class Assembler:
    """Emits instructions at one point of a function. That is all `Lanes` need; `Code` adds control flow."""

    def __init__(self, builder: ir.IRBuilder, *, owns_float_mode: bool = True) -> None:
        self.builder = builder
        self.owns_float_mode = owns_float_mode
        """False within a user's function, whose thread may be flushing subnormals."""

    def lanes(self, value: Operand | Sequence[int | float], dtype: DType) -> Lanes:
        """A Python number, or one for each lane, as a constant. `Lanes` pass through."""
        return value if isinstance(value, Lanes) else Lanes.constant(self, value, dtype)

    def call_declared(self, name: str, result: ir.Type, values: Sequence[ir.Value]) -> ir.Value:
        """Call an LLVM intrinsic or a function of the C library."""
        module = self.builder.module
        function = module.globals.get(name)
        if function is None:
            function = ir.Function(module, ir.FunctionType(result, [value.type for value in values]), name)
        return self.builder.call(function, values)


class Lanes:
    __slots__ = ("code", "dtype", "known", "value", "width")
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, code: Assembler, value: ir.Value, dtype: DType, known: int | None = None) -> None:
        self.code = code
        self.value = value
        self.dtype = dtype
        self.width: int = getattr(value.type, "count", 1)
        self.known = known
        """The bits of every lane, if they are one constant."""

    @staticmethod
    def constant(code: Assembler, value: int | float | Sequence[int | float], dtype: DType) -> Lanes:
        if isinstance(value, int | float):
            bits = _encoded(value, dtype)
            return Lanes(code, _literal(bits, dtype, 1), dtype, bits)
        if len(value) == 1:
            return Lanes.constant(code, value[0], dtype)
        return Lanes(code, _literal(tuple(_encoded(item, dtype) for item in value), dtype, len(value)), dtype)

    def like(self, value: Operand) -> Lanes:
        return value if isinstance(value, Lanes) else Lanes.constant(self.code, value, self.dtype)

    def __bool__(self) -> bool:
        raise TypeError("Lanes have no truth value while code is generated: use where()")

    # Types.

    def view(self, dtype: DType) -> Lanes:
        """The same bits as another type. The width changes to keep their number."""
        llvm = llvm_type(dtype, _bit_count(self.dtype) * self.width // _bit_count(dtype))
        if self.known is not None and _bit_count(dtype) == _bit_count(self.dtype):
            return Lanes(self.code, _literal(self.known, dtype, self.width), dtype, self.known)
        return Lanes(self.code, self.code.builder.bitcast(self.value, llvm), dtype)

    @property
    def bits(self) -> Lanes:
        """The lanes as unsigned integers of their own size."""
        return self.to(UINT8) if self.dtype is BOOL else self.view(integer(8 * self.dtype.size))

    def to(self, dtype: DType) -> Lanes:
        """C's conversion among BOOL, integers, FP32 and FP64. A float must fit the integer it becomes."""
        source, builder = self.dtype, self.code.builder
        if dtype is source:
            return self
        if dtype is BOOL:
            return self != 0
        if any(end.kind == "storage" or (end.is_float and end.bits == 16) for end in (source, dtype)):
            raise TypeError(f"{source} to {dtype} is not a machine conversion: use casts.convert")
        if source.is_float and dtype.is_float:
            emit = builder.fpext if dtype.bits > source.bits else builder.fptrunc
        elif source.is_float:
            emit = builder.fptosi if dtype.is_signed else builder.fptoui
        elif dtype.is_float:
            emit = builder.sitofp if source.is_signed else builder.uitofp
        elif self.known is not None:
            return Lanes.constant(self.code, source.wrap(self.known), dtype).broadcast(self.width)
        elif dtype.bits < source.bits:
            emit = builder.trunc
        else:
            emit = builder.sext if source.is_signed else builder.zext
        return Lanes(self.code, emit(self.value, llvm_type(dtype, self.width)), dtype)

    # Lanes.

    def broadcast(self, width: int) -> Lanes:
        if self.width == width:
            return self
        if self.width != 1:
            raise TypeError(f"cannot broadcast {self.width} lanes to {width}")
        if self.known is not None:
            return Lanes(self.code, _literal(self.known, self.dtype, width), self.dtype, self.known)
        return self.like(0).broadcast(width).with_lane(0, self).shuffle([0] * width)

    def __getitem__(self, lane: Lanes | int) -> Lanes:
        if self.width == 1:
            return self
        return self._new(self.code.builder.extract_element(self.value, self._index(lane)))

    def with_lane(self, lane: Lanes | int, element: Operand) -> Lanes:
        if self.width == 1:
            return self.like(element)
        insert = self.code.builder.insert_element
        return self._new(insert(self.value, self.like(element).value, self._index(lane)))

    def shuffle(self, indices: Sequence[int], more: Operand | None = None) -> Lanes:
        """The lanes at constant `indices`, counting on into `more`."""
        first, second = self._paired(self if more is None else more)
        if len(indices) == 1:
            return (first, second)[indices[0] // first.width][indices[0] % first.width]
        if first.width == 1:
            return first.broadcast(2).with_lane(1, second).shuffle(indices)
        mask = _shuffle_mask(tuple(indices))
        # A plain slice is safe. Any other shuffle of 64 or more byte lanes needs its operands fenced.
        wide_bytes = _bit_count(self.dtype) == 8 and max(first.width, len(indices)) >= 64
        if not wide_bytes or all(high - low == 1 for low, high in pairwise(indices)):
            return self._new(self.code.builder.shuffle_vector(first.value, second.value, mask))
        # The result is fenced too, since LLVM would move a later operation in front of the shuffle.
        operands = first.fenced().value, second.fenced().value
        return self._new(self.code.builder.shuffle_vector(*operands, mask)).fenced()

    def fenced(self) -> Lanes:
        """The same bits, opaque to LLVM's optimiser on AVX-512. No float arithmetic runs, so NaNs stay.

        For that target, LLVM 22 loops forever on some shuffles of the result of an operation on 64 bytes.
        `shuffle` fences bytes itself, but wider lanes that may be a view of bytes are the caller's to fence.
        LLVM also aborts on some extensions to 64 bits, once it has found that few of their lanes are used.
        """
        if self.known is not None or not target.has_mask_registers():
            return self
        # The intrinsic takes only floats, so lanes that do not fill whole words are widened first.
        if self.dtype.size * self.width % FP32.size:
            return self.bits.to(INT32).fenced().to(self.bits.dtype).view(self.dtype)
        return self.view(FP32).intrinsic("arithmetic.fence").view(self.dtype)

    def reduce(self, operation: str) -> Lanes:
        """Integer or BOOL lanes folded by "add", "and", "or", "min" or "max"."""
        if self.width == 1:
            return self
        if operation in ("min", "max"):
            operation = ("s" if self.dtype.is_signed else "u") + operation
        name = f"llvm.vector.reduce.{operation}.{self._mangled()}"
        return self._new(self.code.call_declared(name, llvm_type(self.dtype), [self.value]))

    def intrinsic(self, name: str, *others: Operand, flags: Sequence[bool] = ()) -> Lanes:
        """The lane-wise `llvm.<name>`, such as "sqrt", "fma" or "ctpop". `flags` are trailing i1 operands."""
        operands = [self, *map(self.like, others)]
        width = max(operand.width for operand in operands)
        operands = [operand.broadcast(width) for operand in operands]
        values = [operand.value for operand in operands] + [_literal(int(flag), BOOL, 1) for flag in flags]
        return self._new(
            self.code.call_declared(f"llvm.{name}.{operands[0]._mangled()}", values[0].type, values)
        )

    # Arithmetic.

    def __add__(self, other: Operand) -> Lanes:
        return self._binary(other, "add", "fadd")

    def __sub__(self, other: Operand) -> Lanes:
        return self._binary(other, "sub", "fsub")

    def __mul__(self, other: Operand) -> Lanes:
        return self._binary(other, "mul", "fmul")

    def __truediv__(self, other: Operand) -> Lanes:
        """For integers, C's quotient. The divisor is neither 0, nor -1 under the lowest number."""
        return self._binary(other, "sdiv" if self.dtype.is_signed else "udiv", "fdiv")

    def __mod__(self, other: Operand) -> Lanes:
        """C's `%` or `fmod`."""
        return self._binary(other, "srem" if self.dtype.is_signed else "urem", "frem")

    def __and__(self, other: Operand) -> Lanes:
        return self._binary(other, "and_")

    def __or__(self, other: Operand) -> Lanes:
        return self._binary(other, "or_")

    def __xor__(self, other: Operand) -> Lanes:
        return self._binary(other, "xor")

    def __lshift__(self, other: Operand) -> Lanes:
        return self._binary(other, "shl")

    def __rshift__(self, other: Operand) -> Lanes:
        return self._binary(other, "ashr" if self.dtype.is_signed else "lshr")

    __radd__, __rmul__, __rand__, __ror__, __rxor__ = __add__, __mul__, __and__, __or__, __xor__

    def __rsub__(self, other: int | float) -> Lanes:
        return self.like(other) - self

    def __rtruediv__(self, other: int | float) -> Lanes:
        return self.like(other) / self

    def __rlshift__(self, other: int) -> Lanes:
        return self.like(other) << self

    def __rrshift__(self, other: int) -> Lanes:
        return self.like(other) >> self

    def __invert__(self) -> Lanes:
        return self ^ -1

    def __neg__(self) -> Lanes:
        return self._new(self.code.builder.fneg(self.value)) if self.dtype in _NATIVE_FLOATS else 0 - self

    def __abs__(self) -> Lanes:
        return (
            self.intrinsic("fabs") if self.dtype in _NATIVE_FLOATS else self.intrinsic("abs", flags=[False])
        )

    def min(self, other: Operand) -> Lanes:
        """For floats, `other` if either is NaN. So too `max`."""
        if self.dtype.is_float:
            return where(self < other, self, other)
        return self.intrinsic("smin" if self.dtype.is_signed else "umin", other)

    def max(self, other: Operand) -> Lanes:
        if self.dtype.is_float:
            return where(self > other, self, other)
        return self.intrinsic("smax" if self.dtype.is_signed else "umax", other)

    def clamp(self, low: Operand, high: Operand) -> Lanes:
        return self.max(low).min(high)

    # Comparisons follow IEEE 754: only `!=` is true of a NaN.

    def __eq__(self, other: Operand) -> Lanes:  # type: ignore[override]
        return self._compare("==", other)

    def __ne__(self, other: Operand) -> Lanes:  # type: ignore[override]
        return self._compare("!=", other)

    def __lt__(self, other: Operand) -> Lanes:
        return self._compare("<", other)

    def __le__(self, other: Operand) -> Lanes:
        return self._compare("<=", other)

    def __gt__(self, other: Operand) -> Lanes:
        return self._compare(">", other)

    def __ge__(self, other: Operand) -> Lanes:
        return self._compare(">=", other)

    def is_nan(self) -> Lanes:
        return self != self

    def is_infinite(self) -> Lanes:
        return abs(self) == math.inf

    def _new(self, value: ir.Value) -> Lanes:
        return Lanes(self.code, value, self.dtype)

    def _index(self, lane: Lanes | int) -> ir.Value:
        return lane.value if isinstance(lane, Lanes) else ir.Constant(llvm_type(INT32), lane)

    def _mangled(self) -> str:
        element = f"{'f' if self.dtype in _NATIVE_FLOATS else 'i'}{_bit_count(self.dtype)}"
        return element if self.width == 1 else f"v{self.width}{element}"

    def _paired(self, other: Operand) -> tuple[Lanes, Lanes]:
        other = self.like(other)
        if other.dtype is not self.dtype:
            raise TypeError(f"operands differ: {self.dtype} and {other.dtype}")
        width = max(self.width, other.width)
        return self.broadcast(width), other.broadcast(width)

    def _is_native_float(self) -> bool:
        if self.dtype.is_float and self.dtype not in _NATIVE_FLOATS:
            raise TypeError(f"{self.dtype} is carried as bits: widen it first")
        return self.dtype.is_float

    def _binary(self, other: Operand, integer_name: str, float_name: str = "") -> Lanes:
        a, b = self._paired(other)
        emit = getattr(self.code.builder, float_name if self._is_native_float() else integer_name)
        return self._new(emit(a.value, b.value))

    def _compare(self, relation: str, other: Operand) -> Lanes:
        a, b = self._paired(other)
        builder = self.code.builder
        if self._is_native_float():
            emit = builder.fcmp_unordered if relation == "!=" else builder.fcmp_ordered
        else:
            emit = builder.icmp_signed if self.dtype.is_signed else builder.icmp_unsigned
        return Lanes(self.code, emit(relation, a.value, b.value), BOOL)


def _bit_count(dtype: DType) -> int:
    return 1 if dtype is BOOL else 8 * dtype.size


def where(condition: Lanes | bool, chosen: Operand, otherwise: Operand) -> Lanes:
    """`chosen` in the lanes where the condition holds. At least one of the two must be `Lanes`."""
    typed = chosen if isinstance(chosen, Lanes) else otherwise
    assert isinstance(typed, Lanes)
    a, b = typed.like(chosen)._paired(otherwise)
    if not isinstance(condition, Lanes):
        return a if condition else b
    width = max(a.width, condition.width)
    if condition.known is not None:
        return (a if condition.known else b).broadcast(width)
    return a._new(a.code.builder.select(condition.value, a.broadcast(width).value, b.broadcast(width).value))


def concatenate(parts: Sequence[Lanes]) -> Lanes:
    """Parts of one width, a power of two of them, as one value."""
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [low.shuffle(range(2 * low.width), high) for low, high in pairs]
    return parts[0]
