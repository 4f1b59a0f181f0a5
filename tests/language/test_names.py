"""Walks the names of outer kernels, register functions and the host side. Other files test their values."""

import importlib
import re

import numpy as np
import pytest

import simtemu
import simtemu.language as pl
from simtemu import errors
from tests.support import MARK, assert_points_at_mark, define
from tests.support.outer import assert_refused, counting, run
from tests.support.registers.vector_functions import in_turn, run_on_tiles

# Each key is one or more names, and its value calls `{}`, which stands for each of them.
REGISTER_CALLS = {
    "add sub mul div max min abs_sub prelu exp_sub and_ or_ xor select": "r = {}(a, a, m)",
    "mul_add_dst mul_dst_add move_merg move_acc": "r = {}(a, a, m)",
    "adds subs muls maxs mins leaky_relu axpy muls_cast": "r = {}(a, 2, m)",
    "exp sqrt ln log log2 log10 abs neg relu truncate not_ move full squeeze": "r = {}(a, m)",
    "reduce_sum reduce_max reduce_min pair_reduce_sum": "r = {}(a, m)",
    "mul_add_dst_acc mul_dst_add_acc": "r = {}(a, a, a, m)",
    "axpy_acc": "r = {}(a, a, 2, m)",
    "eq ne lt le gt ge": "p = {}(a, 2, m); r = vf.move(a, p)",
    "create_mask get_mask_spr": "p = {}(); r = vf.move(a, p)",
    "update_mask": "p = {}(3); r = vf.move(a, p)",
    "mask_gen_with_reg_tensor": "p = {}(a); r = vf.move(a, p)",
    "shift_left shift_right": "r = {}(i, 1, m)",
    "mull": "low, r = {}(i, i, m)",
    "addc subc": "carry, r = {}(i, i, m, m)",
    "interleave de_interleave": "low, r = {}(a, a)",
    "pack unpack": "r = {}(i)",
    "unsqueeze": "r = {}(m)",
    "arange": "r = {}(1, pl.DT_INT16)",
    "astype": "r = {}(a, m, dtype=pl.DT_FP16)",
    "bit_cast": "r = {}(a, dtype=pl.DT_UINT8)",
    "histograms": "r = {}(small, m)",
    "histogram_acc": "r = {}(vf.bit_cast(i, dtype=pl.DT_UINT16), small, m)",
    "load load_align": "r = {}(data)",
    "gather": "r = {}(data, i, m)",
    "scatter": "{}(data, a, i, m); r = a",
    "store": "{}(data, a, 3); r = a",
    "store_align": "{}(data, a, m); r = a",
    "mem_bar clear_spr": "{}(); r = a",
    "create_addr_reg": "offset = {}(0); r = vf.load_align(data, offset)",
    "load_unalign_init unalign_reg_for_store": "other = {}(); r = a",
    "load_unalign_pre": "{}(u, data); r = a",
    "load_unalign": "r = {}(u, data)",
    "store_unalign squeeze_store_unalign": "{}(data, a, u); r = a",
    "store_unalign_post squeeze_store_unalign_post": "{}(data, u); r = a",
}

