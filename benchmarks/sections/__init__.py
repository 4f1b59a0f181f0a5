"""The comparisons. Each is a function from `Settings` to rows, and its docstring is its title."""
