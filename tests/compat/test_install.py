"""What `install()` does to a process, whatever was imported before."""

import textwrap

import pytest

from tests.support.processes import passes, write


def check(source, **keywords):
    assert passes("-c", textwrap.dedent(source) + "print('done')", **keywords) == "done\n"


def test_nothing_is_patched_before_it_and_torch_may_come_first():
    pytest.importorskip("torch")
    check("""
        import importlib.util, os
        import simtemu, simtemu.language, simtemu.pytest_plugin, torch
        assert not hasattr(torch, "npu") and not hasattr(torch.Tensor, "npu")
        assert not any(importlib.util.find_spec(name) for name in ("pypto", "pypto_pro", "torch_npu"))

        simtemu.install()
        simtemu.install()
        assert torch.ones(1, device="npu").is_npu

        def gradient():
            x = torch.ones(1, requires_grad=True)
            (3 * x.npu()).sum().backward()
            return int(x.grad)

        assert gradient() == 3
        if hasattr(os, "fork"):
            child = os.fork() or os._exit(gradient())
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
    """)


def test_it_is_light_and_torch_may_come_later_in_another_thread():
    pytest.importorskip("torch")
    check("""
        import importlib.util, sys, threading, simtemu
        simtemu.install()
        assert not {"torch", "numba", "numpy"} & set(sys.modules)

        assert importlib.util.find_spec("torch")
        thread = threading.Thread(target=__import__, args=["torch"])
        thread.start()
        thread.join()
        import torch.npu, torch_npu
        assert torch.npu is torch_npu.npu and torch.ones(1).to("npu:0").is_npu
    """)


def test_it_needs_no_torch_and_comes_before_real_packages(tmp_path):
    write(tmp_path / "pypto_pro" / "__init__.py", "raise SystemExit('the real one')")
    check(
        """
        import sys, simtemu
        sys.modules["torch"] = None
        simtemu.install()
        import pypto, pypto_pro.language as pl, torch_npu
        assert pl is simtemu.language and "Ascend950" in torch_npu.npu.get_device_name()
        """,
        cwd=tmp_path,
    )


def test_it_refuses_when_a_real_package_is_already_imported(tmp_path):
    write(tmp_path / "torch_npu.py", "")
    script = write(
        tmp_path / "late.py",
        """
        import torch_npu, simtemu
        try:
            simtemu.install()
        except simtemu.errors.InvalidOperation as error:
            print(error)
        """,
    )
    assert "another torch_npu is already imported" in passes(script)


def test_spawned_children_have_it(tmp_path):
    script = write(
        tmp_path / "spawner.py",
        """
        if __name__ == "__main__":
            import simtemu
            simtemu.install()

        import multiprocessing
        import pypto.error

        def name():
            return pypto.error.PyptoError.__name__

        if __name__ == "__main__":
            from concurrent.futures import ProcessPoolExecutor
            for method in {"spawn", "forkserver"} & set(multiprocessing.get_all_start_methods()):
                with ProcessPoolExecutor(1, multiprocessing.get_context(method)) as pool:
                    print(pool.submit(name).result())
        """,
    )
    assert set(passes(script).split()) == {"PyptoError"}
