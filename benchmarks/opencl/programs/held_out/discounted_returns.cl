kernel void run(global const float *restrict rewards, global const int *restrict offsets,
                global float *restrict out, float discount) {
    size_t episode = get_global_id(0);
    if (episode < N) {
        int start = offsets[episode];
        float total = 0;
        for (int step = offsets[episode + 1] - 1; step >= start; step--) {
            total = rewards[step] + discount * total;
            out[step] = total;
        }
    }
}
