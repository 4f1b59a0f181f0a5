"""Random kernels, compared with a plain evaluator or given one bad edit. See docs/fuzzing.md."""
