"""The three ways to cast. Each maps bit patterns of a source type to {(target, mode): bit patterns}."""

from functools import cache

import numba
import numpy as np

import simtemu
import simtemu.language as pl
from tests.oracles import casts as oracle
from tests.support import STORAGE, bits_of, define, dtype, simt_kernel
from tests.support.numerics.cast_cases import conversions_from, unsigned

CHUNK = 4096  # Shapes are compiled in, so one kernel takes all inputs a chunk at a time.


def round_mode(mode):
    return getattr(pl.RoundMode, f"CAST_{mode}")


def cast_call(value, target, mode):
    return f"pl.simt.cast({value}, pl.DT_{target}, mode=pl.RoundMode.CAST_{mode})"


def _outputs(conversions, size, storage):
    return {f"{target}_{mode}": np.zeros(size, storage(target)) for target, mode in conversions}


def _by_conversion(conversions, outputs):
    return dict(zip(conversions, map(bits_of, outputs), strict=True))


@cache
def _kernel(source):
    conversions = conversions_from(source)
    lines = ["i = pl.simt.block_idx().x * 256 + tid", "value = x[i]"]
    lines += [f"{target}_{mode}[i] = {cast_call('value', target, mode)}" for target, mode in conversions]
    return simt_kernel(
        "\n".join(lines), x=np.zeros(CHUNK, STORAGE[source]), **_outputs(conversions, CHUNK, STORAGE.get)
    )


def in_a_kernel(source, bits):
    padded = np.pad(bits, (0, -len(bits) % CHUNK)).view(STORAGE[source])
    outputs = _outputs(conversions_from(source), len(padded), STORAGE.get).values()
    for start in range(0, len(padded), CHUNK):
        _kernel(source)[CHUNK // 256, 256](*(array[start : start + CHUNK] for array in (padded, *outputs)))
    return _by_conversion(conversions_from(source), [output[: len(bits)] for output in outputs])


def as_an_array(source, bits, every=1):
    """Each conversion is a kernel of its own, so a quick run takes only every so many."""
    results = {}
    for target, mode in conversions_from(source)[::every]:
        result = simtemu.cast(bits.view(STORAGE[source]), dtype(target), mode=round_mode(mode))
        assert result.dtype == STORAGE[target]
        results[target, mode] = bits_of(result)
    return results


def _scalar_storage(name):
    return unsigned(name) if name in ("FP16", "BF16") else STORAGE[name]


def _routines(source, every):
    """Each routine costs a Numba compilation, so a quick run takes only every so many of the 256."""
    return {
        (target, mode): simtemu.scalar_cast(dtype(source), dtype(target), round_mode(mode))
        for name, target, mode in oracle.TRIPLES[::every]
        if name == source
    }


@cache
def _users_function(source, every):
    routines = {
        f"to_{target}_{mode}": routine for (target, mode), routine in _routines(source, every).items()
    }
    lines = ["def convert(x, outputs):", "    for i in range(len(x)):"]
    lines += [f"        outputs[{k}][i] = {name}(x[i])" for k, name in enumerate(routines)]
    return numba.njit(define("\n".join(lines), **routines).convert)


def in_njit(source, bits, every=1):
    conversions = list(_routines(source, every))
    outputs = tuple(_outputs(conversions, len(bits), _scalar_storage).values())
    _users_function(source, every)(bits.view(_scalar_storage(source)), outputs)
    return _by_conversion(conversions, outputs)


def from_python(source, bits, every=1):
    values = bits.view(_scalar_storage(source))
    return {
        (target, mode): bits_of(np.array([routine(value) for value in values], _scalar_storage(target)))
        for (target, mode), routine in _routines(source, every).items()
    }


def without_signalling_nans(source, bits):
    """A float32 that passes through a Python float comes back quiet."""
    magnitude = bits & 0x7FFFFFFF if source == "FP32" else np.zeros_like(bits)
    infinity = oracle.FLOATS["FP32"].infinity
    return (magnitude <= infinity) | (magnitude >= infinity + 2**22)
