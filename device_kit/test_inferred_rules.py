"""Checks on an Ascend 950 the rules that simtemu inferred. No device has run this file yet.

    pytest test_inferred_rules.py

It needs pytest, torch, torch_npu and PyPTO Pro, and uses "npu:0". Each test is one rule, stated in its
docstring. A failure prints the device's bits beside simtemu's: it means that simtemu is wrong about the rule.

In the lists of values below, a float is a value and an int is a bit pattern. In `ours`, `NAN` is any NaN,
`KEPT` is an element that the kernel left alone, and `None` is not compared.
"""

import math
from typing import NamedTuple

import pypto_pro.language as pl
import pytest
import torch
import torch_npu
from pypto_pro.language import Vf as vf

DEVICE = "npu:0"
INF, NAN = math.inf, math.nan
KEPT = 0x5555_5555_5555_5555
INT_MIN, INT_MAX = -(2**31), 2**31 - 1


class Format(NamedTuple):
    dtype: object
    storage: torch.dtype

    def __call__(self, *values):
        return self.rows(values)

    def rows(self, *rows):
        """A matrix whose rows are padded to whole registers of 256 bytes."""
        lanes = 256 // self.storage.itemsize
        return Matrix(self, rows, len(rows), math.ceil(max(map(len, rows)) / lanes) * lanes)

    def to_bytes(self, value):
        if isinstance(value, float):
            return bytes(torch.tensor([value], dtype=self.storage).view(torch.uint8).tolist())
        return (value % 2**64).to_bytes(8, "little")[: self.storage.itemsize]

    def show(self, data):
        bits = f"0x{data[::-1].hex()}"
        if self in (E4M3, E5M2, HF8, E8M0):  # Stored as UINT8, whose number is not the float's value.
            return bits
        return f"{bits} ({torch.frombuffer(bytearray(data), dtype=self.storage).item()})"


class Matrix(NamedTuple):
    format: Format
    rows: tuple
    height: int
    width: int

    def sized(self, height, width):
        return self._replace(height=height, width=width)

    def layout(self):
        return self.height, self.width, self.format.dtype

    def on_device(self, padding=0):
        rows = [*self.rows, *[()] * (self.height - len(self.rows))]
        values = [value for row in rows for value in [*row, *[padding] * (self.width - len(row))]]
        data = bytearray(b"".join(map(self.format.to_bytes, values)))
        return torch.frombuffer(data, dtype=self.format.storage).reshape(self.height, self.width).to(DEVICE)


F32, F16 = Format(pl.DT_FP32, torch.float32), Format(pl.DT_FP16, torch.float16)
BF16 = Format(pl.DT_BF16, torch.bfloat16)
I8, I16 = Format(pl.DT_INT8, torch.int8), Format(pl.DT_INT16, torch.int16)
I32, I64 = Format(pl.DT_INT32, torch.int32), Format(pl.DT_INT64, torch.int64)
U8, U16 = Format(pl.DT_UINT8, torch.uint8), Format(pl.DT_UINT16, torch.int16)
U32 = Format(pl.DT_UINT32, torch.int32)
E4M3, E5M2 = Format(pl.DT_FP8E4M3FN, torch.uint8), Format(pl.DT_FP8E5M2, torch.uint8)
HF8, E8M0 = Format(pl.DT_HF8, torch.uint8), Format(pl.DT_FP8E8M0, torch.uint8)
UNUSED = I32(0)
SPARE = 0x6000  # The first address of UB that `Device.tiles` leaves free.


def tile(space, height, width, dtype, address):
    return pl.make_tile(pl.TileType(shape=[height, width], dtype=dtype, target_memory=space), addr=address)


def vec(height, width, dtype, address):
    return tile(pl.MemorySpace.Vec, height, width, dtype, address)


def needs(name):
    return pytest.mark.skipif(not hasattr(pl, name), reason=f"this release of PyPTO Pro has no pl.{name}")


class Device:
    """Runs a test's `body(out, a, b, ...)` in one kind of code, and compares `out` with `ours`.

    `ctrl` changes bits 48, 50 and 60 of the CTRL register from their values at the start of a kernel.
    """

    def __init__(self, test):
        self.rule = f"{test.__name__.removeprefix('test_')}: {test.__doc__}"

    def run(self, launch, *arguments, ours, before=()):
        out = ours._replace(rows=(before,)).on_device(padding=KEPT)
        launch(out, *(each.on_device() if isinstance(each, Matrix) else each for each in arguments))
        torch.npu.synchronize()
        self.compare(out.cpu(), ours)

    def compare(self, result, ours):
        __tracebackhide__ = True
        lines, differs = [], False
        for r, row in enumerate(ours.rows):
            for c, value in enumerate(row):
                if value is None:
                    continue
                found = bytes(result[r, c : c + 1].view(torch.uint8).tolist())
                if value is NAN:
                    same, expected = math.isnan(result[r, c].item()), "any NaN"
                else:
                    data = ours.format.to_bytes(value)
                    same, expected = found == data, ours.format.show(data)
                differs |= not same
                mark = "" if same else "  <- differs"
                lines.append(f"  out[{r}, {c}]: device {ours.format.show(found)}, simtemu {expected}{mark}")
        if differs:
            pytest.fail("\n".join([f"The device breaks the rule {self.rule}", *lines]), pytrace=False)

    def threads(self, body, a=UNUSED, b=UNUSED, *, ours, before=(), block=None, ctrl=None):
        """SIMT code on tensors. There is a thread `i` for each value of `a`, unless `block` is given."""
        (oh, ow, ot), (ah, aw, at), (bh, bw, bt) = ours.layout(), a.layout(), b.layout()
        across, down = block or (len(a.rows[0]), 1)
        sets_ctrl, bit48 = bool(ctrl), (ctrl or {}).get(48, 1)

        @pl.vector_function(mode="simt", max_threads=64)
        def thread(out, a, b):
            body(out, a, b, pl.simt.linear_thread_idx())

        @pl.jit()
        def kernel(out: pl.Tensor[[oh, ow], ot], a: pl.Tensor[[ah, aw], at], b: pl.Tensor[[bh, bw], bt]):
            with pl.section_vector():
                if sets_ctrl:
                    pl.set_ctrl_spr(48, 48, bit48)
                thread[across, down](out, a, b)

        self.run(kernel[1], a, b, ours=ours, before=before)

    def outer(self, body, a=UNUSED, b=UNUSED, *, ours):
        """A vector core's own code, on tensors."""
        (oh, ow, ot), (ah, aw, at), (bh, bw, bt) = ours.layout(), a.layout(), b.layout()

        @pl.jit()
        def kernel(out: pl.Tensor[[oh, ow], ot], a: pl.Tensor[[ah, aw], at], b: pl.Tensor[[bh, bw], bt]):
            with pl.section_vector():
                body(out, a, b)

        self.run(kernel[1], a, b, ours=ours)

    def tiles(self, body, a=UNUSED, b=UNUSED, *, ours, ctrl=None):
        """Tile operations or a register function, on tiles in UB."""
        (oh, ow, ot), (ah, aw, at), (bh, bw, bt) = ours.layout(), a.layout(), b.layout()
        sets_ctrl, (bit48, bit50, bit60) = bool(ctrl), ({48: 1, 50: 0, 60: 1} | (ctrl or {})).values()

        @pl.jit()
        def kernel(out: pl.Tensor[[oh, ow], ot], a: pl.Tensor[[ah, aw], at], b: pl.Tensor[[bh, bw], bt]):
            out_tile = vec(oh, ow, ot, 0)
            a_tile = vec(ah, aw, at, 0x2000)
            b_tile = vec(bh, bw, bt, 0x4000)
            with pl.section_vector():
                if sets_ctrl:
                    pl.set_ctrl_spr(48, 48, bit48)
                    pl.set_ctrl_spr(50, 50, bit50)
                    pl.set_ctrl_spr(60, 60, bit60)
                pl.load(out_tile, out, [0, 0])
                pl.load(a_tile, a, [0, 0])
                pl.load(b_tile, b, [0, 0])
                pl.system.bar_all()
                body(out_tile, a_tile, b_tile)
                pl.system.bar_all()
                pl.set_validshape(out_tile, [oh, ow])
                pl.store(out, out_tile, [0, 0])

        self.run(kernel[1], a, b, ours=ours)

    def converts(self, a, *, ours, mode=pl.VFRoundMode.CAST_RINT, ctrl=None):
        """`vf.astype` of FP32 to an 8-bit float. It asks to saturate only where `ctrl` lets it."""
        target, saturate = ours.format.dtype, pl.SaturateMode.ON if ctrl else pl.SaturateMode.OFF

        @pl.vector_function
        def body(out, a, b):
            every = vf.create_mask(dtype=pl.DT_FP32)
            x = vf.load_align(a)
            y = vf.astype(x, every, dtype=target, round_mode=mode, saturate=saturate)
            vf.store_align(out, y, every, dist=pl.StoreDist.PACK4)

        self.tiles(body, a, ours=ours, ctrl=ctrl)

    def cube(self, body, a, b, *, ours, before=(), word=0):
        """The cube core's code, on 32 x 32 tensors and a run-time INT32."""
        ot, at, bt = ours.format.dtype, a.format.dtype, b.format.dtype

        @pl.jit()
        def kernel(
            out: pl.Tensor[[32, 32], ot],
            a: pl.Tensor[[32, 32], at],
            b: pl.Tensor[[32, 32], bt],
            word: pl.DT_INT32,
        ):
            with pl.section_cube():
                body(out, a, b, word)

        self.run(kernel[1], a.sized(32, 32), b.sized(32, 32), word, ours=ours.sized(32, 32), before=before)


