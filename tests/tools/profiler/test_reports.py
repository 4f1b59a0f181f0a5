"""The text, its findings, and the JSON."""

import dataclasses
import json
import runpy

import numpy as np
import pytest

import kernels
import simtemu
from simtemu import errors
from tests.support import long, run, run_on_tile, run_outer
from tests.support.processes import ROOT
from tests.support.profiling import labelled, profile_of

EXAMPLES = ROOT / "examples"


def findings(text):
    return [line for line in str(text).splitlines() if line[:1].isdigit() and line[1:8] == ". line "]


def test_counters_stand_beside_the_source():
    profile = profile_of(
        run, "if tid < 40:\n    x[tid * 32] = 1  # [red]\x1b[0m :smile:", 1, 64, x=np.zeros(2048, np.int32)
    )
    rows = [" ".join(row.split()) for row in str(profile).splitlines()]
    assert rows[0] == "kernel: 1 block of 64 threads"
    assert rows[2].startswith("warps lanes diverged sectors bytes line <kernel")
    assert "2 32.0 1 5 if tid < 40:" in rows
    assert r"2 20.0 40 160 6 x[tid * 32] = 1 # [red]\x1b[0m :smile:" in rows
    assert "Statements per thread: least 2, mean 2.6, most 3 (thread 0 of block 0)." in rows
    assert "\x1b" not in str(profile)


def test_findings_put_damage_first_and_then_rank_by_cost():
    body = """
        pl.simt.atomic_add(x, [tid // 2], 1)  # @atomic
        x[tid * 32] = 1  # @scattered
        for step in pl.range(100 if tid == 0 else 1):  # @loop
            pass
        half = pl.simt.cast(tid * 4000.0, pl.DT_FP16)  # @cast
    """
    profile = profile_of(run, body, x=np.zeros(1024, np.int32))
    at = {name: line.line for name, line in labelled(profile.launches[0]).items()}
    cast, loop, scattered, atomic = findings(profile)
    assert (
        cast == f"1. line {at['cast']} overflows in 15 of 32 casts from FP32 to FP16, "
        "first in thread 17 of block 0"
    )
    assert loop.startswith(f"2. line {at['loop']} loops with 1.5 of 32 lanes active")
    assert scattered.startswith(f"3. line {at['scattered']} touches 32 sectors per warp where 1 would do")
    assert atomic.startswith(f"4. line {at['atomic']} makes 16 lanes per warp wait")
    assert str(profile).count("hint:") == 4
    assert "--trace 0:17" in str(profile)


@pytest.mark.parametrize(
    ("body", "threads", "remark"),
    [
        ("if tid % 4 == 0:\n    x[0] = 1", 32, "line 5 splits warps, leaving 8 of 32 lanes active"),
        ("if tid % 4 != 0:\n    return\nx[0] = 1", 32, "line 5 splits warps"),
        ("x[tid] = 1", 8, "starts with 8 of 32 lanes active"),
        ("tiny = pl.simt.cast(tid * 1e-20, pl.DT_FP16)", 32, "into zero in 31 of 32 casts"),
        ("tiny = pl.simt.cast(1.0 if tid else float('nan'), pl.DT_FP16)", 32, "meets a NaN in 1 of 32 casts"),
    ],
)
def test_other_findings(body, threads, remark):
    (finding,) = findings(profile_of(run, body, 1, threads, x=np.zeros(32, np.int32)))
    assert remark in finding


def test_findings_are_data_and_one_kind_cannot_crowd_out_another():
    body = (
        "\n".join(f"x[tid * 32 + {line}] = 1" for line in range(8)) + "\npl.simt.atomic_add(x, [tid // 2], 1)"
    )
    profile = profile_of(run, body, x=np.zeros(1024, np.int32))
    expected = [("uncoalesced", line) for line in range(5, 13)] + [("atomic-contention", 13)]
    assert [(finding.kind, finding.line) for finding in profile.findings] == expected
    assert [finding.split()[2] for finding in findings(profile)] == ["5", "6", "7", "13"]
    assert "And 5 more uncoalesced findings, at lines 8, 9, 10, 11, 12" in str(profile)


def test_a_sound_kernel_has_no_findings():
    body = "tile[0, tid] = pl.simt.cast(x[tid] + 0.5, pl.DT_INT32)"
    profile = profile_of(run_on_tile, body, 64, tile=np.zeros((1, 64), np.int32), x=np.zeros(64, np.float32))
    assert str(profile).endswith("No findings.")


