"""The `simtemu` command. It imports only what the given flags need, so that it starts quickly."""

from __future__ import annotations

import argparse
import contextlib
import itertools
import os
import re
import shlex
import sys
from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING

import simtemu
from simtemu.compat.running.following import FollowingFlags, block_and_thread, following, name_and_index
from simtemu.compat.running.script import run_module, run_script
from simtemu.compat.running.watching import in_every_thread, kernel_coverage
from simtemu.errors import printable

if TYPE_CHECKING:
    from simtemu.tools.profiler.results import Profile


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    arguments = parser.parse_args(argv)
    if arguments.command == "compare":
        return _compare(arguments)
    if arguments.command == "stubs":
        return _stubs(arguments.folder)
    if arguments.blocks and not arguments.profile:
        parser.error("--blocks picks the blocks of a profile, so it needs --profile FILE")
    if arguments.kernel is not None and not (arguments.trace or arguments.debug):
        parser.error("--kernel picks the kernel to follow, so it needs --trace or --debug")
    # Two processes whose OpenMP workers spin slow each other's launches a thousandfold.
    os.environ.setdefault("OMP_WAIT_POLICY", "passive")
    simtemu.install()
    _point_out_late_flags(arguments)
    return _run(arguments)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="simtemu", description=(simtemu.__doc__ or "").partition("\n")[0])
    parser.add_argument("--version", action="version", version=f"simtemu {simtemu.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser(
        "run",
        help="run a Python script written for the device",
        description="Run a Python script written for the device. Options go before the script's name.",
        usage="%(prog)s [-h] [--sanitize] [--profile FILE] [--blocks FIRST:LAST] "
        "[--trace BLOCK:THREAD] [--debug BLOCK:THREAD] [--kernel NAME] [--watch ELEMENT] "
        "(script.py | -m module) [args]",
        allow_abbrev=False,
    )
    run.add_argument(
        "--sanitize",
        action="store_true",
        help="report races, missing sync calls and undefined values; exit with 1 on an error",
    )
    run.add_argument(
        "--profile", type=_profile_path, metavar="FILE", help="save per-line counters as .html or .json"
    )
    run.add_argument(
        "--blocks", type=_block_range, metavar="FIRST:LAST", help="keep per-thread counts of these blocks"
    )
    run.add_argument(
        "--trace",
        type=block_and_thread,
        metavar="BLOCK:THREAD",
        help="print each step of one thread; BLOCK alone is its outer code",
    )
    run.add_argument(
        "--debug", type=block_and_thread, metavar="BLOCK:THREAD", help="start one thread in the debugger"
    )
    run.add_argument("--kernel", metavar="NAME", help="trace or debug only this kernel")
    run.add_argument(
        "--watch",
        type=name_and_index,
        action="append",
        default=[],
        metavar="ELEMENT",
        help="list who touched an element, such as 'out[12, 203]'",
    )
    run.add_argument("-m", dest="module", action="store_true", help="run a module, as `python -m` does")
    # One list, because argparse would drop a `--` that follows a positional argument of its own.
    run.add_argument(
        "argv", nargs=argparse.REMAINDER, action=_Script, metavar="script.py [args]", help="what to run"
    )
    compare = commands.add_parser(
        "compare",
        help="compare two profiles",
        description="Print the totals of two profiles that were saved as .json, matching launches by name.",
    )
    compare.add_argument("before", type=Path, metavar="before.json")
    compare.add_argument("after", type=Path, metavar="after.json")
    compare.add_argument(
        "--fail-above", type=_percentage, metavar="PERCENT", help="exit with 1 if a cost rose by more"
    )
    stubs = commands.add_parser(
        "stubs",
        help="let editors resolve pypto_pro, pypto and torch_npu",
        description="Write type stubs of pypto_pro, pypto, torch_npu and torch.npu for Pyright and Pylance.",
    )
    stubs.add_argument(
        "folder", nargs="?", type=Path, default="typings", metavar="FOLDER", help="where (default: typings)"
    )
    return parser


class _Script(argparse.Action):
    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        argv: object,
        flag: str | None = None,
    ) -> None:
        assert isinstance(argv, list)
        namespace.argv = argv[1:] if argv[:1] == ["--"] else argv
        if not namespace.argv:
            parser.error(f"name the {'module' if namespace.module else 'script'} to run")
        if namespace.module:
            return
        script = namespace.argv[0]
        try:
            namespace.source = Path(script).read_bytes()
        except OSError as error:
            parser.error(f"can't open file {script!r}: {error.strerror}")


