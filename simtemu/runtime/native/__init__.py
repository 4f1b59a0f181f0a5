"""Machine code and CPU threads: the JIT, its cache, and the grid that runs workers."""
