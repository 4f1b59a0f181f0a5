"""IR to IR. `pipeline` lists the passes in order, and `analyses` has what they know of a program."""
