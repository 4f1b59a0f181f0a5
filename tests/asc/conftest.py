import numba
import pytest


@pytest.fixture(params=["python", "njit"], scope="session")
def world(request):
    """A decorator: the function as it is, or compiled."""
    return numba.njit if request.param == "njit" else lambda function: function


@pytest.fixture(autouse=True)
def own_ctrl(restore_ctrl):
    """Any test here may set CTRL."""