@pytest.fixture
def device(request):
    torch.npu.set_device(DEVICE)
    return Device(request.function)


# Operators and launches


def test_float_operators_round_to_even(device):
    """Float operators round to nearest even, division too."""

    def body(out, a, b, i):
        out[0, i] = a[0, i] + b[0, i]
        out[1, i] = a[0, i] / b[0, i]

    ours = F32.rows([2.0**24, 2.0**24 + 4, 4.0], [2.0**24, 0x4AAAAAAB, 0x3EAAAAAB])
    device.threads(body, F32(2.0**24, 2.0**24, 1.0), F32(1.0, 3.0, 3.0), ours=ours)


@pytest.mark.parametrize(("half", "large"), [(F16, 2048.0), (BF16, 256.0)], ids=["fp16", "bf16"])
def test_halves_round_after_each_operator(device, half, large):
    """FP16 and BF16 round after each operator."""

    def body(out, a, b, i):
        out[0, i] = a[0, i] + b[0, i] - a[0, i]

    device.threads(body, half(large, large), half(1.0, 3.0), ours=half(0.0, 4.0))


def test_operators_are_not_fused(device):
    """`a * b + c` rounds the product before it adds."""

    def body(out, a, b, i):
        out[0, i] = a[0, i] * a[0, i] + b[0, i]

    device.threads(body, F32(1 + 2.0**-12), F32(-1.0), ours=F32(2.0**-11))


def test_operators_keep_subnormals(device):
    """Float operators keep subnormal operands and results."""

    def body(out, a, b, i):
        out[0, i] = a[0, i] * b[0, i]
        out[1, i] = a[0, i] / b[0, i]

    ours = F32.rows([0x8, 0x0040_0000], [0x2, 0x0100_0000])
    device.threads(body, F32(0x4, 0x0080_0000), F32(2.0, 0.5), ours=ours)


def test_operators_ignore_ctrl(device):
    """A thread's FP16 operator overflows to inf even when CTRL asks for saturation."""

    def body(out, a, b, i):
        out[0, i] = a[0, i] + a[0, i]

    device.threads(body, F16(60000.0, -60000.0), ours=F16(INF, -INF), ctrl={48: 0})


def test_float_floor_division_by_zero(device):
    """Float `//` and `%` by zero give NaN."""

    def body(out, a, b, i):
        out[0, i] = a[0, i] // b[0, i]
        out[1, i] = a[0, i] % b[0, i]

    device.threads(body, F32(1.0, -1.0), F32(0.0, 0.0), ours=F32.rows([NAN, NAN], [NAN, NAN]))


def test_builtin_min_and_max_skip_nan(device):
    """The builtins `min` and `max` of a NaN and a number give the number."""

    def body(out, a, b, i):
        out[0, i] = min(a[0, i], b[0, i])
        out[1, i] = max(a[0, i], b[0, i])

    device.threads(body, F32(NAN, 2.0), F32(1.0, NAN), ours=F32.rows([1.0, 2.0], [1.0, 2.0]))


@pytest.mark.parametrize(("half", "large"), [(F16, 2048.0), (BF16, 256.0)], ids=["fp16", "bf16"])
def test_stores_to_halves_round_to_even(device, half, large):
    """An FP32 stored in an FP16 or BF16 element rounds to nearest even."""

    def body(out, a, b, i):
        out[0, i] = a[0, i]

    device.threads(body, F32(large + 1, large + 3), ours=half(large, large + 4))


def test_simt_functions_narrow_their_operands(device):
    """A sum of INT8 values is cut back to INT8 when it is passed to a `pl.simt` function."""

    def body(out, a, b, i):
        out[0, i] = pl.simt.max(a[0, i] + a[0, i], b[0, i])

    device.threads(body, I8(100), I8(1), ours=I32(1))


def test_outer_subscripts_keep_their_dtype(device):
    """A subscript in outer code has the element's dtype, so a sum of two UINT32 wraps."""

    def body(out, a, b):
        out[0, 0] = a[0, 0] + a[0, 1]

    device.outer(body, U32(0xFFFF_FFFF, 3), ours=I64(2))


def test_a_bare_launch_has_one_block(device):
    """A launch with no bracket runs one block."""

    @pl.jit()
    def kernel(out: pl.Tensor[[1, 32], pl.DT_INT64]):
        with pl.section_vector():
            if pl.get_block_idx() == 0:
                out[0, 0] = pl.get_block_num()

    device.run(kernel, ours=I64(1))


def test_the_cycle_counter_always_rises(device):
    """Each read of `pl.get_cycle()` is above the one before."""

    def body(out, a, b):
        first = pl.get_cycle()
        second = pl.get_cycle()
        out[0, 0] = 1 if second > first else 0

    device.outer(body, ours=I64(1))


def test_a_struct_list_is_evaluated_first(device):
    """A list that is assigned to a struct's field is evaluated before any of it is written."""

    def body(out, a, b):
        pair = pl.struct("Pair", v=[a[0, 0], a[0, 1]])
        pair.v = [pair.v[1], pair.v[0]]
        out[0, 0] = pair.v[0]
        out[0, 1] = pair.v[1]

    device.outer(body, I64(1, 2), ours=I64(2, 1))


def test_a_loop_copies_a_struct(device):
    """A name that a loop reassigns holds a copy of its struct."""

    def body(out, a, b):
        first = pl.struct("Cell", n=1)
        second = pl.struct("Cell", n=2)
        chosen = first
        for _turn in pl.range(a[0, 0]):
            chosen = second
        chosen.n = 9
        out[0, 0] = first.n
        out[0, 1] = second.n

    device.outer(body, I64(1), ours=I64(1, 2))


def test_a_vector_function_takes_a_struct(device):
    """A vector function takes a struct, and reads what outer code last wrote to it."""

    @pl.vector_function
    def fill(out, cell):
        every = vf.create_mask(dtype=pl.DT_FP32)
        x = vf.full(cell.x, every, dtype=pl.DT_FP32)
        vf.store_align(out, x, every)

    def body(out, a, b):
        cell = pl.struct("Cell", x=a[0, 0])
        cell.x = a[0, 1]
        fill(out, cell)

    device.tiles(body, F32(1.0, 2.0), ours=F32(2.0, 2.0))


def test_a_tensor_list_is_built_on_the_host(device):
    """`make_list_tensor_desc` gives an INT64 torch tensor on the host."""
    list_tensor = pytest.importorskip("pypto_pro.runtime.list_tensor")  # Only the newest releases have it.
    member = F32(0.0).on_device()
    table = list_tensor.make_list_tensor_desc([member.data_ptr()])
    is_tensor = isinstance(table, torch.Tensor)
    facts = [is_tensor, is_tensor and table.dtype == torch.int64, is_tensor and table.device.type == "cpu"]
    device.compare(torch.tensor([facts], dtype=torch.int64), I64(1, 1, 1))


# Casts in SIMT code


def test_directed_casts_overflow_to_inf(device):
    """A cast to FP16 gives inf from 65536 on, even when it rounds toward zero."""

    def body(out, a, b, i):
        out[0, i] = pl.simt.cast(a[0, i], pl.DT_FP16, mode=pl.RoundMode.CAST_TRUNC)
        out[1, i] = pl.simt.cast(a[0, i], pl.DT_FP16, mode=pl.RoundMode.CAST_FLOOR)

    ours = F16.rows([65504.0, INF, -65504.0, -INF], [65504.0, INF, -INF, -INF])
    device.threads(body, F32(65535.0, 65536.0, -65535.0, -65536.0), ours=ours)


def test_casts_keep_fp32_subnormals(device):
    """A cast does not flush an FP32 subnormal."""

    def body(out, a, b, i):
        out[0, i] = pl.simt.cast(a[0, i], pl.DT_BF16, mode=pl.RoundMode.CAST_CEIL)

    device.threads(body, F32(0x1, 0x0040_0000), ours=BF16(0x0001, 0x0040))


def test_casts_keep_the_sign_of_zero(device):
    """A negative value that a cast rounds to zero gives -0."""

    def body(out, a, b, i):
        out[0, i] = pl.simt.cast(a[0, i], pl.DT_FP16)

    device.threads(body, F32(-1e-10, 1e-10), ours=F16(-0.0, 0.0))


