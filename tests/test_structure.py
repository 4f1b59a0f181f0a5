"""Rules for the source of the package as a whole."""

import ast
from collections import defaultdict
from graphlib import TopologicalSorter

import grimp

from tests.support.processes import ROOT


def test_no_files_import_each_other_in_a_cycle():
    """grimp also counts imports inside functions and under TYPE_CHECKING."""
    graph = grimp.build_graph("simtemu", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # Raises CycleError, which lists the cycle.
    assert order.index("simtemu.runtime.casting") < order.index("simtemu")  # Only under TYPE_CHECKING.


def test_each_class_name_is_defined_once():
    homes = defaultdict(list)
    for path in (ROOT / "simtemu").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(f"{path.relative_to(ROOT)}:{node.lineno}")
    assert "Kernel" in homes
    assert {name: places for name, places in homes.items() if len(places) > 1} == {}
