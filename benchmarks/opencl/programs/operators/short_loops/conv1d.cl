kernel void run(global const float *restrict x, global const float *restrict weights,
                global float *restrict out) {
    int time = get_global_id(0), channel = get_global_id(1);
    if (time < WIDTH) {
        float total = 0;
        for (int tap = 0; tap < TAPS; tap++) {
            int source = time + tap - (TAPS - 1);
            if (source >= 0) total += weights[channel * TAPS + tap] * x[channel * WIDTH + source];
        }
        out[channel * WIDTH + time] = total;
    }
}
