"""The rules of the tile operations whose operands differ in shape. Each checks a call and emits its node.

`tile_table` has their rows. One tile's valid shape gives the extent, and the others are used as they lie.
"""
