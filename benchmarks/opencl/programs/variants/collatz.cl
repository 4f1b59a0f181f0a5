kernel void run(global const int *restrict starts, global int *restrict out) {
    size_t i = get_global_id(0);
    if (i < N) {
        ulong value = starts[i];
        int steps = 0;
        while (value != 1) {
            value = value % 2 == 0 ? value / 2 : 3 * value + 1;
            steps++;
        }
        out[i] = steps;
    }
}
