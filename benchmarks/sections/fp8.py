"""Conversions to FP8, beside the host libraries. Every side writes into an array that already exists."""

import ml_dtypes
import numba
import numpy as np

import simtemu
import simtemu.language as pl
from benchmarks.results import faster, require
from benchmarks.timing import race
from kernels.cases import Case, uniform

E4M3 = ml_dtypes.float8_e4m3fn
LANES = 64


def data(settings, dtype):
    """Values within the format's range, where all the libraries agree on the codes."""
    x = uniform(settings.elements, -400, 400)
    return x, np.empty(x.size, dtype)


def compare(measure, x, out, ours, peer, settings):
    """Both sides must give the codes that `astype` gives."""
    cases = (Case(launch, (x,), (out,), lambda: (x.astype(out.dtype),)) for launch in (ours, peer))
    return faster(measure, *race(*cases, seconds=settings.seconds))


def numpy_cast(x, out):
    return lambda: np.copyto(out, x, casting="unsafe")


def e4m3_cast(x, out):
    return lambda: simtemu.cast(x, pl.DT_FP8E4M3FN, out=out)


def against_ml_dtypes(settings):
    """simtemu.cast to e4m3fn against ml_dtypes"""
    x, out = data(settings, E4M3)
    measure = "simtemu.cast, FP32 to e4m3fn, against ml_dtypes"
    yield compare(measure, x, out, e4m3_cast(x, out), numpy_cast(x, out), settings)


def against_torch(settings):
    """simtemu.cast to e4m3fn against torch"""
    torch = require("torch")
    x, out = data(settings, E4M3)
    source, codes = torch.from_numpy(x), torch.from_numpy(out.view(np.uint8)).view(torch.float8_e4m3fn)
    measure = "simtemu.cast, FP32 to e4m3fn, against torch"
    yield compare(measure, x, out, e4m3_cast(x, out), lambda: codes.copy_(source), settings)


def against_en_dtypes(settings):
    """simtemu.cast to HiF8 against en_dtypes"""
    x, out = data(settings, require("en_dtypes").hifloat8)

    def ours():
        simtemu.cast(x, pl.DT_HF8, out=out.view(np.uint8))

    measure = "simtemu.cast, FP32 to HiF8, against en_dtypes"
    yield compare(measure, x, out, ours, numpy_cast(x, out), settings)


def register_loop(settings):
    """A loop of asc calls under @njit against ml_dtypes"""
    from simtemu import asc

    @numba.njit
    def quantize(x, words):
        reals, codes = asc.vector_float(), asc.vector_fp8_e4m3fn_t()
        left = len(x)
        for start in range(0, len(x), LANES):
            mask, left = asc.asc_update_mask_b32(left)
            asc.asc_loadalign(reals, x, start)
            asc.asc_float2e4m3_rn_sat(codes, reals, mask)
            asc.asc_storealign_pack_quarter(words, asc.vector_uint32_t(codes), start // 4, mask)

    x, out = data(settings, E4M3)
    words = out.view(np.uint32)
    measure = "asc_float2e4m3_rn_sat loop under @njit, against ml_dtypes"
    yield compare(measure, x, out, lambda: quantize(x, words), numpy_cast(x, out), settings)
