import pytest

import simtemu


@pytest.fixture(scope="session", autouse=True)
def stand_ins():
    simtemu.install()
