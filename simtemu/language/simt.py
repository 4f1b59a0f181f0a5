"""`pl.simt`: the functions of SIMT code."""

import simtemu.frontend.calls
import simtemu.frontend.simt
from simtemu.frontend.functions import namespace as _namespace
from simtemu.frontend.simt.groups import CoalescedGroup, GridGroup, ThreadBlock, ThreadBlockTile
from simtemu.language.decorators import simt_function as function

globals().update(_namespace("pl.simt"))
__all__ = ["CoalescedGroup", "GridGroup", "ThreadBlock", "ThreadBlockTile", "function"]
__all__ += _namespace("pl.simt")
del simtemu
