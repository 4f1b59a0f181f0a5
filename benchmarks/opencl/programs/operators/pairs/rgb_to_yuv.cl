kernel void run(global const float *restrict rgb, global float *restrict yuv) {
    size_t pixel = get_global_id(0);
    if (pixel < ROWS) {
        float red = rgb[3 * pixel], green = rgb[3 * pixel + 1], blue = rgb[3 * pixel + 2];
        float luma = 0.299f * red + 0.587f * green + 0.114f * blue;
        yuv[3 * pixel] = luma;
        yuv[3 * pixel + 1] = 0.492f * (blue - luma);
        yuv[3 * pixel + 2] = 0.877f * (red - luma);
    }
}
