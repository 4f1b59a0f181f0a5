kernel void run(global const float *restrict x, global const long *restrict indices, global float *restrict out) {
    size_t pick = get_global_id(0), row = get_global_id(1);
    if (row < ROWS && pick < WIDTH) {
        long column = indices[row * WIDTH + pick];
        if (column < 0) column += SOURCE_WIDTH;
        out[row * WIDTH + pick] = x[row * SOURCE_WIDTH + column];
    }
}
