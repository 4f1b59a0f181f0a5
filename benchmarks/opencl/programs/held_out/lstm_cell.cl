static inline float sigmoid(float value) { return 1 / (1 + exp(-value)); }

kernel void run(global const float *restrict gates, global const float *restrict cell,
                global float *restrict new_hidden, global float *restrict new_cell) {
    size_t unit = get_global_id(0), sample = get_global_id(1);
    if (sample < ROWS && unit < WIDTH) {
        size_t i = sample * WIDTH + unit, first = sample * 4 * WIDTH + unit;
        float input_gate = sigmoid(gates[first]), forget_gate = sigmoid(gates[first + WIDTH]);
        float candidate = tanh(gates[first + 2 * WIDTH]), output_gate = sigmoid(gates[first + 3 * WIDTH]);
        float state = forget_gate * cell[i] + input_gate * candidate;
        new_cell[i] = state;
        new_hidden[i] = output_gate * tanh(state);
    }
}
