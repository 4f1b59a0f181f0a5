"""Tile operations. `table` has a row for each, `rows` defines the records, and `calls` checks a call.

The other files hold the rules of the operations whose operands differ in shape. Each rule checks a call and
emits its node. One tile's valid shape gives the extent, and the other tiles' valid shapes are ignored.
"""
