kernel void run(global const float *restrict x, global const int *restrict sizes,
                global const int *restrict strides, global float *restrict out) {
    int i = get_global_id(0);
    if (i < N) {
        int rest = i, source = 0;
        for (int axis = 0; axis < RANK; axis++) {
            source += rest % sizes[axis] * strides[axis];
            rest /= sizes[axis];
        }
        out[i] = x[source];
    }
}