OUTER_CALLS = {
    "get_block_idx get_block_num get_subblock_idx get_subblock_num get_spr": "x[0, 0] = {}()",
    "min max ceildiv": "x[0, 0] = {}(n, 2)",
    "const astype": "x[0, 0] = {}(3, pl.DT_INT8)",
    "constexpr": "x[0, 0] = {}(True)",
    "make_tile": "r = {}(pl.TileType(shape=[1, 8], dtype=pl.DT_FP32), addr=0)",
    "make_tile_group": "r = {}(type=kind(1, 8), addrs=0, mutex_ids=[0, 1]); r.next(); r.previous()",
    "set_validshape": "{}(t, [4, 8])",
    "reinterpret": "r = {}(t, shape=[2, 16])",
    "load load_tile": "{}(t, x, [0, 0])",
    "store store_tile": "{}(x, t, [0, 0])",
    "move fillpad not_ neg abs relu": "{}(t, t)",
    "getval": "x[0, 0] = {}(t, n)",
    "setval": "{}(t, n, 1)",
    "init_output": "{}(x, size=3)",
    "add sub mul div rem maximum minimum and_ or_ shl shr": "{}(t, t, t)",
    "adds subs muls divs maxs mins ands ors shls shrs": "{}(t, t, 1)",
    "xor xors": "{}(t, t, 1, t)",
    "exp log sqrt rsqrt recip cast": "{}(f, f)",
    "expands": "{}(f, 1.5)",
    "axpy": "{}(f, f, 1.5)",
    "mul_add_dst fused_mul_add add_relu sub_relu fused_mul_add_relu": "{}(f, f, f)",
    "addc": "{}(f, f, f, f)",
    "add_relu_cast sub_relu_cast mul_cast": "{}(t, f, f, target_type=pl.DT_INT32)",
    "eq ne lt le gt ge": "{}(flags, t, 1)",
    "select": "{}(t, flags, t, 1, t)",
    "system.sync_src system.sync_dst": "{}(set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.S, event_id=n)",
    "system.mutex_lock system.mutex_unlock": "{}(pipe=pl.PipeType.V, mutex_id=9)",
    "mutex.mutex_lock mutex.mutex_unlock": "{}(pipe=pl.PipeType.V, mutex_id=9)",
    "system.bar_mte2 system.bar_mte3 system.bar_all system.sync_all": "{}()",
    "system.dcci dump_data": "{}(x)",
    "printf": '{}("%d", n)',
    "pto_assert": "{}(n > 0)",
    "make_ptr": "p = {}(x)",
    "addptr": "p = {}(pl.make_ptr(x), 1)",
    "make_tensor": "r = {}(x, [8])",
    "tensor_view": "r = {}(x, [1, 1], [2, 2])",
    "set_stride": "{}(x, [16, 1])",
    "dynamic_input_ptr": "p = {}(pl.make_ptr(table), 0)",
    "dynamic_input_dim": "x[0, 0] = {}(pl.make_ptr(table), 0, 0)",
    "struct": 'r = {}("S", a=1)',
    "struct_array": 'r = {}(2, "S", a=1)',
    "make_tuple": "r = {}(a=1)",
    "set_ctrl_spr": "{}(60, 60, 0)",
    "get_ctrl_spr reset_ctrl_spr": "{}(60, 60)",
    "set_saturation_flag": "{}(mode=pl.SaturationFlagMode.INT, enable=True)",
    "get_saturation_flag": "x[0, 0] = {}(mode=pl.SaturationFlagMode.INT)",
}

