"""An outer kernel can make float conversions saturate, through the CTRL register."""

import itertools
from functools import cache

import numpy as np
import pytest

from tests.oracles import casts as oracle
from tests.support import STORAGE, bits_of, outer_kernel, run_outer
from tests.support.numerics import cast_cases as cases
from tests.support.numerics.cast_routes import cast_call

SIZE = 256
SOURCES = ["FP16", "BF16", "FP32", "UINT16", "INT32", "UINT32", "INT64", "UINT64"]


def conversions(source):
    """All that end in a float, and one that ends in an integer."""
    every = cases.conversions_from(source)
    return [conversion for conversion in every if conversion[0] in oracle.FLOATS] + every[-1:]


def outputs_for(source):
    return {f"{target}_{mode}": np.zeros(SIZE, STORAGE[target]) for target, mode in conversions(source)}


@cache
def kernel_for(source):
    names = ", ".join(outputs_for(source))
    lines = [f'@pl.vector_function(mode="simt", max_threads={SIZE})', f"def convert(x, {names}):"]
    lines += ["    i = pl.simt.linear_thread_idx()"]
    lines += [
        f"    {target}_{mode}[i] = {cast_call('x[i]', target, mode)}" for target, mode in conversions(source)
    ]
    return outer_kernel(
        f"""
        pl.set_ctrl_spr(48, 48, ctrl48)
        pl.set_ctrl_spr(60, 60, ctrl60)
        convert[{SIZE}](x, {names})
        """,
        helpers="\n".join(lines),
        ctrl48=np.int64(0),
        ctrl60=np.int64(0),
        x=np.zeros(SIZE, STORAGE[source]),
        **outputs_for(source),
    )


def convert(source, bits, ctrl48, ctrl60):
    outputs = outputs_for(source).values()
    kernel_for(source)(ctrl48, ctrl60, np.resize(bits, SIZE).view(STORAGE[source]), *outputs)
    return dict(zip(conversions(source), map(bits_of, outputs), strict=True))


@pytest.mark.parametrize("source", SOURCES)
def test_each_state_of_bits_48_and_60(source):
    given = cases.inputs(source)
    chosen = np.random.default_rng(0).integers(0, len(given), SIZE)
    if source in oracle.FLOATS:
        form = oracle.FLOATS[source]
        specials = [form.infinity - 1, form.infinity, form.nan]
        chosen[:6] = np.searchsorted(given, [*specials, *(bits | form.sign for bits in specials)])
    chosen[-1] = len(given) - 1
    for ctrl48, ctrl60 in itertools.product((0, 1), repeat=2):
        for (target, mode), actual in convert(source, given[chosen], ctrl48, ctrl60).items():
            wanted = cases.expected(source, target, mode)[chosen]
            if oracle.saturates(source, target, ctrl48, ctrl60):
                wanted = np.array([oracle.saturate(target, bits) for bits in wanted.tolist()], wanted.dtype)
            cases.assert_same_bits((source, target, mode, ctrl48, ctrl60), given[chosen], actual, wanted)


def test_the_vendors_saturated_values():
    examples = [case for case in cases.vendor_examples() if case.saturating]
    assert examples
    for case in examples:
        source = case.triple[0]
        results = convert(source, np.array([case.bits], cases.unsigned(source)), ctrl48=0, ctrl60=1)
        assert results[case.triple[1:]][0] == case.result, case


NARROWING = """
@pl.vector_function(mode="simt", max_threads=1)
def narrow(x, out, slot):
    out[slot, 0] = pl.simt.cast(x[0], pl.DT_FP16)
    out[slot, 1] = pl.simt.cast(1e6, pl.DT_FP16)
"""


def test_ctrl_applies_from_where_it_is_set_and_each_launch_starts_afresh():
    arguments = {"x": np.float32([1e6]), "out": np.zeros((5, 2), np.float16)}
    kernel = outer_kernel(
        """
        narrow[1](x, out, 0)
        pl.set_ctrl_spr(48, 48, 0)
        narrow[1](x, out, 1)
        pl.set_ctrl_spr(48, 48, 1)
        narrow[1](x, out, 2)
        pl.reset_ctrl_spr(48, 48)
        narrow[1](x, out, 3)
        pl.set_saturation_flag(mode=pl.SaturationFlagMode.FLOAT, enable=False)
        narrow[1](x, out, 4)
        pl.set_saturation_flag(mode=pl.SaturationFlagMode.FLOAT, enable=True)
        """,
        helpers=NARROWING,
        **arguments,
    )
    for _ in range(2):
        kernel(**arguments)
        assert arguments["out"].tolist() == [[value] * 2 for value in (np.inf, 65504, np.inf, 65504, np.inf)]


def test_each_block_has_its_own_ctrl():
    out = np.zeros((4, 2), np.float16)
    run_outer(
        """
        if pl.get_block_idx() % 2 == 0:
            pl.set_ctrl_spr(48, 48, 0)
        narrow[1](x, out, pl.get_block_idx())
        """,
        blocks=4,
        helpers=NARROWING,
        x=np.float32([-1e6]),
        out=out,
    )
    assert out[:, 0].tolist() == [-65504, -np.inf, -65504, -np.inf]
