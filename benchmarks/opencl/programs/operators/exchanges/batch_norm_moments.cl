#include "atomics.h"

kernel void run(global const float *restrict x, global float *moments) {
    local float sums[GROUP], squares[GROUP];
    int item = get_local_id(0), plane = get_group_id(0);
    x += (size_t)plane * WIDTH;

    float total = 0, square = 0;
    for (int pixel = item; pixel < WIDTH; pixel += GROUP) {
        total += x[pixel];
        square += x[pixel] * x[pixel];
    }
    sums[item] = total;
    squares[item] = square;
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int reach = GROUP / 2; reach > 0; reach /= 2) {
        if (item < reach) {
            sums[item] += sums[item + reach];
            squares[item] += squares[item + reach];
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (item == 0) {
        add_float(&moments[plane % CHANNELS * 2], sums[0]);
        add_float(&moments[plane % CHANNELS * 2 + 1], squares[0]);
    }
}
