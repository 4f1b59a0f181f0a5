"""How any routine emits LLVM: typed vectors, pointers, control flow, calls, records and the target CPU."""
