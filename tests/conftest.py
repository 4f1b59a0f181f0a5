import compileall
import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

import simtemu
from simtemu import asc
from simtemu.ir.verifier import verify
from simtemu.runtime import compilation

compilation.after_each_pass.append(verify)

# At the default threshold, collecting takes an eighth of the time: compilers make many small objects.
gc.set_threshold(100_000)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_configure(config):
    # A portability warning that a test does not ask for is a false alarm.
    config.addinivalue_line("filterwarnings", "error::simtemu.PortabilityWarning")
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    # Under PYTHONDONTWRITEBYTECODE, each of the tests' child processes would compile the package again.
    compileall.compile_dir(simtemu.__path__[0], quiet=2)
    startup = str(Path(__file__).parent / "support" / "startup")
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), startup]))


def pytest_collection_finish():
    gc.freeze()  # The modules that are now imported stay, so no collection needs to visit them.


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep the suite out of the user's compile cache."""
    os.environ["SIMTEMU_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def restore_ctrl():
    """Undoes a test's changes to the CTRL register that `asc` keeps."""
    before = asc.asc_get_ctrl()
    yield
    asc.asc_set_ctrl(before)
