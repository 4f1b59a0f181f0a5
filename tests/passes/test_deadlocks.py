"""A wait that nothing can end, and a lock of a held id, are faults in a plain launch."""

import numpy as np
import pytest

import simtemu
from simtemu.ir import nodes as n
from tests.support import after_passes, assert_fault, outer_kernel

HELPERS = """
V, MTE2, MTE3 = pl.PipeType.V, pl.PipeType.MTE2, pl.PipeType.MTE3

def row(mutex):
    kind = pl.TileType(shape=[1, 8], dtype=pl.DT_INT32)
    return pl.make_tile_group(type=kind, addrs=0, mutex_ids=[mutex]).current()
"""
SET = "pl.system.sync_src(set_pipe=MTE2, wait_pipe=V, event_id={})".format
WAIT = "pl.system.sync_dst(set_pipe=MTE2, wait_pipe=V, event_id={})".format
LOCK = "pl.system.mutex_lock(pipe=MTE2, mutex_id={})".format
UNLOCK = "pl.system.mutex_unlock(pipe=MTE2, mutex_id={})".format

# Each hangs if `k` is 0, and ends if it is 1.
HANGS = {
    "another id": [SET("k"), WAIT(1) + "  # <-"],
    "other pipes": [SET(0).replace("=V", "=MTE3"), "if k == 1:", f"    {SET(0)}", WAIT(0) + "  # <-"],
    "a set serves one wait": [SET(0), SET("2 - k"), WAIT(0), WAIT(1) + "  # <-"],
    "a wait between takes the set": [SET(0), SET(1), WAIT("k"), WAIT(0) + "  # <-"],
    "a wait in a branch takes the set": [SET(0), "if k == 0:", f"    {WAIT(0)}", WAIT(0) + "  # <-"],
    "a jump leaves the set": [
        "for i in pl.range(300):",
        f"    {SET(0)}",
        "    if k == 1:",
        "        continue",
        f"    {WAIT(0)}",
        "for i in pl.range(300):",
        f"    {WAIT(0)}  # <-",
    ],
    "locked twice": [LOCK(31), LOCK(0), UNLOCK(0), LOCK("31 - k") + "  # <-"],
    "locked around auto_mutex": [LOCK("3 + k"), "pl.load(row(3), x, [0])  # <-", UNLOCK("3 + k")],
}


def kernel_of(lines):
    return outer_kernel("\n".join(lines), helpers=HELPERS, x=np.zeros(8, np.int32), k=np.int64(0))


@pytest.mark.parametrize("name", HANGS)
def test_a_hang_is_a_fault(name):
    kernel, x = kernel_of(HANGS[name]), np.zeros(8, np.int32)
    with simtemu.options(workers=1):
        kernel[2](x, 1)
        with pytest.raises(simtemu.KernelFault) as caught:
            kernel[2](x, 0)
    assert_fault(caught, "deadlock", block=0, thread=None)
    assert "hint:" in str(caught.value)


def test_a_block_starts_with_its_flags_down():
    kernel = kernel_of(["if pl.get_block_idx() == 0:", f"    {SET(0)}", "else:", f"    {WAIT(0)}  # <-"])
    with simtemu.options(workers=1), pytest.raises(simtemu.KernelFault) as caught:
        kernel[2](np.zeros(8, np.int32), 0)
    assert_fault(caught, "deadlock", block=1, thread=None)


def test_plain_pairs_and_automatic_locks_cost_nothing():
    kernel = kernel_of([SET("k"), SET(3), "pl.load(row(3), x, [0])", WAIT(3), WAIT("k")])
    program = after_passes(kernel[1], {"x": np.zeros(8, np.int32), "k": 0})
    assert not [fault for fault in program.all_of(n.Fault) if fault.kind == "deadlock"]
    assert not [access for access in program.all_of(n.Access) if access.buffer.name == "raised"]
