"""The routines of the cube: changes of layout, the matrix product and the fixpipe."""
