"""The optional passes. None changes a result, and `options(optimize=False)` leaves them all out."""
