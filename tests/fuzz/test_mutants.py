"""A kernel with one bad edit runs, or is refused with its line. It never shows simtemu's insides."""

from collections import Counter
from random import Random

import pytest

from tests.fuzz import mutate
from tests.fuzz.case import Case
from tests.fuzz.sweep import mutant_trial, sweep

ACCEPTABLE = {"ran", "refused", "faulted"}


@pytest.mark.parametrize("path", mutate.SEEDS, ids=lambda path: path.stem)
def test_seed_runs_unedited(path):
    case = Case(path.read_text())
    assert mutate.outcome(mutate.case_subject(case), case.source) == "ran"


@pytest.mark.parametrize("seeds", [range(50), pytest.param(range(50, 200), marks=pytest.mark.long)], ids=str)
def test_mutants_run_or_are_refused_with_a_line(seeds):
    outcomes = Counter()
    for seed in seeds:
        mutant, attempt = mutant_trial(Random(seed))
        outcome = attempt()
        assert outcome in ACCEPTABLE, f"{outcome}\n\n{mutant}"
        outcomes[outcome] += 1
    assert outcomes["ran"] > 10 and outcomes["refused"] > 10


@pytest.mark.long
def test_five_thousand_mutants(tmp_path):
    assert set(sweep("mutants", range(5_000), tmp_path)) == ACCEPTABLE
