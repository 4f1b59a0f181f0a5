"""The float functions of `pl.simt`, which tile operations and registers use too."""