@pytest.mark.parametrize(
    ("a", "ours"),
    [
        (F32(0x7FC0_0000, 0xFF80_0001), F16(0x7FFF, 0x7FFF)),
        (F32(0x7FC0_0000, 0xFF80_0001), BF16(0x7FFF, 0x7FFF)),
        (F16(0x7E00, 0xFC01), F32(0x7FFF_FFFF, 0x7FFF_FFFF)),
        (BF16(0x7FC0, 0xFF81), F32(0x7FFF_FFFF, 0x7FFF_FFFF)),
    ],
    ids=["to-fp16", "to-bf16", "from-fp16", "from-bf16"],
)
def test_casts_give_one_nan(device, a, ours):
    """A cast turns every NaN into the positive one with all bits set."""
    target = ours.format.dtype

    def body(out, a, b, i):
        out[0, i] = pl.simt.cast(a[0, i], target)

    device.threads(body, a, ours=ours)


@pytest.mark.parametrize(
    ("a", "ours"),
    [
        (I32(100_000, -100_000), F16(65504.0, -65504.0)),
        (U32(100_000), F16(65504.0)),
        (U16(65535), F16(65504.0)),
    ],
    ids=["int32", "uint32", "uint16"],
)
def test_ctrl_saturates_casts_of_integers(device, a, ours):
    """With CTRL bit 48 clear, a cast of INT32, UINT32 or UINT16 to FP16 saturates."""

    def body(out, a, b, i):
        out[0, i] = pl.simt.cast(a[0, i], pl.DT_FP16, mode=pl.RoundMode.CAST_RINT)

    device.threads(body, a, ours=ours, ctrl={48: 0})


def test_int32_to_bf16_rounds_once(device):
    """A cast of a 32-bit integer to BF16 rounds once, not through FP32."""

    def body(out, a, b, i):
        out[0, i] = pl.simt.cast(a[0, i], pl.DT_BF16, mode=pl.RoundMode.CAST_RINT)

    device.threads(body, I32(2**24 + 2**16 + 1), ours=BF16(0x4B81))


# Warps, atomics and mathematics


def test_warps_are_filled_along_x(device):
    """Threads fill a warp with x varying fastest."""

    def body(out, a, b, i):
        out[pl.simt.thread_idx().y, pl.simt.thread_idx().x] = pl.simt.lane_id()

    device.threads(body, block=(20, 2), ours=I32.rows(range(20), [*range(20, 32), *range(8)]))


def test_lanes_reconverge(device):
    """Lanes reconverge after an `if`, an iteration, a loop and a call."""

    @pl.vector_function(mode="simt")
    def leaves_early(out, i):
        if i == 0:
            return
        out[4, i] = 0

    def body(out, a, b, i):
        if a[0, i] == 1:
            out[4, i] = 1
        out[0, i] = pl.simt.warp_active_mask()
        for turn in pl.range(2):
            out[1, i] = pl.simt.warp_active_mask()
            if a[0, i] == turn + 1:
                continue
            out[4, i] = 2
        for _turn in pl.range(a[0, i]):
            out[4, i] = 3
        out[2, i] = pl.simt.warp_active_mask()
        leaves_early(out, i)
        out[3, i] = pl.simt.warp_active_mask()

    device.threads(body, I32(1, 2, 3), ours=U32.rows(*[[0b111] * 3] * 4, [None]))


def test_a_negative_shuffle_lane_wraps(device):
    """`warp_shfl` takes the low bits of a negative lane."""

    def body(out, a, b, i):
        out[0, i] = pl.simt.warp_shfl(a[0, i], b[0, i], 4)

    device.threads(body, I32(10, 11, 12, 13), I32(-1, -2, -4, -7), ours=I32(13, 12, 10, 11))


def test_a_warp_sum_adds_neighbours(device):
    """`warp_reduce_add` adds neighbouring lanes as a tree, and rounds each step."""

    def body(out, a, b, i):
        out[0, i] = pl.simt.warp_reduce_add(a[0, i])

    # Left to right gives 0. Halves first gives 2, as does an exact sum.
    device.threads(body, F16(1.0, 2048.0, 1.0, -2048.0), ours=F16(1.0))


@pytest.mark.parametrize(
    ("a", "ours"), [(I32(INT_MAX, 1), I32(INT_MIN)), (F16(6e4, 6e4), F16(INF))], ids=["int32", "fp16"]
)
def test_a_warp_sum_overflows(device, a, ours):
    """`warp_reduce_add` wraps integers, and takes floats to inf."""

    def body(out, a, b, i):
        out[0, i] = pl.simt.warp_reduce_add(a[0, i])

    device.threads(body, a, ours=ours)


def test_warp_extremes_skip_nan(device):
    """`warp_reduce_max` and `warp_reduce_min` skip a NaN, and rank an FP32 -0 below +0."""

    def body(out, a, b, i):
        out[0, i] = pl.simt.warp_reduce_max(a[0, i])
        out[1, i] = pl.simt.warp_reduce_min(a[0, i])

    device.threads(body, F32(NAN, -0.0, 0.0, NAN), ours=F32.rows([0.0], [-0.0]))


def test_atomics_go_in_lane_order(device):
    """The lanes of a warp take their turns at an atomic in ascending order."""

    def body(out, a, b, i):
        out[1, i] = pl.simt.atomic_add(out, [0, 0], 1)

    device.threads(body, block=(32, 1), before=[0], ours=I32.rows([32], range(32)))


def test_integer_atomics_wrap(device):
    """An integer `atomic_add` wraps."""

    def body(out, a, b, i):
        pl.simt.atomic_add(out, [0, i], a[0, i])

    device.threads(body, I32(1, -1), before=[INT_MAX, INT_MIN], ours=I32(INT_MIN, INT_MAX))


def test_float_atomics_round_each_update(device):
    """A float `atomic_add` rounds after each lane, so a BF16 counter stalls at 256."""

    def body(out, a, b, i):
        pl.simt.atomic_add(out, [0, 0], a[0, i])

    device.threads(body, BF16(*[1.0] * 32), before=[250.0], ours=BF16(256.0))


def test_atomic_cas_compares_bits(device):
    """A float `atomic_cas` compares bits: a NaN matches itself, and -0 does not match +0."""

    def body(out, a, b, i):
        pl.simt.atomic_cas(out, [0, i], a[0, i], b[0, i])

    device.threads(body, F32(NAN, 0.0), F32(1.0, 1.0), before=[NAN, -0.0], ours=F32(1.0, -0.0))


def test_atomic_max_skips_nan(device):
    """A float `atomic_max` skips a NaN, and ranks an FP32 -0 below +0."""

    def body(out, a, b, i):
        pl.simt.atomic_max(out, [0, i], a[0, i])

    device.threads(body, F32(NAN, 2.0, 0.0), before=[1.0, NAN, -0.0], ours=F32(1.0, 2.0, 0.0))


def test_fp16_functions_round_correctly(device):
    """Math functions of FP16 are correctly rounded."""

    def body(out, a, b, i):
        out[0, i] = pl.simt.exp(a[0, i])
        out[1, i] = pl.simt.log(a[0, i])
        out[2, i] = pl.simt.sin(a[0, i])

    values = [0.375, 1.5, 2.75, 7.125]
    ours = F16.rows(*([*map(function, values)] for function in (math.exp, math.log, math.sin)))
    device.threads(body, F16(*values), ours=ours)


def test_functions_keep_subnormals(device):
    """No math function flushes a subnormal, not even FP16 `rcp` and `sqrt`."""

    def body(out, a, b, i):
        out[0, i] = pl.simt.rcp(a[0, i])
        out[1, i] = pl.simt.sqrt(a[0, i])

    device.threads(body, F16(0x0200, 0x0100), ours=F16.rows([32768.0, INF], [None, 2.0**-8]))


def test_abs_keeps_the_lowest_integer(device):
    """`pl.simt.abs` leaves the most negative integer as it is."""

    def body(out, a, b, i):
        out[0, i] = pl.simt.abs(a[0, i])

    device.threads(body, I32(INT_MIN, -5), ours=I32(INT_MIN, 5))


def test_rounding_keeps_the_sign_of_zero(device):
    """A zero from `ceil`, `trunc` or `rint` has the operand's sign."""

    def body(out, a, b, i):
        out[0, i] = pl.simt.ceil(a[0, i])
        out[1, i] = pl.simt.trunc(a[0, i])
        out[2, i] = pl.simt.rint(a[0, i])

    device.threads(body, F32(-0.25), ours=F32.rows([-0.0], [-0.0], [-0.0]))


def test_the_zeros_of_cospi(device):
    """`cospi` of a half-integer is +0."""

    def body(out, a, b, i):
        out[0, i] = pl.simt.cospi(a[0, i])

    device.threads(body, F32(0.5, 1.5, 2.5), ours=F32(0.0, 0.0, 0.0))


# Registers


