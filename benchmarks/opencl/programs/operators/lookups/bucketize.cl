kernel void run(global const float *restrict x, global const float *restrict boundaries,
                global int *restrict out) {
    size_t i = get_global_id(0);
    if (i < N) {
        float value = x[i];
        int low = 0, high = BOUNDARIES;
        while (low < high) {
            int middle = (low + high) / 2;
            if (boundaries[middle] < value) low = middle + 1;
            else high = middle;
        }
        out[i] = low;
    }
}
