"""The vector registers and `asc_*` intrinsics of the Ascend C API, for Python and for `@numba.njit`.

    src, dst = asc.vector_float(), asc.vector_fp8_e4m3fn_t()
    asc.asc_loadalign(src, array, 0)
    asc.asc_float2e4m3_rn_sat(dst, src, asc.asc_create_mask_b32(asc.PAT_ALL))

A pointer is a 1-D array and an offset in its elements. A count or an offset that C would update through
a reference is returned instead.
"""

from simtemu.asc.names import public_names as _public_names

_names = _public_names()
globals().update(_names)
__all__ = sorted(_names)


def __dir__() -> list[str]:
    return __all__
