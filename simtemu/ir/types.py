"""Element types. Each exists once, so they compare by identity."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal


@dataclass(frozen=True, eq=False)
class DType:
    """An element type, such as `pl.DT_FP32`. A "storage" type has no arithmetic."""

    name: str
    kind: Literal["bool", "signed", "unsigned", "float", "storage"]
    bits: int

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"pl.DT_{self.name}"

    def __reduce__(self) -> str:
        return self.name

    @cached_property
    def is_integer(self) -> bool:
        return self.kind in ("signed", "unsigned")

    @cached_property
    def is_signed(self) -> bool:
        return self.kind == "signed"

    @cached_property
    def is_float(self) -> bool:
        return self.kind == "float"

    @cached_property
    def size(self) -> int:
        """The bytes of one unpacked element: 1 for a 4-bit type."""
        return (self.bits + 7) // 8

    @cached_property
    def lowest(self) -> int:
        return -(1 << self.bits - 1) if self.is_signed else 0

    @cached_property
    def highest(self) -> int:
        return self.lowest + (1 << self.bits) - 1

    def holds(self, low: int, high: int | None = None) -> bool:
        """Whether this integer type holds `low`, or all of `low..high`."""
        return self.lowest <= low and (low if high is None else high) <= self.highest

    def wrap(self, value: int) -> int:
        return (value - self.lowest) % (1 << self.bits) + self.lowest


BOOL = DType("BOOL", "bool", 1)
INT8 = DType("INT8", "signed", 8)
INT16 = DType("INT16", "signed", 16)
INT32 = DType("INT32", "signed", 32)
INT64 = DType("INT64", "signed", 64)
UINT8 = DType("UINT8", "unsigned", 8)
UINT16 = DType("UINT16", "unsigned", 16)
UINT32 = DType("UINT32", "unsigned", 32)
UINT64 = DType("UINT64", "unsigned", 64)
FP16 = DType("FP16", "float", 16)
BF16 = DType("BF16", "float", 16)
FP32 = DType("FP32", "float", 32)
FP8E4M3FN = DType("FP8E4M3FN", "storage", 8)
FP8E5M2 = DType("FP8E5M2", "storage", 8)
FP8E8M0 = DType("FP8E8M0", "storage", 8)
HF8 = DType("HF8", "storage", 8)
INT4 = DType("INT4", "storage", 4)
UINT4 = DType("UINT4", "storage", 4)
FP4 = DType("FP4", "storage", 4)
FP4E2M1 = DType("FP4E2M1", "storage", 4)
FP4E1M2 = DType("FP4E1M2", "storage", 4)
HF4 = DType("HF4", "storage", 4)

# Kernels cannot name these. Routines use them for exact intermediate results.
FP64 = DType("FP64", "float", 64)
INT128 = DType("INT128", "signed", 128)
UINT128 = DType("UINT128", "unsigned", 128)

HALVES = (FP16, BF16)
FLOATS = (FP16, BF16, FP32)
SIGNED = (INT8, INT16, INT32, INT64)
UNSIGNED = (UINT8, UINT16, UINT32, UINT64)
INTEGERS = SIGNED + UNSIGNED
PUBLIC = (BOOL, *INTEGERS, *FLOATS, FP8E4M3FN, FP8E5M2, FP8E8M0, HF8, INT4, UINT4, FP4, FP4E2M1, FP4E1M2, HF4)

WARP_SIZE = 32
ALL_LANES = (1 << WARP_SIZE) - 1
MAX_THREADS = 2048
MAX_BLOCKS = 65535

_INTEGERS = {(dtype.bits, dtype.is_signed): dtype for dtype in (*INTEGERS, INT128, UINT128)}


def warps_of(threads: int) -> int:
    return -(-threads // WARP_SIZE)


def integer(bits: int, signed: bool = False) -> DType:
    return _INTEGERS[bits, signed]
