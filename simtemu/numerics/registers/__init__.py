"""What `vf.*` and `asc` compute on 256-byte registers."""
