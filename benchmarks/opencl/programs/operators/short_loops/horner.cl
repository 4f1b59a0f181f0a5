kernel void run(global const float *restrict x, global const float *restrict coefficients,
                global float *restrict out, int terms) {
    size_t i = get_global_id(0);
    if (i < N) {
        float value = x[i], total = 0;
        for (int term = 0; term < terms; term++) total = total * value + coefficients[term];
        out[i] = total;
    }
}
