kernel void run(global const float *restrict x, global float *restrict out) {
    local float values[GROUP];
    uint item = get_local_id(0);
    float value = x[get_global_id(0)];
    for (uint distance = 1; distance < GROUP; distance *= 2) {
        values[item] = value;
        barrier(CLK_LOCAL_MEM_FENCE);
        float other = values[item ^ distance];
        value = (item & distance) == 0 ? value + other : other - value;
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[get_global_id(0)] = value;
}
