"""The `vf` namespace, gathered from the modules that hold the rules."""

from types import ModuleType

from simtemu.frontend.functions import namespace
from simtemu.frontend.vector import (
    addresses,
    aligned,
    arithmetic,
    conversions,
    fills,
    histograms,
    indexed,
    rearranging,
    unaligned,
)

_MODULES = addresses, aligned, arithmetic, conversions, fills, histograms, indexed, rearranging, unaligned

Vf = ModuleType("simtemu.language.Vf", "The register functions, usually imported as `vf`.")
vars(Vf).update(namespace([each for module in _MODULES for each in module.FUNCTIONS], "vf"))
