kernel void run(global const float *restrict x, global float *restrict sums) {
    local float partial[GROUP];
    size_t item = get_local_id(0), row = get_group_id(0);
    float total = 0;
    for (size_t column = item; column < WIDTH; column += GROUP) total += x[row * WIDTH + column];
    partial[item] = total;
    barrier(CLK_LOCAL_MEM_FENCE);

    for (size_t reach = GROUP / 2; reach > 0; reach /= 2) {
        if (item < reach) partial[item] += partial[item + reach];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (item == 0) sums[row] = partial[0];
}
