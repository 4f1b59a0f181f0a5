kernel void run(global const float *restrict values, global const int *restrict offsets,
                global float *restrict out) {
    size_t row = get_global_id(0);
    if (row < N) {
        float total = 0;
        for (int entry = offsets[row]; entry < offsets[row + 1]; entry++) total += values[entry];
        out[row] = total;
    }
}
