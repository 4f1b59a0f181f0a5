kernel void run(global const int *restrict values, global int *counts) {
    size_t i = get_global_id(0);
    if (i < N) atomic_inc(&counts[values[i]]);
}
