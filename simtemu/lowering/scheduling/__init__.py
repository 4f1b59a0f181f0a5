"""How warps, blocks and CPU threads are started, suspended and resumed."""