MEMBERS = {
    "MemorySpace": "Vec DDR Mat Left Right Acc Bias Scaling ScaleLeft ScaleRight",
    "TensorLayout": "ND DN NZ ZN NN ZZ NCHW NCDHW",
    "TilePad": "null zero max min",
    "FillPadMode": "NORMAL EXPAND INPLACE",
    "AtomicType": "AtomicNone AtomicAdd",
    "PipeType": "MTE1 MTE2 MTE3 M V S FIX ALL",
    "SyncCoreType": "AIV_ONLY AIC_ONLY MIX",
    "SyncAllMode": "HARD SOFT",
    "CacheLine": "SINGLE_CACHE_LINE ENTIRE_DATA_CACHE",
    "DcciDst": "AUTO CACHELINE_OUT CACHELINE_UB CACHELINE_ALL CACHELINE_ATOMIC",
    "RoundMode": "CAST_NONE CAST_RINT CAST_ROUND CAST_FLOOR CAST_CEIL CAST_TRUNC CAST_ODD",
    "VFRoundMode": "CAST_RINT CAST_ROUND CAST_FLOOR CAST_CEIL CAST_TRUNC CAST_ODD CAST_HYBRID",
    "SaturationFlagMode": "FLOAT FLOAT8 INT CAST",
    "SaturateMode": "OFF ON",
    "CastLayout": "ZERO ONE TWO THREE",
    "MergeMode": "ZEROING MERGING",
    "MaskPattern": "ALL ALLF VL1 VL2 VL3 VL4 VL8 VL16 VL32 VL64 VL128 H Q M3 M4",
    "LoadDist": """NORM BRC BRC_B8 BRC_B16 BRC_B32 DINTLV_B8 DINTLV_B16 DINTLV_B32 UNPK UNPK_B8 UNPK_B16
        UNPK_B32 UNPK4 E2B E2B_B16 E2B_B32 BLK US US_B8 US_B16 DS DS_B8 DS_B16""",
    "StoreDist": """NORM NORM_B8 NORM_B16 NORM_B32 FIRST_ELEMENT FIRST_ELEMENT_B8 FIRST_ELEMENT_B16
        FIRST_ELEMENT_B32 PACK PACK_B16 PACK_B32 PACK_B64 PACK4 PACK4_B32 INTLV INTLV_B8 INTLV_B16
        INTLV_B32""",
    "DataCopyMode": "NORM DATA_BLOCK_COPY DATA_BLOCK_LOAD",
    "MemBarMode": "VST_VLD VLD_VST VST_VST VST_LD VST_ST VLD_ST ST_VLD ST_VST LD_VST VV_ALL VS_ALL SV_ALL",
    "DuplicatePos": "LOWEST HIGHEST",
    "IndexOrder": "INCREASE_ORDER DECREASE_ORDER",
    "PackPart": "LOWER UPPER",
    "SqueezeMode": "STORE_REG NO_STORE_REG",
    "BinType": "BIN0 BIN1",
    "HistType": "ACCUMULATE FREQUENCY",
    "MaskWidth": "B16 B32",
}

HOST_NAMES = {
    "pypto": "options",
    "pypto.error": "PyptoError",
    "pypto_pro": "DT_BOOL DT_INT4 DT_HF4",
    "pypto_pro._errors": """PyptoProError InvalidType InvalidVal InvalidArgument InvalidOperation InvalidShape
        InvalidFormat InvalidTile OutOfRange CommonExternal NotSupported DynamicShapeUnsupported
        RuntimeFailure CommonInner PassInner CodegenInner NameNotFound KeyNotFound BadFd""",
    "pypto_pro.language": """jit vector_function inline Tensor Tile Ptr Scalar TileType STATIC DYNAMIC Input
        Output ND DN NZ ZN NN ZZ NCHW NCDHW Vf ReduceMode CompareMode SkCap range section_vector trap""",
    "pypto_pro.language.parser.diagnostics": """ParserError ParserSyntaxError ParserTypeError
        UndefinedVariableError UnsupportedFeatureError InvalidOperationError""",
    "pypto_pro.runtime.list_tensor": "make_list_tensor_desc",
    "pypto_pro.runtime.platform": "get_platform_info NpuArch",
    "pypto_pro.runtime.tilingkey": "TilingKeyField",
    "torch_npu": "npu_dtype_cast hifloat8 npu_trans_quant_param npu_format_cast get_npu_format",
    "torch_npu.npu": """set_device synchronize get_device_name get_soc_version current_device is_initialized
        memory_reserved empty_cache get_device_properties Stream current_stream stream get_stream_limit
        get_device_limit""",
    "torch_npu.profiler": """profile schedule tensorboard_trace_handler _ExperimentalConfig ProfilerActivity
        ExportType ProfilerLevel AiCMetrics""",
}


def calls(table, prefix):
    return {name: call.format(f"{prefix}.{name}") for names, call in table.items() for name in names.split()}


