"""The IR of each kernel in `kernels/`, as the front end gives it (`before/`) and after the passes (`after/`).

`python -m tests.golden` writes these files again, and the excerpts in docs/architecture.md. Read the diff.
"""
