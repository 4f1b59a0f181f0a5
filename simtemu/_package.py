"""Facts about the package that the runtime needs, apart from `__init__` so that imports form no cycle."""

import os

VERSION = "0.1.0"
IMPORTING_PROCESS = os.getpid()
"""A launch that sees another process id is running in a forked child."""
