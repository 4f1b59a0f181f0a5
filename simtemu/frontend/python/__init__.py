"""What Python gives the compiler: a function's source, its annotations, and the values that it captures."""
