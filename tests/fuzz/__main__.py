"""Runs a long sweep, or shrinks a case that it saved."""

import argparse
import sys
from pathlib import Path

from tests.fuzz.case import MODES, disagreement
from tests.fuzz.shrink import shrink
from tests.fuzz.sweep import TRIALS, sweep


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name in TRIALS:
        command = commands.add_parser(name, help=f"try random {name}")
        command.add_argument("--first", type=int, default=0, help="the first seed")
        command.add_argument("--count", type=int, default=10_000)
        command.add_argument("--jobs", type=int, default=1, help="how many processes to run at once")
        command.add_argument("--modes", nargs="+", choices=MODES, default=list(MODES), help="default: all")
        command.add_argument("--save", type=Path, default=Path("fuzz-failures"), help="where failures go")
    commands.add_parser("shrink", help="print a smaller kernel that fails alike").add_argument(
        "file", type=Path
    )
    options = parser.parse_args()
    if options.command in TRIALS:
        seeds = range(options.first, options.first + options.count)
        tally = sweep(options.command, seeds, options.save, options.jobs, options.modes)
        return int(not set(tally) <= {"agreed", "ran", "refused", "faulted"})
    source = options.file.read_text()
    if not disagreement(source):
        return "simtemu and the evaluator agree on this kernel"
    smallest = shrink(source)
    print(smallest, disagreement(smallest), sep="\n")
    return 0


if __name__ == "__main__":
    sys.exit(main())
