kernel void run(global const float *restrict values, global const int *restrict offsets,
                global float *restrict out) {
    size_t i = get_global_id(0);
    if (i < N) {
        float value = values[i];
        for (int position = offsets[i]; position < offsets[i + 1]; position++) out[position] = value;
    }
}