def test_many_repeats_are_added_up_in_reports_but_not_in_the_data():
    simtemu.install()
    case = kernels.make_case("scale", 1024)
    with simtemu.profile() as profile:
        for _ in range(10):
            case.launch()
    assert len(profile.launches) == 10
    assert str(profile).count("scale: ") == 1
    assert "10 launches added up" in str(profile)
    assert "Statements per thread: 30 in each" in str(profile)


def test_a_source_file_that_has_gone_is_still_listed(tmp_path):
    path = tmp_path / "gone.py"
    path.write_text(
        'import simtemu.language as pl\n@pl.jit(mode="simt", max_threads=32)\n'
        "def kernel(x: pl.Tensor[[1], pl.DT_INT32]):\n    # A comment.\n    x[0] = 1\n"
    )
    profile = profile_of(runpy.run_path(str(path))["kernel"][1, 32], np.zeros(1, np.int32))
    path.unlink()
    assert "# A comment." in str(profile)


def test_json_holds_every_count(tmp_path):
    with simtemu.profile(blocks=[2, 0]) as profile:
        run("if tid <= pl.simt.block_idx().x:\n    x[tid] = 1", 3, 5, x=np.zeros(5, np.int32))
    profile.save(tmp_path / "out.JSON")
    document = json.loads((tmp_path / "out.JSON").read_text())
    (launch,) = profile.launches
    filename = launch.lines[0].filename
    assert document == {
        "version": 1,
        "kernels": [
            {
                "name": "kernel",
                "blocks": 3,
                "lines": [dataclasses.asdict(line) for line in launch.lines],
                "totals": profile.kernels[0].totals,
                "findings": [
                    {
                        "kind": "idle-lanes",
                        "filename": filename,
                        "line": line,
                        "message": finding.message,
                        "core": None,
                    }
                    for line, finding in zip((4, 5), profile.findings, strict=True)
                ],
                "fault": None,
            }
        ],
        "launches": [
            {
                "name": "kernel",
                "blocks": 3,
                "threads": 5,
                "lines": [dataclasses.asdict(line) for line in launch.lines],
                "covered_blocks": [2, 0],
                "truncated": False,
                "per_thread": {name: counts.tolist() for name, counts in launch.per_thread.items()},
            }
        ],
    }
    assert document["launches"][0]["per_thread"]["stores"] == [[1, 1, 1, 0, 0], [1, 0, 0, 0, 0]]


def test_an_empty_profile_and_a_bad_name(tmp_path):
    profile = profile_of(lambda: None)
    assert "No SIMT function was launched" in str(profile)
    assert "No SIMT function was launched" in profile._repr_html_()
    with pytest.raises(errors.InvalidVal, match=r"\.html or \.json"):
        profile.save(tmp_path / "out.txt")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("story", "remark"),
    [("transpose", "takes 16 passes"), long("spmv", "loops with"), ("overflow", "overflows in 3 of 2,048")],
)
def test_each_example_has_a_finding_before_and_not_after(story, remark, capsys):
    simtemu.install()
    runpy.run_path(str(EXAMPLES / f"profile_{story}.py"), run_name="__main__")
    before, after = capsys.readouterr().out.split("AFTER")
    assert any(remark in finding for finding in findings(before))
    assert remark not in after


def test_functions_with_one_name_or_no_statement():
    helpers = """
        def make(kind):
            if kind == 1:
                @pl.vector_function(mode="simt", max_threads=32)
                def work(x):
                    x[0] = 1
            else:
                @pl.vector_function(mode="simt", max_threads=32)
                def work(x):
                    "Does nothing."
            return work

        first, second = make(1), make(2)
    """
    with simtemu.trace() as trace:
        profile = profile_of(
            run_outer, "first[32](x)\nsecond[8](x)", helpers=helpers, x=np.zeros(1, np.int32)
        )
    assert [(each.name, each.threads, len(each.lines)) for each in profile.launches] == [
        ("work", 32, 1),
        ("work", 8, 0),
    ]
    assert "Statements per thread: 0 in each" in str(profile)
    assert "1 block of 8 threads" in profile._repr_html_()
    assert len(trace.steps) == 1
