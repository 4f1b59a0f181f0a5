"""The table of memory spaces."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto

from simtemu.ir.enums import MemorySpace

_KIB = 1024


class Owner(Enum):
    """The scope of a memory space: there is one instance of it for each device, launch or core."""

    DEVICE = auto()
    LAUNCH = auto()
    BLOCK = auto()
    """In a block of three cores, the cube holds it."""
    CORE = auto()


@dataclass(frozen=True, eq=False)
class Space:
    name: str
    description: str
    owner: Owner
    is_hardware: bool = False
    """Whether the space exists on the device. Tools see no access to the compiler's own spaces."""
    size: int = 0
    """The bytes of an on-chip space."""
    alignment: int = 1
    """What a tile's address must be a multiple of."""
    reserved: int = 0
    """The bytes at the end of the space that tiles cannot use."""
    simt_cache: int = 0
    """The further bytes that become data cache if the kernel launches a SIMT function."""

    def __repr__(self) -> str:
        return self.name

    @property
    def is_on_chip(self) -> bool:
        return self.is_hardware and self.owner is not Owner.DEVICE


GM = Space("GM", "global memory", Owner.DEVICE, True)
UB = Space("UB", "the unified buffer", Owner.CORE, True, 256 * _KIB, 32, 8 * _KIB, 32 * _KIB)
MAT = Space("Mat", "L1", Owner.BLOCK, True, 512 * _KIB, 32)
LEFT = Space("Left", "L0A", Owner.BLOCK, True, 64 * _KIB, 512)
RIGHT = Space("Right", "L0B", Owner.BLOCK, True, 64 * _KIB, 512)
ACC = Space("Acc", "L0C", Owner.BLOCK, True, 256 * _KIB, 64)
BIAS = Space("Bias", "the bias table", Owner.BLOCK, True, 4 * _KIB)
SCALING = Space("Scaling", "the fixpipe's buffer", Owner.BLOCK, True, 4 * _KIB)
SCALE_LEFT = Space("ScaleLeft", "L0A_MX", Owner.BLOCK, True, 4 * _KIB, 32)
SCALE_RIGHT = Space("ScaleRight", "L0B_MX", Owner.BLOCK, True, 4 * _KIB, 32)
SSBUF = Space("SSBUF", "the buffer that a block's cores share", Owner.BLOCK, True, 3 * _KIB)
PRIVATE = Space("PRIVATE", "the compiler's own bytes", Owner.CORE)
ARGUMENTS = Space("ARGUMENTS", "the words that the host passes", Owner.LAUNCH)
CONSTANTS = Space("CONSTANTS", "the program's lookup tables", Owner.LAUNCH)

TILE_SPACES = {MemorySpace.Vec: UB} | {
    MemorySpace[space.name]: space
    for space in (MAT, LEFT, RIGHT, ACC, BIAS, SCALING, SCALE_LEFT, SCALE_RIGHT)
}
"""Where a tile with each `target_memory` lives."""
