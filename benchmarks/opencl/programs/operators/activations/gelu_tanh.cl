kernel void run(global const float *restrict x, global float *restrict out) {
    size_t i = get_global_id(0);
    if (i < N) {
        float value = x[i];
        float inner = M_2_SQRTPI_F * M_SQRT1_2_F * (value + 0.044715f * value * value * value);
        out[i] = 0.5f * value * (1 + tanh(inner));
    }
}
