#include "warps.h"

WARP_KERNEL void run(global const float *restrict x, global float *restrict out) {
    local float scratch[GROUP];
    size_t item = get_local_id(0);
    x += get_group_id(1) * WIDTH;
    out += get_group_id(1) * WIDTH;

    float largest = -INFINITY;
    for (size_t column = item; column < WIDTH; column += GROUP) largest = fmax(largest, x[column]);
    largest = warp_max(largest, scratch);

    float total = 0;
    for (size_t column = item; column < WIDTH; column += GROUP) {
        float power = exp(x[column] - largest);
        out[column] = power;
        total += power;
    }
    float inverse = 1 / warp_sum(total, scratch);

    for (size_t column = item; column < WIDTH; column += GROUP) out[column] *= inverse;
}
