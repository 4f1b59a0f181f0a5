"""The debugging flags, with real pdb, ipdb, debugpy and pytest processes."""

import json
import os
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

from tests.support.processes import PYTEST, ROOT, line_of, python, write
from tests.support.stepping import stopped_at

KERNEL = """
    import numpy as np
    import simtemu
    import simtemu.language as pl

    def clipped(table, i):
        last = i + 1
        return table[last]

    @pl.jit(mode="simt", max_threads=64)
    def shift(x: pl.Tensor[[pl.STATIC], pl.DT_FP32], out: pl.Tensor[[2, 64], pl.DT_FP32]):
        row, column = pl.simt.block_idx().x, pl.simt.thread_idx().x
        value = clipped(x, row * 64 + column)
        out[row, column] = value * 2.0

    def shifted(length=129):
        out = np.zeros((2, 64), np.float32)
        shift[2, 64](np.arange(length, dtype=np.float32), out)
        return out
"""
RUN = ("-m", "simtemu", "run")
STORE = "out[row, column] = value * 2.0"


def script(folder, body, name="a script.py"):
    return write(folder / name, KERNEL + body)


def test_from_a_wrong_element_to_its_line(tmp_path):
    script(tmp_path, "    print(shifted()[1, 5])")
    done = python(
        *RUN, "--watch", "out[1, 5]", "--watch", "out[2, 0]", "--debug", "2:0", "a script.py", cwd=tmp_path
    )
    assert (done.returncode, done.stdout) == (0, "140.0\n")
    assert "store by thread 5 of block 1: 0.0 -> 140.0" in done.stderr
    assert (
        "Cannot watch out[2, 0]: `out` has the shape [2, 64], so the index of axis 0 is from 0 to 1"
        in done.stderr
    )
    assert "Thread 0 of block 2 never ran: the highest block of any launch was 1" in done.stderr

    (command,) = [line.removeprefix("debug it: ") for line in done.stderr.splitlines() if "debug it" in line]
    typed = "next\nnext\np float(value), x[69:71].tolist()\ncontinue\n"
    done = python("-m", *shlex.split(command), cwd=tmp_path, typed=typed)
    answers = done.stdout.split("(Pdb) ")
    assert stopped_at(answers[0])[1].startswith("row, column = ")
    assert stopped_at(answers[2]) == ("shift", STORE)
    assert (answers[3:], done.returncode) == (["(70.0, [69.0, 70.0])\n", "140.0\n"], 0)


@pytest.mark.long
def test_ipdb(tmp_path):
    pytest.importorskip("ipdb")
    path = script(tmp_path, "    print(shifted()[1, 5])")
    typed = "next\nstep\nnext\nnext\np 'last', int(last)\nup\np 'column', int(column)\ncontinue\n"
    variables = {"PYTHONBREAKPOINT": "ipdb.set_trace", "IPYTHONDIR": str(tmp_path)}
    done = python(*RUN, "--debug", "1:5", path, typed=typed, **variables)
    assert done.returncode == 0, done.stderr
    assert all(text in done.stdout for text in ("ipdb>", "('last', 70)", "('column', 5)", "140.0\n"))


def test_pytest_follows_threads_and_opens_at_a_fault(tmp_path):
    tests = """
    def test_passes():
        assert shifted()[1, 5] == 140

    def test_no_kernel():
        pass

    def test_faults():
        shifted(128)
    """
    script(tmp_path, tests, "test_it.py")
    flags = "--simtemu-trace", "1:5", "--simtemu-watch", "out[1, 5]", "--simtemu-debug", "0:9", "--pdb"
    typed = "n\np int(column)\nc\nc\np int(last), len(table)\nup\np int(column)\nup\np length\nc\n"
    done = python(*PYTEST, *flags, "test_it.py", cwd=tmp_path, typed=typed)
    answers = done.stdout.split("(Pdb) ")[1:]
    assert answers[1] == "9\n", done.stdout + done.stderr
    assert stopped_at(answers[3]) == ("clipped", "return table[last]")
    assert stopped_at(answers[5]) == ("shift", "value = clipped(x, row * 64 + column)")
    assert answers[4:9:2] == ["(128, 128)\n", "63\n", "128\n"]
    summary = answers[9].partition("simtemu: test_it.py::test_passes")[2]
    assert "| load table[70] = 70.0" in summary
    assert "debug it: pytest --simtemu-debug 1:5 test_it.py::test_passes" in summary
    assert "test_no_kernel" not in summary and "1 failed, 2 passed" in summary


def test_pytest_refuses_a_flag_that_makes_no_sense(tmp_path):
    done = python(*PYTEST, "--simtemu-watch", "out", cwd=tmp_path)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR and "such as 'out[12, 203]'" in done.stderr


