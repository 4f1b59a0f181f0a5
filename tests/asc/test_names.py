"""What editors and `help()` see of `asc`, and what a call from Python costs."""

import ast
import pydoc

from simtemu import asc
from simtemu.asc import from_python
from simtemu.asc.names import INTRINSICS
from tests.asc import stub


def test_the_stub_is_current():
    assert stub.PATH.read_text(encoding="utf-8") == stub.text(), "run `python -m tests.asc.stub`"


def test_the_stub_has_every_name():
    nodes = [
        node for node in ast.parse(stub.text()).body if not isinstance(node, ast.ImportFrom | ast.Assign)
    ]
    assert {getattr(node, "name", None) or node.target.id for node in nodes} == set(asc.__all__)


def test_help_shows_every_name():
    text = pydoc.render_doc(asc, renderer=pydoc.plaintext)
    assert [name for name in asc.__all__ if name not in text] == []
    assert "asc_float2e4m3_rn_sat_v3(dst, src, mask, /)" in text
    assert "byte 4i + 2" in asc.asc_float2e4m3_rn_sat_v3.__doc__


def test_the_names_of_one_conversion_share_their_machine_code():
    operands = asc.vector_fp8_e4m3fn_t(), asc.vector_float(), asc.vector_bool()
    asc.asc_float2e4m3_rn(*operands)
    before = from_python._compiled.cache_info().misses
    for call in INTRINSICS:
        if call.name.startswith("asc_float2e4m3"):
            getattr(asc, call.name)(*operands)
    assert from_python._compiled.cache_info().misses == before


def test_enum_members_have_the_c_names_and_values(world):
    quarters = [f"DISPERSE_{nth}_QUARTER" for nth in ("FIRST", "SECOND", "THIRD", "FOURTH")]
    for enumeration, prefix, members in (
        (asc.asc_position_mode, "ASC_POSITION_", ["EVEN", "ODD"]),
        (asc.asc_position_quarter_mode, "ASC_", quarters),
    ):
        assert [(member.value, member.name) for member in enumeration] == list(enumerate(members))
        for name in members:
            assert getattr(asc, prefix + name) is enumeration[prefix + name] is enumeration[name]
            assert not hasattr(asc, name)
    bits = {member.name: member.value for member in asc.asc_saturation_mode}
    assert bits == {"FLOAT": 48, "FLOAT8": 50, "INT": 53, "CAST": 59}
    both = world(lambda: (asc.asc_position_mode.ODD, asc.asc_position_mode.ASC_POSITION_ODD))
    assert both() == (asc.ASC_POSITION_ODD,) * 2
