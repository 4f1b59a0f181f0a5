"""Loads and stores in vector functions, control flow around them, and what is refused."""

import ml_dtypes
import numpy as np
import pytest

import simtemu
import simtemu.language as pl
from simtemu import errors
from tests.support import MARK, assert_fault, assert_points_at_mark
from tests.support.registers.lanes import SOME_FLAGS, assert_same_bits, samples
from tests.support.registers.vector_functions import check, run_on_tiles

SHORTS = np.random.default_rng(0).integers(1, 1 << 16, 1024, np.uint16)
BYTES, WORDS = SHORTS.view(np.uint8), SHORTS.view(np.uint32)


def memory():
    return SHORTS.reshape(8, 128).copy()


def test_load_distributions():
    def load(dist, offset=16):
        return f"vf.load_align(tile, {offset}, dist=pl.LoadDist.{dist})"

    shorts, octets, words = SHORTS[16:], BYTES[32:], WORDS[8:]
    cases = {
        "vf.load_align(tile)": SHORTS[:128],
        "vf.load_align(tile + 32 + 16, [2, 16], dtype=pl.DT_FP32)": SHORTS[320:448],
        "vf.load(tile + 3)": SHORTS[3:131],
        load("BRC", 5): SHORTS[5].repeat(128),
        load("BRC_B32", 6): WORDS[3].repeat(64),
        load("UNPK"): shorts[:64].astype(np.uint32),
        load("UNPK_B8"): octets[:128].astype(np.uint16),
        load("UNPK_B32"): words[:32].astype(np.uint64),
        load("UNPK4"): octets[:64].astype(np.uint32),
        load("E2B", 8): SHORTS[8:16].repeat(16),
        load("E2B_B32"): words[:8].repeat(8),
        load("BLK"): np.tile(shorts[:16], 8),
        load("US"): shorts[:64].repeat(2),
        load("DS_B8"): octets[:512:2],
        f"r, _ = {load('DINTLV_B16')}": shorts[:256:2],
        f"_, r = {load('DINTLV_B32')}": words[1:128:2],
    }
    bits = np.unpackbits(octets, bitorder="little").astype(bool)
    for dist, flags in (("NORM", bits[:256]), ("US", bits[:128].repeat(2)), ("DS", bits[:512:2])):
        cases[f"r = vf.create_mask(); r = {load(dist)}"] = flags
    check(cases, {}, tile=memory())


def test_store_distributions():
    a, b, flags = BYTES[:256], BYTES[256:512], SOME_FLAGS

    def kept(size, part):
        return (a.reshape(-1, size)[:, :part] * flags[::size, None]).ravel()

    def woven(size):
        return np.hstack([a.reshape(-1, size), b.reshape(-1, size)]).ravel()

    cases = {
        "a, m": kept(2, 2),
        "a, m, dist=pl.StoreDist.NORM_B32": kept(4, 4),
        "a, m, 32": np.append(np.zeros(32, np.uint8), kept(2, 2)),
        "a, preg=m, offset=32": np.append(np.zeros(32, np.uint8), kept(2, 2)),
        "a, m, dist=pl.StoreDist.PACK": kept(2, 1),
        "vf.bit_cast(a, dtype=pl.DT_UINT8), m, dist=pl.StoreDist.PACK": kept(2, 1),
        "a, m, dist=pl.StoreDist.PACK_B32": kept(4, 2),
        "a, m, dist=pl.StoreDist.PACK_B64": kept(8, 4),
        "a, m, dist=pl.StoreDist.PACK4": kept(4, 1),
        "a, none, 2, dist=pl.StoreDist.FIRST_ELEMENT": np.append([0, 0], a[:2]),
        "a, m, dist=pl.StoreDist.FIRST_ELEMENT_B32": a[:4],
        "a, b, none, dist=pl.StoreDist.INTLV": woven(2),
        "a, b, m, dist=pl.StoreDist.INTLV_B32": woven(4),
        "m": np.packbits(flags, bitorder="little"),
        "m, dist=pl.StoreDist.PACK": np.packbits(flags[::2], bitorder="little"),
    }
    body = """
a, b = vf.load_align(tile), vf.load_align(tile, 128)
m = vf.create_mask(); m = vf.load_align(flags); none = vf.not_(every, every)
"""
    body += "\n".join(f"vf.store_align(out + {512 * row}, {case})" for row, case in enumerate(cases))
    out = np.zeros((len(cases), 512), np.uint8)
    run_on_tiles(body, tile=memory(), flags=np.packbits(flags, bitorder="little")[None], out=out)
    for row, (case, stored) in zip(out, cases.items(), strict=True):
        assert_same_bits(row, np.pad(stored.astype(np.uint8), (0, 512 - len(stored))), case)


