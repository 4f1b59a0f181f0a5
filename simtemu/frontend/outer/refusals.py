"""The parts of PyPTO Pro that simtemu does not emulate. Each can be imported, and is refused by name."""

from __future__ import annotations

from simtemu.frontend.functions import Builtin, refused

_REFUSED = {
    "it emulates no convolution": "img2col Img2ColConfig",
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
    for reason, names in (("no function that it emulates takes one", "ReduceMode CompareMode SkCap"),)
    for name in names.split()
}