def test_on_a_terminal_ctrl_c_ends_a_launch_and_a_long_one_shows_progress(tmp_path):
    pexpect = pytest.importorskip("pexpect")
    body = """
    import signal
    import threading

    # A suite that a shell runs in the background inherits an ignored SIGINT.
    signal.signal(signal.SIGINT, signal.default_int_handler)

    @pl.jit(mode="simt", max_threads=1)
    def waits(flag: pl.Tensor[[1], pl.DT_INT32]):
        while pl.simt.block_idx().x == 3 and flag[0] == 0:
            pass

    try:
        shifted()
    except KeyboardInterrupt:
        print("interrupted")
    simtemu.runtime.native.progress._QUIET_SECONDS = 0.1
    flag = np.zeros(1, np.int32)
    threading.Thread(target=lambda: (input(), flag.fill(1))).start()
    waits[4, 1](flag)
    print("done")
    """
    arguments = [*RUN, "--debug", "1:5", "--kernel", "shift", str(script(tmp_path, body))]
    with pexpect.spawn(
        sys.executable, arguments, env={**os.environ, "TERM": "xterm"}, encoding="utf-8", timeout=600
    ) as terminal:
        terminal.expect_exact("(Pdb) ")
        terminal.sendintr()
        terminal.expect_exact("interrupted")
        terminal.expect(r"waits .* 3 of 4 blocks, \d+:\d\d:\d\d left")
        terminal.sendline()
        terminal.expect_exact("\x1b[2Kdone")  # The bar's line is erased first.
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 0


class Editor:
    """The client's side of the Debug Adapter Protocol, over the pipes of debugpy's adapter."""

    def __init__(self, adapter):
        self._adapter, self._number, self._unread = adapter, 0, []

    def send(self, command, **arguments):
        self._number += 1
        text = json.dumps(
            {"seq": self._number, "type": "request", "command": command, "arguments": arguments}
        )
        self._adapter.stdin.write(f"Content-Length: {len(text)}\r\n\r\n{text}".encode())
        self._adapter.stdin.flush()

    def wait(self, **wanted):
        while not (found := [each for each in self._unread if wanted.items() <= each.items()]):
            assert not any(each.get("event") == "terminated" for each in self._unread), self._unread
            length = int(self._adapter.stdout.readline().split()[1])
            self._unread.append(json.loads(self._adapter.stdout.read(2 + length)))
        self._unread.remove(found[0])
        assert found[0].get("success", True), found[0]
        return found[0].get("body")

    def ask(self, command, **arguments):
        self.send(command, **arguments)
        return self.wait(request_seq=self._number)

    def stop(self):
        """Waits for one, and gives the innermost frame's name and line, and its variables."""
        self.thread = self.wait(event="stopped")["threadId"]
        self.frames = self.ask("stackTrace", threadId=self.thread)["stackFrames"]
        scope = self.ask("scopes", frameId=self.frames[0]["id"])["scopes"][0]
        variables = self.ask("variables", variablesReference=scope["variablesReference"])["variables"]
        return (
            self.frames[0]["name"],
            self.frames[0]["line"],
            {each["name"]: each["value"] for each in variables},
        )


def test_an_editor_through_debugpy(tmp_path):
    pytest.importorskip("debugpy")
    path = script(tmp_path, "    print(shifted()[1, 5])", "script.py")
    call, store = line_of(path, "value = clipped"), line_of(path, STORE)
    command = [sys.executable, "-m", "debugpy.adapter"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as adapter:
        try:
            editor = Editor(adapter)
            editor.ask("initialize", adapterID="debugpy", linesStartAt1=True, pathFormat="path")
            arguments = ["run", "--debug", "1:5", str(path)]
            editor.send(
                "launch", module="simtemu", args=arguments, console="internalConsole", cwd=str(tmp_path)
            )
            editor.wait(event="initialized")
            points = [{"line": call, "condition": "column == 5"}, {"line": store, "condition": "value < 0"}]
            editor.ask("setBreakpoints", source={"path": str(path)}, breakpoints=points)
            editor.ask("configurationDone")
            assert editor.stop()[:2] == ("shift", call - 1)

            editor.ask("continue", threadId=editor.thread)
            name, line, variables = editor.stop()
            assert (name, line, variables["column"]) == ("shift", call, repr(np.uint32(5)))
            editor.ask("stepIn", threadId=editor.thread)
            name, line, variables = editor.stop()
            assert (name, line, variables["i"]) == ("clipped", line_of(path, "last = i"), repr(np.int64(69)))
            assert editor.frames[1]["name"] == "shift"
            for _ in range(2):
                editor.ask("next", threadId=editor.thread)
                name, line, variables = editor.stop()
            if line == call:  # debugpy stops in the caller as soon as the callee has returned.
                editor.ask("next", threadId=editor.thread)
                name, line, variables = editor.stop()
            assert (name, line, variables["value"]) == ("shift", store, repr(np.float32(70)))
            shown = editor.ask("evaluate", expression="x[69:71].tolist()", frameId=editor.frames[0]["id"])
            assert shown["result"] == "[69.0, 70.0]"
            editor.ask("continue", threadId=editor.thread)
            assert editor.wait(event="exited") == {"exitCode": 0}
        finally:
            adapter.stdin.close()  # The adapter then ends the program, and itself.


@pytest.mark.long
def test_the_manual_shows_what_its_commands_print(tmp_path):
    page = (ROOT / "docs" / "debugging.md").read_text(encoding="utf-8")
    path = write(tmp_path / "script.py", re.findall(r"```python\n(.*?)```", page, re.S)[0])
    sessions = re.findall(r"```text\n\$ (.*?)\n(.*?)```", page, re.S)
    assert len(sessions) == 3
    for command, shown in sessions:
        typed = "".join(re.findall(r"\(Pdb\) (.*\n)", shown)) + "continue\n"
        done = python("-m", *shlex.split(command), cwd=tmp_path, typed=typed)
        printed = (done.stderr + done.stdout).replace(str(path), path.name).replace("(Pdb) ", "")
        assert printed == re.sub(r"\(Pdb\) .*\n", "", shown) + "12.5\n"
