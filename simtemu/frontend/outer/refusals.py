"""The parts of PyPTO Pro that simtemu does not emulate. Each can be imported, and is refused by name."""

from __future__ import annotations

from simtemu.frontend.functions import Builtin, refused

_REDUCTIONS = "sum prod argmax argmin"
_EXPANSIONS = "expand_add expand_sub expand_mul expand_div expand_max expand_min expand_expdif"
_ALONG_AN_AXIS = " ".join(
    f"row_{name} col_{name}" for name in f"{_REDUCTIONS} max min expand {_EXPANSIONS}".split()
)

_REFUSED = {
    "it emulates no cube": """
        section_cube matmul matmul_acc matmul_bias matmul_mx matmul_mx_acc gemv gemv_acc gemv_bias insert
        ssbuf_load ssbuf_store system.bar_m system.bar_mte1 system.bar_fix system.set_cross_core
        system.wait_cross_core system.set_mm_layout_transform
    """,
    "of the tile operations it has only the elementwise ones; a SIMT or vector function can do the rest": f"""
        {_REDUCTIONS} {_EXPANSIONS} fill_index transpose gather scatter quant dequant partadd partmax partmin
        partmul gatherb gathermask sort32 mrgsort mrgsort2 histogram {_ALONG_AN_AXIS}
    """,
    "it does not model the device's time": "get_cycle",
}
FUNCTIONS = [refused(f"pl.{name}", reason) for reason, names in _REFUSED.items() for name in names.split()]


class _Refused:
    """A namespace or an enumeration, all of whose members are refused."""

    def __init__(self, name: str, reason: str) -> None:
        self._name, self._reason = name, reason

    def __getattr__(self, member: str) -> Builtin:
        if member.startswith("_"):
            raise AttributeError(member)
        return refused(f"pl.{self._name}.{member}", self._reason)


OBJECTS = {
    name: _Refused(name, reason)
    for reason, names in (
        ("it emulates no cube", "AccPhase STPhase AccToVecMode ReluPreMode CrossCoreSyncMode"),
        ("no function that it emulates takes one", "ReduceMode CompareMode SkCap"),
    )
    for name in names.split()
}
