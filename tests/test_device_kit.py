"""The device kit passes here, stands alone, and has the rules that the manual lists."""

import ast
import re
from xml.etree import ElementTree

import pytest

from tests.support.processes import PYTEST, ROOT, python, write

SOURCE = (ROOT / "device_kit" / "test_inferred_rules.py").read_text(encoding="utf-8")
TREE = ast.parse(SOURCE)
RULES = {
    node.name.removeprefix("test_"): ast.get_docstring(node)
    for node in TREE.body
    if isinstance(node, ast.FunctionDef) and node.name.startswith("test_")
}


def failures(folder, source, rules, *flags):
    """The text of each rule that does not pass, from a copy of the kit outside the checkout."""
    pytest.importorskip("torch")
    write(folder / "test_kit.py", source)
    tests = [f"test_kit.py::test_{rule}" for rule in rules]
    done = python(
        *PYTEST, *flags, "-Werror::simtemu.PortabilityWarning", "--junitxml=out.xml", *tests, cwd=folder
    )
    cases = ElementTree.parse(folder / "out.xml").iter("testcase")
    outcomes = [(re.match(r"test_(\w+)", case.get("name"))[1], case.find("*")) for case in cases]
    assert {rule for rule, _ in outcomes} == set(rules), done.stdout + done.stderr
    return {rule: outcome.text for rule, outcome in outcomes if outcome is not None}, done.stdout


def test_it_imports_only_what_a_device_has():
    imported = {node.module for node in ast.walk(TREE) if isinstance(node, ast.ImportFrom)}
    imported |= {name.name for node in ast.walk(TREE) if isinstance(node, ast.Import) for name in node.names}
    assert imported == {"math", "typing", "pytest", "torch", "torch_npu", "pypto_pro.language"}


def test_the_manual_lists_the_same_rules():
    page = (ROOT / "docs" / "emulation.md").read_text(encoding="utf-8")
    section = page.partition("\n## What rests on inference")[2].partition("\n## ")[0]
    assert re.findall(r"^\| `(\w+)` \| (.*?) \|", section, re.M) == list(RULES.items())


def test_a_sample_passes_and_a_broken_rule_is_named_with_both_results(tmp_path):
    sample = ["lanes_reconverge", "a_bare_launch_has_one_block", "fp8_overflow_thresholds"]
    sample += ["a_product_sums_in_order", "int32_to_bf16_rounds_once"]
    failed, _ = failures(tmp_path, SOURCE.replace("BF16(0x4B81)", "BF16(0x4B80)"), sample, "--simtemu")
    assert list(failed) == ["int32_to_bf16_rounds_once"]
    assert failed["int32_to_bf16_rounds_once"].splitlines() == [
        f"The device breaks the rule int32_to_bf16_rounds_once: {RULES['int32_to_bf16_rounds_once']}",
        "  out[0, 0]: device 0x4b81 (16908288.0), simtemu 0x4b80 (16777216.0)  <- differs",
    ]


@pytest.mark.long
def test_the_whole_kit_passes(tmp_path):
    assert failures(tmp_path, SOURCE, RULES, "--simtemu")[0] == {}


@pytest.mark.long
def test_the_sanitizer_objects_only_to_the_rules_for_undefined_results(tmp_path):
    defined = [rule for rule in RULES if not rule.startswith("undefined_")]
    failed, output = failures(tmp_path, SOURCE, defined, "--simtemu-sanitize")
    assert failed == {}
    assert "sanitizer warnings" not in output
