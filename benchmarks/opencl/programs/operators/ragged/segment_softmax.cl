#include "warps.h"

WARP_KERNEL void run(global const float *restrict scores, global const int *restrict offsets,
                     global float *restrict out) {
    local float scratch[GROUP];
    size_t row = get_global_id(1);
    // A spare row is empty, so that all work-items reach the reductions.
    int first = offsets[min(row, (size_t)ROWS)] + get_local_id(0), stop = offsets[min(row + 1, (size_t)ROWS)];

    float largest = -INFINITY;
    for (int entry = first; entry < stop; entry += GROUP) largest = fmax(largest, scores[entry]);
    largest = warp_max(largest, scratch);

    float total = 0;
    for (int entry = first; entry < stop; entry += GROUP) {
        float power = exp(scores[entry] - largest);
        out[entry] = power;
        total += power;
    }
    total = warp_sum(total, scratch);

    for (int entry = first; entry < stop; entry += GROUP) out[entry] /= total;
}
