kernel void run(global const float *restrict table, global const int *restrict indices,
                global const int *restrict offsets, global float *restrict out) {
    size_t column = get_global_id(0), bag = get_global_id(1);
    if (bag < ROWS && column < WIDTH) {
        float total = 0;
        for (int entry = offsets[bag]; entry < offsets[bag + 1]; entry++)
            total += table[indices[entry] * WIDTH + column];
        out[bag * WIDTH + column] = total;
    }
}
