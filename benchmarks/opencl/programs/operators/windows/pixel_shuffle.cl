kernel void run(global const float *restrict x, global float *restrict out, int height, int width, int factor) {
    int i = get_global_id(0);
    if (i < N) {
        int out_width = width * factor, out_height = height * factor;
        int column = i % out_width, row = i / out_width % out_height, plane = i / (out_width * out_height);
        int source_plane = (plane * factor + row % factor) * factor + column % factor;
        out[i] = x[(source_plane * height + row / factor) * width + column / factor];
    }
}
