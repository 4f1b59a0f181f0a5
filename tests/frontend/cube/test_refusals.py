"""What the cube refuses, in upstream's classes and words, and at the user's line."""

from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

import simtemu
import simtemu.language as pl
from simtemu import errors as e
from tests.support import indented
from tests.support.cube import Typed, assert_refused, launcher, on_cube
from tests.support.processes import ROOT

TILES = """
mat, vec, acc = tile(Mat, 32, 64), tile(Vec, 32, 64, FP32), tile(Acc, 32, 64, FP32)
left, right, scaling = tile(Left, 32, 64), tile(Right, 64, 64), tile(Scaling, 1, 64, INT64)
left8, right8 = tile(Left, 32, 64, FP8E5M2), tile(Right, 64, 64, FP8E5M2)
scale_a, scale_b = tile(ScaleLeft, 32, 2, FP8E8M0), tile(ScaleRight, 2, 64, FP8E8M0)
"""
ARGUMENTS = {
    "x": np.zeros((64, 64), np.float16),
    "q": np.zeros((64, 64), np.int8),
    "f": np.zeros((64, 64), np.float32),
    "i": np.zeros((64, 64), np.int32),
    "u": np.zeros((64, 64), np.uint8),
    "brain": Typed(np.zeros((64, 64), np.uint16), "BF16"),
    "small": np.int16(1),
}
HELPERS = "TABLE = {'a': 1}\nRELU = pl.ReluPreMode.NormalRelu\nDUAL = pl.AccToVecMode.DualModeSplitM"
STORE = "pl.store(q, acc, [0, 0], "
ANY = (e.InvalidTile, e.InvalidType, e.InvalidShape)

