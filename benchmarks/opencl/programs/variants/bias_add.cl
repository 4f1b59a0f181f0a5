kernel void run(global const float *restrict x, global const float *restrict bias,
                global float *restrict out) {
    size_t i = get_global_id(0);
    if (i < ROWS * WIDTH) {
        size_t row = i / WIDTH, column = i % WIDTH;
        out[row * WIDTH + column] = x[row * WIDTH + column] + bias[column];
    }
}
