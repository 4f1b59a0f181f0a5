"""The ways to order blocks and warps that a correct kernel must not notice."""

import simtemu

SCHEDULES = [{"workers": workers, "schedule_seed": seed} for workers in (1, 2) for seed in (None, 1, 2, 3)]
FEW_SCHEDULES = [{"workers": 1}, {"workers": 2}, {"workers": 5, "schedule_seed": 1}, {"schedule_seed": 2}]


def under_each_schedule(launch, **arguments):
    """Yields fresh copies of the arguments after `launch` has run on them, once for each schedule."""
    for schedule in SCHEDULES:
        copies = {name: value.copy() for name, value in arguments.items()}
        with simtemu.options(timeout=30, **schedule):
            launch(**copies)
        yield copies
