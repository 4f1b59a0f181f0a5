"""`pl.simt`: the functions of SIMT code."""

from simtemu.frontend.functions import namespace as _namespace
from simtemu.frontend.library import FUNCTIONS as _FUNCTIONS
from simtemu.frontend.simt.groups import CoalescedGroup, GridGroup, ThreadBlock, ThreadBlockTile
from simtemu.language.decorators import simt_function as function

globals().update(_namespace(_FUNCTIONS, "pl.simt"))
__all__ = ["CoalescedGroup", "GridGroup", "ThreadBlock", "ThreadBlockTile", "function"]
__all__ += _namespace(_FUNCTIONS, "pl.simt")
