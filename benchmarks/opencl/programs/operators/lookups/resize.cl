kernel void run(global const float *restrict x, global float *restrict out, float scale) {
    int column = get_global_id(0), row = get_global_id(1), plane = get_global_id(2);
    if (row < SIDE && column < SIDE) {
        float source_y = fmax((row + 0.5f) * scale - 0.5f, 0.0f);
        float source_x = fmax((column + 0.5f) * scale - 0.5f, 0.0f);
        int top = source_y, left = source_x;
        int bottom = min(top + 1, SOURCE_SIDE - 1), right = min(left + 1, SOURCE_SIDE - 1);
        float down = source_y - top, across = source_x - left;
        x += plane * SOURCE_SIDE * SOURCE_SIDE;
        float upper = x[top * SOURCE_SIDE + left] * (1 - across) + x[top * SOURCE_SIDE + right] * across;
        float lower = x[bottom * SOURCE_SIDE + left] * (1 - across) + x[bottom * SOURCE_SIDE + right] * across;
        out[(plane * SIDE + row) * SIDE + column] = upper * (1 - down) + lower * down;
    }
}