def test_blocks_and_indices():
    indices, on = samples(np.uint16, 0) % 1024, SOME_FLAGS[::2]
    blocks, odd = SHORTS.reshape(-1, 16), np.arange(256) % 64 == 63
    starts = np.resize(np.uint32([64, 0, 320, 32]), 64)
    by_blocks = "data_copy_mode=pl.DataCopyMode.DATA_BLOCK_LOAD"
    cases = {
        "vf.gather(tile, indices, m)": SHORTS[indices] * on,
        "vf.gather(octets + 1, indices, m)": BYTES[indices + 1].astype(np.uint16) * on,
        f"vf.gather(tile, starts, every, {by_blocks})": blocks[starts[:8] // 32].ravel(),
        f"vf.load_align(tile, odd, {by_blocks}, block_stride=3)": (
            blocks[:24:3] * (np.c_[:8] % 2 == 1)
        ).ravel(),
    }
    registers = {"indices": indices, "starts": starts, "m": SOME_FLAGS, "odd": odd}
    check(cases, registers, tile=memory(), octets=BYTES[None].copy())

    out, narrow = np.zeros((2, 1024), np.uint16), np.zeros((1, 128), np.uint8)
    body = f"""
        x = vf.load_align(tile)
        backwards = vf.arange(0, pl.DT_UINT16, index_order=pl.IndexOrder.DECREASE_ORDER)
        vf.scatter(out, x, backwards, vf.update_mask(100, dtype=pl.DT_UINT16))
        vf.scatter(narrow, vf.bit_cast(x, dtype=pl.DT_UINT8), backwards, every)
        for _ in pl.range(2):
            vf.store_align(out + 1024, x, vf.update_mask(17), 2, 1, {by_blocks}, post_update=True)
    """
    run_on_tiles(body, tile=memory(), out=out, narrow=narrow)
    assert out[0].tolist() == [0] * 28 + SHORTS[99::-1].tolist() + [0] * 896
    assert out[1].tolist() == blocks[:3].repeat(2, axis=0).ravel().tolist() + [0] * 928
    assert narrow[0].tolist() == BYTES[:256:2][::-1].tolist()


def test_each_call_has_its_own_cursors():
    helpers = """
        @pl.vector_function
        def copy(source, target, start):
            every = vf.create_mask(dtype=pl.DT_UINT16)
            for _ in pl.range(2):
                x = vf.load_align(source, 256, post_update=True)
                first = vf.load_align(source, 0)
                x = vf.xor(x, first, every)
                vf.store_align(target + start, x, every, 128, post_update=True)
    """
    out = np.ones((4, 128), np.uint16)
    before = "for turn in pl.range(2):\n    copy(tile, out, 256 * turn)"
    run_on_tiles("pass", before=before, helpers=helpers, tile=memory(), out=out)
    assert_same_bits(out, memory()[[0, 2, 0, 2]] ^ memory()[0])


@pytest.mark.parametrize(
    "alias",
    [
        "pl.make_tile(pl.TileType(shape=[8, 128], dtype=pl.DT_UINT16), addr=0)",
        "pl.reinterpret(tile, shape=[4, 256])",
    ],
)
def test_two_tiles_at_one_address_have_a_cursor_each(alias):
    helpers = """
        @pl.vector_function
        def increment(source, target):
            every = vf.create_mask(dtype=pl.DT_UINT16)
            for _ in pl.range(4):
                x = vf.adds(vf.load_align(source, 128, post_update=True), 1, every)
                vf.store_align(target, x, every, 128, post_update=True)
    """
    tile = memory()
    run_on_tiles("pass", before=f"increment(tile, {alias})", helpers=helpers, tile=tile)
    assert_same_bits(tile, memory() + (np.c_[:8] < 4))


@pytest.mark.parametrize("arguments", ["i - 1, 256, j, 64", "256, 128"])
def test_address_registers(arguments):
    body = f"""
        for i in pl.range(1, 4):
            for j in pl.range(0, 4, 2):
                if i != 2:
                    place = vf.create_addr_reg({arguments}, dtype=pl.DT_UINT16)
                    x = vf.load_align(tile, place)
                    vf.store_align(out, x, every, place)
    """
    out = np.zeros((8, 128), np.uint16)
    run_on_tiles(body, tile=memory(), out=out)
    assert_same_bits(out, memory() * np.isin(np.c_[:8], (0, 1, 4, 5)))


def test_unaligned_accesses():
    body = """
        reader, writer = vf.load_unalign_init(), vf.unalign_reg_for_store()
        vf.load_unalign_pre(reader, tile + 1)
        for _ in pl.range(3):
            x = vf.load_unalign(tile + 1, reader, 10)
            vf.store_unalign(out + 3, x, writer, 5, post_update=True)
            y = vf.load(tile + 7, 100, post_update=True)
            vf.store(out + 33, y, 2, post_update=True)
        vf.store_unalign_post(out + 3, writer, 0, post_update=True)
        vf.mem_bar(mode=pl.MemBarMode.VST_VST)
        vf.store(out + 63, vf.load(tile), 1)
    """
    out, expected = np.zeros((2, 1, 64), np.uint16)
    run_on_tiles(body, tile=memory(), out=out)
    expected[0, 3:18] = SHORTS[1:31].reshape(3, 10)[:, :5].ravel()
    expected[0, 33:39] = SHORTS[[7, 8, 107, 108, 207, 208]]
    expected[0, 63] = SHORTS[0]
    assert_same_bits(out, expected)


def test_squeezed_lanes_are_appended_and_counted():
    body = """
        vf.clear_spr()
        writer = vf.unalign_reg_for_store()
        for row in pl.range(8):
            x = vf.load_align(tile, [row, 0])
            large = vf.gt(x, 50000, every)
            x = vf.squeeze(x, large, gather_mode=pl.SqueezeMode.STORE_REG)
            vf.squeeze_store_unalign(out, x, writer)
        vf.squeeze_store_unalign_post(out, writer)
    """
    out, large = np.zeros((2, 512), np.uint16), SHORTS[SHORTS > 50000]
    run_on_tiles(body, after="gm_out[1, 0] = pl.get_spr()", tile=memory(), out=out)
    assert out[0].tolist() == large.tolist() + [0] * (512 - len(large))
    assert out[1, 0] == large.nbytes


def test_a_store_that_is_never_flushed_draws_a_warning():
    with pytest.warns(simtemu.PortabilityWarning, match="never flushed"):
        run_on_tiles("vf.store_unalign(tile, vf.load(tile), vf.unalign_reg_for_store(), 1)", tile=memory())


def test_a_softmax_with_a_tail_is_right_and_draws_no_finding():
    """Registers and masks are carried round loops, and the last load runs past the tile."""
    helpers = """
        @pl.vector_function
        def numerator(x, start, top):
            lanes = vf.update_mask(pl.min(64, 200 - start), dtype=pl.DT_FP32)
            v = vf.load_align(x + start)
            v = vf.exp_sub(v, top, lanes)
            return v, lanes
    """
    body = """
        top = vf.full(float("-inf"), every, dtype=pl.DT_FP32)
        total = vf.full(0.0, every, dtype=pl.DT_FP32)
        lanes = every
        for start in pl.range(0, 200, 64):
            if start == 192:
                lanes = vf.update_mask(8)
            v = vf.load_align(x, start)
            v = vf.reduce_max(v, lanes)
            top = vf.max(top, v, every)
        top = vf.full(top, every)
        for start in pl.range(0, 200, 64):
            v, lanes = numerator(x, start, top)
            total = vf.add(total, v, every)
        total = vf.reduce_sum(total, every)
        total = vf.full(total, every)
        for start in pl.range(0, 200, 64):
            v, lanes = numerator(x, start, top)
            v = vf.div(v, total, lanes)
            vf.store_align(x, v, lanes, start)
    """
    x = np.random.default_rng(0).standard_normal((1, 200)).astype(np.float32)
    expected = np.exp(x.astype(float)) / np.exp(x.astype(float)).sum()
    with simtemu.sanitize() as report:
        run_on_tiles(body, helpers=helpers, x=x)
    assert report.findings == []
    np.testing.assert_allclose(x, expected, rtol=1e-6)


def test_a_slice_gives_the_address_of_its_first_element():
    helpers = """
        @pl.vector_function
        def fill(part):
            vf.store(part + 1, vf.full(-1, dtype=pl.DT_INT32), 2)
    """
    tile, expected = np.zeros((2, 2, 32), np.uint16)
    run_on_tiles("pass", helpers=helpers, before="fill(tile[1:2, 3:8])", tile=tile)
    expected[1, 4:8] = 0xFFFF
    assert_same_bits(tile, expected)


@pytest.mark.parametrize(
    ("line", "kind", "message"),
    [
        (
            "y = vf.load_align(tile, 8); vf.store(tile, y)",
            "invalid-operand",
            "byte 16 of `tile`.* multiple of 32",
        ),
        ("vf.store_align(tile + 1, x, every)", "invalid-operand", "misaligned"),
        ("vf.store_align(tile, x, vf.update_mask(9), 1008)", "out-of-bounds", "`tile`"),
        ("vf.store_align(tile, x, every, -16)", "out-of-bounds", "`tile`"),
        ("y = vf.load_align(tile, 131072 - 64); vf.store(tile, y)", "out-of-bounds", "`tile`"),
        ("vf.scatter(tile, x, vf.arange(900, pl.DT_UINT16), every)", "out-of-bounds", "`tile`"),
    ],
)
def test_faults(line, kind, message):
    with pytest.raises(simtemu.KernelFault, match=message) as caught:
        run_on_tiles(f"x = vf.load_align(tile)\n{line}  {MARK}", tile=memory())
    assert_fault(caught, kind, 0, None)


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("r = vf.add(reals, shorts, every)", errors.InvalidType, "differ: FP32 and UINT16"),
        ("r = vf.add(codes, codes, every)", errors.InvalidType, "does not support FP8E4M3FN"),
        ("r = vf.add(reals, reals, reals)", errors.InvalidType, "must be a mask"),
        ("r = vf.add(reals, reals)", errors.InvalidArgument, "preg"),
        ("vf.add(reals, reals, every)", errors.InvalidVal, "result of `vf.add` must be assigned"),
        ("vf.interleave(reals, reals)", errors.InvalidVal, "must be assigned"),
        ("vf.create_mask()", errors.InvalidVal, "must be assigned"),
        ("r = reals + reals", errors.InvalidType, "no operators"),
        ("r = vf.mul(reals, reals, every, mode=pl.MergeMode.MERGING)", errors.NotSupported, "MERGING"),
        ("r = vf.exp(shorts, every)", errors.InvalidType, "vf.exp.* UINT16"),
        ("r = vf.astype(reals, every, pl.DT_FP16)", errors.InvalidArgument, "positional"),
        ("r = vf.astype(reals, every, dtype=pl.DT_FP32)", errors.InvalidVal, "must change the dtype"),
        ("r = vf.astype(codes, every, dtype=pl.DT_FP16)", errors.NotSupported, "only to and from FP32"),
        (
            "r = vf.astype(reals, every, dtype=pl.DT_FP16, layout=pl.CastLayout.TWO)",
            errors.InvalidVal,
            "ZERO, ONE",
        ),
        ("r = vf.astype(reals, every, dtype=pl.DT_HF8, round_mode=RINT)", errors.NotSupported, "CAST_HYBRID"),
        (
            "r = vf.astype(codes, every, dtype=pl.DT_FP32, saturate=ON)",
            errors.InvalidVal,
            "no saturation flag",
        ),
        (
            "r = every; r = vf.load_align(tile, dist=pl.LoadDist.BRC)",
            errors.InvalidVal,
            "mask cannot be moved",
        ),
        ("vf.store_align(tile, shorts, every, 0, 0)", errors.InvalidArgument, "too many"),
        ("r = vf.create_addr_reg(64)", errors.InvalidArgument, "loops around it"),
        ("r = vf.load_aligned(tile)", errors.NotSupported, "did you mean `load_align`"),
    ],
)
def test_refusals(line, error, message):
    body = "shorts, codes, reals = vf.load_align(tile), vf.load_align(small), vf.full(1.0)\n"
    helpers = "RINT, ON = pl.VFRoundMode.CAST_RINT, pl.SaturateMode.ON"
    with pytest.raises(error, match=message) as caught:
        small = np.zeros((1, 32), ml_dtypes.float8_e4m3fn)
        run_on_tiles(f"{body}{line}  {MARK}", helpers=helpers, tile=memory(), small=small)
    assert_points_at_mark(caught.value)


def test_registers_stay_in_vector_functions_and_tensors_stay_out():
    with pytest.raises(errors.InvalidOperation, match=r"bare @pl\.vector_function"):
        run_on_tiles("pass", before="x = vf.load_align(tile)", tile=memory())
    with pytest.raises(errors.InvalidType, match="cannot reach GM"):
        run_on_tiles("x = vf.load_align(tile)", before="body(gm_tile)", tile=memory())
    assert "active lane" in pl.Vf.store_align.__doc__
