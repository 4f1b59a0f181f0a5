kernel void run(global const float *restrict x, global int *restrict out) {
    local float values[GROUP];
    local int columns[GROUP];
    int item = get_local_id(0);
    x += get_group_id(0) * WIDTH;

    float best = -INFINITY;
    int best_column = 0;
    for (int column = item; column < WIDTH; column += GROUP)
        if (x[column] > best) {
            best = x[column];
            best_column = column;
        }
    values[item] = best;
    columns[item] = best_column;
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int reach = GROUP / 2; reach > 0; reach /= 2) {
        if (item < reach) {
            float mine = values[item], theirs = values[item + reach];
            int their_column = columns[item + reach];
            if (theirs > mine || (theirs == mine && their_column < columns[item])) {
                values[item] = theirs;
                columns[item] = their_column;
            }
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (item == 0) out[get_group_id(0)] = columns[0];
}