def test_a_mask_has_one_bit_for_each_lane(device):
    """A mask sets only the lowest bit of each lane, and `VL128` covers all of 64 lanes."""

    @pl.vector_function
    def body(out, a, b):
        wide = vf.create_mask(pattern=pl.MaskPattern.VL128, dtype=pl.DT_FP32)
        every = vf.create_mask(dtype=pl.DT_UINT8)
        ones = vf.full(1, wide, dtype=pl.DT_UINT8)
        vf.store_align(out, ones, every)

    device.tiles(body, ours=U8(*[1, 0, 0, 0] * 2, *[None] * 244, 1, 0, 0, 0))


def test_a_packing_store_leaves_gaps(device):
    """A packing store leaves a gap for each inactive lane."""

    @pl.vector_function
    def body(out, a, b):
        thirds = vf.create_mask(pattern=pl.MaskPattern.M3, dtype=pl.DT_FP32)
        x = vf.load_align(a, dtype=pl.DT_UINT8)
        vf.store_align(out, x, thirds, dist=pl.StoreDist.PACK4)

    device.tiles(body, U32(1, 2, 3, 4), ours=U8(1, KEPT, KEPT, 4))


def test_register_comparisons_with_nan(device):
    """`vf.eq`, `le`, `gt` and `ge` are false for a NaN."""

    @pl.vector_function
    def body(out, a, b):
        every = vf.create_mask(dtype=pl.DT_FP32)
        x = vf.load_align(a)
        y = vf.load_align(b)
        one = vf.full(1.0, every, dtype=pl.DT_FP32)
        equal = vf.eq(x, y, every)
        at_most = vf.le(x, y, every)
        above = vf.gt(x, y, every)
        at_least = vf.ge(x, y, every)
        vf.store_align(out, one, equal, 0)
        vf.store_align(out, one, at_most, 64)
        vf.store_align(out, one, above, 128)
        vf.store_align(out, one, at_least, 192)

    ours = F32.rows(*([KEPT, KEPT, KEPT, tie] for tie in (1.0, 1.0, KEPT, 1.0)))
    device.tiles(body, F32(NAN, 1.0, NAN, 1.0), F32(1.0, NAN, NAN, 1.0), ours=ours)


@pl.vector_function
def add_registers(out, a, b):
    every = vf.create_mask(dtype=pl.DT_FP32)
    x = vf.load_align(a)
    y = vf.load_align(b)
    total = vf.add(x, y, every)
    vf.store_align(out, total, every)


def test_register_arithmetic_rounds_and_wraps(device):
    """Register arithmetic rounds floats to nearest even, and wraps integers."""
    device.tiles(add_registers, F32(2.0**24, 2.0**24), F32(1.0, 3.0), ours=F32(2.0**24, 2.0**24 + 4))
    device.tiles(add_registers, I32(INT_MAX), I32(1), ours=I32(INT_MIN))


def test_register_arithmetic_gives_one_nan(device):
    """A NaN from register arithmetic is the positive one with all bits set."""
    device.tiles(add_registers, F32(INF, 0xFFC0_0001), F32(-INF, 1.0), ours=F32(0x7FFF_FFFF, 0x7FFF_FFFF))


def test_register_extremes_pass_nan_on(device):
    """`vf.max` and `vf.min` pass a NaN on, and rank -0 below +0."""

    @pl.vector_function
    def body(out, a, b):
        every = vf.create_mask(dtype=pl.DT_FP32)
        x = vf.load_align(a)
        y = vf.load_align(b)
        larger = vf.max(x, y, every)
        smaller = vf.min(x, y, every)
        vf.store_align(out, larger, every, 0)
        vf.store_align(out, smaller, every, 64)

    ours = F32.rows([NAN, NAN, 0.0, 0.0], [NAN, NAN, -0.0, -0.0])
    device.tiles(body, F32(NAN, 1.0, 0.0, -0.0), F32(1.0, NAN, -0.0, 0.0), ours=ours)


def test_register_division_rounds_correctly(device):
    """`vf.div` is correctly rounded, even without `precision=True`."""

    @pl.vector_function
    def body(out, a, b):
        every = vf.create_mask(dtype=pl.DT_FP32)
        x = vf.load_align(a)
        y = vf.load_align(b)
        quotient = vf.div(x, y, every)
        vf.store_align(out, quotient, every)

    tops, bottoms = [float(n) for n in range(1, 17)], [float(n) for n in range(41, 73, 2)]
    ours = F32(*(top / bottom for top, bottom in zip(tops, bottoms, strict=True)))
    device.tiles(body, F32(*tops), F32(*bottoms), ours=ours)


def test_register_functions_keep_subnormals(device):
    """`vf.exp` and `vf.sqrt` keep subnormals, even without `precision=True`."""

    @pl.vector_function
    def body(out, a, b):
        every = vf.create_mask(dtype=pl.DT_FP16)
        x = vf.load_align(a)
        y = vf.load_align(b)
        power = vf.exp(x, every)
        root = vf.sqrt(y, every)
        vf.store_align(out, power, every, 0)
        vf.store_align(out, root, every, 128)

    device.tiles(body, F16(-12.0), F16(0x0100), ours=F16.rows([math.exp(-12)], [2.0**-8]))


def test_a_register_shift_by_its_width(device):
    """A register shifted by exactly its width gives 0, or -1 for a negative value shifted right."""

    @pl.vector_function
    def body(out, a, b):
        every = vf.create_mask(dtype=pl.DT_INT32)
        x = vf.load_align(a)
        counts = vf.load_align(b)
        left = vf.shift_left(x, counts, every)
        right = vf.shift_right(x, counts, every)
        vf.store_align(out, left, every, 0)
        vf.store_align(out, right, every, 64)

    device.tiles(body, I32(5, -5), I32(32, 32), ours=I32.rows([0, 0], [0, -1]))


def test_subc_flags_no_borrow(device):
    """The flag from `vf.subc` is set where there was no borrow."""

    @pl.vector_function
    def body(out, a, b):
        every = vf.create_mask(dtype=pl.DT_UINT32)
        x = vf.load_align(a)
        y = vf.load_align(b)
        flags, difference = vf.subc(x, y, every, every)
        vf.store_align(out, difference, flags)

    device.tiles(body, U32(5, 3), U32(3, 5), ours=U32(2, KEPT))


def test_an_empty_reduction_is_infinite(device):
    """Under an empty mask, `vf.reduce_max` gives -inf and `vf.reduce_min` +inf."""

    @pl.vector_function
    def body(out, a, b):
        every = vf.create_mask(dtype=pl.DT_FP32)
        none = vf.create_mask(pattern=pl.MaskPattern.ALLF, dtype=pl.DT_FP32)
        x = vf.load_align(a)
        largest = vf.reduce_max(x, none)
        smallest = vf.reduce_min(x, none)
        vf.store_align(out, largest, every, 0)
        vf.store_align(out, smallest, every, 64)

    device.tiles(body, F32(1.0), ours=F32.rows([-INF], [INF]))


def test_widening_reads_the_mask_at_the_source(device):
    """Widening the odd lanes needs a mask of the narrow width: a wide one selects nothing."""

    @pl.vector_function
    def body(out, a, b):
        narrow = vf.create_mask(dtype=pl.DT_FP16)
        wide = vf.create_mask(dtype=pl.DT_FP32)
        x = vf.load_align(a)
        odd = vf.astype(x, narrow, dtype=pl.DT_FP32, layout=pl.CastLayout.ONE)
        nothing = vf.astype(x, wide, dtype=pl.DT_FP32, layout=pl.CastLayout.ONE)
        vf.store_align(out, odd, wide, 0)
        vf.store_align(out, nothing, wide, 64)

    device.tiles(body, F16(1.0, 2.0, 3.0, 4.0), ours=F32.rows([2.0, 4.0], [0.0, 0.0]))


def test_pack_zeroes_the_other_half(device):
    """`vf.pack` zeroes the half of the register that it does not fill."""

    @pl.vector_function
    def body(out, a, b):
        every = vf.create_mask(dtype=pl.DT_UINT16)
        x = vf.load_align(a)
        packed = vf.pack(x, dtype=pl.DT_UINT16, part=pl.PackPart.UPPER)
        vf.store_align(out, packed, every)

    device.tiles(body, U32(0x10001, 0x10002), ours=U16(0, 0, *[None] * 61, 0, 1, 2))


def test_unpack_spreads_a_mask(device):
    """`vf.unpack` moves bit i of a mask to bit 2i, and clears the odd bits."""

    @pl.vector_function
    def body(out, a, b):
        every = vf.create_mask(dtype=pl.DT_UINT8)
        three = vf.create_mask(pattern=pl.MaskPattern.VL3, dtype=pl.DT_UINT8)
        spread = vf.unpack(three, part=pl.PackPart.LOWER)
        ones = vf.full(1, spread, dtype=pl.DT_UINT8)
        vf.store_align(out, ones, every)

    device.tiles(body, ours=U8(1, 0, 1, 0, 1, 0, 0, 0))


