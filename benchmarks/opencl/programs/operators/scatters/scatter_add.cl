#include "atomics.h"

kernel void run(global const float *restrict values, global const int *restrict indices, global float *out) {
    size_t i = get_global_id(0);
    if (i < N) add_float(&out[indices[i]], values[i]);
}
