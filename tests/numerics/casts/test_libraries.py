"""Casts to FP16, BF16 and FP32 equal those of other libraries, where their rules are the device's."""

import gfloat
import gfloat.formats
import ml_dtypes
import numpy as np
import pytest

import simtemu
import simtemu.language as pl
from tests.support import STORAGE, bits_of, dtype
from tests.support.numerics import cast_cases as cases

FORMATS = {"FP16": "binary16", "BF16": "bfloat16", "FP32": "binary32"}
MODES = {
    "RINT": "TiesToEven",
    "ROUND": "TiesToAway",
    "FLOOR": "TowardNegative",
    "CEIL": "TowardPositive",
    "TRUNC": "TowardZero",
}


def inputs(name):
    return cases.inputs(name).view(STORAGE[name])


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(("source", "target"), [("FP32", "FP16"), ("FP32", "BF16"), ("INT32", "FP32")])
def test_gfloat_agrees_short_of_overflow(source, target, mode):
    format = getattr(gfloat.formats, f"format_info_{FORMATS[target]}")
    with np.errstate(invalid="ignore"):
        values = inputs(source)[np.abs(inputs(source).astype(float)) <= format.max]
    theirs = gfloat.round_ndarray(format, values.astype(float), gfloat.RoundMode[MODES[mode]])
    ours = simtemu.cast(values, dtype(target), mode=pl.RoundMode[f"CAST_{mode}"])
    np.testing.assert_array_equal(bits_of(ours), bits_of(theirs.astype(STORAGE[target])))


def test_int64_rounds_twice_to_bf16_as_in_torch():
    torch = pytest.importorskip("torch")
    values = np.append(inputs("INT64"), 2**40 + 2**32 + 1)
    theirs = torch.from_numpy(values).to(torch.bfloat16).view(torch.uint16).numpy()
    ours = simtemu.cast(values, pl.DT_BF16, mode=pl.RoundMode.CAST_RINT)
    np.testing.assert_array_equal(bits_of(ours), theirs)


def test_int32_rounds_once_to_bf16_as_in_ml_dtypes():
    values = np.append(inputs("INT32"), np.int32(2**30 + 2**22 + 1))
    ours = simtemu.cast(values, pl.DT_BF16, mode=pl.RoundMode.CAST_RINT)
    np.testing.assert_array_equal(bits_of(ours), bits_of(values.astype(ml_dtypes.bfloat16)))
