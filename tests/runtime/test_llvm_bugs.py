"""Kernels on which LLVM hangs or aborts for AVX-512, unless `Lanes.fenced` hides what it would merge."""

import pytest

from tests.support.scripts import run

REGISTERS = """
    import faulthandler
    faulthandler.dump_traceback_later(60, exit=True)
    U8, U32, F32 = pl.DT_UINT8, pl.DT_UINT32, pl.DT_FP32

    @pl.vector_function
    def rearrange(tile):
        every = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=U8)
        x = vf.load_align(tile)
        {statements}
        kept = vf.create_mask(pattern=pl.MaskPattern.{pattern}, dtype=U8)
        vf.store_align(tile, vf.bit_cast(x, dtype=U8), kept)

    @pl.jit()
    def kernel(data: pl.Tensor[[1, 256], U8]):
        tile = pl.make_tile(pl.TileType(shape=[1, 256], dtype=U8), addr=0)
        with pl.section_vector():
            pl.load(tile, data, [0, 0])
            rearrange(tile)
            pl.store(data, tile, [0, 0])

    x = np.random.default_rng(0).random(64, np.float32).view(np.uint8)
    data, expected = x.copy(), x.copy()
    kernel[1](data.reshape(1, 256))
    expected[{lanes}] = ({reference}).view(np.uint8)[{lanes}]
    np.testing.assert_array_equal(data, expected)
    print("equal")
"""

CASES = {
    "bytes doubled, then added to": {
        "statements": "x, high = vf.interleave(x, x); x = vf.adds(x, 32, every)",
        "pattern": "Q",
        "lanes": ":64",
        "reference": "x.repeat(2) + 32",
    },
    "bytes doubled by a load, then added to": {
        "statements": "x = vf.load_align(tile, dist=pl.LoadDist.US); x = vf.adds(x, 32, every)",
        "pattern": "Q",
        "lanes": ":64",
        "reference": "x.repeat(2) + 32",
    },
    "a wider lane of a sum of bytes, broadcast": {
        "statements": "y = vf.bit_cast(vf.adds(x, 32, every), dtype=U32); z = vf.full(y, every); "
        "x = vf.bit_cast(z, dtype=U8)",
        "pattern": "M3",
        "lanes": "::3",
        "reference": "np.tile(x[:4] + 32, 64)",
    },
    "the bits of floats, unpacked twice": {
        "statements": "f = vf.bit_cast(x, dtype=F32); y = vf.bit_cast(vf.add(f, f, every), dtype=U32); "
        "z = vf.bit_cast(vf.unpack(y), dtype=U8); w = vf.unpack(z, part=pl.PackPart.UPPER); "
        "x = vf.bit_cast(w, dtype=U8)",
        "pattern": "VL2",
        "lanes": ":2",
        "reference": "(x.view('f4') * 2).view('u4').astype('u8').view('u1')[128:256].astype('u2')",
    },
}


@pytest.mark.parametrize("name", CASES)
def test_rearranged_registers_compile(name, tmp_path):
    assert run(tmp_path, REGISTERS.format(**CASES[name])).endswith("equal\n")
