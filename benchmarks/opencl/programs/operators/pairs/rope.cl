kernel void run(global const float *restrict x, global const float *restrict cosines,
                global const float *restrict sines, global float *restrict out) {
    size_t pair = get_global_id(0), head = get_global_id(1), token = get_global_id(2);
    if (token < TOKENS) {
        float cosine = cosines[token * PAIRS + pair], sine = sines[token * PAIRS + pair];
        size_t i = (token * HEADS + head) * PAIRS + pair;
        float even = x[2 * i], odd = x[2 * i + 1];
        out[2 * i] = even * cosine - odd * sine;
        out[2 * i + 1] = even * sine + odd * cosine;
    }
}
