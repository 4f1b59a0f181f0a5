kernel void run(global const float *restrict x, global int *restrict out) {
    size_t i = get_global_id(0);
    if (i < N) out[i] = convert_int_sat_rtn(x[i]);
}
