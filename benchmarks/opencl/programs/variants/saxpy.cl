kernel void run(global const float *restrict x, global const float *restrict y, global float *restrict out) {
    for (size_t i = get_global_id(0); i < N; i += get_global_size(0)) out[i] = (float)FACTOR * x[i] + y[i];
}
