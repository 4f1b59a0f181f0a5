"""The tutorial, replayed: each `diff` block is applied, and each command prints what the page shows."""

import doctest
import json
import re
import shlex

from tests.support.processes import ROOT, passes

TYPED = re.compile(r"\(Pdb\) (.*\n)")

# One process runs all the commands, since starting Numba costs more than any of them.
PLAYER = """
import io, json, os, pathlib, sys
import simtemu
from simtemu.cli import main

os.dup2(1, 2)
for source, arguments, typed in json.load(sys.stdin):
    pathlib.Path("router.py").write_text(source, encoding="utf-8")
    sys.stdin = io.StringIO(typed)
    with simtemu.options(workers=1):  # On two workers, the race could spoil a plain run.
        print(main(arguments), end="\\f")
"""


def patched(source, diff):
    lines = diff.splitlines(keepends=True)
    before, after = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
    assert source.count(before) == 1, before
    return source.replace(before, after)


def commands_of(page):
    """The script as it stands, the command, the output that is shown, and the exit status if that is too."""
    source = (ROOT / "examples" / "tutorial" / "router.py").read_text(encoding="utf-8")
    for language, block in re.findall(r"^```(diff|console)\n(.*?)^```", page, re.M | re.S):
        if language == "diff":
            source = patched(source, block)
        pattern = r"^\$ simtemu (.*)\n((?:(?!\$ ).*\n)*)(?:\$ echo \$\?\n(\d+))?"
        for command, shown, status in re.findall(pattern, block, re.M):
            yield source, command, shown, status


def test_each_command_prints_what_the_page_shows(tmp_path):
    page = (ROOT / "docs" / "tutorial.md").read_text(encoding="utf-8")
    commands = list(commands_of(page))
    assert len(commands) == page.count("\n$ simtemu ") > 0
    steps = [
        (source, shlex.split(line), "".join(TYPED.findall(shown))) for source, line, shown, _ in commands
    ]
    printed = passes("-u", "-c", PLAYER, cwd=tmp_path, typed=json.dumps(steps))
    outputs = printed.replace(f"{tmp_path}/", "").replace("(Pdb) ", "").split("\f")[:-1]
    for (_, command, shown, status), output in zip(commands, outputs, strict=True):
        expected = TYPED.sub("", shown) + status
        text = output if status else output.rstrip("0123456789")
        assert doctest.OutputChecker().check_output(expected, text, doctest.ELLIPSIS), f"{command}\n{output}"
