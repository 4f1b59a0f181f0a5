kernel void run(global const float *restrict x, global float *restrict out) {
    local float square[GROUP][GROUP + 1];
    size_t across = get_local_id(0), down = get_local_id(1);
    size_t left = get_group_id(0) * GROUP, top = get_group_id(1) * GROUP;
    if (top + down < ROWS && left + across < WIDTH)
        square[down][across] = x[(top + down) * WIDTH + left + across];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (left + down < WIDTH && top + across < ROWS)
        out[(left + down) * ROWS + top + across] = square[across][down];
}
