kernel void run(global const float *restrict x, global float *restrict out) {
    size_t row = get_global_id(0);
    if (row < ROWS)
        for (size_t column = 0; column < WIDTH; column++) out[row * WIDTH + column] = x[row * WIDTH + column];
}
