"""Child processes import this at startup. Without it, a quarter of their time goes to collecting garbage."""

import atexit
import gc

gc.set_threshold(100_000)
atexit.register(gc.freeze)  # Leaves nothing for the collections at shutdown to visit.
