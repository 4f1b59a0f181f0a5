"""FP16 and BF16 results are correctly rounded."""

import operator

import numpy as np
import pytest

from simtemu.frontend.simt.catalogue import SIMT_FUNCTIONS
from tests.oracles import functions as oracle
from tests.support import bits_of, from_bits
from tests.support.numerics.calls import accepts, arity, assert_same, call_all

PREDICATES = {"isnan": np.isnan, "isinf": np.isinf, "isfinite": np.isfinite}
RELATIONS = {
    "equ": operator.eq,
    "ltu": operator.lt,
    "leu": operator.le,
    "gtu": operator.gt,
    "geu": operator.ge,
}

pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered")


@pytest.mark.parametrize("type_name", ["FP16", "BF16"])
def test_every_unary_function_on_every_operand(type_name):
    x = from_bits(np.arange(1 << 16), type_name)
    names = [name for name in SIMT_FUNCTIONS if accepts(name, type_name) and arity(name) == 1]
    results = call_all({name: [x] for name in names if not name.startswith("warp_")})
    assert len(results) >= 20
    for name, actual in results.items():
        if name in PREDICATES:
            assert_same(name, [x], actual, PREDICATES[name](x.astype(np.float32)))
        else:
            assert_same(name, [x], actual, oracle.nearest(oracle.evaluate(name, x), type_name))
    assert (bits_of(results["abs"]) == bits_of(x) & 0x7FFF).all()


def test_points_that_rounding_through_fp32_would_miss():
    cases = {
        "exp": (0x1F79, 0x3C07),
        "exp2": (0x11C5, 0x3C01),
        "log": (0x1D78, 0xC53B),
        "log10": (0x69D0, 0x42F3),
        "sin": (0x5CB0, 0xBBFF),
        "cos": (0x2B7C, 0x3BFD),
    }
    results = call_all({name: [from_bits([operand], "FP16")] for name, (operand, _) in cases.items()})
    assert {name: (cases[name][0], bits_of(result)[0]) for name, result in results.items()} == cases


@pytest.mark.parametrize("type_name", ["FP16", "BF16"])
def test_unordered_comparisons(type_name):
    edges = np.array([0, 1, 0x3C00, 0x7BFF, 0x7C00, 0x7C01, 0x7F7F, 0x7F80, 0x7F81, 0x7FFF])
    edges = np.concatenate([edges, edges | 0x8000])
    operands = [from_bits(column.ravel(), type_name) for column in np.meshgrid(edges, edges)]
    a, b = (x.astype(np.float32) for x in operands)
    for name, actual in call_all(dict.fromkeys(RELATIONS, operands)).items():
        assert_same(name, operands, actual, RELATIONS[name](a, b) | np.isnan(a) | np.isnan(b))
