kernel void run(global const float *restrict x, global float *restrict out, int height, int width, int window,
                int padding) {
    int i = get_global_id(0);
    if (i < N) {
        int out_height = height + 2 * padding - window + 1, out_width = width + 2 * padding - window + 1;
        int tap = i / (out_width * out_height);
        int column = i % out_width + tap % window - padding;
        int row = i / out_width % out_height + tap / window % window - padding;
        int plane = tap / (window * window);
        bool inside = row >= 0 && row < height && column >= 0 && column < width;
        out[i] = inside ? x[(plane * height + row) * width + column] : 0;
    }
}
