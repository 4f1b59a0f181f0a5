"""Tries many numbered cases, in child processes."""

import collections
import contextlib
import faulthandler
import gc
import io
import multiprocessing
import os
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random

from simtemu.ir.verifier import verify
from simtemu.runtime import compilation
from tests.fuzz import mutate
from tests.fuzz.case import MODES
from tests.fuzz.generator.kernels import SUBJECTS, generate
from tests.fuzz.shrink import kind_of

BATCH = 200
"""Cases in one process, which starts with an empty compile cache."""
PATIENCE = 300
"""Seconds after which a case counts as a hang."""


def kernel_trial(random, modes, subject=None):
    """A source, and a function that tries it."""
    case, expected = generate(random, subject)
    return case.source, lambda: case.disagreement(expected, modes) or "agreed"


def mutant_trial(random, modes=None):
    subject = mutate.any_subject(random)
    mutant = mutate.mutate(subject.source, random)
    return mutant, lambda: mutate.outcome(subject, mutant)


TRIALS = {"kernels": kernel_trial, "mutants": mutant_trial}
TRIALS |= {subject: partial(kernel_trial, subject=subject) for subject in SUBJECTS}


def _work(command, seeds, modes, pipe):
    faulthandler.enable()
    compilation.after_each_pass.append(verify)
    gc.set_threshold(200_000)  # At the default, collecting takes a seventh of the time.
    with tempfile.TemporaryDirectory() as cache:
        os.environ["SIMTEMU_CACHE_DIR"] = cache
        os.environ.setdefault("OMP_WAIT_POLICY", "passive")
        for seed in seeds:
            faulthandler.dump_traceback_later(PATIENCE, exit=True)
            source, attempt = TRIALS[command](Random(seed), modes)
            pipe.send(source)
            with contextlib.redirect_stdout(io.StringIO()):
                pipe.send(attempt())


def _batch(command, seeds, modes):
    """Yields sources and outcomes from a child process, so that a crash is an outcome too, and the last."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("spawn").Process(target=_work, args=(command, seeds, modes, sender))
    child.start()
    sender.close()
    for _ in seeds:
        source = receiver.recv()
        try:
            yield source, receiver.recv()
        except EOFError:
            child.join()
            yield source, f"crash: exit status {child.exitcode}"
            break
    child.join()


def sweep(command, seeds, folder, jobs=1, modes=tuple(MODES)):
    """Tries one case for each seed, and saves those that fail. Gives the number of each kind of outcome."""
    tally, lock = collections.Counter(), threading.Lock()

    def record(seed, source, outcome):
        tally[kind_of(outcome)] += 1
        if ":" in outcome:
            folder.mkdir(parents=True, exist_ok=True)
            path = folder / f"{command}_{seed}.py"
            path.write_text(source + "".join(f"# {line}\n" for line in outcome.splitlines()))
            print(f"{path}: {outcome.splitlines()[0]}", flush=True)
        if tally.total() % 50 == 0 or tally.total() == len(seeds):
            print(f"{tally.total()} of {len(seeds)}: {dict(tally)}", flush=True)

    def work_through(remaining):
        while remaining:
            for source, outcome in _batch(command, remaining, modes):
                with lock:
                    record(remaining[0], source, outcome)
                remaining = remaining[1:]

    # Each of these threads only waits for its child process.
    size = min(BATCH, -(-len(seeds) // jobs)) or 1
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(work_through, (seeds[start : start + size] for start in range(0, len(seeds), size))))
    return tally