REFUSED = [
    (e.InvalidVal, "pl.store(f, acc, [0, 0], order=[1, 0])", "order must be ascending"),
    (e.InvalidVal, "pl.store_tile(f, acc, [0, 0], order=[1, 0])", "order must be ascending"),
    (e.InvalidType, STORE + "scale='2')", "scale must be"),
    (e.InvalidType, STORE + "scale=[1.0, 2.0])", "scale must be"),
    (e.InvalidType, STORE + "scale=True)", "scale must be"),
    (e.InvalidType, STORE + "scale=TABLE)", "Unsupported closure variable type: dict"),
    (e.InvalidType, STORE + "scale=small)", "scale runtime scalar dtype int16 is not supported"),
    (e.InvalidType, STORE + "scale=f)", "scale Tensor is not supported for per-channel quantization"),
    (e.InvalidTile, STORE + "scale=tile(Mat, 1, 64, INT64))", "MemorySpace.Scaling"),
    (e.InvalidTile, STORE + "scale=tile(Vec, 1, 64, INT64))", "MemorySpace.Scaling"),
    (e.InvalidShape, "pl.TileType(shape=[64], dtype=INT64, target_memory=Scaling)", "scale tile must be 2D"),
    (
        e.InvalidShape,
        "pl.TileType(shape=[1, 1, 64], dtype=INT64, target_memory=Scaling)",
        "scale tile must be 2D",
    ),
    (e.InvalidShape, STORE + "scale=tile(Scaling, 2, 24, INT64))", r"shape \[1, N\].*row == 1"),
    (e.InvalidShape, STORE + "scale=tile(Scaling, 64, 1, INT64))", r"shape \[1, N\].*row == 1"),
    (e.InvalidShape, STORE + "scale=tile(Scaling, 1, 24, INT64))", "multiple of 16"),
    (e.InvalidTile, "pl.load(vec, f, [0, 0]); " + STORE + "scale=vec)", "MemorySpace.Scaling"),
    (e.InvalidType, "pl.move(tile(Scaling, 1, 64, FP32), tile(Mat, 1, 64, INT64))", "npu_trans_quant_param"),
    (e.InvalidShape, STORE + "scale=tile(Scaling, 1, 1024, INT64))", "multiple of 16"),
    (e.InvalidShape, STORE + "scale=tile(Scaling, 1, 63, INT64))", "multiple of 16"),
    (
        e.InvalidType,
        STORE + "scale=tile(Scaling, 1, 64, FP32))",
        "scale tile dtype FP32 is not supported.*npu_trans_quant_param",
    ),
    (e.InvalidType, STORE + "scale=tile(Scaling, 1, 64, FP16))", "scale tile dtype must be INT64"),
    (e.InvalidType, STORE + "scale=tile(Scaling, 1, 64, INT32))", "scale tile dtype must be INT64"),
    (e.NotSupported, "pl.move(vec, acc, acc_to_vec_mode=DUAL, scale=2.0)", "only supports single-mode"),
    (
        e.NotSupported,
        "pl.move(tile(Vec, 16, 64, INT8), acc, acc_to_vec_mode=DUAL, scale=scaling)",
        "cannot be combined with dual-mode",
    ),
    (
        e.InvalidOperation,
        STORE + "scale=scaling, atomic=pl.AtomicType.AtomicAdd)",
        "cannot be combined with atomic",
    ),
    (e.InvalidArgument, STORE + "pre_quant_scalar=1)", "unexpected keyword argument.*pre_quant_scalar"),
    (
        e.InvalidArgument,
        "pl.store_tile(q, acc, [0, 0], fp_tile=scaling)",
        "unexpected keyword argument.*fp_tile",
    ),
    (e.InvalidArgument, "pl.move(vec, acc, fp_tile=scaling)", "unexpected keyword argument.*fp_tile"),
    (
        e.InvalidArgument,
        "pl.matmul(acc, left, right, bias_tile=mat)",
        "unexpected keyword argument.*bias_tile",
    ),
    (e.InvalidArgument, "pl.matmul(acc, left, right, bias=mat)", "unexpected keyword argument 'bias'"),
    (e.InvalidArgument, "pl.store(q, acc, fp_tile=scaling)", "unexpected keyword argument 'fp_tile'"),
    (e.InvalidVal, "pl.AccPhase.Final if small > 0 else pl.AccPhase.Partial", "inside its own branch"),
    (e.NotSupported, "pl.move(mat, left)", "unsupported data path"),
    (e.NotSupported, "pl.move(left, tile(Vec, 32, 64))", "unsupported data path"),
    (e.NotSupported, "pl.move(acc, tile(Mat, 32, 64, FP32))", "unsupported data path"),
    (e.NotSupported, "pl.move(tile(Left, 32, 64, FP32), acc)", "unsupported data path"),
    (e.InvalidOperation, "pl.load(left, x, [0, 0])", None),
    (e.InvalidOperation, "pl.load(acc, f, [0, 0])", None),
    (e.InvalidOperation, "pl.store(x, mat, [0, 0])", None),
    (e.InvalidOperation, "pl.store(x, right, [0, 0])", None),
    (e.NotSupported, "pl.move(left, mat, acc_to_vec_mode=DUAL)", None),
    (e.NotSupported, "pl.move(left, mat, relu_pre_mode=RELU)", None),
    (e.NotSupported, "pl.move(left, mat, scale=2.0)", None),
    (e.NotSupported, "pl.move(left, mat, phase=pl.STPhase.Final)", None),
    (e.NotSupported, "pl.move(mat, acc, acc_to_vec_mode=DUAL)", None),
    (e.NotSupported, "pl.move(tile(Vec, 16, 64, FP16), acc, [0, 0], scale=2.0)", None),
    (e.InvalidShape, "pl.move(left, tile(Mat, 64, 64))", None),
    (e.InvalidShape, "pl.move(tile(Vec, 16, 64, FP32), acc)", None),
    (e.InvalidShape, "pl.move(right, mat, [0, 0])", None),
    # Spaces and layouts.
    (ANY, "pl.make_tile(pl.TileType([32, 64], FP16, Left), addr=256)", None),
    (ANY, "pl.make_tile(pl.TileType([32, 64], FP32, Acc), addr=32)", None),
    (ANY, "pl.make_tile(pl.TileType([32, 64], FP16, Mat), addr=16)", None),
    (ANY, "pl.make_tile(pl.TileType([256, 256], FP16, Right), addr=0)", None),
    (ANY, "pl.make_tile(pl.TileType([32, 64], FP16, Mat), addr=511 << 10)", None),
    (ANY, "pl.make_tile(pl.TileType([32, 64], FP16, Left, layout=pl.ZN), addr=0)", None),
    (ANY, "pl.make_tile(pl.TileType([32, 64], FP16, Right, layout=pl.NZ), addr=0)", None),
    (ANY, "pl.make_tile(pl.TileType([32, 64], FP16, Acc), addr=0)", None),
    (ANY, "pl.make_tile(pl.TileType([20, 64], FP16, Mat), addr=0)", None),
    (ANY, "pl.make_tile(pl.TileType([32, 16], INT8, Left), addr=0)", None),
    (ANY, "pl.make_tile(pl.TileType([2, 64], FP32, Bias), addr=0)", None),
    (e.PyptoProError, "pl.load(tile(Mat, 32, 64, layout=pl.ZN), x, [0, 0])", None),
    (ANY, "pl.load(mat, f, [0, 0])", None),
    (ANY, "pl.move(left, tile(Mat, 32, 64, BF16))", None),
    # Operands.
    (e.InvalidTile, "pl.matmul(acc, mat, right)", None),
    (e.InvalidTile, "pl.matmul(vec, left, right)", None),
    (e.InvalidTile, "pl.matmul(acc, left, right, tile(Mat, 1, 64, FP32))", None),
    (e.InvalidType, "pl.matmul(acc, left, right, tile(Bias, 1, 64, INT32))", None),
    (e.InvalidType, "pl.matmul(acc, left, tile(Right, 64, 64, BF16))", None),
    (e.InvalidType, "pl.matmul(tile(Acc, 32, 64, INT32), left, right)", None),
    (e.InvalidType, "pl.matmul(acc, tile(Left, 32, 64, FP4E2M1), tile(Right, 64, 64, FP4E2M1))", None),
    (e.InvalidType, "pl.matmul_mx(acc, left, right, scale_a, scale_b)", None),
    (e.InvalidType, "pl.matmul_mx(acc, left8, tile(Right, 64, 64, FP4E2M1), scale_a, scale_b)", None),
    (e.InvalidTile, "pl.matmul_mx(acc, left8, right8, scale_b, scale_a)", None),
    (e.InvalidShape, "pl.matmul_mx(acc, left8, right8, tile(ScaleLeft, 32, 4, FP8E8M0), scale_b)", None),
    (e.InvalidShape, "pl.matmul_mx(acc, left8, tile(Right, 128, 64, FP8E5M2), scale_a, scale_b)", None),
    (
        e.PyptoProError,
        "pl.matmul_mx(acc, left8, right8, tile(ScaleLeft, 32, 2, FP8E8M0, 64), scale_b)",
        ">> 4",
    ),
    # Slices.
    (e.InvalidShape, "mat[:, 8:24]", "multiple of 16"),
    (e.InvalidShape, "acc[8:24, :]", "multiple of 16"),
    (e.InvalidShape, "pl.move(left, mat[:, 16:])", "equal shapes"),
    (e.InvalidShape, "pl.matmul_mx(acc, left8[:, small:], right8, scale_a, scale_b)", "compile time"),
    (e.NotSupported, "scale_a[:16, :]", "cannot be sliced"),
    # Conversions.
    (ANY, "pl.store(q, acc, [0, 0])", None),
    (ANY, "pl.store(i, acc, [0, 0], scale=1.0)", None),
    (ANY, "pl.store(x, tile(Acc, 32, 64, INT32), [0, 0])", None),
    (ANY, "pl.store(f, tile(Acc, 32, 64, INT32), [0, 0], scale=1.0)", None),
    (e.PyptoProError, "pl.move(tile(Vec, 16, 64), acc, acc_to_vec_mode=DUAL)", None),
    (e.PyptoProError, "pl.move(tile(Vec, 16, 64, FP32, layout=pl.DN), acc, acc_to_vec_mode=DUAL)", None),
    (e.PyptoProError, "pl.dump_data(acc)", "workspace"),
    (e.PyptoProError, "pl.dump_data(acc, workspace=x)", "workspace"),
    (e.PyptoProError, "pl.system.set_cross_core(pipe=pl.PipeType.FIX, event_id=16)", None),
    # The work of a vector core.
    (e.PyptoProError, "pl.add(vec, vec, vec)", None),
    (e.PyptoProError, "pl.load(vec, f, [0, 0])", None),
    # Convolution.
    (e.NotSupported, "pl.img2col(left, mat)", "img2col"),
    (e.NotSupported, "pl.Img2ColConfig()", "Img2ColConfig"),
    *[
        (
            e.NotSupported,
            f"pl.make_tile(pl.TileType([32, 64], FP16, Mat, layout=pl.TensorLayout.{name}), addr=0)",
            name,
        )
        for name in ("NC1HWC0", "NDC1HWC0", "FRACTAL_Z", "FRACTAL_Z_3D")
    ],
]


