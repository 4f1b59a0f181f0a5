kernel void run(global const float *restrict x, global float *restrict out) {
    size_t row = get_global_id(0);
    if (row < ROWS) {
        float total = 0;
        for (size_t column = 0; column < WIDTH; column++) total += x[row * WIDTH + column];
        out[row] = total;
    }
}
