"""The typing rules of scalars, tuples, tensors and tiles, and how they merge."""
