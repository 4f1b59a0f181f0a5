"""The typed IR: its types, nodes, memory spaces, printer and verifier. It does not depend on LLVM."""
