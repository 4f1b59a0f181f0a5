"""The `vf.*` functions of a bare `@pl.vector_function`, which work on 256-byte registers.

`operands` has the terms and the checks that all rules share, and `addresses` finds the bytes of an access.
The other files are rules. What they compute is in `simtemu.numerics`, and is shared with `simtemu.asc`.
"""

from types import ModuleType

from simtemu.frontend.functions import namespace, refused
from simtemu.frontend.vector import aligned, arithmetic, conversions, fills, indexed, rearranging, unaligned

__all__ = ["Vf", "aligned", "arithmetic", "conversions", "fills", "indexed", "rearranging", "unaligned"]

for _name in ("histograms", "histogram_acc", "get_mask_spr", "mask_gen_with_reg_tensor"):
    refused(f"vf.{_name}", "it is one of the four register functions that are not emulated")

Vf = ModuleType("simtemu.language.Vf", "The register functions, usually imported as `vf`.")
vars(Vf).update(namespace("vf"))
