kernel void run(global const float *restrict gate, global const float *restrict up, global float *restrict out) {
    size_t i = get_global_id(0);
    if (i < N) out[i] = gate[i] / (1 + exp(-gate[i])) * up[i];
}
