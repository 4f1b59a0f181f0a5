kernel void run(global const float2 *restrict a, global const float2 *restrict b, global float2 *restrict out) {
    size_t i = get_global_id(0);
    if (i < N) {
        float2 left = a[i], right = b[i];
        out[i] = (float2)(left.x * right.x - left.y * right.y, left.x * right.y + left.y * right.x);
    }
}