def _profile_path(text: str) -> Path:
    """Checked now, not after a long run; and made absolute, since the script may change directory."""
    path = Path(text).absolute()
    if path.suffix.lower() not in (".html", ".json"):
        problem = "its name must end in .html or .json"
    elif not os.path.isdir(path.parent):
        problem = "its folder does not exist"
    elif os.path.isdir(path):
        problem = "it is a folder"
    elif not os.access(path if os.path.exists(path) else path.parent, os.W_OK):
        problem = "permission denied"
    else:
        return path
    raise argparse.ArgumentTypeError(f"cannot write {text!r}: {problem}")


def _block_range(text: str) -> range:
    first, _, last = text.partition(":")
    if not (first.isdecimal() and last.isdecimal() and int(first) <= int(last)):
        raise argparse.ArgumentTypeError(f"expected a first and a last block, such as 64:127, not {text!r}")
    return range(int(first), int(last) + 1)


def _percentage(text: str) -> Fraction:
    if not re.fullmatch(r"(\d{1,9}(\.\d*)?|\.\d+)%?", text):
        raise argparse.ArgumentTypeError(f"expected a percentage of 0 or more, such as 2.5, not {text!r}")
    return Fraction(text.removesuffix("%"))


def _point_out_late_flags(arguments: argparse.Namespace) -> None:
    """A late --sanitize would make an unchecked run look clean. After `--`, it is meant for the script."""
    late = {word.partition("=")[0] for word in itertools.takewhile("--".__ne__, arguments.argv[1:])}
    for name in ("sanitize", "profile", "trace", "debug", "watch"):
        if f"--{name}" in late and not getattr(arguments, name):
            _tell(f"simtemu: --{name} goes to the script; put it before the script's name to use it")


def _run(arguments: argparse.Namespace) -> int:
    def command(tool: str, place: str, kernel: str) -> str:
        program = ["-m"] * arguments.module + arguments.argv
        return shlex.join(["simtemu", "run", f"--{tool}", place, "--kernel", kernel, *program])

    report = profile = None
    with contextlib.ExitStack() as tools:
        tools.enter_context(kernel_coverage())
        if arguments.sanitize:
            report = tools.enter_context(in_every_thread(simtemu.sanitize()))
        if arguments.profile:
            profile = tools.enter_context(in_every_thread(simtemu.profile(blocks=arguments.blocks)))
        flags = FollowingFlags(arguments.trace, arguments.debug, arguments.watch, arguments.kernel)
        followed = tools.enter_context(following(flags, command))
        status = (
            run_module(arguments.argv) if arguments.module else run_script(arguments.source, arguments.argv)
        )
    failed = status != 0

    for text in filter(None, map(str, followed)):
        _tell(text)
    if profile is not None:
        _tell_of_damage(profile)
        if not _save(profile, arguments.profile):
            status = status or 1
    if report is not None:
        _tell(f"{report} before the script failed" if failed else report)
        if any(finding.severity == "error" for finding in report.findings):
            status = status or 1
    return status


def _compare(arguments: argparse.Namespace) -> int:
    from simtemu.tools.profiler.comparison import UnreadableProfile, compare

    try:
        report, has_risen = compare(arguments.before, arguments.after, arguments.fail_above)
    except UnreadableProfile as error:
        print(f"simtemu: {error}", file=sys.stderr)
        return 2
    print(report)
    return int(has_risen)


def _stubs(folder: Path) -> int:
    from simtemu.compat.stubs import write_stubs

    try:
        write_stubs(folder)
    except OSError as error:
        _tell(f"simtemu: cannot write {error.filename or folder}: {error.strerror}")
        return 1
    _tell(f"simtemu: wrote the stubs to {folder}")
    home = Path(simtemu.__file__).resolve().parents[1]
    if home not in (Path(entry).resolve() for entry in (".", *sys.path)):
        _tell(f"simtemu: editors cannot follow this editable install; add {home} to their `extraPaths`")
    return 0


def _tell_of_damage(profile: Profile) -> None:
    """The first overflow or NaN is likely the cause of the others, and should not wait in a file."""
    first = next((finding for finding in profile.findings if finding.is_damage), None)
    if first is not None:
        _tell(first)


def _save(profile: Profile, path: Path) -> bool:
    try:
        profile.save(path)
    except OSError as error:
        _tell(f"simtemu: cannot write the profile to {path}: {error.strerror}")
        return False
    _tell(f"simtemu: wrote the profile to {path}")
    return True


def _tell(text: object) -> None:
    """Standard output is the script's."""
    print(printable(str(text)), file=sys.__stderr__)
