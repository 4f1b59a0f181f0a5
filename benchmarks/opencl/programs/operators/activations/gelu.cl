kernel void run(global const float *restrict x, global float *restrict out) {
    size_t i = get_global_id(0);
    if (i < N) out[i] = 0.5f * x[i] * (1 + erf(x[i] * M_SQRT1_2_F));
}