def in_context(line):
    return f"{indented(TILES, 0)}\n{on_cube(line)}"


def check(body):
    launcher(body, HELPERS, **ARGUMENTS).check()


@pytest.mark.parametrize(("error", "line", "words"), REFUSED, ids=[line for _, line, _ in REFUSED])
def test_refused(error, line, words):
    assert_refused(error, in_context(line), words, helpers=HELPERS, **ARGUMENTS)


@pytest.mark.parametrize(
    ("error", "line"),
    [
        (e.PyptoProError, "pl.matmul(acc, left, right)"),
        (e.PyptoProError, "pl.load(mat, x, [0, 0])"),
        (e.PyptoProError, "pl.add(mat, mat, mat)"),
        (e.InvalidTile, "pl.fillpad(mat, mat)"),
        (e.InvalidTile, "pl.getval(mat, 0)"),
        (e.NotSupported, "pl.expands(tile(Vec, 32, 64, layout=pl.NZ)[:16, :], 0.0)"),
        (e.NotSupported, "pl.store(f, vec, [0, 0], scale=2.0)"),
        (e.NotSupported, "pl.store(f, vec, [0, 0], relu_pre_mode=RELU)"),
    ],
)
def test_refused_on_a_vector_core(error, line):
    assert_refused(error, f"{TILES}\nwith pl.section_vector():\n    {line}", helpers=HELPERS, **ARGUMENTS)


