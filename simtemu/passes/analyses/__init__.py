"""Pure functions of a program, shared by the passes, the lowering and the tools."""
