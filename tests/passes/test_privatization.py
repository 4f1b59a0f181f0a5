"""Workers keep private copies of counters that a kernel only adds to, and nobody can tell."""

import numpy as np
import pytest

import simtemu
from tests import support

COUNT = "pl.simt.atomic_add(bins, [x[pl.simt.block_idx().x * 40 + tid]], 3)"


@pytest.mark.parametrize(
    ("body", "private"),
    [
        (COUNT, True),
        (f"x[0] = {COUNT}", False),
        (f"{COUNT}\nx[0] = bins[0]", False),
        (f"{COUNT}\npl.simt.atomic_max(bins, [0], 1)", False),
        (f"{COUNT}\npl.simt.atomic_sub(bins, [0], 1)", True),
        (f"{COUNT}\nbins[0] = 1", False),
    ],
)
def test_which_counters_are_private(body, private):
    arguments = {"x": np.zeros(40, np.int32), "bins": np.zeros(7, np.int32)}
    program = support.after_passes(support.simt_kernel(body, **arguments)[1, 40], arguments)
    assert bool(program.reductions) == private


@pytest.mark.parametrize("workers", [1, 2])
def test_sums_add_to_what_is_there_at_every_launch(workers):
    x = np.random.default_rng(0).integers(0, 7, 40 * 300, np.int32)
    bins = np.arange(7, dtype=np.int32)
    kernel = support.simt_kernel(COUNT, x=x, bins=bins)
    with simtemu.options(workers=workers):
        kernel[300, 40](x, bins)
        kernel[300, 40](x, bins)
    assert bins.tolist() == (np.arange(7) + 6 * np.bincount(x)).tolist()


def test_a_counter_that_is_read_under_another_name_is_updated_at_once():
    bins, out = np.zeros(1, np.int32), np.zeros(32, np.int32)
    support.run("pl.simt.atomic_add(bins, [0], 1)\nout[tid] = alias[0]", bins=bins, alias=bins, out=out)
    assert set(out) == {32}