def test_every_register_function_runs():
    lines = calls(REGISTER_CALLS, "vf")
    assert set(lines) == {name for name in vars(pl.Vf) if not name.startswith("_")}
    steps = [
        f"r = None; {line}; vf.store_align(out, vf.bit_cast(r, dtype=pl.DT_UINT8), every, [{row}, 0])"
        for row, line in enumerate(lines.values())
    ]
    start = "a, i, m = vf.load_align(data), vf.arange(0, pl.DT_INT32), vf.create_mask()\n"
    start += "small, u = vf.bit_cast(a, dtype=pl.DT_UINT8), vf.load_unalign_init()\n"
    out = np.full((len(steps), 256), 0xA5, np.uint8)
    run_on_tiles(start + in_turn(steps), data=counting(1, 64, dtype=np.float32), out=out)
    assert [name for name, row in zip(lines, out, strict=True) if (row == 0xA5).all()] == []


def test_every_outer_function_runs():
    lines = calls(OUTER_CALLS, "pl")
    start = (
        "t, f = tile_at(0, 4, 8), tile_at(256, 4, 8, pl.DT_FP32)\nflags = tile_at(512, 4, 32, pl.DT_UINT8)\n"
    )
    body = "".join(f"{line}\nreached[{number}] = 1\n" for number, line in enumerate(lines.values()))
    reached, table = np.zeros(len(lines), np.int8), np.array([24, 1 << 32 | 1, 5, 0])
    run(start + body, x=counting(6, 16), n=np.int64(1), table=table, reached=reached)
    assert reached.all()


@pytest.mark.parametrize("name", MEMBERS)
def test_enumerations(name):
    assert set(MEMBERS[name].split()) <= set(getattr(pl, name).__members__)


def test_host_names():
    simtemu.install()
    for module, names in HOST_NAMES.items():
        assert [name for name in names.split() if not hasattr(importlib.import_module(module), name)] == []


@pytest.mark.parametrize(
    ("error", "snippet"),
    [
        (errors.NotSupported, "pl.system.bar_v()"),
        (errors.NotSupported, "r = pl.DT_INDEX"),
        (errors.InvalidOperation, "r = pl.simt.linear_thread_idx()"),
        (errors.InvalidOperation, "r = vf.create_mask()"),
    ],
)
def test_names_that_outer_code_lacks(error, snippet):
    assert_refused(error, snippet)


@pytest.mark.parametrize("name", sorted({*calls(OUTER_CALLS, "pl")} - {"constexpr", "printf", "pto_assert"}))
def test_simt_code_has_no_outer_function(name):
    helpers = f'@pl.vector_function(mode="simt", max_threads=1)\ndef f():\n    pl.{name}()  {MARK}'
    with pytest.raises(errors.NotSupported, match=re.escape(f"pl.{name}() is not supported in SIMT")):
        run("f[1]()", helpers=helpers)


def test_getval_widens_integers_and_a_subscript_does_not():
    x, big, out = np.array([1 << 16], np.uint32), np.array([1 << 63], np.uint64), np.zeros(3, np.int64)
    body = "out[0] = pl.getval(x, 0) * x[0]\nout[1] = x[0] * x[0]\nout[2] = pl.getval(big, 0) >> 62"
    run(body, x=x, big=big, out=out)
    assert out.tolist() == [1 << 32, 0, 2]


def test_an_error_in_the_body_comes_before_that_of_a_half_scalar():
    for head, body, error in (
        (MARK, "y = x * x", errors.InvalidType),
        ("", f"y = z {MARK}", errors.NameNotFound),
    ):
        with pytest.raises(error) as caught:
            define(f"@pl.jit\ndef kernel(x: pl.DT_FP16):  {head}\n    {body}").kernel(1.0)
        assert_points_at_mark(caught.value)


@pytest.mark.parametrize("error", [errors.NotSupported, ValueError])
def test_a_missing_bracket_is_what_either_version_raises(error):
    source = '@pl.jit(datatype={"x": "T"})\ndef kernel(x: pl.Ptr[pl.DT_FP32]):\n    pass'
    with pytest.raises(error, match="needs a bracket"):
        define(source).kernel(None)
