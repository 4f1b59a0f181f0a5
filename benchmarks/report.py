"""Shows the rows as one table, for a terminal or as Markdown, with the machine that they were measured on."""

import os
import platform
import re
import shutil
import subprocess
from importlib import metadata
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from benchmarks.opencl.peers import installed_peers
from benchmarks.results import FAILED, Row, Settings, count

HEADINGS = ("Measure", "simtemu", "Peer", "Ratio")
PACKAGES = ("simtemu", "numba", "llvmlite", "numpy", "ml_dtypes", "en_dtypes", "torch", "pyopencl")


def cells(row: Row) -> tuple[str, ...]:
    return row.measure, row.ours, row.peer, row.ratio


def print_table(rows: list[Row], caption: str) -> None:
    figures = (Column(heading, justify="right", no_wrap=True) for heading in HEADINGS[1:])
    table = Table(HEADINGS[0], *figures, box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*map(Text, cells(row)), style="red" if row.ours == FAILED else None)
    console = Console()
    if not console.is_terminal:
        console.width = 160  # A file or a pipe has no width, and rich would wrap at 80.
    console.print(table, Text(caption))


def markdown(rows: list[Row], caption: str) -> str:
    rule = ("---", *["---:"] * (len(HEADINGS) - 1))
    lines = (f"| {' | '.join(line)} |" for line in (HEADINGS, rule, *map(cells, rows)))
    return "\n".join((*lines, "", caption, ""))


def conditions(settings: Settings) -> str:
    versions = [f"Python {platform.python_version()}", *package_versions(), *peer_versions(settings)]
    machine = f"{processor()}, {os.cpu_count()} cores, {platform.system()} {platform.machine()}"
    lines = [
        f"{count(settings.elements)} elements unless stated. Warm times are the best of several runs.",
        "An OpenCL peer is named with the work-group size that was quickest for it.",
        f"{machine}, OMP_WAIT_POLICY={os.environ['OMP_WAIT_POLICY']}.",
        f"{', '.join(versions)}.",
    ]
    if settings.quick:
        lines.insert(0, "Quick mode: the sizes are too small for these figures to mean anything.")
    return "\n".join(lines)


def processor() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    return model[1] if model else platform.processor()


def package_versions():
    for package in PACKAGES:
        try:
            yield f"{package} {metadata.version(package)}"
        except metadata.PackageNotFoundError:
            continue


def peer_versions(settings):
    if not settings.alone:
        yield from (f"{peer.name} {peer.device.driver_version}" for peer in installed_peers())
    if shutil.which("oclgrind"):
        banner = subprocess.run(["oclgrind", "--version"], capture_output=True, text=True, check=False).stdout
        yield from re.findall(r"Oclgrind [\d.]+", banner)
