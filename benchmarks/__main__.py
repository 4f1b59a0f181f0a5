"""Measures simtemu beside its peers, checks every result, and prints one table."""

import argparse
import os
import pkgutil
import sys
import traceback
from collections.abc import Iterator
from pathlib import Path

from benchmarks import catalogue, report
from benchmarks.results import Row, Settings, Unavailable

# Named, not imported: a run of one section should not wait for the libraries of the others.
SECTIONS = {
    "kernels": ["throughput:ten_kernels"],
    "variants": ["throughput:variant_kernels"],
    "streaming": ["throughput:streaming"],
    "simulator": ["throughput:cuda_simulator"],
    "launch": ["latency:warm_launch"],
    "compile": ["latency:compilation"],
    "first-launch": ["latency:first_launch"],
    "cache": ["latency:disk_cache", "latency:start_up"],
    "scaling": ["scaling:workers", "scaling:elements"],
    "fp8": ["fp8:against_ml_dtypes", "fp8:against_torch", "fp8:against_en_dtypes", "fp8:register_loop"],
    "sanitizer": ["tools:sanitizer", "tools:against_oclgrind", "tools:sanitizer_memory"],
    "profiler": ["tools:profiler"],
}
FAILED = "failed"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog=f"Sections: {', '.join(SECTIONS)}. Kernels: {', '.join(catalogue.NAMES)}. "
        "The exit status is 1 if a result was wrong or a comparison failed; a missed target only shows.",
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="run only these sections, and these kernels")
    parser.add_argument("--quick", action="store_true", help="use tiny sizes, to see that everything runs")
    parser.add_argument("--markdown", type=Path, metavar="FILE", help="also write the table as Markdown")
    arguments = parser.parse_args()
    for name in arguments.names:
        if name not in SECTIONS and name not in catalogue.NAMES:
            parser.error(f"{name!r} is neither a section nor a kernel; --help lists them")
    return arguments


def chosen_sections(names: list[str]) -> list[str]:
    if not names:
        return list(SECTIONS)
    return [section for section in SECTIONS if section in names] or ["kernels", "variants"]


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
        yield Row(title, FAILED, met=False)


def main() -> int:
    arguments = parse_arguments()
    # Idle OpenMP workers spin by default, which would take the cores from whichever side runs next.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    settings = Settings(arguments.quick, frozenset(arguments.names) - SECTIONS.keys())
    comparisons = [name for section in chosen_sections(arguments.names) for name in SECTIONS[section]]
    rows = [row for name in comparisons for row in measure(name, settings)]
    caption = report.conditions(settings)
    report.print_table(rows, caption)
    if arguments.markdown:
        arguments.markdown.write_text(report.markdown(rows, caption), encoding="utf-8")
    return int(any(row.ours == FAILED for row in rows))


if __name__ == "__main__":
    sys.exit(main())
