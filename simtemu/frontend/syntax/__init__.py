"""The walk over a function's syntax tree."""
