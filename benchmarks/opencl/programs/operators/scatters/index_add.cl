#include "atomics.h"

kernel void run(global const float *restrict values, global const int *restrict indices, global float *out) {
    size_t column = get_global_id(0), row = get_global_id(1);
    if (row < ROWS && column < WIDTH) add_float(&out[indices[row] * WIDTH + column], values[row * WIDTH + column]);
}
