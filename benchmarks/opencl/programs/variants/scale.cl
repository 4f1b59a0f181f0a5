kernel void run(global const float *restrict x, global float *restrict out) {
    size_t i = get_global_id(0);
    if (i < N) out[i] = x[i] * (float)FACTOR;
}
