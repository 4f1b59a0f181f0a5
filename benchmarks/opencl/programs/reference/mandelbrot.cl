// A fused multiply-add would change the counts near the set's edge.
#pragma OPENCL FP_CONTRACT OFF

kernel void run(global const float *restrict reals, global const float *restrict imaginaries,
                global int *restrict out) {
    size_t column = get_global_id(0), row = get_global_id(1);
    if (row < ROWS && column < WIDTH) {
        float real = reals[column], imaginary = imaginaries[row], x = 0, y = 0;
        int steps = 0;
        while (steps < MAX_STEPS && x * x + y * y <= 4) {
            float next_x = x * x - y * y + real;
            y = 2 * x * y + imaginary;
            x = next_x;
            steps++;
        }
        out[row * WIDTH + column] = steps;
    }
}
