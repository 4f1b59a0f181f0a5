kernel void run(global const int *restrict row_starts, global const int *restrict columns,
                global const float *restrict values, global const float *restrict x,
                global float *restrict out) {
    size_t row = get_global_id(0);
    if (row < N) {
        float total = 0;
        for (int entry = row_starts[row]; entry < row_starts[row + 1]; entry++)
            total += values[entry] * x[columns[entry]];
        out[row] = total;
    }
}
