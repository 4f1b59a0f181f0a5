"""simtemu beside its peers, in one table. Run `python -m benchmarks --help` from the repository's root."""
