// Without sub-groups, one work-item adds up the group's sums. On PoCL that is quicker than a tree.
kernel void run(global const float *restrict x, global const float *restrict weights,
                global float *restrict out) {
    local float sums[GROUP];
    size_t item = get_local_id(0);
    x += get_group_id(0) * WIDTH;
    out += get_group_id(0) * WIDTH;

    float squares = 0;
    for (size_t column = item; column < WIDTH; column += GROUP) squares += x[column] * x[column];
    sums[item] = squares;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item == 0)
        for (size_t other = 1; other < GROUP; other++) sums[0] += sums[other];
    barrier(CLK_LOCAL_MEM_FENCE);

    float factor = rsqrt(sums[0] / WIDTH + (float)EPSILON);
    for (size_t column = item; column < WIDTH; column += GROUP)
        out[column] = x[column] * factor * weights[column];
}
