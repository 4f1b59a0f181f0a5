"""All 256 triples, by each way of calling them, against the oracle."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.oracles import casts as oracle
from tests.support.numerics import cast_cases as cases
from tests.support.numerics import cast_routes as routes

LONG = pytest.mark.long
SOME = 7  # Every seventh triple still meets each source.


def some_in_njit(source, bits):
    return routes.in_njit(source, bits, SOME)


def some_as_arrays(source, bits):
    return routes.as_an_array(source, bits, 4)


def in_long_runs(*slow):
    return [pytest.param(route, marks=LONG) for route in slow]


@pytest.mark.parametrize("source", oracle.TYPES)
@pytest.mark.parametrize(
    "route",
    [routes.in_a_kernel, some_as_arrays, some_in_njit, *in_long_runs(routes.as_an_array, routes.in_njit)],
)
def test_every_narrow_input_and_the_edges_of_wide_ones(route, source):
    bits = cases.inputs(source)
    for conversion, actual in route(source, bits).items():
        cases.assert_same_bits((source, *conversion), bits, actual, cases.expected(source, *conversion))


@pytest.mark.parametrize("source", oracle.TYPES)
@pytest.mark.parametrize(("every", "samples"), [(SOME, 500), pytest.param(1, None, marks=LONG)])
def test_scalar_routines_called_from_python(source, every, samples):
    bits = cases.inputs(source)
    chosen = np.random.default_rng(0).permutation(
        np.flatnonzero(routes.without_signalling_nans(source, bits))
    )
    chosen = chosen[:samples]
    for conversion, actual in routes.from_python(source, bits[chosen], every).items():
        wanted = cases.expected(source, *conversion)[chosen]
        cases.assert_same_bits((source, *conversion), bits[chosen], actual, wanted)


def assert_exact(source, bits, array_route=routes.as_an_array):
    results = [route(source, bits) for route in (routes.in_a_kernel, array_route)]
    for conversion in cases.conversions_from(source):
        wanted = cases.exact(source, *conversion, bits)
        for result in (each for each in results if conversion in each):
            cases.assert_same_bits((source, *conversion), bits, result[conversion], wanted)


def bit_patterns(source):
    top = 1 << oracle.width(source)
    if source == "FP32":
        values = st.floats(width=32) | st.floats(-70000, 70000, width=32)
        return st.integers(0, top - 1) | values.map(lambda value: int(np.float32(value).view(np.uint32)))
    # Shifting spreads the magnitudes over every binade.
    return st.builds(lambda bits, shift: (bits >> shift) % top, st.integers(-top, top), st.integers(0, 63))


@pytest.mark.parametrize("source", cases.WIDE)
@settings(max_examples=12)
@given(data=st.data())
def test_generated_wide_inputs(source, data):
    drawn = data.draw(st.lists(bit_patterns(source), min_size=16, max_size=16))
    assert_exact(source, np.array(drawn, cases.unsigned(source)), some_as_arrays)


@LONG
@pytest.mark.parametrize("source", cases.WIDE)
def test_a_sweep_of_wide_inputs(source):
    storage = cases.unsigned(source)
    random = np.random.default_rng(1)
    bits = random.integers(0, np.iinfo(storage).max, 50_000, storage, endpoint=True)
    assert_exact(
        source,
        bits if source == "FP32" else bits >> random.integers(0, storage.itemsize * 8, 50_000, storage),
    )


def assert_reproduced(route, examples):
    for source in oracle.TYPES:
        own = [case for case in examples if case.triple[0] == source and not case.saturating]
        if own:
            results = route(source, np.array([case.bits for case in own], cases.unsigned(source)))
            assert [case for i, case in enumerate(own) if results[case.triple[1:]][i] != case.result] == []


@pytest.mark.parametrize("route", [routes.in_a_kernel, *in_long_runs(routes.as_an_array, routes.from_python)])
def test_worked_values(route):
    assert_reproduced(route, cases.WORKED)


@pytest.mark.parametrize("route", [routes.in_a_kernel, *in_long_runs(routes.as_an_array, routes.from_python)])
def test_the_vendors_values(route):
    assert_reproduced(route, cases.vendor_examples())
