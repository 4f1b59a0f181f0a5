"""Measures simtemu beside its peers, checks every result, and prints one table."""

import argparse
import os
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

from benchmarks import catalogue, report
from benchmarks.results import FAILED, Row, Settings, Unavailable

# Named, not imported: a run of one section should not wait for the libraries of the others.
SECTIONS = {
    "kernels": ["against_opencl:kernels"],
    "streaming": ["throughput:streaming"],
    "simulator": ["throughput:cuda_simulator"],
    "launch": ["latency:warm_launch"],
    "compile": ["compilation:kernels"],
    "compile-long": ["compilation:long_kernels"],
    "first-launch": ["compilation:first_launch"],
    "cache": ["latency:disk_cache", "latency:start_up"],
    "scaling": ["scaling:workers", "scaling:elements"],
    "fp8": ["fp8:against_ml_dtypes", "fp8:against_torch", "fp8:against_en_dtypes", "fp8:register_loop"],
    "tiles": ["tile_operations:reductions", "tile_operations:broadcasts", "tile_operations:sorting"],
    "cube": ["cube:products", "cube:attention_start"],
    "sanitizer": [
        "tools:sanitizer",
        "tools:sanitizer_on_shared_tiles",
        "tools:sanitizer_scaling",
        "tools:against_oclgrind",
        "tools:sanitizer_memory",
    ],
    "profiler": ["tools:profiler"],
    "debugger": ["debugger:watch", "debugger:last_breakpoint"],
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog=f"Sections: {', '.join(SECTIONS)}. Groups of kernels: {', '.join(catalogue.GROUPS)}. "
        f"Kernels: {', '.join(catalogue.NAMES)}. "
        "The exit status is 1 if a result was wrong or a comparison failed.",
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="run only these sections, on these kernels")
    parser.add_argument("--alone", action="store_true", help="leave out the OpenCL peers")
    parser.add_argument(
        "--seconds", type=float, default=1.0, help="how long to repeat each comparison (default: %(default)s)"
    )
    parser.add_argument("--quick", action="store_true", help="use tiny sizes, to see that everything runs")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="also write the table as Markdown")
    arguments = parser.parse_intermixed_args()
    for name in arguments.names:
        if name not in (*SECTIONS, *catalogue.GROUPS, *catalogue.NAMES):
            parser.error(f"{name!r} is not a section, a group or a kernel; --help lists them")
        if catalogue.GROUPS.get(name) == ():
            parser.error(f"the group {name!r} has no kernels")
    return arguments


def chosen_sections(names: list[str]) -> list[str]:
    if not names:
        return list(SECTIONS)
    return [section for section in SECTIONS if section in names] or ["kernels"]


def chosen_kernels(names: list[str]) -> frozenset[str]:
    return (
        frozenset(kernel for name in names for kernel in catalogue.GROUPS.get(name, [name])) - SECTIONS.keys()
    )


def measure(comparison_name: str, settings: Settings) -> Iterator[Row]:
    """The comparison's rows. Where it cannot finish, a last row says so, and the others still run."""
    comparison = pkgutil.resolve_name(f"benchmarks.sections.{comparison_name}")
    title = comparison.__doc__.splitlines()[0]
    print(f"{title} ...", file=sys.stderr)
    try:
        yield from comparison(settings)
    except Unavailable as needs:
        yield Row(f"{title}. Needs: {needs}", "not run")
    except Exception:
        traceback.print_exc()
        yield Row(title, FAILED)


def main() -> int:
    arguments = parse_arguments()
    # Idle OpenMP workers spin by default, which would take the cores from whichever side runs next.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    # Intel's runtime brings TBB, which Numba would otherwise prefer to the OpenMP that most users get.
    os.environ.setdefault("NUMBA_THREADING_LAYER_PRIORITY", "omp tbb workqueue")
    seconds = 0.0 if arguments.quick else arguments.seconds
    settings = Settings(arguments.quick, chosen_kernels(arguments.names), arguments.alone, seconds)
    sections = chosen_sections(arguments.names)
    rows = [row for section in sections for name in SECTIONS[section] for row in measure(name, settings)]
    if not rows:
        print(f"{', '.join(sections)} measured none of: {', '.join(sorted(settings.only))}", file=sys.stderr)
        return 2
    caption = report.conditions(settings)
    report.print_table(rows, caption)
    if arguments.markdown:
        arguments.markdown.write_text(report.markdown(rows, caption), encoding="utf-8")
    return int(any(row.ours == FAILED for row in rows))


if __name__ == "__main__":
    sys.exit(main())
