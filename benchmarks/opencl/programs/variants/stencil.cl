kernel void run(global const float *restrict x, global float *restrict out) {
    size_t column = get_global_id(0), row = get_global_id(1), pitch = WIDTH + 2;
    if (row < ROWS && column < WIDTH) {
        size_t centre = (row + 1) * pitch + column + 1;
        float vertical = x[centre - pitch] + x[centre + pitch];
        float horizontal = x[centre - 1] + x[centre + 1];
        out[row * WIDTH + column] = (vertical + horizontal) * 0.25f;
    }
}
