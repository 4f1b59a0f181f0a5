#include "warps.h"

WARP_KERNEL void run(global const float *restrict x, global const float *restrict weights,
                     global float *restrict out) {
    local float scratch[GROUP];
    size_t item = get_local_id(0);
    x += get_group_id(1) * WIDTH;
    out += get_group_id(1) * WIDTH;

    float squares = 0;
    for (size_t column = item; column < WIDTH; column += GROUP) squares += x[column] * x[column];
    float factor = rsqrt(warp_sum(squares, scratch) / WIDTH + (float)EPSILON);

    for (size_t column = item; column < WIDTH; column += GROUP)
        out[column] = x[column] * factor * weights[column];
}
