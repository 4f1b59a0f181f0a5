"""`torch_npu.profiler`. Its imports stand inside the tests, after the fixture has installed it."""

import csv
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import simtemu.language as pl
from simtemu import errors


@pl.jit(mode="simt", max_threads=1)
def count(total: pl.Tensor[[1], pl.DT_INT32]):
    pl.simt.atomic_add(total[0], 1)


def launch(blocks):
    count[blocks, 1](np.zeros(1, np.int32))


def tables(folder):
    texts = [path.read_text(encoding="utf-8") for path in folder.rglob("kernel_details.csv")]
    return sorted(list(csv.reader(text.splitlines())) for text in texts)


HEADER = ["Step Id", "Name", "Type", "Block Dim"]


def test_it_lists_the_launches_of_the_block_in_every_thread(tmp_path):
    from torch_npu import profiler

    settings = profiler._ExperimentalConfig(
        export_type=[profiler.ExportType.Text],
        profiler_level=profiler.ProfilerLevel.Level2,
        aic_metrics=profiler.AiCMetrics.PipeUtilization,
        l2_cache=False,
    )
    launch(1)
    with profiler.profile(
        activities=[profiler.ProfilerActivity.CPU, profiler.ProfilerActivity.NPU],
        on_trace_ready=profiler.tensorboard_trace_handler(str(tmp_path / "new"), analyse_flag=True),
        experimental_config=settings,
        with_stack=False,
    ) as running:
        launch(2)
        running.step()
        with ThreadPoolExecutor(1) as pool:
            pool.submit(launch, (3, 2)).result()
        with pytest.raises(errors.InvalidShape):
            launch(0)
    launch(4)
    assert tables(tmp_path / "new") == [[HEADER, ["0", "count", "count", "2"], ["1", "count", "count", "6"]]]
    running.export_chrome_trace(tmp_path / "trace_view.json")
    for trace in tmp_path.rglob("trace_view.json"):
        events = json.loads(trace.read_text(encoding="utf-8"))
        assert [event["name"] for event in events if event["ph"] == "i"] == ["count", "count"]
    assert len(list(tmp_path.rglob("trace_view.json"))) == 2


def test_each_run_has_its_own_folder_and_ends_once(tmp_path):
    import torch_npu.profiler

    running = torch_npu.profiler.profile(
        on_trace_ready=torch_npu.profiler.tensorboard_trace_handler(tmp_path)
    )
    with pytest.raises(KeyError), running:
        launch(1)
        raise KeyError
    running.start()
    with pytest.raises(errors.InvalidOperation, match="already been started"):
        running.start()
    running.stop()
    running.stop()
    assert tables(tmp_path) == [[HEADER], [HEADER, ["0", "count", "count", "1"]]]
    with pytest.raises(errors.NotSupported, match="export_stacks"):
        running.export_stacks("stacks.log")


def test_a_schedule_is_torchs_and_drops_no_launch(tmp_path):
    pytest.importorskip("torch")
    from torch_npu.profiler import profile, schedule, tensorboard_trace_handler

    steps = schedule(wait=1, warmup=1, active=1, repeat=1, skip_first=1)
    assert [steps(step).name for step in range(5)] == ["NONE", "NONE", "WARMUP", "RECORD_AND_SAVE", "NONE"]
    with profile(schedule=steps, on_trace_ready=tensorboard_trace_handler(tmp_path)):
        launch(1)
    assert tables(tmp_path) == [[HEADER, ["0", "count", "count", "1"]]]