def test_a_half_precision_scale_is_refused_before_its_parameter():
    words = "scale runtime scalar dtype fp16 is not supported"
    assert_refused(e.InvalidType, in_context(STORE + "scale=half)"), words, half=np.float16(1), **ARGUMENTS)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (STORE + "scale=scaling, relu_pre_mode=RELU)", "cannot be used together with relu_pre_mode"),
        (STORE + "scale=scaling, phase=pl.STPhase.Final)", "cannot be combined with phase"),
        ("pl.store(u, acc, [0, 0], scale=2.0)", "UINT8"),
        ("pl.store(brain, acc, [0, 0], scale=2.0)", "BF16"),
        ("pl.matmul_acc(acc, tile(Acc, 32, 64, FP32, 0x8000), left, right)", "never read"),
        ("pl.matmul(acc, left[:16, :], right)", "takes no pitch"),
    ],
)
def test_warned_of(line, words):
    with pytest.warns(simtemu.PortabilityWarning, match=words):
        check(in_context(line))


@pytest.mark.parametrize(
    "line",
    [
        "tile(Scaling, 1, 64, FP32); tile(Bias, 1, 64, FP32, 32); tile(Vec, 65, 64, layout=pl.NZ)",
        "tile(Mat, 1, 64, FP32); tile(Mat, 1, 64, INT64, layout=pl.ND); tile(Vec, 64, 32, layout=pl.ZN)",
        "pl.make_tile(pl.TileType([1, 64], FP32, Bias), addr=0, size=8192)",
        "pl.move(tile(Scaling, 1, 64, UINT64), tile(Mat, 1, 64, UINT64))",
        "pl.TileType([32, 64], FP32, Acc, layout=pl.Layout.NZ, fractal=1024, compact=0, pad=pl.TilePad.zero)",
        "pl.system.set_mm_layout_transform(enabled=True)",
        "pl.system.bar_m(); pl.system.bar_mte1(); pl.system.bar_fix(); pl.system.dsb()",
        "pl.system.sync_src(set_pipe=pl.PipeType.M, wait_pipe=pl.PipeType.FIX, event_id=0)",
        "pl.move(vec, acc, phase=pl.STPhase.Partial); pl.matmul(acc, left, right, phase=None)",
        STORE + "scale=2.0, relu_pre_mode=RELU, phase=pl.STPhase.Final, atomic=pl.AtomicType.AtomicAdd)",
        "pl.store(f, acc, [0, 0], scale=None, relu_pre_mode=None, phase=None)",
        "pl.move(left, mat, offset=None)",
        "pl.move(tile(Left, 32, 32), mat[:, :32] if small > 0 else mat[:, 32:])",
    ],
)
def test_accepted(line):
    check(in_context(line))


NAMES = """
section_cube matmul matmul_acc matmul_bias matmul_mx matmul_mx_acc gemv gemv_acc gemv_bias gemm gemm_mx
ssbuf_load ssbuf_store insert system.bar_m system.bar_mte1 system.bar_fix system.set_cross_core
system.wait_cross_core system.set_mm_layout_transform
"""
MEMBERS = {
    "AccPhase": "Unspecified Partial Final",
    "STPhase": "Unspecified Partial Final",
    "AccToVecMode": "SingleModeVec0 SingleModeVec1 DualModeSplitM DualModeSplitN",
    "ReluPreMode": "NormalRelu",
    "CrossCoreSyncMode": "INTRA_BLOCK UNICAST_BLOCK INTER_SUBBLOCK INTER_BLOCK",
    "MemorySpace": "Mat Left Right Acc Bias Scaling ScaleLeft ScaleRight Vec",
    "Layout": "ND DN NZ ZN ZZ NN",
    "PipeType": "MTE1 M FIX",
    "SyncCoreType": "AIV_ONLY AIC_ONLY MIX",
    "pipeline": "stage PipelineConfig",
}


def test_every_name_exists_and_is_tested_and_documented():
    for owner, members in MEMBERS.items():
        assert all(hasattr(getattr(pl, owner), member) for member in members.split()), owner
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("test_*.py"))
    page = (ROOT / "docs" / "cube.md").read_text(encoding="utf-8")
    for name in NAMES.split():
        assert "Not emulated" not in attrgetter(name)(pl).__doc__, name
        assert f"pl.{name}(" in tests and f"`pl.{name}" in page, name
