"""The routines of transfers and tile operations. Each is compiled once for its dtypes, and then called."""
