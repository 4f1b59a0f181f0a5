kernel void run(global const float *restrict rows, global const int *restrict slots,
                global const float *restrict weights, global float *restrict out) {
    size_t column = get_global_id(0), token = get_global_id(1);
    if (token < ROWS && column < WIDTH) {
        float total = 0;
        for (int choice = 0; choice < CHOICES; choice++) {
            int slot = slots[token * CHOICES + choice];
            if (slot >= 0) total += weights[token * CHOICES + choice] * rows[(size_t)slot * WIDTH + column];
        }
        out[token * WIDTH + column] = total;
    }
}