def test_squeezed_bytes_are_counted(device):
    """`pl.get_spr()` is the number of bytes that squeezing stores have appended."""

    @pl.vector_function
    def squeeze(kept, a):
        vf.clear_spr()
        three = vf.create_mask(pattern=pl.MaskPattern.VL3, dtype=pl.DT_INT32)
        pending = vf.unalign_reg_for_store()
        x = vf.load_align(a)
        front = vf.squeeze(x, three, gather_mode=pl.SqueezeMode.STORE_REG)
        vf.squeeze_store_unalign(kept, front, pending)
        vf.squeeze_store_unalign_post(kept, pending)

    def body(out, a, b):
        squeeze(b, a)
        pl.system.bar_all()
        out[0, 0] = pl.get_spr()

    device.tiles(body, I32(1, 2, 3), ours=I64(12))


def test_register_histograms_wrap(device):
    """The 16-bit counters of `vf.histograms` wrap."""

    @pl.vector_function
    def body(out, a, b):
        every = vf.create_mask(dtype=pl.DT_UINT8)
        x = vf.load_align(a)
        counts = vf.load_align(b)
        counts = vf.histograms(x, every, bin_type=pl.BinType.BIN0, hist_type=pl.HistType.FREQUENCY)
        vf.store_align(out, counts, every)

    device.tiles(body, U8(1, 1, 1), U16(0, 0xFFFF), ours=U16(253, 2))


def test_the_mask_register_governs_nothing(device):
    """Tile operations ignore the mask register in either mode. Neither they nor `vf.gt` change it."""

    @pl.vector_function
    def mark(out):
        every = vf.create_mask(dtype=pl.DT_FP32)
        nines = vf.full(9.0, every, dtype=pl.DT_FP32)
        positive = vf.gt(nines, 0.0, every)
        saved = vf.get_mask_spr(width=pl.MaskWidth.B32)
        vf.store_align(out, nines, saved, 0)
        vf.store_align(out, nines, positive, 64)

    def body(out, a, b):
        pl.set_mask_count()
        pl.set_vec_mask(0, 2)
        pl.add(out, a, a)
        pl.set_mask_norm()
        mark(out)
        pl.reset_mask()

    device.tiles(body, F32.rows([1.0, 2.0, 3.0], []), ours=F32.rows([2.0, 9.0, 6.0], [9.0]))


# 8-bit and 4-bit formats


def test_fp8_overflow_thresholds(device):
    """E4M3 overflows above 464, and E5M2 from 61440 on."""
    device.converts(F32(464.0, 0x43E8_0001), ours=E4M3(0x7E, 0x7F))
    device.converts(F32(0x476F_FFFF, 61440.0), ours=E5M2(0x7B, 0x7C))


def test_e4m3_overflow_keeps_its_sign(device):
    """The NaN that E4M3 overflows to has the value's sign."""
    device.converts(F32(1000.0, -1000.0, -INF), ours=E4M3(0x7F, 0xFF, 0xFF))


@pytest.mark.parametrize("fp8", [E4M3, E5M2], ids=["e4m3", "e5m2"])
def test_fp8_has_one_nan(device, fp8):
    """Every NaN becomes `0x7F` in E4M3 and E5M2."""
    device.converts(F32(0x7FC0_0000, 0xFF80_0001), ours=fp8(0x7F, 0x7F))


@pytest.mark.parametrize(("fp8", "tie"), [(E4M3, 2.0**-10), (E5M2, 2.0**-17)], ids=["e4m3", "e5m2"])
def test_fp8_underflow_keeps_its_sign(device, fp8, tie):
    """Up to half the smallest E4M3 or E5M2 value, the result is a zero of the same sign."""
    device.converts(F32(tie, -tie, -1.25 * tie), ours=fp8(0x00, 0x80, 0x81))


@pytest.mark.parametrize(("bit50", "code"), [(0, 0x00), (1, 0x7F)], ids=["clear", "set"])
def test_ctrl_keeps_a_saturated_nan(device, bit50, code):
    """CTRL bit 50 keeps a NaN also when it is `saturate=` that saturates."""
    device.converts(F32(NAN, 1000.0), ours=E4M3(code, 0x7E), ctrl={50: bit50, 60: 0})


def test_hybrid_rounding_may_avoid_overflow(device):
    """Hybrid rounding to HiF8 can take a value just above 40960 down to 32768."""
    device.converts(F32(0x4720_3FFF, 0x4720_0000), ours=HF8(0x6E, 0x6F), mode=pl.VFRoundMode.CAST_HYBRID)


def test_fp16_subnormals_reach_hif8(device):
    """An FP16 subnormal is normalised before it is rounded to HiF8."""

    @pl.vector_function
    def body(out, a, b):
        every = vf.create_mask(dtype=pl.DT_FP16)
        x = vf.load_align(a)
        y = vf.astype(x, every, dtype=pl.DT_HF8, round_mode=pl.VFRoundMode.CAST_ROUND)
        vf.store_align(out, y, every, dist=pl.StoreDist.PACK)

    device.tiles(body, F16(2.0**-15, 2.0**-16, 2.0**-22, 2.0**-24), ours=HF8(0x7E, 0x07, 0x01, 0x00))


@pytest.mark.parametrize(
    "a", [E4M3(0x7F, 0xFF), E5M2(0x7D, 0xFE), HF8(0x80, 0x80)], ids=["e4m3", "e5m2", "hif8"]
)
def test_widening_fp8_gives_one_nan(device, a):
    """Every 8-bit NaN widens to the positive NaN with all bits set."""

    @pl.vector_function
    def body(out, a, b):
        every = vf.create_mask(dtype=pl.DT_FP32)
        x = vf.load_align(a, dist=pl.LoadDist.UNPK4)
        y = vf.astype(x, every, dtype=pl.DT_FP32)
        vf.store_align(out, y, every)

    device.tiles(body, a, ours=F32(0x7FFF_FFFF, 0x7FFF_FFFF))


def test_ctrl_saturates_hif8_to_fp16(device):
    """With CTRL bit 48 clear, HiF8 to FP16 saturates, whatever bit 60 is."""

    @pl.vector_function
    def body(out, a, b):
        every = vf.create_mask(dtype=pl.DT_FP16)
        x = vf.load_align(a, dist=pl.LoadDist.UNPK)
        y = vf.astype(x, every, dtype=pl.DT_FP16)
        vf.store_align(out, y, every)

    device.tiles(body, HF8(0x6F, 0xEF, 0x80), ours=F16(65504.0, -65504.0, 0.0), ctrl={48: 0, 60: 0})


def test_e8m0_is_the_exponent_field(device):
    """BF16 to E8M0 takes the exponent field, so inf gives `0xFF`. Back again, code 0 is +0."""

    @pl.vector_function
    def body(out, a, b):
        every = vf.create_mask(dtype=pl.DT_BF16)
        x = vf.load_align(a)
        codes = vf.astype(x, every, dtype=pl.DT_FP8E8M0)
        y = vf.astype(codes, every, dtype=pl.DT_BF16)
        vf.store_align(out, y, every)

    device.tiles(body, BF16(1.9375, -4.0, INF, 0x0040), ours=BF16(1.0, 4.0, 0x7FC0, 0.0))


def packs_nibbles(device, a, target, ours):
    @pl.vector_function
    def body(out, a, b):
        every = vf.create_mask(dtype=pl.DT_FP16)
        x = vf.load_align(a)
        nibbles = vf.astype(x, every, dtype=target)
        vf.store_align(out, vf.bit_cast(nibbles, dtype=pl.DT_UINT8), every, dist=pl.StoreDist.PACK4)

    device.tiles(body, a, ours=ours)


def test_the_low_nibble_comes_first(device):
    """The first of two FP4 or INT4 values is the low half of their byte."""
    packs_nibbles(device, BF16(0.5, 6.0), pl.DT_FP4E2M1, U8(0x71))
    packs_nibbles(device, F16(1.0, 7.0), pl.DT_INT4, U8(0x71))


def test_fp4_zeros_and_nan(device):
    """In FP4 a NaN becomes code 0, and a negative value that rounds to zero code 8."""
    packs_nibbles(device, BF16(0x7FC0, 0xFFC0, -0.0, -0.125), pl.DT_FP4E2M1, U8(0x00, 0x88))


def test_fp4_tiles_are_addressed_in_bytes(device):
    """`pl.move` copies an FP4 tile as bytes, and a register's offset into one counts bytes."""

    @pl.vector_function
    def read(out, nibbles):
        every = vf.create_mask(pattern=pl.MaskPattern.VL2, dtype=pl.DT_UINT8)
        x = vf.load_align(nibbles, 64, dtype=pl.DT_UINT8)
        vf.store_align(out, x, every)

    def body(out, a, b):
        copy = vec(1, 1024, pl.DT_FP4E2M1, SPARE)
        pl.move(copy, vec(1, 1024, pl.DT_FP4E2M1, 0x2000))  # The bytes of `a`.
        read(out, copy)

    device.tiles(body, U8(*range(256), *range(256)), ours=U8(64, 65))


