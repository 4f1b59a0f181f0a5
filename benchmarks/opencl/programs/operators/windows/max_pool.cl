kernel void run(global const float *restrict x, global float *restrict out, int height, int width, int window,
                int stride, int padding) {
    int i = get_global_id(0);
    if (i < N) {
        int out_height = (height + 2 * padding - window) / stride + 1;
        int out_width = (width + 2 * padding - window) / stride + 1;
        int left = i % out_width * stride - padding, top = i / out_width % out_height * stride - padding;
        int plane = i / (out_width * out_height);
        int bottom = min(top + window, height), right = min(left + window, width);
        float largest = -INFINITY;
        for (int row = max(top, 0); row < bottom; row++)
            for (int column = max(left, 0); column < right; column++)
                largest = fmax(largest, x[(plane * height + row) * width + column]);
        out[i] = largest;
    }
}
