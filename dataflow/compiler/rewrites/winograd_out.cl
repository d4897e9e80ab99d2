// Interpolate one tile's outputs from its products at Winograd's points, for a vector of channels at a time.
INLINE void KERNEL_combine(Floats *to, int step, const Floats *from) {
    $combine
}

kernel void KERNEL(global float *pixels, global const float *products, int items, int down, int across,
                   int channels, int height, int width) {
    enum { REACH = $SIDE + 2 };
    int tile = get_global_id(0), row = tile / across, x = (tile - row * across) * $SIDE, y = row % down * $SIDE;
    pixels += row / down * height * width * channels, products += tile * REACH * REACH * channels;
    for (int done = 0; done < channels; done += LANES) {
        int channel = LESSER(done, channels - LANES);  // the last vector overlaps, and so stays inside
        Floats line[REACH], rows[$SIDE][REACH];
        for (int j = 0; j < REACH; j++) {
            UNROLL for (int i = 0; i < REACH; i++)
                line[i] = *(global const Floats *)(products + (i * REACH + j) * channels + channel);
            KERNEL_combine(&rows[0][j], REACH, line);
        }
        for (int i = 0; i < LESSER($SIDE, height - y); i++) {
            KERNEL_combine(line, 1, rows[i]);
            UNROLL for (int j = 0; j < $SIDE; j++)
                if (x + j < width) *(global Floats *)(pixels + ((y + i) * width + x + j) * channels + channel) = line[j];
        }
    }
}