# Transfers and tile operations


def test_a_transposing_load(device):
    """A load with a descending `order` fills a column-major tile."""

    def body(out, a, b):
        kind = pl.TileType(shape=[8, 8], dtype=pl.DT_INT32, target_memory=pl.MemorySpace.Vec, layout=pl.DN)
        pl.load(pl.make_tile(kind, addr=0), a, [0, 0], order=[1, 0])
        pl.system.bar_all()
        pl.store(out, vec(1, 64, pl.DT_INT32, 0), [0, 0])

    device.outer(body, I32.rows([1, 2], [3, 4]).sized(8, 8), ours=I32(1, 2, *[0] * 6, 3, 4))


@needs("set_stride")
def test_set_stride_steps_columns(device):
    """The second step of `pl.set_stride` is the distance between the columns of a column-major tile."""

    def body(out, a, b):
        kind = pl.TileType(shape=[8, 8], dtype=pl.DT_INT32, target_memory=pl.MemorySpace.Vec, layout=pl.DN)
        pl.set_stride(a, [1, 16])
        pl.load(pl.make_tile(kind, addr=0), a, [0, 0], order=[1, 0])
        pl.system.bar_all()
        pl.store(out, vec(1, 64, pl.DT_INT32, 0), [0, 0])

    # The second column would start at 8 by the tensor's own stride, and at 1 by the first step.
    a = I32.rows(range(8), range(8, 16), range(16, 24)).sized(16, 8)
    device.outer(body, a, ours=I32(*range(8), *range(16, 24)))


def test_a_load_pads_its_last_block(device):
    """A load fills each row up to the next 32 bytes with the tile's `pad`, and keeps the rest."""

    def body(out, a, b):
        whole = vec(1, 64, pl.DT_FP32, 0)
        kind = pl.TileType(
            shape=[1, 64], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Vec, pad=pl.TilePad.max
        )
        short = pl.make_tile(kind, addr=0)
        pl.load(whole, out, [0, 0])
        pl.system.bar_all()
        pl.set_validshape(short, [1, 6])
        pl.load(short, a, [0, 0])
        pl.system.bar_all()
        pl.store(out, whole, [0, 0])

    device.outer(body, F32(*[1.0] * 9), ours=F32(*[1.0] * 6, INF, INF, KEPT))


def test_tile_operations_keep_the_rest(device):
    """An elementwise operation leaves the elements outside the valid shape alone."""

    def body(out, a, b):
        pl.set_validshape(out, [1, 2])
        pl.set_validshape(a, [1, 2])
        pl.add(out, a, a)

    ours = F32.rows([2.0, 4.0, KEPT], [KEPT])
    device.tiles(body, F32.rows([1.0, 2.0, 3.0], [4.0]), ours=ours)


def test_a_scalar_takes_the_tiles_dtype(device):
    """A scalar is rounded to the tile's dtype before the operation."""

    def body(out, a, b):
        pl.add(out, a, 2049.0)

    device.tiles(body, F16(-2048.0), ours=F16(0.0))


def divide_tiles(out, a, b):
    pl.div(out, a, b)


def test_tile_division_truncates(device):
    """Integer `pl.div` truncates."""
    device.tiles(divide_tiles, I32(-7, 7, -7), I32(2, -2, -2, *[1] * 61), ours=I32(-3, -3, 3))


def test_tile_division_by_zero(device):
    """Float `pl.expand_div` by zero gives inf or NaN, as in IEEE 754."""

    def body(out, a, b):
        pl.expand_div(out, a, b, dim=1)

    device.tiles(body, F32(1.0, -1.0, 0.0), F32(0.0), ours=F32(INF, -INF, NAN))


def test_tile_maxima_pass_nan_on(device):
    """`pl.maximum` passes a NaN on, elementwise and as a reduction."""

    def elementwise(out, a, b):
        pl.maximum(out, a, b)

    def along_rows(out, a, b):
        pl.maximum(out, a, b, dim=0)

    device.tiles(elementwise, F32(NAN, 1.0), F32(1.0, NAN), ours=F32(NAN, NAN))
    device.tiles(along_rows, F32(1.0, NAN, 2.0), F32(0.0), ours=F32(NAN))


def test_tile_minima_pass_nan_on(device):
    """`pl.minimum` passes a NaN on, elementwise and as a reduction."""

    def elementwise(out, a, b):
        pl.minimum(out, a, b)

    def along_rows(out, a, b):
        pl.minimum(out, a, b, dim=0)

    device.tiles(elementwise, F32(NAN, 1.0), F32(1.0, NAN), ours=F32(NAN, NAN))
    device.tiles(along_rows, F32(-1.0, NAN, -2.0), F32(0.0), ours=F32(NAN))


def test_argmax_skips_a_chunk_with_nan(device):
    """Along a row, `pl.argmax` skips the whole of a 256-byte chunk that holds a NaN."""

    def body(out, a, b):
        pl.argmax(out, a, b, dim=0)

    a = F32(9.0, NAN, *[0.0] * 63, 1.0)
    device.tiles(body, a, a, ours=I32(65))


def test_comparison_bits_start_low(device):
    """A tile comparison puts column c in bit `c % 8` of byte `c // 8`."""

    def body(out, a, b):
        pl.gt(out, a, b)

    device.tiles(body, F32(1.0, 1.0, *[0.0] * 8, 1.0), F32(0.0), ours=U8(0b11, 0b100))


def test_integer_tile_casts_clamp(device):
    """`pl.cast` between integer tiles clamps."""

    def body(out, a, b):
        pl.cast(out, a)

    device.tiles(body, I32(70_000, -70_000), ours=I16(32767, -32768).sized(1, 64))


def test_overlapping_tiles_are_read_first(device):
    """A `pl.cast` between overlapping tiles reads all of its source before it writes."""

    def body(out, a, b):
        wide = vec(1, 128, pl.DT_FP32, 0x2000)  # It starts where `a` does.
        pl.cast(wide, a)
        pl.move(out, wide)

    values = [float(n) for n in range(128)]
    device.tiles(body, F16(*values), ours=F32(*values[:2], *[None] * 62, *values[64:66], *[None] * 61, 127.0))


def test_gatherb_offsets_count_bytes(device):
    """`pl.gatherb` takes each 32-byte block from a byte offset."""

    def body(out, a, b):
        pl.gatherb(out, a, b)

    device.tiles(body, I32(*range(64)), U32(64, 32), ours=I32(*range(16, 24), *range(8, 16)))


def test_gathermask_packs_64_bit_rows(device):
    """`pl.gathermask` writes the rows of a 64-bit tile back to back."""

    def body(out, a, b):
        pl.gathermask(out, a, pattern_mode=1)

    device.tiles(body, I64.rows(range(32), range(32, 64)), ours=I64.rows(range(0, 64, 2), [KEPT]))


def test_a_search_stops_at_the_valid_columns(device):
    """A searching `pl.gather` of 16-bit data counts no match past the valid columns."""

    def body(out, a, b):
        pl.set_validshape(a, [1, 16])
        pl.gather(vec(1, 128, pl.DT_INT32, SPARE), a, b, out, vec(1, 256, pl.DT_UINT8, 0x7000), cmp_mode=0)

    device.tiles(body, I16(7, *[0] * 15, 7), U16(7), ours=I32(4))


def test_nan_sorts_by_its_sign(device):
    """`pl.sort32` puts a positive NaN first, and a negative one last."""

    def body(out, a, b):
        pl.sort32(out, a, b)

    a, indices = F32(1.0, 0xFFC0_0000, 0x7FC0_0000, INF).sized(1, 32), U32(*range(32)).sized(1, 32)
    device.tiles(body, a, indices, ours=F32(0x7FC0_0000, 2, INF, 3, 1.0, 0, *[None] * 56, 0xFFC0_0000, 1))


def test_a_merge_prefers_the_earlier_list(device):
    """On a tie, `pl.mrgsort2` takes the earlier list's record."""

    def body(out, a, b):
        pl.mrgsort2(a, b, out, vec(1, 128, pl.DT_FP32, SPARE))

    ours = F32(2.0, 9, 2.0, 4, 1.0, 3, 1.0, 8).sized(1, 128)
    device.tiles(body, F32(2.0, 9, 1.0, 3), F32(2.0, 4, 1.0, 8), ours=ours)


# The cube


def operand(space, tensor, dtype, address):
    staged = tile(pl.MemorySpace.Mat, 32, 32, dtype, address)
    result = tile(space, 32, 32, dtype, 0)
    pl.load(staged, tensor, [0, 0])
    pl.system.bar_all()
    pl.move(result, staged)
    pl.system.bar_all()
    return result


