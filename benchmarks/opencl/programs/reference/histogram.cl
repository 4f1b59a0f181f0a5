kernel void run(global const int *restrict values, global int *counts) {
    local int bins[BINS];
    size_t item = get_local_id(0);
    for (size_t bin = item; bin < BINS; bin += GROUP) bins[bin] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    size_t start = get_group_id(0) * SHARE, stop = min(start + SHARE, (size_t)N);
    for (size_t i = start + item; i < stop; i += GROUP) atomic_inc(&bins[values[i]]);
    barrier(CLK_LOCAL_MEM_FENCE);

    for (size_t bin = item; bin < BINS; bin += GROUP) atomic_add(&counts[bin], bins[bin]);
}
