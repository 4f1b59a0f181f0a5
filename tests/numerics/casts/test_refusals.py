"""A triple outside the table is refused, with what would work."""

import re

import numpy as np
import pytest

import simtemu
from simtemu import errors
from tests.oracles import casts as oracle
from tests.support import STORAGE, assert_points_at_mark, dtype, run
from tests.support.numerics.cast_routes import cast_call, round_mode
from tests.support.snippets import assert_refused


def in_a_kernel(source, target, mode):
    try:
        run(f"y = {cast_call('x[tid]', target, mode)}  # <-", x=np.zeros(32, STORAGE[source]))
    except errors.PyptoProError as error:
        assert_points_at_mark(error)
        after = error.message.partition("pl.simt.cast() does not support")[2]
        assert {source, target, mode} <= words(after), error.message
        raise


def as_an_array(source, target, mode):
    simtemu.cast(np.zeros(4, STORAGE[source]), dtype(target), mode=round_mode(mode))


def as_a_routine(source, target, mode):
    simtemu.scalar_cast(dtype(source), dtype(target), round_mode(mode))


def words(text):
    return set(re.findall("[A-Z0-9]+", text.upper()))


@pytest.mark.parametrize("source", oracle.TYPES)
@pytest.mark.parametrize("attempt", [in_a_kernel, as_an_array, as_a_routine])
def test_other_triples_are_refused_with_the_working_modes_or_a_route(attempt, source):
    for target in oracle.TYPES:
        legal = oracle.legal_modes(source, target)
        stops = {
            via for via in oracle.TYPES if oracle.legal_modes(source, via) and oracle.legal_modes(via, target)
        }
        for mode in [mode for mode in oracle.MODES if mode not in legal]:
            with pytest.raises(errors.PyptoProError) as caught:
                attempt(source, target, mode)
            said = words(str(caught.value))
            assert set(legal) <= said if legal else stops & said, str(caught.value)


@pytest.mark.parametrize(
    "call",
    [
        "pl.simt.cast(f16(1), pl.DT_INT32)",
        "pl.simt.cast(f16(1), pl.DT_BF16)",
        "pl.simt.cast(i32(1), pl.DT_FP16)",
        "pl.simt.cast(7, pl.DT_FP16)",
        "pl.simt.cast(1.5, pl.DT_INT8)",
        "pl.simt.cast(flag(1), pl.DT_INT32)",
        "pl.simt.cast(tid < 3, pl.DT_FP32)",
        "pl.simt.cast(i32(1), pl.DT_BOOL)",
        "pl.simt.cast(f32(1), pl.DT_FP8E4M3FN)",
        "pl.simt.cast(f32(1), pl.DT_HF8, mode=pl.RoundMode.CAST_ROUND)",
        "pl.simt.cast(bf16(1), pl.DT_FP4E2M1, mode=pl.RoundMode.CAST_RINT)",
    ],
)
def test_the_default_mode_and_other_types_are_refused(call):
    assert_refused(errors.PyptoProError, call, match=re.escape("pl.simt.cast() does not support"))


@pytest.mark.parametrize(
    ("call", "error"),
    [
        ("pl.simt.cast(f32(1), pl.DT_INT32, pl.RoundMode.CAST_RINT)", errors.InvalidArgument),
        ("pl.simt.cast(f32(1))", errors.InvalidArgument),
        ("pl.simt.cast(f32(1), pl.DT_INT32, rounding=pl.RoundMode.CAST_RINT)", errors.InvalidArgument),
        ("pl.simt.cast(table, pl.DT_INT32)", errors.InvalidType),
        ("pl.simt.cast(f32(1), 'int32')", errors.PyptoProError),
        ("pl.simt.cast(f32(1), tid)", errors.PyptoProError),
        ("pl.simt.cast(f32(1), pl.DT_INT32, mode='floor')", errors.PyptoProError),
        ("pl.simt.cast(f32(1), pl.DT_INT32, mode=i32(1))", errors.PyptoProError),
    ],
)
def test_malformed_calls(call, error):
    assert_refused(error, call)


def refusal(attempt, *arguments):
    with pytest.raises(errors.NotSupported) as caught:
        attempt(*arguments)
    return caught.value.hint


@pytest.mark.parametrize("target", ["INT8", "UINT8", "INT16", "UINT16"])
def test_the_route_from_fp32_to_a_narrow_integer_clamps(target):
    x, (low, high) = np.resize(np.float32([1e5, -1e5, 7.9, np.nan]), 32), oracle.limits(target)
    expected = [high, low, 7, 0] * 8

    hint = refusal(in_a_kernel, "FP32", target, "NONE")
    stop, clamp = re.search(r"FP32 to (\w+) .* clamp it with (.*)", hint).groups()
    out = np.zeros(32, STORAGE[target])
    body = f"value = pl.simt.cast(x[tid], pl.DT_{stop})\nout[tid] = pl.simt.cast({clamp}, pl.DT_{target})"
    run(body, x=x, out=out)
    assert out.tolist() == expected

    stop = re.search(r"FP32 to (\w+) .* saturate=True", refusal(as_an_array, "FP32", target, "NONE"))[1]
    assert simtemu.cast(simtemu.cast(x, dtype(stop)), dtype(target), saturate=True).tolist() == expected


def test_a_route_that_changes_values_says_so():
    assert "rounds too" in refusal(as_an_array, "FP32", "FP4E2M1", "NONE")
    assert "code 0" in refusal(as_a_routine, "FP8E8M0", "FP32", "NONE")
    assert "first step" not in refusal(as_an_array, "FP16", "FP8E4M3FN", "NONE")


@pytest.mark.parametrize(
    ("storage", "target", "format"),
    [
        ("UINT8", "FP32", "HF8"),
        ("UINT8", "FP16", "HF8"),
        ("UINT8", "BF16", "FP4E1M2"),
        ("UINT16", "FP32", "BF16"),
    ],
)
def test_an_array_that_may_hold_codes_is_pointed_to_source(storage, target, format):
    assert f"source=pl.DT_{format}" in refusal(as_an_array, storage, target, "NONE")
    assert "source=" not in refusal(as_a_routine, storage, target, "NONE")