def multiply(left, right):
    acc = tile(pl.MemorySpace.Acc, 32, 32, pl.DT_FP32, 0)
    pl.matmul(acc, left, right)
    pl.system.bar_all()
    return acc


def product(a, b):
    """Of two FP32 tensors. Where `a` is the single value 1, row 0 of the product is row 0 of `b`."""
    left = operand(pl.MemorySpace.Left, a, pl.DT_FP32, 0)
    return multiply(left, operand(pl.MemorySpace.Right, b, pl.DT_FP32, 0x2000))


def store_product(out, a, b, word):
    pl.store(out, product(a, b), [0, 0])


def store_scaled_by_one(out, a, b, word):
    pl.store(out, product(a, b), [0, 0], scale=1.0)


def test_a_load_to_mat_pads_with_zeros(device):
    """A load into `Mat` zeroes the rest of each row's last 32-byte block, and keeps the other bytes."""

    def body(out, a, b, word):
        left = operand(pl.MemorySpace.Left, a, pl.DT_FP32, 0)
        staged = tile(pl.MemorySpace.Mat, 32, 32, pl.DT_FP32, 0x2000)
        right = tile(pl.MemorySpace.Right, 32, 32, pl.DT_FP32, 0)
        pl.load(staged, b, [0, 0])
        pl.system.bar_all()
        pl.set_validshape(staged, [32, 6])
        pl.load(staged, b, [0, 0])
        pl.system.bar_all()
        pl.set_validshape(staged, [32, 32])
        pl.move(right, staged)
        pl.system.bar_all()
        pl.store(out, multiply(left, right), [0, 0])

    device.cube(body, F32(1.0), F32(*[2.0] * 9), ours=F32(*[2.0] * 6, 0.0, 0.0, 2.0))


def test_a_slice_keeps_its_parents_pitch(device):
    """The strips of a slice of an NZ or ZN tile lie as far apart as its parent's."""

    def store_a_times(out, a, staged):
        right = tile(pl.MemorySpace.Right, 32, 32, pl.DT_FP32, 0)
        pl.system.bar_all()
        pl.move(right, staged)
        pl.store(out, multiply(operand(pl.MemorySpace.Left, a, pl.DT_FP32, 0), right), [0, 0])

    def nz(out, a, b, word):
        staged = tile(pl.MemorySpace.Mat, 32, 32, pl.DT_FP32, 0x2000)
        pl.load(staged, b, [0, 0])
        pl.system.bar_all()
        pl.load(staged[16:32, 0:16], b, [0, 0])
        store_a_times(out, a, staged)

    def zn(out, a, b, word):
        kind = pl.TileType(shape=[32, 32], dtype=pl.DT_FP32, target_memory=pl.MemorySpace.Mat, layout=pl.ZN)
        staged = pl.make_tile(kind, addr=0x2000)
        pl.load(staged, b, [0, 0], order=[1, 0])
        pl.system.bar_all()
        pl.load(staged[0:16, 16:32], b, [0, 0], order=[1, 0])
        store_a_times(out, a, staged)

    # `a` picks a row of `staged`. The 5 is in the slice's second strip: with a pitch of 16, a 0 stays there.
    b = F32(3.0, *[0.0] * 7, 5.0)
    device.cube(nz, F32(*[0.0] * 16, 1.0), b, ours=F32(3.0, *[None] * 7, 5.0))
    device.cube(zn, F32(*[0.0] * 8, 1.0), b, ours=F32(*[None] * 16, 5.0))


def test_a_product_sums_exactly_k_terms(device):
    """A product sums only the valid columns of its left operand, whatever lies past them."""

    def body(out, a, b, word):
        left = operand(pl.MemorySpace.Left, a, pl.DT_FP32, 0)
        right = operand(pl.MemorySpace.Right, b, pl.DT_FP32, 0x2000)
        pl.set_validshape(left, [32, 3])
        pl.set_validshape(right, [3, 32])
        pl.store(out, multiply(left, right), [0, 0])

    device.cube(body, F32(1.0, 2.0, 4.0, 8.0), F32.rows(*[[1.0]] * 4), ours=F32(7.0))


@needs("gemv")
def test_gemv_takes_k_from_the_right(device):
    """`pl.gemv` sums as many terms as its right operand has valid rows."""

    def body(out, a, b, word):
        left = operand(pl.MemorySpace.Left, a, pl.DT_FP32, 0)
        right = operand(pl.MemorySpace.Right, b, pl.DT_FP32, 0x2000)
        acc = tile(pl.MemorySpace.Acc, 16, 32, pl.DT_FP32, 0)
        pl.set_validshape(left, [1, 4])
        pl.set_validshape(right, [3, 32])
        pl.set_validshape(acc, [1, 32])
        pl.gemv(acc, left, right)
        pl.system.bar_all()
        pl.store(out, acc, [0, 0])

    # The left operand's four valid columns would give 15.
    device.cube(body, F32(1.0, 2.0, 4.0, 8.0), F32.rows(*[[1.0]] * 4), ours=F32(7.0))


def test_a_product_sums_in_order(device):
    """A product adds its terms in ascending order, each with one fused multiply-add."""
    near_one = 1 + 2.0**-12
    a = F32.rows([2.0**24, 1.0, 1.0, -(2.0**24)], [0.0, 0.0, 0.0, -1.0, near_one])
    device.cube(
        store_product, a, F32.rows(*[[1.0]] * 4, [near_one]), ours=F32.rows([0.0], [2.0**-11 + 2.0**-24])
    )


def test_a_product_starts_from_its_addend(device):
    """A product adds its terms to the bias or to the old value of `Acc`, and does not add that last."""

    def body(out, a, b, word):
        left = operand(pl.MemorySpace.Left, a, pl.DT_FP32, 0)
        right = operand(pl.MemorySpace.Right, b, pl.DT_FP32, 0x2000)
        staged_bias = tile(pl.MemorySpace.Mat, 1, 32, pl.DT_FP32, 0x4000)
        bias = tile(pl.MemorySpace.Bias, 1, 32, pl.DT_FP32, 0)
        acc = tile(pl.MemorySpace.Acc, 32, 32, pl.DT_FP32, 0)
        pl.load(staged_bias, b, [0, 0])
        pl.system.bar_all()
        pl.move(bias, staged_bias)
        pl.system.bar_all()
        pl.matmul(acc, left, right, bias)
        pl.system.bar_all()
        pl.matmul_acc(acc, acc, left, right)
        pl.system.bar_all()
        pl.store(out, acc, [0, 0])

    # Each 1 is lost beside 2 ** 24. A product that summed its own terms first would add 2.
    device.cube(body, F32(0.0, 1.0, 1.0), F32.rows([2.0**24], [1.0], [1.0]), ours=F32(2.0**24))


def test_an_adding_gemm_has_no_bias(device):
    """`pl.gemm` with `init=False` adds to `Acc`, and leaves its bias out."""

    def guarded(space, mutex):
        kind = pl.TileType(shape=[32, 32], dtype=pl.DT_FP32, target_memory=space)
        return pl.make_tile_group(type=kind, addrs=0, mutex_ids=[mutex])

    def body(out, a, b, word):
        acc = product(a, b)
        staged_a = tile(pl.MemorySpace.Mat, 32, 32, pl.DT_FP32, 0)  # Where `product` loaded them.
        staged_b = tile(pl.MemorySpace.Mat, 32, 32, pl.DT_FP32, 0x2000)
        staged_bias = tile(pl.MemorySpace.Mat, 1, 32, pl.DT_FP32, 0x4000)
        left = guarded(pl.MemorySpace.Left, 0)
        right = guarded(pl.MemorySpace.Right, 1)
        bias = tile(pl.MemorySpace.Bias, 1, 32, pl.DT_FP32, 0)
        pl.load(staged_bias, b, [0, 0])
        pl.system.bar_all()
        pl.move(bias, staged_bias)
        pl.system.bar_all()
        pl.gemm(acc, staged_a, staged_b, l0a=left, l0b=right, init=False, bias=bias)
        pl.system.bar_all()
        pl.store(out, acc, [0, 0])

    device.cube(body, F32(2.0), F32(5.0), ours=F32(20.0))


