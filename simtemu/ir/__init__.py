"""The typed IR: its types, nodes and printer, and the table of operations. It knows nothing of LLVM."""
