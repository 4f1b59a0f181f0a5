// With one buffer and a barrier between the loads and the stores, PoCL 7.1 gives wrong results.
kernel void run(global const float2 *restrict x, global const float2 *restrict twiddles,
                global float2 *restrict out) {
    local float reals[2][WIDTH], imaginaries[2][WIDTH];
    uint item = get_local_id(0);
    x += get_group_id(0) * WIDTH;
    out += get_group_id(0) * WIDTH;

    for (uint point = item; point < WIDTH; point += GROUP) {
        reals[0][point] = x[point].x;
        imaginaries[0][point] = x[point].y;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    uint source = 0;
    for (uint span = 1; span < WIDTH; span *= 2) {
        uint phase = item & (span - 1);
        float2 twiddle = twiddles[phase * (GROUP / span)];
        float even_real = reals[source][item], even_imaginary = imaginaries[source][item];
        float real = reals[source][item + GROUP], imaginary = imaginaries[source][item + GROUP];
        float odd_real = real * twiddle.x - imaginary * twiddle.y;
        float odd_imaginary = real * twiddle.y + imaginary * twiddle.x;
        uint target = 1 - source, low = 2 * item - phase;
        reals[target][low] = even_real + odd_real;
        imaginaries[target][low] = even_imaginary + odd_imaginary;
        reals[target][low + span] = even_real - odd_real;
        imaginaries[target][low + span] = even_imaginary - odd_imaginary;
        barrier(CLK_LOCAL_MEM_FENCE);
        source = target;
    }

    for (uint point = item; point < WIDTH; point += GROUP)
        out[point] = (float2)(reals[source][point], imaginaries[source][point]);
}
