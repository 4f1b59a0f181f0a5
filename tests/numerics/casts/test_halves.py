"""`bitcast`, and arithmetic in FP16 and BF16."""

import operator

import numpy as np
import pytest

from simtemu import errors
from tests.oracles import casts as oracle
from tests.support import STORAGE, bits_of, from_bits, run
from tests.support.snippets import assert_refused, assert_types, sample

BITCASTS = [(half, whole) for half in ("FP16", "BF16") for whole in ("INT16", "UINT16")]
BITCASTS += [("FP32", "INT32"), ("FP32", "UINT32")]
OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv}


@pytest.mark.parametrize(("real", "whole"), BITCASTS)
def test_bitcast_keeps_every_bit_both_ways(real, whole):
    patterns = np.arange(65536) * (1 if real != "FP32" else 0x10001)
    reals, wholes = np.zeros(65536, STORAGE[real]), np.zeros(65536, STORAGE[whole])
    run(
        f"""
        i = pl.simt.block_idx().x * 256 + tid
        wholes[i] = pl.simt.bitcast(x[i], pl.DT_{whole})
        reals[i] = pl.simt.bitcast(value=wholes[i], dtype=pl.DT_{real})
        """,
        grid=256,
        block=256,
        x=from_bits(patterns, real),
        reals=reals,
        wholes=wholes,
    )
    np.testing.assert_array_equal(bits_of(wholes), patterns)
    np.testing.assert_array_equal(bits_of(reals), patterns)


@pytest.mark.parametrize("source", oracle.TYPES)
def test_bitcast_takes_only_a_float_and_an_integer_of_its_width(source):
    for target in oracle.TYPES:
        call = f"pl.simt.bitcast({sample(source)}, pl.DT_{target})"
        if (source, target) in BITCASTS or (target, source) in BITCASTS:
            assert_types({call: target})
        elif oracle.width(source) == oracle.width(target):
            assert_refused(errors.NotSupported, call)
        elif 64 in (oracle.width(source), oracle.width(target)):  # Both rules apply.
            assert_refused((errors.InvalidType, errors.NotSupported), call)
        else:
            assert_refused(errors.InvalidType, call)


def operand_pairs(name):
    """Every pair of some landmarks, then random pairs, half of them close enough in size to round."""
    form = oracle.FLOATS[name]
    one = oracle.convert("INT32", name, "RINT", 1)
    landmarks = [0, 1, 3, 1 << form.fraction_bits, one, one + 1, form.infinity - 1, form.infinity, form.nan]
    landmarks += [bits | form.sign for bits in landmarks]
    random = np.random.default_rng(0)
    left, right = random.integers(0, 65536, (2, 2048))
    right[1024:] = (left[1024:] + random.integers(-4, 4, 1024) * 300) % 65536
    left[:324], right[:324] = np.repeat(landmarks, 18), np.tile(landmarks, 18)
    return from_bits(left, name), from_bits(right, name)


def rounded_once(name, function, left, right):
    with np.errstate(all="ignore"):
        estimates = function(left.astype(np.float64), right.astype(np.float64))
        results = bits_of(estimates.astype(STORAGE[name]))  # Right for zeros, infinities and NaN.
    for i in np.flatnonzero(np.isfinite(estimates) & (estimates != 0)):
        exact = function(*(oracle.decode(name, int(bits_of(side)[i])) for side in (left, right)))
        results[i] = oracle.encode(name, exact, "RINT")
    return results


@pytest.mark.parametrize("name", ["FP16", "BF16"])
def test_each_operator_rounds_once_to_nearest_even(name):
    left, right = operand_pairs(name)
    out, order = np.zeros((5, 2048), STORAGE[name]), np.zeros((6, 2048), bool)
    comparisons = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}
    comparisons |= {"==": np.equal, "!=": np.not_equal}
    lines = [f"out[{row}, tid] = a[tid] {symbol} b[tid]" for row, symbol in enumerate(OPERATORS)]
    lines += [f"order[{row}, tid] = a[tid] {symbol} b[tid]" for row, symbol in enumerate(comparisons)]
    run(
        "\n".join([*lines, "out[4, tid] = a[tid] * b[tid] + a[tid]"]),
        block=2048,
        a=left,
        b=right,
        out=out,
        order=order,
    )

    wanted = [rounded_once(name, function, left, right) for function in OPERATORS.values()]
    wanted.append(rounded_once(name, operator.add, wanted[2].view(left.dtype), left))
    form = oracle.FLOATS[name]

    def one_nan(bits):
        return np.where(bits % form.sign > form.infinity, form.nan, bits)

    np.testing.assert_array_equal(one_nan(bits_of(out)), one_nan(np.array(wanted)))
    with np.errstate(invalid="ignore"):
        singles = left.astype(np.float32), right.astype(np.float32)
        np.testing.assert_array_equal(order, [compare(*singles) for compare in comparisons.values()])
