kernel void run(global const float *restrict x, global float *restrict out) {
    local float keys[GROUP];
    uint item = get_local_id(0);
    keys[item] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);

    for (uint size = 2; size <= GROUP; size *= 2)
        for (uint distance = size / 2; distance > 0; distance /= 2) {
            uint partner = item ^ distance;
            if (partner > item) {
                float mine = keys[item], theirs = keys[partner];
                bool ascending = (item & size) == 0;
                if ((mine > theirs) == ascending) {
                    keys[item] = theirs;
                    keys[partner] = mine;
                }
            }
            barrier(CLK_LOCAL_MEM_FENCE);
        }
    out[get_global_id(0)] = keys[item];
}
