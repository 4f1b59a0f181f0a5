"""Binary float formats, as records. HF8 and E8M0 fit no such record, and live in `odd_formats`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from simtemu.ir import types as t


@dataclass(frozen=True)
class FloatFormat:
    exponent_bits: int
    mantissa_bits: int
    bias: int
    specials: Literal["inf and nan", "nan", "none"] = "inf and nan"

    @property
    def sign(self) -> int:
        return 1 << self.exponent_bits + self.mantissa_bits

    @property
    def nan(self) -> int:
        """The one NaN that conversions produce: positive, with every other bit set."""
        return self.sign - 1

    @property
    def largest(self) -> int:
        """The code of the largest finite value. The next code is inf, or else NaN."""
        reserved = {"inf and nan": 1 << self.mantissa_bits, "nan": 1, "none": 0}[self.specials]
        return self.sign - 1 - reserved

    @property
    def first_nan(self) -> int:
        return self.largest + (2 if self.specials == "inf and nan" else 1)


FORMATS = {
    t.FP64: FloatFormat(11, 52, bias=1023),
    t.FP32: FloatFormat(8, 23, bias=127),
    t.BF16: FloatFormat(8, 7, bias=127),
    t.FP16: FloatFormat(5, 10, bias=15),
    t.FP8E5M2: FloatFormat(5, 2, bias=15),
    t.FP8E4M3FN: FloatFormat(4, 3, bias=7, specials="nan"),
    t.FP4E2M1: FloatFormat(2, 1, bias=1, specials="none"),
    t.FP4E1M2: FloatFormat(1, 2, bias=1, specials="none"),
}
