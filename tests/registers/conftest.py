import numba
import pytest

from simtemu import asc


@pytest.fixture(params=["python", "njit"], scope="session")
def world(request):
    """A decorator: the function as it is, or compiled."""
    return numba.njit if request.param == "njit" else lambda function: function


@pytest.fixture(autouse=True)
def restore_ctrl():
    before = asc.asc_get_ctrl()
    yield
    asc.asc_set_ctrl(before)
