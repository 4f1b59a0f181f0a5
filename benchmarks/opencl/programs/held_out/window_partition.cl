kernel void run(global const float *restrict x, global float *restrict out, int height, int width, int window,
                int shift) {
    int i = get_global_id(0);
    if (i < N) {
        int pixel = i / CHANNELS, channel = i % CHANNELS;
        int across = width / window, down = height / window, square = pixel / (window * window);
        int column = (square % across * window + pixel % window + shift) % width;
        int row = (square / across % down * window + pixel / window % window + shift) % height;
        int image = square / (across * down);
        out[i] = x[((image * height + row) * width + column) * CHANNELS + channel];
    }
}
