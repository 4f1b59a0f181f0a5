"""The counters' names and meanings."""

LOSSES = {
    "inexact": "Casts whose result differs from their operand",
    "overflows": "Casts that gave inf or clamped",
    "underflows": "Casts that gave zero from nonzero",
    "nans": "Casts that met a NaN",
}

PER_THREAD = {
    "statements": "Statements executed",
    "loads": "Elements loaded",
    "stores": "Elements stored",
    "atomics": "Atomic operations",
    "barriers": "Barriers reached",
    "casts": "Explicit casts",
    **LOSSES,
}

PER_LINE = {
    "thread_executions": "Times that a thread ran the line",
    "warp_executions": "Times that a warp ran the line",
    "divergent_branches": "Tests at which a warp's active lanes disagreed",
    "gm_transactions": "Distinct 128-byte sectors of global memory, summed over warp accesses",
    "gm_bytes": "Distinct bytes of global memory, summed over warp accesses",
    "bank_conflicts": "UB passes beyond the first, summed over warp accesses",
    "atomic_conflicts": "Lanes beyond the first on one address, summed over warp atomics",
    **LOSSES,
    "nonfinite": "Other operations that gave inf or NaN from finite operands",
    "transfer_bytes": "Bytes that transfers moved to or from global memory",
    "multiply_adds": "m * k * n of each matrix product",
}

COSTS = ("warp_executions", "gm_transactions", "bank_conflicts", "atomic_conflicts", "transfer_bytes")
"""The counters that `simtemu compare --fail-above` guards."""
