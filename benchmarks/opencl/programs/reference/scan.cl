kernel void run(global const int *restrict x, global int *restrict out) {
    local int sums[2][GROUP];
    size_t item = get_local_id(0), row = get_group_id(0);
    int carry = 0;
    for (size_t start = 0; start < WIDTH; start += GROUP) {
        size_t column = start + item;
        int value = column < WIDTH ? x[row * WIDTH + column] : 0;
        sums[0][item] = value;
        barrier(CLK_LOCAL_MEM_FENCE);

        int side = 0;
        for (size_t distance = 1; distance < GROUP; distance *= 2) {
            if (item >= distance) value += sums[side][item - distance];
            side = 1 - side;
            sums[side][item] = value;
            barrier(CLK_LOCAL_MEM_FENCE);
        }

        if (column < WIDTH) out[row * WIDTH + column] = carry + value;
        carry += sums[side][GROUP - 1];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
}
