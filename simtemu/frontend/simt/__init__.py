"""The rules of the `pl.simt` functions. `catalogue` has a row for each, and `table` checks a call."""
