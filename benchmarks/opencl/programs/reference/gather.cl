kernel void run(global const float *restrict table, global const int *restrict indices,
                global float *restrict out) {
    size_t column = get_global_id(0), row = get_global_id(1);
    if (row < ROWS && column < WIDTH) out[row * WIDTH + column] = table[(size_t)indices[row] * WIDTH + column];
}
