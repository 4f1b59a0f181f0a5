"""The `vf` namespace, gathered from the modules that hold the rules."""

from types import ModuleType

from simtemu.frontend.functions import namespace, refused
from simtemu.frontend.vector import (
    addresses,
    aligned,
    arithmetic,
    conversions,
    fills,
    indexed,
    rearranging,
    unaligned,
)

_MODULES = addresses, aligned, arithmetic, conversions, fills, indexed, rearranging, unaligned
_REFUSED = [
    refused(f"vf.{name}", "it is one of the four register functions that are not emulated")
    for name in ("histograms", "histogram_acc", "get_mask_spr", "mask_gen_with_reg_tensor")
]

Vf = ModuleType("simtemu.language.Vf", "The register functions, usually imported as `vf`.")
vars(Vf).update(namespace([*_REFUSED, *(each for module in _MODULES for each in module.FUNCTIONS)], "vf"))
