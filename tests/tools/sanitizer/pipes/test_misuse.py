"""Sync calls that break the rules, whatever the accesses around them."""

import pytest

import simtemu
from tests.support.pipes import PipeTwins, tensors

SET = "pl.system.sync_src(set_pipe=MTE2, wait_pipe=V, event_id={})".format
WAIT = "pl.system.sync_dst(set_pipe=MTE2, wait_pipe=V, event_id={})".format
LOCK = "pl.system.mutex_lock(pipe={}, mutex_id={})".format
UNLOCK = "pl.system.mutex_unlock(pipe={}, mutex_id={})".format
MARK = "  # <-"


def twins(*lines, **keywords):
    return PipeTwins("\n".join(lines), **keywords)


MISUSES = {
    "a second set": twins(SET(0) + MARK, SET("fixed") + MARK, WAIT(0), WAIT("fixed"), says=WAIT(0)[:19]),
    "an unlock without its lock": twins(
        "if fixed:", "    " + LOCK("V", 2), UNLOCK("V", 2) + MARK, says="pl.PipeType.V, mutex_id=2)"
    ),
    "an id that another pipe holds": twins(
        LOCK("V", 2) + MARK,
        LOCK("MTE2", "2 + fixed") + MARK,
        UNLOCK("MTE2", "2 + fixed"),
        UNLOCK("V", 2),
        says="mutex_unlock(pipe=pl.PipeType.V, mutex_id=2)",
    ),
    "an automatic lock of an id that another pipe holds": twins(
        LOCK("V", "2 + fixed") + MARK,
        "pl.load(group(0, [2]).current(), x, [0, 0])" + MARK,
        UNLOCK("V", "2 + fixed"),
    ),
    "a lock held at the end": twins(LOCK("S", 31) + MARK, "if fixed:", "    " + UNLOCK("S", 31), blocks=2),
    "a cube pipe": twins("if not fixed:", "    pl.system.bar_m()" + MARK),
    "sync_all with the cube": twins(
        "if fixed:",
        "    pl.system.sync_all(core_type=AIV)",
        "else:",
        "    pl.system.sync_all()" + MARK,
        says="core_type=pl.SyncCoreType.AIV_ONLY",
        blocks=3,
    ),
    "an event id out of range": twins("if not fixed:", "    " + WAIT("16 + fixed") + MARK, says="id 16"),
    "a mutex id out of range": twins("if not fixed:", "    " + LOCK("V", "fixed - 1") + MARK, says="id -1"),
    "a second set, and one wait": twins(SET(0) + MARK, "if not fixed:", "    " + SET(0) + MARK, WAIT(0)),
    "a set and its wait, out of range": twins(SET("16 - 9 * fixed") + MARK, WAIT("16 - 9 * fixed")),
    "a lock and its unlock, out of range": twins(LOCK("V", "32 - fixed") + MARK, UNLOCK("V", "32 - fixed")),
    "a forgotten unlock": twins(
        LOCK("V", 2) + MARK, "if fixed:", "    " + UNLOCK("V", 2), LOCK("S", 2) + MARK, UNLOCK("S", 2)
    ),
    "a flag up at the end": twins(SET(3) + MARK, "if fixed:", "    " + WAIT(3), severity="warning", blocks=2),
    "an event id above 7": twins(SET("8 - fixed") + MARK, WAIT("8 - fixed"), severity="warning"),
}


@pytest.mark.parametrize("name", MISUSES)
def test_a_misuse_and_its_twin(name):
    MISUSES[name].check("sync-misuse")


def test_one_id_serves_several_pairs_and_different_mutexes_nest():
    other = [call(0).replace("=V", "=MTE3") for call in (SET, WAIT)]
    nested = LOCK("V", 0), LOCK("V", 1), UNLOCK("V", 0), UNLOCK("V", 1)
    twins(SET(0), other[0], WAIT(0), other[1], *nested).check_clean()


def test_a_block_that_faults_is_not_blamed_for_what_it_left():
    kernel = twins(SET(0), LOCK("V", 0), WAIT("1 - fixed"), UNLOCK("V", 0)).kernel()
    with simtemu.sanitize() as report, pytest.raises(simtemu.KernelFault, match="event 1 from MTE2 to V"):
        kernel(**tensors(), fixed=0)
    assert report.findings == []
