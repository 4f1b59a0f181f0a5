kernel void run(global const uchar *restrict packed, global const float *restrict scales,
                global const uchar *restrict zeros, global float *restrict out) {
    size_t pair = get_global_id(0), row = get_global_id(1);
    if (row < ROWS && pair < WIDTH) {
        size_t i = row * WIDTH + pair, shared = row * SCALES + pair / (WIDTH / SCALES);
        float scale = scales[shared];
        int zero = zeros[shared], byte = packed[i];
        out[2 * i] = ((byte & 15) - zero) * scale;
        out[2 * i + 1] = ((byte >> 4) - zero) * scale;
    }
}
