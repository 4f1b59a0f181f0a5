kernel void run(global const half *restrict x, global const half *restrict y, global half *restrict out) {
    size_t i = get_global_id(0);
    if (i < N) {
        float wide = vload_half(i, x);
        vstore_half_rte(wide * vload_half(i, y) + wide, i, out);
    }
}
