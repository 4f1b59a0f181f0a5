"""The stand-in modules. Their imports stand inside the tests, after the fixture has installed them."""

import importlib

import en_dtypes
import numpy as np
import pytest

import simtemu
from simtemu import errors

torch = pytest.importorskip("torch")


def test_the_language_is_one_module_under_both_names():
    import pypto_pro
    import pypto_pro.language as pl
    from pypto_pro.language import Vf as vf
    from pypto_pro.language.simt import cast

    assert pl is pypto_pro.language is simtemu.language
    assert (pl.__name__, pl.__spec__.name) == ("simtemu.language", "simtemu.language")
    assert vf is pl.Vf and cast is pl.simt.cast
    assert pypto_pro.DT_FP16 is pl.DT_FP16
    assert len([name for name in dir(pypto_pro) if name.startswith("DT_")]) == 22


@pytest.mark.parametrize(
    ("builtin", "names"),
    [
        (TypeError, "InvalidType"),
        (ValueError, "InvalidVal InvalidArgument InvalidOperation InvalidShape InvalidFormat InvalidTile"),
        (ValueError, "OutOfRange CommonExternal"),
        (NotImplementedError, "NotSupported DynamicShapeUnsupported"),
        (RuntimeError, "RuntimeFailure CommonInner PassInner CodegenInner"),
        (NameError, "NameNotFound"),
        (KeyError, "KeyNotFound"),
        (OSError, "BadFd"),
    ],
)
def test_error_classes(builtin, names):
    from pypto.error import PyptoError
    from pypto_pro import _errors

    for name in names.split():
        error = getattr(_errors, name)
        assert error is getattr(errors, name)
        assert {builtin, _errors.PyptoProError, PyptoError} <= set(error.__mro__)


@pytest.mark.parametrize("module", ["diagnostics", "diagnostics._exceptions"])
def test_the_older_error_names_catch_everything(module):
    diagnostics = importlib.import_module(f"pypto_pro.language.parser.{module}")
    older = "ParserError ParserSyntaxError ParserTypeError UndefinedVariableError UnsupportedFeatureError"
    for name in [*older.split(), "InvalidOperationError"]:
        assert getattr(diagnostics, name) is errors.PyptoProError


def test_what_has_no_stand_in_is_refused_by_name_and_can_be_probed():
    import pypto
    import torch_npu

    with pytest.raises(errors.NotSupported, match=r"pypto\.frontend"):
        import pypto.frontend
    with pytest.raises(errors.NotSupported, match=r"torch_npu\.contrib"):
        from torch_npu import contrib  # noqa: F401
    with pytest.raises(errors.NotSupported, match=r"torch_npu\.npu_rms_norm"):
        torch_npu.npu_rms_norm()
    with pytest.raises(errors.NotSupported, match=r"torch\.npu\.NPUGraph"):
        torch.npu.NPUGraph()
    with pytest.raises(ImportError):
        importlib.import_module("pypto_pro.language.parser.ast_parser")
    assert not hasattr(pypto, "frontend") and not hasattr(torch.npu, "graph")


def test_compiler_options_change_nothing():
    import pypto

    assert pypto.options(pass_options={"vec_nbuffer_setting": {-1: 2}})(len) is len
    with pytest.raises(KeyError), pypto.options(host_options={}):
        raise KeyError


def test_core_counts_follow_the_options():
    from pypto_pro.runtime.platform import NpuArch, get_platform_info

    npu = torch.npu
    assert npu.get_device_limit(0) == {"vector_core_num": 64, "cube_core_num": 32}
    with simtemu.options(vector_cores=56):
        assert npu.get_stream_limit(npu.current_stream()) == {"vector_core_num": 56, "cube_core_num": 28}
        for chip in (get_platform_info(), npu.get_device_properties("npu:0")):
            assert (chip.vector_core_num, chip.cube_core_num) == (56, 28)
    platform = get_platform_info()
    assert (platform.soc_version, platform.arch, platform.core_num) == ("DAV_3510", NpuArch.DAV_3510, 32)


def test_the_device_is_an_ascend_950():
    npu = torch.npu
    assert "Ascend950" in npu.get_device_name() and npu.get_soc_version() == 260
    assert npu.is_available() and npu.is_initialized() and npu.device_count() == 1
    assert (npu.synchronize(), npu.empty_cache(), npu.memory_reserved()) == (None, None, 0)
    assert torch.accelerator.max_memory_allocated() == 0


def test_the_version_is_that_of_torch():
    import torch_npu

    assert torch_npu.__version__ == torch.__version__.partition("+")[0]


def test_choosing_a_device():
    with torch.npu.device(0):
        for device, index in [(2, 2), ("npu:1", 1), ("npu", 1), (-1, 1), (torch.device("npu:4"), 4)]:
            torch.npu.set_device(device)
            assert torch.npu.current_device() == index
    for device in ("cuda:0", "npu:x", "npu:-1", 1.5):
        with pytest.raises(errors.InvalidVal, match="expected an npu device"):
            torch.npu.set_device(device)
    assert torch.npu.current_device() == 0


def test_a_launch_takes_streams_tiling_keys_and_device_tensors():
    import pypto_pro.language as pl
    from pypto_pro.runtime.tilingkey import TilingKeyField

    class Key:
        Step = TilingKeyField(bits=2, values=[1, 3])

    @pl.vector_function(mode="simt", max_threads=4)
    def bump(x):
        x[pl.simt.linear_thread_idx()] += Step

    @pl.jit(tiling_key=Key)
    def kernel(x: pl.Tensor[[4], pl.DT_UINT32]):
        with pl.section_vector():
            bump[4](x)

    host = torch.tensor([0, 1, 2, 3, 4], dtype=torch.uint32)
    x, stream = host.to("npu:0"), torch.npu.Stream()
    start, end = torch.npu.Event(enable_timing=True), torch.npu.Event(enable_timing=True)
    start.record()
    with pytest.raises(errors.InvalidOperation, match="recorded"):
        start.elapsed_time(end)
    with torch.npu.stream(stream):
        assert torch.npu.current_stream() is stream
        kernel[torch.npu.current_stream(), 1, {"Step": 3}](x[1:])
    stream.synchronize()
    assert torch.npu.current_stream() is torch.npu.default_stream()
    assert start.elapsed_time(stream.record_event(end)) > 0
    assert (x.cpu().tolist(), host.tolist()) == ([0, 4, 5, 6, 7], [0, 1, 2, 3, 4])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_hifloat8_casts_equal_en_dtypes(dtype):
    import torch_npu

    x = torch.tensor([[0.0, 1.0625, -1.0625], [0.3, 300.0, float("inf")]], dtype=dtype, device="npu").T
    expected = x.cpu().float().numpy().astype(en_dtypes.hifloat8)
    codes = torch_npu.npu_dtype_cast(x, torch_npu.hifloat8)
    assert codes.is_npu and codes.view(torch.uint8).tolist() == expected.view(np.uint8).tolist()
    values = torch_npu.npu_dtype_cast(codes, dtype, input_dtype=torch_npu.hifloat8)
    assert values.is_npu and values.dtype == dtype
    assert values.tolist() == expected.astype(np.float32).tolist()


def test_other_dtype_casts():
    import torch_npu

    assert torch_npu.npu_dtype_cast(torch.tensor([1.5]).npu(), torch.int8).tolist() == [1]
    with pytest.raises(errors.InvalidType, match=r"not torch\.int64"):
        torch_npu.npu_dtype_cast(torch.tensor([1]).npu(), torch_npu.hifloat8)
