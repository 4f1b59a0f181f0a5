"""The observers of the debugging tools, and the records that they fill."""
