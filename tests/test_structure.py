"""Rules for the source of the package as a whole."""

from graphlib import TopologicalSorter

import grimp


def test_no_files_import_each_other_in_a_cycle():
    """grimp also counts imports inside functions and under TYPE_CHECKING."""
    graph = grimp.build_graph("simtemu", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # Raises CycleError, which lists the cycle.
    assert order.index("simtemu.runtime.casting") < order.index("simtemu")  # Only under TYPE_CHECKING.
