"""The oracle is held to the vendor's tables, to worked values, and to its own second method."""

import numpy as np
import pytest

from tests.oracles import casts as oracle
from tests.oracles import vendor_casts
from tests.support.numerics.cast_cases import NARROW, WORKED, conversions_from, vendor_examples


def test_there_are_109_pairs_and_256_triples():
    assert len({triple[:2] for triple in oracle.TRIPLES}) == 109
    assert len(set(oracle.TRIPLES)) == 256


def test_the_triples_are_the_vendors():
    assert set(oracle.TRIPLES) == vendor_casts.TRIPLES


def test_the_vendors_values():
    examples = vendor_examples()
    assert len(examples) > 200
    assert [
        case for case in examples if oracle.convert(*case.triple, case.bits, case.saturating) != case.result
    ] == []


def test_worked_values():
    assert [case for case in WORKED if oracle.convert(*case.triple, case.bits) != case.result] == []


@pytest.mark.parametrize("source", NARROW)
@pytest.mark.parametrize("samples", [300, pytest.param(None, marks=pytest.mark.long)])
def test_the_tabulated_form_agrees_with_fractions(source, samples):
    for target, mode in conversions_from(source):
        table = oracle.convert_every(source, target, mode)
        inputs = np.random.default_rng(0).permutation(len(table))[:samples].tolist()
        expected = [oracle.convert(source, target, mode, bits) for bits in inputs]
        assert table[inputs].tolist() == expected, (target, mode)
