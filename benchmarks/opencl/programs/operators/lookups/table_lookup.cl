kernel void run(global const uchar *restrict codes, global const float *restrict table,
                global float *restrict out) {
    size_t i = get_global_id(0);
    if (i < N) out[i] = table[codes[i]];
}
