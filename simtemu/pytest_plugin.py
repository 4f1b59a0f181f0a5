"""The pytest plugin: `pytest --simtemu` runs a suite written for the device.

pytest loads this file in every run, so without its flags it does nothing and imports nothing heavy.
"""

from __future__ import annotations

import os

import pytest

import simtemu


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("simtemu", "Ascend 950 kernels on the CPU")
    group.addoption(
        "--simtemu", action="store_true", help="stand in for pypto_pro, torch_npu and the npu device"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    if early_config.known_args_namespace.simtemu:
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        simtemu.install()


def pytest_configure(config: pytest.Config) -> None:
    if config.option.simtemu:
        config.addinivalue_line("markers", "soc(*names): the chips that a device test is for")
        config.addinivalue_line("markers", "world_size(*sizes): how many devices a test needs")
