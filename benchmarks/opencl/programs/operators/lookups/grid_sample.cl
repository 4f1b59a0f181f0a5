kernel void run(global const float *restrict image, global const float *restrict ys,
                global const float *restrict xs, global float *restrict out) {
    size_t i = get_global_id(0);
    if (i < N) {
        float y = clamp(ys[i], 0.0f, ROWS - 1.0f), x = clamp(xs[i], 0.0f, WIDTH - 1.0f);
        int top = y, left = x;
        int bottom = min(top + 1, ROWS - 1), right = min(left + 1, WIDTH - 1);
        float down = y - top, across = x - left;
        float upper = image[top * WIDTH + left] * (1 - across) + image[top * WIDTH + right] * across;
        float lower = image[bottom * WIDTH + left] * (1 - across) + image[bottom * WIDTH + right] * across;
        out[i] = upper * (1 - down) + lower * down;
    }
}
