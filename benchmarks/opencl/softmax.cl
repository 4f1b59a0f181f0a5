// PoCL 3 has no sub-groups, so a work-group stands for the warp and reduces through local memory.
kernel void run(global const float *restrict x, global float *restrict out) {
    local float maxima[GROUP], sums[GROUP];
    size_t item = get_local_id(0);
    x += get_group_id(0) * WIDTH;
    out += get_group_id(0) * WIDTH;

    float largest = -INFINITY;
    for (size_t column = item; column < WIDTH; column += GROUP) largest = fmax(largest, x[column]);
    maxima[item] = largest;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item == 0)
        for (size_t other = 1; other < GROUP; other++) maxima[0] = fmax(maxima[0], maxima[other]);
    barrier(CLK_LOCAL_MEM_FENCE);
    largest = maxima[0];

    float total = 0;
    for (size_t column = item; column < WIDTH; column += GROUP) {
        float power = exp(x[column] - largest);
        out[column] = power;
        total += power;
    }
    sums[item] = total;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item == 0)
        for (size_t other = 1; other < GROUP; other++) sums[0] += sums[other];
    barrier(CLK_LOCAL_MEM_FENCE);

    float inverse = 1 / sums[0];
    for (size_t column = item; column < WIDTH; column += GROUP) out[column] *= inverse;
}
