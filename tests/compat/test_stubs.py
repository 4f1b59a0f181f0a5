"""`simtemu stubs`, as Pyright sees the result."""

import json
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

from simtemu.cli import main
from tests.support.processes import ROOT, passes, python, write

DEVICE_CODE = """
import pypto
import pypto_pro
import pypto_pro.language as pl
import torch_npu
from pypto.error import PyptoError
from pypto_pro._errors import InvalidType
from pypto_pro.language import simt
from pypto_pro.language.parser.diagnostics import ParserError
from pypto_pro.runtime.platform import get_platform_info
from pypto_pro.runtime.tilingkey import TilingKeyField

import simtemu

ROWS = 4
Matrix = pl.Tensor[[ROWS * 2, pl.DYNAMIC, ...], pypto_pro.DT_FP16]

def helper(dtype: pl.DataType, group: pl.simt.ThreadBlock, error: InvalidType | ParserError | PyptoError):
    group.sync()

@pl.vector_function(mode="simt", max_threads=64)
def threads(x: pl.Tensor[[64], pl.DT_FP32], tile: pl.Tile[[1, 64], pl.DT_INT32], by: pl.DT_FP32):
    i = pl.simt.linear_thread_idx() + simt.block_idx().x * x.shape[0]
    x[i] += x[0] * by
    pl.simt.atomic_add(tile, [0, i], 1)
    pl.simt.atomic_add(tile[0, i], 1)

@pl.simt.function(max_threads=64)
def older(x: Matrix, by: pl.Scalar[pl.DT_FP32], unused: pypto_pro.DT_INT8):
    x[0, 0] = pl.simt.cast(by * 2.0, pl.DT_FP16, mode=pl.RoundMode.CAST_FLOOR)

@pl.vector_function
def registers(tile):
    mask = vf.create_mask(pattern=pl.MaskPattern.ALL, dtype=pl.DT_INT32)
    lanes = vf.adds(vf.load_align(tile, 0), 1, mask, dtype=pl.DT_INT32, mode=pl.MergeMode.ZEROING)
    vf.store_align(tile, lanes, mask)

@pypto.options(pass_options={})
@pl.jit(auto_mutex=True)
def outer(x: pl.Tensor[[64], pl.DT_FP32, pl.Output], pointer: pl.Ptr[pl.DT_FP32], count: pl.DT_INT64):
    kind = pl.TileType(shape=[1, 64], dtype=pl.DT_INT32, target_memory=pl.MemorySpace.Vec)
    tile = pl.make_tile(kind, addr=0)
    with pl.section_vector():
        for _ in pl.range(count - 1):
            threads[64](x, tile, 2.0)
        pl.simt.launch(older, threads=64, args=(pl.make_tensor(pointer + 8, [8, 8]), 1.0))
        pl.system.sync_src(set_pipe=pl.PipeType.V, wait_pipe=pl.PipeType.MTE3, event_id=0)
        registers(tile)

outer[torch_npu.npu.current_stream(), get_platform_info().core_num](None, None, 3)
simtemu.scalar_cast(pl.DT_FP32, pl.DT_INT32, pl.RoundMode.CAST_CEIL)
print(TilingKeyField, torch_npu.__version__.split("."), torch_npu.profiler.ProfilerActivity.NPU)

pl.simt.thread_index()  # Wrong.
pl.simt.exp()  # Wrong.
pl.RoundMode.FLOOR  # Wrong.
pl.TileType(shape=[1, 64])  # Wrong.
vf.plus  # Wrong.
torch_npu.npu.set_device()  # Wrong.
pypto.option  # Wrong.
"""

TORCH_CODE = """
import torch
import torch.nn.functional as F
from torch import Tensor, nn

class Model(torch.nn.Module):
    def forward(self, x: torch.Tensor, layer: nn.Linear) -> Tensor:
        return F.relu(layer(x)) + torch.zeros(3, dtype=torch.float16, device="npu:0")

torch.npu.set_device(0)
with torch.no_grad(), torch.npu.amp.autocast():
    torch.testing.assert_close(torch.ones(1).to("npu"), torch.linalg.norm(torch.ones(1)))
print(torch.__version__, torch.ops.aten, torch.compile, torch.utils.data.DataLoader)

torch.npu.set_device()  # Wrong.
torch.zeroes(3)  # Wrong.
torch.ones(1).shapes  # Wrong.
"""


# Most of Pyright's time goes to reading torch and NumPy for the whole of these folders.
@pytest.mark.parametrize("folders", ["", pytest.param("examples kernels", marks=pytest.mark.long)])
def test_pyright_reports_the_mistakes_and_nothing_else(folders, tmp_path):
    pytest.importorskip("pyright")
    for folder in folders.split():
        shutil.copytree(ROOT / folder, tmp_path / folder)
    files = [write(tmp_path / "device_code.py", DEVICE_CODE)]
    if find_spec("torch"):
        files.append(write(tmp_path / "torch_code.py", TORCH_CODE))
    elif folders:
        shutil.rmtree(tmp_path / "examples" / "device_suite")
    # Pyright cannot follow the import hook of an editable installation.
    write(tmp_path / "pyrightconfig.json", json.dumps({"extraPaths": [str(ROOT)]}))
    passes("-m", "simtemu", "stubs", cwd=tmp_path)

    done = python("-m", "pyright", "--outputjson", "--pythonpath", sys.executable, cwd=tmp_path)
    assert done.stdout, done.stderr
    reported = {
        (each["file"], each["range"]["start"]["line"]): each["message"]
        for each in json.loads(done.stdout)["generalDiagnostics"]
    }
    wrong = {
        (str(path), number)
        for path in files
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines())
        if line.endswith("# Wrong.")
    }
    assert {place: message for place, message in reported.items() if place not in wrong} == {}
    assert reported.keys() == wrong


def test_it_replaces_its_own_files_and_no_others(tmp_path, capfd):
    folder = tmp_path / "my" / "stubs"
    stub = folder / "pypto" / "__init__.py"
    assert main(["stubs", str(folder)]) == 0
    fresh = stub.read_text(encoding="utf-8")
    write(stub, fresh + "outdated = 1\n")
    assert main(["stubs", str(folder)]) == 0
    assert stub.read_text(encoding="utf-8") == fresh

    stub.unlink()
    theirs = write(folder / "torch_npu" / "__init__.py", "theirs = 1\n")
    assert main(["stubs", str(folder)]) == 1
    assert theirs.read_text(encoding="utf-8") == "theirs = 1\n" and not stub.exists()
    assert f"cannot write {theirs}: it exists" in capfd.readouterr().err

    assert main(["stubs", str(theirs)]) == 1
    assert f"cannot write {theirs}" in capfd.readouterr().err


@pytest.mark.parametrize("on_path", [False, True])
def test_it_points_out_an_install_that_editors_cannot_follow(on_path, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    others = [entry for entry in sys.path if Path(entry).resolve() != ROOT.resolve()]
    monkeypatch.setattr(sys, "path", others + [str(ROOT)] * on_path)
    assert main(["stubs"]) == 0
    assert (f"add {ROOT.resolve()} to their `extraPaths`" in capfd.readouterr().err) != on_path


def test_a_stub_cannot_pass_for_the_real_package(tmp_path):
    assert main(["stubs", str(tmp_path)]) == 0
    assert "is only for editors" in python("-c", "import pypto_pro.language", cwd=tmp_path).stderr
