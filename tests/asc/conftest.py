from collections import defaultdict

import numba
import pytest


@pytest.fixture(params=["python", "njit"], scope="session")
def world(request):
    """A decorator: the function as it is, or compiled."""
    return numba.njit if request.param == "njit" else lambda function: function


@pytest.fixture(autouse=True)
def own_ctrl(restore_ctrl):
    """Any test here may set CTRL."""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Of a sweep over types, the default run compiles every third case with Numba, and runs all from Python.

    Both ways emit the same routines, and Numba takes half a second for each case.
    """
    sweeps = defaultdict(list)
    for item in items:
        given = item.callspec.params if hasattr(item, "callspec") else {}
        if given.get("world") == "njit" and given.keys() & {"kind", "dtype", "target"}:
            sweeps[item.function].append(item)
    for cases in sweeps.values():
        for case in set(cases) - set(cases[::3]):
            case.add_marker(pytest.mark.long)
