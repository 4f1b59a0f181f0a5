"""The OpenCL CPU runtimes that are installed."""

import re
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

from benchmarks.results import Unavailable, require

if TYPE_CHECKING:
    import pyopencl as cl

EXPECTED = {"Intel(R) OpenCL": "Intel OpenCL", "Portable Computing Language": "PoCL"}
# A simulator, which is the sanitizer's peer and not the compiler's.
OCLGRIND = "Oclgrind"
HOW_TO_INSTALL = (
    "micromamba create -p DIR -c conda-forge pocl intel-opencl-rt, and then run with "
    "LD_LIBRARY_PATH=DIR/lib OCL_ICD_VENDORS=DIR/etc/OpenCL/vendors and DIR/bin on PATH"
)


@dataclass(frozen=True)
class Peer:
    name: str
    device: "cl.Device"
    context: "cl.Context"
    """Intel's runtime needs it to outlive the queue, which does not hold it."""
    queue: "cl.CommandQueue"

    @property
    def title(self) -> str:
        version = re.search(r"\d+(\.\d+)?", self.device.driver_version)
        return f"{self.name} {version[0]}" if version else self.name


@cache
def cpu_devices() -> dict[str, "cl.Device"]:
    """The first CPU device of each platform, by the peer's name."""
    cl = require("pyopencl")
    try:
        platforms = cl.get_platforms()
    except cl.LogicError:  # No OpenCL driver at all.
        return {}
    return {
        EXPECTED.get(platform.name, platform.name): device
        for platform in platforms
        for device in platform.get_devices(cl.device_type.CPU)[:1]
    }


@cache
def open_peer(name: str) -> Peer:
    cl = require("pyopencl")
    device = cpu_devices()[name]
    context = cl.Context([device])
    return Peer(name, device, context, cl.CommandQueue(context))


def installed_peers() -> list[Peer]:
    """Empty without pyopencl too. `require_expected_peers` says what is missing."""
    try:
        return [open_peer(name) for name in cpu_devices() if name != OCLGRIND]
    except Unavailable:
        return []


def require_expected_peers() -> None:
    if missing := [name for name in EXPECTED.values() if name not in cpu_devices()]:
        raise Unavailable(f"{' and '.join(missing)}: {HOW_TO_INSTALL}")
