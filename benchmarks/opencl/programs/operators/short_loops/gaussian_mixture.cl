kernel void run(global const float *restrict x, global const float *restrict components,
                global float *restrict out) {
    size_t i = get_global_id(0);
    if (i < N) {
        float sample = x[i], density = 0;
        for (int k = 0; k < COMPONENTS; k++) {
            float distance = (sample - components[3 * k + 1]) * components[3 * k + 2];
            density += components[3 * k] * exp(-0.5f * distance * distance);
        }
        out[i] = density;
    }
}