def multiplies_mx(device, a, b, a_scales, b_scales, ours):
    """An MX product of two groups along K. Each operand has one E8M0 code for each group."""

    @pl.jit()
    def kernel(
        out: pl.Tensor[[16, 32], pl.DT_FP32],
        a: pl.Tensor[[16, 64], pl.DT_FP8E4M3FN],
        b: pl.Tensor[[64, 32], pl.DT_FP8E4M3FN],
        down: pl.Tensor[[16, 1, 2], pl.DT_FP8E8M0],
        across: pl.Tensor[[1, 32, 2], pl.DT_FP8E8M0],
    ):
        mat = pl.MemorySpace.Mat
        with pl.section_cube():
            staged_a = tile(mat, 16, 64, pl.DT_FP8E4M3FN, 0)
            staged_b = tile(mat, 64, 32, pl.DT_FP8E4M3FN, 0x2000)
            down_kind = pl.TileType(shape=[16, 2], dtype=pl.DT_FP8E8M0, target_memory=mat, layout=pl.ZZ)
            across_kind = pl.TileType(shape=[2, 32], dtype=pl.DT_FP8E8M0, target_memory=mat, layout=pl.NN)
            staged_down = pl.make_tile(down_kind, addr=0x4000)
            staged_across = pl.make_tile(across_kind, addr=0x6000)
            left = tile(pl.MemorySpace.Left, 16, 64, pl.DT_FP8E4M3FN, 0)
            right = tile(pl.MemorySpace.Right, 64, 32, pl.DT_FP8E4M3FN, 0)
            left_scales = tile(pl.MemorySpace.ScaleLeft, 16, 2, pl.DT_FP8E8M0, 0)
            right_scales = tile(pl.MemorySpace.ScaleRight, 2, 32, pl.DT_FP8E8M0, 0)
            acc = tile(pl.MemorySpace.Acc, 16, 32, pl.DT_FP32, 0)
            pl.load(staged_a, a, [0, 0])
            pl.load(staged_b, b, [0, 0])
            pl.load(staged_down, down, [0, 0, 0])
            pl.load(staged_across, across, [0, 0, 0])
            pl.system.bar_all()
            pl.move(left, staged_a)
            pl.move(right, staged_b)
            pl.move(left_scales, staged_down)
            pl.move(right_scales, staged_across)
            pl.system.bar_all()
            pl.matmul_mx(acc, left, right, left_scales, right_scales)
            pl.system.bar_all()
            pl.store(out, acc, [0, 0])

    down = torch.tensor([[a_scales]] * 16, dtype=torch.uint8).to(DEVICE)
    across = torch.tensor([[b_scales] * 32], dtype=torch.uint8).to(DEVICE)
    device.run(kernel[1], a.sized(16, 64), b.sized(64, 32), down, across, ours=ours.sized(16, 32))


def test_mx_scales_cancel(device):
    """The scales of an MX product are combined before they are applied, so the extreme ones cancel."""
    multiplies_mx(device, E4M3(0x7E), E4M3(0x01), [254, 254], [0, 0], F32(448 * 2.0**-9))


def test_an_mx_product_sums_by_groups(device):
    """An MX product sums each group of 32 by itself, and then adds it to the result."""
    one = 0x38
    a, b = E4M3(one, *[0] * 31, one, one), E4M3.rows(*[[one]] * 34)
    # The groups are 2 ** 24 and 1 + 1. Term by term, each 1 would be lost.
    multiplies_mx(device, a, b, [127 + 24, 127], [127, 127], F32(2.0**24 + 2))


def test_relu_comes_before_the_scale(device):
    """A store from `Acc` applies ReLU before the scale."""

    def body(out, a, b, word):
        pl.store(out, product(a, b), [0, 0], relu_pre_mode=pl.ReluPreMode.NormalRelu, scale=-2.0)

    device.cube(body, F32(1.0), F32(3.0, -3.0), ours=I8(-6, 0))


def test_a_scale_drops_its_low_bits(device):
    """A scalar scale loses the low 13 bits of its FP32 value, unrounded."""

    def body(out, a, b, word):
        pl.store(out, product(a, b), [0, 0], scale=1.0009)  # Just under 1 + 2 ** -10.

    device.cube(body, F32(1.0), F32(1024.0), ours=F16(1024.0))


def test_a_negative_int32_scale_has_an_offset(device):
    """A run-time INT32 scale is sign-extended, so a negative one adds an offset of -1."""

    def body(out, a, b, word):
        pl.store(out, product(a, b), [0, 0], scale=word)

    minus_one = 0xBF80_0000 - 2**32
    device.cube(body, F32(1.0), F32(5.0, 0.0), word=minus_one, ours=I8(-6, -1))


def test_an_unscaled_store_overflows_to_inf(device):
    """An unscaled store from `Acc` to FP16 overflows to inf."""
    device.cube(store_product, F32(1.0), F32(1e5, -1e5), ours=F16(INF, -INF))


def test_a_quantized_nan_is_zero(device):
    """A store from `Acc` to INT8 turns a NaN into 0."""
    device.cube(store_scaled_by_one, F32(1.0), F32(NAN, 3.0), ours=I8(0, 3))


def test_a_store_to_fp8_saturates(device):
    """A store from `Acc` to E4M3 rounds ties to even, and saturates finite values."""
    device.cube(store_scaled_by_one, F32(1.0), F32(17.0, 19.0, 1e3, -1e3), ours=E4M3(0x58, 0x5A, 0x7E, 0xFE))


def test_a_store_to_hif8_saturates(device):
    """A store from `Acc` to HiF8 rounds ties away from zero, and saturates finite values."""
    device.cube(store_scaled_by_one, F32(1.0), F32(1.0625, 1e6, -1e6), ours=HF8(0x09, 0x6E, 0xEE))


def test_an_atomic_store_wraps(device):
    """An atomic store from `Acc` wraps integers."""

    def body(out, a, b, word):
        pl.store(out, product(a, b), [0, 0], scale=1.0, atomic=pl.AtomicType.AtomicAdd)

    device.cube(body, F32(1.0), F32(100.0), before=[100], ours=I8(-56))


def test_ssbuf_holds_3_kib(device):
    """SSBUF holds at least 3 KiB."""

    def body(out, a, b, word):
        sent = pl.struct("Note", n=word)
        received = pl.struct("Note", n=word + word)
        pl.ssbuf_store(sent, 3068)
        pl.system.bar_all()
        pl.ssbuf_load(received, 3068)
        out[0, 0] = received.n

    device.cube(body, UNUSED, UNUSED, word=7, ours=I32(7))


def test_a_plain_matrix_has_format_2(device):
    """`get_npu_format` is 2 for a matrix that was never cast to another format."""
    number = int(torch_npu.get_npu_format(F16(0.0).sized(32, 32).on_device()))
    device.compare(torch.tensor([[number]]), I64(2))


# Undefined on the device


def test_undefined_signed_overflow(device):
    """Signed overflow wraps, also in `MIN // -1`."""

    def body(out, a, b, i):
        out[0, i] = a[0, i] + b[0, i]
        out[1, i] = a[0, i] // b[0, i]

    device.threads(body, I32(INT_MIN), I32(-1), ours=I32.rows([INT_MAX], [INT_MIN]))


def test_undefined_division_by_zero(device):
    """Integer `x // 0` has every bit set, and `x % 0` is `x`."""

    def body(out, a, b, i):
        out[0, i] = a[0, i] // b[0, i]
        out[1, i] = a[0, i] % b[0, i]

    device.threads(body, I32(7, -7), I32(0, 0), ours=I32.rows([-1, -1], [7, -7]))


def test_undefined_long_shifts(device):
    """A shift count that is negative or too large gives 0, or the sign for `>>`."""

    def body(out, a, b, i):
        out[0, i] = a[0, i] << b[0, i]
        out[1, i] = a[0, i] >> b[0, i]

    device.threads(body, I32(5, -5, 5), I32(32, 33, -1), ours=I32.rows([0, 0, 0], [0, -1, 0]))


def test_undefined_float_to_integer_stores(device):
    """A float stored in an integer element saturates, and a NaN gives 0."""

    def body(out, a, b, i):
        out[0, i] = a[0, i]

    device.threads(body, F32(300.0, -300.0, NAN), ours=I8(127, -128, 0))


def test_undefined_shuffle_of_an_inactive_lane(device):
    """A shuffle that reads an inactive lane gives a value with every bit set."""

    def body(out, a, b, i):
        out[0, i] = pl.simt.warp_shfl(a[0, i], 5)

    device.threads(body, I32(1, 2), ours=I32(-1, -1))


def test_undefined_stores_to_one_element(device):
    """When the lanes of a warp store to one element, the highest lane wins."""

    def body(out, a, b, i):
        out[0, b[0, i]] = a[0, i]

    device.threads(body, I32(*range(32)), I32(0), ours=I32(31))


def test_undefined_update_by_both_vector_cores(device):
    """A block's two vector cores run in step: if both add to the same memory in place, it is added once."""

    @pl.jit()
    def kernel(out: pl.Tensor[[1, 64], pl.DT_FP32]):
        values = vec(1, 64, pl.DT_FP32, 0)
        with pl.section_cube():
            pass
        with pl.section_vector():
            pl.load(values, out, [0, 0])
            pl.system.bar_all()
            pl.add(values, values, 1.0)
            pl.system.bar_all()
            pl.store(out, values, [0, 0])

    device.run(kernel[1], before=[5.0], ours=F32(6.0))


def test_undefined_scatter_to_one_element(device):
    """When `pl.scatter` has equal indices, the last one wins."""

    def body(out, a, b):
        pl.scatter(out, a, b)

    device.tiles(body, I32(*range(64)), U32(1, 1, 1), ours=I32(63, 2, 0))
